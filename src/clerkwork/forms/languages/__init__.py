"""A catalogue for each language: a folder of TOML files, one for each part."""

import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

# The wording of questions; words for yes, no and withdrawing; words in numbers, dates and times.
Part: TypeAlias = Literal["messages", "verdicts", "values"]
# One wording, or one for each plural form.
Template: TypeAlias = str | dict[str, str]

PLURAL_FORMS = frozenset({"zero", "one", "two", "few", "many", "other"})

_folders = {
    folder.name: folder
    for folder in sorted(Path(__file__).parent.iterdir())
    if folder.is_dir() and not folder.name.startswith("_")
}
# What users have added, which goes on top of any folder for the same tag.
_added: dict[str, dict[Part, dict[str, Any]]] = {}


def languages() -> tuple[str, ...]:
    return tuple(_folders | _added)


def register(language: str, parts: dict[Part, dict[str, Any]]) -> None:
    """Put checked entries on top of those that a language has."""
    _added[language] = _merged(_added.get(language, {}), parts)
    catalogue.cache_clear()
    messages.cache_clear()


@lru_cache(maxsize=1024)
def catalogue(language: str, part: Part) -> dict[str, Any]:
    """One part of a language's catalogue, or nothing. `de-AT` has that of `de` beneath its own."""
    wider = language.rpartition("-")[0]
    under = catalogue(wider, part) if wider else {}
    own = _merged(shipped_part(language, part), _added.get(language, {}).get(part, {}))
    return _merged(under, own)


def shipped_part(language: str, part: Part) -> dict[str, Any]:
    if language in _folders and (file := _folders[language] / f"{part}.toml").is_file():
        return tomllib.loads(file.read_text("utf-8"))
    return {}


def _merged(under: dict[Any, Any], over: dict[Any, Any]) -> dict[Any, Any]:
    return under | {
        key: _merged(under[key], entry) if _is_table(entry) and _is_table(under.get(key)) else entry
        for key, entry in over.items()
    }


def _is_table(entry: Any) -> bool:
    """A table of entries, as opposed to the plural forms of one."""
    return isinstance(entry, dict) and not (entry and entry.keys() <= PLURAL_FORMS)


@lru_cache(maxsize=256)
def messages(language: str) -> dict[str, Template]:
    """A language's messages by their dotted codes."""
    return dict(by_code(catalogue(language, "messages")))


def by_code(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, entry in table.items():
        if _is_table(entry):
            yield from by_code(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry
