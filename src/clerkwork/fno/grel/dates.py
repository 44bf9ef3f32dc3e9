"""GREL's date functions. A date is an instant, and one without a zone is in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

from clerkwork.fno.datatypes import to_datetime, to_integer
from clerkwork.fno.grel.registry import builtin

# English, whatever the locale.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND = 10**9
_NANOSECONDS = {
    "nano": 1,
    "micro": 1000,
    "milli": 10**6,
    "second": _SECOND,
    "minute": 60 * _SECOND,
    "hour": 3600 * _SECOND,
    "day": 86_400 * _SECOND,
    "week": 7 * 86_400 * _SECOND,
}
_MONTH_COUNTS = {"month": 1, "year": 12, "decade": 120}
_SHORT_UNITS = {"w": "week", "d": "day", "h": "hour", "min": "minute", "sec": "second"}
_SHORT_UNITS |= {"s": "second", "ms": "milli", "n": "nano"}
_ZONE_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
}
_ZONE_HOURS |= {
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
_TOKEN = re.compile(r"(?s)'((?:[^']|'')+)'|''|([A-Za-z])\2*|.")

_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda at: at.year,
    "M": lambda at: at.month,
    "d": lambda at: at.day,
    "D": lambda at: at.timetuple().tm_yday,
    "u": lambda at: at.isoweekday(),
    "H": lambda at: at.hour,
    "k": lambda at: at.hour or 24,
    "K": lambda at: at.hour % 12,
    "h": lambda at: at.hour % 12 or 12,
    "m": lambda at: at.minute,
    "s": lambda at: at.second,
    "S": lambda at: at.microsecond // 1000,
}
_PARTS: dict[str, Callable[[datetime], int | str]] = {
    **{
        unit: _NUMBERS[letter]
        for unit, letter in zip(
            ("year", "month", "day", "hour", "minute", "second", "milli"), "yMdHmsS", strict=True
        )
    },
    "week": lambda at: (at.day - 1) // 7 + 1,
    "weekday": lambda at: _DAYS[at.weekday()],
    "micro": lambda at: at.microsecond,
    "nano": lambda at: at.microsecond * 1000,
    "time": lambda at: (at - _EPOCH) // timedelta(milliseconds=1),
}


def _utc(value: Any) -> datetime:
    moment = to_datetime(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _unit(name: str, *known: dict[str, Any]) -> str:
    name = name.strip().lower()
    unit = _SHORT_UNITS.get(name) or re.sub(r"(?<=[io])seconds?$|s$", "", name)
    if not any(unit in units for units in known):
        raise ValueError(f"The unit is one of {', '.join(u for units in known for u in units)}.")
    return unit


builtin("date_now", ">moment")(lambda: datetime.now(UTC))


@builtin("date_datePart", "date unit >value")
def part(moment: date, unit: str) -> int | str:
    return _PARTS[_unit(unit, _PARTS)](_utc(moment))


@builtin("date_diff", "moment moment2 time-unit >integer")
def difference(first: date, second: date, unit: str) -> int:
    """The whole units between two dates, in either order."""
    start, end = sorted((_utc(first), _utc(second)))
    if (unit := _unit(unit, _MONTH_COUNTS, _NANOSECONDS)) in _NANOSECONDS:
        return (end - start) // _MICROSECOND * 1000 // _NANOSECONDS[unit]
    months = (end.year - start.year) * 12 + end.month - start.month
    return (months - ((end.day, end.time()) < (start.day, start.time()))) // _MONTH_COUNTS[unit]


@builtin("date_inc", "date number unit >date")
def increased(moment: date, amount: Any, unit: str) -> datetime:
    from dateutil.relativedelta import relativedelta  # type: ignore[import-untyped,unused-ignore]

    if amount != int(amount):
        raise ValueError("The amount is a whole number. Use a smaller unit.")
    if (unit := _unit(unit, _MONTH_COUNTS, _NANOSECONDS)) in _NANOSECONDS:
        return _utc(moment) + to_integer(amount) * _NANOSECONDS[unit] // 1000 * _MICROSECOND
    later: datetime = _utc(moment) + relativedelta(months=to_integer(amount) * _MONTH_COUNTS[unit])
    return later


# The patterns of Java's SimpleDateFormat


def _tokens(pattern: str) -> list[tuple[str, int] | str]:
    """A letter and how often it is repeated, or literal text."""
    tokens: list[tuple[str, int] | str] = []
    for found in _TOKEN.finditer(pattern):
        if found[2] and found[2] not in (*_NUMBERS, *"EazZX"):
            raise ValueError(
                f"`{found[2]}` is not a supported pattern letter. Quote text, as in 'T'."
            )
        tokens.append(
            (found[2], len(found[0])) if found[2] else (found[1] or found[0]).replace("''", "'")
        )
    return tokens


def formatted(moment: date, pattern: str) -> str:
    at = _utc(moment)
    return "".join(t if isinstance(t, str) else _written(at, *t) for t in _tokens(pattern))


def _written(at: datetime, letter: str, count: int) -> str:
    if letter == "E" or (letter == "M" and count > 2):
        name = _DAYS[at.weekday()] if letter == "E" else _MONTHS[at.month - 1]
        return name if count > 3 else name[:3]
    if letter in _NUMBERS:
        return str(at.year % 100 if (letter, count) == ("y", 2) else _NUMBERS[letter](at)).zfill(
            count
        )
    return {"a": "PM" if at.hour > 11 else "AM", "z": "UTC", "Z": "+0000", "X": "Z"}[letter]


def _is_numeric(token: tuple[str, int] | str) -> bool:
    return not isinstance(token, str) and token[0] in _NUMBERS and (token[0] != "M" or token[1] < 3)


def _matcher(token: tuple[str, int] | str, following: tuple[str, int] | str) -> str:
    if isinstance(token, str):
        return r"\s+" if token == " " else re.escape(token)  # noqa: S105
    if _is_numeric(token):
        # The count matters only where it has to part two numbers.
        return rf"(\d{{{token[1]}}})" if _is_numeric(following) else r"(\d{1,9})"
    if token[0] in "zZX":
        return r"((?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?|[A-Za-z]{1,4})"
    return "([AaPp][Mm])" if token[0] == "a" else "([A-Za-z]{3,9})"


@builtin("date_toDate", "text pattern >date")
def parsed(text: str, pattern: str | None = None) -> datetime:
    """Without a pattern, ISO 8601. Unlike in Java, 31 February is an error and not a day in March."""
    if pattern is None:
        try:
            return _utc(text)
        except ValueError:
            raise ValueError("The text is not an ISO 8601 date. Give a pattern.") from None
    tokens = _tokens(pattern)
    # What follows the pattern is ignored, as it is in Java.
    found = re.match("".join(map(_matcher, tokens, [*tokens[1:], ""])), text.strip())
    if not found:
        raise ValueError(f"The text does not match the pattern `{pattern}`.")
    letters = [token for token in tokens if not isinstance(token, str)]
    fields = {letter: value for (letter, _), value in zip(letters, found.groups(), strict=True)}
    if len(fields.get("y", "")) == 2 and any(t in letters for t in (("y", 1), ("y", 2))):
        earliest = datetime.now(UTC).year - 80
        fields["y"] = str(earliest + (int(fields["y"]) - earliest) % 100)
    return _assembled(fields)


def _assembled(fields: dict[str, str]) -> datetime:
    month = fields.get("M", "1").title()
    named = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(month)]
    if not named and not month.isdigit():
        raise ValueError("The month is not an English one.")
    number = {letter: int(value) for letter, value in fields.items() if value.isdigit()}
    hour = number.get("H", number.get("k", 0) % 24)
    if "h" in number or "K" in number:
        hour = number.get("h", number.get("K", 0))
        hour = (0 if hour == 12 else hour) + 12 * (fields.get("a", "").upper() == "PM")
    moment = datetime(
        number.get("y", 1970),
        named[0] if named else int(month),
        number.get("d", 1),
        hour,
        number.get("m", 0),
        number.get("s", 0),
        _microseconds(fields.get("S", "0")),
        _zone(fields.get("z") or fields.get("Z") or fields.get("X") or "Z"),
    )
    return (moment + timedelta(days=number.get("D", 1) - 1)).astimezone(UTC)


def _microseconds(digits: str) -> int:
    """`S` counts milliseconds. More than three digits can only be a fraction of a second."""
    return int(digits) * 1000 if len(digits) < 4 else int(digits.ljust(6, "0")[:6])


def _zone(text: str) -> timezone:
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    if text.upper() not in _ZONE_HOURS:
        raise ValueError("The time zone is unknown. Write it as an offset, such as +01:00.")
    return timezone(timedelta(hours=_ZONE_HOURS[text.upper()]))
