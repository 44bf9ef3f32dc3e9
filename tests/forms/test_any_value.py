"""Any value, as other libraries write it in each language, is read back exactly or asked about."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from babel.dates import format_date, format_datetime, format_time
from babel.numbers import format_currency, format_decimal
from babel.units import format_unit
from hypothesis import given, settings
from hypothesis import strategies as st
from num2words import num2words
from pydantic import TypeAdapter

from clerkwork.forms.languages import catalogue
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import expressions_in
from clerkwork.forms.parsing.replies import Ambiguous, Unusable, read_value

NOW = datetime(2027, 1, 6, 10, tzinfo=UTC)
WHOLE, EXACT = {"type": "integer"}, {"type": "number", "x-exact": True}
DATE, TIME, MOMENT, SPAN = (
    {"type": "string", "format": name}
    for name in ("date", "time-local", "date-time-local", "duration")
)
SENTENCES = {
    "en": "I would like {}, thank you.",
    "de": "Ich hätte gern {}, danke.",
    "es": "Me gustaría {}, gracias.",
    "fr": "Je voudrais {}, merci.",
}
tags = st.sampled_from(["en-US", "en-GB", "en-IN", "de-DE", "de-AT", "es-ES", "es-MX", "fr-FR"])
days = st.dates(date(1900, 1, 1), date(2099, 12, 31))
clocks = st.builds(time, st.integers(0, 23), st.integers(0, 59))
often = settings(max_examples=80, deadline=None, derandomize=True)


def is_read_back(schema, text, value, tag):
    """With the language and without, alone and in a sentence, the value is taken or offered."""
    convert = TypeAdapter(type(value)).validate_python
    for language in (tag, None):
        locale = Locale(language, timezone="UTC", now=NOW.timestamp())
        try:
            offered = [read_value(schema, text, locale)]
        except Ambiguous as doubt:
            offered = [each for each, _ in doubt.readings]
        assert value in map(convert, offered), (text, language)
        (found,) = expressions_in(SENTENCES[tag[:2]].format(text), schema, locale)
        assert value in [convert(each) for each, _ in found.readings], (text, language)


def cldr(tag):
    return tag.replace("-", "_")


@often
@given(st.integers(0, 2000) | st.integers(0, 10**9 - 1), tags)
def test_a_number_in_words(number, tag):
    is_read_back(WHOLE, num2words(number, lang=tag[:2]), number, tag)


@often
@given(st.integers(-(10**12), 10**12), st.integers(0, 4), tags)
def test_a_figure(digits, places, tag):
    number = Decimal(digits).scaleb(-places)
    text = format_decimal(number, locale=cldr(tag), decimal_quantization=False)
    is_read_back(EXACT, text, number, tag)


@often
@given(st.decimals(0, 10**7, places=2), st.sampled_from(["EUR", "USD", "CHF"]), tags)
def test_an_amount_of_money(amount, currency, tag):
    text = format_currency(amount, currency, locale=cldr(tag))
    is_read_back(EXACT | {"title": f"price_{currency.lower()}"}, text, amount, tag)


@often
@given(days, st.sampled_from(["short", "medium", "long", "full"]), tags)
def test_a_date(day, style, tag):
    # Two digits stand for a year from 1969 to 2068.
    style = style if 1969 <= day.year <= 2068 else "long"
    is_read_back(DATE, format_date(day, style, cldr(tag)), day, tag)


@often
@given(st.integers(0, 364), st.sampled_from(["d MMMM", "MMMM d", "EEEE d MMM"]), tags)
def test_a_date_with_no_year_is_the_next_one(ahead, pattern, tag):
    day = NOW.date() + timedelta(ahead)
    is_read_back(DATE, format_date(day, pattern, cldr(tag)), day, tag)


@often
@given(clocks, st.sampled_from(["short", "medium", "HH:mm", "h:mm a"]), tags)
def test_a_time(clock, style, tag):
    is_read_back(TIME, format_time(clock, style, locale=cldr(tag)), clock, tag)


@often
@given(days, clocks, tags)
def test_a_moment(day, clock, tag):
    moment = datetime.combine(day, clock)
    is_read_back(MOMENT, format_datetime(moment, "medium", locale=cldr(tag)), moment, tag)


@often
@given(st.integers(1, 500), st.sampled_from(["week", "day", "hour", "minute", "second"]), tags)
def test_a_length_of_time(count, unit, tag):
    text = format_unit(count, f"duration-{unit}", locale=cldr(tag))
    is_read_back(SPAN, text, timedelta(**{f"{unit}s": count}), tag)


@often
@given(
    st.lists(st.integers(0, 5000), min_size=1, max_size=5),
    st.sampled_from([",", ", ", "; ", "\n", "\n- "]),
)
def test_a_list_of_numbers(numbers, separator):
    text = ("- " if "-" in separator else "") + separator.join(map(str, numbers))
    try:
        offered = [read_value({"type": "array", "items": WHOLE}, text)]
    except Ambiguous as doubt:
        offered = [each for each, _ in doubt.readings]
    assert numbers in offered


def phrases(entry):
    texts = entry.values() if isinstance(entry, dict) else [entry]
    return [each.strip() for text in texts if isinstance(text, str) for each in text.split(",")[:2]]


PIECES = sorted(
    {
        each
        for tag in SENTENCES
        for entry in catalogue(tag, "values").values()
        for each in phrases(entry)
    }
)
FIGURES = ["0", "1", "5", "12", "31", "0000", "9999", "2027", "1.500", "14:30", "24:00", "1e999"]
FIGURES += [
    "9999-12-31",
    "0001-01-01",
    "3/4",
    "+14:00",
    "½",
    "$",
    "k",
    "pm",
    "m",
    "UTC",
    *"-,.:/()",
]


@settings(often, max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES) | st.sampled_from(FIGURES), max_size=7),
    st.sampled_from([" ", ""]),
    st.sampled_from([WHOLE, EXACT, DATE, TIME, MOMENT, SPAN]),
)
def test_no_line_breaks_the_grammar(pieces, space, schema):
    line = space.join(pieces)
    found = expressions_in(line, schema)
    assert all(0 <= each.start < each.end <= len(line) for each in found)
    assert all(len(each.readings) == 1 and not each.spoken for each in found if each.sure)
    with suppress(Unusable):
        read_value(schema, line)
