"""Numbers for a field: with their sign and unit, and apart from those that only name something."""

import math
import unicodedata
from decimal import Decimal

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span
from clerkwork.forms.parsing.grammar.field import Field, Hints, is_currency
from clerkwork.forms.parsing.grammar.numbers import times


def find_amounts(chart: Chart, field: Field) -> list[Span]:
    hints = field.hints
    _add_counts(chart, hints)
    _add_measures(chart, hints)
    _add_signs(chart)
    return [
        span._replace(value=_fitted(_in_context(chart, span, hints), field))
        for span in chart.widest("amount")
    ]


def is_named(chart: Chart, index: int, hints: Hints) -> bool:
    """Whether this token is what the field counts, as "seats" is for `number_of_seats`."""
    return chart.word(index).isalpha() and hints.names(chart.word(index))


def _add_counts(chart: Chart, hints: Hints) -> None:
    """Add `count`: a number with no unit yet."""
    for span in chart.all("quantity"):
        if not chart.starting(span.start, "a") or span.end > span.start + 1:
            chart.add("count", span, Senses((span.value,)))
    for span in chart.all("part"):
        # "Half" alone is half of something.
        is_measure = span.value > 1 or chart.starting(chart.skip(span.end, "of", "a"), "unit")
        chart.add("count", span, Senses((span.value,)).doubted(not is_measure))
    for m in chart.find("part of? a"):
        if chart.starting(m.end, "unit"):
            chart.add("count", m, Senses((m["part"],)))
    for span in chart.all("a"):
        is_number = chart.starting(span.start, "whole") or chart.is_whole(span)
        is_plain = is_named(chart, span.end, hints) or bool(chart.starting(span.end, "unit"))
        if len(chart.word(span.start)) > 2 or chart.starting(span.start, "whole"):
            # "Ein" and "un" are articles as well as numbers.
            is_sure = is_plain or chart.is_whole(span)
            senses = Senses((Decimal(1),), free_standing=bool(is_sure))
            chart.add("count", span, senses.at_best(Certainty.SPOKEN, not is_sure))
        elif is_plain and not is_number:
            chart.add("count", span, Senses((Decimal(1),), Certainty.SPOKEN, False))
    for m in chart.find("loose_number of? scale?"):
        if "of" not in m or "scale" in m or chart.starting(m.end, "unit"):
            value = Decimal(m["loose_number"] * (m["scale"] or 1))
            chart.add("count", m, Senses((value,), Certainty.SPOKEN).doubted("scale" in m))
    for m in chart.find("a? vague_number of? scale?"):
        chart.add("count", m, Senses())
    for span in chart.all("ordinal"):
        is_plain = is_named(chart, span.end, hints) or chart.is_whole(span)
        chart.add("count", span, Senses((Decimal(span.value),)).bound(not is_plain))


def _add_measures(chart: Chart, hints: Hints) -> None:
    """Add `amount`: a number with whatever unit it has."""
    for m in chart.find("quantity short_scale"):
        if not (chart.starting(m.end - 1, "unit") and _is_unit_meant(chart, m, hints)):
            is_money = _currency_beside(chart, m) or any(map(is_currency, hints.units))
            # 5k is also a distance, and 6m a length of time.
            is_plain = is_money or (m["short_scale"] == 1000 and not hints.units)
            value = times(m["quantity"], m["short_scale"])
            chart.add("count", m, Senses((value,)).doubted(not is_plain))
            chart.add("shortened", m, True)
    for span in chart.all("count"):
        chart.add("amount", span, span.value)
    for m in chart.find(
        "count -? units", "count of units", "units count", "units count last=units"
    ):
        unit = m.parts["units"]
        is_first = unit.start == m.start
        if chart.ending(unit.end, "shortened") or (is_first and not _may_lead(chart, unit)):
            continue
        units = m["units"] & m["last"] if "last" in m else m["units"]
        chart.add("amount", m, _in_units(m["count"], units, hints))
    for m in chart.find("quantity units and part"):
        senses = Senses((m["quantity"] + m["part"],))
        chart.add("amount", m, _in_units(senses, m["units"], hints))
    for m in chart.find("quantity units and? cents=whole small=units?"):
        is_cents = "cent" in m["small"] if "small" in m else not chart.is_noun(m.end)
        if is_cents and m["cents"] < 100 and any(map(is_currency, m["units"])):
            senses = Senses((m["quantity"] + Decimal(m["cents"]).scaleb(-2),))
            is_plain = "small" in m or (m["cents"] >= 10 and "and" not in m)
            chart.add("amount", m, _in_units(senses.doubted(not is_plain), m["units"], hints))
    for m in chart.find("count , - units?"):
        if chart.is_joined(m.parts[","].start) and chart.is_joined(m.parts["-"].start):
            senses = _in_units(m["count"], m["units"], hints) if "units" in m else m["count"]
            chart.add("amount", m, senses)


def _is_unit_meant(chart: Chart, m: Match, hints: Hints) -> bool:
    units = chart.starting(m.end - 1, "units")[0].value
    return bool(hints.units) and not (
        _currency_beside(chart, m) or (any(map(is_currency, hints.units)) and units)
    )


def _currency_beside(chart: Chart, m: Match) -> bool:
    beside = chart.ending(m.start, "unit") + chart.starting(m.end, "unit")
    return any(is_currency(span.value) for span in beside)


def _may_lead(chart: Chart, unit: Span) -> bool:
    """A currency's sign or code stands before its figure, unless it has one before it."""
    is_short = len(chart.text(unit)) <= 3 and any(map(is_currency, unit.value))
    return is_short and not (chart.ending(unit.start, "figure") and not chart.is_joined(unit.end))


def _in_units(senses: Senses, units: frozenset[str], hints: Hints) -> Senses:
    if units & hints.units:
        return senses
    is_money = any(map(is_currency, units))
    if "cent" in units and all(map(is_currency, hints.units)) and not hints.is_count:
        values = tuple(value.scaleb(-2) for value in senses.values)
        return Senses(values, senses.certainty).doubted(not hints.units)
    if hints.units or not units or (is_money and hints.is_count):
        return Senses(free_standing=False)
    if is_money:
        # Pounds are a weight too, so the field has to say which.
        return senses.doubted(not all(map(is_currency, units)))
    return senses.bound()


def _add_signs(chart: Chart) -> None:
    for m in chart.find("sign|negative|+ amount", "units sign count"):
        if chart.ending(m.start, "amount", "digits") or chart.is_joined(m.start):
            continue
        senses = m["amount"] or m["count"]
        if "units" in m:
            if not any(map(is_currency, m["units"])) or not chart.is_joined(m.start + 1):
                continue
            senses = senses.doubted()
        values = tuple(v if "+" in m or not v else v.copy_negate() for v in senses.values)
        if "sign" in m and not chart.is_joined(m.parts["sign"].end):
            # It may be a dash or a bullet.
            senses = Senses(values + senses.values).doubted()
        else:
            is_plain = "sign" in m or chart.is_whole(m)
            senses = Senses(values, senses.certainty, senses.free_standing).doubted(not is_plain)
        chart.add("amount", m, senses)


def _in_context(chart: Chart, span: Span, hints: Hints) -> Senses:
    senses: Senses = span.value
    if chart.is_whole(span):
        return senses
    text, after = chart.text(span), chart.word(span.end)
    has_unit = chart.ending(span.end, "unit") or chart.starting(span.start, "unit")
    signs = (chart.word(span.start - 1), after)
    if any(len(each) == 1 and unicodedata.category(each) == "Sc" for each in signs):
        senses = senses.doubted()
    if _is_two_figures(chart, span):
        senses = senses.doubted()
    if "year" in hints.units and not hints.is_count and chart.ending(span.start, "before_year"):
        # "The year '16".
        senses = senses.doubted(len(text) < 4 and not has_unit)
    if has_unit:
        return senses
    if chart.starting(span.start, "pronoun") and chart.ending(span.start, "points_at"):
        return senses.bound(span.end == span.start + 1 and not is_named(chart, span.end, hints))
    if is_named(chart, span.end, hints) and chart.word(span.start - 1) != "#":
        return senses
    is_code = text.isdecimal() and (len(text) > 9 or (text[0] == "0" and len(text) > 1))
    is_year = text.isdecimal() and len(text) == 4 and "1900" <= text < "2100"
    return senses.bound(
        (is_code and not hints.names("number"))
        or (is_year and chart.ending(span.start, "before_year") and "year" not in hints.units)
        or _is_labelled(chart, span, hints)
        or (text[0].isdecimal() and _is_house_number(chart, span) and not hints.names("house"))
    )


def _is_two_figures(chart: Chart, span: Span) -> bool:
    """In a sentence, "2 100" may be two of something, and "555 123 456" a phone number."""
    figures = [s for s in chart.all("figure") if span.start <= s.start and s.end <= span.end]
    spaced = [text for text in map(chart.text, figures) if " " in text]
    is_measured = chart.ending(span.end, "unit") and chart.vocabulary.settings.get("clock_24")
    return any(not (text.endswith("000") or is_measured) for text in spaced)


def _is_labelled(chart: Chart, span: Span, hints: Hints) -> bool:
    """Whether it follows "order" or "#", and the field is not for that very thing."""
    start = chart.skip_back(span.start, ":", "copula")
    labels = []
    while found := chart.ending(start, "label"):
        labels += found
        start = found[0].start
    if not labels or not chart.starting(span.start, "figure"):
        return False
    if chart.ending(start, "infinitive"):
        return False
    return hints.is_count or not is_named(chart, start, hints)


def _is_house_number(chart: Chart, span: Span) -> bool:
    before = chart.skip_back(span.start, ",", ".")
    if chart.vocabulary.street_endings and chart.word(before - 1).endswith(
        chart.vocabulary.street_endings
    ):
        return True
    for index in range(before, max(before - 5, 0), -1):
        if chart.ending(index, "street_first"):
            return True
        if index - 1 in chart.known and not chart.ending(index, "of", "the"):
            break
    after = chart.skip(span.end, ",")
    for index in range(after, after + 4):
        if chart.starting(index, "street"):
            return True
        if not chart.word(index).isalnum() or chart.starting(index, *_NOT_IN_A_NAME):
            break
    is_name = chart.is_noun(span.end) and chart.tokens[span.end].text.istitle()
    is_long = len(chart.text(span)) > 2
    return is_name and is_long and not chart.vocabulary.settings.get("capital_nouns")


_NOT_IN_A_NAME = ("common", "until", "at", "on", "in", "for", "and", "of", "the", "please")


def _fitted(senses: Senses, field: Field) -> Senses:
    """Only the values that the field can hold. One that is left over from two is not sure."""
    values = tuple(
        value
        for value in senses.values
        if math.isfinite(float(value)) and (not field.whole or value == value.to_integral_value())
    )
    fitted = Senses(values, senses.certainty, senses.free_standing)
    return fitted.doubted(len(values) < len(senses.values))
