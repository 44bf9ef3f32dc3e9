"""Cancel a run so that its workflows can run their `finally` blocks first."""

from collections.abc import Collection

from clerkwork.errors import RunCancelled, Superseded
from clerkwork.forms.question import OPERATOR
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import CancelRequested, QuestionWithdrawn, RunStopping
from clerkwork.journal.queries import lifecycle, questions
from clerkwork.journal.queries.tables import RunRow, descendants, get_run, latest_of, post

_NO_CLEANUP = "Its code is missing or no longer fits it, so no `finally` block ran."


def request(
    tx: Transaction,
    run_id: str,
    reason: str,
    available: Collection[str] | None = None,
    *,
    settle: bool = False,
    superseded: bool = False,
) -> list[RunRow]:
    """Tell each workflow in a run's tree to stop, and end every other run in it now.

    `available` names all the code that any worker has, if that is known. Returns the runs that have
    yet to end. Asking again leaves alone what is cleaning up, and the children that it uses to.
    With `settle`, every run is told, and goes on until none of its calls is in doubt.
    With `superseded`, whoever waits for the run gets that error.
    """
    run = get_run(tx, run_id, lock=True)
    unfinished, cleaning_up = [], set[str]()
    for member in [run, *descendants(tx, run)]:
        if (member := get_run(tx, member.id, lock=True)).ending:
            continue
        error_type = (Superseded if superseded and member.id == run.id else RunCancelled).__name__
        is_told = settle or member.kind == "workflow"
        if is_told and not _can_go_on(tx, member, available):
            lifecycle.cancel_alone(tx, member, f"{reason} {_NO_CLEANUP}".strip(), error_type)
            continue
        if is_told and latest_of(tx, member.number, CancelRequested.type, RunStopping.type):
            cleaning_up.add(member.id)
        elif cleaning_up.isdisjoint(member.ancestors):
            if not (is_told and latest_of(tx, member.number, "step.%")):
                lifecycle.cancel_alone(tx, member, reason, error_type)
                continue
            _tell(tx, member, CancelRequested(reason=reason, settle=settle, error_type=error_type))
        unfinished.append(member)
    return unfinished


def request_for_children(tx: Transaction, parent: RunRow, reason: str) -> None:
    for child in descendants(tx, parent):
        if child.parent == parent.id:
            request(tx, child.id, reason, settle=True)


def _can_go_on(tx: Transaction, run: RunRow, available: Collection[str] | None) -> bool:
    if run.problem and tx.value("SELECT stalled FROM runs WHERE id = ?", [run.id]) == run.id:
        return False
    return available is None or run.needs in available


def _tell(tx: Transaction, run: RunRow, cancel: CancelRequested) -> None:
    post(tx, run, cancel)
    # No reply could count any more, and a worker may be long in coming.
    for question in questions.open_questions(tx, run):
        if question.run == run.id and not (cancel.settle and question.audience == OPERATOR):
            questions.close(tx, run.id, QuestionWithdrawn(id=question.id))
