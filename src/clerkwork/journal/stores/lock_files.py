"""A lock that vanishes with its process, by which workers on one machine see each other die.

It is taken through SQLite, as 0.1.0 took it, so a migration can tell whether those workers live.
Unlike `flock`, it does not pass to a process that a function forks.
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
