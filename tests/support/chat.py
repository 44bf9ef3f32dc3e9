"""A chat with an agent whose model is scripted."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

import clerkwork as cw
from clerkwork.testing import ScriptedModel

FRIDAY = datetime(2030, 3, 1, 12, tzinfo=UTC)


def calling(calls):
    """A scripted model that makes the call listed for a message, and else says what it last read."""

    def script(prompt):
        model.prompts.append(prompt)
        last = prompt.pieces[-1]
        return calls.get(last.text if last.kind == "message" else None, f"Read: {last.text}")

    model = ScriptedModel(script)
    model.prompts = []
    return model


class Chat:
    def __init__(self, clerk, agent, options):
        self.clerk, self.agent, self.options = clerk, agent, options

    async def say(self, *lines, **options):
        """Type each line, and give the state of the run that dealt with the last."""
        for line in lines:
            self.run = await self.clerk.say(
                self.agent, line, conversation="c", **(self.options | options)
            )
            state = await self.run.wait()
        return state

    async def questions(self):
        runs = await self.clerk.runs(conversation="c")
        return [question for run in reversed(runs) for question in run.questions]


@asynccontextmanager
async def chat_with(journal, calls, functions, *, clerk=None, say=None, **parts):
    model = calls if hasattr(calls, "reply") else calling(calls)
    agent = cw.Agent("desk", model=model, functions=functions, **parts)
    async with cw.Clerk(journal, [agent], **(clerk or {})) as opened:
        chat = Chat(opened, agent, say or {})
        chat.prompts = getattr(model, "prompts", None)
        yield chat
