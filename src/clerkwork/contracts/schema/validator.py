"""How the validator is set up: offline, with formats checked and patterns that cannot hang."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, time
from functools import lru_cache
from typing import Any

import jsonschema_rs

from clerkwork.contracts.rules import LARGEST_EXPONENT, exact

# Only lookaround and backreferences need an engine that backtracks. All else runs in linear time.
LONGEST_BACKTRACKED_TEXT = 32_768
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_CLOCK = r"\d\d:\d\d:\d\d(\.\d+)?"


def options_for(nodes: Iterable[dict[str, Any]]) -> dict[str, Any]:
    options: dict[str, Any] = {
        "offline": True,
        "validate_formats": True,
        "mask": "the value",
        "formats": _FORMATS,
        "pattern_options": jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000),
    }
    if any(_BACKTRACKS.search(str(node.get("pattern", ""))) for node in nodes):
        options["keywords"] = {"pattern": _BoundedPattern}
    return options


def matches(pattern: str, text: str) -> bool:
    """Whether `pattern` is found in `text`. A match that would take too long counts as none."""
    backtracks = _BACKTRACKS.search(pattern)
    if backtracks and len(text) > LONGEST_BACKTRACKED_TEXT:
        return False
    return _matcher(pattern, len(text).bit_length() if backtracks else 0)(text)


@lru_cache(maxsize=1024)
def _matcher(pattern: str, length_bits: int) -> Callable[[str], bool]:
    # Each backtrack may scan the whole text, so a long text is allowed few of them.
    length = 1 << length_bits
    limit = min(500 + 32 * length, (1 << 26) // length)
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=limit)
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options).is_valid


class _BoundedPattern:
    def __init__(self, parent_schema: dict[str, Any], value: str, schema_path: Any) -> None:
        self._pattern = value
        matches(value, "")

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not matches(self._pattern, instance):
            raise ValueError(f'the value does not match "{self._pattern}"')


def _local(shape: str, parse: Callable[[str], object]) -> Callable[[str], bool]:
    def is_valid(text: str) -> bool:
        try:
            return bool(re.fullmatch(shape, text) and parse(text))
        except ValueError:
            return False

    return is_valid


def _is_modest(text: str) -> bool:
    number = exact(text.strip().replace("_", ""))
    return number is None or abs(number.adjusted()) <= LARGEST_EXPONENT


# Under the names that OpenAPI's format registry gives them.
_FORMATS = {
    "decimal": _is_modest,
    "date-time-local": _local(rf"\d{{4}}-\d\d-\d\dT{_CLOCK}", datetime.fromisoformat),
    "time-local": _local(_CLOCK, time.fromisoformat),
}
