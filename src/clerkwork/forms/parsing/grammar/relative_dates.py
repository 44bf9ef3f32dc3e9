"""Dates that are counted from today or from another date. It completes `date`."""

from dataclasses import replace
from datetime import date, timedelta

from clerkwork.forms.parsing.grammar.calendar import (
    Present,
    first_from,
    in_week_of,
    month_after,
    moved,
    real_day,
    within_month,
)
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, spoken
from clerkwork.forms.parsing.grammar.dates import PLACES_IN_MONTH
from clerkwork.forms.parsing.grammar.durations import DAY, distances

# A weekday or a day of the month is tried after this many other dates of its line.
_MOST_ANCHORS = 4


class RelativeDates:
    def __init__(self, chart: Chart, present: Present, is_past: bool) -> None:
        self.chart = chart
        self.present = present
        self.today = present.today
        self.is_past = is_past

    def add(self) -> None:
        chart = self.chart
        self._add_counted()
        self._add_in_counted_months()
        self._add_in_counted_weeks()
        self._add_weekdays()
        self._add_days_of_month()
        self._add_named_weekdays()
        self._add_offsets()
        for span in chart.all("vague_date", "weeks_away", "months_away"):
            chart.add("date", span, Senses())
        for m in chart.find("on|the the? date"):
            chart.add("date", m, m["date"])

    def _add_counted(self) -> None:
        chart, counted = self.chart, self.present.counted
        for span in chart.all("days_away"):
            chart.add("dated", span, counted(Senses((self.today + timedelta(span.value),))))
        for m, length, sign in distances(chart):
            if length.step >= DAY:
                senses = counted(moved(Senses((self.today,)), length, sign))
                # "Dans quinze jours" is in two weeks.
                if length.seconds / DAY in chart.vocabulary.settings.get("weeks_in_days", ()):
                    weeks = tuple(day - timedelta(sign) for day in senses.values)
                    senses = replace(senses, values=weeks + senses.values).at_best(Certainty.SPOKEN)
                chart.add("counted_date", m, senses)
                chart.add("date", m, senses)

    def _add_in_counted_months(self) -> None:
        chart, counted = self.chart, self.present.counted
        for m in chart.find("day of|in|,? the? months_away", "months_away ,? on? the day"):
            days = real_day(*month_after(self.today, m["months_away"]), m["day"])
            chart.add("dated", m, counted(Senses(days)))
        for m in chart.find(*(f"{place} of|in? the? months_away" for place in PLACES_IN_MONTH)):
            days = within_month(*month_after(self.today, m["months_away"]), m["weekday"], m["nth"])
            chart.add("date", m, counted(Senses(days)).doubted("end_of" in m))

    def _add_in_counted_weeks(self) -> None:
        chart, counted = self.chart, self.present.counted
        for m in chart.find("weekday ,|of|in? the? weeks_away", "weeks_away ,? on|the? weekday"):
            week = self.today + timedelta(weeks=m["weeks_away"])
            days = [in_week_of(week, m["weekday"], first) for first in (1, 7)]
            ahead = [day for day in days if day >= self.today or m["weeks_away"] < 0]
            chart.add("date", m, counted(spoken(ahead or days)))
        # "Tuesday in two weeks" is in that week, or two weeks after the coming Tuesday.
        for m in chart.find("weekday ,? counted_date", "counted_date ,? on|the? weekday"):
            weekday, near = m["weekday"], m["counted_date"].values
            days = [in_week_of(day, weekday) for day in near if day.year < date.max.year]
            days += [day + timedelta(7) for day in days if weekday < self.today.isoweekday()]
            chart.add("date", m, counted(spoken(days).at_best(Certainty.SPOKEN)))

    def _anchors(self) -> list[date]:
        """The other days, weeks and months of the line, from which a bare day may be counted."""
        chart, today = self.chart, self.today
        days = [day for span in chart.all("dated", "counted_date") for day in span.value.values]
        days += [in_week_of(today + timedelta(weeks=s.value), 1) for s in chart.all("weeks_away")]
        ahead = [span.value for span in chart.all("months_away")]
        if not chart.has("dated"):
            months = [s for s in chart.all("month") if not chart.is_weak(s)]
            ahead += [(span.value - today.month) % 12 for span in months]
        days += [day for months in ahead for day in real_day(*month_after(today, months), 1)]
        return [max(day, today) for day in days[:_MOST_ANCHORS] if day.year < date.max.year]

    def _add_weekdays(self) -> None:
        chart = self.chart
        anchors = self._anchors()
        weeks = [span for span in chart.all("unit") if span.value == "week"]
        # "In Easter week, on the Friday."
        is_vague = chart.has("vague_date") or any(not chart.ending(s.end, "length") for s in weeks)
        earlier: list[date] = []
        found = chart.find("this|next|last? weekday", "weekday next|last")
        for m in sorted(found, key=lambda each: each.start):
            # "Sat" and "sun" are words of their own.
            is_weak = chart.starting(m.start, "weak") and not chart.is_whole(m)
            if chart.word(m.end - 1) == "." or (is_weak and not chart.ending(m.start, "on")):
                continue
            days = [self.today + timedelta(ahead) for ahead in self._days_to(m)]
            is_alone = len(m.parts) == 1
            if is_alone:
                # In "from Monday to Friday", it is the Friday after that Monday.
                starts = anchors + (earlier if chart.ending(m.start, "until") else [])
                days += [day + timedelta((m["weekday"] - day.isoweekday()) % 7) for day in starts]
            earlier = days[:1]
            senses = spoken(days).at_best(Certainty.SPOKEN, is_weak).doubted(is_alone and is_vague)
            if self.is_past and "last" not in m:
                past = self.today - timedelta((self.today.isoweekday() - m["weekday"]) % 7)
                senses = spoken([past, *days]).doubted()
            chart.add("date", m, self.present.counted(senses))

    def _days_to(self, m: Match) -> list[int]:
        """How far off each day is that "Friday", "next Friday" or "last Friday" can mean."""
        ahead = (m["weekday"] - self.today.isoweekday()) % 7
        is_still_this_week = m["weekday"] >= self.today.isoweekday()
        if "last" in m:
            return [ahead - 7] if is_still_this_week else [ahead - 7, ahead - 14]
        if "next" in m:
            # The one that comes next, or that of next week.
            is_close = is_still_this_week or ahead <= 2
            return [7] if not ahead else [ahead, ahead + 7] if is_close else [ahead]
        coming = [ahead] if ahead else [0, 7]
        return [*coming, ahead - 7] if self.chart.has("past_tense") else coming

    def _add_days_of_month(self) -> None:
        """A day with no month is the next one, unless the conversation is about another month."""
        chart = self.chart
        starts = [self.today, *self._anchors()]
        for m in chart.find("the|on? day_unit? day", "this|next? weekday ,? the? day"):
            is_led = len(m.parts) > 1 and not chart.starting(m.start, "not_before_day")
            is_figure_enough = chart.vocabulary.settings.get("cardinal_days")
            day = m.parts["day"]
            if not chart.is_a("ordinal", day) and not (
                is_led and (is_figure_enough or chart.is_a("dotted", day))
            ):
                continue
            days = [each for start in starts for each in _next_day(start, day.value)]
            senses = spoken(days).at_best(Certainty.SPOKEN)
            if "weekday" in m:
                fitting = [each for each in days if each.isoweekday() == m["weekday"]]
                senses = spoken(fitting) if fitting else senses.doubted()
            elif chart.is_noun(m.end) or chart.starting(m.end, "pronoun", "label"):
                # "The second one", "the 3rd floor" and "first thing".
                is_figure = chart.starting(day.start, "digits")
                is_other = not is_figure or chart.starting(m.end, "pronoun", "label")
                senses = senses.unlikely().doubted(is_other)
            chart.add("date", m, self.present.counted(senses))

    def _add_named_weekdays(self) -> None:
        """A weekday picks among the readings of its date, or casts doubt where none fits it."""
        chart = self.chart
        for span in chart.all("dated"):
            chart.add("date", span, span.value)
        for m in chart.find(
            "this|next? weekday ,? the|on? dated", "dated ,? weekday", "dated ( weekday )"
        ):
            senses: Senses = m["dated"]
            fitting = tuple(day for day in senses.values if day.isoweekday() == m["weekday"])
            if len(fitting) == 1 < len(senses.values) and _has_full_year(chart, m):
                chart.add("date", m, Senses(fitting))
            elif fitting:
                chart.add("date", m, replace(senses, values=fitting))
            elif m.parts["dated"].start > m.start or "," not in m:
                chart.add("date", m, senses.doubted())

    def _add_offsets(self) -> None:
        chart = self.chart
        for m in chart.find("length later_than|earlier_than|starting the? date"):
            if m["length"].step < DAY:
                continue
            senses = moved(m["date"], m["length"], -1 if "earlier_than" in m else 1)
            if "starting" not in m:
                chart.add("date", m, senses)
            elif not chart.ending(m.start, "for"):
                # "3 days from Friday" is Monday, or a stay that begins on Friday.
                both = replace(senses, values=senses.values + m["date"].values)
                is_count = m["length"].step > DAY and chart.is_whole(m)
                chart.add("date", m, senses if is_count else both.at_best(Certainty.SPOKEN))


def _next_day(start: date, day: int) -> tuple[date, ...]:
    months = (month_after(start, ahead) for ahead in range(3))
    return first_from(start, (each for month in months for each in real_day(*month, day)))


def _has_full_year(chart: Chart, m: Match) -> bool:
    return bool(chart.ending(m.parts["dated"].end, "year"))
