"""Read a reply as a person typed it."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from clerkwork.contracts.limits import InputTooLarge, NotJson, admitted
from clerkwork.contracts.schema.shapes import NUMBERS, same, type_of
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing import dates
from clerkwork.forms.parsing.numbers import read_number
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.question import Question
from clerkwork.forms.verdicts import agreement
from clerkwork.paths import ABSENT

__all__ = [
    "EXACT_KEYWORD",
    "Ambiguous",
    "Unusable",
    "agreement",
    "as_json",
    "interpret",
    "read_value",
    "shown",
]

# In the schema of a reply: keep this number's digits as text, as a decimal needs.
EXACT_KEYWORD = "x-exact"

_TRUTH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
_ORDINALS = {"first": "1", "second": "2", "third": "3"}
_NEEDS = {
    "boolean": "A yes or a no will do.",
    "integer": "I need a whole number here.",
    "number": "I need a number here.",
    "string": "I need text here.",
    "array": "I need a list here.",
}
_NO_SUCH_CHOICE = "That is not one of the choices."


def interpret(question: Question, reply: Any, locale: Locale = UNKNOWN) -> Any:
    """The JSON value that a reply means. Text is read by the question's schema."""
    schema = question.schema
    if question.choices:
        schema = {**schema, "enum": question.choices}
    try:
        return _read(schema, reply, question.secret)
    except Ambiguous as doubt:
        # The readings would quote the secret.
        raise Unusable(str(doubt)) if question.secret else doubt from None


def read_value(schema: Mapping[str, Any], text: str, locale: Locale = UNKNOWN) -> Any:
    """The JSON value that `text` means under a reply schema. Raises `Unusable`."""
    return _read(schema, text, False)


def shown(value: Any) -> str:
    """A JSON value in a sentence."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return (
        value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
    )


def as_json(text: str) -> Any:
    """The value that `text` is the JSON of, or `ABSENT`."""
    try:
        return admitted(json.loads(text))
    except (ValueError, RecursionError, NotJson, InputTooLarge):
        return ABSENT


def _read(schema: Mapping[str, Any], reply: Any, secret: bool) -> Any:
    kind = schema.get("type")
    if not isinstance(reply, str):
        return _read_json(schema, reply)
    if reply in schema.get("enum", ()) and kind != "boolean":
        return reply
    if secret and reply and kind in ("string", None) and "anyOf" not in schema:
        return reply
    if not (text := reply.strip()):
        raise Unusable("I didn't catch that.")
    if kind == "boolean":
        return _read_boolean(text, schema.get("enum", ()))
    if "enum" in schema:
        titles = {o["title"]: o["const"] for o in schema.get("oneOf", ()) if "title" in o}
        return _read_choice(text, schema["enum"], titles)
    if kind in ("integer", "number"):
        return read_number(text, whole=kind == "integer", as_text=EXACT_KEYWORD in schema)
    if kind == "array":
        return _read_list(text, schema.get("items") or {"type": "string"}, secret)
    formats = [each.get("format") for each in schema.get("anyOf", [schema])]
    if (moment := _read_moment(text, formats)) is not None:
        return moment
    if "anyOf" in schema:
        return _read_either(reply, schema["anyOf"], secret)
    if kind == "string":
        # Several lines are a document, whose own spacing matters.
        return "" if text == '""' else reply if "\n" in text else text
    return text if (value := as_json(text)) is ABSENT else value


def _read_json(schema: Mapping[str, Any], value: Any) -> Any:
    kind, given = schema.get("type"), type_of(value)
    if "enum" in schema and kind != "boolean":
        if any(same(value, choice) for choice in schema["enum"]):
            return value
        if given in ("boolean", "integer"):
            return _read(schema, shown(value), False)
        raise Unusable(_NO_SUCH_CHOICE)
    if kind == "string" and type(value) is int:
        return str(value)
    if kind == "array" and given not in ("array", "null"):
        return [_read_json(schema.get("items") or {}, value)]
    if (
        isinstance(kind, str)
        and kind in _NEEDS
        and kind != given
        and (kind, given) != ("number", "integer")
    ):
        raise Unusable(_NEEDS[kind])
    return value


def _folded(text: str) -> str:
    return " ".join(
        re.split(r"[\s_]+|(?<=\w)-(?=[^\W\d])", text.strip(" .!\"'").casefold())
    ).strip()


def _read_boolean(text: str, choices: Sequence[Any]) -> bool:
    if choices and text in ("1", "2")[: len(choices)]:
        text = shown(choices[int(text) - 1])
    if (truth := _TRUTH.get(_folded(text), agreement(text))) is None:
        raise Unusable(_NEEDS["boolean"])
    return truth


def _read_choice(text: str, choices: Sequence[Any], titles: Mapping[str, Any]) -> Any:
    named = [(shown(choice), choice) for choice in choices] + list(titles.items())
    named += [(json.dumps(choice), choice) for choice in choices if not isinstance(choice, str)]
    agrees = agreement(text)
    for spelling in (str, str.casefold, _folded):
        wanted = spelling(text if agrees is None or spelling is not _folded else shown(agrees))
        found = {repr(choice): choice for name, choice in named if spelling(name) == wanted}
        if len(found) == 1:
            return found.popitem()[1]
        if found:
            raise Ambiguous([(c, shown(c)) for c in found.values()], "Please write it exactly.")
    with suppress(Unusable):
        number = read_number(text)
        if equal := [c for c in choices if type_of(c) in NUMBERS and c == number]:
            return equal[0]
    return _read_position(text, choices)


def _read_position(text: str, choices: Sequence[Any]) -> Any:
    word = _folded(text).removeprefix("the ").removesuffix(" one")
    match = re.fullmatch(r"[#(]?([0-9]{1,4})[.)]?", _ORDINALS.get(word, word))
    if not match or not 1 <= int(match[1]) <= len(choices):
        raise Unusable(_NO_SUCH_CHOICE)
    choice = choices[int(match[1]) - 1]
    # Among numbers, a number is more likely a wrong value than a position.
    if word.isdecimal() and any(re.fullmatch(r"-?[0-9.]+", shown(each)) for each in choices):
        raise Ambiguous([(choice, shown(choice))], _NO_SUCH_CHOICE)
    return choice


def _read_moment(text: str, formats: list[Any]) -> str | None:
    if all(each == "date" for each in formats):
        return dates.read_date(text)
    if all(each in dates.MOMENTS for each in formats):
        is_exact = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", text)
        return text if is_exact and "date-time" in formats else dates.read_moment(text, formats)
    if all(each in dates.TIMES for each in formats):
        return dates.read_time(text, formats)
    return dates.read_duration(text) if all(each in dates.SPANS for each in formats) else None


def _read_either(reply: str, options: Sequence[Mapping[str, Any]], secret: bool) -> Any:
    """Free text takes whatever is not exactly a choice, a JSON number or a JSON boolean."""
    from clerkwork.contracts.schema.validator import matches

    is_free = [
        o.get("type") == "string" and not {"enum", "format", "pattern"} & o.keys() for o in options
    ]
    literal = as_json(reply)
    trouble = Unusable(_NO_SUCH_CHOICE)
    if re.fullmatch(r"0[0-9]+", code := reply.strip()) and any(
        "pattern" in option and matches(option["pattern"], code) for option in options
    ):
        return code
    for option in sorted(options, key=_precedence):
        if "enum" in option:
            listed = [c for c in option["enum"] if _folded(shown(c)) == _folded(reply)]
            if listed:
                return listed[0]
        elif option.get("type") == "string" or not (secret or any(is_free)):
            try:
                return _read(option, reply, secret)
            except Ambiguous:
                raise
            except Unusable as error:
                trouble = error
        elif literal is not ABSENT and json.dumps(literal) == reply.strip() and not secret:
            with suppress(Unusable):
                return _read_json(option, literal) if type(literal) is not str else literal
    if any(is_free):
        return _read({"type": "string"}, reply, secret)
    raise trouble


def _precedence(option: Mapping[str, Any]) -> tuple[bool, ...]:
    """Where fractions are allowed too, `1,500` is not simply a whole number."""
    return option.get("type") == "string", "enum" not in option, option.get("type") != "number"


def _read_list(text: str, items: Mapping[str, Any], secret: bool) -> list[Any]:
    if text.startswith("[") and isinstance(value := as_json(text), list):
        return value
    if _folded(text) in ("none", "nothing") and not secret:
        try:
            entry = _read(items, text, secret)
        except Unusable:
            return []
        readings = [([], "an empty list"), ([entry], f"the one entry {text}")]
        raise Ambiguous(readings, "Please write [] for an empty list.")
    if items.get("format") == "date":
        # The comma in `Jan 5, 2027` parts nothing.
        text = re.sub(r",(?= [0-9]{4}\b(?![-/.]))", "", text)
    if not secret and (inside := re.fullmatch(r"\[([^\[\]]*)\]", text)):
        is_python = re.fullmatch(r"\s*'[^'\"]*'(\s*,\s*'[^'\"]*')*\s*", inside[1])
        text = inside[1].replace("'", '"') if is_python else inside[1]
    elif items.get("type") in NUMBERS and "enum" not in items:
        _refuse_lone_number(text, items)
    return _read_entries(_pieces(text), items, secret)


def _read_entries(pieces: list[str], items: Mapping[str, Any], secret: bool) -> list[Any]:
    values: list[Any] = []
    doubt: tuple[int, Ambiguous] | None = None
    for index, piece in enumerate(pieces):
        try:
            values.append(_read(items, piece, secret))
        except Unusable as trouble:
            if doubt or not isinstance(trouble, Ambiguous):
                raise Unusable(f"Entry {index + 1} is unclear to me. {trouble}") from None
            doubt = index, trouble
    if doubt is None:
        return values
    index, ambiguous = doubt
    readings = [
        ([*values[:index], value, *values[index:]], f"{words} for entry {index + 1}")
        for value, words in ambiguous.readings
    ]
    raise Ambiguous(readings, str(ambiguous))


def _refuse_lone_number(text: str, items: Mapping[str, Any]) -> None:
    """`1,500`, `4,5` and `100 200` may each be two numbers, or one."""
    pieces = re.split("[, ]", text, maxsplit=100)
    try:
        apart = [_read(items, piece, False) for piece in pieces] if pieces[1:] else []
    except Unusable:
        return
    try:
        alone = [_read(items, text, False)] if apart else []
    except Unusable as trouble:
        alone = [value for value, _ in trouble.readings] if isinstance(trouble, Ambiguous) else []
    if alone:
        readings = [([number], f"the one number {number}") for number in alone]
        readings.append((apart, " and ".join(map(str, apart))))
        raise Ambiguous(readings, "Please put a comma and a space between numbers.")


def _pieces(text: str) -> list[str]:
    """Split at line ends or, failing those, at semicolons or commas outside quotes."""
    if len(lines := text.splitlines()) > 1:
        pieces = [line.strip().rstrip(",;") for line in lines]
    else:
        bare = re.sub(r'"[^"]*"', "", text)
        delimiter = ";" if ";" in bare else ","
        if ", " in bare and delimiter == ",":
            # Beside a comma and a space, a comma between digits belongs to its number.
            text = re.sub(r"(?<=[0-9]),(?=[0-9])", "\0", text.replace("\0", ""))
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            raise Unusable("I can't split that into entries. Please give it as JSON.") from None
        pieces = [cell.replace("\0", ",").strip() for cell in cells]
    return [piece for piece in pieces if piece]
