"""Start a run, write to it from outside, and end it."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from clerkwork.errors import ClerkworkError, Conflict, NotAllowed
from clerkwork.journal import attributes
from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.encoding import StoredEvent, encode
from clerkwork.journal.events import (
    ENDINGS,
    AttributesSet,
    ChildEnded,
    Event,
    Failure,
    MessageReceived,
    RunCancelled,
    RunStarted,
)
from clerkwork.journal.outbox import news
from clerkwork.journal.privacy import early_messages, keys
from clerkwork.journal.privacy.erasure import apply_retention, origin
from clerkwork.journal.queries import permits, questions, records
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    escaped,
    get_run,
    insert_events,
    placed,
    post,
    read_attributes,
    read_start,
    select_runs,
)


@dataclass(slots=True)
class NewRun:
    """`row.number` is ignored. `row.worker` is set by a worker that takes the run at once."""

    row: RunRow
    started: RunStarted
    entries: list[StoredEvent]
    attributes: dict[str, str] = field(default_factory=dict)
    manifest: dict[str, Any] | None = None


def create_all(tx: Transaction, runs: list[NewRun]) -> list[RunRow | Exception]:
    """Create runs. An id that is taken by the same start gives that run, with no worker set."""
    results: list[RunRow | Exception] = []
    for is_in_conversation, group in groupby(runs, lambda new: bool(new.row.conversation)):
        if is_in_conversation:
            results += [_create_in_conversation(tx, new) for new in group]
        else:
            results += _create(tx, list(group))
    return results


def _create_in_conversation(tx: Transaction, new: NewRun) -> RunRow | Exception:
    try:
        row = _join_conversation(tx, new.row)
    except ClerkworkError as refusal:
        return refusal
    tx.touched.add(new_turn_topic(row.conversation))
    return _create(tx, [replace(new, row=row)])[0]


def new_turn_topic(conversation: str | None) -> str:
    """What to watch for a conversation's next run. No run's id holds a space."""
    return f"conversation {conversation}"


def _create(tx: Transaction, runs: list[NewRun]) -> list[RunRow | Exception]:
    numbers = _insert(tx, runs)
    created: list[RunRow | None] = []
    events: list[tuple[Any, ...]] = []
    for new in runs:
        if (number := numbers.pop(new.row.id, None)) is None:
            created.append(None)
            continue
        created.append(row := RunRow._make((number, *new.row[1:])))
        events += placed(tx, row, 1, new.entries)
        if new.attributes:
            _store_attributes(tx, number, new.attributes)
        if new.manifest is not None:
            records.put(tx, row.id, records.MANIFEST, row.id, new.manifest)
        tx.made_work |= row.worker is None
    insert_events(tx, events)
    return [row or _existing(tx, new) for row, new in zip(created, runs, strict=True)]


def _insert(tx: Transaction, runs: list[NewRun]) -> dict[str, int]:
    """A worker that has been dismissed gets none of them."""
    query = f"SELECT id FROM workers WHERE id = ?{tx.for_share}"
    holders = {id: id and tx.value(query, [id]) for id in {new.row.worker for new in runs}}
    rows = []
    for new in runs:
        row, root = new.row, new.row.root if new.row.lineage else None
        rows.append((*row[1:12], root, len(new.entries), holders[row.worker]))
    return tx.insert_new(
        "INSERT INTO runs (id, name, kind, needs, lineage, principal, conversation, priority, "
        "created, updated, transient, root, reached, worker, phase, due) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', 0)",
        rows,
    )


def _join_conversation(tx: Transaction, row: RunRow) -> RunRow:
    """A conversation belongs to one principal, and its runs take turns."""
    tx.lock(f"conversation:{row.conversation}")
    query = "WHERE conversation = ? ORDER BY number LIMIT 1"
    for first in select_runs(tx, query, [row.conversation]):
        if first.principal != row.principal:
            raise NotAllowed(f"The conversation {row.conversation!r} belongs to someone else.")
    query = "SELECT 1 FROM runs WHERE conversation = ? AND ending IS NULL LIMIT 1"
    return row._replace(worker=None) if tx.rows(query, [row.conversation]) else row


def _existing(tx: Transaction, new: NewRun) -> RunRow | Exception:
    try:
        run = get_run(tx, new.row.id)
        if run.erased:
            same = run.erased == keys.digest(tx, origin(new.started))
        else:
            same = origin(read_start(tx, run, unseal=True)) == origin(new.started)
    except ClerkworkError as refusal:
        return refusal
    if not same or new.row.transient > run.transient:
        return Conflict(
            f"Run {run.id} already exists, with another target, principal, retention or other arguments. "
            "Choose another id, or repeat the start exactly."
        )
    return run._replace(worker=None)


def _store_attributes(tx: Transaction, number: int, values: dict[str, str]) -> None:
    rows = [(number, escaped(key), escaped(value)) for key, value in values.items()]
    tx.execute_many("INSERT INTO attributes VALUES (?, ?, ?)", rows)


def set_attributes(tx: Transaction, run_id: str, changes: attributes.Changes, writer: str) -> None:
    run = get_run(tx, run_id, lock=True)
    event = AttributesSet(changes=changes, writer=writer)
    attributes.check_event_size(event.data)
    values = attributes.merged(read_attributes(tx, [run.number])[run.number], changes)
    tx.execute("DELETE FROM attributes WHERE run = ?", [run.number])
    _store_attributes(tx, run.number, values)
    post(tx, run, event, wake=False)


def send(tx: Transaction, run_id: str, topic: str, value: Any, exact: Any = None) -> None:
    run = get_run(tx, run_id, lock=True)
    if run.ending:
        raise Conflict(f"Run {run.id} has already ended as {run.status}, so it takes no message.")
    value = early_messages.as_stored(tx, run, topic, value)
    post(tx, run, MessageReceived(topic=topic, value=value, exact=exact))


def is_first_send(tx: Transaction, run_id: str, message_id: str) -> bool:
    """Note a message's id, in the commit that sends it."""
    scope = f"sent:{get_run(tx, run_id, lock=True).number}"
    if records.get(tx, scope, message_id):
        return False
    records.put_for_no_run(tx, scope, message_id, True)
    return True


def cancel(tx: Transaction, run_id: str, reason: str) -> None:
    """End a run and its descendants now. Their workers' next writes are refused."""
    run = get_run(tx, run_id, lock=True)
    for member in [run, *descendants(tx, run)]:
        if not (member := get_run(tx, member.id, lock=True)).ending:
            cancel_alone(tx, member, reason)


def cancel_alone(
    tx: Transaction, run: RunRow, reason: str, error_type: str = "RunCancelled"
) -> None:
    entry = encode(RunCancelled(error=Failure(error_type, reason)), tx.now, tx.sealer)
    if run.worker:
        permits.leave_with_worker(tx, run)
    end_all(tx, [(run, post(tx, run, entry), entry)])
    if run.problem:
        query = "UPDATE runs SET problem = NULL WHERE problem IS NOT NULL AND stalled = ?"
        tx.execute(query, [run.id])


def add_late_outcomes(tx: Transaction, run_id: str, entries: list[StoredEvent]) -> None:
    """Put on the record how calls ended that were in flight when their run was cancelled."""
    run = get_run(tx, run_id, lock=True)
    if run.status == "cancelled" and not run.erased:
        post(tx, run, *entries, wake=False)


def end_all(tx: Transaction, endings: list[tuple[RunRow, int, StoredEvent]]) -> None:
    """Mark runs as ended, each by an event that has been stored under the given number."""
    tx.execute_many(
        "UPDATE runs SET phase = ?, ending = ?, updated = ?, worker = NULL, due = NULL, "
        "problem = NULL WHERE number = ?",
        [(ENDINGS[e.type], seq, e.at, run.number) for run, seq, e in endings],
    )
    mail: dict[str, list[Event]] = {}
    for run, _, entry in endings:
        tx.made_work |= run.conversation is not None
        if run.lineage:
            ended = ChildEnded(child=run.id, status=ENDINGS[entry.type])
            mail.setdefault(run.ancestors[-1], []).append(ended)
    for parent_id, events in mail.items():
        if not (parent := get_run(tx, parent_id, lock=True)).ending:
            post(tx, parent, *events)
    runs = [run for run, _, _ in endings]
    questions.drop_all(tx, runs)
    permits.release_all(tx, [run.id for run in runs])
    retentions, has_channels = _follow_ups(tx, list({run.root for run in runs}))
    if has_channels:
        news.note(tx, runs)
    apply_retention(tx, retentions)


def _follow_ups(tx: Transaction, roots: list[str]) -> tuple[list[tuple[str, str]], bool]:
    """The roots' retentions, and whether any channel listens. Every run pays, so it is one query."""
    rows = tx.rows(
        "SELECT id, value FROM runs CROSS JOIN attributes "
        f"WHERE id IN ({slots(roots)}) AND run = number AND key = ? "
        f"UNION ALL SELECT NULL, key FROM records WHERE scope = '{news.SUBSCRIBERS}'",
        [*roots, attributes.RETENTION],
    )
    retentions = [row for row in rows if row[0]]
    return retentions, len(retentions) < len(rows)
