"""Lines that take a request back or qualify it. Models and readers are scripted."""

import asyncio
from typing import Annotated

import pytest
from support.chat import chat_with

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.testing import Call, ScriptedModel, ScriptedReader

PAY = Call("pay", {"to": "Bob", "amount": 40})
LACKING = Call("pay", {"to": "Bob"})


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @cw.function
    def pay(to: str, amount: int) -> str:
        """Pay someone in euros."""
        paid.append(amount)
        return "paid"

    return pay


@pytest.fixture
def chat(tmp_path):
    return lambda *given, **parts: chat_with(tmp_path / "runs.db", *given, **parts)


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("d'accord, laissez tomber", False),
        ("vale, déjalo", False),
        ("yes, after my salary arrives", False),
        ("yes to alice", False),
        ("yes by card", False),
        ("Yes, tomorrow", False),
        ("ok thanks, I paid him cash already", False),
        ("yes to bob", True),
        ("Yes, for sure, that's what I asked for", True),
        ("Yes, in euros", True),
    ],
)
async def test_a_yes_with_a_new_detail_is_no_yes(chat, pay, paid, line, runs):
    reader = ScriptedReader({line: Reading(verdict="yes")})
    async with chat({"Pay": PAY}, [pay.options(approval=True)], reader=reader) as c:
        await c.say("Pay", line)
    assert bool(paid) == runs


@pytest.mark.parametrize(
    ("line", "aside"),
    [
        ("40. But do not send it yet", False),
        ("40, aber noch nicht senden", False),
        ("40. I do not want it sent on a Sunday", True),
        ("40 in dollars", False),
        ("the bill was in USD, 40", False),
    ],
)
async def test_a_value_that_the_line_holds_back_does_not_run(chat, pay, paid, line, aside):
    reader = ScriptedReader({line: Reading(words={"amount": "40"}, aside=aside)})
    async with chat({"Pay": LACKING}, [pay], reader=reader) as c:
        await c.say("Pay", line)
        assert await c.questions()
    assert not paid


async def test_an_ok_to_the_agent_is_no_approval(chat, pay, paid):
    async with chat({"Pay": PAY}, [pay.options(approval=True)]) as c:
        await c.say("Pay", "Is there any fee?", "ok thanks")
        assert not paid
        await c.say("ok")
    assert paid == [40]


async def test_a_withdrawal_overtakes_the_line_that_is_being_read(journal, pay, paid):
    reading, may_finish = asyncio.Event(), asyncio.Event()

    class Slow:
        async def read(self, request):
            reading.set()
            await may_finish.wait()
            return Reading(words={"amount": "40"})

    async with chat_with(journal, {"Pay": LACKING}, [pay], reader=Slow()) as c:
        await c.say("Pay")
        first = asyncio.create_task(c.say("make it 40 then"))
        await reading.wait()
        second = asyncio.create_task(c.say("never mind"))
        await asyncio.sleep(0.3)
        may_finish.set()
        await asyncio.gather(first, second)
    assert not paid


async def test_a_model_cannot_make_a_withdrawn_call_again_in_that_turn(chat, pay, paid):
    replies = [LACKING, PAY, "Very well.", PAY, "Paid."]
    async with chat(ScriptedModel(lambda prompt: replies.pop(0)), [pay]) as c:
        assert (await c.say("Pay", "never mind")).result == "Very well."
        assert not paid
        await c.say("Pay him 40 after all")
    assert paid == [40]


async def test_a_withdrawal_stops_the_workflow_of_the_turn_before(chat, pay, paid):
    @cw.workflow
    async def later(ctx: cw.Context) -> str:
        await ctx.sleep(3600)
        return await ctx.call(pay, to="Bob", amount=40)

    async with chat({"Pay": Call("later", {}), "Again": Call("later", {})}, [later]) as c:
        for lines, status in [(["never mind"], "cancelled"), (["Hi", "never mind"], "sleeping")]:
            run = await c.clerk.say(c.agent, "Pay", conversation="c")
            while not await c.clerk.runs(parent=run.id, status="sleeping"):
                await asyncio.sleep(0.01)
            await c.say(*lines)
            if status == "cancelled":
                await run.wait()
            [child] = await c.clerk.runs(parent=run.id)
            assert child.summary.status == status


async def test_two_conversations_may_use_one_line_id(chat):
    async with chat({}, []) as c:
        runs = [await c.clerk.say(c.agent, "Hi", conversation=id, id="1") for id in "abab"]
    assert runs[0].id == runs[2].id == "1" != runs[1].id == runs[3].id


async def test_a_corrected_figure_and_another_field_of_a_quote_are_not_stated(chat):
    @cw.function(idempotent=True)
    def quote() -> dict:
        return {"price": 20, "days": 3}

    @cw.function
    def charge(price: Annotated[int, cw.Stated(by=quote)]) -> None: ...

    @cw.function
    def send(amount: Annotated[int, cw.Stated]) -> None: ...

    calls = {
        "Quote": Call("quote", {}),
        "Charge": Call("charge", {"price": 3}),
        "Sorry, I meant 13": Call("send", {"amount": 30}),
    }
    async with chat(calls, [quote, charge, send]) as c:
        assert "must come from" in (await c.say("Quote", "Charge")).result
        assert (await c.say("Send 30", "Sorry, I meant 13")).questions
