"""Small facts about the journal as a whole."""

from clerkwork.journal.database import Transaction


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
