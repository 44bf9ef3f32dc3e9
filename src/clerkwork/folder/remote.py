"""The `[mcp]`, `[openapi]` and `[a2a]` tables of agent.toml."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.functions.function import Function

if TYPE_CHECKING:
    from clerkwork.remote.errors import Key, RemoteSetupError
    from clerkwork.remote.settings import RemoteSettings
    from clerkwork.remote.sources import Remote

TABLES = ("mcp", "openapi", "a2a")


class _Entry(NamedTuple):
    key: "Key"
    settings: "RemoteSettings"
    remote: "Remote"


@asynccontextmanager
async def open_remote(folder: Path, config: dict[str, Any]) -> AsyncIterator[list[Function]]:
    """The functions that the folder imports. Their servers run until the block ends."""
    entries, problems = _read(folder, config)
    if problems:
        raise problems[0]
    try:
        opening = (_functions_of(entry) for entry in entries)
        yield _joined(entries, await asyncio.gather(*opening, return_exceptions=True))
    finally:
        await asyncio.gather(*(entry.remote.aclose() for entry in entries))


def remote_problems(folder: Path, config: dict[str, Any]) -> list["RemoteSetupError"]:
    """All that is wrong with the tables and can be told without starting or reaching anything."""
    entries, problems = _read(folder, config)
    for entry in entries:
        from clerkwork.remote.errors import RemoteSetupError
        from clerkwork.remote.overlays import imported

        try:
            if (offers := entry.remote.offers_at_hand()) is not None:
                imported(offers, entry.settings, entry.key)
        except RemoteSetupError as problem:
            problems.append(problem)
    return problems


async def _functions_of(entry: _Entry) -> list[Function]:
    from clerkwork.remote.overlays import imported

    return imported(await entry.remote.offers(), entry.settings, entry.key)


def _joined(entries: list[_Entry], opened: list[list[Function] | BaseException]) -> list[Function]:
    homes: dict[str, Key] = {}
    joined = []
    for entry, functions in zip(entries, opened, strict=True):
        if isinstance(functions, BaseException):
            raise functions
        for function in functions:
            if (home := homes.setdefault(function.name, entry.key)) != entry.key:
                from clerkwork.remote.errors import RemoteSetupError

                raise RemoteSetupError(
                    entry.key,
                    f"`{'.'.join(home)}` has a `{function.name}` too. "
                    f'Set `prefix = "{entry.key[-1]}_"`, or put one in `exclude`.',
                )
        joined += functions
    return joined


def _read(folder: Path, config: dict[str, Any]) -> tuple[list[_Entry], list["RemoteSetupError"]]:
    if not any(name in config for name in TABLES):
        return [], []
    from clerkwork.remote.errors import RemoteSetupError
    from clerkwork.remote.settings import KINDS, read_table
    from clerkwork.remote.sources import remote_for

    entries, problems = [], []
    for section in TABLES:
        try:
            tables = dict(_tables(folder, section, config.get(section, {})))
        except RemoteSetupError as problem:
            problems.append(problem)
            continue
        for key, table in tables.items():
            settings = read_table(KINDS[section], key, table)
            if isinstance(settings, list):
                problems += settings
                continue
            try:
                entries.append(_Entry(key, settings, remote_for(settings, key, folder)))
            except RemoteSetupError as problem:
                problems.append(problem)
    return entries, problems


def _tables(folder: Path, section: str, tables: Any) -> Iterator[tuple["Key", Any]]:
    """A table named after a server of the `mcpServers` file adds to that server."""
    from clerkwork.remote.errors import RemoteSetupError
    from clerkwork.remote.mcp.config_file import servers_in

    listed: dict[str, dict[str, Any]] = {}
    if section == "mcp" and isinstance(tables, dict) and isinstance(tables.get("file"), str):
        tables = dict(tables)
        listed = servers_in(folder / tables.pop("file"), ("mcp", "file"))
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise RemoteSetupError((section,), f"Give each one a table of its own: [{section}.NAME].")
    for name in listed | tables:
        yield (section, name), listed.get(name, {}) | tables.get(name, {})
