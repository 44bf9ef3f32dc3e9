import asyncio
import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.errors import Conflict


class Receipt(BaseModel):
    amount: Decimal
    token: SecretStr


@cw.function
async def double(n: int) -> int:
    return 2 * n


async def test_a_parked_workflow_gets_the_same_typed_values_again(journal):
    paid, seen = [], []

    @cw.function
    def pay(amount: Decimal) -> Receipt:
        paid.append(amount)
        return Receipt(amount=amount, token="tok-1234")

    @cw.workflow
    async def checkout(ctx: cw.Context, amount: Decimal) -> Receipt:
        receipt = await ctx.call(pay, amount=amount)
        seen.append((receipt, ctx.now(), ctx.random()))
        await ctx.receive("go")
        return receipt

    async with cw.Clerk(journal, [checkout]) as clerk:
        await status_of(await clerk.start(checkout, {"amount": "9.10"}, id="c"), "sleeping")
    async with cw.Clerk(journal, [checkout]) as clerk:
        run = await clerk.get("c")
        await run.send("go")
        assert await run.result() == Receipt(amount=Decimal("9.10"), token="tok-1234")
        assert "tok-1234" not in str(await run.events()) + str(await run.state())
    assert paid == [Decimal("9.10")]
    assert seen[0] == seen[1]


async def test_one_id_is_one_run(journal):
    async with cw.Clerk(journal, [double]) as clerk:
        runs = await asyncio.gather(*(clerk.start(double, {"n": 2}, id="x") for _ in range(3)))
        assert [await run.result() for run in runs] == [4, 4, 4]
        assert len(await clerk.runs()) == 1
        with pytest.raises(Conflict, match="other arguments"):
            await clerk.start(double, {"n": 3}, id="x")
        with pytest.raises(Conflict):
            await clerk.start(double, {"n": 2}, id="x", principal=cw.Principal("other"))


@pytest.mark.parametrize(("idempotent", "attempts"), [(True, 3), (False, 1)])
async def test_only_idempotent_functions_retry(journal, idempotent, attempts):
    calls = []

    @cw.function(idempotent=idempotent, backoff=0.01)
    async def flaky(call: cw.CallContext[str]) -> None:
        calls.append((call.deps, call.principal.id, call.idempotency_key))
        raise ConnectionRefusedError("down")

    @cw.workflow
    async def careful(ctx: cw.Context) -> str:
        try:
            await ctx.call(flaky)
        except cw.CallFailed as error:
            return error.type

    async with cw.Clerk(journal, [careful], deps="shop") as clerk:
        run = await clerk.start(careful, principal=cw.Principal("c-1"))
        assert await run.result() == "ConnectionRefusedError"
    assert calls == [("shop", "c-1", calls[0][2])] * attempts


@pytest.mark.parametrize(
    ("replies", "calls"), [(["retry"], 2), (["done", "7"], 1), (["?", "fail"], 1)]
)
async def test_a_timeout_leaves_a_payment_in_doubt(journal, replies, calls):
    attempts = []

    @cw.function(timeout=0.05)
    async def pay() -> int:
        attempts.append(1)
        if len(attempts) == 1:
            await asyncio.Event().wait()
        return 7

    async with cw.Clerk(journal, [pay]) as clerk:
        run = await clerk.start(pay)
        question = (await run.wait()).questions[0]
        assert (question.kind, question.choices) == ("in-doubt", ("retry", "done", "fail"))
        for reply in replies:
            await run.answer((await run.wait()).questions[0], reply)
        state = await run.wait()
    assert (state.result, len(attempts)) == (None if "fail" in replies else 7, calls)


async def test_blocked_functions_stall_no_other_run(journal):
    gate, entered = threading.Event(), []

    @cw.function
    def block() -> None:
        entered.append(1)
        gate.wait()

    async with cw.Clerk(journal, [block, double]) as clerk:
        try:
            await asyncio.gather(*(clerk.start(block) for _ in range(60)))
            await until(lambda: len(entered) == 60)
            assert await (await clerk.start(double, {"n": 1})).result() == 2
        finally:
            gate.set()


async def test_messages_queue_and_a_wait_can_time_out(journal):
    @cw.workflow
    async def listen(ctx: cw.Context) -> list:
        heard = [await ctx.receive("n", int), await ctx.receive("n", int)]
        try:
            await ctx.receive("n", timeout=0.01)
        except cw.DeadlineExceeded:
            return heard

    async with cw.Clerk(journal, [listen], worker=False) as web:
        run = await web.start(listen)
        await run.send("n", 1)
        await run.send("n", "2")
        assert len(await run.events()) == 3
        async with cw.Clerk(journal, [listen]):
            assert await run.result() == [1, 2]


async def test_asyncio_races_and_timeouts_replay(journal):
    @cw.workflow
    async def race(ctx: cw.Context) -> list:
        try:
            outcome = await asyncio.wait_for(ctx.ask("Anyone there?"), 0.02)
        except TimeoutError:
            outcome = "nobody"
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(ctx.call(double, n=n)) for n in range(3)]
        order = [await done for done in asyncio.as_completed([ctx.call(double, n=5)])]
        await ctx.receive("go")
        return [outcome, [task.result() for task in tasks], order]

    async with cw.Clerk(journal, [race]) as clerk:
        run = await clerk.start(race)
        await until(lambda: _asked_for(run, "receive"))
        assert (await run.state()).questions == []
        await run.send("go")
        assert await run.result() == ["nobody", [0, 2, 4], [10]]


async def _asked_for(run, kind):
    return any(event.data.get("kind") == kind for event in await run.events())


async def test_cancel_reaches_children_and_their_calls(journal):
    started, stopped = asyncio.Event(), asyncio.Event()

    @cw.function(idempotent=True)
    async def hang() -> None:
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    @cw.workflow
    async def child(ctx: cw.Context) -> None:
        await asyncio.gather(ctx.call(hang), ctx.ask("Well?"))

    @cw.workflow
    async def parent(ctx: cw.Context) -> None:
        await (await ctx.start(child)).result()

    async with cw.Clerk(journal, [parent]) as clerk:
        run = await clerk.start(parent)
        await started.wait()
        await run.cancel()
        await stopped.wait()
        assert [(r.status, r.questions) for r in await clerk.runs()] == [("cancelled", [])] * 2
        with pytest.raises(cw.RunCancelled):
            await run.result()


async def test_a_deadline_ends_a_parked_run(journal):
    async with cw.Clerk(journal, [double]) as clerk:
        run = await clerk.start(double, deadline=timedelta(seconds=1.2))
        assert (await status_of(run, "failed")).error_type == "DeadlineExceeded"


async def test_leaving_finishes_the_call_in_flight_and_repeats_none(journal):
    calls = []

    @cw.function
    async def slow(n: int) -> None:
        calls.append(n)
        await asyncio.sleep(0.2)

    @cw.workflow
    async def twice(ctx: cw.Context) -> None:
        await ctx.call(slow, n=1)
        await ctx.call(slow, n=2)

    async with cw.Clerk(journal, [twice]) as clerk:
        await clerk.start(twice, id="t")
        await until(lambda: calls)
    async with cw.Clerk(journal, [twice]) as clerk:
        assert (await (await clerk.get("t")).wait()).status == "completed"
    assert calls == [1, 2]


async def test_a_fork_keeps_early_steps_and_asks_before_repeating_a_payment(journal):
    calls = []

    @cw.function(idempotent=True)
    async def look(call: cw.CallContext, n: int) -> int:
        calls.append((n, call.idempotency_key))
        return n

    @cw.function
    async def pay() -> None:
        calls.append("pay")

    @cw.workflow
    async def inner(ctx: cw.Context) -> None:
        await ctx.call(pay)

    @cw.workflow
    async def flow(ctx: cw.Context) -> int:
        total = await ctx.receive("n") + await ctx.call(look, n=1) + await ctx.call(look, n=2)
        await ctx.call(inner)
        return total

    async with cw.Clerk(journal, [flow]) as clerk:
        run = await clerk.start(flow)
        await run.send("n", 10)
        assert await run.result() == 13
        forked = await run.fork("3")
        (question,) = await questions_of(forked)
        assert question.kind == "in-doubt"
        await forked.answer(question, "done")
        assert await forked.result() == 13
    assert calls[2:] == ["pay", calls[1]]


async def test_a_concurrency_limit_holds_for_each_key_across_workers(journal):
    running, most = {"a": 0, "b": 0}, {"a": 0, "b": 0}
    both = asyncio.Event()

    @cw.function(concurrency=cw.Concurrency(2, key=lambda arguments, _: arguments["tenant"]))
    async def work(tenant: str) -> None:
        running[tenant] += 1
        most[tenant] = max(most[tenant], running[tenant])
        if running == {"a": 2, "b": 2}:
            both.set()
        await both.wait()
        await asyncio.sleep(0.01)
        running[tenant] -= 1

    async with cw.Clerk(journal, [work]) as one, cw.Clerk(journal, [work]) as two:
        runs = [await c.start(work, {"tenant": t}) for t in "aaaabb" for c in (one, two)]
        await asyncio.gather(*(run.result() for run in runs))
    assert most == {"a": 2, "b": 2}


async def test_higher_priority_goes_first(journal):
    order = []

    @cw.function
    async def note(n: int) -> None:
        order.append(n)

    async with cw.Clerk(journal, [note], worker=False) as web:
        runs = [await web.start(note, {"n": n}, priority=n) for n in (0, -1, 5)]
        assert (await web.health())["queue_depth"] == 3
        async with cw.Clerk(journal, [note], concurrency=1):
            await asyncio.gather(*(run.result() for run in runs))
    assert order == [5, 0, -1]


async def test_a_worker_leaves_runs_whose_code_it_lacks(journal):
    @cw.function
    async def other() -> None: ...

    async with cw.Clerk(journal, [double], worker=False) as web, cw.Clerk(journal, [other]):
        left = await web.start(double, {"n": 1})
        await (await web.start(other)).result()
        assert len(await left.events()) == 1


async def test_runs_of_a_conversation_take_turns(journal):
    order = []

    @cw.function
    async def turn(n: int) -> None:
        order.append(n)
        await asyncio.sleep(0.03)
        order.append(n)

    async with cw.Clerk(journal, [turn]) as clerk:
        runs = [await clerk.start(turn, {"n": n}, conversation="c") for n in range(3)]
        await runs[-1].result()
        with pytest.raises(cw.ClerkworkError, match="someone else"):
            await clerk.start(turn, conversation="c", principal=cw.Principal("other"))
    assert order == [0, 0, 1, 1, 2, 2]


def test_the_blocking_helper(tmp_path):
    assert cw.run(double, {"n": 4}, journal=tmp_path / "runs.db") == 8
    with pytest.raises(cw.Unanswered, match="parked"):
        cw.run(double, journal=tmp_path / "runs.db")


async def test_a_waiter_gets_the_state_that_is_stored(journal):
    @cw.function
    async def slow(fail: bool) -> SecretStr:
        await asyncio.sleep(0.01)
        return 1 / 0 if fail else SecretStr("tok-1234")

    async with cw.Clerk(journal, [slow]) as clerk:
        for fail in (False, True):
            run = await clerk.start(slow, {"fail": fail}, attributes={"k": "v"})
            assert await run.wait() == await run.state()


async def test_a_child_can_have_a_timeout(journal):
    @cw.workflow
    async def child(ctx: cw.Context) -> None:
        await ctx.receive("never")

    @cw.workflow
    async def parent(ctx: cw.Context) -> str:
        try:
            await ctx.call(child.options(timeout=0.05))
        except cw.DeadlineExceeded:
            return "gave up"

    async with cw.Clerk(journal, [parent, child]) as clerk:
        assert await (await clerk.start(parent)).result() == "gave up"
        with pytest.raises(cw.ClerkworkError, match="Arguments go in a mapping"):
            await clerk.start(double, n=1)
