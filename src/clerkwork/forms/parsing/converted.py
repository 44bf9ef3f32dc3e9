"""Read a reply that is one number, date, time or duration."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import only_expression
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.readings import as_value
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.wording.messages import say

_LONGEST = 400
_INTEGER = re.compile(r"-?[1-9][0-9]{0,30}|0")
# Three digits after the point may be thousands.
_FRACTION = re.compile(r"-?[1-9][0-9]{0,30}\.(?![0-9]{3}$)[0-9]+|-?0\.0*[1-9][0-9]*")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MOMENT = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}T[0-9]{2}:?[0-9]{2}[-+:.0-9]*Z?")
_UTC_MOMENT = re.compile(rf"{_DATE.pattern}T[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]+)?Z")
_DURATION = re.compile(r"P(?=T?[0-9])[0-9TYMWDHS]+", re.I)


def read_converted(text: str, field: Field, locale: Locale) -> Any:
    """The JSON value of a reply. Raises `Ambiguous` for one that is not sure, or `Unusable`."""
    # "Null" is German for 0, and JSON for no value.
    if len(text) > _LONGEST or (text.lower() == "null" and not locale.language):
        raise Unusable(_need(field, locale))
    with suppress(ValueError):
        if (value := _standard(text, field)) is not None:
            return value
    found = only_expression(text, field, locale)
    is_unread = found and not found.readings and field.kind == "number"
    if is_unread and (field.hints.units or field.hints.nearby_units):
        # Told to give just a number, they would type the same figure, and it would be taken.
        raise Unusable(say("reply.other_unit", locale))
    if found is None or not found.readings or not found.free_standing:
        raise Unusable(_need(field, locale))
    if not found.sure:
        raise Ambiguous(found.readings, _need(field, locale))
    return found.readings[0][0]


def _standard(text: str, field: Field) -> Any:
    """The value of a reply in the form that programs write, which needs no grammar."""
    if field.kind == "number" and _INTEGER.fullmatch(text):
        return text if field.as_text else int(text)
    if field.kind == "number" and not field.whole and _FRACTION.fullmatch(text):
        return as_value(Decimal(text), field)
    if field.kind == "date" and _DATE.fullmatch(text):
        return date.fromisoformat(text).isoformat()
    if field.kind == "moment" and _MOMENT.fullmatch(text):
        moment = datetime.fromisoformat(text)
        if field.zoned if moment.tzinfo else field.local:
            return text if _UTC_MOMENT.fullmatch(text) else moment.isoformat()
    if field.kind == "duration" and _DURATION.fullmatch(text):
        return text.upper()
    return None


def _need(field: Field, locale: Locale) -> str:
    if field.kind == "number":
        return say("reply.integer_alone" if field.whole else "reply.number_alone", locale)
    return say(f"reply.{field.kind}", locale, time="14:30" if field.local else "14:30 UTC")
