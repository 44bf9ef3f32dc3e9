"""PostgreSQL without `CLERKWORK_KEY`: nothing private is stored, and what has no secret works."""

import asyncio
import dataclasses
import pydoc
from typing import Annotated

import pydantic
import pytest
from support.agents import question_of

import clerkwork as cw
from clerkwork.errors import SealError
from clerkwork.journal.privacy.sealing import new_key
from clerkwork.runs.secret_types import mentions_a_secret_type
from clerkwork.testing import ScriptedModel

TOKEN = "sk_live_" + "a1" * 12
Code = Annotated[str, pydantic.Field(json_schema_extra={"format": "password"})]
USED = []


@pytest.fixture
def keyless(postgres_journal, monkeypatch):
    monkeypatch.delenv("CLERKWORK_KEY")
    USED.clear()
    return postgres_journal


@dataclasses.dataclass
class Login:
    password: pydantic.SecretStr


async def take_code(ctx):
    return await ctx.receive("code", Code)


@cw.workflow
async def wants_a_secret(ctx: cw.Context) -> None:
    await ctx.ask("Ready?", bool)
    await take_code(ctx)


@cw.workflow
async def wants_a_note(ctx: cw.Context) -> str:
    await ctx.ask("Ready?", bool)
    return await ctx.receive("note", str)


@cw.function
def mint() -> str:
    return TOKEN


@cw.function
def use(token: str) -> None:
    USED.append(token)


@cw.workflow
async def pay(ctx: cw.Context, wait: bool = False) -> str:
    token = await ctx.call(mint)
    if wait:
        await ctx.ask("Ready?", bool)
    await ctx.call(use, token=token)
    return "paid"


def test_a_secret_type_is_found_wherever_the_code_keeps_it():
    kinds = {"code": list[Login]}

    class Helper:
        def take(self, ctx):
            return ctx.receive("code", Login)

    helper = Helper()
    assert mentions_a_secret_type(lambda ctx: ctx.receive("code", pydantic.SecretStr))
    assert mentions_a_secret_type(lambda ctx: ctx.receive("code", kinds["code"]))
    assert mentions_a_secret_type(lambda ctx: helper.take(ctx))
    assert not mentions_a_secret_type(lambda ctx: ctx.call(pay, pytest.approx, "password"))


async def test_an_early_message_is_refused_only_if_it_may_be_a_secret(keyless):
    async with cw.Clerk(keyless, [wants_a_secret, wants_a_note]) as clerk:
        private, plain = await clerk.start(wants_a_secret), await clerk.start(wants_a_note)
        async with cw.Clerk(keyless, worker=False) as sender:
            with pytest.raises(SealError, match="CLERKWORK_KEY"):
                await (await sender.get(private.id)).send("code", "hunter-2299")
            await (await sender.get(plain.id)).send("note", "hello")
        await plain.answer(await question_of(plain), "yes")
        assert await plain.result() == "hello"


async def test_a_result_with_a_key_in_it_is_used_and_not_stored(keyless):
    async with cw.Clerk(keyless, [pay]) as clerk:
        run = await clerk.start(pay)
        assert (await run.result(), USED) == ("paid", [TOKEN])
        assert TOKEN not in repr(await run.events())
        alone = await clerk.start(mint)
        assert await alone.result() == TOKEN
    async with cw.Clerk(keyless, [pay]) as clerk:
        with pytest.raises(SealError, match="was not stored"):
            await (await clerk.get(alone.id)).result()
        assert await (await clerk.get(run.id)).result() == "paid"


async def test_a_run_never_resumes_on_the_mask_of_what_was_not_stored(keyless, monkeypatch):
    async with cw.Clerk(keyless, [pay]) as clerk:
        question = await question_of(run := await clerk.start(pay, {"wait": True}))
    monkeypatch.setenv("CLERKWORK_KEY", new_key())
    async with cw.Clerk(keyless, [pay]) as clerk:
        await (run := await clerk.get(run.id)).answer(question, "yes")
        state = await run.wait()
        assert state.stalled and "fork" in state.error and USED == []
        await run.cancel(force=True)
        fork = await run.fork("mint")
        while questions := (await fork.wait()).questions:
            await fork.answer(questions[0], "yes" if questions[0].text == "Ready?" else "retry")
        assert USED == [TOKEN]


async def test_an_agent_is_told_of_a_password_and_goes_on(keyless):
    desk = cw.Agent("desk", model=ScriptedModel(lambda prompt: prompt.pieces[-1].text))
    async with cw.Clerk(keyless, [desk]) as clerk:
        run = await clerk.say(desk, "my password is hunter2", conversation="c")
        assert await run.result() == "my password is ********"


@cw.workflow
async def hides_its_type(ctx: cw.Context) -> int:
    await ctx.ask("Ready?", bool)
    code = await ctx.receive("code", pydoc.locate("pydantic.SecretStr"))
    return len(code.get_secret_value())


@pytest.mark.parametrize("key_comes_first", [False, True])
async def test_an_early_message_is_hidden_once_it_proves_secret(
    keyless, monkeypatch, key_comes_first
):
    async with cw.Clerk(keyless, [hides_its_type]) as clerk:
        question = await question_of(run := await clerk.start(hides_its_type))
        await run.send("code", "hunter-2299")
        assert "hunter" in repr(await run.events())
        if not key_comes_first:
            await run.answer(question, "yes")
            while "send it again" not in repr(await run.events()):
                await asyncio.sleep(0.01)
            assert "hunter" not in repr(await run.events())
    monkeypatch.setenv("CLERKWORK_KEY", new_key())
    async with cw.Clerk(keyless, [hides_its_type]) as clerk:
        run = await clerk.get(run.id)
        await (run.answer(question, "yes") if key_comes_first else run.send("code", "hunter-2299"))
        assert await run.result() == len("hunter-2299")
        assert "hunter" not in repr(await run.events())
