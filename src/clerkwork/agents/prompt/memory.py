"""Notes that an agent keeps about a principal. Each is erased with the run that wrote it."""

from clerkwork.agents.prompt.pieces import Origin, Piece
from clerkwork.agents.prompt.prompt_store import digest
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries import records

LONGEST_NOTE = 1000
SHOWN_NOTES, RECORDED_NOTES = 50, 200


def scope_of(agent: str, principal: str) -> str:
    return f"memory:{dumps([agent, principal])}"


def note_id(text: str) -> str:
    return digest(" ".join(text.casefold().split()))


def keep(tx: Transaction, scope: str, run_id: str, text: str) -> None:
    # A note that is there already stays with its own run, whose retention may be longer.
    if records.get(tx, scope, note_id(text)) is None:
        records.put(tx, run_id, scope, note_id(text), text)


def drop(tx: Transaction, scope: str, text: str) -> None:
    records.remove(tx, scope, note_id(text))


def recall(tx: Transaction, scope: str) -> list[Piece]:
    """The latest notes, oldest first."""
    notes = sorted(records.in_scope(tx, scope))[-RECORDED_NOTES:]
    return [Piece(f"memory:{n.key[:8]}", "memory", n.data, Origin(run=n.run)) for n in notes]
