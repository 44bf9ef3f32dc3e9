"""Times and moments for a field: a date put together with a time, in the zone that is needed."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, timezone

from clerkwork.forms.parsing.grammar.calendar import Present
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span
from clerkwork.forms.parsing.grammar.durations import DAY, distances
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.grammar.times import holds

_SMALL_HOURS = 6


def find_times(chart: Chart, field: Field, present: Present) -> list[Span]:
    for span in _counted(chart, present):
        chart.add("time", span, span.value.map(datetime.time))
    found = []
    for span in chart.widest("time"):
        moments = span.value.map(lambda each: datetime.combine(present.today, each))
        found.append(span._replace(value=_zoned(moments, field, present).map(datetime.timetz)))
    return found


def find_moments(chart: Chart, field: Field, present: Present) -> list[Span]:
    _add_halves(chart, present)
    for index, token in enumerate(chart.tokens):
        if token.word == "t":
            chart.add("T", Span(index, index + 1, None), True)
    for m in chart.find("date ,|-|T|@|in|for? the? time", "time ,|of? date"):
        is_shared = chart.ending(m.parts["date"].end, "daypart")
        if m["time"].free_standing and not (is_shared and len(m["time"].values) > 1):
            chart.add("moment", m, _combined(chart, m, m["date"], m["time"]))
    for span in chart.all("time_around_date"):
        chart.add("moment", span, _combined(chart, span, *span.value))
    # In "tonight at 8", one word gives both the day and the part of it.
    for part in chart.all("daypart"):
        for day in chart.ending(part.end, "date"):
            for clock in chart.starting(part.start, "time") + chart.ending(part.end, "time"):
                both = Span(min(day.start, clock.start), max(day.end, clock.end), None)
                chart.add("moment", both, _combined(chart, both, day.value, clock.value))
    for span in _counted(chart, present):
        local = span.value.map(lambda each: each.replace(tzinfo=None))
        chart.add("moment", span, local if field.local else span.value)
    return [s._replace(value=_zoned(s.value, field, present)) for s in chart.widest("moment")]


def _add_halves(chart: Chart, present: Present) -> None:
    """A date alone and a time alone leave the other half to a guess."""

    def coming(clock: time) -> datetime:
        is_over = clock.replace(tzinfo=None) < present.now.time()
        return datetime.combine(present.today + timedelta(is_over), clock)

    for span in chart.all("date"):
        chart.add("moment", span, span.value.map(lambda d: datetime.combine(d, time())).doubted())
    for span in chart.all("time"):
        has_day = any(chart.starting(index, "date") for index in range(span.start, span.end))
        if span.value.free_standing and not has_day and not chart.text(span).isdecimal():
            chart.add("moment", span, span.value.map(coming).doubted())


def _combined(chart: Chart, where: Span | Match, days: Senses, times: Senses) -> Senses:
    moments = [datetime.combine(day, each) for day in days.values for each in times.values]
    senses = Senses(tuple(moments), max(days.certainty, times.certainty))
    if not _is_at_night(chart, where):
        return senses
    # Friday night at 1 is on Saturday, to most.
    early = [each for each in moments if each.hour < _SMALL_HOURS and each.date() < date.max]
    later = tuple(each + timedelta(1) for each in early)
    return replace(senses, values=later + senses.values).at_best(Certainty.SPOKEN, later)


def _is_at_night(chart: Chart, where: Span | Match) -> bool:
    places = range(where.start, where.end)
    parts = (span.value for index in places for span in chart.starting(index, "daypart"))
    hours = (span.value for index in places for span in chart.starting(index, "named_hour"))
    return any(holds(part, 23 * 60) for part in parts) or 0 in hours or "24:00" in chart.text(where)


def _counted(chart: Chart, present: Present) -> list[Span]:
    """Moments such as "now", "in two hours" and "ten minutes ago"."""
    now = present.now
    found = [s._replace(value=Senses((now,))) for s in chart.all("now") if chart.is_whole(s)]
    for m, length, sign in distances(chart):
        if length.step < DAY and not length.months and length.seconds < 10**9:
            moment = now.astimezone(UTC) + timedelta(seconds=sign * int(length.seconds))
            senses = Senses((moment.astimezone(now.tzinfo),), length.certainty)
            found.append(Span(m.start, m.end, senses))
    return [span._replace(value=present.counted(span.value)) for span in found]


def _zoned(senses: Senses, field: Field, present: Present) -> Senses:
    """The moments with a zone or without, as the field needs, and each zone as an offset."""
    if any(each.tzinfo for each in senses.values) and not field.zoned:
        return Senses()
    moments = []
    for moment in senses.values:
        if moment.tzinfo is None and not field.local:
            moment = moment.replace(tzinfo=present.zone or UTC)
            senses = present.counted(senses)
        # When the clocks change, an hour happens twice or not at all.
        offsets = dict.fromkeys(moment.replace(fold=fold).utcoffset() for fold in (0, 1))
        senses = senses.doubted(len(offsets) > 1)
        moments += [moment if o is None else moment.replace(tzinfo=timezone(o)) for o in offsets]
    return replace(senses, values=tuple(moments))
