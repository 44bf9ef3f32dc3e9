"""The part of a run's events that replay needs: all of them, or those since it was last renewed."""

from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import StoredEvent, damaged
from clerkwork.journal.events import RunRenewed, StepStarted
from clerkwork.journal.queries.tables import (
    LAST_SEQ,
    latest_of,
    position,
    read_entries,
    read_events,
)


def read_history(
    tx: Transaction, number: int, until: int = LAST_SEQ
) -> list[tuple[int, StoredEvent]]:
    """The run's first event, the messages that were unread at its renewal, and all that followed."""
    if not (seq := latest_of(tx, number, RunRenewed.type, until=until)):
        return read_entries(tx, number, 0, until)
    (renewal,) = read_events(tx, number, seq - 1, seq)
    if not isinstance(renewal, RunRenewed):
        raise damaged(seq)
    spans = [(1, 1), *renewal.unread, (renewal.seen + 1, until)]
    return [entry for first, last in spans for entry in read_entries(tx, number, first - 1, last)]


def end_of_history_with(tx: Transaction, number: int, child: str) -> int:
    """Where the history ends in which the run started this child."""
    first = "SELECT min(position) FROM events WHERE position BETWEEN ? AND ? AND type = ?"
    start, end = position(number, 0), position(number, LAST_SEQ)
    started = tx.value(f"{first} AND data LIKE ?", [start, end, StepStarted.type, f'%"{child}"%'])
    renewed: int | None = tx.value(first, [started or end, end, RunRenewed.type])
    return (renewed & LAST_SEQ) - 1 if renewed else LAST_SEQ
