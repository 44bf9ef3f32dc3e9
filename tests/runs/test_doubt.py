"""A call whose outcome is unknown is asked about, and nothing runs it again unasked."""

import asyncio
import threading
from contextlib import suppress

import pytest
from support.agents import Script
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.testing import Call

SOON = 0.3


@pytest.fixture(autouse=True)
def little_grace(monkeypatch):
    monkeypatch.setattr("clerkwork.runs.worker.ending.GRACE", 0.05)


@pytest.fixture
def charge():
    """It charges, and the first time no reply comes."""

    @cw.function
    async def charge(amount: int = 40) -> str:
        charge.made += 1
        if charge.made == 1:
            await asyncio.Event().wait()
        return "charged"

    charge.made = 0
    return charge


async def in_doubt(run):
    (question,) = await questions_of(run)
    assert (question.kind, question.audience) == ("in-doubt", "operator")
    return question


async def settle(journal, target, replies, **options):
    """Each reply is given to a new worker, so that the run is replayed in between."""
    async with cw.Clerk(journal, [target]) as clerk:
        await in_doubt(await clerk.start(target, id="r", **options))
    for reply in replies:
        async with cw.Clerk(journal, [target]) as clerk:
            run = await clerk.get("r")
            await run.answer((await questions_of(run))[0], reply)
            state = await run.wait()
    return state


async def by_wait_for(ctx, target):
    return await asyncio.wait_for(ctx.call(target), SOON)


async def by_timeout(ctx, target):
    async with asyncio.timeout(SOON):
        return await ctx.call(target)


async def by_child(ctx, target):
    async def paying(ctx: cw.Context) -> str:
        return await ctx.call(target)

    return await by_wait_for(ctx, cw.workflow(paying))


async def by_deadline(ctx, target):
    async def paying(ctx: cw.Context) -> str:
        return await ctx.call(target)

    return await ctx.call(cw.workflow(timeout=SOON)(paying))


@pytest.mark.parametrize("limit", [by_wait_for, by_timeout, by_child, by_deadline])
@pytest.mark.parametrize(
    ("replies", "result", "made"),
    [(["done", "by phone"], "by phone", 1), (["fail"], "then charged", 2)],
)
async def test_a_retry_loop_waits_for_the_operator(tmp_path, charge, limit, replies, result, made):
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        with suppress(TimeoutError, cw.DeadlineExceeded, cw.CallFailed):
            return await limit(ctx, charge)
        return f"then {await ctx.call(charge)}"

    state = await settle(tmp_path / "runs.db", order, replies)
    assert (state.result, charge.made) == (result, made)


async def test_a_retry_after_the_deadline_is_not_cut_off_in_turn(journal, charge):
    state = await settle(journal, charge, ["retry"], deadline=SOON)
    assert (state.result, charge.made) == ("charged", 2)


async def test_an_agents_deadline_waits_for_the_call_of_its_sub_agent(journal, charge):
    payer = cw.Agent("payer", model=Script(Call("charge", {}), "Paid"), functions=[charge])
    desk = cw.Agent("desk", model=Script(Call("payer", {"message": "Pay"})), functions=[payer])
    state = await settle(journal, desk, ["done", "ok"], arguments="Pay", deadline=1)
    assert (state.error_type, charge.made) == ("DeadlineExceeded", 1)


async def test_a_call_that_the_code_walked_away_from_is_not_repeated_or_forgotten(journal):
    made, hang_up = [], asyncio.Event()

    @cw.function
    async def charge() -> None:
        made.append(1)
        await hang_up.wait()
        raise ConnectionResetError

    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        for _ in range(3):
            task = asyncio.create_task(ctx.call(charge))
            await asyncio.wait([task], timeout=0.1)
            task.cancel()
        await ctx.set_attributes({"gave": "up"})
        return "gave up"

    async with cw.Clerk(journal, [order]) as clerk:
        run = await clerk.start(order)
        await until(lambda: clerk.runs(attributes={"gave": "up"}))
        hang_up.set()
        await run.answer(await in_doubt(run), "done")
        assert (await run.result(), made) == ("gave up", [1])


async def test_a_timeout_round_gather_does_not_repeat_the_call_that_was_confirmed(journal, charge):
    @cw.workflow
    async def order(ctx: cw.Context) -> list:
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.gather(ctx.call(charge), ctx.sleep(0)), SOON)
        return [await ctx.call(charge)]

    state = await settle(journal, order, ["done", "first", "done", "second"])
    assert (state.result, charge.made) == (["second"], 1)


@pytest.mark.parametrize("how", ["gather", "race"])
async def test_a_task_that_nothing_waits_for_stays_cancelled(tmp_path, charge, how):
    async def charge_twice(ctx):
        return await ctx.call(charge), await ctx.call(charge, amount=1)

    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        work = asyncio.gather(charge_twice(ctx), ctx.sleep(99)) if how == "gather" else None
        task = asyncio.create_task(asyncio.wait_for(work or charge_twice(ctx), SOON))
        await asyncio.wait([task], timeout=SOON + 0.1)
        task.cancel()
        await ctx.set_attributes({"gave": "up"})
        await ctx.receive("go on")

    async with cw.Clerk(tmp_path / "runs.db", [order]) as clerk:
        run = await clerk.start(order)
        await until(lambda: clerk.runs(attributes={"gave": "up"}))
        for reply in ("done", "charged"):
            await run.answer((await questions_of(run))[0], reply)
        await status_of(run, "sleeping")
        await run.send("go on")
        assert ((await run.wait()).status, charge.made) == ("completed", 1)


@pytest.fixture
def flaky():
    @cw.function
    def flaky() -> str:
        flaky.made += 1
        raise TimeoutError("The read operation timed out")

    flaky.made = 0
    return flaky


def three_tries(function):
    @cw.workflow
    async def order(ctx: cw.Context) -> list:
        errors = []
        for _ in range(3):
            try:
                await ctx.call(function)
            except cw.ClerkworkError as error:
                errors.append(type(error).__name__)
        return errors

    return order


def and_more(function, **options):
    @cw.workflow(**options)
    async def paying(ctx: cw.Context) -> None:
        await ctx.call(function)
        await ctx.sleep(99)

    return paying


async def test_another_try_at_a_child_does_not_repeat_the_call_that_was_confirmed(journal, charge):
    order = three_tries(and_more(charge, timeout=SOON))
    state = await settle(journal, order, ["done", "ok"])
    assert "repeats an earlier call" in state.questions[0].text
    assert charge.made == 1


@pytest.mark.parametrize("in_a_child", [False, True])
async def test_an_unattended_retry_loop_repeats_nothing(journal, flaky, in_a_child):
    order = three_tries(and_more(flaky) if in_a_child else flaky)
    async with cw.Clerk(journal, [order]) as clerk:
        errors = await (await clerk.start(order, on_question="fail")).result()
    assert (errors, flaky.made) == (["Unanswered"] * 3, 1)


@pytest.mark.parametrize("first", [None, "done"])
async def test_declining_does_not_mean_that_the_call_was_not_made(journal, flaky, first):
    model = Script(Call("flaky", {}))
    desk = cw.Agent("desk", model=model, functions=[flaky])
    async with cw.Clerk(journal, [flaky, desk]) as clerk:
        runs = [await clerk.start(flaky), await clerk.start(desk, "Pay")]
        for run in runs:
            if first:
                await run.answer(await in_doubt(run), first)
            await run.decline((await questions_of(run))[0])
        assert ("has run" if first else "may have run") in (
            await status_of(runs[0], "failed")
        ).error
        await in_doubt(runs[1])
    assert "not made" not in model.saw("result")[0]
    assert flaky.made == 2


async def test_a_later_message_does_not_get_a_call_in_doubt_made_again(journal, flaky):
    model = Script(Call("flaky", {}), Call("flaky", {}), "We are checking.")
    desk = cw.Agent("desk", model=model, functions=[flaky])
    async with cw.Clerk(journal, [desk]) as clerk:
        await in_doubt(await clerk.say(desk, "Pay", conversation="c"))
        await (await clerk.say(desk, "Try it again", conversation="c")).wait()
    assert flaky.made == 1


async def test_a_persons_cancel_does_not_wait_for_the_operator(journal, charge):
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        return await by_wait_for(ctx, charge)

    async with cw.Clerk(journal, [order]) as clerk:
        await in_doubt(run := await clerk.start(order))
        await run.cancel()
        await status_of(run, "cancelled")


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
async def test_a_call_counts_against_its_limit_until_its_thread_has_ended(journal, ending):
    began, go_on = [], threading.Event()

    @cw.function(concurrency=1, idempotent=True, retries=0)
    def migrate(n: int) -> None:
        began.append(n)
        go_on.wait(30)

    limited = migrate.options(timeout=0.1) if ending == "timeout" else migrate
    async with cw.Clerk(journal, [limited]) as clerk:
        first = await clerk.start(limited, {"n": 1})
        await until(lambda: began)
        second = await clerk.start(limited, {"n": 2})
        await (first.wait() if ending == "timeout" else first.cancel())
        await asyncio.sleep(0.6)
        before = list(began)
        go_on.set()
        await second.wait()
    assert (before, began) == ([1], [1, 2])


@pytest.mark.parametrize("approval", [False, True])
async def test_an_answer_that_counts_on_a_call_beside_it_is_not_accepted(journal, approval):
    @cw.function(approval=approval)
    def refund() -> None:
        raise RuntimeError("The bank is shut.")

    hopeful = [Call("final_answer", {"value": True}), Call("refund", {})]
    model = Script(hopeful, Call("final_answer", {"value": False}))
    desk = cw.Agent("desk", model=model, functions=[refund], output=bool)
    async with cw.Clerk(journal, [desk]) as clerk:
        run = await clerk.start(desk, "Refund")
        for question in (await run.wait()).questions:
            await run.answer(question, "no")
        assert await run.result() is False
    assert "not accepted" in model.saw("result")[0]
