"""Apply the whole grammar to a line, in one language."""

from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.amounts import find_amounts, is_named
from clerkwork.forms.parsing.grammar.calendar import Present
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Senses, Span
from clerkwork.forms.parsing.grammar.dates import WrittenDates
from clerkwork.forms.parsing.grammar.durations import add_lengths, find_durations
from clerkwork.forms.parsing.grammar.field import Field, add_units
from clerkwork.forms.parsing.grammar.moments import find_moments, find_times
from clerkwork.forms.parsing.grammar.neighbours import among_neighbours
from clerkwork.forms.parsing.grammar.numbers import add_numbers
from clerkwork.forms.parsing.grammar.relative_dates import RelativeDates
from clerkwork.forms.parsing.grammar.times import add_times


def find(chart: Chart, field: Field, locale: Locale) -> list[Span]:
    """Each whole expression of the field's kind, with its `Senses`."""
    present = Present(locale)
    add_units(chart)
    add_numbers(chart, locale.language, whole=field.whole)
    add_lengths(chart)
    WrittenDates(chart, present, locale.language, field.hints.is_past).add()
    RelativeDates(chart, present, field.hints.is_past).add()
    add_times(chart)
    match field.kind:
        case "number":
            spans = _apart_from(chart, find_amounts(chart, field), field, "date", "time")
        case "duration":
            spans = _apart_from(chart, find_durations(chart), field, "date", "time")
        case "date":
            spans = chart.widest("date")
        case "time":
            spans = _apart_from(chart, find_times(chart, field, present), field, "date")
        case "moment":
            spans = find_moments(chart, field, present)
    if field.zoned:
        spans = [s._replace(value=s.value.doubted(_is_elsewhere(chart, s, present))) for s in spans]
    return among_neighbours(chart, spans, field.kind)


def _is_elsewhere(chart: Chart, span: Span, present: Present) -> bool:
    """Whether a time is followed by a city whose clocks are not the person's: "7 pm in Tokyo"."""
    if (start := chart.skip(span.end, "in", "at")) == span.end:
        return False
    names = (chart.word(start), f"{chart.word(start)}_{chart.word(start + 1)}")
    return any(map(present.has_other_clocks, names))


def _apart_from(chart: Chart, spans: list[Span], field: Field, *kinds: str) -> list[Span]:
    """Digits that belong to a date or a time are no value of their own."""
    owners: dict[int, list[Span]] = {}
    for other in chart.all(*kinds):
        # "About" does not make a time of "about 3".
        is_plain = other.value.free_standing and not chart.starting(other.start, "roughly")
        for index in range(other.start, other.end):
            if is_plain and chart.starting(index, "digits", "spelled"):
                owners.setdefault(index, []).append(other)
    judged = []
    for span in spans:
        others = (each for index in range(span.start, span.end) for each in owners.get(index, ()))
        is_owned = any(each.start < span.start or each.end > span.end for each in others)
        if is_owned and not chart.is_whole(span):
            span = span._replace(value=_when_owned(chart, span, field))
        judged.append(span)
    return judged


def _when_owned(chart: Chart, span: Span, field: Field) -> Senses:
    senses: Senses = span.value
    if field.kind == "time":
        return senses.bound()
    if field.kind == "number" and is_named(chart, span.end, field.hints):
        return senses
    # The 3 days of "in 3 days", and the 4 of "a table for 4 in the evening".
    is_measure = chart.ending(span.end, "units") and not chart.ending(span.end, "oclock")
    may_count = chart.ending(span.start, "for") and chart.is_a("hour", span)
    is_clock = chart.starting(span.end, "meridiem", "oclock", ":", "month", "of")
    if is_measure or (may_count and not is_clock):
        return senses.at_best(Certainty.SPOKEN)
    return senses.bound()
