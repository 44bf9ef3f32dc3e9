"""A queue of calls for each concurrency limit, shared by all workers."""

from collections.abc import Sequence

from clerkwork.journal import events
from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.tables import RunRow, get_run, post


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
    query = "DELETE FROM permits WHERE run = ? AND step = ? RETURNING scope"
    for (scope,) in tx.rows(query, [run_id, step]):
        _admit(tx, scope)


def release_all(tx: Transaction, run_ids: Sequence[str]) -> None:
    query = f"DELETE FROM permits WHERE run IN ({slots(run_ids)}) RETURNING scope"
    for scope in sorted({scope for (scope,) in tx.rows(query, run_ids)}):
        _admit(tx, scope)


def step_aside(tx: Transaction, run_id: str) -> None:
    """A stalled run keeps its places, but neither counts against a limit nor is admitted."""
    _shift(tx, run_id, "granted - 2", "granted >= 0")


def rejoin(tx: Transaction, run_id: str) -> None:
    _shift(tx, run_id, "granted + 2", "granted < 0")


def _shift(tx: Transaction, run_id: str, value: str, condition: str) -> None:
    query = f"UPDATE permits SET granted = {value} WHERE run = ? AND {condition} RETURNING scope"
    for scope in sorted({scope for (scope,) in tx.rows(query, [run_id])}):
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
            post(tx, run, events.encode(events.STEP_ADMITTED, tx.now, {"step": step}, tx.sealer))
            busy += 1
