import asyncio

import pytest
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.runs.replay import replayer
from clerkwork.testing import ScratchClerk

keys, starts = [], []


@pytest.fixture(autouse=True)
def empty_logs():
    keys.clear()
    starts.clear()


@cw.function(idempotent=True)
async def book(call: cw.CallContext, amount: int) -> int:
    keys.append(call.idempotency_key)
    return amount


@cw.workflow
async def account(ctx: cw.Context, seen: tuple[int, ...] = ()) -> tuple[int, ...]:
    starts.append(seen)
    for _ in range(2):
        if not (amount := await ctx.receive("deposit", int)):
            return seen
        seen += (await ctx.call(book, amount=amount),)
    return await ctx.renew(seen=seen)


async def test_a_renewed_run_reads_each_message_once_and_in_order(journal):
    async with cw.Clerk(journal, [account]) as clerk:
        run = await clerk.start(account, id="r")
        for amount in range(1, 8):
            await run.send("deposit", amount)
        await until(lambda: len(keys) == 7)
    async with cw.Clerk(journal, [account], worker=False) as clerk:
        for amount in (8, 9, 0):
            await (await clerk.get("r")).send("deposit", amount)
    starts.clear()
    async with cw.Clerk(journal, [account]) as clerk:
        assert await (await clerk.get("r")).result() == tuple(range(1, 10))
    assert len(starts[0]) == 6
    assert len(set(keys)) == len(keys) == 9


async def test_unread_messages_outlast_renewals_restarts_and_forks(journal):
    @cw.workflow
    async def rounds(ctx: cw.Context, left: int) -> list[str]:
        await ctx.receive("next")
        if left:
            await ctx.renew(left=left - 1)
        await ctx.ask("Read?")
        return [await ctx.receive("late"), await ctx.receive("late")]

    async with cw.Clerk(journal, [rounds]) as clerk:
        run = await clerk.start(rounds, {"left": 2})
        for topic, value in [("late", "a"), ("next", 0), ("next", 0), ("late", "b"), ("next", 0)]:
            await run.send(topic, value)
        await run.answer((await questions_of(run))[0], "yes")
        assert await run.result() == ["a", "b"]
        fork = await run.fork("r2.2")
        await fork.answer((await questions_of(fork))[0], "yes")
        assert await fork.result() == ["a", "b"]


async def test_a_child_from_before_a_renewal_still_finds_its_code(journal):
    @cw.workflow
    async def child(ctx: cw.Context) -> str:
        return await ctx.ask("Name?")

    @cw.workflow
    async def parent(ctx: cw.Context, first: bool = True) -> None:
        if first:
            await ctx.start(child)
            await ctx.renew(first=False)
        await ctx.receive()

    async with cw.Clerk(journal, [parent]) as clerk:
        (question,) = await questions_of(await clerk.start(parent))
    async with cw.Clerk(journal, [parent]) as clerk:
        await (run := await clerk.get(question.run)).answer(question, "Ann")
        assert await run.result() == "Ann"


async def test_a_renewal_withdraws_what_was_still_asked():
    @cw.workflow
    async def impatient(ctx: cw.Context, first: bool = True) -> str:
        asking = asyncio.create_task(ctx.ask("First?" if first else "Second?"))
        if first:
            await ctx.receive()
            await ctx.renew(first=False)
        return await asking

    async with ScratchClerk([impatient]) as clerk:
        await questions_of(run := await clerk.start(impatient))
        await run.send("")
        await until(lambda: _asks(run, ["Second?"]))
        await run.answer((await run.state()).questions[0], "yes")
        assert await run.result() == "yes"


async def _asks(run, texts):
    return [question.text for question in (await run.state()).questions] == texts


async def test_a_history_at_its_limit_stalls_until_the_code_renews(tmp_path, monkeypatch):
    monkeypatch.setattr(replayer, "MOST_STEPS", 20)
    monkeypatch.setattr(replayer, "RENEW_AFTER_STEPS", 8)

    def version(renews):
        @cw.workflow
        async def count(ctx: cw.Context, start: int = 0) -> int:
            for number in range(start, 60):
                if renews and number % 3 == 0 and ctx.should_renew():
                    await ctx.renew(start=number)
                await ctx.call(book, amount=number)
            return start

        return count

    async with cw.Clerk(tmp_path / "runs.db", [version(False)]) as clerk:
        assert "ctx.renew" in (await (await clerk.start("count", id="r")).wait()).error
    async with cw.Clerk(tmp_path / "runs.db", [version(True)]) as clerk:
        assert await (await clerk.get("r")).result() == 57
    assert len(keys) == 60


async def test_a_mistyped_message_stays_unread_and_holds_up_nothing(journal, caplog):
    @cw.workflow
    async def till(ctx: cw.Context) -> list:
        return [await ctx.receive("in", int), await ctx.receive("in", int), await ctx.receive("in")]

    async with cw.Clerk(journal, [till]) as clerk:
        run = await clerk.start(till)
        await asyncio.gather(run.send("in", "12.50"), run.send("in", 7))
        await status_of(run, "sleeping")
        await run.send("in", 8)
        assert await run.result() == [7, 8, "12.50"]
        assert [event.type for event in await run.events()].count("message.skipped") == 1
    assert "left a message on 'in' unread" in caplog.text
