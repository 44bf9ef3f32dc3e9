"""Which worker holds which run, and the fenced writes of the one that does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clerkwork.journal import lifecycle
from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.events import ENDINGS, Entry
from clerkwork.journal.tables import RunRow, insert_events, position, read_entries, select_runs

# A run in a conversation waits for those before it, unless they are waiting for a person.
_ITS_TURN = """(conversation IS NULL OR NOT EXISTS (
    SELECT 1 FROM runs AS earlier WHERE earlier.conversation = runs.conversation
    AND earlier.number < runs.number AND earlier.ending IS NULL AND earlier.status != 'waiting'))"""


class Rest(NamedTuple):
    """A run has nothing to do until `due`, or until mail comes."""

    phase: str
    due: float | None
    release: bool


@dataclass(slots=True)
class Append:
    """What a worker writes to one run in one commit. `seen` is the last event that it knows."""

    run: RunRow
    seen: int
    entries: list[Entry]
    effects: list[Callable[[Transaction], object]]
    rest: Rest | None = None


class Appended(NamedTuple):
    """`mail` came since `seen`; if there is any, the run was not put to rest."""

    seen: int
    mail: Sequence[tuple[int, Entry]]


def append_all(tx: Transaction, appends: list[Append]) -> list[Appended | None]:
    """Write each append, or give None for it if its worker no longer holds the run."""
    numbers = [append.run.number for append in appends]
    query = f"SELECT number, worker, mail FROM runs WHERE number IN ({slots(numbers)})"
    held = {row[0]: row for row in tx.rows(f"{query} ORDER BY number{tx.for_update}", numbers)}
    results: list[Appended | None] = []
    rows: list[tuple[Any, ...]] = []
    for append in appends:
        number, worker, last_mail = held[append.run.number]
        if worker != append.run.worker:
            results.append(None)
            continue
        seq = append.seen
        mail = read_entries(tx, number, seq) if last_mail > seq else ()
        place = position(number, max(seq, last_mail))
        for entry in append.entries:
            place += 1
            rows.append((place, *entry))
        results.append(Appended(max(seq, last_mail) + len(append.entries), mail))
        tx.touched.add(append.run.root)
    insert_events(tx, rows)
    # Resting comes first, so that mail from an ending below wakes the run again.
    for append, result in zip(appends, results, strict=True):
        if result:
            for effect in append.effects:
                effect(tx)
            if append.rest and not result.mail:
                _rest(tx, append.run, append.rest)
    for append, result in zip(appends, results, strict=True):
        if result and append.entries and append.entries[-1].type in ENDINGS:
            lifecycle.end(tx, append.run, result.seen, append.entries[-1])
    return results


def _rest(tx: Transaction, run: RunRow, rest: Rest) -> None:
    tx.execute(
        "UPDATE runs SET phase = ?, due = ?, worker = ?, updated = ? WHERE number = ?",
        [rest.phase, rest.due, None if rest.release else run.worker, tx.now, run.number],
    )
    tx.made_work |= rest.due is not None or run.conversation is not None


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
        f"AND {condition} AND {_ITS_TURN} ORDER BY due LIMIT 1"
    )
    times = [tx.value(query, [priority, *parameters]) for priority in _priorities(tx)]
    return min((time for time in times if time is not None), default=None)


def claim(tx: Transaction, worker: str, scope: Scope, limit: int) -> list[RunRow]:
    if not tx.rows(f"SELECT 1 FROM workers WHERE id = ?{tx.for_update}", [worker]):
        return []
    condition, parameters = scope.condition()
    runs: list[RunRow] = []
    for priority in _priorities(tx):
        runs += select_runs(
            tx,
            "WHERE worker IS NULL AND due IS NOT NULL AND priority = ? AND due <= ? "
            f"AND {condition} AND {_ITS_TURN} ORDER BY due LIMIT ?{tx.skip_locked}",
            [priority, tx.now, *parameters, limit - len(runs)],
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
            f"UPDATE runs SET problem = ? WHERE id IN ({slots(ids)}) AND ending IS NULL",
            [problem, *ids],
        )
        tx.touched.add(run.root)


def revive(tx: Transaction, scope: Scope) -> None:
    """Give stalled runs another try."""
    condition, parameters = scope.condition()
    query = f"UPDATE runs SET problem = NULL, due = 0 WHERE problem IS NOT NULL AND {condition}"
    tx.made_work |= tx.execute(query, parameters) > 0


def enlist(tx: Transaction, worker: str, lease: float) -> None:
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
        tx.made_work = True
