"""A question and those that come with it as one flat form, and the filled form as replies."""

import json
from collections.abc import Mapping
from typing import Any

from clerkwork.forms.question import Question
from clerkwork.paths import dotted
from clerkwork.remote.mcp.elicitation import CONSENT
from clerkwork.serve.inputs import input_for

_FORMATS = ("date", "date-time", "email", "uri")
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
}
# An approval's text is cut short for long arguments, and nobody should approve what they cannot see.
_SPELLED_OUT = 1000


def needs_a_person(question: Question) -> bool:
    """Whether a model must not pass this answer on: it would see a secret, or could make up a yes."""
    return question.secret or question.kind == "approve" or question.schema.get("format") == CONSENT


class ElicitationForm:
    """`fields` has the open question first, then each upcoming one that may be asked here."""

    def __init__(self, question: Question, *, for_model: bool = False) -> None:
        self.question = question
        self.fields = {_name(question): question}
        self._indexes: dict[str, int] = {}
        for index, other in enumerate(question.upcoming):
            withheld = needs_a_person(other) if for_model else other.secret
            if not withheld and (name := _name(other)) not in self.fields:
                self.fields[name], self._indexes[name] = other, index

    @property
    def message(self) -> str:
        lines = [question.field_text for question in self.fields.values()]
        if len(whole := json.dumps(self.question.arguments, ensure_ascii=False)) > _SPELLED_OUT:
            lines.append(f"The arguments in full: {whole}")
        return "\n".join(lines)

    @property
    def schema(self) -> dict[str, Any]:
        properties = {name: _property(name, question) for name, question in self.fields.items()}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def replies(self, content: Mapping[str, Any]) -> tuple[Any, dict[int, Any]] | None:
        """The reply and `also` for `Run.answer`, or None if they cannot be passed on.

        Nothing is checked here: the form asks again for whatever it cannot use.
        """
        given = {
            name: _reply(question, content[name])
            for name, question in self.fields.items()
            if content.get(name) is not None
        }
        also = {
            self._indexes[name]: reply for name, reply in given.items() if name in self._indexes
        }
        reply = given.get(_name(self.question))
        if reply is None and (not also or _blank_is_an_answer(self.question)):
            return None
        return reply, also


def _blank_is_an_answer(question: Question) -> bool:
    """Whether the form could take silence for a default, a null or leave to drop the value."""
    plain = question.kind == "missing" and len(question.path) == 1
    return not plain or "default" in question.schema or "null" in json.dumps(question.schema)


def _name(question: Question) -> str:
    if question.kind == "approve":
        return "approve"
    name = dotted(question.path)
    # A choice among fields is not the value of the first, which may well be a secret.
    if question.kind == "choose" and (not name or {name, question.path[-1]} & _labels(question)):
        return "choice"
    return name or "reply"


def _labels(question: Question) -> set[str]:
    return set(map(_label, question.choices))


def _label(choice: Any) -> str:
    return choice if isinstance(choice, str) else json.dumps(choice)


def _reply(question: Question, value: Any) -> Any:
    return next((choice for choice in question.choices if _label(choice) == value), value)


def _property(name: str, question: Question) -> dict[str, Any]:
    title = name.replace("_", " ").replace(".", " ")
    return _input(question) | {
        "title": title[0].upper() + title[1:],
        "description": question.field_text,
    }


def _input(question: Question) -> dict[str, Any]:
    """The nearest of the protocol's few inputs. Text will always do, since the form reads it."""
    input = input_for(question)
    labels = [_label(choice) for choice, _ in input.options]
    if question.kind == "confirm":
        return {"type": "string"}
    if input.kind == "choices" and all(isinstance(choice, str) for choice, _ in input.options):
        return {"type": "array", "items": {"type": "string", "enum": labels}}
    if input.kind == "choice":
        # Unlike `oneOf`, `enumNames` is understood by clients of every revision.
        names = [words for _, words in input.options]
        return {"type": "string", "enum": labels} | (
            {"enumNames": names} if names != labels else {}
        )
    if input.kind not in _BOUNDS:
        return {"type": "string"}
    keywords = {key: input.shape.get(key) for key in _BOUNDS[input.kind]}
    if (format := input.shape.get("format")) in _FORMATS:
        keywords["format"] = format
    return {"type": input.kind} | {key: v for key, v in keywords.items() if v is not None}
