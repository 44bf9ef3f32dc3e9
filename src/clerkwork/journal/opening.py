"""Open a journal by its path or URL."""

import os
from pathlib import Path

from clerkwork.errors import JournalError
from clerkwork.journal import keys
from clerkwork.journal.database import Database
from clerkwork.journal.sqlite import SQLite


async def open_journal(location: str | os.PathLike[str], *, migrate: bool = True) -> Database:
    text = os.fspath(location)
    if "://" in text or text in ("", ":memory:"):
        raise JournalError("A journal is the path of a file, such as `runs.db`.")
    database = SQLite(Path(text).expanduser())
    database.sealer.expect(await database.read(keys.used_ids))
    return database
