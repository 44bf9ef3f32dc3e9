"""Ordinary mistakes and deploys give no second effect and no changed value."""

import asyncio
import contextlib
import enum
import gc
import json
import signal
import time
from decimal import Decimal

import pytest
from dateutil import parser
from pydantic import SecretStr, create_model
from support.waiting import questions_of

import clerkwork as cw
from clerkwork.errors import UsageError
from clerkwork.runs.steps.calling.lost_replies import may_have_happened
from clerkwork.testing import ScratchClerk

paid = []


@pytest.fixture(autouse=True)
def nothing_paid():
    paid.clear()


@cw.function
async def pay(cents: int, rate: float = 1.0) -> None:
    paid.append((cents, rate))
    await asyncio.sleep(0.05)


@cw.function
async def email() -> None:
    raise ValueError("The mail is down.")


async def state_of(body):
    async with ScratchClerk() as clerk:
        run = await clerk.start(cw.workflow(body), principal=cw.Principal("customer"))
        return await run.wait()


@pytest.mark.parametrize("slip", ["tested", "held", "dropped", "helper", "sleep"])
async def test_a_forgotten_await_pays_nothing(slip):
    async def order(ctx: cw.Context) -> None:
        async def approved():
            return await ctx.ask("Approve?", bool)

        answer = ctx.ask("Approve?", bool) if slip == "held" else True
        if slip == "dropped":
            ctx.sleep(86400)
        if slip == "sleep":
            asyncio.sleep(86400)
        if slip == "tested" and not ctx.ask("Approve?", bool):
            return
        if answer and (slip != "helper" or approved()):
            await ctx.call(pay, cents=5)

    error = (await state_of(order)).error
    assert "`await`" in error
    assert "test_slips.py, line" in error
    assert not paid


async def test_steps_may_be_made_first_and_gathered_later():
    async def order(ctx: cw.Context) -> None:
        later = [ctx.call(pay, cents=5) for _ in range(2)]
        await ctx.call(pay, cents=5)
        await asyncio.gather(*later)
        task = asyncio.create_task(ctx.call(pay, cents=5))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(task), 0.01)
        await task
        await ctx.call(pay, cents=5)

    assert ((await state_of(order)).status, len(paid)) == ("completed", 5)


GIVING_UP = {
    "gather": lambda charge, mail: asyncio.gather(charge(), mail()),
    "nested": lambda charge, mail: asyncio.gather(charge(), asyncio.gather(mail())),
    "shield": lambda charge, _: asyncio.wait_for(asyncio.shield(charge()), 0.01),
    "both": lambda charge, _: asyncio.wait_for(asyncio.shield(asyncio.gather(charge())), 0.01),
}


@pytest.mark.parametrize("pause", [0, 0.15])
@pytest.mark.parametrize("how", GIVING_UP)
async def test_a_retry_asks_before_repeating_a_call_that_was_left_running(how, pause):
    async def order(ctx: cw.Context) -> None:
        with contextlib.suppress(cw.CallFailed, TimeoutError):
            await GIVING_UP[how](lambda: ctx.call(slow), lambda: ctx.call(email))
        ended.append(asyncio.get_running_loop())
        await ctx.sleep(pause)
        await ctx.call(slow)

    ended = []

    @cw.function
    async def slow() -> None:
        paid.append(1)
        while not ended:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.03)

    assert [question.kind for question in (await state_of(order)).questions] == ["in-doubt"]
    assert paid == [1]


async def test_a_retry_asks_before_repeating_a_call_whose_result_a_gather_dropped():
    async def order(ctx: cw.Context) -> None:
        async def mail_later():
            await ctx.call(pay, cents=1)
            await ctx.sleep(0.1)
            await ctx.call(email)

        with contextlib.suppress(cw.CallFailed):
            await asyncio.gather(ctx.call(pay, cents=5), mail_later())
        await ctx.call(pay, cents=5)

    assert [question.kind for question in (await state_of(order)).questions] == ["in-doubt"]
    assert sorted(paid) == [(1, 1.0), (5, 1.0)]


@pytest.mark.parametrize(("reply", "payments"), [("done", 1), ("fail", 1), ("retry", 2)])
async def test_a_retry_loop_that_gives_up_still_waits_for_the_operator(reply, payments):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        for _ in range(2):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(ctx.call(pay, cents=5)), 0.001)

    async with ScratchClerk() as clerk:
        (question,) = await questions_of(run := await clerk.start(order))
        await run.answer(question, reply)
        assert ((await run.wait()).status, len(paid)) == ("completed", payments)


async def test_a_decimal_that_converts_exactly_is_converted():
    async def order(ctx: cw.Context) -> None:
        await ctx.call(pay, cents=Decimal("1050.00"), rate=Decimal("10.1"))

    await state_of(order)
    assert repr(paid) == "[(1050, 10.1)]"


@cw.workflow
async def refund(ctx: cw.Context, cents: int) -> None:
    await ctx.call(pay, cents=cents)


@pytest.mark.parametrize("target", [pay, refund])
@pytest.mark.parametrize(
    ("given", "audience"),
    [
        ({"cents": 19.99 * 100}, "operator"),
        ({"cents": Decimal("10.5")}, "operator"),
        ({"cent": 5}, "operator"),
        ({}, "person"),
    ],
)
async def test_the_customer_does_not_mend_a_workflows_bug(target, given, audience):
    async def order(ctx: cw.Context) -> None:
        await ctx.call(target, given)

    assert [question.audience for question in (await state_of(order)).questions] == [audience]


async def deploy(tmp_path, before, after, arguments=None):
    """Park a run under one workflow, and say yes to it under the other."""
    async with cw.Clerk(tmp_path / "runs.db", [before]) as clerk:
        (question,) = await questions_of(await clerk.start(before, arguments, id="r"))
    async with cw.Clerk(tmp_path / "runs.db", [after]) as clerk:
        await (run := await clerk.get("r")).answer(question, "yes")
        return await run.wait()


async def test_an_approval_pins_nested_defaults(tmp_path):
    def version(currency):
        money = create_model("Money", amount=int, currency=(str, currency))

        @cw.function(approval=True)
        def send(sums: list[money]) -> None:
            paid.append(sums[0].currency)

        @cw.workflow
        async def order(ctx: cw.Context) -> None:
            await ctx.call(send, sums=[{"amount": 5}])

        return order

    await deploy(tmp_path, version("EUR"), version("USD"))
    assert paid == ["EUR"]


async def test_a_run_keeps_its_defaults_and_enum_members(tmp_path):
    def version(default, members):
        verdicts = enum.Enum("Verdict", members)

        @cw.function
        def check() -> verdicts:
            return verdicts.ACCEPT

        @cw.workflow
        async def order(ctx: cw.Context, currency: str = default) -> str:
            verdict = await ctx.call(check)
            await ctx.ask("Go on?", bool)
            return f"{currency} {verdict.name}"

        return order

    before, after = version("EUR", "REJECT ACCEPT"), version("USD", "REJECT REVIEW ACCEPT")
    assert (await deploy(tmp_path, before, after)).result == "EUR ACCEPT"


@pytest.mark.parametrize("first", ["first-pin", None])
async def test_a_run_keeps_its_secret_defaults_sealed(tmp_path, first):
    def version(default):
        default = default and SecretStr(default)
        login = create_model("Login", user=(str, "ann"), key=(SecretStr | None, default))

        @cw.workflow
        async def order(ctx: cw.Context, to: login, pin: SecretStr | None = default) -> None:
            await ctx.ask("Go on?", bool)
            paid.extend(each and each.get_secret_value() for each in (pin, to.key))

        return order

    await deploy(tmp_path, version(first), version("second-pin"), {"to": {}})
    assert paid == [first, first]
    assert b"first-pin" not in (tmp_path / "runs.db").read_bytes()


@pytest.mark.parametrize("source", ["uuid", "random", "now"])
async def test_one_more_drawn_value_stalls(tmp_path, source):
    def version(count):
        @cw.workflow
        async def order(ctx: cw.Context) -> None:
            for _ in range(count):
                getattr(ctx, source)()
            await ctx.ask("Go on?", bool)

        return order

    assert f"ctx.{source}()" in (await deploy(tmp_path, version(1), version(2))).error
    async with cw.Clerk(tmp_path / "runs.db", [version(2)], worker=False) as clerk:
        assert list(await clerk.check_replay()) == ["r"]


@pytest.mark.parametrize(
    ("act", "refusal"),
    [
        (lambda file: file.write("line"), "open file"),
        (lambda _: parser.parse("10:00"), "through `dateutil`"),
        (lambda _: parser.parse("2027-01-05T10:00:00Z"), None),
    ],
)
async def test_replay_refuses_only_what_matters_and_says_where(tmp_path, act, refusal):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        act(ledger)
        await ctx.ask("Go on?", bool)

    with (tmp_path / "ledger").open("w") as ledger:
        error = (await deploy(tmp_path, order, order)).error
    assert (refusal in error and "test_slips.py, line" in error) if refusal else not error


async def test_a_collector_callback_or_a_signal_handler_may_read_the_clock(tmp_path):
    class Profiler:
        def __call__(self, *_):
            paid.append(time.monotonic())

    def on_signal(*_):
        paid.append("signal" if time.time() else None)

    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        gc.collect(0)
        signal.raise_signal(signal.SIGUSR1)
        await ctx.ask("Go on?", bool)

    gc.callbacks.append(profiler := Profiler())
    before = signal.signal(signal.SIGUSR1, on_signal)
    try:
        assert (await deploy(tmp_path, order, order)).status == "completed"
    finally:
        gc.callbacks.remove(profiler)
        signal.signal(signal.SIGUSR1, before)
    assert paid.count("signal") > 1


@pytest.mark.parametrize("text", ['{"a', '{"a": {"b": 1}', "[tr", "", "<html>", "{a: 1}"])
def test_json_that_breaks_off_leaves_the_outcome_unknown(text):
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads(text)
    assert may_have_happened(raised.value) == (text not in ("<html>", "{a: 1}"))


class Money(Decimal):
    pass


async def test_a_decimal_keeps_its_class_and_nan_fails_its_call():
    @cw.function
    def row() -> dict:
        return {"amount": Money("1.50")}

    @cw.function
    def nan() -> Decimal:
        return Decimal("NaN")

    async def order(ctx: cw.Context) -> str:
        amount = (await ctx.call(row))["amount"]
        with pytest.raises(cw.CallFailed):
            await ctx.call(nan)
        return f"{type(amount).__name__} {amount * 2}"

    assert (await state_of(order)).result == "Money 3.00"


async def test_a_schedule_refuses_a_misspelt_argument():
    with pytest.raises(UsageError, match="Did you mean `cents`"):
        async with ScratchClerk(schedules=[cw.Schedule("s", "0 2 * * *", pay, {"cent": 5})]):
            pass
