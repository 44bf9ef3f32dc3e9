"""What the rest of a call says of the unit of a field that names none itself."""

import re
from collections.abc import Mapping
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.forms.parsing.grammar.field import NEARBY_KEYWORD, Nearby
from clerkwork.paths import Path, value_at

_HOLDS_A_UNIT = re.compile(
    r"(?:^|_|(?<=[a-z])(?=[A-Z]))"
    r"(?i:currency|ccy|unit|w(?:ä|ae)hrung|einheit|moneda|divisa|unidad|devise|unit[eé])s?"
    r"(?i:_?code)?$"
)


def units_nearby(contract: Contract, values: Mapping[str, Any], path: Path) -> dict[str, Nearby]:
    """To add to the schema of a reply: a field such as `currency` beside it, and the summary."""
    for depth in reversed(range(len(path))):
        outer = contract.shape.at(path[:depth]).present
        beside = (
            value_at(values, (*path[:depth], name), outer.child(name).default)
            for name in outer.names
            if _HOLDS_A_UNIT.search(name)
        )
        if named := ", ".join(value for value in beside if isinstance(value, str)):
            return {NEARBY_KEYWORD: Nearby(named, is_summary=False)}
    return {NEARBY_KEYWORD: Nearby(contract.description, is_summary=True)}
