"""A queue of calls for each concurrency limit, shared by all workers."""

from collections.abc import Sequence

from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.events import StepAdmitted
from clerkwork.journal.queries.tables import RunRow, get_run, post


def request(tx: Transaction, run: RunRow, step: str, scope: str, limit: int) -> None:
    """Join the queue. The step gets mail when it is admitted."""
    tx.lock(scope)
    tx.execute(
        "INSERT INTO permits (run, step, scope, capacity, priority, granted) "
        "VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING",
        [run.id, step, scope, limit, run.priority],
    )
    _admit(tx, scope)


def release(tx: Transaction, run_id: str, step: str) -> None:
    _make_room(tx, "DELETE FROM permits WHERE run = ? AND step = ?", [run_id, step])


def release_all(tx: Transaction, run_ids: Sequence[str]) -> None:
    _make_room(tx, f"DELETE FROM permits WHERE run IN ({slots(run_ids)})", run_ids)


def step_aside(tx: Transaction, run_id: str) -> None:
    """A stalled run keeps its places, but neither counts against a limit nor is admitted."""
    _make_room(
        tx, "UPDATE permits SET granted = granted - 2 WHERE run = ? AND granted >= 0", [run_id]
    )


def rejoin(tx: Transaction, run_id: str) -> None:
    _make_room(
        tx, "UPDATE permits SET granted = granted + 2 WHERE run = ? AND granted < 0", [run_id]
    )


def _make_room(tx: Transaction, change: str, parameters: Sequence[str]) -> None:
    """Change some permits, and admit whoever now fits in their queues."""
    for scope in sorted({scope for (scope,) in tx.rows(f"{change} RETURNING scope", parameters)}):
        _admit(tx, scope)


def _admit(tx: Transaction, scope: str) -> None:
    tx.lock(scope)
    busy = tx.value("SELECT count(*) FROM permits WHERE scope = ? AND granted = 1", [scope])
    first = (
        "SELECT number, run, step, capacity FROM permits WHERE scope = ? AND granted = 0 "
        "ORDER BY priority DESC, number LIMIT 1"
    )
    while (waiting := tx.rows(first, [scope])) and busy < waiting[0][3]:
        number, run_id, step, _ = waiting[0]
        run = get_run(tx, run_id, lock=True)
        if tx.execute("UPDATE permits SET granted = 1 WHERE number = ?", [number]):
            post(tx, run, StepAdmitted(step=step))
            busy += 1
