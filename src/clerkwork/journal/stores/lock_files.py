"""A lock that vanishes with its process, by which workers on one machine see each other die.

It is SQLite's own lock, which workers of every journal format take, so a migration sees them too.
filelock's `FileLock` would not see it, and its `ReadWriteLock` is slow to import and to probe.
"""

import sqlite3
from contextlib import closing
from pathlib import Path


def lock(path: Path, *, create: bool = True) -> sqlite3.Connection:
    """Closing what this returns releases the lock."""
    uri = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
    connection = sqlite3.connect(
        uri, timeout=0, uri=True, isolation_level=None, check_same_thread=False
    )
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def is_abandoned(path: Path) -> bool:
    """Whether the file is there and nobody holds it."""
    try:
        with closing(lock(path, create=False)):
            return True
    except sqlite3.Error:
        return False
