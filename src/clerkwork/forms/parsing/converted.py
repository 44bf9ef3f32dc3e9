"""Read a reply that is one number, date, time or duration."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import only_expression
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable

_LONGEST = 400
_INTEGER = re.compile(r"-?[1-9][0-9]{0,30}|0")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MOMENT = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}T[0-9]{2}:?[0-9]{2}[-+:.0-9]*Z?")
_UTC_MOMENT = re.compile(rf"{_DATE.pattern}T[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]+)?Z")
_DURATION = re.compile(r"P(?=T?[0-9])[0-9TYMWDHS]+", re.I)


def read_converted(text: str, field: Field, locale: Locale) -> Any:
    """The JSON value of a reply. Raises `Ambiguous` for one that is not sure, or `Unusable`."""
    # "Null" is German for 0, and JSON for no value.
    if len(text) > _LONGEST or (text.lower() == "null" and not locale.language):
        raise Unusable(_need(field))
    with suppress(ValueError):
        if (value := _standard(text, field)) is not None:
            return value
    found = only_expression(text, field, locale)
    if found is None or not found.readings or not found.free_standing:
        raise Unusable(_need(field))
    if not found.sure:
        raise Ambiguous(found.readings, _need(field))
    return found.readings[0][0]


def _standard(text: str, field: Field) -> Any:
    """The value of a reply in the form that programs write, which needs no grammar."""
    if field.kind == "number" and _INTEGER.fullmatch(text):
        return text if field.as_text else int(text)
    if field.kind == "date" and _DATE.fullmatch(text):
        return date.fromisoformat(text).isoformat()
    if field.kind == "moment" and _MOMENT.fullmatch(text):
        moment = datetime.fromisoformat(text)
        if field.zoned if moment.tzinfo else field.local:
            return text if _UTC_MOMENT.fullmatch(text) else moment.isoformat()
    if field.kind == "duration" and _DURATION.fullmatch(text):
        return text.upper()
    return None


def _need(field: Field) -> str:
    zone = "" if field.local else " UTC"
    match field.kind:
        case "number":
            return f"I need just a {'whole ' if field.whole else ''}number here."
        case "date":
            return "I need a date here, such as 5 Jan 2027."
        case "time":
            return f"I need a time of day here, such as 14:30{zone}."
        case "moment":
            return f"I need a date and a time here, such as 5 Jan 2027 14:30{zone}."
        case "duration":
            return "I need a length of time here, such as 90 minutes or 2 days."
