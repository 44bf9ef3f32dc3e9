"""Days of the calendar: written out, in figures, or counted from today."""

import calendar
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span, spoken
from clerkwork.forms.parsing.grammar.durations import DAY, Length
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.grammar.vocabulary import conventions, vocabulary

_NUMERIC = re.compile(
    r"(?<![0-9:])([0-9]{1,4})(?: ?([-/.]) ?| )([0-9]{1,2})(?(2) ?\2 ?| )([0-9]{4}|[0-9]{1,2})(?![0-9]|:[0-9])"
)
_YEARLESS = re.compile(r"(?<![0-9/.,])([0-9]{1,2})(?:/([0-9]{1,2})|\.([0-9]{1,2})\.)(?![0-9/])")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_GAP = "-|/|.?"
_WRITTEN = (
    "day of|-|/? month ,|of|-|/|.? the? year|years_away|short_year?",
    "month the|-|/? day ,|of|-|/|.? year|years_away|short_year?",
    f"year {_GAP} month {_GAP} day",
    "year -|/ day -|/ month",
    "month -|/ year -|/ day",
    "day -|/ year -|/ month",
)
# Words that may move a weekday or a bare day of the month, wherever in the line they stand.
_ANCHORS = ("month", "weeks_away", "months_away", "numeric_date", "vague_date", "counted_date")


class DateRules:
    """Adds `date`, whose value is the `Senses` of a day."""

    def __init__(self, chart: Chart, field: Field, locale: Locale) -> None:
        self.chart = chart
        self.field = field
        self.locale = locale

    @cached_property
    def now(self) -> datetime:
        zone = ZoneInfo(self.locale.timezone) if self.locale.timezone else UTC
        now = time.time() if self.locale.now is None else self.locale.now
        return datetime.fromtimestamp(int(now), zone)

    @property
    def today(self) -> date:
        return self.now.date()

    def relative(self, senses: Senses) -> Senses:
        """With no timezone, nobody knows which day the person's today is."""
        return senses.doubted(self.locale.timezone is None)

    def add(self) -> None:
        self._add_parts()
        self._add_numeric()
        self._add_written()
        self._add_counted()
        self._add_within_month()
        self._add_weekdays()
        self._add_bare_days()
        self._add_named_weekday()
        self._add_offsets()
        chart = self.chart
        for span in chart.all("vague_date", "weeks_away", "months_away"):
            chart.add("date", span, Senses())
        for m in chart.find("on|the the? date"):
            chart.add("date", m, m["date"])

    def _add_parts(self) -> None:
        chart = self.chart
        for span in chart.all("whole", "ordinal", "dotted"):
            is_measure = chart.starting(span.end, "units") and not chart.starting(span.end, "weak")
            if 1 <= span.value <= 31 and not (is_measure or self._is_in_figure(span)):
                chart.add("day", span, span.value)
        for span in chart.all("digits"):
            if span.value.isdecimal() and not chart.starting(span.end, "units", ":", "oclock"):
                if len(span.value) == 4:
                    chart.add("year", span, int(span.value))
                elif len(span.value) == 2 and not self._is_followed(span):
                    chart.add("short_year", span, _full_year(span.value))
        for span in chart.all("whole"):
            if 1900 <= span.value < 2100 and chart.starting(span.start, "spelled"):
                chart.add("year", span, span.value)
        for m in chart.find("century=whole rest=whole"):
            if (
                m["century"] in (19, 20)
                and 10 <= m["rest"] < 100
                and chart.ending(m.end, "spelled")
            ):
                chart.add("year", m, m["century"] * 100 + m["rest"])
        for m in chart.find("month|weekday ."):
            if len(chart.word(m.start)) <= 4:
                chart.add("month" if "month" in m else "weekday", m, m["month"] or m["weekday"])

    def _is_in_figure(self, span: Span) -> bool:
        """Whether these digits go on, as in 5:30, 5.50 or 5 pm."""
        chart = self.chart
        goes_on = chart.word(span.end) in (":", ".") and chart.is_joined(span.end + 1)
        came_from = chart.word(span.start - 1) == ":" and chart.is_joined(span.start)
        is_hour = chart.starting(span.end, "meridiem", "oclock")
        return (
            came_from
            or (goes_on and chart.word(span.end + 1).isdecimal())
            or bool(is_hour and not chart.starting(span.end, "on"))
        )

    def _is_followed(self, span: Span) -> bool:
        after = self.chart.word(span.end)
        is_word = after.isalnum() and not self.chart.starting(span.end, "at", "please")
        return is_word or self._is_in_figure(span)

    def _add_numeric(self) -> None:
        chart = self.chart
        for span in chart.written(_NUMERIC):
            first, mark, second, third = span.value.groups()
            if len(first) == 4:
                senses = Senses(_real([(int(first), int(second), int(third))]))
            elif len(third) == 4 or (mark and len(third) == 2):
                year = _full_year(third)
                senses = self._ordered(first, second, lambda m, d: _real([(year, m, d)]))  # noqa: B023
                senses = senses.doubted(len(third) == 2)
            else:
                continue
            if mark or senses.values:
                chart.add("numeric_date", span, senses.doubted(not (mark or chart.is_whole(span))))
        for span in chart.written(_YEARLESS):
            first, slashed, dotted = span.value.groups()
            senses = self._ordered(first, slashed or dotted, self._next)
            if senses.values:
                # 24/7 and 1/2 are no dates.
                is_plain = chart.is_whole(span) or chart.ending(
                    chart.skip_back(span.start, ","), "on", "the", "weekday", "until"
                )
                chart.add("numeric_date", span, self._yearless(senses).bound(not is_plain))
        for span in chart.written(_COMPACT):
            if days := _real([tuple(map(int, span.value.groups()))]):
                chart.add("numeric_date", span, Senses(days).bound(not chart.is_whole(span)))
        for span in chart.all("numeric_date"):
            chart.add("dated", span, span.value)

    def _ordered(self, first: str, second: str, on: Callable[[int, int], Iterable[date]]) -> Senses:
        """The day comes first or the month does. Only a given language tells which."""
        day_first, month_first = (
            tuple(on(int(second), int(first))),
            tuple(on(int(first), int(second))),
        )
        if day_first and month_first and (order := _order(self.locale.language)):
            return Senses(day_first if order == "d" else month_first)
        days = tuple(dict.fromkeys(day_first + month_first))
        return Senses(days)

    def _next(self, month: int, day: int) -> tuple[date, ...]:
        """The next such day, today included. A 29 February may be eight years off."""
        days = _real((self.today.year + ahead, month, day) for ahead in range(9))
        return tuple(each for each in days if each >= self.today)[:1]

    def _yearless(self, senses: Senses) -> Senses:
        chart = self.chart
        near = [self.today + timedelta(days) for days in (-1, 0)]
        # Around midnight, the timezone decides between this year and the next.
        is_near = any((a.month, a.day) == (b.month, b.day) for a in senses.values for b in near)
        years = {span.value for span in chart.all("year") if 1900 <= span.value < 2100}
        return senses.doubted(
            (is_near and self.locale.timezone is None)
            or self.field.hints.is_past
            or chart.all("years_away")
            or years - {each.year for each in senses.values}
        )

    def _in_year(self, m: Match, on: Callable[[int], Iterable[date]]) -> Senses:
        """The day in the year that a match names, or else the next such day."""
        if "years_away" in m:
            return self.relative(Senses(tuple(on(self.today.year + m["years_away"]))))
        if year := m["year"] or m["short_year"]:
            return Senses(tuple(on(year))).doubted("short_year" in m or not 1800 <= year < 2200)
        days = (day for ahead in range(9) for day in on(self.today.year + ahead))
        return self._yearless(Senses(tuple(day for day in days if day >= self.today)[:1]))

    def _add_written(self) -> None:
        chart = self.chart
        for m in chart.find(*_WRITTEN):
            if m.end != max(
                m.parts[n].end for n in m.parts if n not in (",", "of", "-", "/", ".", "the")
            ):
                continue
            senses = self._in_year(m, lambda year: _real([(year, m["month"], m["day"])]))  # noqa: B023
            month = m.parts["month"]
            # "2 may be enough."
            is_weak = chart.starting(month.start, "weak") and chart.text(month).islower()
            is_bare = len(m.parts) == 2 and not chart.starting(m.parts["day"].start, "ordinal")
            if is_weak and is_bare and not chart.is_whole(m):
                senses = replace(senses.at_best(Certainty.SPOKEN), free_standing=False)
            chart.add("dated", m, senses)
        # "3 to 9 March": the first day has the month of the second.
        for m in chart.find("day until|-|and|joiner the|on? dated"):
            if chart.starting(m.parts["dated"].start, "day") and not chart.ending(
                m.start, "month", "-", "/", "."
            ):
                days = _real(
                    (d.year, d.month, m["day"]) for d in m["dated"].values if m["day"] < d.day
                )
                if days and not chart.starting(m.parts["dated"].start, "numeric_date"):
                    senses = Senses(days, m["dated"].certainty).at_best(Certainty.SPOKEN)
                    chart.add("dated", m.parts["day"], senses)

    def _add_counted(self) -> None:
        chart = self.chart
        for span in chart.all("days_away"):
            chart.add("dated", span, self.relative(Senses((self.today + timedelta(span.value),))))
        for m in chart.find(
            "hence length", "length later_than now", "ago_before length", "length ago_after"
        ):
            if m["length"].step >= DAY:
                sign = 1 if "hence" in m or "now" in m else -1
                senses = self.relative(_moved(Senses((self.today,)), m["length"], sign))
                chart.add("counted_date", m, True)
                chart.add("dated", m, senses)

    def _add_within_month(self) -> None:
        chart = self.chart
        for m in chart.find("day of|in? the? months_away", "months_away ,? on? the day"):
            year, month = _month_after(self.today, m["months_away"])
            chart.add("dated", m, self.relative(Senses(_real([(year, month, m["day"])]))))
        which = (
            "n=ordinal|dotted weekday",
            "final weekday",
            "n=ordinal day_unit",
            "final day_unit",
            "end_of",
        )
        for span in chart.all("unit"):
            if span.value == "day":
                chart.add("day_unit", span, True)
        for start in which:
            for m in chart.find(f"{start} of|in? the? months_away"):
                days = _within(m, *_month_after(self.today, m["months_away"]))
                chart.add(
                    "date", m, self.relative(Senses(days)).at_best(Certainty.SPOKEN, "end_of" in m)
                )
            for m in chart.find(
                f"{start} of|in? month", f"{start} of|in? month ,|of? year|years_away"
            ):
                senses = self._in_year(m, lambda year: _within(m, year, m["month"]))  # noqa: B023
                chart.add("date", m, senses.at_best(Certainty.SPOKEN, "end_of" in m))

    def _add_weekdays(self) -> None:
        chart = self.chart
        for m in chart.find("this|next|last? weekday", "weekday next|last"):
            if chart.word(m.end - 1) == ".":
                continue
            senses = self.relative(spoken(self._weekday(m)))
            is_alone = len(m.parts) == 1
            if is_alone and chart.starting(m.start, "weak") and not chart.is_whole(m):
                if not chart.ending(m.start, "on"):
                    continue
                senses = senses.at_best(Certainty.SPOKEN)
            is_anchored = chart.all(*_ANCHORS) or any(s.value == "week" for s in chart.all("unit"))
            senses = senses.at_best(Certainty.SPOKEN, is_anchored)
            chart.add("date", m, senses.doubted(self.field.hints.is_past and "last" not in m))
        for m in chart.find("weekday ,|of|in? the? weeks_away", "weeks_away ,? on|the? weekday"):
            days = []
            # A week begins on Monday, or on Sunday.
            for first in (1, 7):
                start = self.today - timedelta((self.today.isoweekday() - first) % 7)
                days.append(start + timedelta(7 * m["weeks_away"] + (m["weekday"] - first) % 7))
            ahead = [day for day in days if day >= self.today]
            chart.add(
                "date", m, self.relative(spoken(ahead if m["weeks_away"] >= 0 and ahead else days))
            )

    def _weekday(self, m: Match) -> list[date]:
        today = self.today
        ahead = (m["weekday"] - today.isoweekday()) % 7
        is_this_week = m["weekday"] >= today.isoweekday()
        if "last" in m:
            offsets = [ahead - 7] if is_this_week else [ahead - 7, ahead - 14]
        elif "next" in m and ahead:
            # The one that comes next, or that of next week.
            offsets = [ahead, ahead + 7] if is_this_week or ahead <= 2 else [ahead]
        else:
            offsets = [7] if "next" in m else [ahead] if ahead else [0, 7]
        return [today + timedelta(days) for days in offsets]

    def _add_bare_days(self) -> None:
        """ "The 5th" is the next one, unless the conversation is about another month."""
        chart = self.chart
        others = [day for span in chart.all("dated") for day in span.value.values][:4]
        for m in chart.find("the|on? day_unit? day", "weekday ,? the? day"):
            day = m.parts["day"]
            is_ordinal = day[:2] in [s[:2] for s in chart.starting(day.start, "ordinal", "dotted")]
            is_led = len(m.parts) > 1 and chart.vocabulary.settings.get("cardinal_days")
            is_marked = is_ordinal and (len(m.parts) > 1 or chart.ending(day.end, "ordinal"))
            if not (is_marked or is_led) or chart.starting(m.start, "hour_article_only"):
                continue
            days = [_next_day(start, m["day"]) for start in (self.today, *others)]
            senses = self.relative(spoken(days).at_best(Certainty.SPOKEN))
            if "weekday" in m:
                fitting = [each for each in days if each.isoweekday() == m["weekday"]]
                senses = self.relative(spoken(fitting)) if fitting else senses.doubted()
            elif chart.is_noun(m.end) or chart.starting(m.end, "pronoun"):
                senses = replace(senses, free_standing=False)
            chart.add("date", m, senses)

    def _add_named_weekday(self) -> None:
        """A weekday picks among the readings of its date, or casts doubt where none fits it."""
        chart = self.chart
        for span in chart.all("dated"):
            senses = span.value
            chart.add("date", span, senses.doubted(len(senses.values) > 1))
        for m in chart.find(
            "this|next? weekday ,? the|on? dated", "dated ,? weekday", "dated ( weekday )"
        ):
            senses = m["dated"]
            fitting = tuple(day for day in senses.values if day.isoweekday() == m["weekday"])
            if fitting or m.parts["dated"].start > m.start or "," not in m:
                chart.add(
                    "date", m, replace(senses, values=fitting) if fitting else senses.doubted()
                )

    def _add_offsets(self) -> None:
        chart = self.chart
        for m in chart.find("length later_than|earlier_than the? date", "date hence length"):
            if m["length"].step >= DAY:
                senses = _moved(m["date"], m["length"], -1 if "earlier_than" in m else 1)
                # "For 3 days from Friday" is a stay that begins on Friday.
                if not chart.starting(m.parts["length"].end, "starting"):
                    chart.add("date", m, senses.at_best(Certainty.SPOKEN, "hence" in m))
                elif not chart.ending(m.start, "for") and m["length"].step > DAY:
                    both = Senses(senses.values + m["date"].values, senses.certainty)
                    is_count = chart.ending(m.end, "days_away") and chart.is_whole(m)
                    chart.add("date", m, senses if is_count else both.at_best(Certainty.SPOKEN))
                elif not chart.ending(m.start, "for"):
                    both = Senses(m["date"].values + senses.values, senses.certainty)
                    chart.add("date", m, both.at_best(Certainty.SPOKEN))


def _order(language: str | None) -> str | None:
    """`d` or `m`, for what a given language puts first in a date of figures."""
    if not language or (known := conventions(language)) is None:
        return None
    if not known.territory and not vocabulary(language).settings.get("settles_dates", True):
        return None
    first = known.date_formats["short"].pattern[0].lower()
    return first if first in "dm" else None


def _full_year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < 69 else 1900)


def _real(triples: Iterable[tuple[int, ...]]) -> tuple[date, ...]:
    """Those of these years, months and days that the calendar has."""
    days = []
    for triple in triples:
        with suppress(ValueError, OverflowError):
            days.append(date(*triple))
    return tuple(days)


def _month_after(day: date, months: int) -> tuple[int, int]:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return year, month + 1


def _next_day(start: date, day: int) -> date:
    days = _real((*_month_after(start, ahead), day) for ahead in range(3))
    return next((each for each in days if each >= start), start)


def _within(m: Match, year: int, month: int) -> tuple[date, ...]:
    """The second Tuesday of a month, say, or its last day."""
    days = _real((year, month, day) for day in range(1, 32))
    days = tuple(day for day in days if m["weekday"] in (None, day.isoweekday()))
    return days[m["n"] - 1 : m["n"]] if "n" in m else days[-1:]


def _moved(senses: Senses, length: Length, sign: int) -> Senses:
    if length.months % 1 or length.seconds > 10**12 or length.seconds % DAY:
        return Senses()
    days = []
    for start in senses.values:
        with suppress(ValueError, OverflowError):
            year, month = _month_after(start, sign * int(length.months))
            day = date(year, month, min(start.day, calendar.monthrange(year, month)[1]))
            days.append(day + timedelta(sign * int(length.seconds // DAY)))
    return Senses(tuple(days), max(senses.certainty, length.certainty))
