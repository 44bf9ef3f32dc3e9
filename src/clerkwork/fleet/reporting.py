"""Send snapshots in such a way that no hub, absent or slow, can hold up a run."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from clerkwork.errors import ClerkworkError
from clerkwork.fleet.collecting import SnapshotCollector
from clerkwork.fleet.errors import HubError
from clerkwork.fleet.settings import TOKEN_VARIABLE, Settings, checked_token
from clerkwork.fleet.snapshot import Snapshot
from clerkwork.journal.database import Database

# How long leaving waits to tell the hub how things ended, unless the hub is known to be away.
FINAL_REPORT_TIMEOUT = 1.0

_log = logging.getLogger("clerkwork")


class Reporter:
    def __init__(self, database: Database, settings: Settings, token: str | None) -> None:
        self._settings = settings
        self._token = token
        self._collector = SnapshotCollector(database, settings, token)
        self._trouble = ""

    async def report(self) -> Snapshot:
        hub, token = self._settings.required_hub(), checked_token(self._token, TOKEN_VARIABLE)
        snapshot = await self._collector.snapshot()
        sent: Future[None] = Future()
        sent.set_running_or_notify_cancel()

        def send() -> None:
            try:
                # Imported here, with its certificates, to keep that off the event loop as well.
                from clerkwork.fleet import client

                client.send(hub, token, snapshot)
                sent.set_result(None)
            except Exception as error:
                sent.set_exception(error)

        # A daemon, because the process would wait at exit for a thread from an executor.
        threading.Thread(target=send, name="clerkwork-fleet", daemon=True).start()
        await asyncio.wrap_future(sent)
        return snapshot

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_reporting())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            if not self._trouble:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._report_quietly(), FINAL_REPORT_TIMEOUT)

    async def _keep_reporting(self) -> None:
        while True:
            await self._report_quietly()
            await asyncio.sleep(self._settings.interval)

    async def _report_quietly(self) -> None:
        trouble = ""
        try:
            await self.report()
        except HubError as error:
            # Workers that share a journal overtake each other, and the hub keeps the newest.
            trouble = "" if error.status == HTTPStatus.CONFLICT else str(error)
        except ClerkworkError as error:
            trouble = str(error)
        except Exception as error:
            trouble = f"{type(error).__name__}: {error}"
        if trouble and trouble != self._trouble:
            _log.warning("The fleet was not told of this machine. %s", trouble)
        self._trouble = trouble
