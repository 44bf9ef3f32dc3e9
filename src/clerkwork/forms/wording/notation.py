"""One plain value, as a language writes it."""

import json
import re
from contextlib import suppress
from datetime import date, datetime, time, timezone
from decimal import Decimal
from typing import Any

from clerkwork.contracts.rules import exact
from clerkwork.contracts.schema.shapes import Shape
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import conventions, is_english, language_of, say

_LONGEST_MENTION = 200
_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")
_DURATION = re.compile(
    "P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"
    )
)
# Beyond this many digits, a number is easier to read with its exponent.
_MOST_DIGITS = 40


def written(value: Any, locale: Locale) -> str:
    """A JSON value in a sentence, such that a person can type it back."""
    if isinstance(value, str) and value.strip():
        return value
    if isinstance(value, bool):
        return say("yes" if value else "no", locale)
    if isinstance(value, int | float):
        return number(value, locale)
    return json.dumps(value, ensure_ascii=False)


def mentioned(shape: Shape, value: Any, locale: Locale) -> str:
    """A value of this shape in a question. English keeps dates in their ISO form."""
    text = ""
    if isinstance(value, str) and not is_english(language_of(locale)):
        is_number = shape.is_decimal and exact(value) is not None
        text = number(value, locale) if is_number else moment(shape, value, locale)
    return shortened(text or written(value, locale), locale)


def shortened(text: str, locale: Locale) -> str:
    kept = visible(text[:_LONGEST_MENTION])
    return kept if len(text) <= _LONGEST_MENTION else say("value.cut_short", locale, text=kept)


def in_quotes(text: str) -> str:
    return visible(json.dumps(text, ensure_ascii=False))


def visible(text: str) -> str:
    """Spell out invisible characters, which could make a text read as something else."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float | Decimal | str, locale: Locale) -> str:
    """With the language's decimal mark. Digits are not grouped, since `1.500` has two readings."""
    digits = Decimal(str(value))
    text = f"{digits:f}" if abs(digits.adjusted()) < _MOST_DIGITS else str(value)
    if "." in text and not isinstance(value, str):
        text = text if "e" in text.lower() else text.rstrip("0").rstrip(".")
    if "." not in text or is_english(language := language_of(locale)):
        return text
    return text.replace(".", conventions(language).number_symbols["latn"]["decimal"])


def moment(shape: Shape, text: str, locale: Locale) -> str:
    """A date, time or duration in words. Empty for any other text."""
    kind = str(shape.loose.get("format")).removesuffix("-local")
    with suppress(ValueError):
        if kind == "date":
            return _day(date.fromisoformat(text), locale)
        if kind == "time":
            return clock_time(time.fromisoformat(text.upper()))
        if kind == "date-time":
            when = datetime.fromisoformat(text.upper())
            return say(
                "value.moment", locale, day=_day(when, locale), time=clock_time(when.timetz())
            )
    return _duration(text, locale) if kind.endswith("duration") else ""


def _day(day: date, locale: Locale) -> str:
    from babel.dates import format_date

    return format_date(day, "full", conventions(language_of(locale)))


def clock_time(at: time) -> str:
    clock = at.replace(tzinfo=None).isoformat("auto" if at.second or at.microsecond else "minutes")
    return clock if (offset := at.utcoffset()) is None else f"{clock} {timezone(offset)}"


def _duration(text: str, locale: Locale) -> str:
    from babel.units import format_unit

    if not (found := _DURATION.fullmatch(text)):
        return ""
    language = conventions(language_of(locale))
    return " ".join(
        format_unit(Decimal(amount), f"duration-{unit}", format="0.#########", locale=language)
        for unit, amount in zip(_UNITS, found.groups(), strict=True)
        if amount
    )
