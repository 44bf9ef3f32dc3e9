"""How a folder reads people: its reader, its languages and its time zone."""

from pathlib import Path
from typing import Any

from clerkwork.agents.models.protocol import Model
from clerkwork.errors import UsageError
from clerkwork.folder.code import names_in
from clerkwork.folder.config import Config
from clerkwork.folder.layout import entries, entry
from clerkwork.folder.problems import Problems
from clerkwork.forms.locale import Locale


def locale_options(root: Path, config: Config, problems: Problems) -> dict[str, Any]:
    """Add the languages under `languages/`, and give the `language` and `timezone` that are set."""
    for home in entries(entry(root, "languages")):
        from clerkwork.forms.languages.adding import add_language

        with problems.at(home):
            add_language(home.name, home)
    options = {}
    for key in {"language", "timezone"} & config.values.keys():
        value = config.expanded(key, value=config.values[key])
        with problems.at(config.file, config.line(key)):
            Locale.given(**{"language": None, "timezone": None, key: value})
            options[key] = value
    return options


def reader_in(folder: Path, config: Config, problems: Problems, model: str | Model | None) -> Any:
    """The reader that a folder names or defines, False if it wants none, or else None."""
    named = config.values.get("reader")
    if not (file := entry(folder, "reader.py")).is_file():
        return named and (model or config.expanded("reader", value=named))
    if named is not None:
        config.complain(("reader",), "`reader` is set, and there is a reader.py. Keep one of them.")
    with problems.at(file):
        if not hasattr(reader := names_in(file).get("reader"), "read") or isinstance(reader, type):
            raise UsageError("Set `reader` to an object with `async def read(request)`.")
        return reader
    return None
