"""Carry a run's new events to the journal, and its mail back."""

import logging
from collections.abc import Callable
from typing import Protocol

from clerkwork.journal import leases
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Entry
from clerkwork.journal.leases import Append, Appended, Rest
from clerkwork.journal.tables import RunRow

LONGEST_RETRY_PAUSE = 5.0


class Listener(Protocol):
    def committed(self, append: Append, result: Appended) -> None: ...
    def lost(self) -> None: ...


class Recorder:
    """One commit is under way at a time. Whatever is recorded meanwhile goes with the next."""

    def __init__(self, database: Database, row: RunRow, seen: int, listener: Listener) -> None:
        self._database = database
        self._row = row
        self._listener: Listener | None = listener
        self.seen = seen
        self.entries: list[Entry] = []
        self.effects: list[Callable[[Transaction], object]] = []
        self.afterwards: list[Callable[[], None]] = []
        self.busy = False
        self.failures = 0

    def close(self) -> None:
        self._listener = None

    def flush(self, rest: Rest | None = None) -> None:
        append = Append(self._row, self.seen, self.entries, self.effects, rest)
        afterwards = self.afterwards
        self.entries, self.effects, self.afterwards = [], [], []
        self.busy = True
        self._submit(append, afterwards)

    def _submit(self, append: Append, afterwards: list[Callable[[], None]]) -> None:
        def done(result: Appended | Exception | None) -> None:
            if self._listener is None:
                return
            if isinstance(result, Exception):
                self._try_again(result, append, afterwards)
                return
            self.busy, self.failures = False, 0
            if result is None:
                self._listener.lost()
                return
            self.seen = result.seen
            for then in afterwards:
                then()
            self._listener.committed(append, result)

        self._database.submit(leases.append_all, append, done)

    def _try_again(self, error: Exception, append: Append, then: list[Callable[[], None]]) -> None:
        """The result of a call that really happened is in here, so it is never given up."""
        if not self.failures:
            logging.getLogger("clerkwork").error("Run %s is held up. %s", self._row.id, error)
        self.failures += 1
        pause = min(0.05 * 2 ** min(self.failures, 10), LONGEST_RETRY_PAUSE)
        self._database.loop.call_later(pause, self._submit, append, then)
