"""Carry a run's new events to the journal, and its mail back."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from clerkwork.errors import SealError
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import StoredEvent, encode
from clerkwork.journal.events import Event
from clerkwork.journal.privacy.sealing import Discarder
from clerkwork.journal.queries import leases
from clerkwork.journal.queries.leases import Append, Appended, WaitState
from clerkwork.journal.queries.lifecycle import NewRun
from clerkwork.journal.queries.tables import RunRow
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import secrets_in

LONGEST_RETRY_PAUSE = 5.0

E = TypeVar("E", bound=Event)


class CommitListener(Protocol):
    row: RunRow

    def mail_came(self, mail: list[tuple[int, StoredEvent]]) -> None: ...
    def committed(self, append: Append, result: Appended) -> None: ...
    def lost(self) -> None: ...


class PendingCreate(NamedTuple):
    """A run that is not in the journal yet. Its first steps go in the commit that creates it."""

    new: NewRun
    created: Callable[[RunRow | Exception], None]


class EventWriter:
    """One commit is under way at a time. Whatever is recorded meanwhile goes with the next."""

    def __init__(self, database: Database, seen: int, listener: CommitListener) -> None:
        self._database = database
        self._listener: CommitListener | None = listener
        self.pending_create: PendingCreate | None = None
        self.seen = seen
        self.entries: list[StoredEvent] = []
        self.effects: list[Callable[[Transaction], object]] = []
        self.afterwards: list[Callable[[], None]] = []
        self._after_this: list[Callable[[], None]] = []
        self.busy = False
        self.failures = 0

    @property
    def has_work(self) -> bool:
        return bool(self.entries or self.effects or self.afterwards)

    def close(self) -> None:
        self._listener = None

    def add(self, event: E, secrets: KnownSecrets) -> E:
        """Queue an event. A secret that is new in it is wrapped wherever else it quotes that."""
        sealer = self._database.sealer
        event.at = at = self._database.clock()
        try:
            entry = encode(event, at, sealer)
        except SealError:
            if not sealer.is_keyless or any(secrets_in(event.data)):
                raise
            # Nobody declared a secret, so the run goes on with the value for as long as it is held.
            entry = encode(event, at, Discarder(None))
        if entry.sealed and secrets.learn(event.data):
            event = _with_quotes_wrapped(event, secrets)
            entry = encode(event, at, sealer)
        self.entries.append(entry)
        return event

    def flush(self, row: RunRow, wait_state: WaitState | None) -> None:
        self._append = Append(row, self.seen, self.entries, self.effects, wait_state)
        self._after_this = self.afterwards
        self.entries, self.effects, self.afterwards = [], [], []
        self.busy = True
        if self.pending_create:
            self._database.submit(
                leases.create_and_append_all, (self.pending_create.new, self._append), self._created
            )
        else:
            self._submit()

    def _submit(self) -> None:
        self._database.submit(leases.append_all, self._append, self._done)

    def _created(self, outcome: tuple[RunRow | Exception, Appended | None] | Exception) -> None:
        row, result = (outcome, None) if isinstance(outcome, Exception) else outcome
        if self._listener and isinstance(row, RunRow):
            self._listener.row = row
        pending_create, self.pending_create = self.pending_create, None
        if pending_create:
            pending_create.created(row)
        if result is None:
            # The id was taken, so what this run began belongs nowhere.
            self._append.entries, self.entries = [], []
        self._done(result)

    def _done(self, result: Appended | Exception | None) -> None:
        if self._listener is None:
            return
        if isinstance(result, Exception):
            self._try_again(result)
            return
        self.busy, self.failures = False, 0
        if result is None:
            self.entries[:0] = self._append.entries
            self._listener.lost()
            return
        self.seen = result.seen
        waiting, self._after_this, listener = self._after_this, [], self._listener
        if result.mail and not self._append.ends:
            # It may be a cancel, and then the work that waited for this commit must not begin.
            listener.mail_came(result.mail)
        for then in waiting:
            then()
        listener.committed(self._append, result)

    def _try_again(self, error: Exception) -> None:
        """The result of a call that really happened may be in here, so it is never given up."""
        if not self.failures:
            logging.getLogger("clerkwork").error(
                "Run %s is held up. %s", self._append.run.id, error
            )
        self.failures += 1
        pause = min(0.05 * 2 ** min(self.failures, 10), LONGEST_RETRY_PAUSE)
        self._database.loop.call_later(pause, self._submit)


def _with_quotes_wrapped(event: E, secrets: KnownSecrets) -> E:
    changes = {
        name: secrets.wrap_quotes(getattr(event, name))
        for name in ("values", "result")
        if hasattr(event, name)
    }
    if opens := getattr(event, "opens", None):
        changes["opens"] = opens._replace(arguments=secrets.wrap_quotes(opens.arguments))
    return replace(event, **changes)
