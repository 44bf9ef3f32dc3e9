"""Small facts about the journal as a whole."""

import os

from clerkwork.journal.database import Transaction

# Set with an erasure and cleared once the store has dropped the old bytes, so no crash skips that.
SCRUB_PENDING, PURGE_PENDING = "scrub-pending", "purge-pending"


def flag(tx: Transaction, key: str) -> None:
    """Each flag is new, so that clearing an earlier one does not clear it."""
    put(tx, key, os.urandom(8).hex())


def get(tx: Transaction, key: str) -> str | None:
    value: str | None = tx.value("SELECT value FROM settings WHERE key = ?", [key])
    return value


def put(tx: Transaction, key: str, value: str) -> None:
    tx.execute(
        "INSERT INTO settings VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        [key, value],
    )


def put_once(tx: Transaction, key: str, value: str) -> str:
    """Store `value` unless there is one already, and return whichever stands."""
    tx.execute("INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", [key, value])
    return get(tx, key) or value
