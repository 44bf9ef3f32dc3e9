"""A workload whose every side effect leaves a line in a file, where a repeat would show."""

import asyncio
import os
import random
import time

import clerkwork as cw


def leave_trace(line):
    descriptor = os.open("effects.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


@cw.function
async def pay(key: str) -> str:
    await asyncio.sleep(random.random() / 200)
    leave_trace(key)
    await asyncio.sleep(random.random() / 200)
    return key


@cw.function(idempotent=True)
def look_up(key: str) -> str:
    time.sleep(random.random() / 200)
    return key


@cw.workflow
async def settle(ctx: cw.Context, key: str) -> str:
    return await ctx.call(pay, key=key) + await ctx.ask("Which word?")


@cw.workflow
async def order(ctx: cw.Context, key: str) -> list[str]:
    """Parallel helpers that finish in random order, and a step that depends on that order."""
    finished = []

    async def helper(name):
        finished.append(await ctx.call(pay, key=await ctx.call(look_up, key=f"{key}/{name}")))

    await asyncio.gather(helper("a"), helper("b"), helper("c"))
    await ctx.call(look_up, key=" ".join(finished))
    await ctx.sleep(0.005)
    return [*sorted(finished), await ctx.call(settle, key=f"{key}/d")]


@cw.workflow
async def transfer(ctx: cw.Context, key: str) -> list[str]:
    found = await ctx.call(look_up, key=f"{key}/a")
    return [await ctx.call(pay, key=found), await ctx.call(pay, key=f"{key}/b")]
