"""What a call knows of work that it has begun elsewhere, from one attempt to the next."""

from clerkwork.journal.database import Transaction
from clerkwork.journal.events import RunStopping
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import descendants, get_run, read_events
from clerkwork.journal.step_record import step_records
from clerkwork.runs.steps.host import StepHost


def _scope_of(run_id: str) -> str:
    """Its records are keyed by step, and each holds a task's id."""
    return f"remote tasks:{run_id}"


def unfinished_tasks(tx: Transaction, run_id: str) -> list[tuple[str, str]]:
    """The function and the task's id for each open call of a run's tree, unless it cleans up."""
    run, found = get_run(tx, run_id), list[tuple[str, str]]()
    if run.ending or any(isinstance(each, RunStopping) for each in read_events(tx, run.number)):
        return found
    for member in [run, *descendants(tx, run)]:
        if not member.ending and (kept := records.in_scope(tx, _scope_of(member.id))):
            steps = step_records(read_events(tx, member.number))
            calls = ((steps[each.key], each.data) for each in kept if each.key in steps)
            found += [(call.name, task) for call, task in calls if not call.outcome]
    return found


class StoredTask:
    def __init__(self, run: StepHost, step: str) -> None:
        self._run = run
        self._step = step
        # A call that a workflow makes as it cleans up is not one that the cancel is meant for.
        self._is_cleanup = run.history.stopping is not None

    async def id(self) -> str | None:
        found: str | None = await self._run.database.read(
            records.get, _scope_of(self._run.id), self._step
        )
        return found

    async def keep(self, id: str) -> None:
        """It is written whoever holds the run now, since the task exists in any case."""
        run = self._run
        await run.database.write(records.put, run.id, _scope_of(run.id), self._step, id)

    async def is_called_off(self) -> bool:
        if (cancel := self._run.history.cancel) and not (cancel.settle or self._is_cleanup):
            return True
        return (await self._run.database.read(get_run, self._run.id)).status == "cancelled"
