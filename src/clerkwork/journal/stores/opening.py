"""Open a journal by its path or URL."""

import os
from pathlib import Path

from clerkwork.errors import MissingExtra, UsageError
from clerkwork.journal.database import Database
from clerkwork.journal.privacy import keys
from clerkwork.journal.privacy.sealing import KEY_VARIABLE
from clerkwork.journal.stores.sqlite.store import SQLite


async def open_journal(
    location: str | os.PathLike[str], *, migrate: bool = True, create: bool = True
) -> Database:
    database = await _connect(os.fspath(location), migrate, create)
    try:
        database.sealer.expect(await database.read(keys.used_ids))
        # Machines share no key file, so the first key that is brought becomes the journal's.
        if not database.sealer.can_make_key and os.environ.get(KEY_VARIABLE):
            await database.write(keys.agree)
    except BaseException:
        await database.close()
        raise
    return database


async def _connect(location: str, migrate: bool, create: bool) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from clerkwork.journal.stores.postgres.store import Postgres
        except ImportError:
            raise MissingExtra("postgres", "A PostgreSQL journal") from None
        await (database := Postgres(location)).open(migrate=migrate, create=create)
        return database
    if "://" in location or location in ("", ":memory:"):
        raise UsageError(
            "A journal is the path of a file, such as runs.db, or a postgresql:// URL."
        )
    return SQLite(Path(location).expanduser(), migrate=migrate, create=create)
