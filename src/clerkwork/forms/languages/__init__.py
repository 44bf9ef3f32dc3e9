"""A catalogue for each language: a folder of TOML files, one for each part."""

import tomllib
from collections.abc import Iterator
from functools import cache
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


def languages() -> tuple[str, ...]:
    return tuple(_folders)


@cache
def catalogue(language: str, part: Part) -> dict[str, Any]:
    """One part of a language's catalogue, or nothing. `de-AT` has that of `de`."""
    folder = _folders.get(language) or _folders.get(language.partition("-")[0])
    if folder is None or not (file := folder / f"{part}.toml").is_file():
        return {}
    return tomllib.loads(file.read_text("utf-8-sig"))


@cache
def messages(language: str) -> dict[str, Template]:
    """A language's messages by their dotted codes."""
    return dict(_by_code(catalogue(language, "messages"), ""))


def _by_code(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Template]]:
    for key, entry in table.items():
        if isinstance(entry, dict) and not entry.keys() <= PLURAL_FORMS:
            yield from _by_code(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry
