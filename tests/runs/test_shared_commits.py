"""Work that arrives together shares its commits, and each part still gets its own outcome."""

import asyncio

import pytest

import clerkwork as cw
from clerkwork.errors import Conflict


@cw.function
async def double(n: int) -> int:
    return 2 * n


@cw.workflow
async def scaled(ctx: cw.Context, n: int, by: int = 3) -> int:
    return by * await ctx.call(double, n=n)


@cw.workflow
async def many(ctx: cw.Context, width: int) -> list[int]:
    return await asyncio.gather(*(ctx.call(scaled, n=n) for n in range(width)))


async def test_starts_in_one_commit_are_told_apart(journal):
    async with cw.Clerk(journal, [scaled]) as clerk:
        starts = [clerk.start(scaled, {"n": n}, id=f"r{n}") for n in range(30)]
        starts += [clerk.start(scaled, {"n": n}, id="r1") for n in (1, 2)]
        *runs, again, other = await asyncio.gather(*starts, return_exceptions=True)
        assert [await run.result() for run in runs] == [6 * n for n in range(30)]
        assert await again.result() == 6
        assert isinstance(other, Conflict)
        assert len(await clerk.runs(limit=100)) == 30


async def test_children_that_start_together_end_together(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [many, scaled]) as clerk:
        run = await clerk.start(many, {"width": 60})
        assert await run.result() == [6 * n for n in range(60)]
        # The mail of one commit has one time.
        assert len({e.at for e in await run.events() if e.type == "child.ended"}) < 10


async def test_a_default_takes_no_event_of_its_own(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [scaled]) as clerk:
        run = await clerk.start(scaled, {"n": 1})
        assert await run.result() == 6
        started, *rest = await run.events()
        assert started.defaults == [[["by"], 3]]
        assert [event.type for event in rest] == ["step.started", "step.completed", "run.completed"]


async def test_a_waiter_that_gives_up_leaves_the_others_waiting(tmp_path):
    go = asyncio.Event()

    @cw.function
    async def slow() -> int:
        await go.wait()
        return 1

    async with cw.Clerk(tmp_path / "runs.db", [slow]) as clerk:
        run = await clerk.start(slow)
        patient = asyncio.create_task(run.result())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.result(), 0.01)
        go.set()
        assert await patient == 1
