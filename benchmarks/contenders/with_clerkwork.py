"""Clerkwork on its defaults."""

import asyncio

import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel
from contenders import (
    AT_ONCE,
    POSTGRES,
    RESULT,
    RUNS,
    STEPS,
    TURNS,
    WARM_UP,
    Stopwatch,
    stored_bytes,
)

JOURNAL = POSTGRES or "runs.db"


@cw.function
async def add_one(n: int) -> int:
    return n + 1


@cw.function
def add_one_blocking(n: int) -> int:
    return n + 1


@cw.workflow
async def count(ctx: cw.Context, to: int, blocking: bool = False) -> int:
    n = 0
    for _ in range(to):
        n = await ctx.call(add_one_blocking if blocking else add_one, n=n)
    return n


async def one(clerk, to, **more):
    assert await (await clerk.start(count, {"to": to, **more})).result() == to


async def steps(blocking=False):
    async with cw.Clerk(JOURNAL, [count]) as clerk:
        await one(clerk, 3, blocking=blocking)
        with Stopwatch() as watch:
            await one(clerk, STEPS, blocking=blocking)
    return {"rate": STEPS / watch.seconds}


def steps_def():
    return steps(blocking=True)


async def runs():
    async with cw.Clerk(JOURNAL, [count]) as clerk:
        await one(clerk, 3)
        with Stopwatch() as watch:
            for _ in range(RUNS):
                await one(clerk, 3)
    return {"rate": RUNS / watch.seconds}


async def concurrent():
    async with cw.Clerk(JOURNAL, [count]) as clerk:
        await one(clerk, 3)
        with Stopwatch() as watch:
            for _ in range(RUNS // AT_ONCE):
                await asyncio.gather(*(one(clerk, 3) for _ in range(AT_ONCE)))
    return {"rate": RUNS / watch.seconds}


async def turns():
    calls = list(range(TURNS - WARM_UP))

    @cw.function
    async def look_up(n: int) -> str:
        calls.append(n)
        return RESULT

    model = ScriptedModel(
        lambda _: Call("look_up", {"n": len(calls)}) if len(calls) < TURNS else "done"
    )
    agent = cw.Agent("desk", model=model, functions=[look_up], limits=cw.Limits(turns=TURNS + 1))
    async with cw.Clerk(JOURNAL, [agent]) as clerk:
        await (await clerk.start(agent, "Warm up")).result()
        calls.clear()
        with Stopwatch() as watch:
            assert await (await clerk.start(agent, "Go")).result() == "done"
    assert calls == list(range(TURNS))
    return {"ms": watch.seconds / TURNS * 1000, "bytes": stored_bytes()}
