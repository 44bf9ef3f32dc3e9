"""Who has a conversation after a handoff: another agent, or the staff of a role.

These records hold only ids and belong to no run, so a handoff outlasts the turn that made it.
"""

from collections.abc import Collection
from dataclasses import dataclass

from pydantic_core import from_json

from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries import records
from clerkwork.journal.queries.inbox import holding
from clerkwork.journal.queries.tables import RunRow, get_run

_AGENTS, _STAFF = "with an agent", "with staff"


@dataclass(frozen=True, slots=True)
class Handoff:
    """A conversation that staff have."""

    conversation: str
    role: str
    # The turn that handed it over, and when.
    run: str
    since: float
    # The member of staff who is dealing with it. The first to reply is.
    taken_by: str | None = None


def agent_of(tx: Transaction, conversation: str) -> str | None:
    name: str | None = records.get(tx, _AGENTS, conversation)
    return name


def hand_to_agent(tx: Transaction, conversation: str, name: str | None) -> None:
    """With None, each message goes to the agent that it names again."""
    if name is None:
        records.remove(tx, _AGENTS, conversation)
    else:
        records.put_for_no_run(tx, _AGENTS, conversation, name)


def handoff_of(tx: Transaction, conversation: str) -> Handoff | None:
    data = records.get(tx, _STAFF, conversation)
    return None if data is None else Handoff(**data)


def silences(tx: Transaction, run: RunRow) -> bool:
    """Whether the run is part of an agent's turn in a conversation that staff have."""
    turn = get_run(tx, run.root) if run.lineage else run
    return bool(turn.kind == "agent" and turn.conversation and handoff_of(tx, turn.conversation))


def hand_to_staff(tx: Transaction, handoff: Handoff) -> None:
    """Staff who have the conversation already keep it."""
    tx.execute(
        "INSERT INTO records (run, scope, key, data) VALUES ('', ?, ?, ?) "
        "ON CONFLICT (scope, key) DO NOTHING",
        [_STAFF, handoff.conversation, dumps(handoff)],
    )


def update(tx: Transaction, handoff: Handoff) -> None:
    records.put_for_no_run(tx, _STAFF, handoff.conversation, handoff)


def hand_back(tx: Transaction, conversation: str) -> None:
    records.remove(tx, _STAFF, conversation)


def with_staff(
    tx: Transaction, roles: Collection[str] | None, limit: int, after: int = 0
) -> list[tuple[int, Handoff]]:
    """Each with its cursor, oldest first. Roles only narrow the search: the caller checks them."""
    patterns = [holding("role", role) for role in roles or ()]
    condition = "TRUE" if roles is None else f"(FALSE{' OR data LIKE ?' * len(patterns)})"
    rows = tx.rows(
        f"SELECT number, data FROM records WHERE scope = ? AND {condition} AND number > ? "
        "ORDER BY number LIMIT ?",
        [_STAFF, *patterns, after, limit],
    )
    return [(number, Handoff(**from_json(data))) for number, data in rows]


def drop_for(tx: Transaction, column: str, value: str) -> None:
    """Those of the conversations of the runs that have this value in this column."""
    tx.execute(
        "DELETE FROM records WHERE scope IN (?, ?) "
        f"AND key IN (SELECT conversation FROM runs WHERE {column} = ?)",
        [_AGENTS, _STAFF, value],
    )


def drop_idle(tx: Transaction, since: float) -> None:
    """Those of the conversations in which every run had ended by this time."""
    tx.execute(
        "DELETE FROM records WHERE scope IN (?, ?) AND NOT EXISTS (SELECT 1 FROM runs "
        "WHERE conversation = records.key AND (ending IS NULL OR updated >= ?))",
        [_AGENTS, _STAFF, since],
    )
