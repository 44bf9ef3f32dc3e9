"""Find the numbers, dates, times and durations in what a person wrote, and convert them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from clerkwork.forms.languages import languages
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.grammar.amounts import is_named
from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Senses, Span, merged
from clerkwork.forms.parsing.grammar.field import Field, fields_of, kind_of, options_of
from clerkwork.forms.parsing.grammar.finding import find
from clerkwork.forms.parsing.grammar.numbers import add_numbers, add_words
from clerkwork.forms.parsing.grammar.vocabulary import plain, tokens_in, vocabulary
from clerkwork.forms.parsing.readings import as_value, in_words

# Nothing is found in a longer line, or in one with more runs of digits.
_LONGEST_LINE = 20_000
_MOST_FIGURES = 500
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
            if chart.is_whole(_with_extras(chart, span, field)):
                return _expression(chart, span, field, locale)
    return None


def _with_extras(chart: Chart, span: Span, field: Field) -> Span:
    """A number with what the field counts, as in "3 seats", or a date with its time of day."""
    if field.kind == "number" and is_named(chart, span.end, field.hints):
        return span._replace(end=span.end + 1)
    if field.kind == "date":
        times = chart.starting(span.end + (chart.word(span.end) in (",", "t")), "time")
        ends = [each.end for each in times if each.value.free_standing]
        return span._replace(end=max(ends, default=span.end))
    return span


def is_ordinal(text: str, locale: Locale) -> bool:
    """Whether a number is given as a place, as in "the second" or "2nd"."""
    charts = [chart for _, chart in _charts(text, locale)]
    for chart in charts:
        add_numbers(chart, None, whole=True)
    return any(chart.all("ordinal") for chart in charts)


def _charts(line: str, locale: Locale) -> list[tuple[float, Chart]]:
    """The line in each language that it may be in, with how many words that knows, best first."""
    tokens = tokens_in(text := plain(line)) if len(line) <= _LONGEST_LINE else []
    if not tokens or sum(token.text.isdecimal() for token in tokens) > _MOST_FIGURES:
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


class _Found(NamedTuple):
    span: Span
    chart: Chart
    # Whether no other language knows more of the line's words.
    is_likely: bool


def _spans(charts: list[tuple[float, Chart]], field: Field, locale: Locale) -> list[Span]:
    """What the languages find, put together where it overlaps."""
    best = charts[0][0]
    found = [
        _Found(span, chart, score == best)
        for score, chart in charts
        for span in find(chart, field, locale)
    ]
    groups: list[list[_Found]] = []
    end = 0
    for each in sorted(found, key=lambda each: each.span.start):
        if each.span.start >= end:
            groups.append([])
        groups[-1].append(each)
        end = max(end, each.span.end)
    return [_agreed(group, [chart for score, chart in charts if score == best]) for group in groups]


def _agreed(group: list[_Found], likely: list[Chart]) -> Span:
    """One account of some words. Where the languages disagree, it is not sure."""
    start, end = min(each.span.start for each in group), max(each.span.end for each in group)
    own = [each for each in group if each.is_likely]
    whole = [each for each in group if each.span[:2] == (start, end)]
    knowing = [chart for chart in likely if chart.known.issuperset(range(start, end))]
    # The "an" of "450 an Anna" is a year in French, which changes nothing in the number.
    for each in own:
        is_same = all(other.span.value.values == each.span.value.values for other in group)
        if is_same and each not in whole and (each.chart in knowing or len(own) == 1):
            return each.span
    if fullest := [each for each in whole if each.is_likely]:
        # "Once" is 11 in Spanish, and a word of English too.
        is_disputed = any(chart not in [each.chart for each in fullest] for chart in knowing)
        return Span(start, end, merged(each.span.value for each in fullest).doubted(is_disputed))
    senses = merged(each.span.value for each in (whole or group) + own)
    return Span(start, end, senses.doubted().bound(not own))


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
