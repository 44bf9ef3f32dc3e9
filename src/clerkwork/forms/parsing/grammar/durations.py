"""Lengths of time. It adds `length`, which relative dates and times are made of too."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span

DAY = 86_400
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY}
_MONTHS = {"month": 1, "year": 12}
_COLONS = re.compile(r"(?<![0-9:])([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9]))?")
_LONGEST = timedelta.max.days * DAY


class Length(NamedTuple):
    months: Decimal
    seconds: Decimal
    # Its smallest unit, in seconds. Only a smaller one can follow.
    step: int
    certainty: Certainty = Certainty.SURE


def add_lengths(chart: Chart) -> None:
    for m in chart.find(
        "n=quantity -? unit",
        "n=quantity unit and part",
        "n=part of? a? unit",
        "a unit",
        "a? unit and part",
        "loose_number of? unit",
    ):
        if m["unit"] in _SECONDS or m["unit"] in _MONTHS:
            count = m["n"] if "n" in m else Decimal(m["loose_number"] or 1)
            length = _length(count + (m["part"] or 0), m["unit"])
            chart.add("term", m, length._replace(certainty=_certainty(chart, m)))
    for m in chart.find("quantity|a? named_length"):
        seconds = (m["quantity"] or Decimal(1)) * m["named_length"] * 60
        chart.add("term", m, Length(Decimal(0), seconds, 60))
    for span in chart.all("term"):
        chart.add("length", span, span.value)
    for _ in range(4):
        for m in chart.find("length ,? and? term"):
            first, then = m["length"], m["term"]
            if then.step < first.step:
                months, seconds = first.months + then.months, first.seconds + then.seconds
                # After hours, `m` is plainly minutes.
                certainty = (
                    first.certainty if then.step == 60 else max(first.certainty, then.certainty)
                )
                chart.add("length", m, Length(months, seconds, then.step, certainty))
    for m in chart.find("term whole"):
        is_minutes = m["term"].step == 3600 and m["whole"] < 60 and not chart.is_noun(m.end)
        if is_minutes and len(chart.text(m.parts["whole"])) > 1:
            chart.add("length", m, Length(Decimal(0), m["term"].seconds + m["whole"] * 60, 60))


def _length(count: Decimal, unit: str) -> Length:
    if unit in _MONTHS:
        return Length(count * _MONTHS[unit], Decimal(0), _MONTHS[unit] * 30 * DAY)
    return Length(Decimal(0), count * _SECONDS[unit], _SECONDS[unit])


def _certainty(chart: Chart, m: Match) -> Certainty:
    unit = chart.text(m.parts["unit"])
    # 6M, and for some people 6m, is six months.
    may_be_months = unit == "M" or (unit == "m" and m["n"] in (1, 2, 3, 6, 9, 12, 18, 24))
    if may_be_months and not chart.starting(m.end, "digits"):
        return Certainty.DOUBTFUL
    return Certainty.SPOKEN if "loose_number" in m else Certainty.SURE


def distances(chart: Chart) -> list[tuple[Match, Length, int]]:
    """Each "in 3 days" with 1, and each "3 days ago" with -1."""
    ahead = chart.find("hence length", "length later_than|starting now")
    back = chart.find("ago_before length", "length ago_after")
    return [(m, m["length"], 1) for m in ahead] + [(m, m["length"], -1) for m in back]


def find_durations(chart: Chart) -> list[Span]:
    for span in chart.all("length"):
        length: Length = span.value
        # A month has no fixed length.
        fits = not length.months and length.seconds < _LONGEST and length.seconds % 1 == 0
        values = (timedelta(seconds=int(length.seconds)),) if fits else ()
        chart.add("duration", span, Senses(values, length.certainty))
    for span in chart.written(_COLONS):
        first, second, third = (int(part or 0) for part in span.value.groups())
        lengths = [timedelta(hours=first, minutes=second, seconds=third)]
        lengths += [] if span.value[3] else [timedelta(minutes=first, seconds=second)]
        senses = Senses(tuple(lengths)).bound(not chart.is_whole(span))
        chart.add("duration", span, senses)
        if (unit := chart.starting(span.end, "unit")) and unit[-1].value == "hour":
            chart.add("duration", span._replace(end=unit[-1].end), Senses((lengths[0],)))
    for m in chart.find("a? vague_number of? unit"):
        if m["unit"] in _SECONDS:
            chart.add("duration", m, Senses())
    return chart.widest("duration")
