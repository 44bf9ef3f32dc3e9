"""A model that follows a script. It tests control flow, and says nothing about a real model."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeAlias

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.pieces import Call as Call
from clerkwork.agents.prompt.pieces import Prompt
from clerkwork.errors import UsageError

Said: TypeAlias = str | Call | Sequence[Call] | Reply


class ScriptedModel:
    """`script` maps a prompt to text, a `Call`, several of them or a `Reply`. It may be `async`."""

    def __init__(
        self, script: Callable[[Prompt], Said | Awaitable[Said]], *, name: str = "scripted"
    ) -> None:
        self.name = name
        self.calls = 0
        self._script = script

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        self.calls += 1
        said = self._script(prompt)
        if inspect.isawaitable(said):
            said = await said
        reply = _as_reply(said)
        if on_text and reply.text:
            on_text(reply.text)
        return reply


def _as_reply(said: object) -> Reply:
    if isinstance(said, Reply):
        return said
    if isinstance(said, str):
        return Reply(said)
    calls = tuple(said) if isinstance(said, list | tuple | Iterator) else (said,)
    if not all(isinstance(call, Call) for call in calls):
        raise UsageError(f"A script gives a text, a `Call` or a list of them, not {said!r:.80}.")
    return Reply(calls=calls)
