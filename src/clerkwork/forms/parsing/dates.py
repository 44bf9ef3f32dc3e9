"""Dates, times and durations as people write them."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, time, timezone
from fractions import Fraction
from typing import Any

from clerkwork.forms.parsing.unusable import Ambiguous, Unusable

MOMENTS = ("date-time", "date-time-local")
TIMES = ("time", "time-local")
SPANS = ("duration", "iso8601-duration")

_LONGEST = 100
_LANGUAGES = ["en", "de", "fr", "es", "it", "nl", "pt"]
_MONTHS = "January February March April May June July August September October November December"
_NUMERIC = re.compile(
    r"(?<![0-9:])([0-9]{1,4})([-/. ]) ?([0-9]{1,2})\2 ?([0-9]{1,4})(?![0-9:])\.?(?:T(?=[0-9]))?",
    re.I,
)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = re.compile(rf"\b({'|'.join(_WEEKDAYS)})[a-z]*", re.I)
_CLOCK = re.compile(r"[0-9]:[0-9]{2}|[0-9] ?[ap]\.?m\b|\bnoon\b|\bmidnight\b", re.I)
_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_SPAN = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]{1,2})?) *"
    r"(w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
    r"[ ,]*(?:and )?",
    re.I,
)


def in_words(day: date) -> str:
    words = f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year:04}"
    return f"{words} at {_clock(day)}" if isinstance(day, datetime) else words


def _clock(moment: datetime) -> str:
    offset = moment.utcoffset()
    return f"{moment:%H:%M}" + ("" if offset is None else f" {timezone(offset)}")


def _has_doubtful_zone(moment: datetime) -> bool:
    """`IST` is India's, Ireland's and Israel's, and `ET` changes with the season."""
    return bool(re.fullmatch(r"(?!UTC$|GMT$|Z$)[A-Z]+", moment.tzname() or ""))


def read_date(text: str) -> str:
    readings, is_sure = _moments(text)
    days = list(dict.fromkeys(moment.date() for moment in readings))
    if not days:
        raise Unusable("I need a date here, such as 5 Jan 2027.")
    return _one_of(days, is_sure, "Please write the month's name and the year, as in 5 Jan 2027.")


def read_moment(text: str, formats: Collection[str]) -> str:
    readings, is_sure = _moments(text)
    example = "5 Jan 2027 14:30" + ("" if "date-time-local" in formats else " UTC")
    if not readings:
        raise Unusable(f"I need a date and a time here, such as {example}.")
    if readings[0].tzinfo and "date-time" not in formats:
        raise Unusable("I need that without a time zone.")
    if not readings[0].tzinfo and "date-time-local" not in formats:
        readings, is_sure = [moment.replace(tzinfo=UTC) for moment in readings], False
    is_sure = is_sure and bool(_CLOCK.search(text)) and not _has_doubtful_zone(readings[0])
    return _one_of(readings, is_sure, f"Please write it as {example}.")


def read_time(text: str, formats: Collection[str]) -> str:
    moment = None
    if _CLOCK.search(text) and len(text) <= _LONGEST:
        try:
            moment = datetime.combine(date(2001, 1, 1), time.fromisoformat(text))
        except ValueError:
            moment = _parsed(f"1 January 2001 {text}", STRICT_PARSING=True)
    if moment is None:
        raise Unusable("I need a time of day here, such as 14:30.")
    if moment.tzinfo and "time" not in formats:
        raise Unusable("I need that without a time zone.")
    advice = "Please give the time zone, as in 14:30 UTC or 14:30 +01:00."
    if not moment.tzinfo and "time-local" not in formats:
        raise Ambiguous([(f"{moment.time()}Z", f"{moment:%H:%M} UTC")], advice)
    value = moment.isoformat().partition("T")[2]
    if _has_doubtful_zone(moment):
        raise Ambiguous([(value, _clock(moment))], advice)
    return value


def read_duration(text: str) -> str:
    if re.fullmatch(r"P[0-9TYMWDHS]+", text, re.I):
        return text.upper()
    if len(text) > _LONGEST or _SPAN.sub("", text):
        raise Unusable("I need a length of time here, such as 90 minutes or 2 days.")
    length = sum(Fraction(n) * _UNITS[unit[0].lower()] for n, unit in _SPAN.findall(text))
    if (seconds := int(length)) != length:
        raise Unusable("I need that in whole seconds.")
    days, hours, minutes = seconds // 86_400, seconds // 3600 % 24, seconds // 60 % 60
    # The format allows no gap between the units that it names.
    units = " ".join(
        f"{n}{unit}" for n, unit in zip((hours, minutes, seconds % 60), "HMS", strict=True)
    )
    clock = re.sub(r"^(0[HM] )+|( 0[MS])+$| ", "", units)
    return f"P{days}D" if clock == "0S" else f"P{f'{days}D' if days else ''}T{clock}"


def _one_of(readings: list[Any], is_sure: bool, advice: str) -> str:
    if len(readings) > 1 or not is_sure:
        raise Ambiguous([(each.isoformat(), in_words(each)) for each in readings], advice)
    return str(readings[0].isoformat())


def _moments(text: str) -> tuple[list[datetime], bool]:
    """The readings of `text`. A weekday picks among them, or casts doubt where none fits it."""
    readings, is_sure = _readings(text)
    if not readings or not (named := _WEEKDAY.search(text)):
        return readings, is_sure
    fitting = [each for each in readings if _WEEKDAYS[each.weekday()] == named[1].lower()]
    return fitting or readings, is_sure and bool(fitting)


def _readings(text: str) -> tuple[list[datetime], bool]:
    """Each moment that `text` can mean, and whether that took no guess at a missing part."""
    if len(text) > _LONGEST:
        return [], False
    with suppress(ValueError):
        return [datetime.fromisoformat(text.upper())], "W" not in text.upper()
    if numeric := _NUMERIC.search(text):
        first, _, second, third = numeric.groups()
        rest = _WEEKDAY.sub("", f"{text[: numeric.start()]} {text[numeric.end() :]}").strip(",. ")
        found = [
            _parsed(f"{in_words(day)} {rest}") if rest else datetime.combine(day, time())
            for day in _days(first, second, third)
        ]
        return [moment for moment in found if moment], len(first) == 4 or len(third) == 4
    if not re.search(r"[^\W\d_]{3}", text):
        return [], False
    if re.search(r"(?<![-+:0-9])[0-9]{4}|-[0-9]{4}$", text) and (
        sure := _parsed(text, STRICT_PARSING=True)
    ):
        return [sure], True
    guess = _parsed(text, REQUIRE_PARTS=["day", "month"]) or _parsed(
        text, PARSERS=["relative-time"]
    )
    if guess and not _CLOCK.search(text):
        guess = guess.replace(second=0, microsecond=0)
    return [guess] if guess else [], False


def _days(first: str, second: str, third: str) -> list[date]:
    if len(first) == 4:
        orders = [(int(first), int(second), int(third))]
    elif len(third) in (2, 4):
        year = int(third) + (0 if len(third) == 4 else 2000 if int(third) < 69 else 1900)
        orders = [(year, int(second), int(first)), (year, int(first), int(second))]
    else:
        orders = []
    days = []
    for order in dict.fromkeys(orders):
        with suppress(ValueError):
            days.append(date(*order))
    return days


def _parsed(text: str, **settings: Any) -> datetime | None:
    import dateparser

    options: Any = {"PARSERS": ["absolute-time"], "DATE_ORDER": "DMY"} | settings
    try:
        return dateparser.parse(text, languages=_LANGUAGES, settings=options)
    except (ValueError, OverflowError):
        return None
