"""Numbers as people write them."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from clerkwork.forms.parsing.unusable import Ambiguous, Unusable

_LONGEST = 400
_WHOLE = "I need a whole number here."
_EXPONENT = re.compile(r"(.+?)(e[-+]?[0-9]{1,3})?", re.I | re.S)
# Thousands, or the lakhs and crores of South Asia.
_GROUPED = r"[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+|[1-9][0-9]?(?:{0}[0-9]{{2}})+{0}[0-9]{{3}}"
_CONVENTIONS = [
    re.compile(rf"(?P<whole>[0-9]*|{_GROUPED.format(group)})(?:{point}(?P<part>[0-9]*))?")
    for point, groups in ((r"\.", (",", "[ '_]")), (",", (r"\.", "[ '_]")))
    for group in groups
]
_ALIKE = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def read_number(text: str, *, whole: bool = False, as_text: bool = False) -> Any:
    """The JSON number that `text` means, or its exact digits `as_text`."""
    text = unicodedata.normalize("NFKC", text).translate(_ALIKE) if _has_plain_digits(text) else ""
    readings = _readings(text) if 0 < len(text) <= _LONGEST else []
    if not readings:
        raise Unusable(f"I need just a {'whole ' if whole else ''}number here, in digits.")
    # `3.142` is a fraction to all but a few, whereas `1.500` looks like fifteen hundred to many.
    looks_fractional = "." in text and not text.endswith("0") and len(readings) > 1
    if whole:
        readings = [number for number in readings if number == number.to_integral_value()]
        if not readings:
            raise Unusable(_WHOLE)
        if looks_fractional:
            raise Ambiguous([(_json_number(readings[-1]), f"{readings[-1]:f}")], _WHOLE)
    if looks_fractional or (whole and "," in text):
        readings = [max(readings, key=abs)] if whole else readings[:1]
    values = [f"{number:f}" if as_text else _json_number(number) for number in readings]
    if len(values) > 1:
        words = [f"{number.normalize():f}" for number in readings]
        advice = "That can be read in two ways. Please write it with no mark between thousands."
        raise Ambiguous(list(zip(values, words, strict=True)), advice)
    return values[0]


def _has_plain_digits(text: str) -> bool:
    """Normalising would turn a square or a half into digits that mean something else."""
    return all(each.isdecimal() or not each.isnumeric() for each in text[: _LONGEST + 1])


def _readings(text: str) -> list[Decimal]:
    """The reading with a decimal point comes first, and that with a decimal comma second."""
    sign, rest = (text[0], text[1:].lstrip()) if text[0] in "+-" else ("", text)
    if not (split := _EXPONENT.fullmatch(rest)):
        return []
    digits = "".join(str(int(each)) if each.isdecimal() else each for each in split[1])
    found: dict[Decimal, None] = {}
    for convention in _CONVENTIONS:
        if (match := convention.fullmatch(digits)) and (match["whole"] or match["part"]):
            whole = re.sub(r"\D", "", match["whole"])
            found.setdefault(Decimal(f"{sign}0{whole}.{match['part'] or ''}{split[2] or ''}"))
    return list(found)


def _json_number(number: Decimal) -> int | float:
    if not math.isfinite(float(number)):
        raise Unusable("That number is too large.")
    return int(number) if number == number.to_integral_value() else float(number)
