"""The right input for one value of any type, and the reply that a posted form holds for it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from clerkwork.contracts.schema.document import SchemaDocument
from clerkwork.contracts.schema.shapes import COMPOSITES, NUMBERS, Shape
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.question import Question
from clerkwork.forms.wording.phrasing import choice_titles
from clerkwork.journal.encoding import dumps
from clerkwork.paths import ABSENT

MOST_RADIO_BUTTONS = 6
LONGEST_LINE = 300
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
_HINTS = {
    "lines": "One on each line, or with commas between.",
    "json": "As JSON.",
    "password": "It is stored sealed, and is never shown again.",
}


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
    """`widget` is a type of `<input>`, an `inputmode`, or select, textarea, tick, lines or json."""

    name: str
    widget: str
    choices: tuple[Any, ...] = ()
    hint: str = ""
    placeholder: str = ""
    # Whether a date and time takes the browser's time zone.
    zoned: bool = False
    # The choices that have titles of their own, by their JSON.
    titles: Mapping[str, str] = field(default_factory=dict)

    @property
    def options(self) -> list[tuple[str, str]]:
        """Each choice as the form sends it, and as a person reads it."""
        return [(dumps(c), self.titles.get(dumps(c)) or shown(c)) for c in self.choices]

    def reply(self, posted: Posted) -> Any:
        """Text as it was typed, or the JSON value that was picked. None if it was left empty."""
        if self.choices:
            picked = [choice for choice in self.choices if dumps(choice) in posted.all(self.name)]
            return (picked if self.widget == "checkbox" else picked[0]) if picked else None
        if not (text := posted.text(self.name)).strip():
            return None
        with suppress(ValueError, LookupError, OSError):
            if self.widget == "time":
                return time.fromisoformat(text).isoformat()
            if self.widget == "datetime-local":
                moment = datetime.fromisoformat(text)
                zone = moment.tzinfo or (ZoneInfo(posted.text("zone")) if self.zoned else None)
                return moment.replace(tzinfo=zone).isoformat()
        return text


def control_for(question: Question, name: str) -> Control:
    """The input for a question's reply. The question's own text says what is allowed."""
    document = SchemaDocument(question.schema)
    control = control_of(Shape(document, [document.root]), name, required=True)
    if question.secret:
        control = secret_control(name)
    elif question.choices and control.widget != "checkbox":
        control = replace(control, widget=_picker(question.choices, True), choices=question.choices)
    return replace(control, hint=_HINTS.get(control.widget, ""))


def secret_control(name: str) -> Control:
    return Control(name, "password", hint=_HINTS["password"])


def control_of(shape: Shape, name: str, *, required: bool) -> Control:
    widget, choices = _widget(shape.present, required)
    if choices == (True, False) and not required and shape.default is False:
        return Control(name, "tick", (True,))
    limits = [
        phrase.format(bound)
        for keyword, phrase in _BOUNDS.items()
        if (bound := shape.present.numeric.get(keyword)) is not None
    ]
    hints = [", ".join(limits).capitalize() + "." if limits else "", _HINTS.get(widget, "")]
    has_default = shape.default is not ABSENT and shape.default not in (None, "", [], {})
    placeholder = f"Default: {shown(shape.default)}" if has_default else ""
    titles = {dumps(choice): title for choice, title in choice_titles(shape.present)}
    zoned = "date-time" in shape.loose.all_of("format")
    return Control(name, widget, choices, " ".join(filter(None, hints)), placeholder, zoned, titles)


def _widget(shape: Shape, required: bool) -> tuple[str, tuple[Any, ...]]:
    types = shape.types - {"null"}
    if choices := (True, False) if types == {"boolean"} else _choices(shape):
        return _picker(choices, required), choices
    if types == {"array"}:
        item = shape.child(0).present
        if choices := _choices(item):
            return "checkbox", choices
        return "json" if item.types <= COMPOSITES else "lines", ()
    if types and types <= COMPOSITES:
        return "json", ()
    if shape.is_decimal or (types and types <= NUMBERS):
        # `type=number` drops a decimal comma unseen, and a phone's number pad has no minus.
        if shape.least is None or shape.least < 0:
            return "text", ()
        return "numeric" if types == {"integer"} else "decimal", ()
    if shape.get("maxLength", 0) > LONGEST_LINE or shape.get("contentMediaType"):
        return "textarea", ()
    known = [_BY_FORMAT[each] for each in shape.loose.all_of("format") if each in _BY_FORMAT]
    return known[0] if known and types == {"string"} and len(set(known)) == 1 else "text", ()


def _choices(shape: Shape) -> tuple[Any, ...]:
    return tuple(choice for choice in shape.choices or () if choice is not None)


def _picker(choices: tuple[Any, ...], required: bool) -> str:
    """A radio button cannot be unset, so an optional choice gets a list with an empty line."""
    return "radio" if required and len(choices) <= MOST_RADIO_BUTTONS else "select"
