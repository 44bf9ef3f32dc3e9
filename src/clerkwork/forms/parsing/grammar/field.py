"""What a schema says of the value that is wanted: its type, its unit and what it counts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from clerkwork.forms.languages import languages
from clerkwork.forms.parsing.grammar.chart import Chart, Span
from clerkwork.forms.parsing.grammar.vocabulary import plain, tokens_in, vocabulary

# In the schema of a reply: keep this number's digits as text, as a decimal needs.
EXACT_KEYWORD = "x-exact"
# Holds a `Nearby`. It is never stored or shown, as it may quote a value that a model proposed.
NEARBY_KEYWORD = "x-nearby"

Kind: TypeAlias = Literal["number", "date", "time", "moment", "duration"]

_FORMATS: dict[Any, Kind] = {
    "decimal": "number",
    "date": "date",
    "time": "time",
    "time-local": "time",
    "date-time": "moment",
    "date-time-local": "moment",
    "duration": "duration",
    "iso8601-duration": "duration",
}
_LONGEST_HINT = 500


class Nearby(NamedTuple):
    """Words outside a field that may name its unit."""

    text: str = ""
    # The days of "Book a room for some days" are no field's unit, so only a currency counts.
    is_summary: bool = False


_NOTHING_NEARBY = Nearby()


@dataclass(frozen=True, slots=True)
class Hints:
    """What a field's name, title and description tell."""

    words: frozenset[str]
    units: frozenset[str]
    # For a field that names no unit, those that the rest of its call names.
    nearby_units: frozenset[str]
    # For a field that names no unit, the usual one: a weight is in kilograms.
    usual_units: frozenset[str]
    # It is money, a length or the like, so that an unnamed unit is not simply any.
    is_measure: bool
    is_count: bool
    is_past: bool

    def rules_out(self, units: frozenset[str]) -> bool:
        """Whether the call names another currency for money, or another unit for a measure."""
        kinds = set(map(is_currency, units - {"cent", "penny"}))
        rivals = {unit for unit in self.nearby_units if is_currency(unit) in kinds}
        return bool(rivals) and not rivals & units

    def names(self, word: str) -> bool:
        """Whether the field has this word, in the singular or the plural."""
        stems = {word, word[:-1], word[:-2], f"{word}s", f"{word}es", f"{word}n", f"{word}en"}
        return any(len(stem) > 2 and stem in self.words for stem in stems)


@dataclass(frozen=True, slots=True)
class Field:
    kind: Kind
    whole: bool = False
    as_text: bool = False
    # Whether a time may have a zone, and whether it may lack one.
    zoned: bool = False
    local: bool = False
    title: str = ""
    description: str = ""
    nearby: Nearby = _NOTHING_NEARBY

    @property
    def hints(self) -> Hints:
        return _hints(self.title, self.description, self.nearby, languages())


def options_of(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The alternatives of a schema, each with one type at most, and none of them null."""
    if "anyOf" in schema:
        return [option for each in schema["anyOf"] for option in options_of(each)]
    kinds = kind if isinstance(kind := schema.get("type"), list) else [kind]
    return [{**schema, "type": kind} for kind in kinds if kind != "null"]


def kind_of(option: Mapping[str, Any]) -> Kind | None:
    if option["type"] in ("integer", "number"):
        return "number"
    return _FORMATS.get(option.get("format")) if option["type"] in ("string", None) else None


def fields_of(schema: Mapping[str, Any]) -> list[Field]:
    """One for each kind of value that the schema takes and that code converts."""
    by_kind: dict[Kind, list[Mapping[str, Any]]] = {}
    nearby = schema.get(NEARBY_KEYWORD)
    for option in options_of(schema):
        if kind := kind_of(option):
            by_kind.setdefault(kind, []).append(option)
    return [
        Field(
            kind,
            whole=all(each["type"] == "integer" for each in options),
            as_text=any(EXACT_KEYWORD in each or each["type"] == "string" for each in options),
            zoned=any(each.get("format") in ("time", "date-time") for each in options),
            local=any(str(each.get("format")).endswith("-local") for each in options),
            title=str(schema.get("title", ""))[:_LONGEST_HINT],
            description=str(schema.get("description", ""))[:_LONGEST_HINT],
            nearby=nearby if isinstance(nearby, Nearby) else _NOTHING_NEARBY,
        )
        for kind, options in by_kind.items()
    ]


def is_currency(unit: str) -> bool:
    return unit.isupper()


def add_units(chart: Chart) -> None:
    """Add `units`: all that a word can be, as "pounds" is a weight and a currency."""
    for index, token in enumerate(chart.tokens):
        if index not in chart.known and _is_currency_code(token.text):
            chart.add("unit", Span(index, index + 1, None), token.text)
    for span in chart.all("unit"):
        chart.add("units", span, frozenset(s.value for s in chart.starting(span.start, "unit")))


def _is_currency_code(text: str) -> bool:
    if not re.fullmatch("[A-Z]{3}", text):
        return False
    from babel.numbers import is_currency

    return is_currency(text)


@lru_cache(maxsize=1024)
def _hints(title: str, description: str, nearby: Nearby, tags: tuple[str, ...]) -> Hints:
    name = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", title)
    charts = [_charts(name, tags), _charts(description, tags)]
    in_name = frozenset().union(*(_units_named(chart, is_prose=False) for chart in charts[0]))
    units = in_name or _units_in_prose(charts[1], tags)
    both = charts[0] + charts[1]
    filler = ("common", "the", "a", "of", "in", "for", "and", "on", "at", "until", "changes_last")
    words = {
        token.word
        for each in charts
        for index, token in enumerate(each[0].tokens)
        if not any(chart.starting(index, *filler) for chart in each)
    }
    return Hints(
        frozenset(words),
        units,
        frozenset() if units else _units_nearby(nearby, tags),
        frozenset(span.value for chart in both for span in chart.all("usual_unit")),
        is_measure=any(chart.has("measure_field", "usual_unit") for chart in both),
        is_count=any(chart.has("count_field") for chart in both),
        # `delivered_on` is past, and "When it should be delivered" is not.
        is_past=any(chart.has("past_field") for chart in both)
        or any(chart.has("past_tense") for chart in charts[0]),
    )


def _units_nearby(nearby: Nearby, tags: tuple[str, ...]) -> frozenset[str]:
    named = _units_in_prose(_charts(nearby.text[:_LONGEST_HINT], tags), tags)
    return frozenset(filter(is_currency, named)) if nearby.is_summary else named


def _charts(text: str, tags: tuple[str, ...]) -> list[Chart]:
    text = plain(text)
    return [Chart(text, tokens_in(text), vocabulary(tag)) for tag in tags]


def _units_in_prose(charts: list[Chart], tags: tuple[str, ...]) -> frozenset[str]:
    # "Peso" is money in English and weight in Spanish, "an" is a year in French.
    likeliest = max(range(len(tags)), key=lambda n: (len(charts[n].known), tags[n] == "en"))
    return _units_named(charts[likeliest], is_prose=True)


def _units_named(chart: Chart, *, is_prose: bool) -> frozenset[str]:
    add_units(chart)
    named = [
        span.value
        for span in chart.all("units")
        if not chart.ending(span.start, "per", "/")
        and not chart.starting(span.start, "not_a_field_unit")
        and not (is_prose and _is_mere_mention(chart, span))
        # `min` is minutes in `wait_min`, and not in `min_price`.
        and (
            not chart.starting(span.start, "weak")
            or (span.start > 0 and chart.skip(span.end, ")", "]", ".") == len(chart.tokens))
        )
    ]
    # The price of a day is money, and "US dollars (USD)" is no other dollar.
    money = [units for units in named if any(map(is_currency, units)) or "cent" in units]
    if any("cent" in units for units in money):
        return frozenset(["cent"])
    named = money or named
    return (frozenset.intersection(*named) or frozenset.union(*named)) if named else frozenset()


def _is_mere_mention(chart: Chart, unit: Span) -> bool:
    """The days of "Refund, paid within 30 days" and "Seats for the day" are no field's unit."""
    is_time = bool(unit.value & {"hour", "day", "week", "month", "year"})
    is_led = chart.word(unit.start - 1).isdecimal() or chart.ending(unit.start, "the", "a")
    return is_time and bool(is_led)
