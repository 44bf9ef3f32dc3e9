"""A queue of calls for each concurrency limit, shared by all workers."""

from collections.abc import Sequence

from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.events import StepAdmitted
from clerkwork.journal.queries.tables import RunRow, get_run, post

# Stands before a worker's id in the column `run`. No run's id holds a space.
_WORKER = "worker "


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


def leave_with_worker(tx: Transaction, run: RunRow, step: str | None = None) -> None:
    """Pass a run's places, or one step's, to its worker, where the calls may still be running."""
    tx.execute(
        "UPDATE permits SET run = ?, step = number || ' ' || run || ' ' || step "
        "WHERE run = ? AND granted = 1 AND step = coalesce(?, step)",
        [f"{_WORKER}{run.worker}", run.id, step],
    )


def left_with(tx: Transaction, worker: str) -> dict[str, tuple[str, str]]:
    """The run and step of each place that was passed to a worker, by the name of the place."""
    places = tx.rows("SELECT step FROM permits WHERE run = ?", [_WORKER + worker])
    return {place: tuple(place.split(" ", 2)[1:]) for (place,) in places}


def release_left(tx: Transaction, worker: str, place: str | None = None) -> None:
    """Free one of a worker's places, or all of them."""
    change = "DELETE FROM permits WHERE run = ? AND step = coalesce(?, step)"
    _make_room(tx, change, [_WORKER + worker, place])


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


def _make_room(tx: Transaction, change: str, parameters: Sequence[str | None]) -> None:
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
