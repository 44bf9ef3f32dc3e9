"""The journal as Temporal's outbox: a run that has work stays listed until it has been signalled."""

from clerkwork.journal.database import Transaction
from clerkwork.journal.queries.leases import ITS_TURN, Scope
from clerkwork.journal.queries.tables import RunRow, get_run, select_runs

# A run that is this overdue is signalled again, in case its workflow has been lost.
OVERDUE = 60.0


def unsignalled(tx: Transaction, scope: Scope, limit: int) -> list[tuple[str, int, int]]:
    """The id, last mail and priority of each run that Temporal should hear of."""
    condition, parameters = scope.condition()
    return tx.rows(
        "SELECT id, mail, priority FROM runs WHERE worker IS NULL AND due IS NOT NULL AND due <= ? "
        f"AND {condition} AND {ITS_TURN} ORDER BY priority DESC, due LIMIT ?",
        [tx.now - OVERDUE, *parameters, limit],
    )


def signalled(tx: Transaction, runs: list[tuple[str, int, int]]) -> None:
    tx.execute_many(
        "UPDATE runs SET due = ? WHERE id = ? AND mail = ? AND worker IS NULL AND due <= ?",
        [(tx.now, run_id, mail, tx.now - OVERDUE) for run_id, mail, _ in sorted(runs)],
    )


def take(tx: Transaction, run_id: str, worker: str, *, by_force: bool) -> RunRow | None:
    """Claim a run that has work. `by_force` fences off a worker that Temporal has found dead."""
    run = get_run(tx, run_id, lock=True)
    if run.ending or run.due is None or run.due > tx.now or (run.worker and not by_force):
        return None
    if not select_runs(tx, f"WHERE number = ? AND {ITS_TURN}", [run.number]):
        # Back to the outbox, which lists it when its turn has come.
        tx.execute("UPDATE runs SET due = 0 WHERE number = ?", [run.number])
        return None
    query = (
        "UPDATE runs SET worker = ?, phase = 'running', due = 0 WHERE number = ? "
        f"AND EXISTS (SELECT 1 FROM workers WHERE id = ?{tx.for_share})"
    )
    return run._replace(worker=worker) if tx.execute(query, [worker, run.number, worker]) else None
