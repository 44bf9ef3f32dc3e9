"""Tell each channel, in the commit that makes the change, which run trees have news for it."""

import os
from collections.abc import Iterable

from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox.deliveries import TOPIC
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import RunRow, get_run, select_runs

SUBSCRIBERS = "channels"
# Changes stop piling up for a channel that has not been served for this long.
SUBSCRIPTION = 30 * 86400.0


def subscribe(tx: Transaction, channel: str) -> None:
    """A new channel also hears of the questions that are open already."""
    is_new = (records.get(tx, SUBSCRIBERS, channel) or 0) < tx.now
    records.put_for_no_run(tx, SUBSCRIBERS, channel, tx.now + SUBSCRIPTION)
    if is_new:
        asking = select_runs(tx, "WHERE id IN (SELECT root FROM questions) ORDER BY number")
        note_for(tx, channel, asking)


def note(tx: Transaction, runs: Iterable[RunRow]) -> None:
    """A question of each of these runs has opened or closed, or the run has ended."""
    if subscribers := records.in_scope(tx, SUBSCRIBERS):
        roots = {run.root: get_run(tx, run.root) if run.lineage else run for run in runs}
        for each in subscribers:
            if each.data < tx.now:
                records.remove(tx, SUBSCRIBERS, each.key)
            else:
                note_for(tx, each.key, roots.values())


def note_for(tx: Transaction, channel: str, roots: Iterable[RunRow]) -> None:
    tx.execute_many(
        "INSERT INTO deliveries (channel, id, kind, lane, run, data, created, due, tries) "
        "VALUES (?, ?, 'change', ?, ?, '{}', ?, 0, 0)",
        [
            (channel, os.urandom(16).hex(), lane_in(run.conversation or run.id), run.id, tx.now)
            for run in roots
        ],
    )
    tx.touched.add(TOPIC)


def lane_in(conversation: str) -> str:
    """A change waits behind the line that caused it, which says where the reply goes."""
    return f"in {conversation}"
