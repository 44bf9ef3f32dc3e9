"""The runs of a conversation, and the lines that were taken as answers in it."""

from itertools import dropwhile
from typing import NamedTuple

from clerkwork.errors import Conflict
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import ModelReplied, QuestionClosed, StepEvent
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_events,
    read_question_events,
    read_start,
    select_runs,
)
from clerkwork.journal.step_record import step_records

# No id holds a space, so no line has this key.
_LATEST = " latest"
# In place of a step's id, for a child run that is to make no further call.
WHOLE_RUN = "*"


class TakenLine(NamedTuple):
    """Where a line went: to a step of the run `asker`, as its event number `seq`."""

    root: str
    asker: str
    step: str
    seq: int


def find_run(tx: Transaction, run_id: str) -> RunRow | None:
    return next(iter(select_runs(tx, "WHERE id = ?", [run_id])), None)


def unfinished(tx: Transaction, conversation: str, principal: str | None) -> list[RunRow]:
    """Newest first."""
    query = "WHERE conversation = ? AND ending IS NULL ORDER BY number DESC"
    return [row for row in select_runs(tx, query, [conversation]) if row.principal == principal]


def turns_after(
    tx: Transaction, conversation: str, number: int, *, only_unfinished: bool = False
) -> list[RunRow]:
    """The runs numbered above `number`, oldest first."""
    condition = "AND ending IS NULL" if only_unfinished else ""
    query = f"WHERE conversation = ? AND number > ? {condition} ORDER BY number"
    return select_runs(tx, query, [conversation, number])


def last_turn(tx: Transaction, conversation: str) -> RunRow | None:
    query = "WHERE conversation = ? ORDER BY number DESC LIMIT 1"
    return next(iter(select_runs(tx, query, [conversation])), None)


def last_completed(tx: Transaction, conversation: str) -> RunRow | None:
    query = "WHERE conversation = ? AND status = 'completed' ORDER BY number DESC LIMIT 1"
    return next(iter(select_runs(tx, query, [conversation])), None)


def turn_before(tx: Transaction, run: RunRow) -> RunRow | None:
    query = "WHERE conversation = ? AND number < ? ORDER BY number DESC LIMIT 1"
    return next(iter(select_runs(tx, query, [run.conversation, run.number])), None)


def has_an_agent(tx: Transaction, run_id: str) -> bool:
    run = get_run(tx, run_id)
    return any(get_run(tx, id).kind == "agent" for id in [run.id, *run.ancestors])


def earlier_turns(tx: Transaction, run: RunRow, since: int) -> list[RunRow]:
    """The agents' runs that came before this one in its conversation, from a run's number on.

    For an agent that a workflow calls, those are the same agent's runs in the conversation's workflows.
    For a sub-agent, they are its own runs under the same agents.
    """
    if not run.lineage:
        query = "WHERE conversation = ? AND number >= ? AND number < ? AND kind = 'agent'"
        return select_runs(tx, f"{query} ORDER BY number", [run.conversation, since, run.number])
    inner = select_runs(
        tx,
        "WHERE root IN (SELECT id FROM runs WHERE conversation = ?) "
        "AND number >= ? AND number < ? AND kind = 'agent' AND name = ? ORDER BY number",
        [get_run(tx, run.root).conversation, since, run.number, run.name],
    )
    callers = agents_above(tx, run)
    return [row for row in inner if agents_above(tx, row) == callers]


def agents_above(tx: Transaction, run: RunRow) -> list[str] | None:
    """The names of a sub-agent's callers. None under a workflow that an agent has started."""
    rows = (get_run(tx, id) for id in run.ancestors)
    callers = list(dropwhile(lambda row: row.kind != "agent", rows))
    return [row.name for row in callers] if all(row.kind == "agent" for row in callers) else None


def erased_in(tx: Transaction, run: RunRow, before: int | None = None) -> int:
    """How many runs of the conversation, or of those numbered below `before`, are erased."""
    if run.conversation is None:
        return 0
    query = "SELECT count(*) FROM runs WHERE conversation = ? AND erased IS NOT NULL"
    if before is None:
        return int(tx.value(query, [run.conversation]))
    return int(tx.value(f"{query} AND number + 0 < ?", [run.conversation, before]))


def conversation_of(tx: Transaction, run: RunRow) -> str | None:
    """The conversation that a run's tree is part of."""
    return (get_run(tx, run.root) if run.lineage else run).conversation


def give_up_place(tx: Transaction, run: RunRow) -> None:
    """Take a failed run out of any conversation, for a retry that is made in the same commit."""
    tx.lock(f"conversation:{run.conversation}" if run.conversation else f"retry:{run.id}")
    query = "SELECT id FROM runs WHERE conversation = ? AND number > ? LIMIT 1"
    if later := tx.value(query, [run.conversation, run.number]):
        raise Conflict(
            f"Run {run.id} cannot be retried: its conversation went on with run {later}."
        )
    if was_retried(tx, run):
        raise Conflict(f"Run {run.id} has been retried already. Go on with that retry's run.")
    records.put(tx, run.id, f"retried:{run.id}", "", True)


def was_retried(tx: Transaction, run: RunRow) -> bool:
    return run.status == "failed" and records.get(tx, f"retried:{run.id}", "") is not None


def transfer(tx: Transaction, owner: str, to: str) -> list[str]:
    """Change who owns these conversations. Their events still say whom each turn acted for."""
    query = (
        "SELECT DISTINCT conversation FROM runs WHERE principal = ? AND conversation IS NOT NULL"
    )
    ids = sorted(id for (id,) in tx.rows(query, [owner]))
    for id in ids:
        tx.lock(f"conversation:{id}")
        tx.execute(
            "UPDATE runs SET principal = ? WHERE conversation = ? AND principal = ?",
            [to, id, owner],
        )
        tx.execute(
            "UPDATE runs SET principal = ? WHERE principal = ? "
            "AND root IN (SELECT id FROM runs WHERE conversation = ?)",
            [to, owner, id],
        )
    return ids


# Lines


def note_line(tx: Transaction, conversation: str, id: str | None, line: TakenLine) -> None:
    """These records hold only ids, and belong to no run, so a line counts once after erasure too."""
    for key in filter(None, (id, _LATEST)):
        records.put_for_no_run(tx, f"lines:{conversation}", key, line)


def taken_line(tx: Transaction, conversation: str, id: str = _LATEST) -> TakenLine | None:
    data = records.get(tx, f"lines:{conversation}", id)
    return None if data is None else TakenLine(*data)


def note_shown(tx: Transaction, run_id: str, question_id: str) -> None:
    """For a caller whose replies do not name the question that they are for."""
    if not get_run(tx, run_id, lock=True).ending:
        records.put(tx, run_id, f"shown:{run_id}", question_id, True)


def was_shown(tx: Transaction, run_id: str, question_id: str) -> bool:
    return records.get(tx, f"shown:{run_id}", question_id) is not None


def has_reply(tx: Transaction, run_id: str, reply_id: str) -> bool:
    """Whether a reply with this id has closed any question of a run or its descendants."""
    run = get_run(tx, run_id)
    return any(
        isinstance(event, QuestionClosed) and event.reply_id == reply_id
        for member in [run, *descendants(tx, run)]
        for event in read_question_events(tx, member.number)
    )


def is_being_read(tx: Transaction, line: TakenLine) -> bool:
    """Whether the line's step has yet to act on it, and some worker is there to do so."""
    asker = get_run(tx, line.asker)
    if asker.ending or asker.problem:
        return False
    later = read_events(tx, asker.number, line.seq)
    if any(isinstance(event, StepEvent) and event.step == line.step for event in later):
        return False
    return bool(tx.rows("SELECT 1 FROM workers WHERE expires >= ? LIMIT 1", [tx.now]))


def join_queue(tx: Transaction, conversation: str, key: str, seconds: float) -> None:
    """Note a line that waits for the one before it to be read."""
    records.put_for_no_run(tx, f"queued lines:{conversation}", key, tx.now + seconds)


def leave_queue(tx: Transaction, conversation: str, key: str) -> None:
    records.remove(tx, f"queued lines:{conversation}", key)


# Messages that arrive in the middle of a turn


class LaterMessages(NamedTuple):
    # Whether there is one that no model has read.
    unseen: bool = False
    # Whether a worker is dealing with one right now.
    under_way: bool = False
    # Whether the turn of one has called this step off.
    withdrawn: bool = False


def later_messages(tx: Transaction, run: RunRow, step: str) -> LaterMessages:
    """What the person has said since the message that a step of this run is acting on."""
    root = get_run(tx, run.root)
    if root.conversation is None or root.kind != "agent":
        return LaterMessages()
    query = "WHERE conversation = ? AND number > ? AND ending IS NULL AND kind = 'agent'"
    queued = records.in_scope(tx, f"queued lines:{root.conversation}")
    unseen, under_way = False, any(line.data > tx.now for line in queued)
    for later in select_runs(tx, query, [root.conversation, root.number]):
        asker, asking_step = read_start(tx, later).aside_of or ("", "")
        if asker == run.id and f"{asking_step}.".startswith(f"{step}."):
            # It came with the answer that this very call was waiting for.
            continue
        under_way |= later.worker is not None and later.due == 0
        unseen |= not any(isinstance(e, ModelReplied) for e in read_events(tx, later.number))
    marks = [(run.id, step), *((id, WHOLE_RUN) for id in [run.id, *run.ancestors[1:]])]
    withdrawn = any(records.get(tx, f"withdrawn:{id}", key) is not None for id, key in marks)
    return LaterMessages(unseen, under_way, withdrawn)


def mark_withdrawn(tx: Transaction, run_id: str, step: str) -> None:
    records.put(tx, run_id, f"withdrawn:{run_id}", step, True)


def recipient(tx: Transaction, run_id: str, topic: str) -> str:
    """The run that a message is for. An agent takes none itself, so it goes to a waiting child."""
    run = get_run(tx, run_id)
    if run.kind == "workflow" or run.ending:
        return run.id
    waiting = [
        child.id
        for child in descendants(tx, run)
        if not child.ending and child.kind == "workflow" and _waits_for(tx, child, topic)
    ]
    if len(waiting) == 1:
        return waiting[0]
    if waiting:
        raise Conflict(
            f"{len(waiting)} workflows under run {run.id} wait for {topic!r}, so the message was "
            f"not sent. Send it to one of them: {', '.join(waiting)}."
        )
    raise Conflict(
        f"Run {run.id} is not a workflow, and none under it waits for {topic!r}, so the message "
        "was not sent. Send it to the workflow's own run, which keeps it until it is wanted."
    )


def _waits_for(tx: Transaction, run: RunRow, topic: str) -> bool:
    steps = step_records(read_events(tx, run.number)).values()
    return any(s.kind == "receive" and s.name == topic and not s.outcome for s in steps)
