"""JSON that higher layers keep about a run and find by scope. It is erased with that run."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from clerkwork.errors import RunExpired
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.tables import get_run

MANIFEST = "manifest"


class Record(NamedTuple):
    number: int
    run: str
    key: str
    data: Any


def put(tx: Transaction, run_id: str, scope: str, key: str, data: Any) -> None:
    """Store `data`, in place of any record with the same scope and key."""
    if (run := get_run(tx, run_id, lock=True)).erased:
        raise RunExpired(f"The data of run {run_id} has been erased.")
    remove(tx, scope, key)
    tx.execute(
        "INSERT INTO records (run, scope, key, data) VALUES (?, ?, ?, ?)",
        [run_id, scope, key, tx.erasable(dumps(data)) if run.transient else dumps(data)],
    )


def put_for_no_run(tx: Transaction, scope: str, key: str, data: Any) -> None:
    """Nothing erases it, so it must hold no data of a run's."""
    tx.execute(
        "INSERT INTO records (run, scope, key, data) VALUES ('', ?, ?, ?) "
        "ON CONFLICT (scope, key) DO UPDATE SET data = excluded.data",
        [scope, key, dumps(data)],
    )


def remove(tx: Transaction, scope: str, key: str) -> None:
    tx.execute("DELETE FROM records WHERE scope = ? AND key = ?", [scope, key])


def get(tx: Transaction, scope: str, key: str) -> Any:
    text = tx.value("SELECT data FROM records WHERE scope = ? AND key = ?", [scope, key])
    return None if text is None else from_json(text)


def in_scope(tx: Transaction, scope: str, after_key: str = "") -> list[Record]:
    """The scope's records, in the order of their keys."""
    rows = tx.rows(
        "SELECT number, run, key, data FROM records WHERE scope = ? AND key > ? ORDER BY key",
        [scope, after_key],
    )
    return [Record(number, run, key, from_json(data)) for number, run, key, data in rows]
