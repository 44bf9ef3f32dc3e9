"""Cancel a run so that its workflows can run their `finally` blocks first."""

from collections.abc import Collection

from clerkwork.journal.database import Transaction
from clerkwork.journal.events import CancelRequested, QuestionWithdrawn, RunStopping
from clerkwork.journal.queries import lifecycle, questions
from clerkwork.journal.queries.tables import RunRow, descendants, get_run, latest_of, post

_NO_CLEANUP = "Its code is missing or no longer fits it, so no `finally` block ran."


def request(
    tx: Transaction, run_id: str, reason: str, available: Collection[str] | None = None
) -> list[RunRow]:
    """Tell each workflow in a run's tree to stop, and end every other run in it now.

    `available` names all the code that any worker has, if that is known. Returns the runs that have
    yet to end. Asking again leaves alone what is cleaning up, and the children that it uses to.
    """
    run = get_run(tx, run_id, lock=True)
    unfinished, cleaning_up = [], set[str]()
    for member in [run, *descendants(tx, run)]:
        if (member := get_run(tx, member.id, lock=True)).ending:
            continue
        is_workflow = member.kind == "workflow"
        if is_workflow and not _can_go_on(tx, member, available):
            lifecycle.cancel_alone(tx, member, f"{reason} {_NO_CLEANUP}".strip())
            continue
        if is_workflow and latest_of(tx, member.number, CancelRequested.type, RunStopping.type):
            cleaning_up.add(member.id)
        elif cleaning_up.isdisjoint(member.ancestors):
            if not (is_workflow and latest_of(tx, member.number, "step.%")):
                lifecycle.cancel_alone(tx, member, reason)
                continue
            _tell(tx, member, reason)
        unfinished.append(member)
    return unfinished


def request_for_children(tx: Transaction, parent: RunRow, reason: str) -> None:
    for child in descendants(tx, parent):
        if child.parent == parent.id:
            request(tx, child.id, reason)


def _can_go_on(tx: Transaction, run: RunRow, available: Collection[str] | None) -> bool:
    if run.problem and tx.value("SELECT stalled FROM runs WHERE id = ?", [run.id]) == run.id:
        return False
    return available is None or run.needs in available


def _tell(tx: Transaction, run: RunRow, reason: str) -> None:
    post(tx, run, CancelRequested(reason=reason))
    # No reply could count any more, and a worker may be long in coming.
    for (question,) in tx.rows("SELECT id FROM questions WHERE run = ?", [run.id]):
        questions.close(tx, run.id, QuestionWithdrawn(id=question))
