"""A new run that keeps another's steps up to a point, and does the rest again."""

from typing import Any

from clerkwork.errors import Conflict, NotFound, RunExpired
from clerkwork.journal import attributes, events
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event
from clerkwork.journal.queries import lifecycle, records
from clerkwork.journal.queries.state import family_of, forks_in
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_attributes,
    read_events,
)
from clerkwork.runs.replay.history import ANY_FUNCTION
from clerkwork.runs.starting import checked_id, fresh_id


def fork(tx: Transaction, run_id: str, step: str | None, new_id: str | None) -> RunRow:
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run.id} has been erased, so it cannot be forked.")
    if run.needs != run.name:
        raise Conflict(f"No worker knows `{run.name}` by name. List it, or fork {run.root}.")
    first, *recorded = read_events(tx, run.number, unseal=True)
    kept = _kept(recorded, _cut(run, recorded, step))
    labels = read_attributes(tx, [run.number])[run.number]
    labels = {k: v for k, v in labels.items() if k not in (attributes.PARENT, attributes.ROOT)}
    # The seed stays, so that a function which is idempotent by its key gets the same key again.
    started = {k: v for k, v in first.data.items() if k not in ("deadline", "conversation")}
    # A fork of a child, and one of its parent, could both repeat the child's calls.
    family = labels[attributes.FORK] = family_of(tx, get_run(tx, run.root))
    tx.lock(f"fork:{family}")
    repeats = sorted({*_repeats(tx, run, family, kept), *first.data.get("repeats", ())})
    started |= {"fork_of": run.id, "attributes": labels, "repeats": repeats}
    places = {event.seq: place for place, event in enumerate(kept, 2)}
    entries = [events.encode(events.RUN_STARTED, tx.now, started, tx.sealer)]
    entries += [events.encode(e.type, e.at, _renumbered(e, places), tx.sealer) for e in kept]
    row = RunRow(
        0,
        fresh_id(tx.now) if new_id is None else checked_id(new_id, "run id"),
        *(run.name, run.kind, run.name, "", run.principal, None, run.priority, tx.now, tx.now),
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
        failed = [e.data["step"] for e in recorded if e.type == events.STEP_FAILED]
        if not failed:
            return 0
        step = failed[-1]
    firsts = [event for event in recorded if "step" in event.data and "kind" in event.data]
    for key in ("step", "name"):
        for event in firsts:
            if event.data[key] == str(step):
                return event.seq
    known = ", ".join(f"{e.data['step']} ({e.data['name'] or e.data['kind']})" for e in firsts[:20])
    raise NotFound(f"Run {run.id} has no step {step!r}. Its steps: {known or 'none'}.")


def _kept(recorded: list[Event], cut: int) -> list[Event]:
    """The steps that had ended before the cut, and what they could have seen."""
    before = [event for event in recorded if event.seq < cut]
    ended = {
        e.data["step"] for e in before if e.type in (events.STEP_COMPLETED, events.STEP_FAILED)
    }
    kept = [
        event
        for event in before
        if event.data.get("step") in ended
        or event.type in (events.VALUE_NOTED, events.MESSAGE_RECEIVED)
    ]
    children = {event.data["child"] for event in kept if "child" in event.data}
    endings = [e for e in recorded if e.type == events.CHILD_ENDED and e.data["child"] in children]
    if unfinished := children - {event.data["child"] for event in endings}:
        raise Conflict(
            f"The child run {min(unfinished)} had not ended within this run. "
            "Fork from the step that starts it, or from an earlier one."
        )
    return kept + endings


def _renumbered(event: Event, places: dict[int, int]) -> dict[str, Any]:
    if event.type == events.STEP_COMPLETED and "message" in event.data:
        return event.data | {"message": places[event.data["message"]]}
    return event.data


def _repeats(tx: Transaction, run: RunRow, family: str, kept: list[Event]) -> list[str]:
    """The functions that the first run or any fork of it attempted, outside the part that is kept."""
    places = {event.seq for event in kept}
    children = {event.data["child"] for event in kept if "child" in event.data}
    names = set[str]()
    for kin in [get_run(tx, family), *forks_in(tx, family)]:
        for member in [kin, *descendants(tx, kin)]:
            if not member.ending:
                return [ANY_FUNCTION]
            if children.isdisjoint([member.id, *member.ancestors]):
                log = read_events(tx, member.number)
                names |= _attempted([e for e in log if member.id != run.id or e.seq not in places])
    return sorted(names)


def _attempted(log: list[Event]) -> set[str]:
    steps = {event.data.get("step") for event in log if "attempt" in event.data}
    return {e.data["name"] for e in log if e.data.get("kind") == "call" and e.data["step"] in steps}
