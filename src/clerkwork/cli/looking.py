"""Open a folder's journal without its code, which is slow to load."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from clerkwork.clerk.clerk import Clerk
from clerkwork.errors import UsageError
from clerkwork.folder.layout import default_journal, read_env_file


def journal_of(folder: Path, journal: str | None) -> str:

    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Make one with `clerkwork init {folder}`.")
    read_env_file(folder)
    return journal or os.environ.get("CLERKWORK_JOURNAL") or str(default_journal(folder))


@contextmanager
def existing_journal(folder: Path, journal: str | None) -> Iterator[dict[str, Any]]:
    """Options of a Clerk that creates no journal. A folder that has none yet reads as empty."""

    location = journal_of(folder, journal)
    if journal or os.environ.get("CLERKWORK_JOURNAL") or Path(location).exists():
        yield {"journal": location, "create": False}
    else:
        import tempfile

        with tempfile.TemporaryDirectory() as nowhere:
            yield {"journal": Path(nowhere) / "empty.db"}


@asynccontextmanager
async def looking(
    folder: Path, journal: str | None, *, must_exist: bool = False
) -> AsyncIterator[Clerk]:
    """A clerk that loads none of the folder's code, executes nothing and creates no journal."""
    named = journal_of(folder, journal) if must_exist else journal
    with existing_journal(folder, named) as where:
        async with Clerk(**where, worker=False) as clerk:
            yield clerk
