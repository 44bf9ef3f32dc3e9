"""What one process has sealed, every other one recognises. The models are scripted."""

import asyncio
import base64
import time

import pytest
from pydantic import SecretStr

import clerkwork as cw
from clerkwork.journal.privacy import keys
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


async def test_a_workflow_on_its_own_knows_a_secret_that_is_sent_during_a_call(journal):
    gate = Gate()

    @cw.function
    async def status() -> str:
        await gate()
        return f"uses {SECRET}"

    @cw.workflow
    async def check(ctx: cw.Context) -> str:
        return await ctx.call(status)

    async with cw.Clerk(journal, [check]) as here:
        run = await here.start(check)
        await gate.reached.wait()
        await asyncio.sleep(0.01)
        async with cw.Clerk(journal, worker=False) as far:
            await (await far.get(run.id)).send("code", SecretStr(SECRET))
            gate.opened.set()
        assert (await run.wait()).result == "uses ********"


def kept(tx):
    blobs = tx.rows("SELECT sealed FROM events UNION ALL SELECT digests FROM secret_events")
    return [tx.sealer.open(blob) for (blob,) in blobs if blob]


@pytest.mark.parametrize("how", ["retention", "forget", "prune"])
async def test_a_later_turn_knows_an_erased_secret_that_nobody_can_read(journal, how):
    desk = cw.Agent("desk", model=ScriptedModel(lambda prompt: prompt.pieces[-1].text))
    async with cw.Clerk(journal, [sign_in]) as clerk:
        options = {"conversation": "c", "retention": 0 if how == "retention" else "default"}
        await (run := await clerk.start(sign_in, {"password": SECRET}, **options)).result()
        await (
            clerk.forget(run.id) if how == "forget" else clerk.prune(0 if how == "prune" else 99)
        )
        if "://" not in journal:
            await keys.rotate(clerk.database)
            await keys.rotate(clerk.database)
        (digests,) = await clerk.database.read(kept)
        assert SECRET[:4].encode() not in digests
    async with cw.Clerk(journal, [desk]) as clerk:
        line = f"{SECRET}, hunter%2D2299 or {base64.b64encode(SECRET.encode()).decode()}"
        run = await clerk.say(desk, line, conversation="c")
        assert await run.result() == "********, ******** or ********"
        await clerk.forget(conversation="c")
        assert await clerk.database.read(kept) == []


async def test_digests_go_once_their_conversation_is_idle(journal):
    async with cw.Clerk(journal, [sign_in]) as clerk:

        async def turn(days, conversation, password):
            clerk.database.clock = lambda: time.time() + days * 86400
            options = {"conversation": conversation, "retention": 0}
            await (await clerk.start(sign_in, {"password": password}, **options)).result()
            return len(await clerk.database.read(kept))

        assert [await turn(0, "idle", SECRET), await turn(0, "busy", SECRET)] == [1, 2]
        assert [await turn(20, "busy", "x"), await turn(31, "busy", "x")] == [2, 1]
