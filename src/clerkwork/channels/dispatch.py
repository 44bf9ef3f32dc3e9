"""Work through one channel's queue. Any number of processes may, on one journal."""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import replace

from clerkwork.channels.composing import Composer, NoLongerOpen
from clerkwork.channels.lines import StoredLine
from clerkwork.channels.planning import plan
from clerkwork.channels.protocol import Channel, TryLater, Undeliverable
from clerkwork.clerk.service import RunService
from clerkwork.errors import ClerkworkError, JournalError
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries, news
from clerkwork.journal.outbox.deliveries import Delivery
from clerkwork.journal.queries.tables import get_run
from clerkwork.runs.worker.relay import LONGEST_PAUSE, Relay, pause_after

SEND_TIMEOUT = 60.0
# With the pauses between them, these take about three days.
MOST_TRIES = 85
_ROUND = 0.25

log = logging.getLogger("clerkwork")


def cause_of(error: Exception) -> str:
    """Another library's message may quote a token, or what was being sent."""
    return str(error) if isinstance(error, ClerkworkError) else f"It raised {type(error).__name__}."


class Dispatcher(Relay[Delivery]):
    def __init__(self, service: RunService, channel: Channel, url: str, lease: float) -> None:
        super().__init__()
        self._service = service
        self._channel = channel
        self._lease = lease
        self._database = service.clerk.database
        self._composer = Composer(service, channel, url)
        self._changed = asyncio.Event()
        self._is_stopping = False

    async def run(self) -> None:
        """Until `stop`, and then until what is in flight has ended."""
        database, clock = self._database, self._database.loop.time
        renewed = subscribed = clock()
        with database.watching(deliveries.TOPIC, self._changed.set):
            while not self._is_stopping or self.in_flight:
                self._changed.clear()
                try:
                    if self.in_flight and clock() - renewed > self._lease / 3:
                        numbers = [each.number for each in self.in_flight.values()]
                        await database.write(deliveries.renew, numbers, self._lease)
                        renewed = clock()
                    if clock() - subscribed > LONGEST_PAUSE:
                        await database.write(news.subscribe, self._channel.name)
                        subscribed = clock()
                    if not self._is_stopping:
                        await self.run_due()
                except JournalError as error:
                    log.warning("%s", error)
                    await asyncio.sleep(1)
                timer = database.loop.call_later(_ROUND, self._changed.set)
                await self._changed.wait()
                timer.cancel()

    def stop(self) -> None:
        self._is_stopping = True
        self._changed.set()

    def ended(self, task: asyncio.Task[None]) -> None:
        super().ended(task)
        self._changed.set()

    async def take(self, limit: int) -> list[Delivery]:
        if not await self._database.read(deliveries.has_due, self._channel.name):
            return []
        return await self._database.write(deliveries.take, self._channel.name, limit, self._lease)

    async def attempt(self, item: Delivery) -> None:
        # If not even the failure can be recorded, the lease runs out.
        with suppress(JournalError):
            try:
                await self._deliver(item)
            except TryLater as wish:
                pause = min(max(wish.seconds, 0), LONGEST_PAUSE)
                await self._database.write(deliveries.postpone, item, pause, failed=False)
            except Exception as error:
                await self._failed(item, error)

    async def _deliver(self, delivery: Delivery) -> None:
        if delivery.kind == "change":
            await self._database.write(plan, self._channel, delivery)
        elif delivery.kind == "line":
            stored = await self._database.read(deliveries.unseal, delivery)
            await StoredLine(self._service, self._channel, delivery, stored).take()
        else:
            async with asyncio.timeout(SEND_TIMEOUT):
                await (self._update if delivery.kind == "closed" else self._send)(delivery)

    async def _send(self, delivery: Delivery) -> None:
        try:
            message = await self._composer.compose(delivery)
        except NoLongerOpen:
            return await self._database.write(_take_back, delivery)
        if message is None:
            delivery.sent = None
        elif receipt := await self._channel.send(message):
            delivery.data["receipt"] = receipt
        return await self._database.write(deliveries.finish, replace(delivery, sealed=None))

    async def _update(self, delivery: Delivery) -> None:
        sent = await self._database.read(deliveries.find, delivery.channel, delivery.data["of"])
        receipt = sent and sent.data.get("receipt")
        if receipt and (message := await self._composer.compose(delivery)):
            await self._channel.update(receipt, message)
        await self._database.write(deliveries.finish, delivery)

    async def _failed(self, delivery: Delivery, error: Exception) -> None:
        about = f" of run {delivery.run}" if delivery.run else ""
        what = f"The channel `{delivery.channel}` could not deliver a {delivery.kind}{about}."
        goes_out = delivery.kind not in ("line", "change")
        if goes_out and (isinstance(error, Undeliverable) or delivery.tries >= MOST_TRIES):
            log.error("%s %s It is not tried again.", what, cause_of(error))
            await self._database.write(deliveries.give_up, delivery)
        else:
            pause = pause_after(delivery.tries) * random.uniform(0.9, 1.1)  # noqa: S311
            log.warning("%s %s It is tried again in %.0f s.", what, cause_of(error), pause)
            await self._database.write(deliveries.postpone, delivery, pause, failed=True)


def _take_back(tx: Transaction, question: Delivery) -> None:
    """A question that closed before it was sent may yet be put again, under the same id."""
    deliveries.remove(tx, question)
    news.note_for(tx, question.channel, [get_run(tx, str(question.run))])
