"""What waits for people, across all runs: open questions, stalled runs and conversations."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from clerkwork.forms.question import ROLE_PREFIX, Question
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.tables import RunRow, get_run, read_start, select_runs


class InboxEntry(NamedTuple):
    """An open question, with its place in the inbox and the run that asks it."""

    cursor: int
    question: Question
    run: RunRow


class Conversation(NamedTuple):
    id: str
    latest: RunRow
    # Its first message, unless that is erased.
    opening: str


def candidates(
    tx: Transaction, who: Principal, kind: str, limit: int, after: int
) -> list[InboxEntry]:
    """Open questions that may be theirs, oldest first. The caller makes the exact check."""
    condition, parameters = _addressed_to(who, kind)
    query = f"SELECT number, data, run FROM questions WHERE {condition} AND number > ?"
    rows = tx.rows(f"{query} ORDER BY number LIMIT ?", [*parameters, after, limit])
    return [
        InboxEntry(number, Question.from_json(from_json(data)), get_run(tx, run))
        for number, data, run in rows
    ]


def count_candidates(tx: Transaction, who: Principal, kind: str) -> int:
    condition, parameters = _addressed_to(who, kind)
    return int(tx.value(f"SELECT count(*) FROM questions WHERE {condition}", parameters))


def _addressed_to(who: Principal, kind: str) -> tuple[str, list[Any]]:
    """Narrow the open questions by their stored text."""
    conditions, parameters = ["TRUE"], list[Any]()
    if kind:
        conditions.append("data LIKE ?")
        parameters.append(holding("kind", kind))
    if not isinstance(who, Operator):
        own = "root IN (SELECT id FROM runs WHERE principal = ? AND status = 'waiting')"
        conditions.append(f"({own}{' OR data LIKE ?' * len(who.roles)})")
        parameters += [who.id, *(holding("audience", ROLE_PREFIX + role) for role in who.roles)]
    return " AND ".join(conditions), parameters


def holding(key: str, value: str) -> str:
    # PostgreSQL reads a backslash in a pattern as an escape, and SQLite does not.
    return f'%"{key}":{dumps(value)}%'.replace("\\", "_")


def stalled_runs(tx: Transaction, limit: int) -> list[RunRow]:
    return select_runs(tx, "WHERE problem IS NOT NULL AND stalled = id LIMIT ?", [limit])


def conversations(
    tx: Transaction, principal: str | None, limit: int, before: str | None = None
) -> list[Conversation]:
    """A principal's conversations, or those with no principal, the last one used first.

    `before` is the id of the `latest` run on the page before.
    """
    owner, parameters = ("= ?", list[Any]([principal])) if principal else ("IS NULL", [])
    later = "SELECT 1 FROM runs AS b WHERE b.conversation = runs.conversation AND b.number > runs.number"
    latest = select_runs(
        tx,
        f"WHERE principal {owner} AND conversation IS NOT NULL AND number < ? "
        f"AND NOT EXISTS ({later}) ORDER BY number DESC LIMIT ?",
        [*parameters, get_run(tx, before).number if before else 2**62, limit],
    )
    return [Conversation(run.conversation or "", run, _opening(tx, run)) for run in latest]


def _opening(tx: Transaction, run: RunRow) -> str:
    (first,) = select_runs(tx, "WHERE conversation = ? ORDER BY number LIMIT 1", [run.conversation])
    message = None if first.erased else read_start(tx, first).arguments.get("message")
    return message if isinstance(message, str) else ""
