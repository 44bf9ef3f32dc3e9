"""The journal's file, and the mark beside it that tells an emptied journal from a new one."""

import os
from contextlib import suppress
from pathlib import Path

from clerkwork.errors import JournalError
from clerkwork.journal.stores.migrating import no_journal

# SQLite would take the one byte that `echo > FILE` leaves for a new database.
_SMALLEST_DATABASE = 512


def _mark(path: Path) -> Path:
    return path.with_name(f"{path.name}-created")


def find_or_create(path: Path, *, create: bool) -> None:
    """This comes before SQLite opens the file, which would delete the WAL of an empty one."""
    if not path.exists():
        if not create:
            raise no_journal(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        _mark(path).unlink(missing_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif _mark(path).exists() and path.stat().st_size < _SMALLEST_DATABASE:
        raise JournalError(
            f"The journal {path} has been emptied, so its runs could be repeated. Restore it from "
            "a backup or, to begin again with no runs, delete the file."
        )


def mark_created(path: Path) -> None:
    with suppress(OSError):
        _mark(path).touch(mode=0o600, exist_ok=False)
