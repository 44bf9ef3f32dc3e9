"""A catalogue for each language: a folder of TOML files, one for each part."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

# The wording of questions; words for yes, no and withdrawing; words in numbers, dates and times.
Part: TypeAlias = Literal["messages", "verdicts", "values"]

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
