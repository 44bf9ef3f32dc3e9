"""Rows of the `runs`, `events` and `attributes` tables."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from clerkwork.errors import NotFound
from clerkwork.journal.checksums import checksum, checksum_as_read
from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.encoding import DAMAGED, MISSING, StoredEvent, damaged, decode, encode
from clerkwork.journal.events import Event, RunEnded, RunStarted, StepFailed
from clerkwork.journal.privacy import keys
from clerkwork.journal.privacy.sealing import sealed_with
from clerkwork.journal.queries import secret_events

LAST_SEQ = 2**32 - 1
_PLAIN_COLUMNS = 5

E = TypeVar("E", bound=Event)


class RunRow(NamedTuple):
    number: int
    id: str
    name: str
    kind: str
    needs: str
    lineage: str
    principal: str | None
    conversation: str | None
    priority: int
    created: float
    updated: float
    transient: int
    status: str = "running"
    problem: str | None = None
    worker: str | None = None
    due: float | None = 0
    ending: int | None = None
    erased: str | None = None

    @property
    def ancestors(self) -> list[str]:
        return self.lineage.split()

    @property
    def parent(self) -> str | None:
        return self.lineage.rpartition(" ")[2] or None

    @property
    def root(self) -> str:
        return self.lineage.partition(" ")[0] or self.id


RUN_COLUMNS = ", ".join(f"runs.{column}" for column in RunRow._fields)


def select_runs(tx: Transaction, rest: str, parameters: Sequence[Any] = ()) -> list[RunRow]:
    return list(map(RunRow._make, tx.rows(f"SELECT {RUN_COLUMNS} FROM runs {rest}", parameters)))


def get_run(tx: Transaction, run_id: str, *, lock: bool = False) -> RunRow:
    """With `lock`, its root is locked first, so that writers to one tree cannot deadlock."""
    if lock and tx.for_update:
        root = "SELECT coalesce(root, id) FROM runs WHERE id = ?"
        tx.rows(f"SELECT 1 FROM runs WHERE id = ({root}){tx.for_update}", [run_id])
    if isinstance(run_id, str) and run_id.isascii() and run_id.isprintable():
        for run in select_runs(tx, f"WHERE id = ?{tx.for_update if lock else ''}", [run_id]):
            return run
    raise NotFound(f"There is no run {run_id!r:.80} in this journal. `clerkwork runs` lists them.")


def descendants(tx: Transaction, run: RunRow) -> list[RunRow]:
    family = select_runs(tx, "WHERE root = ? ORDER BY number", [run.root])
    return [other for other in family if run.id in other.ancestors]


def position(number: int, seq: int) -> int:
    return number << 32 | seq


def placed(
    tx: Transaction, run: RunRow, first: int, entries: list[StoredEvent]
) -> list[tuple[Any, ...]]:
    """Rows for `insert_events`, numbered from `first`."""
    if run.transient:
        entries = [e._replace(data=tx.erasable(e.data, len(e.sealed or b""))) for e in entries]
    rows, place = [], position(run.number, first)
    for type, at, data, sealed in entries:
        row = (place, type, at, data, checksum(place, type, at, data, sealed))
        # Python's sqlite3 takes as long to bind one None as all the other columns.
        rows.append((*row, sealed) if sealed else row)
        place += 1
    return rows


def insert_events(tx: Transaction, rows: list[tuple[Any, ...]]) -> None:
    insert = "INSERT INTO events (position, type, at, data, checksum, sealed) VALUES "
    plain = [row for row in rows if len(row) == _PLAIN_COLUMNS]
    tx.execute_many(insert + "(?, ?, ?, ?, ?, NULL)", plain)
    if len(plain) < len(rows):
        sealed = [row for row in rows if len(row) > _PLAIN_COLUMNS]
        tx.execute_many(insert + "(?, ?, ?, ?, ?, ?)", sealed)
        for key in {sealed_with(row[-1]) for row in sealed}:
            keys.mark_used(tx, key)
        secret_events.add(tx, [row[0] for row in sealed])


def read_entries(
    tx: Transaction, number: int, after: int = 0, until: int = LAST_SEQ
) -> list[tuple[int, StoredEvent]]:
    return list(each_entry(tx, number, after, until))


def each_entry(
    tx: Transaction, number: int, after: int = 0, until: int = LAST_SEQ
) -> Iterator[tuple[int, StoredEvent]]:
    """Events with their numbers. `DAMAGED` stands for a bad row, and `MISSING` begins a gap."""
    # Before the events are read, since more may be written meanwhile.
    last = last_seq(tx, number) if until == LAST_SEQ else 0
    for seq, entry in _checked(tx, "", number, after, until):
        if seq != after + 1:
            yield from _gap(tx, number, after + 1)
        yield seq, entry
        after = seq
    if after < until and after < (last or last_seq(tx, number)):
        yield from _gap(tx, number, after + 1)


def _gap(tx: Transaction, number: int, seq: int) -> list[tuple[int, StoredEvent]]:
    """An erased run has nothing left to miss."""
    is_erased = tx.value("SELECT erased FROM runs WHERE number = ?", [number])
    return [] if is_erased else [(seq, MISSING)]


def _checked(
    tx: Transaction, condition: str, number: int, after: int, until: int, *parameters: Any
) -> Iterator[tuple[int, StoredEvent]]:
    rows = tx.rows(
        "SELECT position, type, at, data, sealed, checksum FROM events "
        f"WHERE position > ? AND position <= ? {condition} ORDER BY position",
        [position(number, after), position(number, until), *parameters],
    )
    for place, type, at, data, sealed, stored in rows:
        is_whole = checksum_as_read(place, type, at, data, sealed) == stored
        yield place & LAST_SEQ, StoredEvent(type, at, data, sealed) if is_whole else DAMAGED


def read_events(
    tx: Transaction, number: int, after: int = 0, until: int = LAST_SEQ, *, unseal: bool = False
) -> list[Event]:
    sealer = tx.sealer if unseal else None
    return [decode(seq, entry, sealer) for seq, entry in each_entry(tx, number, after, until)]


def read_start(tx: Transaction, run: RunRow, *, unseal: bool = False) -> RunStarted:
    return _read_one(tx, run, 1, RunStarted, unseal)


def read_ending(tx: Transaction, run: RunRow, *, unseal: bool = False) -> RunEnded | None:
    return _read_one(tx, run, run.ending, RunEnded, unseal) if run.ending else None


def _read_one(tx: Transaction, run: RunRow, seq: int, cls: type[E], unseal: bool) -> E:
    for event in read_events(tx, run.number, seq - 1, seq, unseal=unseal):
        if isinstance(event, cls):
            return event
    raise damaged(seq, MISSING)


def read_question_events(tx: Transaction, number: int) -> list[Event]:
    """With what each reply was read to mean."""
    condition = "AND (type LIKE ? OR type = 'reading.checked')"
    entries = _checked(tx, condition, number, 0, LAST_SEQ, "question.%")
    return [decode(seq, entry) for seq, entry in entries]


def read_step_failures(tx: Transaction, number: int, after: int) -> list[Event]:
    entries = _checked(tx, "AND type = ?", number, after, LAST_SEQ, StepFailed.type)
    return [decode(seq, entry) for seq, entry in entries]


def latest_of(tx: Transaction, number: int, *types: str, until: int = LAST_SEQ) -> int:
    """The `seq` of a run's last event whose type is LIKE one of these, or 0."""
    place: int | None = tx.value(
        "SELECT position FROM events WHERE position BETWEEN ? AND ? "
        f"AND ({' OR '.join(['type LIKE ?'] * len(types))}) ORDER BY position DESC LIMIT 1",
        [position(number, 0), position(number, until), *types],
    )
    return (place or 0) & LAST_SEQ


def last_seq(tx: Transaction, number: int) -> int:
    """The number of the run's last event, even if that has gone missing."""
    stored, *known = tx.rows(
        "SELECT (SELECT max(position) FROM events WHERE position BETWEEN ? AND ?), "
        "reached, mail, coalesce(ending, 0) FROM runs WHERE number = ?",
        [position(number, 0), position(number, LAST_SEQ), number],
    )[0]
    last: int = max((stored or 0) & LAST_SEQ, *known)
    return last


def post(tx: Transaction, run: RunRow, *events: Event | StoredEvent, wake: bool = True) -> int:
    """Append events from outside the run, and give the last one's number. Lock `run` first."""
    entries = [encode(e, tx.now, tx.sealer) if isinstance(e, Event) else e for e in events]
    before = last_seq(tx, run.number)
    insert_events(tx, placed(tx, run, before + 1, entries))
    seq = before + len(entries)
    waking = ", phase = 'running', due = 0" if wake else ""
    tx.execute(
        f"UPDATE runs SET mail = ?, updated = ?{waking} WHERE number = ?", [seq, tx.now, run.number]
    )
    tx.touched.add(run.root)
    tx.made_work |= wake
    return seq


def escaped(text: str) -> str:
    """An attribute may hold NUL, which PostgreSQL's text cannot."""
    return text.replace("\1", "\1\2").replace("\0", "\1\1")


def _unescaped(text: str) -> str:
    return re.sub("\1(.)", lambda match: chr(ord(match[1]) - 1), text) if "\1" in text else text


def read_attributes(tx: Transaction, numbers: Sequence[int]) -> dict[int, dict[str, str]]:
    found: dict[int, dict[str, str]] = {number: {} for number in numbers}
    for start in range(0, len(numbers), 500):
        page = numbers[start : start + 500]
        query = f"SELECT run, key, value FROM attributes WHERE run IN ({slots(page)})"
        for number, key, value in tx.rows(query, page):
            found[number][_unescaped(key)] = _unescaped(value)
    return found
