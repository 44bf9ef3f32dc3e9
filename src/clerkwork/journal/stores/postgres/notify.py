"""Word of changes between processes: LISTEN and NOTIFY, with polling as the safety net.

News is sent after the commit and in batches. A NOTIFY inside each transaction would make all
commits on the server take turns.
"""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psycopg
from pydantic_core import from_json

from clerkwork.journal.database import Database
from clerkwork.journal.encoding import dumps
from clerkwork.journal.stores.postgres.address import Address

POLL_ALONE, POLL_AS_NET = 0.1, 2.0
_GATHERING_TIME = 0.02
# PostgreSQL takes payloads under 8000 bytes.
_ROOTS_A_NOTICE, _PIECE = 100, 1500


class Notifier:
    def __init__(self, database: Database, address: Address) -> None:
        self._database = database
        self._address = address
        self._me = os.urandom(4).hex()
        self._roots: set[str] = set()
        self._work = False
        self._messages: list[tuple[str, Any]] = []
        self._pending = asyncio.Event()
        self._partial: dict[str, str] = {}
        self._connection: psycopg.Connection[Any] | None = None
        self._listening = False

    def start(self) -> None:
        jobs = [self._poll] if self._address.pooled else [self._poll, self._listen, self._send]
        self._tasks = [asyncio.create_task(job()) for job in jobs]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        try:
            await asyncio.to_thread(self._notify, self._payloads())
        finally:
            if self._connection:
                self._connection.close()

    def tell(self, roots: Iterable[str], *, work: bool) -> None:
        if not self._address.pooled and (roots or work):
            self._roots.update(roots)
            self._work |= work
            self._pending.set()

    def pass_on(self, topic: str, message: Any) -> None:
        if not self._address.pooled:
            self._messages.append((topic, message))
            self._pending.set()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_AS_NET if self._listening else POLL_ALONE)
            self._database.changed_elsewhere()

    async def _send(self) -> None:
        while await self._pending.wait():
            self._pending.clear()
            # Lost news costs a poll's delay, and no more.
            with suppress(psycopg.Error):
                await asyncio.to_thread(self._notify, self._payloads())
            await asyncio.sleep(_GATHERING_TIME)

    def _payloads(self) -> list[str]:
        """Messages go first, so that a reply's last words come before word that it has ended."""
        text = dumps(self._messages) if self._messages else ""
        notices: list[dict[str, Any]] = [
            {"text": text[start : start + _PIECE], "at": start, "of": len(text)}
            for start in range(0, len(text), _PIECE)
        ]
        if self._roots or self._work:
            roots = list(self._roots) if len(self._roots) <= _ROOTS_A_NOTICE else None
            notices.append({"roots": roots, "work": self._work})
        self._roots, self._work, self._messages = set(), False, []
        return [dumps(notice | {"from": self._me}) for notice in notices]

    def _notify(self, payloads: list[str]) -> None:
        if not payloads:
            return
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(self._address.conninfo, autocommit=True)
            self._connection.execute("SET synchronous_commit = off")
        self._connection.execute(
            "SELECT pg_notify(%s, payload) FROM unnest(%s::text[]) AS payload",
            [self._address.schema, payloads],
        )

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                opening = psycopg.AsyncConnection.connect(self._address.conninfo, autocommit=True)
                async with await opening as connection:
                    await connection.execute(f"LISTEN {self._address.schema}")
                    self._listening = True
                    self._database.changed_elsewhere()
                    async for notice in connection.notifies():
                        # Anyone on the server can send to the channel.
                        with suppress(ValueError, LookupError, TypeError):
                            self._hear(from_json(notice.payload))
            self._listening = False
            await asyncio.sleep(0.5)

    def _hear(self, notice: dict[str, Any]) -> None:
        database, sender = self._database, notice["from"]
        if sender == self._me:
            return
        if "text" in notice:
            text = self._partial.pop(sender, "") + notice["text"]
            if len(text) < notice["of"]:
                self._partial[sender] = text
                return
            for topic, message in from_json(text):
                Database.broadcast(database, topic, message)
        elif notice["roots"] is None:
            database.changed_elsewhere()
        else:
            for root in notice["roots"]:
                database.changed(root)
            if notice["work"] or notice["roots"]:
                database.on_work()
