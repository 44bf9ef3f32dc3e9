"""The one search box of the Runs page."""

import re
from dataclasses import replace

from clerkwork.journal.queries.state import Filter

_KEY = re.compile(r"(?:^|(?<=[\s,;]))([^\s=,;]+)\s*=")
_QUOTES = "\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_RECIPE = "recipe:"


def searched(wanted: Filter, text: str) -> Filter:
    """Words of an id or a name come first, then `key=value` pairs. A value may hold spaces."""
    words, *pairs = _KEY.split(text)
    values = (value.strip().rstrip(",;").strip().strip(_QUOTES) for value in pairs[1::2])
    attributes = {**(wanted.attributes or {}), **dict(zip(pairs[::2], values, strict=True))}
    names = words.replace(",", " ").split()
    recipe = next((w.removeprefix(_RECIPE) for w in names if w.startswith(_RECIPE)), wanted.recipe)
    names = [word for word in names if not word.startswith(_RECIPE)]
    return replace(
        wanted, words=tuple(names), attributes=attributes, recipe=recipe, any_case=bool(pairs)
    )
