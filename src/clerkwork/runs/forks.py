"""A new run that keeps another's steps up to a point, and does the rest again."""

from bisect import bisect_right
from dataclasses import replace
from itertools import takewhile

from clerkwork.errors import Conflict, NotFound, RunExpired
from clerkwork.journal import attributes
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import encode
from clerkwork.journal.events import (
    CancelRequested,
    ChildEnded,
    Event,
    MessageReceived,
    RunRenewed,
    RunStopping,
    StepCompleted,
    StepEvent,
    StepFailed,
    ValueNoted,
)
from clerkwork.journal.guard_events import GuardEvent
from clerkwork.journal.queries import conversations, lifecycle, records
from clerkwork.journal.queries.state import family_of, forks_in
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_attributes,
    read_events,
    read_start,
)
from clerkwork.journal.step_record import failed_at_model, step_records
from clerkwork.runs.replay.history import ANY_FUNCTION, spans
from clerkwork.runs.starting import checked_id, fresh_id


def retry(tx: Transaction, run_id: str) -> RunRow:
    """A fork from the model call at which a run failed, which takes its place in its conversation."""
    run = get_run(tx, run_id)
    failed_there = failed_at_model(read_events(tx, run.number))
    if not run.erased and (run.status != "failed" or not failed_there or run.parent):
        raise Conflict(
            f"Run {run.id} is not an agent's turn that failed at a model call, so it cannot be "
            "retried. Fork it to do some of its steps again."
        )
    if not run.erased:
        conversations.give_up_place(tx, run)
    return fork(tx, run.id, None, None, run.conversation)


def fork(
    tx: Transaction,
    run_id: str,
    step: str | None,
    new_id: str | None,
    conversation: str | None = None,
) -> RunRow:
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run.id} has been erased, so it cannot be forked.")
    if run.needs != run.name:
        raise Conflict(f"No worker knows `{run.name}` by name. List it, or fork {run.root}.")
    first, recorded = read_start(tx, run, unseal=True), read_events(tx, run.number, 1)
    if cut := _cut(run, recorded, step):
        # What comes after the cut need not open.
        recorded[: cut - 2] = read_events(tx, run.number, 1, cut - 1, unseal=True)
    kept = _kept(recorded, cut)
    labels = read_attributes(tx, [run.number])[run.number]
    labels = {k: v for k, v in labels.items() if k not in (attributes.PARENT, attributes.ROOT)}
    # A fork of a child, and one of its parent, could both repeat the child's calls.
    family = labels[attributes.FORK] = family_of(tx, get_run(tx, run.root))
    tx.lock(f"fork:{family}")
    repeats = sorted({*_repeats(tx, run, family, kept), *(first.repeats or ())})
    # The seed stays, so that a function which is idempotent by its key gets the same key again.
    started = replace(
        first,
        defaults=first.defaults if cut else None,
        deadline=None,
        conversation=conversation,
        fork_of=run.id,
        attributes=labels,
        repeats=repeats,
    )
    places = {event.seq: place for place, event in enumerate(kept, 2)}
    entries = [encode(started, tx.now, tx.sealer)]
    entries += [encode(_renumbered(e, kept, places), e.at, tx.sealer) for e in kept]
    row = RunRow(
        0,
        fresh_id(tx.now) if new_id is None else checked_id(new_id, "run id"),
        *(
            run.name,
            run.kind,
            run.name,
            "",
            run.principal,
            conversation,
            run.priority,
            tx.now,
            tx.now,
        ),
        transient=run.transient,
    )
    manifest = records.get(tx, records.MANIFEST, run.id)
    (created,) = lifecycle.create_all(
        tx, [lifecycle.NewRun(row, started, entries, labels, manifest)]
    )
    if isinstance(created, Exception):
        raise created
    return created


def _cut(run: RunRow, recorded: list[Event], step: str | None) -> int:
    """Where the step begins. The default is the last step that failed, or else the start."""
    if step is None:
        failed = [event.step for event in recorded if isinstance(event, StepFailed)]
        if not failed:
            return 0
        step = failed[-1]
    steps = list(step_records(recorded).values())
    if found := [s for s in steps if s.id == str(step)] or [
        s for s in steps if s.name == str(step)
    ]:
        return found[0].events[0].seq
    known = ", ".join(f"{each.id} ({each.name or each.kind})" for each in steps[:20])
    raise NotFound(f"Run {run.id} has no step {step!r}. Its steps: {known or 'none'}.")


def _kept(recorded: list[Event], cut: int) -> list[Event]:
    """The steps that had ended before the cut, and what they could have seen."""
    # A fork is not cancelled, so it takes none of the steps that cleaned up.
    cut = min([cut, *(event.seq for event in recorded if isinstance(event, RunStopping))])
    before = [event for event in recorded if event.seq < cut]
    ended = {id for id, step in step_records(before).items() if step.outcome}
    kept: list[Event] = [
        event
        for event in before
        if (isinstance(event, StepEvent | GuardEvent) and event.step in ended)
        or isinstance(event, ValueNoted | MessageReceived | RunRenewed)
    ]
    children = _children(kept)
    # A child that was stopped together with this run has no outcome to pass on.
    unstopped = takewhile(lambda e: not isinstance(e, CancelRequested | RunStopping), recorded)
    endings = [e for e in unstopped if isinstance(e, ChildEnded) and e.child in children]
    if unfinished := children - {event.child for event in endings}:
        raise Conflict(
            f"The child run {min(unfinished)} had not ended within this run. "
            "Fork from the step that starts it, or from an earlier one."
        )
    return sorted([*kept, *endings], key=lambda event: event.seq)


def _children(recorded: list[Event]) -> set[str]:
    return {step.child for step in step_records(recorded).values() if step.child}


def _renumbered(event: Event, kept: list[Event], places: dict[int, int]) -> Event:
    if isinstance(event, StepCompleted) and event.message is not None:
        return replace(event, message=places[event.message])
    if isinstance(event, RunRenewed):
        unread = [places[seq] for first, last in event.unread for seq in range(first, last + 1)]
        seen = bisect_right(kept, event.seen, key=lambda each: each.seq) + 1
        return replace(event, seen=seen, unread=spans(unread))
    return event


def _repeats(tx: Transaction, run: RunRow, family: str, kept: list[Event]) -> list[str]:
    """The functions that the first run or any fork of it attempted, outside the part that is kept."""
    places, children = {event.seq for event in kept}, _children(kept)
    names = set[str]()
    for kin in [get_run(tx, family), *forks_in(tx, family)]:
        for member in [kin, *descendants(tx, kin)]:
            if not member.ending:
                return [ANY_FUNCTION]
            if children.isdisjoint([member.id, *member.ancestors]):
                log = read_events(tx, member.number)
                steps = step_records(e for e in log if member.id != run.id or e.seq not in places)
                names |= {s.name for s in steps.values() if s.kind == "call" and s.has_begun}
    return sorted(names)
