import asyncio

import pytest
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.testing import ScratchClerk

log = []


@pytest.fixture(autouse=True)
def empty_log():
    log.clear()


@cw.function
async def note(text: str) -> None:
    log.append(text)


@cw.workflow
async def hold(ctx: cw.Context, seat: str = "1") -> None:
    await ctx.call(note, text=f"hold {seat}")
    try:
        await ctx.ask("Confirm?", bool)
    finally:
        await ctx.call(note, text=f"release {seat}")


async def test_a_cancel_runs_finally_before_it_returns(journal):
    async with cw.Clerk(journal, [hold]) as clerk:
        await (run := await clerk.start(hold)).wait()
        await run.cancel("Too late.")
        state = await run.state()
    assert (state.status, state.error, log) == ("cancelled", "Too late.", ["hold 1", "release 1"])


async def test_force_runs_no_more_code():
    async with ScratchClerk([hold]) as clerk:
        await (run := await clerk.start(hold)).wait()
        await run.cancel(force=True)
        assert ((await run.state()).status, log) == ("cancelled", ["hold 1"])


async def test_a_cancel_waits_for_a_worker_and_takes_no_reply_meanwhile(journal):
    async with cw.Clerk(journal, [hold]) as clerk:
        (question,) = (await (await clerk.start(hold, id="r")).wait()).questions
    async with cw.Clerk(journal, worker=False) as clerk:
        await (run := await clerk.get("r")).cancel()
        with pytest.raises(cw.ClerkworkError, match="withdrawn"):
            await run.answer(question, "yes")
    async with cw.Clerk(journal, [hold]) as clerk:
        assert (await (await clerk.get("r")).wait()).status == "cancelled"
    assert log == ["hold 1", "release 1"]


async def test_a_deadline_cleans_up_from_the_inside_out():
    @cw.workflow
    async def trip(ctx: cw.Context) -> None:
        try:
            await asyncio.gather(
                ctx.call(hold, seat="a"), ctx.call(hold, seat="b"), return_exceptions=True
            )
        finally:
            await ctx.call(note, text="trip")

    async with ScratchClerk([trip]) as clerk:
        await questions_of(run := await clerk.start(trip, deadline=60), 2)
        await clerk.advance(61)
        assert (await status_of(run, "failed")).error_type == "DeadlineExceeded"
    assert (sorted(log[2:4]), log[4:]) == (["release a", "release b"], ["trip"])


async def test_cleanup_can_ask_outlives_a_restart_and_ignores_a_second_cancel(journal):
    @cw.workflow
    async def careful(ctx: cw.Context) -> str:
        try:
            await ctx.receive()
        except asyncio.CancelledError:
            await ctx.call(note, text="first")
            await ctx.call(note.options(approval=True), text="second")
        return "swallowed"

    async with cw.Clerk(journal, [careful]) as clerk:
        await status_of(run := await clerk.start(careful, id="r"), "sleeping")
        await run.cancel()
        await run.cancel()
    async with cw.Clerk(journal, [careful]) as clerk:
        assert await clerk.check_replay() == {}
        run = await clerk.get("r")
        await run.answer((await run.wait()).questions[0], "yes")
        assert ((await run.wait()).status, log) == ("cancelled", ["first", "second"])


async def test_every_task_cleans_up():
    async def branch(ctx, name):
        try:
            await ctx.receive(name)
        finally:
            await ctx.call(note, text=name)
            await ctx.call(note, text=name)

    @cw.workflow
    async def wide(ctx: cw.Context) -> None:
        background = asyncio.create_task(branch(ctx, "a"))
        async with asyncio.TaskGroup() as group:
            group.create_task(branch(ctx, "b"))
            group.create_task(branch(ctx, "c"))
        await background

    async with ScratchClerk([wide]) as clerk:
        await status_of(run := await clerk.start(wide), "sleeping")
        await run.cancel()
        await status_of(run, "cancelled")
    assert sorted(log) == list("aabbcc")


async def test_a_call_in_flight_ends_first_so_that_what_it_took_is_released(journal):
    began, asked = asyncio.Event(), asyncio.Event()

    @cw.function
    async def reserve() -> str:
        began.set()
        await asked.wait()
        return "seat 4"

    @cw.workflow
    async def book(ctx: cw.Context) -> None:
        seat = await ctx.call(reserve)
        try:
            await ctx.call(note, text="pay")
        finally:
            await ctx.call(note, text=f"release {seat}")

    async with cw.Clerk(journal, [book]) as clerk:
        run = await clerk.start(book)
        await began.wait()
        cancelling = asyncio.create_task(run.cancel())

        async def is_requested():
            return any(event.type == "cancel.requested" for event in await run.events())

        await until(is_requested)
        asked.set()
        await cancelling
        assert (await status_of(run, "cancelled")).error == ""
    assert log == ["release seat 4"]


@cw.workflow(name="hold")
async def changed(ctx: cw.Context, seat: str = "1") -> None:
    await ctx.call(note, text="something else")


@pytest.mark.parametrize("code", [[], [changed]], ids=["gone", "changed"])
async def test_a_run_that_cannot_go_on_is_cancelled_and_says_what_was_skipped(tmp_path, code):
    async with cw.Clerk(tmp_path / "runs.db", [hold]) as clerk:
        await (await clerk.start(hold, id="r")).wait()
    async with cw.Clerk(tmp_path / "runs.db", code) as clerk:
        await (run := await clerk.get("r")).cancel()
        state = await run.state()
    assert (state.status, log) == ("cancelled", ["hold 1"])
    assert "no `finally` block ran" in state.error


async def test_a_cleanup_that_fails_is_reported():
    @cw.workflow
    async def clumsy(ctx: cw.Context) -> None:
        try:
            await ctx.receive()
        finally:
            raise KeyError("seat")

    async with ScratchClerk([clumsy]) as clerk:
        await status_of(run := await clerk.start(clumsy), "sleeping")
        await run.cancel()
        assert "cleanup failed. KeyError" in (await status_of(run, "cancelled")).error


async def test_a_fork_of_a_cancelled_run_is_not_cancelled():
    async with ScratchClerk([hold]) as clerk:
        await (run := await clerk.start(hold)).wait()
        await run.cancel()
        assert (await (await run.fork("3")).wait()).questions[0].text == "Confirm?"


async def forgets_await(ctx):
    ctx.call(note, text="mail")


async def leaves_a_task(ctx):
    asyncio.create_task(ctx.call(note, text="mail"))  # noqa: RUF006


async def leaves_an_approval(ctx):
    asyncio.create_task(ctx.call(note.options(approval=True), text="mail"))  # noqa: RUF006
    await ctx.sleep(0)


async def cancels_its_task(ctx):
    asyncio.create_task(ctx.call(note, text="mail")).cancel()


async def leaves_a_wait(ctx):
    tasks = [asyncio.create_task(step) for step in (ctx.receive(), ctx.ask("Now?"), ctx.sleep(0))]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (forgets_await, "failed"),
        (leaves_a_task, "failed"),
        (leaves_an_approval, "failed"),
        (cancels_its_task, "completed"),
        (leaves_a_wait, "completed"),
    ],
)
async def test_a_run_does_not_complete_with_a_call_that_never_ran(body, status):
    async with ScratchClerk() as clerk:
        state = await status_of(await clerk.start(cw.workflow(body)), status)
    assert log == []
    assert status == "completed" or "step 1, call `note`, had run" in state.error
