"""Ways in which a run could repeat an effect, lose a write or hang."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import pytest
from pydantic import SecretStr
from support import bytes_under
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.errors import UsageError
from clerkwork.journal.privacy import keys
from clerkwork.testing import Call, ScratchClerk, ScriptedModel


@cw.function
async def echo(text: str) -> str:
    return text


@pytest.fixture
async def clerk(journal):
    async with cw.Clerk(journal) as clerk:
        yield clerk


async def test_no_fork_pays_again_unasked_whatever_its_order_or_its_siblings(clerk):
    paid, payees, broken = [], ["A"], [True]

    @cw.function(idempotent=True, retries=0)
    async def look_up() -> list[str]:
        if broken.pop() if broken else False:
            raise ConnectionError
        return payees

    @cw.function
    async def pay(call: cw.CallContext, payee: str) -> None:
        paid.append((payee, call.idempotency_key))

    @cw.workflow
    async def payroll(ctx: cw.Context) -> None:
        for payee in await ctx.call(look_up):
            await ctx.call(pay, payee=payee)

    failed = await clerk.start(payroll)
    await failed.wait()
    await (await failed.fork()).result()
    payees.insert(0, "B")
    second = await failed.fork()
    await second.answer((await second.wait()).questions[0], "retry")
    (question,) = (await second.wait()).questions
    assert (question.kind, question.arguments) == ("in-doubt", {"payee": "A"})
    assert [payee for payee, _ in paid] == ["A", "B"]
    assert paid[0][1] != paid[1][1]


async def test_a_variant_with_other_options_cannot_hide_behind_the_listed_name(clerk):
    await clerk.start(echo)
    with pytest.raises(UsageError, match="other options"):
        await clerk.start(echo.options(approval=True))


async def test_the_loser_of_a_race_takes_no_message(journal):
    @cw.workflow
    async def cart(ctx: cw.Context) -> list[str]:
        heard = []
        while len(heard) < 2:
            waits = [asyncio.create_task(ctx.receive(topic)) for topic in ("add", "remove")]
            done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            heard += [task.result() for task in done]
            for task in pending:
                task.cancel()
        return heard

    async with cw.Clerk(journal, [cart], worker=False) as web:
        run = await web.start(cart)
        await run.send("remove", "first")
        await run.send("add", "second")
        async with cw.Clerk(journal, [cart]):
            assert await run.result() == ["first", "second"]


async def test_odd_exceptions_and_unstorable_arguments_fail_the_run_and_spare_the_worker(clerk):
    class Odd(BaseException): ...

    @cw.function
    def exhausted() -> None:
        next(iter([]))

    @cw.function
    async def odd() -> None:
        raise Odd

    @cw.workflow
    async def exits(ctx: cw.Context) -> None:
        sys.exit(3)

    @cw.workflow
    async def broken_text(ctx: cw.Context) -> None:
        await ctx.call(echo, text=os.fsdecode(b"caf\xe9"))

    for target in (exhausted, odd, exits, broken_text):
        assert (await (await clerk.start(target)).wait()).status == "failed", target
    assert await (await clerk.start(echo, {"text": "alive"})).result() == "alive"


async def test_a_child_that_was_given_up_on_asks_no_more(clerk):
    @cw.workflow
    async def child(ctx: cw.Context) -> str:
        return await ctx.call(echo.options(approval=True), text="paid")

    @cw.workflow
    async def parent(ctx: cw.Context) -> None:
        waiting = asyncio.create_task(ctx.call(child))
        await ctx.receive("give up")
        waiting.cancel()
        await ctx.receive("end")

    run = await clerk.start(parent)
    await questions_of(run)
    await run.send("give up")
    await status_of(run, "sleeping")
    (given_up,) = await clerk.runs(parent=run.id)
    assert not given_up.questions
    await status_of(given_up, "cancelled")


async def test_a_payment_in_flight_at_a_cancel_finishes_and_is_recorded(clerk):
    began, cancelled = asyncio.Event(), asyncio.Event()

    @cw.function
    async def pay() -> str:
        began.set()
        await cancelled.wait()
        return "receipt-1"

    async def is_recorded():
        return "receipt-1" in str(await run.events())

    run = await clerk.start(pay)
    await began.wait()
    await run.cancel()
    cancelled.set()
    await until(is_recorded)
    assert (await run.state()).status == "cancelled"


async def test_a_later_handle_does_not_know_an_erased_result(clerk):
    first = await clerk.start(echo, {"text": "x"}, retention=0)
    kept = await clerk.start(echo, {"text": "y"})
    assert [await first.result(), await kept.result()] == ["x", "y"]
    await clerk.forget(kept.id)
    for handle in (await clerk.get(first.id), kept):
        with pytest.raises(cw.RunExpired):
            await handle.result()
    assert await first.result() == "x"


async def test_a_live_worker_follows_a_rotation_and_seals_echoes_from_the_start(tmp_path):
    @cw.function
    async def unlock(pin: SecretStr, note: str) -> int:
        return len(pin.get_secret_value())

    given = {"pin": "hunter-22", "note": "use hunter-22"}
    async with cw.Clerk(tmp_path / "runs.db", [unlock]) as clerk:
        await (await clerk.start(unlock, given)).result()
        async with cw.Clerk(tmp_path / "runs.db", worker=False) as other:
            await keys.rotate(other.database)
        (key_file := tmp_path / "runs.db.key").write_text(key_file.read_text().split()[0])
        assert await (await clerk.start(unlock, given)).result() == 9
    assert b"hunter-22" not in bytes_under(tmp_path)


async def test_unlisted_children_cost_their_parent_few_replays(tmp_path):
    replays = []

    @cw.workflow
    async def child(ctx: cw.Context) -> str:
        return await ctx.receive("go")

    @cw.workflow
    async def parent(ctx: cw.Context) -> int:
        replays.append(1)
        return len(await asyncio.gather(*(ctx.call(child) for _ in range(50))))

    async def all_asleep():
        return len(found := await clerk.runs(status="sleeping")) == 50 and found

    async with cw.Clerk(tmp_path / "runs.db", [parent]) as clerk:
        await clerk.start(parent, id="p")
        await until(all_asleep)
    async with cw.Clerk(tmp_path / "runs.db", [parent]) as clerk:
        await asyncio.gather(*(run.send("go", "") for run in await all_asleep()))
        assert await (await clerk.get("p")).result() == 50
    assert len(replays) < 10


async def test_a_run_that_an_old_worker_stalled_resumes_on_one_that_is_already_up(journal):
    def version(text):
        @cw.workflow(name="flow")
        async def flow(ctx: cw.Context) -> str:
            return await ctx.call(echo, text=text) + await ctx.receive("go")

        return flow

    async with cw.Clerk(journal, [version("new")], concurrency=1) as new:
        await status_of(run := await new.start("flow"), "sleeping")
        hidden = new.targets.pop("flow")
        async with cw.Clerk(journal, [version("old")]):
            await run.send("go", "!")
            assert (await run.wait()).stalled
        new.targets["flow"] = hidden
        assert (await status_of(run, "completed")).result == "new!"


async def test_a_timer_that_is_due_goes_before_a_backlog(journal):
    order = []

    @cw.workflow
    async def note(ctx: cw.Context, seconds: float) -> None:
        if seconds:
            await ctx.sleep(seconds)
        order.append(seconds)

    async with cw.Clerk(journal, [note]) as clerk:
        state = await status_of(await clerk.start(note, {"seconds": 1.5}), "sleeping")
    async with cw.Clerk(journal, [note], worker=False) as web:
        backlog = [await web.start(note, {"seconds": 0}) for _ in range(3)]
        await until(lambda: web.database.clock() > state.wakes + 0.1)
        async with cw.Clerk(journal, [note], concurrency=1):
            await backlog[-1].result()
    assert order == [1.5, 0, 0, 0]


async def test_one_bad_write_fails_alone(clerk):
    def bad(tx):
        raise ValueError("a bug")

    writes = [
        clerk.start(echo, {"text": "x"}),
        clerk.database.write(bad),
        clerk.start(echo, {"text": "y"}),
    ]
    first, refusal, second = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(refusal, ValueError)
    assert [await first.result(), await second.result()] == ["x", "y"]


async def test_a_grandchild_outlives_its_unlisted_parent(journal):
    @cw.workflow
    async def reminder(ctx: cw.Context) -> str:
        return await ctx.receive("go")

    @cw.workflow
    async def middle(ctx: cw.Context) -> str:
        return (await ctx.start(reminder)).id

    @cw.workflow
    async def root(ctx: cw.Context) -> str:
        return await ctx.call(middle)

    async with cw.Clerk(journal, [root]) as clerk:
        grandchild = await (await clerk.start(root)).result()
    async with cw.Clerk(journal, [root]) as clerk:
        await (run := await clerk.get(grandchild)).send("go", "reminded")
        assert await run.result() == "reminded"


async def test_workers_do_not_dismiss_each_other_after_a_long_lock(tmp_path):
    path, gate = tmp_path / "runs.db", asyncio.Event()

    @cw.function
    async def pay() -> None:
        await gate.wait()

    async with cw.Clerk(path, [pay], lease=2) as one, cw.Clerk(path, [pay], lease=2) as two:
        runs = [await clerk.start(pay) for clerk in (one, two)]
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await asyncio.sleep(3)
        await asyncio.sleep(0.5)
        gate.set()
        assert [(await run.wait()).status for run in runs] == ["completed"] * 2


async def test_a_result_is_durable_before_the_next_model_call_begins(tmp_path):
    stored = []

    def script(prompt):
        with closing(sqlite3.connect(tmp_path / "runs.db")) as journal:
            stored.append("receipt-1" in str(journal.execute("SELECT data FROM events").fetchall()))
        return "done" if len(stored) > 1 else Call("pay")

    @cw.function
    async def pay() -> str:
        return "receipt-1"

    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        agent = cw.Agent("desk", model=ScriptedModel(script), functions=[pay])
        await (await clerk.start(agent, "Pay")).result()
    assert stored == [False, True]


async def test_the_idempotency_key_does_not_depend_on_the_order_of_arguments(tmp_path):
    keys, orders = [], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]

    @cw.function(idempotent=True)
    async def charge(call: cw.CallContext, a: int, b: int) -> None:
        keys.append(call.idempotency_key)

    @cw.workflow
    async def checkout(ctx: cw.Context) -> None:
        await ctx.call(charge, orders[len(keys)])

    async with ScratchClerk([checkout]) as clerk:
        clerk.crash_after(charge, recorded=False)
        await (await clerk.start(checkout)).result()
    assert keys == [keys[0]] * 2


async def test_forks_of_a_child_and_of_its_parent_are_one_family(journal):
    paid, broken = [], [True]

    @cw.function
    async def pay() -> None:
        paid.append(1)

    @cw.function(idempotent=True, retries=0)
    async def look() -> None:
        assert not broken

    @cw.workflow
    async def child(ctx: cw.Context) -> None:
        await ctx.call(look)
        await ctx.call(pay)

    @cw.workflow
    async def parent(ctx: cw.Context) -> None:
        await ctx.call(child)

    async with cw.Clerk(journal, [parent, child]) as clerk:
        await (run := await clerk.start(parent)).wait()
        broken.clear()
        (failed_child,) = await clerk.runs(parent=run.id)
        await (first := await failed_child.fork()).result()
        assert (await (await run.fork()).wait()).questions[0].kind == "in-doubt"
        await first.fork()
        assert await clerk.forget(first.id) == 2
        await clerk.forget(run.id)
        assert all(found.summary.expired for found in await clerk.runs())
    assert paid == [1]


async def test_a_refused_start_writes_nothing_into_the_run_that_has_its_id(clerk):
    @cw.workflow
    async def quick(ctx: cw.Context, text: str) -> None:
        await ctx.ask(echo.contract, values={"text": text})
        await ctx.receive("never")

    await (run := await clerk.start(quick, {"text": "first"}, id="r")).cancel()
    with pytest.raises(UsageError):
        await clerk.start(quick, {"text": "second"}, id="r")
    await (await clerk.start(echo, {"text": "later"})).result()
    assert "second" not in str(await run.events())


async def test_a_deadline_lets_a_payment_in_flight_finish_on_the_record(clerk):
    @cw.function
    async def pay() -> str:
        await asyncio.sleep(0.7)
        return "receipt-1"

    @cw.workflow
    async def checkout(ctx: cw.Context) -> None:
        await ctx.call(pay)
        await ctx.receive("never")

    run = await clerk.start(checkout, deadline=0.5)
    assert (await run.wait()).error_type == "DeadlineExceeded"
    events = str(await run.events())
    assert ("receipt-1" in events) == ("attempt" in events)


async def test_a_call_given_up_on_before_it_began_is_not_waited_for(journal):
    @cw.function(idempotent=True)
    async def poll() -> None:
        await asyncio.Event().wait()

    @cw.workflow
    async def watch(ctx: cw.Context) -> None:
        waits = [asyncio.create_task(each) for each in (ctx.call(poll), ctx.receive("stop"))]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)

    async with cw.Clerk(journal, [watch], worker=False) as web:
        await (run := await web.start(watch)).send("stop")
        async with cw.Clerk(journal, [watch]):
            await run.result()
        assert (await run.state()).status == "completed"


async def test_a_stalled_run_holds_up_no_other_under_a_limit(journal):
    gate = asyncio.Event()

    @cw.function(concurrency=1)
    async def scarce(n: int) -> int:
        await gate.wait()
        return n

    def version(n):
        @cw.workflow(name="flow")
        async def flow(ctx: cw.Context) -> int:
            return await ctx.call(scarce, n=n)

        return flow

    async def has_queued():
        return any(event.type == "step.queued" for event in await run.events())

    async with cw.Clerk(journal, [scarce]) as other:
        first = await other.start(scarce, {"n": 0})
        async with cw.Clerk(journal, [version(1)]) as old:
            run = await other.get((await old.start("flow")).id)
            await until(has_queued)
        async with cw.Clerk(journal, [version(2)]):
            gate.set()
            await first.result()
            await status_of(run, "waiting")
            assert await (await other.start(scarce, {"n": 3})).result() == 3
        async with cw.Clerk(journal, [version(1)]):
            assert await run.result() == 1


async def test_cancelling_a_transient_run_tells_its_starter_so(clerk):
    await (run := await clerk.start(echo, retention=0)).cancel()
    with pytest.raises(cw.RunCancelled):
        await run.result()
