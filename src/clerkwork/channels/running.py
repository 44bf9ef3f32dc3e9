"""`Channels`: a clerk's channels, at work."""

import asyncio
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, Self
from urllib.parse import urlsplit

from clerkwork.channels.dispatch import Dispatcher, cause_of, log
from clerkwork.channels.inbox import Inbox
from clerkwork.channels.protocol import Channel
from clerkwork.channels.settings import checked_url
from clerkwork.clerk.access import Allow, default_policy
from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.service import RunService
from clerkwork.errors import JournalUnavailable, NotFound, UsageError
from clerkwork.journal.outbox import deliveries, news
from clerkwork.journal.privacy import keys
from clerkwork.runs.worker.relay import pause_after

_LONGEST_SILENCE = 60.0


class Channels:
    """Enter it, inside the clerk, to take in and send out messages.

    `url` is where people reach the app that serves answer links. If this process dies, another
    takes over its deliveries after `lease` seconds.
    """

    def __init__(
        self,
        clerk: Clerk,
        channels: Iterable[Channel],
        *,
        url: str,
        allow: Allow = default_policy,
        lease: float = 15.0,
    ) -> None:
        try:
            self.url = checked_url(url).rstrip("/")
        except ValueError as error:
            raise UsageError(f"The channels' `url` is wrong: {error}.") from None
        self.host = str(urlsplit(url).hostname)
        self.service = RunService(clerk, allow)
        self._lease = lease
        self._channels: dict[str, Channel] = {}
        for channel in channels:
            if self._channels.setdefault(channel.name, channel) is not channel:
                raise UsageError(f"Two channels are named `{channel.name}`. Rename one.")
            if channel.agent and clerk.target(channel.agent).kind != "agent":
                raise UsageError(f"`{channel.agent}` is not an agent, so nobody can talk to it.")
        self._dispatchers: dict[Dispatcher, asyncio.Task[None]] = {}
        self._listeners: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        database = self.service.clerk.database
        # Messages are sealed and links are signed, so a missing key should show now.
        await database.write(keys.agree)
        await database.write(keys.digest, None)
        for name in self._channels:
            await database.write(news.subscribe, name)
        for channel in self._channels.values():
            dispatcher = Dispatcher(self.service, channel, self.url, self._lease)
            self._dispatchers[dispatcher] = asyncio.create_task(dispatcher.run())
            self._listeners.append(asyncio.create_task(self._listen(channel)))
        return self

    async def __aexit__(self, *exception: object) -> None:
        dispatchers, self._dispatchers = self._dispatchers, {}
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener.cancel()
        for dispatcher in dispatchers:
            dispatcher.stop()
        await asyncio.gather(*listeners, return_exceptions=True)
        await asyncio.gather(*dispatchers.values())

    async def receive(self, name: str, headers: Mapping[str, str], body: bytes) -> Any:
        """Give a channel the request that was posted to it, and return the JSON of its reply."""
        if (channel := self._channels.get(name)) is None:
            raise NotFound(f"There is no channel {name!r:.80}.")
        if not self._dispatchers:
            raise JournalUnavailable("The channels are not running. Enter them with `async with`.")
        lowered = {key.lower(): value for key, value in headers.items()}
        return await channel.receive(lowered, body, Inbox(self.service, channel))

    async def undelivered(self) -> list[dict[str, Any]]:
        """The `channel`, `kind`, `run` and `created` of the latest sends that were given up."""
        found = await self.service.clerk.database.read(deliveries.given_up)
        return [
            {"channel": each.channel, "kind": each.kind, "run": each.run, "created": each.created}
            for each in found
        ]

    async def _listen(self, channel: Channel) -> None:
        for failures in count(1):
            try:
                return await channel.listen(Inbox(self.service, channel))
            except Exception as error:
                pause = min(pause_after(failures), _LONGEST_SILENCE)
                problem = "The channel `%s` cannot fetch messages. %s It tries again in %g s."
                log.warning(problem, channel.name, cause_of(error), pause)
                await asyncio.sleep(pause)
        return None
