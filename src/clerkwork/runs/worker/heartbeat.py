"""How a worker shows that it is alive, and finds out that another is not."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from clerkwork.errors import JournalError
from clerkwork.journal.database import Database
from clerkwork.journal.queries import leases
from clerkwork.journal.stores import lock_files


class Heartbeat:
    """A lease in the journal, for other machines, and a file lock, for this one.

    The lock vanishes with the process, so a neighbour need not wait for the lease to run out.
    """

    def __init__(self, database: Database, lease: float, on_dismissed: Callable[[], None]) -> None:
        self.id = os.urandom(8).hex()
        self._database = database
        self._lease = lease
        self._on_dismissed = on_dismissed
        self._leaving = threading.Event()

    async def enter(self) -> None:
        self._lock_file = lock_files.lock(self._database.lock_file(self.id))
        try:
            await self._database.write(leases.register, self.id, self._lease)
        except BaseException:
            self._release_lock()
            raise
        self._steady_since = self._renewed = time.monotonic()
        # A thread, so that a function which blocks the event loop does not cost the lease.
        self._thread = threading.Thread(target=self._renew, name="clerkwork-lease", daemon=True)
        self._thread.start()

    def _renew(self) -> None:
        while not self._leaving.wait(self._lease / 4):
            try:
                if not self._database.write_blocking(
                    lambda tx: leases.renew(tx, self.id, self._lease)
                ):
                    self._database.loop.call_soon_threadsafe(self._on_dismissed)
                    return
                now = time.monotonic()
                if now - self._renewed > self._lease / 2:
                    self._steady_since = now
                self._renewed = now
            except JournalError as error:
                logging.getLogger("clerkwork").warning("The lease was not renewed. %s", error)
            except RuntimeError:
                return

    async def leave(self) -> None:
        self._leaving.set()
        try:
            # If this fails, the others dismiss the worker once its lock is gone.
            with suppress(JournalError):
                await self._database.write(leases.dismiss, self.id)
        finally:
            self._release_lock()

    def _release_lock(self) -> None:
        self._lock_file.close()
        self._database.lock_file(self.id).unlink(missing_ok=True)

    @property
    def _is_steady(self) -> bool:
        """After an outage every lease has run out, and the others get time to renew theirs."""
        now = time.monotonic()
        return now - self._renewed < self._lease / 2 <= now - self._steady_since

    async def dismiss_dead_workers(self) -> None:
        for worker, expired in (await self._database.read(leases.workers)).items():
            lock_file = self._database.lock_file(worker)
            if worker == self.id or not worker.isalnum():
                continue
            if lock_files.is_abandoned(lock_file):
                await self._database.write(leases.dismiss, worker)
                lock_file.unlink(missing_ok=True)
            elif expired and self._is_steady:
                await self._database.write(leases.dismiss, worker, if_expired=True)
