"""A model that follows a script. It tests control flow, and says nothing about a real model."""

from collections.abc import Callable, Sequence

from clerkwork.agents.model import Reply
from clerkwork.agents.pieces import Call, Prompt


class ScriptedModel:
    """`script` maps a prompt to text, a `Call`, or several of them."""

    name = "scripted"

    def __init__(self, script: Callable[[Prompt], str | Call | Sequence[Call] | Reply]) -> None:
        self._script = script
        self.calls = 0

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        self.calls += 1
        said = self._script(prompt)
        if isinstance(said, str):
            said = Reply(said)
        elif not isinstance(said, Reply):
            said = Reply(calls=(said,) if isinstance(said, Call) else tuple(said))
        if on_text and said.text:
            on_text(said.text)
        return said
