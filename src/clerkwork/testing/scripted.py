"""A model that follows a script. It tests control flow, and says nothing about a real model."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from clerkwork.agents.model import Reply
from clerkwork.agents.pieces import Call as Call
from clerkwork.agents.pieces import Prompt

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
        if isinstance(said, str):
            said = Reply(said)
        elif not isinstance(said, Reply):
            said = Reply(calls=(said,) if isinstance(said, Call) else tuple(said))
        if on_text and said.text:
            on_text(said.text)
        return said
