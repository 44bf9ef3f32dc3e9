"""Numbers in digits, in words, or in both.

It adds `digits` (a run of them), `whole` and `ordinal` (small integers, for dates and times) and
`quantity` (a `Decimal`, once for each reading).
"""

import re
import unicodedata
from decimal import Decimal

from clerkwork.forms.parsing.grammar.chart import Chart, Match, Span
from clerkwork.forms.parsing.grammar.figures import figure_readings

_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3}(?![0-9]))?"
_FIGURE = re.compile(rf"(?:[0-9]+|(?<![\w.,])[.,][0-9]+)(?:[.,'_][0-9]+)*{_EXPONENT}")
_SPACED = re.compile(r"(?<![0-9.,])[0-9]{1,3}(?: [0-9]{2}){0,3}(?: [0-9]{3}){1,9}(?:[.,][0-9]+)?")
_MOST_WORDS = 24
_HALF = Decimal("0.5")


def add_words(chart: Chart) -> None:
    """Runs of number words, which text2num reads."""
    words = [_spelled(chart, index) for index in range(len(chart.tokens))]
    language = chart.vocabulary.language.partition("-")[0]
    is_number = [bool(word) and _in_digits(word, language) != word for word in words]
    for start in (index for index, flag in enumerate(is_number) if flag):
        chart.known.add(start)
        run: list[str] = []
        for index in range(start, min(start + _MOST_WORDS, len(words))):
            if not (is_number[index] or chart.starting(index, "and", "point", "zero", "a")):
                break
            run.append(words[index])
            if is_number[index] or chart.starting(index, "a"):
                read = _in_digits(" ".join(run), language)
                if " " in read:
                    break
                _add_run(chart, Span(start, index + 1, read))
    for index, word in enumerate(words):
        for suffix in chart.vocabulary.half_suffixes:
            stem = _in_digits(word.removesuffix(suffix), language) if word.endswith(suffix) else ""
            if stem.isdecimal():
                chart.known.add(index)
                chart.add("quantity", Span(index, index + 1, None), int(stem) + _HALF)


def _spelled(chart: Chart, index: int) -> str:
    token = chart.tokens[index]
    if index in chart.in_phrase or not token.word.isalpha() or len(token.word) > 100:
        return ""
    if chart.starting(index, "roughly"):  # text2num takes "unos" for 1.
        return ""
    word = unicodedata.normalize("NFC", token.text.lower())
    for typed, proper in chart.vocabulary.spellings.items():
        word = word.replace(typed, proper)
    return word


def _in_digits(words: str, language: str) -> str:
    from text_to_num import alpha2digit  # type: ignore[import-untyped]

    try:
        return str(alpha2digit(words, language, 0))
    except ValueError:  # text2num does not know the language.
        return words


def _add_run(chart: Chart, run: Span) -> None:
    if not (read := re.fullmatch(r"([0-9]{1,24})(?:[.,]([0-9]+))?(\D*)", run.value)):
        return
    digits, part, suffix = read.groups()
    if suffix:
        # In the plural it is a fraction, as in "two fifths".
        if not unicodedata.normalize("NFKD", suffix).endswith("s"):
            chart.add("ordinal", run, int(digits))
    elif part or not digits.startswith("0") or digits == "0":
        chart.add("quantity", run, Decimal(f"{digits}.{part or ''}"))
        chart.add("spelled", run, True)
        if not part:
            chart.add("whole", run, int(digits))


def add_numbers(chart: Chart, language: str | None, *, whole: bool) -> None:
    """`whole` says that a bare figure is expected to have no fraction."""
    for index, token in enumerate(chart.tokens):
        if token.text[0].isnumeric():
            chart.add("digits", Span(index, index + 1, None), token.text)
        if token.text.isdecimal() and len(token.text) <= 4:
            chart.add("whole", Span(index, index + 1, None), int(token.text))
    for m in chart.find("digits ordinal_suffix"):
        if chart.is_joined(m.start + 1) and m["digits"].isdecimal() and len(m["digits"]) < 4:
            is_dot = chart.word(m.end - 1) == "."
            chart.add("dotted" if is_dot else "ordinal", m, int(m["digits"]))
    for figure in (*chart.written(_FIGURE), *chart.written(_SPACED)):
        chart.add("figure", figure, True)
        is_scaled = chart.starting(figure.end, "scale", "short_scale")
        for value in figure_readings(figure.value[0], language, whole=whole and not is_scaled):
            chart.add("quantity", figure, value)
    _add_fractions(chart)
    _add_scaled(chart)


def _add_fractions(chart: Chart) -> None:
    for m in chart.find("a? fraction", "quantity fraction"):
        if m["quantity"] in (None, 1):
            chart.add("part", m, Decimal(m["fraction"]))
    for m in chart.find("quantity and part"):
        if m["part"] < 1 and not _is_round(chart, m.parts["quantity"]):
            chart.add("quantity", m, m["quantity"] + m["part"])


def _is_round(chart: Chart, number: Span) -> bool:
    """A half after "a million" is half a million."""
    return any(scale.value > 100 for scale in chart.ending(number.end, "scale"))


def _add_scaled(chart: Chart) -> None:
    # The dot of "1,5 Mio. Euro".
    for m in chart.find("scale ."):
        if len(chart.word(m.start)) <= 3 and chart.starting(m.end, "unit"):
            chart.add("scale", m, m["scale"])
    for m in chart.find("a? scale", "part of? a? scale"):
        if "a" in m or "part" in m or not chart.starting(m.start, "vague_number"):
            _add_multiple(chart, m, m["part"] or Decimal(1))
    # Twice, for "2 hundred thousand".
    for _ in range(2):
        for m in chart.find("quantity scale"):
            is_figure = chart.is_a("figure", m.parts["quantity"])
            if is_figure or m["quantity"] < max(m["scale"], 100):
                _add_multiple(chart, m, m["quantity"])
    for m in chart.find("multiple and part"):
        value, scale = m["multiple"]
        if m["part"] < 1:
            chart.add(
                "quantity", m, value + (times(m["part"], scale) if scale != 100 else m["part"])
            )
    for _ in range(3):
        for m in chart.find("multiple and|,? quantity"):
            value, scale = m["multiple"]
            # A comma is written in "one thousand, two hundred", and before nothing smaller.
            if (100 if "," in m else 1) <= m["quantity"] < scale and scale >= 100:
                chart.add("quantity", m, value + m["quantity"])


def _add_multiple(chart: Chart, m: Match, factor: Decimal) -> None:
    value = times(factor, m["scale"])
    chart.add("multiple", m, (value, m["scale"]))
    chart.add("quantity", m, value)


def times(number: Decimal, scale: int) -> Decimal:
    """The product, without the zeros that 1.5 times 1000 would have after its point."""
    product = number * scale
    return product.to_integral_value() if product == product.to_integral_value() else product
