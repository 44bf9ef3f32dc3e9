"""The HTML control for one input: what it shows for a value, and the reply that it holds."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from clerkwork.contracts.schema.shapes import Shape, same
from clerkwork.forms.locale import UNKNOWN
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.question import Question
from clerkwork.forms.wording.notation import number
from clerkwork.forms.wording.phrasing import expectation, sentences
from clerkwork.journal.encoding import dumps
from clerkwork.paths import ABSENT
from clerkwork.serve.inputs import Input, input_for

MOST_RADIO_BUTTONS = 6
LONGEST_LINE = 300
SEALED = "It is stored sealed, and is never shown again."
_BY_FORMAT = {
    "date": "date",
    "date-time": "datetime-local",
    "date-time-local": "datetime-local",
    "time-local": "time",
    "email": "email",
    "uri": "url",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "maxLength": "at most {} characters",
}
_HINTS = {"lines": "One on each line.", "json": "As JSON."}


class Posted:
    """The fields of a form, as a browser sent them."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._fields: dict[str, list[str]] = defaultdict(list)
        for name, value in pairs:
            self._fields[name].append(value.replace("\r\n", "\n"))

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def all(self, name: str) -> list[str]:
        return self._fields.get(name, [])

    def text(self, name: str) -> str:
        return next(iter(self.all(name)), "")


@dataclass(frozen=True)
class Control:
    """`widget` is a type of `<input>`, an `inputmode`, or one of these.

    `select`; `tick`, a lone tick box; `line`, text that grows to several lines; and `textarea`,
    `lines` and `json`, which have several from the start.
    """

    name: str
    widget: str
    # Each choice with its words. Beside typed text, they are suggestions.
    options: tuple[tuple[Any, str], ...] = ()
    hint: str = ""
    # What it holds, as a browser sends it: the text, or the JSON of each picked choice.
    held: tuple[str, ...] = ()
    # Whether a date and time takes the browser's time zone.
    zoned: bool = False
    # What is typed into it is never sent back to the page, or kept by the browser.
    secret: bool = False

    @property
    def is_picked(self) -> bool:
        return self.widget in ("radio", "select", "checkbox", "tick")

    @property
    def values(self) -> list[tuple[str, str]]:
        """Each choice as the form sends it, and as a person reads it."""
        return [(dumps(choice), words) for choice, words in self.options]

    @property
    def text(self) -> str:
        return self.held[0] if self.held else ""

    def showing(self, value: Any) -> "Control":
        if value is ABSENT or value is None:
            return replace(self, held=())
        if self.is_picked:
            picked = value if self.widget == "checkbox" else [value]
            held = [dumps(c) for c, _ in self.options if any(same(c, each) for each in picked)]
            return replace(self, held=tuple(held))
        if self.widget == "lines":
            return replace(self, held=("\n".join(map(shown, value)),))
        is_text = isinstance(value, str) and self.widget != "json"
        return replace(self, held=(value if is_text else dumps(value),))

    def as_posted(self, posted: Posted) -> "Control":
        return replace(self, held=tuple(posted.all(self.name)))

    def reply(self, zone: str = "") -> Any:
        """Text as it was typed, or the JSON value that was picked. None if it was left empty."""
        if self.is_picked:
            picked = [choice for choice, _ in self.options if dumps(choice) in self.held]
            return (picked if self.widget == "checkbox" else picked[0]) if picked else None
        if not self.text.strip():
            return None
        with suppress(ValueError, LookupError, OSError):
            if self.widget == "time":
                return time.fromisoformat(self.text).isoformat()
            if self.widget == "datetime-local":
                moment = datetime.fromisoformat(self.text)
                tzinfo = moment.tzinfo or (ZoneInfo(zone) if self.zoned else None)
                moment = moment.replace(tzinfo=tzinfo)
                if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                    # The clocks change in this hour. Its reader asks which offset is meant.
                    return f"{self.text} {zone}"
                return moment.isoformat()
        return self.text


def control_for(question: Question, name: str) -> Control:
    """The control for a question's reply. The question's own text says what is allowed."""
    if question.secret:
        return secret_control(name)
    default = question.schema.get("default", ABSENT)
    control = control_of(input_for(question), name, default, can_be_empty=False)
    # Here the run reads the text, and it also splits a single line.
    hint = "One on each line, or with commas between." if control.widget == "lines" else None
    # A default must not slip in for a value that was given, and is to be corrected or confirmed.
    held = ABSENT if question.kind in ("correct", "confirm") else default
    return replace(control.showing(held), hint=hint or _HINTS.get(control.widget, ""))


def secret_control(name: str) -> Control:
    return Control(name, "password", hint=SEALED, secret=True)


def control_of(input: Input, name: str, default: Any, *, can_be_empty: bool) -> Control:
    widget = _widget(input, default, can_be_empty)
    hint = " ".join(filter(None, [_limits(input), _HINTS.get(widget)]))
    return Control(name, widget, input.options, hint, zoned="date-time" in input.formats)


def _limits(input: Input) -> str:
    limits = [
        phrase.format(number(bound, UNKNOWN))
        for keyword, phrase in _BOUNDS.items()
        if (bound := input.shape.numeric.get(keyword)) is not None and input.kind != "choice"
    ]
    if input.kind == "mixed" and input.options:
        limits = [expectation(input.shape, UNKNOWN)]
    return sentences(", ".join(limits)) + "." if limits else ""


def _widget(input: Input, default: Any, can_be_empty: bool) -> str:
    match input.kind:
        case "boolean" | "choice":
            # A radio button cannot be unset, so an optional choice gets a list with an empty line.
            is_short = len(input.options) <= MOST_RADIO_BUTTONS
            return "radio" if is_short and not can_be_empty else "select"
        case "integer" | "number":
            # `type=number` drops a decimal comma unseen, and a phone's number pad has no minus.
            if input.shape.least is None or input.shape.least < 0:
                return "text"
            return "numeric" if input.kind == "integer" else "decimal"
        case "string":
            return _text_widget(input.shape, input.formats, default)
        case "mixed":
            return "text" if input.options else "line"
    return {"choices": "checkbox", "list": "lines", "json": "json"}[input.kind]


def _text_widget(shape: Shape, formats: set[str], default: Any) -> str:
    if shape.get("maxLength", 0) > LONGEST_LINE or shape.get("contentMediaType"):
        return "textarea"
    if len(known := {_BY_FORMAT[each] for each in formats if each in _BY_FORMAT}) != 1:
        return "line"
    # The browser's own inputs for a time would hide a default that has a zone or seconds.
    has_default = default is not ABSENT and default is not None
    return "text" if has_default and known & {"time", "datetime-local"} else known.pop()
