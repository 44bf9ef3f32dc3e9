"""The parsers put no limit on entities that multiply, and deep recursion overflows their stack."""

import json
import re
from typing import Any

from pyoxigraph import RdfFormat

from clerkwork.fno.errors import DocumentError

MOST_BYTES = 64 * 2**20
MOST_QUOTED = 500
MOST_CHAINED = 200


def refuse_runaway(name: str, text: str, format: RdfFormat) -> None:
    if text.count("<<") + len(re.findall(r"parseType\s*=\s*.Triple|\{\|", text)) > MOST_QUOTED:
        raise DocumentError(f"{name} has over {MOST_QUOTED} quoted triples. FnO needs none.")
    if format == RdfFormat.RDF_XML:
        # An entity's value may hold `>`, so a declaration is read up to the next `<`.
        entities = re.findall(r"<!ENTITY[^<]*", text)
        if any(re.search(r"&(?!amp;|#)", entity) for entity in entities):
            raise DocumentError(f"{name} has a nested XML entity. Write its value out.")
        if max(map(len, entities), default=0) * text.count("&") > MOST_BYTES:
            raise DocumentError(f"{name} repeats a long XML entity too often. Shorten it.")
    elif format == RdfFormat.JSON_LD and _chained(_json(name, text)) > MOST_CHAINED:
        raise DocumentError(
            f"{name} has over {MOST_CHAINED} terms in a @context that define other terms. "
            "Write their IRIs out."
        )


def _json(name: str, text: str) -> Any:
    """Each object is a tuple of pairs, since the RDF parser reads repeated keys too."""
    from pydantic_core import from_json

    try:
        # This one limits nesting.
        from_json(text)
        return json.loads(text, object_pairs_hook=tuple, parse_int=float)
    except ValueError as error:
        raise DocumentError(f"{name} is not valid JSON-LD: {error}. Fix the syntax.") from None


def _chained(value: Any, is_context: bool = False) -> int:
    """An upper bound on how many term definitions can wait for one another."""
    if isinstance(value, list):
        return max((_chained(item, is_context) for item in value), default=0)
    if not isinstance(value, tuple):
        return 0
    below = max((_chained(item, key == "@context") for key, item in value), default=0)
    if not is_context:
        return below
    used = set()
    for term, definition in value:
        parts = [item for _, item in definition] if isinstance(definition, tuple) else [definition]
        names = [part for part in (term, *parts) if isinstance(part, str)]
        used |= {*names, *(name.partition(":")[0] for name in names)} - {term}
    return below + len(used.intersection(term for term, _ in value))
