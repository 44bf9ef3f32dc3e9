"""Which guards stand in a run: those of its own agents, and of each agent above it.

After a handoff a run has two agents: the one that it began with, and the one that has it now.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from clerkwork.errors import RunStalled
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import HandedOff, ModelReplied, StepStarted
from clerkwork.journal.guard_events import GuardPoint
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import RunRow, get_run, read_events
from clerkwork.runs.guards.definition import DEFINED, Guard
from clerkwork.runs.programs import Program, Target

if TYPE_CHECKING:
    from clerkwork.runs.steps.host import StepHost

# The guards that stand in a workflow beneath their agent: at its calls, and at its questions.
_IN_CODE = ("call", "reply")


class RunGuard(NamedTuple):
    guard: Guard
    agent: Program
    # With its agent's name before it, unless that is the run's own target.
    name: str


def guards_of(target: Target) -> tuple[RunGuard, ...]:
    if not target.guards or not isinstance(target, Program):
        return ()
    return tuple(RunGuard(guard, target, guard.name) for guard in target.guards)


def _joined(known: tuple[RunGuard, ...], agent: Program) -> tuple[RunGuard, ...]:
    new = [guard for guard in agent.guards if all(guard != each.guard for each in known)]
    return (*known, *(RunGuard(guard, agent, f"{agent.name}/{guard.name}") for guard in new))


def hand_over(run: "StepHost", first: Program, holder: Program) -> None:
    """The first agent's guards stay, so that no model gets round them by handing off."""
    run.own_guards = _joined(guards_of(first), holder)
    run.guards = None if run.row.lineage else run.own_guards


async def find_guards(run: "StepHost") -> None:
    """Set `run.guards`, which a child run does not know until it has looked."""
    found, child = run.own_guards, run.id
    for id in reversed(run.row.ancestors):
        if (row := await run.read(get_run, id)).kind == "agent":
            for agent in await _agents_in(run, row, child):
                found = _joined(found, agent)
        child = id
    run.guards = found


async def find_added_guards(run: "StepHost") -> None:
    """A workflow may have started before a deploy gave the agent above it a guard.

    A run that is being cancelled starts no work, so it could not look later, as it settles a call.
    """
    may_have_new = run.row.kind != "agent" and not DEFINED.isdisjoint(_IN_CODE)
    if run.guards is None and (may_have_new or run.history.cancel):
        # If it started under guards, its next step looks again, and stalls.
        with suppress(RunStalled):
            await find_guards(run)


async def _agents_in(run: "StepHost", row: RunRow, child: str) -> list[Program]:
    try:
        first = await run.target_of(row)
    except RunStalled:
        # A worker may have only the child's code. That will do if there is no guard to miss.
        manifest = await run.read(records.get, records.MANIFEST, row.id) or {}
        if "guards" in manifest or "handoffs" in manifest:
            raise
        return []
    if not isinstance(first, Program):
        return []
    if not any(member.guards for member in first.team.values() if member is not first):
        return [first]
    return [first, first.team.get(await run.read(_caller_of, row, child), first)]


def _caller_of(tx: Transaction, row: RunRow, child: str) -> str:
    """The agent whose reply started the child. That reply may have handed off as well."""
    holder = speaker = row.name
    for event in read_events(tx, row.number):
        match event:
            case HandedOff(to=name):
                holder = name
            case ModelReplied():
                speaker = holder
            case StepStarted() if event.child == child:
                break
    return speaker


def standing_at(run: "StepHost", on: GuardPoint, function: str = "") -> list[RunGuard]:
    return [each for each in run.guards or () if each.guard.stands_at(on, function)]


def guards_code(run: "StepHost") -> bool:
    """Whether a guard may stand at the calls or questions of code in this run, or in a child of it."""
    if run.history.started.under_guards or (run.guards is None and run.row.kind == "agent"):
        return True
    return any(each.guard.on in _IN_CODE for each in run.guards or ())


def own_guards(run: "StepHost", on: GuardPoint) -> list[RunGuard]:
    """A sub-agent's message and reply are not the person's, so its callers' guards leave them be."""
    return [each for each in run.own_guards if each.guard.on == on]
