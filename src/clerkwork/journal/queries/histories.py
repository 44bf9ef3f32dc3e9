"""The part of a run's events that replay needs: all of them, or those since it was last renewed."""

from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import check_whole, damaged, decode
from clerkwork.journal.events import Event, RunRenewed, StepStarted
from clerkwork.journal.queries.tables import (
    LAST_SEQ,
    each_entry,
    latest_of,
    position,
    read_events,
)


def read_history(tx: Transaction, number: int, until: int = LAST_SEQ) -> tuple[list[Event], bool]:
    """The run's first event, the messages that were unread at its renewal, and all that followed.

    Also gives whether any of them was sealed.
    """
    events, any_sealed = [], False
    for first, last in _spans(tx, number, until):
        for seq, entry in each_entry(tx, number, first - 1, last):
            events.append(event := decode(seq, entry, tx.sealer))
            check_whole(event)
            any_sealed = any_sealed or bool(entry.sealed)
    return events, any_sealed


def _spans(tx: Transaction, number: int, until: int) -> list[list[int]]:
    if not (seq := latest_of(tx, number, RunRenewed.type, until=until)):
        return [[1, until]]
    (renewal,) = read_events(tx, number, seq - 1, seq)
    if not isinstance(renewal, RunRenewed):
        raise damaged(seq)
    return [[1, 1], *renewal.unread, [renewal.seen + 1, until]]


def end_of_history_with(tx: Transaction, number: int, child: str) -> int:
    """Where the history ends in which the run started this child."""
    first = "SELECT min(position) FROM events WHERE position BETWEEN ? AND ? AND type = ?"
    start, end = position(number, 0), position(number, LAST_SEQ)
    started = tx.value(f"{first} AND data LIKE ?", [start, end, StepStarted.type, f'%"{child}"%'])
    renewed: int | None = tx.value(first, [started or end, end, RunRenewed.type])
    return (renewed & LAST_SEQ) - 1 if renewed else LAST_SEQ
