"""The secrets of a conversation or a run tree, in memory. Only what is new is read and unsealed."""

import asyncio
from collections import deque
from weakref import WeakKeyDictionary, WeakValueDictionary

from pydantic_core import from_json

from clerkwork.journal.database import Database
from clerkwork.journal.encoding import unsealed
from clerkwork.journal.queries import secret_events
from clerkwork.journal.queries.secret_events import SecretEvent
from clerkwork.journal.queries.tables import RunRow
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.wrap import secrets_in

# Those that no run uses are kept for a while, so that the next turn need not unseal them again.
_RECENT_USES = 1024


class SharedSecrets(SecretTexts):
    def __init__(self, scope: str) -> None:
        super().__init__()
        self.scope = scope
        self._place = 0
        self._reading: asyncio.Event | None = None
        self._reads_begun = self._last_read = 0
        # The latest question that asked for a secret.
        self.last_asked: SecretEvent | None = None

    async def bring_up_to_date(self, database: Database) -> None:
        """Callers who wait together share one read, or each of many children would read it all."""
        wanted = self._reads_begun + 1
        while self._last_read < wanted:
            if self._reading:
                # A lock would let them go one at a time, each to a commit of its own.
                await self._reading.wait()
                continue
            self._reads_begun += 1
            self._reading = asyncio.Event()
            try:
                new = await database.read(secret_events.after, self.scope, self._place)
                self._take(database, new)
                self._last_read = self._reads_begun
            finally:
                self._reading.set()
                self._reading = None

    def _take(self, database: Database, events: list[SecretEvent]) -> None:
        for event in events:
            if event.question:
                self.last_asked = event
            elif event.sealed:
                for text in secrets_in([s for _, s in unsealed(event.sealed, database.sealer)]):
                    self.add(text)
            elif event.digests:
                self.add_digests(from_json(database.sealer.open(event.digests)))
            self._place = event.place


class _Cache:
    def __init__(self) -> None:
        self.by_scope: WeakValueDictionary[str, SharedSecrets] = WeakValueDictionary()
        self.recent: deque[SharedSecrets] = deque(maxlen=_RECENT_USES)


_caches: WeakKeyDictionary[Database, _Cache] = WeakKeyDictionary()


def _cache_of(database: Database) -> _Cache:
    return _caches.get(database) or _caches.setdefault(database, _Cache())


def in_scope(database: Database, scope: str) -> SharedSecrets:
    """What this process knows so far. Every run here that is in the scope has the same object."""
    cache = _cache_of(database)
    if (shared := cache.by_scope.get(scope)) is None:
        shared = cache.by_scope[scope] = SharedSecrets(scope)
    cache.recent.append(shared)
    return shared


def of_new_tree(database: Database, root: RunRow) -> SharedSecrets:
    """For a run that is being created, or is about to have its first child. It takes no read."""
    return in_scope(database, secret_events.scope_name(root.id, root.conversation))


async def of_conversation(database: Database, conversation: str) -> SharedSecrets:
    shared = in_scope(database, secret_events.scope_name("", conversation))
    await shared.bring_up_to_date(database)
    return shared


async def of_run(database: Database, run: RunRow) -> SharedSecrets:
    if run.conversation:
        return await of_conversation(database, run.conversation)
    shared = in_scope(database, await database.read(secret_events.scope_of, run.number))
    await shared.bring_up_to_date(database)
    return shared


def forget_unused(database: Database) -> None:
    _cache_of(database).recent.clear()
