"""Numbers in digits, under each convention for marking thousands and fractions."""

import re
from decimal import Decimal

from clerkwork.forms.parsing.grammar.vocabulary import conventions

_LONGEST = 400
# Thousands, or the lakhs and crores of South Asia.
_GROUPED = r"[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+|[1-9][0-9]?(?:{0}[0-9]{{2}})+{0}[0-9]{{3}}"
_CONVENTIONS = [
    re.compile(rf"(?P<whole>[0-9]*|{_GROUPED.format(group)})(?:{point}(?P<part>[0-9]+))?")
    for point, groups in ((r"\.", (",", "[ '_]")), (",", (r"\.", "[ '_]")))
    for group in groups
]


def figure_readings(text: str, language: str | None, *, whole: bool = False) -> list[Decimal]:
    """What a figure can mean, given a language, and whether a whole number is expected."""
    digits, _, exponent = text.lower().partition("e")
    found = _under_each_convention(digits, exponent) if len(text) <= _LONGEST else []
    if len(found) < 2:
        return found
    mark = "," if "," in digits else "."
    fraction, thousands = sorted(found)
    if language and (known := conventions(language)):
        symbols = known.number_symbols["latn"]
        if mark == symbols["group"]:
            return [thousands]
        if mark == symbols["decimal"]:
            # Nobody gives three decimals for a count, so that is more likely a foreign habit.
            return found if whole else [fraction]
    # `3.142` looks like a fraction to most, and `1.000` may be one with its zeros.
    is_grouped = mark == "," or (digits.endswith("0") and not digits.endswith("000"))
    return [thousands] if whole and is_grouped else found


def _under_each_convention(digits: str, exponent: str) -> list[Decimal]:
    """The reading with a decimal point comes first, and that with a decimal comma second."""
    found: dict[Decimal, None] = {}
    for convention in _CONVENTIONS:
        if match := convention.fullmatch(digits):
            whole = re.sub(r"\D", "", match["whole"])
            found.setdefault(Decimal(f"0{whole}.{match['part'] or ''}e{exponent or 0}"))
    return list(found)
