"""What one process has sealed, every other one recognises. The models are scripted."""

import asyncio

import pytest
from pydantic import SecretStr

import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel

SECRET = "hunter-2299"


@cw.function
def sign_in(password: SecretStr) -> None:
    pass


class Gate:
    """Holds a function until a secret has been sealed elsewhere."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()


@pytest.mark.parametrize("way", ["result", "error", "fact"])
async def test_a_busy_turn_knows_what_is_sealed_meanwhile(journal, way):
    gate, prompts = Gate(), []

    @cw.function
    async def status() -> str:
        await gate()
        if way == "error":
            raise ValueError(f"refused {SECRET}")
        return f"uses {SECRET}"

    async def fact(call):
        await gate()
        return f"uses {SECRET}"

    def script(prompt):
        prompts.append(repr(prompt.pieces[:]))
        return "Done" if prompt.pieces[-1].kind == "result" else Call("status", {})

    facts = {"login": fact} if way == "fact" else {}
    desk = cw.Agent("desk", model=ScriptedModel(script), functions=[status], facts=facts)
    async with cw.Clerk(journal, [desk]) as here, cw.Clerk(journal, [sign_in], worker=False) as far:
        run = await here.say(desk, "Status", conversation="c")
        await gate.reached.wait()
        await far.start(sign_in, {"password": SECRET}, conversation="c")
        gate.opened.set()
        assert await run.result() == "Done"
        assert "********" in prompts[-1] and SECRET not in repr([prompts, await run.events()])


async def test_a_busy_workflow_passes_on_a_message_that_quotes_a_new_secret(journal):
    gate, got = Gate(), []

    @cw.function
    async def hold() -> None:
        await gate()

    @cw.function
    async def note(text: str) -> None:
        got.append(text)
        gate.opened.set()

    @cw.workflow
    async def relay(ctx: cw.Context) -> None:
        held = asyncio.create_task(ctx.call(hold))
        await ctx.call(note, text=await ctx.receive("note", str))
        await held

    async with (
        cw.Clerk(journal, [relay]) as here,
        cw.Clerk(journal, [sign_in], worker=False) as far,
    ):
        run = await here.start(relay, conversation="c")
        await gate.reached.wait()
        await far.start(sign_in, {"password": SECRET}, conversation="c")
        await (await far.get(run.id)).send("note", f"it is {SECRET}")
        await run.result()
        assert got == [f"it is {SECRET}"] and SECRET not in repr(await run.events())
