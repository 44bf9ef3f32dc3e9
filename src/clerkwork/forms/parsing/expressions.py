"""Find the numbers, dates, times and durations in what a person wrote, and convert them.

The grammar is large, and most processes read no line, so it is imported on use.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.grammar.field import Field, fields_of, kind_of, options_of
from clerkwork.forms.parsing.readings import as_value, in_words

if TYPE_CHECKING:
    from clerkwork.forms.parsing.grammar.chart import Chart, Span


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
    from clerkwork.forms.parsing.charting import charts_of, spans_in

    found = []
    for field in fields_of(schema):
        if charts := charts_of(line, locale):
            spans = spans_in(charts, field, locale)
            found += [_expression(charts[0][1], span, field, locale) for span in spans]
    kept: list[Expression] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end, not each.sure)):
        if not kept or kept[-1].end < each.end:
            kept.append(each)
    return kept


def only_expression(text: str, field: Field, locale: Locale) -> Expression | None:
    """The expression that a reply consists of, apart from an "on", a "please" and the like."""
    from clerkwork.forms.parsing.charting import charts_of, spans_in, with_extras

    charts = charts_of(text, locale)
    for span in spans_in(charts, field, locale) if charts else ():
        for _, chart in charts:
            if chart.is_whole(with_extras(chart, span, field)):
                return _expression(chart, span, field, locale)
    return None


def is_ordinal(text: str, locale: Locale) -> bool:
    """Whether a number is given as a place, as in "the second" or "2nd"."""
    from clerkwork.forms.parsing.charting import has_ordinal

    return has_ordinal(text, locale)


def _expression(chart: "Chart", span: "Span", field: Field, locale: Locale) -> Expression:
    from clerkwork.forms.parsing.grammar.chart import Certainty, Senses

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
