"""Read a reply as a person typed it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from clerkwork.contracts.schema.shapes import same, type_of
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.choices import read_choice
from clerkwork.forms.parsing.converted import read_converted
from clerkwork.forms.parsing.expressions import with_name
from clerkwork.forms.parsing.grammar.field import EXACT_KEYWORD, fields_of, kind_of, options_of
from clerkwork.forms.parsing.json_text import as_json, folded, shown
from clerkwork.forms.parsing.lists import read_list
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.question import Question
from clerkwork.forms.verdicts import agreement
from clerkwork.forms.wording.messages import say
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

_TRUTH = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
_NEEDS = {
    "boolean": "approval.yes_or_no",
    "integer": "reply.integer",
    "number": "reply.number",
    "string": "reply.string",
    "array": "reply.array",
}


def interpret(question: Question, reply: Any, locale: Locale = UNKNOWN) -> Any:
    """The JSON value that a reply means. Text is read by the question's schema."""
    schema = question.schema
    if question.choices:
        schema = {**schema, "enum": question.choices}
    if names := [step for step in question.path if isinstance(step, str)]:
        schema = with_name(schema, names[-1])
    try:
        return _read(schema, reply, question.secret, locale)
    except Ambiguous as doubt:
        # The readings would quote the secret.
        raise Unusable(str(doubt)) if question.secret else doubt from None


def read_value(schema: Mapping[str, Any], text: str, locale: Locale = UNKNOWN) -> Any:
    """The JSON value that `text` means under a reply schema. Raises `Unusable`."""
    return _read(schema, text, False, locale)


def _read(schema: Mapping[str, Any], reply: Any, secret: bool, locale: Locale) -> Any:
    kind = schema.get("type")
    if not isinstance(reply, str):
        return _read_json(schema, reply, locale)
    if reply in schema.get("enum", ()) and kind != "boolean":
        return reply
    if secret and reply and kind in ("string", None) and "anyOf" not in schema:
        return reply
    if not (text := reply.strip()):
        raise Unusable(say("reply.unclear", locale))
    if kind == "boolean":
        return _read_boolean(text, schema.get("enum", ()), locale)
    if "enum" in schema:
        titles = {o["title"]: o["const"] for o in schema.get("oneOf", ()) if "title" in o}
        return read_choice(text, schema["enum"], titles, locale)
    hints = {key: schema[key] for key in ("title", "description") if key in schema}
    if kind == "array":
        items = hints | (schema.get("items") or {"type": "string"})
        return read_list(
            text, items, lambda piece: _read(items, piece, secret, locale), secret, locale
        )
    is_plain = all(kind_of(each) and "enum" not in each for each in options_of(schema))
    if is_plain and len(fields := fields_of(schema)) == 1:
        return read_converted(text, fields[0], locale)
    if "anyOf" in schema:
        return _read_either(reply, [hints | each for each in schema["anyOf"]], secret, locale)
    if kind == "string":
        # Several lines are a document, whose own spacing matters.
        return "" if text == '""' else reply if "\n" in text else text
    return text if (value := as_json(text)) is ABSENT else value


def _read_json(schema: Mapping[str, Any], value: Any, locale: Locale) -> Any:
    kind, given = schema.get("type"), type_of(value)
    if "enum" in schema and kind != "boolean":
        if any(same(value, choice) for choice in schema["enum"]):
            return value
        if given in ("boolean", "integer"):
            return _read(schema, shown(value), False, locale)
        raise Unusable(say("reply.no_such_choice", locale))
    if kind == "string" and type(value) is int:
        return str(value)
    if kind == "array" and given not in ("array", "null"):
        return [_read_json(schema.get("items") or {}, value, locale)]
    if (
        isinstance(kind, str)
        and kind in _NEEDS
        and kind != given
        and (kind, given) != ("number", "integer")
    ):
        raise Unusable(say(_NEEDS[kind], locale))
    return value


def _read_boolean(text: str, choices: Sequence[Any], locale: Locale) -> bool:
    if choices and text in ("1", "2")[: len(choices)]:
        text = shown(choices[int(text) - 1])
    if (truth := _TRUTH.get(folded(text), agreement(text))) is None:
        raise Unusable(say(_NEEDS["boolean"], locale))
    return truth


def _read_either(
    reply: str, options: Sequence[Mapping[str, Any]], secret: bool, locale: Locale
) -> Any:
    """Free text takes whatever is not exactly a choice, a JSON number or a JSON boolean."""
    from clerkwork.contracts.schema.validator import matches

    is_free = [
        o.get("type") == "string" and not {"enum", "format", "pattern"} & o.keys() for o in options
    ]
    literal = as_json(reply)
    trouble = Unusable(say("reply.no_such_choice", locale))
    if re.fullmatch(r"0[0-9]+", code := reply.strip()) and any(
        "pattern" in option and matches(option["pattern"], code) for option in options
    ):
        return code
    for option in sorted(options, key=_precedence):
        if "enum" in option:
            listed = [c for c in option["enum"] if folded(shown(c)) == folded(reply)]
            if listed:
                return listed[0]
        elif option.get("type") == "string" or not (secret or any(is_free)):
            try:
                return _read(option, reply, secret, locale)
            except Ambiguous:
                raise
            except Unusable as error:
                trouble = error
        elif literal is not ABSENT and json.dumps(literal) == reply.strip() and not secret:
            with suppress(Unusable):
                return _read_json(option, literal, locale) if type(literal) is not str else literal
    if any(is_free):
        return _read({"type": "string"}, reply, secret, locale)
    raise trouble


def _precedence(option: Mapping[str, Any]) -> tuple[bool, ...]:
    """Where fractions are allowed too, `1,500` is not simply a whole number."""
    return option.get("type") == "string", "enum" not in option, option.get("type") != "number"
