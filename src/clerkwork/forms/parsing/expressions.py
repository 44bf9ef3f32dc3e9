"""Find the numbers, dates, times and durations in what a person wrote, and convert them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clerkwork.forms.languages import languages
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.grammar.amounts import find_amounts, is_named
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Senses, Span, merged
from clerkwork.forms.parsing.grammar.dates import DateRules
from clerkwork.forms.parsing.grammar.durations import add_lengths, find_durations
from clerkwork.forms.parsing.grammar.field import Field, add_units, fields_of, kind_of, options_of
from clerkwork.forms.parsing.grammar.neighbours import among_neighbours
from clerkwork.forms.parsing.grammar.numbers import add_numbers, add_words
from clerkwork.forms.parsing.grammar.times import TimeRules
from clerkwork.forms.parsing.grammar.vocabulary import plain, tokens_in, vocabulary
from clerkwork.forms.parsing.readings import as_value, in_words

# Nothing is found in a longer line.
LONGEST_LINE = 20_000
# A language is left out where another knows this many more of the line's words.
_CLEAR_LEAD = 2


@dataclass(frozen=True, slots=True)
class Expression:
    # Its place in the line.
    start: int
    end: int
    # Each is a JSON value that fits the schema, and that value in words. Empty if it cannot be read.
    readings: list[tuple[Any, str]]
    # It has one reading, and nothing was guessed.
    sure: bool
    # It is not sure, and its readings are the senses of a spoken expression, so a reader may pick.
    spoken: bool
    # It is no house number, order number, percentage, year or the like.
    free_standing: bool


def is_converted(schema: Mapping[str, Any]) -> bool:
    """Whether code makes the value from a person's words: it is no text, choice, flag or list."""
    options = [each for each in options_of(schema) if not {"enum", "const"} & each.keys()]
    is_text = (
        each["type"] in ("string", None) and not kind_of(each) and "pattern" not in each
        for each in options
    )
    return "enum" not in schema and any(map(kind_of, options)) and not any(is_text)


def with_name(schema: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The schema with its field's name in the title, since `weight_kg` tells the unit."""
    return {**schema, "title": f"{schema.get('title', '')} {name}".strip()}


def expressions_in(
    line: str, schema: Mapping[str, Any], locale: Locale = UNKNOWN
) -> list[Expression]:
    """Each whole expression of the schema's type, in the order of the line."""
    found = []
    for field in fields_of(schema):
        if charts := _charts(line, locale):
            spans = _spans(charts, field, locale)
            found += [_expression(charts[0][1], span, field, locale) for span in spans]
    kept: list[Expression] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end, not each.sure)):
        if not kept or kept[-1].end < each.end:
            kept.append(each)
    return kept


def only_expression(text: str, field: Field, locale: Locale) -> Expression | None:
    """The expression that a reply consists of, apart from an "on", a "please" and the like."""
    charts = _charts(text, locale)
    for span in _spans(charts, field, locale) if charts else ():
        for _, chart in charts:
            # "3 seats" is a number of seats.
            is_counted = field.kind == "number" and is_named(chart, span.end, field.hints)
            if chart.is_whole(span._replace(end=span.end + is_counted)):
                return _expression(chart, span, field, locale)
    return None


def is_ordinal(text: str, locale: Locale) -> bool:
    """Whether a number is given as a place, as in "the second" or "2nd"."""
    charts = [chart for _, chart in _charts(text, locale)]
    for chart in charts:
        add_numbers(chart, None, whole=True)
    return any(chart.all("ordinal") for chart in charts)


def _charts(line: str, locale: Locale) -> list[tuple[float, Chart]]:
    """The line in each language that it may be in, with how many words that knows, best first."""
    if len(line) > LONGEST_LINE or not (tokens := tokens_in(text := plain(line))):
        return []
    given = locale.language
    tags = [tag for tag in languages() if not given or tag not in (given, given.partition("-")[0])]
    scored = []
    for tag in [given, *tags] if given else tags:
        chart = Chart(text, tokens, vocabulary(tag))
        add_words(chart)
        known = sum(tokens[index].word.isalpha() for index in chart.known)
        scored.append((known + (0.5 if tag == given else 0), chart))
    scored.sort(key=lambda each: -each[0])
    return [each for each in scored if scored[0][0] - each[0] < _CLEAR_LEAD]


def _spans(charts: list[tuple[float, Chart]], field: Field, locale: Locale) -> list[Span]:
    """What the languages find, put together. Where they disagree, nothing is sure."""
    best = charts[0][0]
    found = [
        (span, score == best) for score, chart in charts for span in _find(chart, field, locale)
    ]
    groups: list[list[tuple[Span, bool]]] = []
    end = 0
    for each in sorted(found, key=lambda each: each[0].start):
        if each[0].start >= end:
            groups.append([])
        groups[-1].append(each)
        end = max(end, each[0].end)
    likely = [chart for score, chart in charts if score == best]
    return [_agreed(group, likely) for group in groups]


def _agreed(group: list[tuple[Span, bool]], likely: list[Chart]) -> Span:
    start, end = min(span.start for span, _ in group), max(span.end for span, _ in group)
    whole = [(span, is_likely) for span, is_likely in group if span[:2] == (start, end)]
    if accounts := [span.value for span, is_likely in whole if is_likely]:
        # "Once" is 11 in Spanish, and is English too.
        knowing = sum(chart.known.issuperset(range(start, end)) for chart in likely)
        finding = sum(is_likely for _, is_likely in group)
        return Span(start, end, merged(accounts).doubted(knowing > finding))
    own = [span.value for span, is_likely in group if is_likely]
    others = [span.value for span, _ in whole or group]
    if len(own) == 1 and all(each.values == own[0].values for each in others):
        return Span(start, end, own[0])
    return Span(start, end, merged(others + own).doubted().bound(not own))


def _find(chart: Chart, field: Field, locale: Locale) -> list[Span]:
    add_units(chart)
    add_numbers(chart, locale.language, whole=field.whole)
    add_lengths(chart)
    dates = DateRules(chart, field, locale)
    dates.add()
    times = TimeRules(dates)
    times.add_times()
    match field.kind:
        case "number":
            spans = _apart_from(chart, find_amounts(chart, field), field, "date", "time")
        case "duration":
            spans = find_durations(chart)
        case "date":
            spans = chart.widest("date")
        case "time":
            spans = _apart_from(chart, times.find_times(), field, "date")
        case "moment":
            spans = times.find_moments()
    return among_neighbours(chart, spans, field.kind)


def _apart_from(chart: Chart, spans: list[Span], field: Field, *kinds: str) -> list[Span]:
    """Digits that belong to a date or a time are no value of their own."""
    owners: dict[int, list[Span]] = {}
    for other in chart.all(*kinds):
        if other.value.free_standing:
            for index in range(other.start, other.end):
                owners.setdefault(index, []).append(other)
    judged = []
    for span in spans:
        senses: Senses = span.value
        numbers = [i for i in range(span.start, span.end) if chart.starting(i, "digits", "spelled")]
        is_owned = any(
            other.start < span.start or other.end > span.end
            for index in numbers
            for other in owners.get(index, ())
        )
        if is_owned and not chart.is_whole(span):
            is_measure = field.kind == "number" and (
                is_named(chart, span.end, field.hints) or chart.ending(span.end, "units")
            )
            if is_measure or (
                field.kind == "number"
                and chart.ending(span.start, "for")
                and chart.starting(span.start, "time")
                and not chart.starting(span.end, "meridiem", "oclock", ":")
            ):
                senses = senses.at_best(
                    Certainty.SPOKEN, not is_named(chart, span.end, field.hints)
                )
            else:
                senses = senses.bound()
        judged.append(span._replace(value=senses))
    return judged


def _expression(chart: Chart, span: Span, field: Field, locale: Locale) -> Expression:
    senses: Senses = span.value
    readings = [(as_value(each, field), in_words(each, locale.wording)) for each in senses.values]
    return Expression(
        chart.tokens[span.start].start,
        chart.tokens[span.end - 1].end,
        readings,
        sure=len(readings) == 1 and senses.certainty is Certainty.SURE,
        spoken=bool(readings) and senses.certainty is Certainty.SPOKEN,
        free_standing=senses.free_standing,
    )
