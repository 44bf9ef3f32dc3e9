"""What a clock shows, before it is known which half of the day is meant. It adds `clock`."""

import re
from typing import NamedTuple

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match

_DIGITAL = re.compile(
    r"(?<![0-9])(?<![0-9]:)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]{1,9}))?)?"
)
_UNMARKED = re.compile(r"(?<![0-9.,])([0-9]{1,2})[.,]?([0-5][0-9])(?![0-9])")


class Clock(NamedTuple):
    hour: int
    # Below zero for "quarter to".
    minute: int = 0
    second: int = 0
    microsecond: int = 0
    # As a timetable has it: 7:30 or 7h30.
    is_digital: bool = False
    # It is on the 24-hour clock whatever the hour, as 07:30 and "noon" are.
    is_fixed: bool = False
    # Nothing in it says that it is a time, as in 7 or 7.30.
    is_bare: bool = False
    certainty: Certainty = Certainty.SURE


def add_clocks(chart: Chart) -> None:
    _add_figures(chart)
    _add_hours(chart)
    _add_hours_with_minutes(chart)
    _add_past_and_to(chart)


def _add_figures(chart: Chart) -> None:
    for span in chart.written(_DIGITAL):
        hour, minute, second, part = span.value.groups()
        numbers = int(hour), int(minute), int(second or 0), int(f"{part or ''}000000"[:6])
        is_fixed = hour[0] == "0" or bool(second) or chart.word(span.start - 1) == "t"
        if (numbers[0] < 24 or numbers[:3] == (24, 0, 0)) and max(numbers[1:3]) < 60:
            chart.add("clock", span, Clock(*numbers, is_digital=True, is_fixed=is_fixed))
    for span in chart.written(_UNMARKED):
        hour, minute = span.value.groups()
        is_plain = "." in span.value[0] or chart.starting(span.end, "meridiem", "oclock")
        certainty = Certainty.SURE if is_plain else Certainty.SPOKEN
        if int(hour) < 24:
            clock = Clock(int(hour), int(minute), is_fixed=hour[0] == "0", is_bare=True)
            chart.add("clock", span, clock._replace(certainty=certainty))


def _add_hours(chart: Chart) -> None:
    for span in chart.all("whole"):
        text = chart.text(span)
        is_article = chart.is_a("a", span) and not (
            chart.starting(span.end, "oclock") or chart.ending(span.start, "hour_article")
        )
        if span.value <= 24 and not is_article and (len(text) <= 2 or not text.isdecimal()):
            chart.add("hour", span, Clock(span.value, is_fixed=text[0] == "0", is_bare=True))
        if span.value < 60:
            chart.add("minutes", span, span.value)
    for span in chart.all("named_hour"):
        chart.add("hour", span, Clock(span.value, is_fixed=True))
    for span in chart.all("hour"):
        chart.add("clock", span, span.value)
    for m in chart.find("clock oclock"):
        clock: Clock = m["clock"]
        is_digital = clock.is_digital or clock.minute > 0 or chart.word(m.end - 1) == "h"
        chart.add("clock", m, clock := clock._replace(is_bare=False, is_digital=is_digital))
        if not clock.minute:
            chart.add("hour", m, clock)


def _add_hours_with_minutes(chart: Chart) -> None:
    """As in "seven thirty", "seven oh five", "19 Uhr 30" and "halb acht"."""
    for m in chart.find("hour zero? minutes"):
        hour, last = m["hour"], m.parts["minutes"]
        text = chart.text(last)
        is_padded = "zero" in m or last.value >= 10 or (text.isdecimal() and len(text) == 2)
        is_count = chart.is_noun(m.end) and not chart.is_joined(last.start)
        if (is_padded or not hour.is_bare) and not is_count and not chart.is_a("whole", m):
            is_digital = not hour.is_bare and text.isdecimal()
            certainty = Certainty.SURE if is_padded else Certainty.DOUBTFUL
            clock = hour._replace(minute=last.value, is_digital=is_digital, certainty=certainty)
            chart.add("clock", m, clock)
    for m in chart.find("hour_prefix hour"):
        clock = m["hour"]._replace(minute=m["hour_prefix"], is_bare=False, is_digital=False)
        chart.add("clock", m, clock)
        chart.add("hour", m, clock)


def _add_past_and_to(chart: Chart) -> None:
    """As in "quarter past four", "ten to five" and "las siete y media"."""
    for span in chart.all("minutes"):
        if span.value % 5 == 0:
            chart.add("bare_shift", span, span.value)
    for m in chart.find("minutes unit"):
        if m["unit"] == "minute":
            chart.add("shift", m, m["minutes"])
    for span in chart.all("part"):
        if span.value < 1:
            chart.add("shift", span, int(span.value * 60))
    for m in chart.find(
        "shift|bare_shift past|to hour_article? hour",
        "hour then_past|then_to the? shift|bare_shift",
    ):
        hour, minutes = m["hour"], m["shift"] or m["bare_shift"] or 0
        is_last = m.parts["hour"].end < m.end
        if is_last and "bare_shift" in m and chart.is_noun(m.end):
            continue
        minute = hour.minute + (minutes if "past" in m or "then_past" in m else -minutes)
        clock = Clock(hour.hour, minute, is_fixed=hour.is_fixed, is_bare=is_last and hour.is_bare)
        chart.add("clock", m, clock._replace(certainty=_unless_range(chart, m)))


def _unless_range(chart: Chart, m: Match) -> Certainty:
    """How sure it is that "10 to 2" is 1:50, and not four hours."""
    if "bare_shift" not in m or "to" not in m or not chart.is_a("until", m.parts["to"]):
        return Certainty.SURE
    if chart.starting(m.start, "figure") or chart.ending(m.start, "starting"):
        return Certainty.DOUBTFUL if m["bare_shift"] <= 24 else Certainty.SURE
    return Certainty.SPOKEN if m["bare_shift"] <= 12 else Certainty.SURE
