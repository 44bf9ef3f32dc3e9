"""Waits that have a time limit, and that all end when a server stops."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class OpenWaits:
    def __init__(self) -> None:
        self.ended = False
        self._limits: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def at_most(self, seconds: float | None) -> AsyncIterator[None]:
        """Leave the block quietly when the time is up, or at `end`."""
        limit = asyncio.timeout(0 if self.ended else seconds)
        try:
            async with limit:
                self._limits.add(limit)
                yield
        except TimeoutError:
            if not limit.expired():
                raise
        finally:
            self._limits.discard(limit)

    def end(self) -> None:
        self.ended = True
        for limit in self._limits:
            if not limit.expired():
                limit.reschedule(0)
