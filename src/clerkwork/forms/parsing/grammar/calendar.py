"""Arithmetic on days, and the present that a person counts from."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.chart import Senses
from clerkwork.forms.parsing.grammar.durations import DAY, Length


class Present:
    """When the words were written, on the clock of the person's timezone or else of UTC."""

    def __init__(self, locale: Locale) -> None:
        self.zone = ZoneInfo(locale.timezone) if locale.timezone else None
        seconds = time.time() if locale.now is None else locale.now
        self.now = datetime.fromtimestamp(int(seconds), self.zone or UTC)
        self.today = self.now.date()

    def counted(self, senses: Senses) -> Senses:
        """What was counted from the present. With no timezone, nobody knows the person's today."""
        return senses.doubted(self.zone is None)

    def has_other_clocks(self, city: str) -> bool:
        zone = _zones_by_city().get(city)
        return bool(
            zone and self.now.astimezone(ZoneInfo(zone)).utcoffset() != self.now.utcoffset()
        )


@cache
def _zones_by_city() -> dict[str, str]:
    return {name.rpartition("/")[2].lower(): name for name in available_timezones() if "/" in name}


def real_day(year: int, month: int, day: int) -> tuple[date, ...]:
    """That day, if the calendar has it."""
    try:
        return (date(year, month, day),)
    except (ValueError, OverflowError):
        return ()


def month_after(day: date, months: int) -> tuple[int, int]:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return year, month + 1


def first_from(start: date, days: Iterable[date]) -> tuple[date, ...]:
    return next(((day,) for day in days if day >= start), ())


def within_month(year: int, month: int, weekday: int | None, nth: int | None) -> tuple[date, ...]:
    """The second Tuesday of a month, say. With no `nth` it is the last, of any or of that weekday."""
    days = [day for number in range(1, 32) for day in real_day(year, month, number)]
    days = [day for day in days if weekday in (None, day.isoweekday())]
    return tuple(days[-1:] if nth is None else days[nth - 1 : nth])


def in_week_of(day: date, weekday: int, first: int = 1) -> date:
    """That weekday in the same week, where weeks begin on Monday (1) or on Sunday (7)."""
    return day + timedelta((weekday - first) % 7 - (day.isoweekday() - first) % 7)


def moved(senses: Senses, length: Length, sign: int) -> Senses:
    if length.months % 1 or length.seconds > 10**12 or length.seconds % DAY:
        return Senses()
    days = []
    for start in senses.values:
        with suppress(ValueError, OverflowError, IndexError):
            year, month = month_after(start, sign * int(length.months))
            day = real_day(year, month, start.day) or within_month(year, month, None, None)
            days.append(day[0] + timedelta(sign * int(length.seconds // DAY)))
    return Senses(tuple(days), max(senses.certainty, length.certainty))
