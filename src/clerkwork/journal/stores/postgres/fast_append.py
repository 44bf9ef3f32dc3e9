"""One step of one run in one round trip. Everything else takes the general path."""

import functools
from contextlib import suppress
from typing import Any

import psycopg

from clerkwork.journal.checksums import checksum
from clerkwork.journal.database import Group
from clerkwork.journal.queries.leases import Append, append_all
from clerkwork.journal.queries.tables import position
from clerkwork.journal.stores.postgres.address import Address

_MOST_EVENTS = 4


def lone_append(group: Group) -> Append | None:
    """The group's only write, if it is nothing but a few events."""
    if len(group) != 1 or len(items := group.get(append_all, [])) != 1:
        return None
    append: Append = items[0][0]
    plain = not (append.effects or append.wait_state or append.ends or append.maybe_written)
    few = 0 < len(append.entries) <= _MOST_EVENTS
    return append if plain and few and not any(entry.sealed for entry in append.entries) else None


@functools.cache
def _statement(schema: str, events: int) -> bytes:
    rows = (
        f"(${n}::bigint, ${n + 1}, ${n + 2}::float8, ${n + 3}, NULL::bytea, ${n + 4}::bigint)"
        for n in range(4, 4 + 5 * events, 5)
    )
    return (
        f"INSERT INTO {schema}.events SELECT * FROM (VALUES {', '.join(rows)}) AS new WHERE EXISTS "
        f"(SELECT 1 FROM {schema}.runs WHERE number = $1 AND worker = $2 AND mail <= $3 FOR UPDATE)"
    ).encode()


class FastAppend:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._cursor: psycopg.AsyncRawCursor[Any] | None = None

    async def write(self, append: Append) -> bool:
        """False if the run has mail or another holder, or the connection failed."""
        run = append.run
        parameters: list[Any] = [run.number, run.worker, append.seen]
        for place, entry in enumerate(append.entries, position(run.number, append.seen + 1)):
            parameters += (place, entry.type, entry.at, entry.data, checksum(place, *entry))
        try:
            cursor = self._cursor or await self._connect()
            await cursor.execute(_statement(self._address.schema, len(append.entries)), parameters)
        except psycopg.Error:
            append.maybe_written = True
            await self.close()
            return False
        return cursor.rowcount > 0

    async def _connect(self) -> psycopg.AsyncRawCursor[Any]:
        threshold = None if self._address.pooled else 0
        connection = await psycopg.AsyncConnection.connect(
            self._address.conninfo, autocommit=True, prepare_threshold=threshold
        )
        self._cursor = psycopg.AsyncRawCursor(connection)
        return self._cursor

    async def close(self) -> None:
        if cursor := self._cursor:
            self._cursor = None
            with suppress(psycopg.Error):
                await cursor.connection.close()
