"""The questions that a workflow asks by `ctx.ask`. A reply counts only for what was asked."""

import hashlib
import json
from functools import lru_cache
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.codec import Codec
from clerkwork.journal.events import QuestionAsked, QuestionWithdrawn, StepRestarted, Values
from clerkwork.runs.steps.questions.asking import AskStep
from clerkwork.secrets.wrap import Secret

# What says which replies will do, and what they mean. The rest varies with class names and with
# pydantic's version.
_NAMED_PARTS = ("properties", "patternProperties")
_PARTS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_KEYWORDS = {
    *("type", "format", "enum", "const", "required", "description"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
}


@lru_cache(1024)
def contract_for(codec: Codec) -> Contract:
    return Contract.of_value("ask", "answer", codec.schema)


class OwnQuestion(AskStep):
    """If its terms change while it is open, it begins again. `text` is empty for a whole contract."""

    def __init__(
        self,
        contract: Contract,
        values: Values,
        text: str | Secret,
        audience: str,
        timeout: float | None,
    ) -> None:
        super().__init__(contract, values, text=str(text), audience=audience, timeout=timeout)
        self.terms: Values = {"text": text, "type": _outline(contract.schema), "audience": audience}
        self._is_outdated = False

    def changed_terms(self) -> list[str]:
        before = self.log.terms or self._terms_as_asked()
        changed = [name for name, term in before.items() if term != self.terms[name]]
        self._is_outdated = bool(changed) and not self.log.outcome
        return [] if self._is_outdated else changed

    def _terms_as_asked(self) -> Values:
        """Format 1 recorded no terms, but its first question begins with the workflow's own text."""
        if not (asked := self.log.all(QuestionAsked)):
            return {}
        first = asked[0].question
        text = self.run.secrets.redact_text(first.text)
        is_same = not self._text or f"{text} ".startswith(f"{self._text} ")
        return {"audience": first.audience} | ({} if is_same else {"text": text})

    def advance(self) -> None:
        if self._is_outdated:
            if asked := self.log.open_question:
                self._close(QuestionWithdrawn(id=asked.id))
                return
            self._is_outdated = False
            self.record(StepRestarted(terms=self.terms))
        super().advance()


def _outline(schema: Any) -> str:
    """A digest of the schema."""
    if isinstance(schema, list):
        return json.dumps(list(map(_outline, schema)))
    if not isinstance(schema, dict):
        return json.dumps(schema)
    kept = {key: schema[key] for key in _KEYWORDS & schema.keys()}
    kept |= {key: _outline(schema[key]) for key in _PARTS if key in schema}
    for key in _NAMED_PARTS:
        kept[key] = {name: _outline(part) for name, part in schema.get(key, {}).items()}
    kept["defined"] = sorted(map(_outline, schema.get("$defs", {}).values()))
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:16]
