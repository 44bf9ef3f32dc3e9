"""A converted value as JSON, and in the words in which it is said back."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.wording.messages import conventions, is_english, language_of, say
from clerkwork.forms.wording.notation import clock_time, number

_MONTHS = "January February March April May June July August September October November December"


def as_value(value: Decimal | date | time | timedelta, field: Field) -> Any:
    if isinstance(value, Decimal):
        if field.as_text:
            return f"{value:f}"
        return int(value) if value == value.to_integral_value() else float(value)
    return _iso_duration(value) if isinstance(value, timedelta) else value.isoformat()


def in_words(value: Decimal | date | time | timedelta, language: str) -> str:
    locale = Locale(guessed=language)
    known = None if is_english(language_of(locale)) else conventions(language)
    if isinstance(value, Decimal):
        return number(value, locale)
    if isinstance(value, timedelta):
        from babel.units import format_unit

        counts = zip(_parts(value), ("day", "hour", "minute", "second"), strict=True)
        named = [(n, unit) for n, unit in counts if n] or [(0, "second")]
        return " ".join(format_unit(n, f"duration-{u}", locale=known or "en") for n, u in named)
    if isinstance(value, time):
        return clock_time(value)
    if known:
        from babel.dates import format_date

        day = format_date(value, "long", known)
    else:
        day = f"{value.day} {_MONTHS.split()[value.month - 1]} {value.year:04}"
    if isinstance(value, datetime):
        return say("value.moment", locale, day=day, time=clock_time(value.timetz()))
    return day


def _parts(length: timedelta) -> tuple[int, int, int, int]:
    return length.days, length.seconds // 3600, length.seconds // 60 % 60, length.seconds % 60


def _iso_duration(length: timedelta) -> str:
    days, *rest = _parts(length)
    # The format allows no gap between the units that it names.
    units = " ".join(f"{n}{unit}" for n, unit in zip(rest, "HMS", strict=True))
    clock = re.sub(r"^(0[HM] )+|( 0[MS])+$| ", "", units)
    return f"P{days}D" if clock == "0S" else f"P{f'{days}D' if days else ''}T{clock}"
