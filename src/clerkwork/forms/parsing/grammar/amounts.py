"""Numbers for a field: with their sign and unit, and apart from those that only name something."""

import math
import unicodedata
from decimal import Decimal

from clerkwork.forms.parsing.grammar.chart import Certainty, Chart, Match, Senses, Span
from clerkwork.forms.parsing.grammar.field import Field, Hints, is_currency
from clerkwork.forms.parsing.grammar.numbers import times

_NOT_IN_A_NAME = ("common", "until", "at", "on", "in", "for", "and", "of", "the", "please")


def find_amounts(chart: Chart, field: Field) -> list[Span]:
    hints = field.hints
    _add_counts(chart, hints)
    _add_shortened(chart, hints)
    _add_measures(chart, hints)
    _add_parts_of_units(chart, hints)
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
        if not chart.is_a("a", span):
            chart.add("count", span, Senses((span.value,)))
    for span in chart.all("part"):
        # "Half" alone is half of something.
        is_measure = span.value > 1 or chart.starting(chart.skip(span.end, "of", "a"), "unit")
        chart.add("count", span, Senses((span.value,)).doubted(not is_measure))
    for m in chart.find("part of? a"):
        if chart.starting(m.end, "unit"):
            chart.add("count", m, Senses((m["part"],)))
    for span in chart.all("a"):
        is_number = len(chart.text(span)) > 2 or chart.is_a("whole", span)
        is_counting = is_named(chart, span.end, hints) or chart.starting(span.end, "unit")
        # "Ein" and "un" are articles as well as numbers, and "a" is only an article.
        if is_number or is_counting:
            is_sure = is_number and (is_counting or chart.is_whole(span))
            chart.add("count", span, Senses((Decimal(1),)).unlikely(not is_sure))
    for m in chart.find("loose_number of? scale?"):
        if "of" not in m or "scale" in m or chart.starting(m.end, "unit"):
            value = Decimal(m["loose_number"] * (m["scale"] or 1))
            chart.add("count", m, Senses((value,), Certainty.SPOKEN).doubted("scale" in m))
    for m in chart.find("a? vague_number of? scale?"):
        chart.add("count", m, Senses())
    for span in chart.all("ordinal"):
        is_plain = is_named(chart, span.end, hints) or chart.is_whole(span)
        chart.add("count", span, Senses((Decimal(span.value),)).bound(not is_plain))


def _add_shortened(chart: Chart, hints: Hints) -> None:
    """As in 1.5k and $2M."""
    for m in chart.find("quantity short_scale"):
        if not (chart.starting(m.end - 1, "unit") and _is_unit_meant(chart, m, hints)):
            is_money = _currency_beside(chart, m) or any(map(is_currency, hints.units))
            # 5k is also a distance, and 6m a length of time.
            is_plain = is_money or (m["short_scale"] == 1000 and not hints.units)
            value = times(m["quantity"], m["short_scale"])
            chart.add("count", m, Senses((value,)).doubted(not is_plain))
            chart.add("shortened", m, True)


def _add_measures(chart: Chart, hints: Hints) -> None:
    """Add `amount`: a number with whatever unit it has."""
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
        if units:
            chart.add("amount", m, _in_units(m["count"], units, hints))


def _add_parts_of_units(chart: Chart, hints: Hints) -> None:
    """As in "a kilo and a half", "20 euros 50" and "20,- €"."""
    for m in chart.find("quantity|a? units"):
        chart.add("measure", m, (1 if m["quantity"] is None else m["quantity"], m["units"]))
    for m in chart.find("measure and part"):
        whole, units = m["measure"]
        chart.add("amount", m, _in_units(Senses((whole + m["part"],)), units, hints))
    for m in chart.find("measure and? cents=whole units?"):
        whole, units = m["measure"]
        is_cents = "cent" in m["units"] if "units" in m else not chart.is_noun(m.end)
        is_counted = not chart.starting(m.start, "units")
        if is_cents and is_counted and m["cents"] < 100 and any(map(is_currency, units)):
            senses = Senses((whole + Decimal(m["cents"]).scaleb(-2),))
            is_plain = "units" in m or (m["cents"] >= 10 and "and" not in m)
            chart.add("amount", m, _in_units(senses.doubted(not is_plain), units, hints))
    for m in chart.find("count , - units?"):
        if chart.is_joined(m.parts[","].start) and chart.is_joined(m.parts["-"].start):
            senses = _in_units(m["count"], m["units"], hints) if "units" in m else m["count"]
            chart.add("amount", m, senses)


def _is_unit_meant(chart: Chart, m: Match, hints: Hints) -> bool:
    """Whether the `m` of 5m is metres or minutes: the field has a unit, and it is no money."""
    is_money = _currency_beside(chart, m) or any(map(is_currency, hints.units))
    return bool(hints.units) and not is_money


def _currency_beside(chart: Chart, m: Match) -> bool:
    beside = chart.ending(m.start, "unit") + chart.starting(m.end, "unit")
    return any(is_currency(span.value) for span in beside)


def _may_lead(chart: Chart, unit: Span) -> bool:
    """A currency's sign or code stands before its figure, unless it has one before it."""
    is_short = len(chart.text(unit)) <= 3 and any(map(is_currency, unit.value))
    return is_short and not (chart.ending(unit.start, "figure") and not chart.is_joined(unit.end))


def _in_units(senses: Senses, units: frozenset[str], hints: Hints) -> Senses:
    if hints.rules_out(units):
        return Senses(free_standing=False)
    if units & (hints.units or hints.usual_units | hints.nearby_units):
        return senses
    if "penny" in units and hints.units and "GBP" not in hints.units:
        return Senses(free_standing=False)
    is_money = any(map(is_currency, units))
    if "cent" in units and all(map(is_currency, hints.units)) and not hints.is_count:
        values = tuple(value.scaleb(-2) for value in senses.values)
        return Senses(values, senses.certainty).doubted(not hints.units)
    if hints.units or (is_money and (hints.is_count or hints.usual_units)):
        return Senses(free_standing=False)
    if is_money:
        # Pounds are a weight too, so the field has to say which.
        return senses.doubted(not all(map(is_currency, units)))
    if hints.is_measure or hints.is_count or units & {"percent", "permille"}:
        return senses.bound()
    return senses.at_best(Certainty.SPOKEN)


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
    has_unit = bool(chart.ending(span.end, "unit") or chart.starting(span.start, "unit"))
    senses = senses.doubted(_is_two_figures(chart, span))
    if has_unit or (is_named(chart, span.end, hints) and chart.word(span.start - 1) != "#"):
        return senses
    if _names_only_other_money(chart, hints):
        return Senses(free_standing=False)
    senses = senses.doubted(_has_unknown_unit(chart, span, hints))
    if chart.is_a("pronoun", span):
        return senses.bound(chart.ending(span.start, "points_at"))
    text = chart.text(span)
    is_code = text.isdecimal() and (len(text) > 9 or (text[0] == "0" and len(text) > 1))
    if chart.ending(span.start, "before_year") and text.isdecimal():
        is_year = len(text) == 4 and "1900" <= text < "2100"
        # "The year '16" is not 16.
        is_wanted = "year" in hints.units and not hints.is_count
        senses = senses.doubted(not is_year) if is_wanted else senses.bound(is_year)
    return senses.bound(
        (is_code and (hints.is_count or not hints.names("number")))
        or _is_labelled(chart, span, hints)
        or (text[0].isdecimal() and _is_house_number(chart, span) and not hints.names("house"))
    )


def _names_only_other_money(chart: Chart, hints: Hints) -> bool:
    """As in "20 in dollars" and "the bill was in USD, 20", for a field in euros."""
    own = set(filter(is_currency, hints.units | hints.nearby_units))
    named = [
        span.value
        for span in (chart.all("units") if own and not hints.is_count else ())
        if all(map(is_currency, span.value))
        and not chart.is_weak(span)
        and not chart.ending(span.start, "count")
        and not chart.starting(span.end, "count")
    ]
    return bool(named) and not any(own & units for units in named)


def _has_unknown_unit(chart: Chart, span: Span, hints: Hints) -> bool:
    """As in ₽20, 5 BTC, and "5 bushels" for a field in kilograms."""
    signs = (chart.word(span.start - 1), chart.word(span.end))
    if any(len(each) == 1 and unicodedata.category(each) == "Sc" for each in signs):
        return True
    if not chart.is_noun(span.end) or is_named(chart, span.end + 1, hints):
        return False
    return bool(hints.units) or _is_abbreviation(chart, span.end)


def _is_abbreviation(chart: Chart, index: int) -> bool:
    text = chart.tokens[index].text if chart.is_noun(index) else ""
    return text.isupper() and 2 <= len(text) <= 4


def _is_two_figures(chart: Chart, span: Span) -> bool:
    """In a sentence, "2 100" may be two of something, and "555 123 456" a phone number."""
    figures = (s for index in range(span.start, span.end) for s in chart.starting(index, "figure"))
    spaced = [chart.text(s) for s in figures if s.end <= span.end and " " in chart.text(s)]
    is_custom = chart.ending(span.end, "unit") and chart.vocabulary.settings.get("spaced_thousands")
    return any(not (text.endswith("000") or is_custom) for text in spaced)


def _is_labelled(chart: Chart, span: Span, hints: Hints) -> bool:
    """Whether it follows "order" or "#", and the field is not for that very thing."""
    start = chart.skip_back(span.start, ":", "copula")
    label = chart.skip_back(start, "label")
    # "PO 4500" is a code, and "to LA 3 tickets" is not.
    if label == start and len(chart.text(span)) > 2 and _is_abbreviation(chart, start - 1):
        label -= 1
    is_wanted = is_named(chart, label, hints) and not hints.is_count
    return label < start and not is_wanted and bool(chart.starting(span.start, "figure"))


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


def _fitted(senses: Senses, field: Field) -> Senses:
    """Only the values that the field can hold. One that is left over from two is not sure."""
    values = tuple(
        value
        for value in senses.values
        if math.isfinite(float(value)) and (not field.whole or value == value.to_integral_value())
    )
    fitted = Senses(values, senses.certainty, senses.free_standing)
    return fitted.doubted(len(values) < len(senses.values))
