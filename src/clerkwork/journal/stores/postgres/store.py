"""The journal in PostgreSQL, for workers on many machines."""

import asyncio
import functools
import hashlib
import itertools
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import psycopg
from psycopg import errors
from psycopg_pool import ConnectionPool

from clerkwork.errors import JournalError, JournalUnavailable, UsageError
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
from clerkwork.journal.queries.leases import Append, Appended
from clerkwork.journal.stores import lock_files
from clerkwork.journal.stores.migrating import check_format, migrate_from
from clerkwork.journal.stores.postgres.address import Address
from clerkwork.journal.stores.postgres.fast_append import FastAppend, lone_append
from clerkwork.journal.stores.postgres.notify import Notifier

P = ParamSpec("P")
R = TypeVar("R")

TIMEOUT = 30.0
CONNECTIONS = 4
# The server ends the transaction of a frozen process, which would otherwise keep its locks.
_FROZEN_AFTER = "10s"
_ROWS_A_STATEMENT = 200


@functools.lru_cache(2048)
def _numbered(sql: str) -> bytes:
    counter = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(counter)}", sql).encode()


def _in_pages(sql: str, rows: Sequence[Sequence[Any]]) -> Iterator[tuple[str, list[Any]]]:
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        yield as_one_insert(sql, rows[start : start + _ROWS_A_STATEMENT])


class _Transaction(Transaction):
    for_update = " FOR UPDATE"
    for_share = " FOR KEY SHARE"
    skip_locked = " FOR UPDATE SKIP LOCKED"

    def __init__(self, cursor: psycopg.RawCursor[Any], now: float, sealer: Sealer) -> None:
        super().__init__(now, sealer)
        self._cursor = cursor

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self.execute(sql, parameters)
        return self._cursor.fetchall()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        try:
            return self._cursor.execute(_numbered(sql), parameters).rowcount
        except (psycopg.DataError, UnicodeEncodeError):
            raise UsageError(NOT_TEXT) from None

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if " VALUES " not in sql and len(rows) > 1:
            self._cursor.executemany(_numbered(sql), rows)
            return
        for statement, parameters in _in_pages(sql, rows):
            self.execute(statement, parameters)

    def insert_new(self, sql: str, rows: list[tuple[Any, ...]]) -> dict[str, int]:
        numbers: dict[str, int] = {}
        for insert, values in _in_pages(sql, rows):
            numbers |= self.rows(
                f"{insert} ON CONFLICT (id) DO NOTHING RETURNING id, number", values
            )
        return numbers

    def continue_numbering(self, table: str) -> None:
        self.rows(
            f"SELECT setval(pg_get_serial_sequence('{table}', 'number'), max(number)) FROM {table}"
        )

    def lock(self, name: str) -> None:
        self.rows(
            "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ?, 0))", [name]
        )


class Postgres(Database):
    """Every setting is local to its transaction, so a transaction pooler can stand in between."""

    def __init__(self, url: str) -> None:
        super().__init__(Sealer(None))
        self._address = address = Address(url)
        self._offset = 0.0
        self.clock = lambda: time.time() + self._offset
        self._closing = False
        self._writer = threading.local()
        self._threads = ThreadPoolExecutor(CONNECTIONS, "clerkwork-journal")
        self._pool = ConnectionPool(
            address.conninfo,
            kwargs={"autocommit": True, "prepare_threshold": None if address.pooled else 1},
            min_size=1,
            max_size=CONNECTIONS + 1,
            timeout=2,
            open=False,
        )
        self._local = (
            f"SET LOCAL search_path = {address.schema}; "
            # A server that is set to round floats would fail every event's checksum.
            "SET LOCAL extra_float_digits = 3; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{_FROZEN_AFTER}'"
        )
        self._notifier = Notifier(self, address)
        self._fast_append = FastAppend(address)

    async def open(self, *, migrate: bool, create: bool) -> None:
        await self.loop.run_in_executor(self._threads, self._prepare, migrate, create)
        self._pool.open()
        self._notifier.start()

    def _prepare(self, migrate: bool, create: bool) -> None:
        schema = self._address.schema
        try:
            with psycopg.connect(self._address.conninfo, prepare_threshold=None) as connection:
                # Workers that start together queue here, and only the first finds work to do.
                connection.execute(
                    "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [schema]
                )
                connection.execute(f"SET LOCAL search_path = {schema}")
                found, where = self._format(connection), f"{self._address.shown}?schema={schema}"
                check_format(found, where, migrate=migrate, create=create)
                if found < FORMAT:
                    self._migrate(connection, found)
                connection.execute("DELETE FROM receipts WHERE at < now() - interval '7 days'")
        except psycopg.Error as error:
            raise self._explained(error) from None

    def _migrate(self, connection: psycopg.Connection[Any], found: int) -> None:
        def has_died(worker: str) -> bool:
            return lock_files.is_abandoned(self.lock_file(worker))

        if connection.execute("SELECT current_schema()").fetchall()[0][0] is None:
            connection.execute(f"CREATE SCHEMA {self._address.schema}")
        cursor = psycopg.RawCursor(connection)
        cursor.execute(f"{self._local}; SELECT date_part('epoch', clock_timestamp())")
        tx = _Transaction(cursor, cursor.set_result(-1).fetchall()[0][0], self.sealer)
        migrate_from(tx, found, "postgres", has_died)
        tx.execute(f"COMMENT ON TABLE events IS 'Clerkwork format {FORMAT}'")

    def _format(self, connection: psycopg.Connection[Any]) -> int:
        notes = connection.execute(
            "SELECT obj_description(oid, 'pg_class') FROM pg_class "
            "WHERE relnamespace = to_regnamespace(current_schema()) AND relkind = 'r'"
        ).fetchall()
        for (note,) in notes:
            if found := re.fullmatch(r"Clerkwork format ([0-9]+)", note or ""):
                return int(found[1])
        if notes:
            raise JournalError(
                f"The schema {self._address.schema} holds another program's tables, and has not "
                "been changed. Choose another with `?schema=NAME` in the URL."
            )
        return 0

    def _explained(self, error: psycopg.Error) -> JournalError:
        cause = self._address.without_password(" ".join(str(error).splitlines()[:1]))
        return (JournalUnavailable if _may_pass(error) else JournalError)(
            f"The journal {self._address.shown} cannot be used: {cause}. Check the server and URL."
        )

    def _retrying(self, attempt: Callable[[psycopg.RawCursor[Any]], R]) -> R:
        """Ride out a restart, a dropped connection or a deadlock."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                with self._pool.connection() as connection:
                    return attempt(psycopg.RawCursor(connection))
            except (psycopg.OperationalError, errors.IdleInTransactionSessionTimeout) as error:
                if self._closing or time.monotonic() > deadline or not _may_pass(error):
                    raise self._explained(error) from None
                time.sleep(0.05)
            except psycopg.Error as error:
                raise self._explained(error) from None

    def _begin(self, cursor: psycopg.RawCursor[Any], mode: str, first: str) -> Transaction:
        """Open a transaction and learn the server's time, in one round trip."""
        sent = time.time()
        cursor.execute(f"BEGIN {mode}; {self._local}; {first}", prepare=False)
        now = cursor.set_result(-1).fetchall()[0][0]
        # After a slow reply the server's time is already stale.
        if (received := time.time()) - sent < 0.05:
            self._offset = now - (sent + received) / 2
        return _Transaction(cursor, self.clock(), self.sealer)

    async def read(
        self, query: Callable[Concatenate[Transaction, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        def attempt(cursor: psycopg.RawCursor[Any]) -> R:
            mode = "ISOLATION LEVEL REPEATABLE READ READ ONLY"
            tx = self._begin(cursor, mode, "SELECT date_part('epoch', clock_timestamp())")
            return query(tx, *args, **kwargs)

        return await self.loop.run_in_executor(self._threads, self._retrying, attempt)

    def write_blocking(self, operation: Callable[[Transaction], R]) -> R:
        return self._transact(operation)[1]

    def _transact(self, work: Callable[[Transaction], R]) -> tuple[Transaction, R]:
        writer = self._writer.__dict__.setdefault("id", os.urandom(8).hex())

        def attempt(cursor: psycopg.RawCursor[Any]) -> tuple[Transaction, R]:
            number = time.monotonic_ns()
            tx = self._begin(cursor, "ISOLATION LEVEL READ COMMITTED", _receipt(writer, number))
            result = work(tx)
            try:
                cursor.connection.commit()
            except psycopg.Error:
                if not self._held(writer, number):
                    raise
            return tx, result

        return self._retrying(attempt)

    def _held(self, writer: str, number: int) -> bool:
        """Whether a commit whose reply was lost took effect. To guess would lose or repeat it."""

        def attempt(cursor: psycopg.RawCursor[Any]) -> bool:
            # Writing the row waits for the old transaction, if the server is still at it.
            cursor.execute(
                f"BEGIN; {self._local}; INSERT INTO receipts VALUES ('{writer}', 0, now()) "
                "ON CONFLICT (writer) DO UPDATE SET at = now() RETURNING number",
                prepare=False,
            )
            return bool(cursor.set_result(-1).fetchall()[0][0] == number)

        while True:
            try:
                return self._retrying(attempt)
            except JournalUnavailable:
                if self._closing:
                    raise
                time.sleep(0.5)

    def _commit(self, group: Group) -> None:
        if append := lone_append(group):
            self._fast_task = self.loop.create_task(self._commit_fast(group, append))
        else:
            self._commit_in_thread(group)

    async def _commit_fast(self, group: Group, append: Append) -> None:
        if await self._fast_append.write(append):
            changes = Changes(touched={append.run.root})
            self._committed(group, changes, [[Appended(append.seen + len(append.entries), [])]])
        else:
            self._commit_in_thread(group)

    def _commit_in_thread(self, group: Group) -> None:
        def commit() -> None:
            try:
                tx, results = self._transact(lambda tx: perform(tx, group))
            except Exception as error:
                self.loop.call_soon_threadsafe(self._failed, group, error)
            else:
                self.loop.call_soon_threadsafe(self._committed, group, tx, results)

        self._threads.submit(commit)

    def _committed(self, group: Group, changes: Changes, results: list[Sequence[Any]]) -> None:
        self._notifier.tell(changes.touched, work=changes.made_work)
        super()._committed(group, changes, results)

    def broadcast(self, topic: str, message: Any) -> None:
        super().broadcast(topic, message)
        self._notifier.pass_on(topic, message)

    def lock_file(self, worker: str) -> Path:
        journal = hashlib.sha256(self._address.shown.encode()).hexdigest()[:8]
        return Path(tempfile.gettempdir()) / f"clerkwork-{journal}-worker-{worker}"

    async def close(self) -> None:
        self._closing = True
        while self._group or self._committing:
            await asyncio.sleep(0.001)
        with suppress(psycopg.Error):
            await self._notifier.stop()
        await self._fast_append.close()
        self._threads.shutdown()
        self._pool.close()


def _may_pass(error: psycopg.Error) -> bool:
    """Lost connections, rollbacks, a lack of resources, a shutdown, a standby: not our request."""
    return not error.sqlstate or error.sqlstate.startswith(
        ("08", "25", "40", "53", "55", "57", "58")
    )


def _receipt(writer: str, number: int) -> str:
    return (
        f"INSERT INTO receipts VALUES ('{writer}', {number}, now()) ON CONFLICT (writer) DO UPDATE "
        "SET number = excluded.number, at = now() RETURNING date_part('epoch', clock_timestamp())"
    )
