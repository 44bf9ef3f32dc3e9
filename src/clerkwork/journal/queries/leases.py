"""Which worker holds which run, and the fenced writes of the one that does."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.encoding import StoredEvent
from clerkwork.journal.events import ENDINGS
from clerkwork.journal.queries import lifecycle, permits
from clerkwork.journal.queries.lifecycle import NewRun
from clerkwork.journal.queries.tables import (
    RunRow,
    insert_events,
    placed,
    read_entries,
    select_runs,
)

# A run in a conversation waits for those before it, unless they wait for a person, or for a
# workflow that sleeps while nothing else in their tree has work.
# One that holds a permit goes regardless, since an earlier one may be queued for it.
ITS_TURN = """(problem IS NULL OR stalled != id) AND (conversation IS NULL
    OR EXISTS (SELECT 1 FROM permits WHERE permits.run = runs.id AND granted = 1) OR NOT EXISTS (
    SELECT 1 FROM runs AS earlier WHERE earlier.conversation = runs.conversation
    AND earlier.number < runs.number AND earlier.ending IS NULL AND earlier.status != 'waiting'
    AND NOT (earlier.kind = 'workflow' AND earlier.status = 'sleeping') AND (earlier.due IS NOT NULL
    AND earlier.due = 0
    OR EXISTS (SELECT 1 FROM runs AS member WHERE member.root = earlier.id AND member.due = 0)
    OR NOT EXISTS (SELECT 1 FROM runs AS member WHERE member.root = earlier.id
        AND member.status = 'sleeping' AND member.kind = 'workflow'))))"""


class WaitState(NamedTuple):
    """A run has nothing to do until `due`, or until mail comes."""

    phase: str
    due: float | None
    release: bool


@dataclass(slots=True)
class Append:
    """What a worker writes to one run in one commit. `seen` is the last event that it knows."""

    run: RunRow
    seen: int
    entries: list[StoredEvent]
    effects: list[Callable[[Transaction], object]]
    wait_state: WaitState | None = None
    # An earlier try at these entries was cut off, and may have committed.
    maybe_written: bool = False

    @property
    def ends(self) -> bool:
        return bool(self.entries) and self.entries[-1].type in ENDINGS


@dataclass(slots=True)
class Appended:
    """`mail` came since `seen`; if there is any, the run was not put to rest."""

    seen: int
    mail: list[tuple[int, StoredEvent]]


def append_all(tx: Transaction, appends: list[Append]) -> list[Appended | None]:
    """Write each append, or give None for it if its worker no longer holds the run."""
    if tx.for_update and any(append.run.lineage for append in appends):
        roots = list({append.run.root for append in appends})
        tx.rows(
            f"SELECT 1 FROM runs WHERE id IN ({slots(roots)}) ORDER BY number{tx.for_update}", roots
        )
    held = _holders(tx, appends)
    results: list[Appended | None] = []
    accepted: list[tuple[Append, Appended]] = []
    rows: list[tuple[Any, ...]] = []
    for append in appends:
        run = append.run
        worker, last_mail = held[run.number]
        if worker != run.worker:
            results.append(None)
            continue
        result, entries = Appended(append.seen, []), append.entries
        if append.maybe_written and _is_written(tx, append):
            result.seen, entries = result.seen + len(entries), []
        if last_mail > result.seen:
            _take_mail(tx, run, result)
        rows += placed(tx, run, result.seen + 1, entries)
        result.seen += len(entries)
        results.append(result)
        accepted.append((append, result))
        tx.touched.add(run.root)
    insert_events(tx, rows)
    _follow_up(tx, accepted)
    return results


def create_and_append_all(
    tx: Transaction, pending: list[tuple[NewRun, Append]]
) -> list[tuple[RunRow | Exception, Appended | None]]:
    """Create runs and write their first steps, if the worker that brings them may hold them."""
    rows = lifecycle.create_all(tx, [new for new, _ in pending])
    held = {}
    for index, (row, (_, append)) in enumerate(zip(rows, pending, strict=True)):
        if isinstance(row, RunRow) and row.worker:
            held[index] = Append(
                row, append.seen, append.entries, append.effects, append.wait_state
            )
    results = dict(zip(held, append_all(tx, list(held.values())), strict=True))
    return [(row, results.get(index)) for index, row in enumerate(rows)]


def _holders(tx: Transaction, appends: list[Append]) -> dict[int, tuple[str | None, int]]:
    numbers = [append.run.number for append in appends]
    query = f"SELECT number, worker, mail FROM runs WHERE number IN ({slots(numbers)})"
    return {row[0]: row[1:] for row in tx.rows(f"{query} ORDER BY number{tx.for_update}", numbers)}


def _is_written(tx: Transaction, append: Append) -> bool:
    following = append.seen + 1
    stored = read_entries(tx, append.run.number, append.seen, following)
    return stored == [(following, append.entries[0])]


def _take_mail(tx: Transaction, run: RunRow, result: Appended) -> None:
    if mail := read_entries(tx, run.number, result.seen):
        result.mail += mail
        result.seen = mail[-1][0]


def _follow_up(tx: Transaction, accepted: list[tuple[Append, Appended]]) -> None:
    """Effects and endings can mail any run here, and a run with unread mail must not rest."""
    effects, endings = [], []
    for append, result in accepted:
        effects += append.effects
        if append.ends:
            endings.append((append.run, result.seen, append.entries[-1]))
    for effect in effects:
        effect(tx)
    if endings:
        lifecycle.end_all(tx, endings)
    for append, result in accepted:
        if append.wait_state:
            if effects or endings:
                _take_mail(tx, append.run, result)
            if not result.mail:
                _set_waiting(tx, append.run, append.wait_state, result.seen)


def _set_waiting(tx: Transaction, run: RunRow, wait_state: WaitState, reached: int) -> None:
    tx.execute(
        "UPDATE runs SET phase = ?, due = ?, worker = ?, updated = ?, reached = ? "
        "WHERE number = ? AND ending IS NULL",
        [
            wait_state.phase,
            wait_state.due,
            None if wait_state.release else run.worker,
            tx.now,
            reached,
            run.number,
        ],
    )
    tx.made_work |= wait_state.due is not None or run.conversation is not None or bool(run.lineage)


class Scope(NamedTuple):
    """What a worker may take: runs whose code it has and, if `trees` is set, only under those."""

    names: Sequence[str]
    trees: Sequence[str] | None = None

    def condition(self) -> tuple[str, list[Any]]:
        sql = f"needs IN ({slots(self.names)})"
        if self.trees is None:
            return sql, [*self.names]
        sql += f" AND (id IN ({slots(self.trees)}) OR root IN ({slots(self.trees)}))"
        return sql, [*self.names, *self.trees, *self.trees]


def _priorities(tx: Transaction) -> list[int]:
    """Each priority in the queue, highest first, at one index probe each."""
    query = (
        "SELECT priority FROM runs WHERE worker IS NULL AND due IS NOT NULL AND priority < ? "
        "ORDER BY priority DESC LIMIT 1"
    )
    found = [2**31 - 1]
    while (priority := tx.value(query, [found[-1]])) is not None:
        found.append(priority)
    return found[1:]


def next_due(tx: Transaction, scope: Scope) -> float | None:
    """When the first run that this worker could claim has work."""
    condition, parameters = scope.condition()
    query = (
        "SELECT due FROM runs WHERE worker IS NULL AND due IS NOT NULL AND priority = ? "
        f"AND {condition} AND {ITS_TURN} ORDER BY due LIMIT 1"
    )
    times = [tx.value(query, [priority, *parameters]) for priority in _priorities(tx)]
    return min((time for time in times if time is not None), default=None)


def claim(tx: Transaction, worker: str, scope: Scope, limit: int) -> list[RunRow]:
    if not tx.rows(f"SELECT 1 FROM workers WHERE id = ?{tx.for_share}", [worker]):
        return []
    condition, parameters = scope.condition()
    runs: list[RunRow] = []
    # Timers and deadlines that are due go before new work, which a backlog would put ahead for ever.
    for priority, after in itertools.product(_priorities(tx), (0, -1)):
        runs += select_runs(
            tx,
            "WHERE worker IS NULL AND due IS NOT NULL AND priority = ? AND due > ? AND due <= ? "
            f"AND {condition} AND {ITS_TURN} ORDER BY due, number LIMIT ?{tx.skip_locked}",
            [priority, after, 0 if after else tx.now, *parameters, limit - len(runs)],
        )
    tx.execute_many(
        "UPDATE runs SET worker = ?, phase = 'running', due = 0 WHERE number = ?",
        [(worker, run.number) for run in runs],
    )
    return [run._replace(worker=worker) for run in runs]


def held_by(tx: Transaction, worker: str) -> dict[int, int]:
    """The last mail of each run that the worker holds, by the run's number."""
    return dict(tx.rows("SELECT number, mail FROM runs WHERE worker = ?", [worker]))


def stall(tx: Transaction, run: RunRow, problem: str) -> None:
    """Put a run aside, whole, until a worker starts with other code or another key."""
    query = "UPDATE runs SET worker = NULL, due = NULL WHERE number = ? AND worker = ?"
    if tx.execute(query, [run.number, run.worker]):
        ids = [*run.ancestors, run.id]
        tx.execute(
            f"UPDATE runs SET problem = ?, stalled = ? WHERE id IN ({slots(ids)}) AND ending IS NULL",
            [problem, run.id, *ids],
        )
        tx.touched.add(run.root)
        permits.step_aside(tx, run.id)


def revive(tx: Transaction, scope: Scope) -> None:
    """Give stalled runs another try."""
    condition, parameters = scope.condition()
    query = f"UPDATE runs SET problem = NULL, due = 0 WHERE problem IS NOT NULL AND {condition}"
    _revive(tx, query, parameters)


def _revive(tx: Transaction, update: str, parameters: list[Any]) -> None:
    for (run_id,) in tx.rows(f"{update} RETURNING id", parameters):
        tx.made_work = True
        permits.rejoin(tx, run_id)


def stalled_runs(tx: Transaction, scope: Scope) -> set[str]:
    condition, parameters = scope.condition()
    query = f"SELECT id FROM runs WHERE problem IS NOT NULL AND stalled = id AND {condition}"
    return {run_id for (run_id,) in tx.rows(query, parameters)}


def revive_one(tx: Transaction, run_id: str) -> None:
    query = "UPDATE runs SET problem = NULL, due = 0 WHERE problem IS NOT NULL AND stalled = ?"
    _revive(tx, query, [run_id])


def register(tx: Transaction, worker: str, lease: float) -> None:
    tx.execute("INSERT INTO workers VALUES (?, ?)", [worker, tx.now + lease])


def renew(tx: Transaction, worker: str, lease: float) -> bool:
    """Extend the lease on all of a worker's runs. False if it has been dismissed."""
    return tx.execute("UPDATE workers SET expires = ? WHERE id = ?", [tx.now + lease, worker]) > 0


def workers(tx: Transaction) -> dict[str, bool]:
    """Whether each worker's lease has run out."""
    return {id: expires < tx.now for id, expires in tx.rows("SELECT id, expires FROM workers")}


def dismiss(tx: Transaction, worker: str, *, if_expired: bool = False) -> None:
    """Release a worker's runs to the others. Whatever it writes from now on is refused."""
    condition, parameters = ("AND expires < ?", [tx.now]) if if_expired else ("", [])
    if tx.execute(f"DELETE FROM workers WHERE id = ? {condition}", [worker, *parameters]):
        tx.execute("UPDATE runs SET worker = NULL WHERE worker = ?", [worker])
        permits.release_left(tx, worker)
        tx.made_work = True
