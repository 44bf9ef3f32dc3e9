"""Dates that name their month, in words or in figures. It adds `dated`, with the `Senses` of a day."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import TypeAlias

from clerkwork.forms.parsing.grammar.calendar import Present, first_from, real_day, within_month
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span
from clerkwork.forms.parsing.grammar.vocabulary import conventions, vocabulary

# The day that some words name in a given year, if that year has it.
InYear: TypeAlias = Callable[[int], tuple[date, ...]]

_NUMERIC = re.compile(
    r"(?<![0-9:])([0-9]{1,4})(?: ?([-/.]) ?| )([0-9]{1,2})(?(2) ?\2 ?| )"
    r"([0-9]{4}|[0-9]{1,2})(?![0-9]|:[0-9])"
)
_YEARLESS = re.compile(r"(?<![0-9/.,])([0-9]{1,2})(?:/([0-9]{1,2})|\.([0-9]{1,2})\.)(?![0-9/])")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_YEAR = ",|of|-|/|.? the? year|years_away|short_year"
_WRITTEN = (
    "day of|-|/? month",
    f"day of|-|/? month {_YEAR}",
    "month the|-|/? day",
    f"month the|-|/? day {_YEAR}",
    "year -|/|.? month -|/|.? day",
    "year -|/ day -|/ month",
    "month -|/ year -|/ day",
    "day -|/ year -|/ month",
)
# "The second Tuesday", "the last day" and "the end" of a month.
PLACES_IN_MONTH = ("nth=ordinal|dotted weekday|day_unit", "final weekday|day_unit", "end_of")
# A 29 February may be eight years off.
_YEARS_AHEAD = 9


class WrittenDates:
    def __init__(self, chart: Chart, present: Present, language: str | None, is_past: bool) -> None:
        """`language` is the given one. `is_past` says that the field is a date of birth or such."""
        self.chart = chart
        self.present = present
        self.language = language
        self.is_past = is_past
        _add_days(chart)
        _add_years(chart)
        self.years = {span.value for span in chart.all("year") if 1900 <= span.value < 2100}

    def add(self) -> None:
        self._add_numeric()
        self._add_short_numeric()
        for span in self.chart.all("numeric_date"):
            self.chart.add("dated", span, span.value)
        self._add_named_months()
        self._add_places_in_month()
        self._add_range_starts()

    def _add_numeric(self) -> None:
        chart = self.chart
        for span in chart.written(_NUMERIC):
            first, mark, second, third = span.value.groups()
            if len(first) == 4:
                senses = Senses(real_day(int(first), int(second), int(third)))
            elif len(third) == 4 or (mark and len(third) == 2):
                days = [real_day(_full_year(third), *each) for each in _orders(first, second)]
                senses = self._settled(*days).doubted(len(third) == 2)
            else:
                continue
            if mark or senses.values:
                chart.add("numeric_date", span, senses.doubted(not (mark or chart.is_whole(span))))

    def _add_short_numeric(self) -> None:
        """3/14 and 20270314, which in a sentence are more often a fraction and a code."""
        chart = self.chart
        for span in chart.written(_YEARLESS):
            first, slashed, dotted = span.value.groups()
            either = [self._next(partial(_on, *each)) for each in _orders(first, slashed or dotted)]
            senses = self._settled(*(each.values for each in either))
            if senses.values:
                senses = senses.at_best(max(each.certainty for each in either))
                is_led = chart.ending(
                    chart.skip_back(span.start, ","), "on", "the", "weekday", "until"
                )
                chart.add("numeric_date", span, senses.bound(not (is_led or chart.is_whole(span))))
        for span in chart.written(_COMPACT):
            if days := real_day(*map(int, span.value.groups())):
                chart.add("numeric_date", span, Senses(days).bound(not chart.is_whole(span)))

    def _settled(self, day_first: tuple[date, ...], month_first: tuple[date, ...]) -> Senses:
        """The day comes first or the month does. Only a given language tells which."""
        if not (day_first and month_first) or day_first == month_first:
            return Senses(day_first or month_first)
        if order := _order(self.language):
            return Senses(day_first if order == "d" else month_first)
        return Senses(day_first + month_first).doubted()

    def _add_named_months(self) -> None:
        chart = self.chart
        for m in chart.find(*_WRITTEN):
            # The 2 of "1st of March 2 rooms".
            has_day = chart.ending(chart.skip_back(m.start, "of"), "ordinal", "dotted")
            if has_day and m.parts["day"].end == m.end and chart.is_noun(m.end):
                continue
            senses = self._in_its_year(m, partial(_on, m["month"], m["day"]))
            # "2 may be enough."
            is_weak = chart.is_weak(m.parts["month"]) and not chart.ending(m.start, "weekday", "on")
            is_bare = len(m.parts) == 2 and not chart.is_a("ordinal", m.parts["day"])
            chart.add("dated", m, senses.bound(is_weak and is_bare and not chart.is_whole(m)))

    def _add_places_in_month(self) -> None:
        for place in PLACES_IN_MONTH:
            for m in self.chart.find(f"{place} of|in? month", f"{place} of|in? month {_YEAR}"):
                day = partial(within_month, month=m["month"], weekday=m["weekday"], nth=m["nth"])
                senses = self._in_its_year(m, day).doubted("end_of" in m)
                self.chart.add("date", m, senses)

    def _add_range_starts(self) -> None:
        """In "3 to 9 March", the first day has the month of the second."""
        chart = self.chart
        for m in chart.find("day until|and|joiner the|on? dated"):
            last = m.parts["dated"]
            is_elided = chart.starting(last.start, "day") and not chart.is_a("numeric_date", last)
            if is_elided and not chart.ending(m.start, "month", "-", "/", "."):
                days = tuple(d.replace(day=m["day"]) for d in last.value.values if m["day"] < d.day)
                if days:
                    senses = Senses(days, last.value.certainty).at_best(Certainty.SPOKEN)
                    chart.add("dated", m.parts["day"], senses)

    def _in_its_year(self, m: Match, day: InYear) -> Senses:
        if "years_away" in m:
            return self.present.counted(Senses(day(self.present.today.year + m["years_away"])))
        if (year := m["year"] if "year" in m else m["short_year"]) is not None:
            return Senses(day(year)).doubted("short_year" in m or not 1800 <= year < 2200)
        return self._next(day)

    def _next(self, day: InYear) -> Senses:
        """The next such day, today included."""
        today = self.present.today
        years = range(today.year, today.year + _YEARS_AHEAD)
        if not (days := first_from(today, (each for year in years for each in day(year)))):
            return Senses()
        # Around midnight, the timezone decides between this year and the next.
        is_near = any(each in day(each.year) for each in (today, today - timedelta(1)))
        senses = self.present.counted(Senses(days)) if is_near else Senses(days)
        if self.is_past and days[0] != today:
            senses = Senses(day(days[0].year - 1) + days, senses.certainty)
        elif self.chart.has("past_tense"):
            senses = Senses(days + day(days[0].year - 1), senses.certainty)
            senses = senses.at_best(Certainty.SPOKEN)
        has_other_year = self.chart.has("years_away") or self.years - {days[0].year}
        return senses.doubted(self.is_past or has_other_year)


def _add_days(chart: Chart) -> None:
    for span in chart.all("whole", "ordinal", "dotted"):
        is_measure = chart.starting(span.end, "units") and not chart.starting(span.end, "weak")
        if 1 <= span.value <= 31 and not (is_measure or _is_in_figure(chart, span)):
            chart.add("day", span, span.value)
    for span in chart.all("unit"):
        if span.value == "day":
            chart.add("day_unit", span, True)
    # The dot of an abbreviation.
    for kind in ("month", "weekday"):
        for m in chart.find(f"{kind} ."):
            if len(chart.word(m.start)) <= 4:
                chart.add(kind, m, m[kind])


def _add_years(chart: Chart) -> None:
    for span in chart.all("digits"):
        if not span.value.isdecimal() or chart.starting(span.end, "units", ":", "oclock"):
            continue
        is_followed = chart.word(span.end).isalnum() and not chart.starting(
            span.end, "at", "please"
        )
        if len(span.value) == 4:
            chart.add("year", span, int(span.value))
        elif len(span.value) == 2 and not (is_followed or _is_in_figure(chart, span)):
            chart.add("short_year", span, _full_year(span.value))
    for span in chart.all("whole"):
        if 1900 <= span.value < 2100 and chart.is_a("spelled", span):
            chart.add("year", span, span.value)
    for m in chart.find("century=whole rest=whole"):
        if m["century"] in (19, 20) and 10 <= m["rest"] < 100 and chart.ending(m.end, "spelled"):
            chart.add("year", m, m["century"] * 100 + m["rest"])


def _is_in_figure(chart: Chart, span: Span) -> bool:
    """Whether these digits are part of more, as in 5:30, 5.50 or 5 pm."""
    comes_from = chart.word(span.start - 1) == ":" and chart.is_joined(span.start)
    goes_on = chart.word(span.end) in (":", ".") and chart.is_joined(span.end + 1)
    is_hour = chart.starting(span.end, "meridiem", "oclock") and not chart.starting(span.end, "on")
    return comes_from or (goes_on and chart.word(span.end + 1).isdecimal()) or bool(is_hour)


def _on(month: int, day: int, year: int) -> tuple[date, ...]:
    return real_day(year, month, day)


def _orders(first: str, second: str) -> list[tuple[int, int]]:
    """The month and the day, if the day was written first, and if the month was."""
    return [(int(second), int(first)), (int(first), int(second))]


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
