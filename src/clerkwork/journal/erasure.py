"""Erase a run's data. Ids, names, statuses, times and attributes stay."""

import logging
import os
from typing import Any

from clerkwork.errors import JournalError
from clerkwork.journal import keys
from clerkwork.journal.attributes import RETENTION
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import decode, dumps
from clerkwork.journal.retention import parse_retention
from clerkwork.journal.tables import (
    RunRow,
    descendants,
    get_run,
    position,
    read_entries,
    read_event,
)

# Set with an erasure and cleared once the store has dropped the old bytes, so no crash skips that.
SCRUB_PENDING = "scrub-pending"
NO_DIGEST = "-"

_KEPT = frozenset(
    {"step", "kind", "name", "attempt", "id", "child", "status", "attributes", "changes", "writer"}
)


def origin(started: dict[str, Any]) -> list[Any]:
    """What must agree for two starts with one id to be the same run."""
    principal = started.get("principal") or {}
    return [started["name"], started["arguments"], principal.get("id"), started.get("conversation")]


def apply_retention(tx: Transaction, run: RunRow) -> None:
    """Called as `run` ends: erase its tree if the root asks for that and nothing in it is left."""
    raw = tx.value(
        "SELECT value FROM attributes WHERE run = (SELECT number FROM runs WHERE id = ?) AND key = ?",
        [run.root, RETENTION],
    )
    retention = parse_retention(raw)
    if retention.unsupported:
        message = "Run %s has the unsupported retention %r, so its data is kept."
        logging.getLogger("clerkwork").warning(message, run.id, raw)
    if retention.mode == "delete":
        root = get_run(tx, run.root, lock=True)
        unfinished = "SELECT 1 FROM runs WHERE root = ? AND status IN (?, ?, ?) LIMIT 1"
        if root.ending and not tx.rows(unfinished, [root.id, "running", "sleeping", "waiting"]):
            erase(tx, [root, *descendants(tx, root)])


def erase(tx: Transaction, runs: list[RunRow]) -> None:
    for run in runs:
        if run.erased:
            continue
        digest = _origin_digest(tx, run)
        tx.execute_many(
            "UPDATE events SET data = ?, sealed = NULL WHERE position = ?",
            [
                (dumps(_skeleton(seq, entry)), position(run.number, seq))
                for seq, entry in read_entries(tx, run.number)
            ],
        )
        tx.execute("DELETE FROM records WHERE run = ?", [run.id])
        tx.execute("UPDATE runs SET erased = ? WHERE number = ?", [digest, run.number])
        tx.touched.add(run.root)
        tx.erased = True
    tx.execute(
        "INSERT INTO settings VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        [SCRUB_PENDING, os.urandom(8).hex()],
    )


def _origin_digest(tx: Transaction, run: RunRow) -> str:
    try:
        return keys.digest(tx, origin(read_event(tx, run.number, 1, unseal=True).data))
    except (JournalError, KeyError):
        # A missing key must not stand in the way of erasing. The id can then never be reused.
        return NO_DIGEST


def _skeleton(seq: int, entry: Any) -> dict[str, Any]:
    try:
        return {key: value for key, value in decode(seq, entry).data.items() if key in _KEPT}
    except JournalError:
        return {}
