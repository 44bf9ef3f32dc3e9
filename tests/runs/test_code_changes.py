import asyncio

import pytest
from support.waiting import status_of

import clerkwork as cw
from clerkwork.errors import RunStalled

calls = []


@cw.function
async def reserve(seat: int = 1) -> None:
    calls.append("reserve")


@cw.function
async def audit() -> None:
    calls.append("audit")


def version(before_the_wait):
    @cw.workflow(name="trip")
    async def trip(ctx: cw.Context) -> str:
        await before_the_wait(ctx)
        return await ctx.receive("go")

    return trip


async def original(ctx):
    await ctx.call(reserve, seat=1)


async def other_function(ctx):
    await ctx.call(audit)


async def other_arguments(ctx):
    await ctx.call(reserve, seat=2)


async def raises(ctx):
    raise KeyError


async def patched(ctx):
    if ctx.patched("audit-first"):
        await ctx.call(audit)
    await ctx.call(reserve, seat=1)


@pytest.fixture
async def parked(journal):
    async with cw.Clerk(journal, [version(original)]) as clerk:
        await status_of(await clerk.start("trip", id="old"), "sleeping")
    calls.clear()
    return journal


@pytest.mark.parametrize(
    ("edit", "mentions"),
    [(other_function, "audit"), (other_arguments, "seat"), (raises, "KeyError")],
)
async def test_an_edit_stalls_the_run_until_the_code_is_fixed(parked, edit, mentions):
    async with cw.Clerk(parked, [version(edit)], worker=False) as clerk:
        assert mentions in (await clerk.check_replay())["old"]
    async with cw.Clerk(parked, [version(edit)]) as clerk:
        await (run := await clerk.get("old")).send("go", "arrived")
        state = await run.wait()
        assert state.stalled
        assert "step 1 was call `reserve`" in state.error
        assert mentions in state.error
        with pytest.raises(RunStalled):
            await run.result()
    async with cw.Clerk(parked, [version(original)]) as clerk:
        assert await (await clerk.get("old")).result() == "arrived"
    assert calls == []


async def test_a_patch_lets_old_runs_keep_their_steps(parked):
    async with cw.Clerk(parked, [version(patched)]) as clerk:
        assert await clerk.check_replay() == {}
        new = await clerk.start("trip")
        await status_of(new, "sleeping")
        for run in (await clerk.get("old"), new):
            await run.send("go", "arrived")
            assert await run.result() == "arrived"
    assert calls == ["audit", "reserve"]


async def test_parking_executes_no_call_from_finally_or_except(journal):
    calls.clear()

    @cw.workflow
    async def tidy(ctx: cw.Context) -> None:
        try:
            await ctx.receive("go")
        except BaseException:
            await ctx.call(reserve)
        finally:
            await ctx.call(audit)

    async with cw.Clerk(journal, [tidy]) as clerk:
        await status_of(run := await clerk.start(tidy), "sleeping")
        assert calls == []
        await run.send("go")
        await run.result()
    assert calls == ["audit"]


async def test_what_cannot_be_replayed_is_refused_with_the_fix(tmp_path):
    @cw.workflow
    async def threaded(ctx: cw.Context) -> None:
        await asyncio.to_thread(print)

    @cw.workflow
    async def unordered(ctx: cw.Context) -> None:
        for done in asyncio.as_completed([original(ctx), other_function(ctx)]):
            await done

    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        assert "ctx.call" in (await (await clerk.start(threaded)).wait()).error
        assert "create_task" in (await (await clerk.start(unordered)).wait()).error
