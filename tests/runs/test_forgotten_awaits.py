"""A coroutine that is taken for its result pays nothing. One that is kept for later still runs."""

import asyncio
import contextlib
import gc
from types import SimpleNamespace

import pytest

import clerkwork as cw
from clerkwork.testing import ScratchClerk

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

paid = []


@cw.function
async def pay() -> None:
    paid.append(1)


@cw.function(idempotent=True, retries=0)
async def check(fails: bool = False) -> bool:
    if fails:
        raise ValueError("It is down.")
    return False


async def helper(ctx):
    return await ctx.call(check)


async def settle(ctx, ok=True):
    if ok:
        await ctx.call(pay)


async def tested(ctx, make):
    ok = make()
    if ok:
        await ctx.call(pay)
    return str(ok)


async def negated(ctx, make):
    ok = make()
    if not ok:
        return
    await ctx.sleep(0)
    await ctx.call(pay)


async def compared(ctx, make):
    verdict = make()
    if verdict != "rejected":
        await ctx.call(pay)
    return str(verdict)


async def compared_with_none(ctx, make):
    found = make()
    if found is not None:
        await ctx.call(pay)
    return str(found)


async def never_read(ctx, make):
    _checked = make()
    await ctx.call(pay)


async def in_a_list(ctx, make):
    oks = [make() for _ in range(3)]
    if all(oks):
        await ctx.call(pay)
    return len(oks)


async def in_a_generator(ctx, make):
    if all(make() for _ in range(3)):
        await ctx.call(pay)


async def by_a_variable_key(ctx, make):
    checks = {name: make() for name in "ab"}
    for name in checks:
        if checks[name]:
            await ctx.call(pay)
    return len(checks)


async def through_get(ctx, make):
    checks = {"fraud": make()}
    if checks.get("fraud", False):
        await ctx.call(pay)
    return len(checks)


async def in_a_text(ctx, make):
    total = make()
    note = f"Total: {total}"
    await ctx.call(pay)
    return note, str(total)


async def in_an_object(ctx, make):
    order = SimpleNamespace(checks={"fraud": make()})
    if order.checks["fraud"]:
        await ctx.call(pay)
    return order


async def given_to_a_plain_helper(ctx, make):
    checks = SimpleNamespace(fraud=[make()])
    if (lambda each: bool(each.fraud[0]))(checks):
        await ctx.call(pay)


async def in_a_loop(ctx, make):
    for number in range(2):
        ok = make() if number else False
        if bool(ok):
            await ctx.call(pay)


async def passed_on(ctx, make):
    await settle(ctx, make())


async def before_a_task(ctx, make):
    ok = make()
    if ok:
        await asyncio.gather(settle(ctx))


async def returned(ctx, make):
    async def verdict():
        return make()

    ok = await verdict()
    if ok:
        await ctx.call(pay)


async def in_a_helper_that_has_ended(ctx, make):
    async def verdict():
        ok = make()
        return "yes" if ok else "no"

    if await verdict() == "yes":
        await ctx.call(pay)


async def in_a_task_that_has_ended(ctx, make):
    async def verdict():
        ok = make()
        return "yes" if ok else "no"

    if await asyncio.gather(verdict()) == ["yes"]:
        await ctx.call(pay)


SLIPS = [tested, negated, compared, compared_with_none, never_read, in_a_list, in_a_generator]
SLIPS += [
    by_a_variable_key,
    through_get,
    in_a_text,
    in_an_object,
    in_a_loop,
    passed_on,
    before_a_task,
    returned,
]
SLIPS += [given_to_a_plain_helper, in_a_helper_that_has_ended, in_a_task_that_has_ended]
tested.__test__ = False


async def gathered_later(ctx, make):
    later = [make() for _ in range(2)]
    await ctx.call(pay)
    if later:
        await asyncio.gather(*later)


async def awaited_in_turn(ctx, make):
    later = [ctx.call(pay), make(), make()]
    for each in later:
        await each


async def collected(ctx, make):
    later = []
    for _ in range(2):
        one = make()
        later.append(one)
    await ctx.call(pay)
    await asyncio.gather(*later)


async def optional(ctx, make):
    later = make() if ctx.run_id else None
    await ctx.call(pay)
    if later is not None:
        await later


async def made_tasks(ctx, make):
    later = [make(), make()]
    async with asyncio.TaskGroup() as group:
        for each in later:
            group.create_task(each)
        await ctx.call(pay)


async def kept_for_an_error(ctx, make):
    fallback = make()
    try:
        await ctx.call(pay)
        await ctx.call(check, fails=True)
    except cw.CallFailed:
        await fallback


async def lost_to_an_error(ctx, make):
    async def attempt():
        later = helper(ctx)
        await ctx.call(check, fails=True)
        await later

    async def quietly():
        with contextlib.suppress(cw.CallFailed):
            await attempt()

    await quietly()
    gc.collect(0)
    await ctx.call(pay)


async def lost_to_a_cancel(ctx, make):
    async def limited(work, gate):
        async with gate:
            await work

    async def attempt():
        task = asyncio.create_task(limited(helper(ctx), asyncio.Semaphore(0)))
        await make()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    await attempt()
    await ctx.call(pay)


SOUND = [gathered_later, awaited_in_turn, collected, optional, made_tasks, kept_for_an_error]
SOUND += [lost_to_an_error, lost_to_a_cancel]


async def state_of(body, kind):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        await body(ctx, lambda: helper(ctx) if kind == "helper" else ctx.call(check))

    paid.clear()
    async with ScratchClerk() as clerk:
        return await (await clerk.start(order)).wait()


@pytest.mark.parametrize("kind", ["helper", "step"])
@pytest.mark.parametrize("body", SLIPS)
async def test_a_coroutine_that_is_taken_for_its_result_pays_nothing(body, kind):
    state = await state_of(body, kind)
    assert not paid
    assert "`await`" in state.error


@pytest.mark.parametrize("kind", ["helper", "step"])
@pytest.mark.parametrize("body", SOUND)
async def test_a_coroutine_may_be_kept_for_later(body, kind):
    state = await state_of(body, kind)
    assert (state.status, state.error, paid) == ("completed", None, [1])


async def test_a_workflows_own_variable_is_looked_at_too():
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        ok = helper(ctx)
        if ok:
            await ctx.call(pay)
        return str(ok)

    paid.clear()
    async with ScratchClerk() as clerk:
        assert "missing for `ok`" in (await (await clerk.start(order)).wait()).error
    assert not paid
