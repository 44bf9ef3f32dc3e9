"""Which of a model's values the person stated or agreed to, or a function returned."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.forms.parsing.expressions import expressions_in, is_converted
from clerkwork.forms.reading.claims import Provenance, all_claims, provenance_of, stated_claims
from clerkwork.forms.reading.evidence import Claim, Evidence, Said, Source, words_for
from clerkwork.forms.reading.fields import MOST_FIELDS, field_schema, shown_to_reader
from clerkwork.forms.reading.pointing import Schema, pointed_at, same_value, spans_of
from clerkwork.forms.reading.protocol import Reading, ReadingRequest
from clerkwork.forms.reading.understanding import LONGEST_LINE, checked_verdict
from clerkwork.forms.verdicts import clauses, plain_verdict
from clerkwork.paths import ABSENT, Path, dotted

# What a reader is shown of a long conversation. A value from before that is asked about.
_MOST_LINES_SHOWN, _MOST_CHARACTERS_SHOWN = 20, 3 * LONGEST_LINE


class SourceSearch:
    """The sources of one call's values. A reader is needed only for those that are still open."""

    def __init__(self, evidence: Evidence, contract: Contract, values: Mapping[str, Any]) -> None:
        self._evidence = evidence
        self._contract = contract
        self._values = values
        self._stated = stated_claims(contract, values)
        self._sources: dict[Path, Source] = {}
        self._settle(evidence.on_record)
        self._proposal = evidence.proposal()
        if self._proposal and plain_verdict(self._proposal[1].text) == "yes":
            self._settle(self._agreed_to)

    @property
    def _open(self) -> list[Claim]:
        claims = (claim for each in self._stated.values() for claim in each)
        return [claim for claim in claims if claim.path not in self._sources]

    def _settle(self, find: Callable[[Claim], Source | None], claims: Iterable[Claim] = ()) -> None:
        for claim in claims or self._open:
            if source := find(claim):
                self._sources[claim.path] = source

    def _agreed_to(self, claim: Claim) -> Source | None:
        if not self._proposal or claim.by:
            return None
        reply, said = self._proposal
        locale, text = self._evidence.locale_at(reply.at), reply.text
        # `Your limit is 9000. Shall I send the 50?` proposes only the 50.
        asked = " ".join(clause for clause, asking in clauses(text) if asking)
        if is_converted(claim.schema) and any(
            each.sure and each.free_standing for each in expressions_in(asked, claim.schema, locale)
        ):
            text = asked
        stands = words_for(claim.value, claim.schema, text, locale)
        return Source("person", said.text) if stands else None

    def _field(self, claim: Claim) -> tuple[Path, Schema]:
        """The place that a reader is asked about. For an item of a plain list, that is the list."""
        outer = claim.path[:-1]
        whole = field_schema(self._contract, outer) if isinstance(claim.path[-1], int) else None
        return (outer, whole) if whole else (claim.path, claim.schema or {"type": "string"})

    @property
    def _lines(self) -> list[Said]:
        lines, room = list[Said](), _MOST_CHARACTERS_SHOWN
        for said in reversed(self._evidence.lines[-_MOST_LINES_SHOWN:]):
            lines.append(said._replace(text=said.text[:LONGEST_LINE]))
            if (room := room - len(lines[-1].text)) <= 0:
                break
        return lines[::-1]

    def request(self) -> ReadingRequest | None:
        claims = [claim for claim in self._open if claim.may_be_the_persons]
        if not claims or not self._lines:
            return None
        fields = {
            dotted(path): shown_to_reader(schema)
            for path, schema in map(self._field, claims[:MOST_FIELDS])
        }
        may_agree = any(map(self._agreed_to, claims))
        return ReadingRequest([said.text for said in self._lines], None, fields, may_agree)

    def finish(self, reading: Reading | None, *, trace_all: bool) -> Provenance:
        """With no reading, only an exact match counts. `trace_all` is for a call that is shown."""
        if reading is None:
            self._settle(self._evidence.in_words)
        else:
            self._settle(lambda claim: self._pointed_at(claim, reading))
            if self._agrees(reading):
                self._settle(self._agreed_to)
        stated = {claim.path for each in self._stated.values() for claim in each}
        for claim in all_claims(self._contract, self._values) if trace_all else ():
            if claim.path not in stated:
                self._settle(self._any_source, [claim])
        return provenance_of(self._stated, self._sources, is_models_call=True)

    def _any_source(self, claim: Claim) -> Source | None:
        default = self._contract.shape.at(claim.path).default
        found = self._evidence.in_words(claim) or self._evidence.on_record(claim)
        return found or (Source("default") if same_value(claim.value, default) else None)

    def _pointed_at(self, claim: Claim, reading: Reading) -> Source | None:
        path, schema = self._field(claim)
        words, guess = reading.words.get(dotted(path), ""), reading.values.get(dotted(path), ABSENT)
        if not claim.may_be_the_persons or (not words and guess is ABSENT):
            return None
        for said in reversed(self._lines):
            if words and not spans_of(words, said.text, whole=False):
                continue
            if self._gives(said, claim, schema if path != claim.path else None, words, guess):
                return Source("person", words)
        return None

    def _gives(
        self, said: Said, claim: Claim, whole: Schema | None, words: str, guess: Any
    ) -> bool:
        locale, schema = self._evidence.locale_at(said.at), claim.schema
        if claim.value is None or claim.value in ([], {}):
            return bool(words) and guess == claim.value
        if whole is not None:
            is_picked = "enum" in schema and isinstance(guess, list) and claim.value in guess
            in_line = words_for(claim.value, schema, said.text, locale, alone=False)
            return is_picked or bool(
                in_line and words_for(claim.value, schema, words, locale, alone=False)
            )
        found = pointed_at(said.text, schema or {"type": "string"}, words, guess, locale)
        if found is None:
            return False
        # Where the reader did not pick among the senses of `next Friday`, the model's own will do.
        is_certain = found.sure or (found.spoken and guess is ABSENT)
        return is_certain and any(same_value(v, claim.value, schema) for v, _ in found.readings)

    def _agrees(self, reading: Reading) -> bool:
        """Whether the person's line after the agent's question is a yes with no change."""
        if not self._proposal or self._proposal[1].at != self._evidence.lines[-1].at:
            return False
        said = self._proposal[1]
        fields = (dotted(self._field(claim)[0]) for claim in self._open)
        changes = any(spans_of(reading.words.get(field, ""), said.text) for field in fields)
        locale = self._evidence.locale_at(said.at)
        return not changes and checked_verdict(said.text, reading, self._values, locale) == "yes"
