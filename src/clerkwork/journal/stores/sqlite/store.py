"""The journal in one SQLite file, in WAL mode with a full sync at each commit."""

import asyncio
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from clerkwork.errors import ClerkworkError, JournalError, JournalUnavailable, UsageError
from clerkwork.journal.database import (
    FORMAT,
    NOT_TEXT,
    Changes,
    Database,
    Group,
    Transaction,
    as_one_insert,
    perform,
)
from clerkwork.journal.privacy.sealing import Sealer
from clerkwork.journal.queries.settings import PURGE_PENDING, SCRUB_PENDING, flag
from clerkwork.journal.stores import lock_files
from clerkwork.journal.stores.migrating import check_format, migrate_from
from clerkwork.journal.stores.sqlite import files

P = ParamSpec("P")
R = TypeVar("R")

APPLICATION_ID = int.from_bytes(b"CLRK")
LOCK_TIMEOUT = 30.0
# A disk that syncs faster than this costs less than the hop to a thread and back.
QUICK_COMMIT = 0.002
# For pages of 4096 bytes. The row's other columns may add up to 490 bytes.
_LOCAL_BYTES, _OVERFLOW_BYTES, _LATE_IN_PAGE = 489, 4092, 3600
_ROWS_A_STATEMENT = 25
_UNFLAG = "DELETE FROM settings WHERE key = ? AND value = ?"
FASTEST_POLL, SLOWEST_POLL = 0.002, 0.1


class _Transaction(Transaction):
    def __init__(self, connection: sqlite3.Connection, now: float, sealer: Sealer) -> None:
        super().__init__(now, sealer)
        self._connection = connection

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except UnicodeEncodeError:
            raise UsageError(NOT_TEXT) from None
        except sqlite3.OperationalError as error:
            if not (str(error).startswith("Could not decode") and sql.startswith("SELECT")):
                raise
        # A damaged byte must fail its own event's checksum, and not the whole query.
        self._connection.text_factory = lambda stored: stored.decode(errors="replace")
        try:
            return self._connection.execute(sql, parameters).fetchall()
        finally:
            self._connection.text_factory = str

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        return self._connection.execute(sql, parameters).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows, done = list(rows), 0
        # Only whole pages, so that few statements have to be prepared.
        while len(rows) - done >= _ROWS_A_STATEMENT and " VALUES " in sql:
            self._connection.execute(*as_one_insert(sql, rows[done : done + _ROWS_A_STATEMENT]))
            done += _ROWS_A_STATEMENT
        self._connection.executemany(sql, rows[done:])

    def insert_new(self, sql: str, rows: list[tuple[Any, ...]]) -> dict[str, int]:
        cursor, numbers = self._connection.cursor(), {}
        sql += " ON CONFLICT (id) DO NOTHING"
        try:
            for row in rows:
                if cursor.execute(sql, row).rowcount:
                    numbers[row[0]] = cursor.lastrowid or 0
        except UnicodeEncodeError:
            raise UsageError(NOT_TEXT) from None
        return numbers

    def erasable(self, json: str, followed_by: int = 0) -> str:
        """Push the JSON out to overflow pages with leading spaces.

        When SQLite rebalances a b-tree it leaves stray copies of rows that `secure_delete` never
        sees. Overflow pages are not moved, and are zeroed when freed. A row whose size ends late
        in a page keeps only its first `_LOCAL_BYTES` in the tree (file format, section 1.6).
        """
        size = len(json.encode()) + followed_by
        return " " * (_LOCAL_BYTES + (_LATE_IN_PAGE - size) % _OVERFLOW_BYTES) + json


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class SQLite(Database):
    def __init__(self, path: Path, *, migrate: bool = True, create: bool = True) -> None:
        self.path = path = path.absolute()
        super().__init__(Sealer(path.with_name(f"{path.name}.key")))
        self._write_lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "clerkwork-journal")
        self._commit_seconds = 0.0
        self._data_version = 0
        self._unscrubbed = False
        self._scrubbing: asyncio.Task[None] | None = None
        try:
            files.find_or_create(path, create=create)
            self._writer = self._connect(timeout=0)
        except (OSError, sqlite3.Error) as error:
            raise self._explained(error) from None
        try:
            self._retrying(lambda: self._prepare(migrate, create))
        except ClerkworkError:
            self._writer.close()
            raise
        self._reader = self._connect(timeout=LOCK_TIMEOUT)
        self._poll(FASTEST_POLL)

    def _connect(self, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=timeout, isolation_level=None, check_same_thread=False
        )

    def _prepare(self, migrate: bool, create: bool) -> None:
        execute = self._writer.execute
        check_format(found := self._format(), str(self.path), migrate=migrate, create=create)
        execute("PRAGMA page_size = 4096")
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        execute("PRAGMA fullfsync = ON")
        # A short WAL is soon reused, and syncing blocks that exist costs half of growing the file.
        execute("PRAGMA wal_autocheckpoint = 200")
        execute("PRAGMA secure_delete = ON")
        execute("PRAGMA temp_store = MEMORY")
        if found < FORMAT:
            self._transact(self._migrate)
        files.mark_created(self.path)
        try:
            self._purge()
        except JournalUnavailable as error:
            logging.getLogger("clerkwork").warning("%s", error)
        if self._pending(SCRUB_PENDING):
            self._start_scrubbing()

    def _migrate(self, tx: Transaction) -> None:
        def has_died(worker: str) -> bool:
            # Every worker of a file is on this machine.
            lock_file = self.lock_file(worker)
            return not lock_file.exists() or lock_files.is_abandoned(lock_file)

        # Another process may have come first.
        if (found := self._format()) < FORMAT:
            migrate_from(tx, found, "sqlite", has_died)
            tx.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            tx.execute(f"PRAGMA user_version = {FORMAT}")

    def _pending(self, key: str) -> list[tuple[str, str]]:
        return self._writer.execute(
            "SELECT key, value FROM settings WHERE key = ?", [key]
        ).fetchall()

    def _format(self) -> int:
        application, version, tables = self._writer.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (application or version or tables):
            raise JournalError(
                f"{self.path} is another program's database, not a Clerkwork journal, and has not "
                "been changed. Choose another path or, if this was your journal, restore a backup."
            )
        return int(version)

    def _explained(self, error: Exception) -> JournalError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        fix = {
            sqlite3.SQLITE_NOTADB: "If it was your journal, restore it from a backup, since a new "
            "one would repeat its runs. If it is not a Clerkwork journal, choose another path.",
            sqlite3.SQLITE_FULL: "Free some space; nothing acknowledged is lost.",
            sqlite3.SQLITE_BUSY: "Close the program that holds it, then try again.",
            sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
        }.get(code, "Check that the file and its folder can be written, or choose another path.")
        cause = error.strerror if isinstance(error, OSError) else error
        kind = JournalError if code == sqlite3.SQLITE_CORRUPT else JournalUnavailable
        return kind(f"The journal {self.path} cannot be used: {cause}. {fix}")

    def _retrying(self, work: Callable[[], R], timeout: float = LOCK_TIMEOUT) -> R:
        """Retry while another process holds the lock. SQLite's own waits are too coarse."""
        deadline, pause = time.monotonic() + timeout, 0.0001
        while True:
            try:
                with self._write_lock:
                    return work()
            except sqlite3.Error as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise self._explained(error) from None
            time.sleep(pause)
            pause = min(pause * 1.5, 0.01)

    def _transact(self, work: Callable[[Transaction], R]) -> tuple[Transaction, R]:
        with self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            tx = _Transaction(self._writer, self.clock(), self.sealer)
            result = work(tx)
            began = time.perf_counter()
            # Unlike the connection's own commit, this statement is prepared only once.
            self._writer.execute("COMMIT")
        self._commit_seconds += (time.perf_counter() - began - self._commit_seconds) / 16
        return tx, result

    def _scrub(self) -> None:
        """Move erased pages into the file and empty the WAL, which still holds the old bytes."""
        execute = self._writer.execute
        pending = self._pending(SCRUB_PENDING)
        if execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
            busy = sqlite3.OperationalError("a reader keeps erased data in the WAL")
            busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise busy
        self._writer.executemany(_UNFLAG, pending)

    def _purge(self) -> None:
        def leave_only_the_scrub(tx: Transaction) -> None:
            tx.execute_many(_UNFLAG, pending)
            flag(tx, SCRUB_PENDING)

        if not (pending := self._pending(PURGE_PENDING)):
            return
        # The copy that VACUUM works in must not have to fit in memory.
        self._writer.execute("PRAGMA temp_store = FILE")
        try:
            self._writer.execute("VACUUM")
            self._transact(leave_only_the_scrub)
        except sqlite3.Error as error:
            if _is_busy(error):
                raise
            # Give back the room that the attempt took.
            with suppress(sqlite3.Error):
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            raise JournalUnavailable(
                f"Erased data is gone from every query, but traces of it are still in {self.path}, "
                f"which could not be rewritten: {error}. Free twice the file's size; the next "
                "process to open the journal then removes them."
            ) from None
        finally:
            self._writer.execute("PRAGMA temp_store = MEMORY")

    async def purge(self) -> None:
        await self.loop.run_in_executor(self._thread, self._retrying, self._purge)
        self._start_scrubbing()
        await self.wait_until_erased()

    async def read(
        self, query: Callable[Concatenate[Transaction, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        # Without this, a caller that polls in a loop would starve the worker.
        await asyncio.sleep(0)
        try:
            with self._reader:
                self._reader.execute("BEGIN")
                return query(_Transaction(self._reader, self.clock(), self.sealer), *args, **kwargs)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def write_blocking(self, operation: Callable[[Transaction], R]) -> R:
        return self._retrying(lambda: self._transact(operation))[1]

    def _commit(self, group: Group) -> None:
        done = None
        if self._commit_seconds < QUICK_COMMIT and self._write_lock.acquire(blocking=False):
            try:
                done = self._transact(lambda tx: perform(tx, group))
            except Exception:  # noqa: S110 - the thread tries again, and reports what it finds
                pass
            finally:
                self._write_lock.release()
        if done:
            self._committed(group, *done)
        else:
            self._thread.submit(self._commit_in_thread, group)

    def _commit_in_thread(self, group: Group) -> None:
        try:
            tx, results = self._retrying(lambda: self._transact(lambda tx: perform(tx, group)))
        except Exception as error:
            self.loop.call_soon_threadsafe(self._failed, group, error)
        else:
            self.loop.call_soon_threadsafe(self._committed, group, tx, results)

    def _committed(self, group: Group, changes: Changes, results: list[Sequence[Any]]) -> None:
        if changes.erased:
            self._start_scrubbing()
        super()._committed(group, changes, results)

    def _start_scrubbing(self) -> None:
        self._unscrubbed = True
        if not self._scrubbing or self._scrubbing.done():
            self._scrubbing = self.loop.create_task(self._keep_scrubbing())

    async def _keep_scrubbing(self) -> None:
        """A reader in another program can hold this up for long, and must not hold up commits."""
        pause = FASTEST_POLL
        while self._unscrubbed:
            self._unscrubbed = False
            try:
                await self.loop.run_in_executor(self._thread, self._retrying, self._scrub, 0)
            except JournalError:
                self._unscrubbed = True
                await asyncio.sleep(pause := min(pause * 1.5, 1.0))

    async def wait_until_erased(self) -> None:
        if self._scrubbing and not self._scrubbing.done():
            await asyncio.wait([self._scrubbing])

    def _poll(self, pause: float) -> None:
        """SQLite cannot notify. `data_version` moves when another connection commits."""
        pause = min(pause * 1.5, SLOWEST_POLL)
        if self._write_lock.acquire(blocking=False):
            try:
                version = self._writer.execute("PRAGMA data_version").fetchall()[0][0]
            except sqlite3.Error:
                version = self._data_version
            finally:
                self._write_lock.release()
            if version != self._data_version:
                self._data_version, pause = version, FASTEST_POLL
                self.changed_elsewhere()
        self._poller: asyncio.TimerHandle = self.loop.call_later(pause, self._poll, pause)

    def lock_file(self, worker: str) -> Path:
        return Path(f"{self.path}-worker-{worker}")

    async def check_storage(self) -> list[str]:
        found = await self.read(lambda tx: tx.rows("PRAGMA integrity_check(10)"))
        return [f"SQLite finds the file damaged: {text}" for (text,) in found if text != "ok"]

    async def close(self) -> None:
        while self._group or self._committing:
            await asyncio.sleep(0.001)
        if self._scrubbing:
            # What is left stays flagged, for whoever opens the journal next.
            await asyncio.wait([self._scrubbing], timeout=2)
            self._scrubbing.cancel()
        self._poller.cancel()
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
