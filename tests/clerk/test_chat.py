"""How a conversation goes on around calls that wait. Models and readers are scripted."""

import asyncio

import pytest
from support.agents import recorded
from support.chat import calling, chat_with

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.errors import Conflict
from clerkwork.runs.steps.calling.later_messages import WITHDRAWN
from clerkwork.testing import Call, ScriptedModel, ScriptedReader

REFUND = {"Refund A-1": Call("refund", {"order": "A-1"})}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @cw.function
    def refund(order: str) -> str:
        """Refund an order."""
        paid.append(order)
        return "paid"

    return refund


@pytest.fixture
def managed(refund):
    return refund.options(approval=cw.Approval(role="manager"))


def inside_a_workflow(function):
    @cw.workflow
    async def refund(ctx: cw.Context, order: str) -> str:
        return await ctx.call(function, order=order)

    return refund


@pytest.mark.parametrize("wrap", [lambda function: function, inside_a_workflow])
@pytest.mark.parametrize(
    "line",
    ["never mind", "Vergiss es", "Stop! Wrong order", "I have found it", "Drop the refund now"],
)
async def test_a_withdrawal_reaches_a_call_that_waits_for_a_manager(
    journal, managed, paid, line, wrap
):
    reader = ScriptedReader({"I have found it": Reading(verdict="withdraw")})
    calls = REFUND | {"Drop the refund now": Call("withdraw_call", {})}
    async with chat_with(journal, calls, [wrap(managed)], reader=reader) as chat:
        (question,) = (await chat.say("Refund A-1")).questions
        first = chat.run
        await chat.say("Any news?")
        assert await chat.questions() == [question]
        await chat.say(line)
        with pytest.raises(Conflict):
            await first.answer(question, "yes")
        assert (await first.wait()).status == "completed"
    assert paid == []


async def test_a_pending_call_is_recorded_as_the_model_saw_it(journal, refund):
    async with chat_with(journal, {"Go": Call("refund", {})}, [inside_a_workflow(refund)]) as chat:
        await chat.say("Go", "Can I change it later?")
        aside, seen = chat.run, chat.prompts[-1]
        await chat.say("A-1")
        assert "What is the order?" in seen.text and seen.tools[-1].name == "withdraw_call"
        assert (await recorded(aside))[-1].prompt.text == seen.text


@pytest.mark.parametrize("wrap", [lambda function: function, inside_a_workflow])
async def test_a_message_sent_mid_turn_is_seen_before_the_next_call(journal, refund, paid, wrap):
    thinking, go_on, seen = asyncio.Event(), asyncio.Event(), []

    async def script(prompt):
        if prompt.pieces[-1].text != "Refund A-1":
            seen.append(prompt.text)
            return "Stopped."
        thinking.set()
        await go_on.wait()
        return REFUND["Refund A-1"]

    async with chat_with(journal, ScriptedModel(script), [wrap(refund)]) as chat:
        first = await chat.clerk.say("desk", "Refund A-1", conversation="c")
        await thinking.wait()
        second = await chat.clerk.say("desk", "That is the wrong order", conversation="c")
        go_on.set()
        assert (await first.result(), await second.result()) == ("", "Stopped.")
    assert paid == [] and "The call was not made." in seen[0]


@pytest.mark.parametrize(("reply", "orders"), [("Soon.", ["A-1"]), (Call("withdraw_call", {}), [])])
async def test_a_call_approved_during_a_later_turn_waits_for_it(
    journal, managed, paid, reply, orders
):
    thinking, go_on = asyncio.Event(), asyncio.Event()

    async def script(prompt):
        if (last := prompt.pieces[-1].text) != "About that":
            return REFUND.get(last, "Done.")
        thinking.set()
        await go_on.wait()
        return reply

    async with chat_with(journal, ScriptedModel(script), [managed]) as chat:
        (question,) = (await chat.say("Refund A-1")).questions
        second = await chat.clerk.say("desk", "About that", conversation="c")
        await thinking.wait()
        await chat.run.answer(question, "yes")
        asyncio.get_running_loop().call_later(0.1, go_on.set)
        await asyncio.gather(chat.run.result(), second.result())
    assert paid == orders


async def test_a_line_with_a_repeated_id_counts_once(journal, refund, paid):
    calls = {"Both": Call("refund", {"order": "A-1"}), "paid": None}
    steps = iter([calls["Both"], Call("refund", {"order": "A-2"})])
    model = ScriptedModel(lambda _: next(steps, "Done."))
    async with chat_with(journal, model, [refund.options(approval=True)]) as chat:
        await chat.say("Both", "Both", id="m1")
        await asyncio.gather(chat.say("yes", id="m2"), chat.say("yes", id="m2"))
        await chat.say("yes", id="m2")
        assert paid == ["A-1"] and len(await chat.questions()) == 1


async def test_several_open_questions_say_whose_they_are(journal, paid):
    @cw.function
    def weigh(parcel: str, weight: int) -> None:
        """Weigh a parcel."""
        paid.append((parcel, weight))

    calls = {"Go": [Call("weigh", {"parcel": "red"}), Call("weigh", {"parcel": "blue"})]}
    async with chat_with(journal, calls, [weigh]) as chat:
        red, blue = (await chat.say("Go")).questions
        assert "red" in red.text and "blue" in blue.text
        await chat.say("Why do you ask?", "5", "7")
    assert paid == [("red", 5), ("blue", 7)]


@cw.workflow
async def collect(ctx: cw.Context) -> int:
    return await ctx.receive("paid", int)


async def test_a_wait_for_a_webhook_holds_up_nothing_and_gets_its_message(journal):
    async with chat_with(journal, {"Collect": Call("collect", {})}, [collect]) as chat:
        first = await chat.clerk.say("desk", "Collect", conversation="c")
        await first.wait(through_sleep=0)
        assert (await chat.say("Hello")).result == "Read: Hello"
        with pytest.raises(Conflict, match="none under it waits"):
            await first.send("shipped", 1)
        await first.send("paid", 25)
        assert await first.result() == "Read: 25"


async def test_a_workflows_conversation_reaches_the_agent_inside(journal):
    inner = cw.Agent("inner", model=(model := calling({})))

    @cw.workflow
    async def front(ctx: cw.Context, message: str) -> str:
        return await ctx.call(inner, message)

    async with cw.Clerk(journal, [front]) as clerk:
        for line, conversation in [("I am Ann", "c"), ("I am Bob", "d"), ("Who am I?", "c")]:
            await (await clerk.say(front, line, conversation=conversation)).result()
    assert [piece.text for piece in model.prompts[-1].pieces] == [
        "I am Ann",
        "Read: I am Ann",
        "Who am I?",
    ]


@pytest.fixture
def transfer(paid):
    @cw.function(approval=True)
    def transfer(to: str, amount: int) -> str:
        """Send money."""
        paid.append((to, amount))
        return "sent"

    return transfer


def to(name, amount=50):
    return Call("transfer", {"to": name, "amount": amount})


async def test_a_reply_that_may_be_for_the_agents_own_question_is_asked_again(
    journal, transfer, paid
):
    calls = {
        "Pay Ann": Call("transfer", {"to": "Ann"}),
        "Where is my parcel?": "What is your order number?",
        "Can I still cancel?": "Of course. Shall I cancel it?",
    }
    async with chat_with(journal, calls, [transfer]) as chat:
        (question,) = (await chat.say("Pay Ann", "Where is my parcel?", "4471")).questions
        assert question.text.startswith("Do you mean 4471 as the amount?")
        (question,) = (await chat.say("no", "50", "Can I still cancel?", "yes")).questions
        assert question.text.startswith("Just to be sure: Send money") and paid == []
        await chat.say("yes")
    assert paid == [("Ann", 50)]


@pytest.mark.parametrize(
    ("line", "verdict", "left", "sent"),
    [
        ("Cancel the transfer to Bob", "withdraw", ["Ann"], []),
        ("The transfer to Bob looks fine", "yes", ["Ann"], [("Bob", 70)]),
        ("The latter looks fine", "yes", ["Ann", "Bob"], []),
        ("Ann looks fine, and so does Bob", "yes", ["Ann", "Bob"], []),
    ],
)
async def test_a_line_goes_to_the_approval_that_it_names(
    journal, transfer, paid, line, verdict, left, sent
):
    calls, reader = {"Pay both": [to("Ann"), to("Bob", 70)]}, {line: Reading(verdict=verdict)}
    async with chat_with(journal, calls, [transfer], reader=ScriptedReader(reader)) as chat:
        await chat.say("Pay both", line)
        assert sorted(q.arguments["to"] for q in await chat.questions()) == left
    assert paid == sent


@pytest.mark.parametrize(("line", "again"), [("Is it done?", 50), ("Yes, but make it 60", 60)])
async def test_a_pending_call_is_not_made_a_second_time(journal, transfer, line, again):
    async with chat_with(journal, {"Pay": to("Ann"), line: to("Ann", again)}, [transfer]) as chat:
        assert "pending" in (await chat.say("Pay", line)).result
        assert len(await chat.questions()) == 1


@pytest.mark.parametrize(
    ("line", "done"), [("Stop that", ["held", "released"]), ("Thanks", ["held", "A-1"])]
)
async def test_a_workflows_call_waits_for_a_message_that_came_first(
    journal, refund, paid, line, done
):
    began, said = asyncio.Event(), asyncio.Event()

    @cw.function
    async def note(text: str) -> None:
        paid.append(text)
        began.set()
        await said.wait()

    @cw.workflow
    async def careful(ctx: cw.Context) -> None:
        try:
            await ctx.call(note, text="held")
            await ctx.call(refund, order="A-1")
        except (asyncio.CancelledError, cw.Declined):
            await ctx.call(note, text="released")
            raise

    calls = {"Go": Call("careful", {}), "Stop that": Call("withdraw_call", {})}
    async with chat_with(journal, calls, [careful]) as chat:
        first = await chat.clerk.say(chat.agent, "Go", conversation="c")
        await began.wait()
        second = await chat.clerk.say(chat.agent, line, conversation="c")
        said.set()
        await second.result()
        assert bool(await first.result()) == (line == "Thanks")
    assert paid == done


async def test_a_withdrawal_reaches_a_value_that_waits_for_the_operator(journal, refund, paid):
    model = ScriptedModel(
        lambda prompt: "Gone." if "declined" in prompt.pieces[-1].text else Call("refund", {})
    )
    async with chat_with(journal, model, [refund.options(ask="model")]) as chat:
        assert (await chat.say("Refund it")).questions[0].audience == "operator"
        assert (await chat.say("never mind")).result == "Gone."


@pytest.mark.parametrize(
    "line",
    [
        "yes, to Bob",
        "ok let me think",
        "What is the fee?",
        "Yes. Can you wait until Friday?",
        "yes, if it is free",
        "Ich überlege es mir",
    ],
)
async def test_a_reader_that_hears_a_yes_everywhere_runs_nothing(journal, transfer, paid, line):
    @cw.workflow
    async def asked_first(ctx: cw.Context) -> None:
        if await ctx.ask("Shall I pay Ann 50?", bool):
            await ctx.call(transfer.options(approval=False), to="Ann", amount=50)

    def agreeing(request):
        flags = [name for name, schema in request.fields.items() if schema["type"] == "boolean"]
        return Reading(dict.fromkeys(flags, line), dict.fromkeys(flags, True), "yes")

    calls = {"Pay": to("Ann"), "Ask": Call("asked_first", {})}
    functions = [transfer, asked_first]
    async with chat_with(journal, calls, functions, reader=ScriptedReader(agreeing)) as chat:
        await chat.say("Pay", line, "never mind", "Ask", line)
        assert len(await chat.questions()) == 1
    assert paid == []


@pytest.mark.parametrize(
    ("line", "said_back"),
    [
        ("50, sorry I meant 15", 15),
        ("50. Actually never mind", 50),
        ("cancel the 50", 50),
        ("50 is too much", 50),
        ("50, but only once I have been paid", 50),
    ],
)
async def test_a_value_that_its_line_takes_back_is_said_back(journal, transfer, line, said_back):
    reader = ScriptedReader({line: Reading({"amount": "50"})})
    calls = {"Pay": Call("transfer", {"to": "Ann"})}
    async with chat_with(journal, calls, [transfer], reader=reader) as chat:
        await chat.say("Pay", line)
        (question,) = await chat.questions()
    assert question.text.startswith(f"Do you mean {said_back} as the amount?")


@pytest.mark.parametrize(("line", "left"), [("What is the fee?", 1), ("Can you cancel it?", 0)])
async def test_a_model_cannot_withdraw_a_call_over_a_side_question(journal, transfer, line, left):
    calls = {"Pay": to("Ann"), line: Call("withdraw_call", {})}
    async with chat_with(journal, calls, [transfer]) as chat:
        await chat.say("Pay", line)
        assert len(await chat.questions()) == left


async def test_an_error_that_quotes_a_withdrawal_does_not_end_the_turn(journal):
    @cw.function
    def look_up() -> str:
        raise LookupError(WITHDRAWN)

    async with chat_with(journal, {"Go": Call("look_up", {})}, [look_up]) as chat:
        assert await (await chat.clerk.say(chat.agent, "Go", conversation="c")).result()


async def test_a_reply_that_gives_up_can_be_sent_twice_under_one_id(journal, refund):
    async with chat_with(journal, {"Go": Call("refund", {})}, [refund]) as chat:
        run = await chat.clerk.say(chat.agent, "Go", conversation="c")
        (question,) = (await run.wait()).questions
        await run.answer(question, "never mind", id="once")
        await run.answer(question, "never mind", id="once")
        with pytest.raises(Conflict, match="already declined"):
            await run.answer(question, "never mind", id="another")
