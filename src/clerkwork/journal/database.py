"""What every store offers: reads, writes that share commits, and word of changes."""

import asyncio
import functools
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from clerkwork.errors import ClerkworkError, JournalUnavailable
from clerkwork.journal.privacy.sealing import Sealer

FORMAT = 2
NOT_TEXT = "A value holds a NUL, or a byte that is not valid text. Remove it."

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class Changes:
    """The roots of the run trees that a commit changed, and whether it left a worker something."""

    def __init__(self, touched: set[str]) -> None:
        self.touched = touched
        self.made_work = False
        self.erased = False


class Transaction(Changes, ABC):
    """One database transaction. SQL uses `?` for parameters."""

    # Appended to a SELECT whose rows are about to change, or to be claimed.
    for_update = ""
    for_share = ""
    skip_locked = ""

    def __init__(self, now: float, sealer: Sealer) -> None:
        super().__init__(set())
        self.now = now
        self.sealer = sealer

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement and return how many rows it changed."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def insert_new(self, sql: str, rows: list[tuple[Any, ...]]) -> dict[str, int]:
        """Insert rows that begin with their `id`, unless it is taken. Gives each new one's `number`."""

    def lock(self, name: str) -> None:
        """Wait for other transactions that have locked this name."""

    def continue_numbering(self, table: str) -> None:
        """After rows were inserted with their numbers, give new rows higher ones."""

    def erasable(self, json: str, followed_by: int = 0) -> str:
        """JSON in the form that lets this store erase it without a trace."""
        return json

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None


def slots(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values)) or "NULL"


def as_one_insert(sql: str, rows: Sequence[Sequence[Any]]) -> tuple[str, list[Any]]:
    """An INSERT of one row as a statement for all of these, with its parameters."""
    head, inserts, values = sql.partition(" VALUES ")
    return head + inserts + ",".join([values] * len(rows)), list(chain.from_iterable(rows))


# Does the same work for many items, and returns a result or an exception for each.
BulkOperation: TypeAlias = Callable[[Transaction, list[Any]], Sequence[Any]]
Group: TypeAlias = dict[BulkOperation, list[tuple[Any, Callable[[Any], None]]]]


def _one_by_one(tx: Transaction, operations: list[Callable[[Transaction], Any]]) -> list[Any]:
    results = []
    for operation in operations:
        tx.execute("SAVEPOINT operation")
        try:
            results.append(operation(tx))
        except ClerkworkError as refusal:
            tx.execute("ROLLBACK TO operation")
            results.append(refusal)
        tx.execute("RELEASE operation")
    return results


def settle(future: asyncio.Future[R], outcome: R | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def perform(tx: Transaction, group: Group) -> list[Sequence[Any]]:
    return [operation(tx, [item for item, _ in items]) for operation, items in group.items()]


class Database(ABC):
    """Writes that arrive in one turn of the event loop, or during a commit, share the next one."""

    def __init__(self, sealer: Sealer) -> None:
        self.sealer = sealer
        self.clock: Callable[[], float] = time.time
        self.loop = asyncio.get_running_loop()
        self.on_work: Callable[[], None] = lambda: None
        self._group: Group = {}
        self._alone: deque[Group] = deque()
        self._committing = False
        self._commit_is_coming = False
        self._watchers: dict[str, set[Callable[[], None]]] = defaultdict(set)
        self._listeners: dict[str, set[Callable[[Any], None]]] = defaultdict(set)

    @abstractmethod
    async def read(
        self, query: Callable[Concatenate[Transaction, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Run a query on one snapshot."""

    @abstractmethod
    def write_blocking(self, operation: Callable[[Transaction], R]) -> R:
        """Commit one operation from a thread other than the event loop's."""

    @abstractmethod
    def _commit(self, group: Group) -> None:
        """Perform a group in one transaction, then call `_committed` or `_failed` on the loop."""

    @abstractmethod
    def lock_file(self, worker: str) -> Path:
        """Where a worker on this machine keeps the lock that shows it to be alive."""

    @abstractmethod
    async def close(self) -> None: ...

    async def wait_until_erased(self) -> None:  # noqa: B027 - not every store can
        """Wait until the bytes of what has been erased so far have left the disk."""

    async def purge(self) -> None:  # noqa: B027 - not every store can
        """Drop the last traces of erased data that was not stored as `erasable`."""

    async def check_storage(self) -> list[str]:
        """What the store itself finds wrong with its files, if it can look."""
        return []

    def submit(self, operation: BulkOperation, item: Any, done: Callable[[Any], None]) -> None:
        """Queue a write. `done` gets its result once it is durable, or else an exception."""
        if not (self._commit_is_coming or self._group or self._committing):
            self.loop.call_soon(self.commit_queued)
        self._group.setdefault(operation, []).append((item, done))

    async def write_bulk(
        self, operation: Callable[[Transaction, list[T]], Sequence[R | Exception]], item: T
    ) -> R:
        future: asyncio.Future[R] = self.loop.create_future()
        self.submit(operation, item, functools.partial(settle, future))
        return await future

    async def write(
        self, operation: Callable[Concatenate[Transaction, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Commit an operation. If it raises a `ClerkworkError`, its own writes are undone."""
        result: R = await self.write_bulk(_one_by_one, lambda tx: operation(tx, *args, **kwargs))
        return result

    async def write_pages(self, page: Callable[[Transaction, int], tuple[int, int]]) -> int:
        """Commit page after page, so that other writers never wait long, and add up their counts.

        `page` gets where the last one ended, and gives where it did, or 0 at the end, and its count.
        """
        after, total = await self.write(page, 0)
        while after:
            after, count = await self.write(page, after)
            total += count
        return total

    def commit_after(self, work: Callable[[], None]) -> None:
        """Commit what `work` queues as soon as it returns. Call it outside any task."""
        self._commit_is_coming = True
        try:
            work()
        finally:
            self._commit_is_coming = False
            self.commit_queued()

    def commit_queued(self) -> None:
        """Commit what is queued now, unless a commit is under way. Call it outside any task."""
        if self._group and not self._committing:
            self._start_commit()

    def _start_commit(self) -> None:
        if self._alone:
            group = self._alone.popleft()
        else:
            group, self._group = self._group, {}
        self._committing = True
        self._commit(group)

    def _committed(self, group: Group, changes: Changes, results: list[Sequence[Any]]) -> None:
        self._hand_back(group, results)
        for root in self._watchers.keys() & changes.touched:
            self.changed(root)
        if changes.made_work:
            self.on_work()

    def _failed(self, group: Group, error: Exception) -> None:
        singles: list[Group] = [{op: [item]} for op, items in group.items() for item in items]
        if len(singles) > 1 and not isinstance(error, JournalUnavailable):
            # One of them is at fault, and the others must not fail with it.
            self._alone += singles
            self._start_commit()
        else:
            self._hand_back(group, [[error] * len(items) for items in group.values()])

    def _hand_back(self, group: Group, results: list[Sequence[Any]]) -> None:
        self._committing = bool(self._alone)
        if self._group or self._alone:
            self.loop.call_soon(self._start_commit if self._alone else self.commit_queued)
        for items, outcomes in zip(group.values(), results, strict=True):
            for (_, done), outcome in zip(items, outcomes, strict=True):
                done(outcome)

    def changed(self, root: str) -> None:
        for wake in self._watchers.get(root, ()):
            wake()

    def changed_elsewhere(self) -> None:
        """Another process wrote something, or time moved: everyone looks again."""
        for root in self._watchers:
            self.changed(root)
        self.on_work()

    def watching(self, root: str, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """Call `wake` whenever the run tree under `root` may have changed."""
        return _Membership(self._watchers, root, wake)

    def broadcast(self, topic: str, message: Any) -> None:
        """Pass a small JSON message to current listeners. It is never stored."""
        for listener in self._listeners.get(topic, ()):
            listener(message)

    def listening(
        self, topic: str, listener: Callable[[Any], None]
    ) -> AbstractContextManager[None]:
        return _Membership(self._listeners, topic, listener)


class _Membership:
    def __init__(self, groups: dict[str, set[Any]], key: str, member: object) -> None:
        self._groups, self._key, self._member = groups, key, member

    def __enter__(self) -> None:
        self._groups[self._key].add(self._member)

    def __exit__(self, *error: object) -> None:
        (group := self._groups[self._key]).discard(self._member)
        if not group:
            del self._groups[self._key]
