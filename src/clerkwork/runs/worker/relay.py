"""The loop of an outbox: take what is due from the journal, and try each item in a task."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

T = TypeVar("T")

LONGEST_PAUSE = 3600.0
_AT_ONCE = 20


def pause_after(tries: int) -> float:
    return min(2.0 ** min(tries - 1, 20), LONGEST_PAUSE)


class Relay(ABC, Generic[T]):
    def __init__(self) -> None:
        self.in_flight: dict[asyncio.Task[None], T] = {}

    @abstractmethod
    async def take(self, limit: int) -> list[T]:
        """Claim items that are due. Each comes due again if this process dies."""

    @abstractmethod
    async def attempt(self, item: T) -> None:
        """Deliver an item, and record how that went."""

    async def run_due(self) -> None:
        if room := _AT_ONCE - len(self.in_flight):
            for item in await self.take(room):
                self.in_flight[task := asyncio.create_task(self.attempt(item))] = item
                task.add_done_callback(self.ended)

    def ended(self, task: asyncio.Task[None]) -> None:
        del self.in_flight[task]

    async def finish(self) -> None:
        await asyncio.gather(*self.in_flight, return_exceptions=True)
