"""Which sign-ins have ended before their time."""

import time

from clerkwork.clerk.clerk import Clerk
from clerkwork.journal.queries import grants
from clerkwork.journal.queries.grants import Grant


class Sessions:
    """For a server whose sessions all end when it stops."""

    def __init__(self) -> None:
        self._ended: dict[str, float] = {}

    async def begin(self, session: Grant) -> None:
        pass

    async def end(self, session: Grant) -> None:
        self._ended = {id: until for id, until in self._ended.items() if until > time.time()}
        self._ended[session.id] = session.expires

    async def has_ended(self, id: str) -> bool:
        return id in self._ended


class JournalSessions(Sessions):
    """Every server of the journal sees these, after a restart too."""

    def __init__(self, clerk: Clerk) -> None:
        self._clerk = clerk

    async def begin(self, session: Grant) -> None:
        await self._clerk.database.write(grants.add, session)

    async def end(self, session: Grant) -> None:
        await self._clerk.database.write(grants.revoke, session)

    async def has_ended(self, id: str) -> bool:
        return await self._clerk.database.read(grants.is_revoked, id)
