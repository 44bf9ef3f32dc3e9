"""A line as each language's grammar reads it, and what those readings come to together."""

from typing import NamedTuple

from clerkwork.forms.languages import languages
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.amounts import is_named
from clerkwork.forms.parsing.grammar.chart import Chart, Span, merged
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.grammar.finding import find
from clerkwork.forms.parsing.grammar.numbers import add_numbers, add_words
from clerkwork.forms.parsing.grammar.vocabulary import plain, tokens_in, vocabulary

# Nothing is found in a longer line, or in one with more runs of digits.
_LONGEST_LINE = 20_000
_MOST_FIGURES = 500
# A language is left out where another knows this many more of the line's words.
_CLEAR_LEAD = 2


def charts_of(line: str, locale: Locale) -> list[tuple[float, Chart]]:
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


class _Candidate(NamedTuple):
    span: Span
    chart: Chart
    # Whether no other language knows more of the line's words.
    is_likely: bool


def spans_in(charts: list[tuple[float, Chart]], field: Field, locale: Locale) -> list[Span]:
    """What the languages find, put together where it overlaps."""
    best = charts[0][0]
    found = [
        _Candidate(span, chart, score == best)
        for score, chart in charts
        for span in find(chart, field, locale)
    ]
    groups: list[list[_Candidate]] = []
    end = 0
    for each in sorted(found, key=lambda each: each.span.start):
        if each.span.start >= end:
            groups.append([])
        groups[-1].append(each)
        end = max(end, each.span.end)
    return [_agreed(group, [chart for score, chart in charts if score == best]) for group in groups]


def _agreed(group: list[_Candidate], likely: list[Chart]) -> Span:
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


def has_ordinal(text: str, locale: Locale) -> bool:
    charts = [chart for _, chart in charts_of(text, locale)]
    for chart in charts:
        add_numbers(chart, None, whole=True)
    return any(chart.all("ordinal") for chart in charts)


def with_extras(chart: Chart, span: Span, field: Field) -> Span:
    """A number with what the field counts, as in "3 seats", or a date with its time of day."""
    if field.kind == "number" and is_named(chart, span.end, field.hints):
        return span._replace(end=span.end + 1)
    if field.kind == "date":
        times = chart.starting(span.end + (chart.word(span.end) in (",", "t")), "time")
        ends = [each.end for each in times if each.value.free_standing]
        return span._replace(end=max(ends, default=span.end))
    return span
