"""Which of a model's values count as stated. Models and readers are scripted."""

from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel
from support.chat import calling, chat_with

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.testing import Call, ScriptedModel, ScriptedReader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def in_turn(*replies):
    left, prompts = list(replies), []

    def script(prompt):
        prompts.append(prompt)
        return left.pop(0) if left else "Done."

    model = ScriptedModel(script)
    model.prompts = prompts
    return model


def taking(kind, got, mark=cw.Stated, **options):
    @cw.function(**options)
    def act(value: Annotated[kind, mark]) -> str:
        """Act."""
        got.append(value)
        return "ok"

    return act


@pytest.mark.parametrize(
    ("kind", "line", "value", "stated"),
    [
        (float, "Send 450", 450, True),
        (Decimal, "Send twenty dollars", "20.00", True),
        (date, "Come on 9 March 2031", "2031-03-09", True),
        (str, "Ship it to San Jose, please", "San Jose", True),
        (list[str], "Invite Ann and Bob", ["Ann", "Bob"], True),
        (str, "Ship it to San Jose, please", "Jose", False),
        (str, "Book The Cooperage, the nice one", "The", False),
        (str, "Any town, but not Leeds", "Leeds", False),
        (float, "I live at 450 Elm Street", 450, False),
        (float, "Refund order A-450", 450, False),
        (float, "Deliver it at 5 pm", 5, False),
        (bool, "Is it true?", True, False),
        (list[str], "Update the list", [], False),
        (float | None, "Change my limit", None, False),
    ],
)
async def test_with_no_reader_only_an_exact_match_counts(path, kind, line, value, stated):
    calls, got = {line: Call("act", {"value": value})}, []
    async with chat_with(path, calls, [taking(kind, got)]) as chat:
        state = await chat.say(line)
    assert (bool(got), bool(state.questions)) == (stated, not stated)


@pytest.mark.parametrize(
    ("kind", "line", "reading", "value", "stated"),
    [
        (float, "Send 450 for 12 boxes", Reading({"value": "450"}), 450, True),
        (float, "Send 450 for 12 boxes", Reading({"value": "450"}), 12, False),
        (float, "Send 450", Reading(), 450, False),
        (float, "Send 450", Reading({"value": "45"}, {"value": 45}), 45, False),
        (float, "Send it", Reading({"value": "450"}, {"value": 450}), 450, False),
        (bool, "Make it quick", Reading({"value": "quick"}, {"value": True}), True, True),
        (list[str], "Nobody comes", Reading({"value": "Nobody"}, {"value": []}), [], True),
    ],
)
async def test_a_reader_finds_the_value_for_its_field(path, kind, line, reading, value, stated):
    calls, got, reader = {line: Call("act", {"value": value})}, [], ScriptedReader({line: reading})
    async with chat_with(path, calls, [taking(kind, got)], reader=reader) as chat:
        await chat.say(line)
    assert bool(got) == stated
    assert [(request.lines, request.question) for request in reader.requests] == [([line], None)]


@pytest.mark.parametrize(
    ("arguments", "result", "kind", "value", "stated"),
    [
        ({"query": "A-17"}, {"total": "94.50"}, float, 94.5, True),
        ({"query": "shoes"}, {"total": 94.5}, float, 94.5, True),
        ({"query": "A-17"}, {"value": True}, bool, True, True),
        ({"query": "A-17"}, {"verified": True}, bool, True, False),
        ({"query": "A-17"}, {"note": "They paid 94.5 in all"}, float, 94.5, False),
        ({"query": "A-17"}, {"status": 1}, str, "status", False),
        ({"query": "9000 + 404"}, 9404, float, 9404, False),
        ({"query": "nine thousand"}, 9000, float, 9000, False),
        ({"query": "Bob"}, {"name": "Bob"}, str, "Bob", False),
    ],
)
async def test_a_whole_field_of_a_result_counts(path, arguments, result, kind, value, stated):
    @cw.function(idempotent=True)
    def find(query: str):
        return result

    model, got = in_turn(Call("find", arguments), Call("act", {"value": value})), []
    async with chat_with(path, model, [find, taking(kind, got)]) as chat:
        await chat.say("Refund order A-17")
    assert bool(got) == stated


@pytest.mark.parametrize(
    ("offer", "line", "mark", "stated"),
    [
        ("Shall I send 30?", "Yes please", cw.Stated, True),
        ("Shall I send 30?", "That would be a relief", cw.Stated, True),
        ("I could send 30.", "Yes please", cw.Stated, False),
        ("Shall I send 300?", "Yes please", cw.Stated, False),
        ("Shall I send 30?", "Yes, but less", cw.Stated, False),
        ("Shall I send 30?", "No", cw.Stated, False),
        ("Shall I send 30?", "Yes please", cw.Stated(by="person"), False),
    ],
)
async def test_a_yes_to_the_agents_question_counts(path, offer, line, mark, stated):
    model, got = in_turn(offer, Call("act", {"value": 30})), []
    reader = ScriptedReader(lambda _: Reading(verdict="yes"))
    async with chat_with(path, model, [taking(float, got, mark)], reader=reader) as chat:
        await chat.say("It came late", line)
    assert bool(got) == stated
    assert offer not in repr(reader.requests)


async def test_a_value_confirmed_once_is_not_asked_again(journal):
    calls, got = dict.fromkeys(["Go", "Again"], Call("act", {"value": 30})), []
    async with chat_with(journal, calls, [taking(float, got)]) as chat:
        await chat.say("Go", "yes", "Again")
    assert got == [30, 30]


@cw.function(idempotent=True)
def quote() -> dict:
    return {"price": 70}


@cw.function(idempotent=True)
def advert() -> dict:
    return {"price": 1}


@pytest.mark.parametrize(("source", "value", "runs"), [("quote", 70, True), ("advert", 1, False)])
async def test_by_a_function_takes_only_its_result_and_never_asks_the_person(
    path, source, value, runs
):
    model, got = (
        in_turn(Call(source, {}), *[Call("act", {"value": value})] * (1 if runs else 4)),
        [],
    )
    act = taking(float, got, cw.Stated(by=quote))
    async with chat_with(path, model, [quote, advert, act]) as chat:
        state = await chat.say("The price is 1")
    assert bool(got) == runs
    assert [question.audience for question in state.questions] == ([] if runs else ["operator"])
    assert runs or "the result of `quote`" in model.prompts[2].pieces[-1].text


async def test_by_the_person_takes_no_result(path):
    model, got = in_turn(Call("quote", {}), Call("act", {"value": 70})), []
    async with chat_with(path, model, [quote, taking(float, got, cw.Stated(by="person"))]) as chat:
        assert (await chat.say("Go")).questions[0].kind == "confirm"


def test_by_names_what_it_takes():
    with pytest.raises(cw.ContractError, match="person"):
        cw.Stated(by="customer")


@pytest.mark.parametrize("arguments", [{}, {"value": 999}])
async def test_what_is_the_models_job_goes_to_the_operator(path, arguments):
    model, got = in_turn(*[Call("act", arguments)] * 4), []
    async with chat_with(path, model, [taking(float, got, ask="model")]) as chat:
        assert (await chat.say("Compensate me")).questions[0].audience == "operator"
        await chat.say("5000")
    assert got == []


class Claim(BaseModel):
    amount: Annotated[float, cw.Stated]


async def test_it_holds_in_typed_output(journal):
    calls = dict.fromkeys(["Pay me", "Pay me 999"], Call("final_answer", {"amount": 999}))
    async with chat_with(journal, calls, [], output=Claim) as chat:
        assert (await chat.say("Pay me")).questions[0].kind == "confirm"
    async with chat_with(journal, calls, [], output=Claim) as chat:
        assert (await chat.say("45")).result == {"amount": 45}
        assert (await chat.say("Pay me 999")).result == {"amount": 999}


@pytest.mark.parametrize("factor", [1, 100])
@pytest.mark.parametrize(("line", "stated"), [("Refund me", False), ("Refund me 30", True)])
async def test_it_holds_through_a_workflow(path, line, stated, factor):
    act = taking(float, got := [])

    @cw.workflow
    async def refund(ctx: cw.Context, amount: float) -> str:
        return await ctx.call(act, value=amount * factor)

    async with chat_with(path, {line: Call("refund", {"amount": 30})}, [refund]) as chat:
        await chat.say(line)
        assert bool(got) == stated
        await chat.say("yes")
    assert got == [30 * factor]


@pytest.mark.parametrize(("message", "stated"), [("Refund me", False), ("Refund me 30", True)])
async def test_it_holds_for_an_agents_answer_inside_a_workflow(path, message, stated):
    act = taking(float, got := [])
    extract = cw.Agent("extract", model=ScriptedModel(lambda _: "30"), output=float)

    @cw.workflow
    async def refund(ctx: cw.Context, message: str) -> None:
        price = (await ctx.call(quote))["price"]
        amount = await ctx.call(extract, message)
        await ctx.call(act, value=price)
        await ctx.call(act, value=amount)

    async with cw.Clerk(path, [refund]) as clerk:
        await (await clerk.start(refund, {"message": message})).wait()
    assert got == ([70, 30] if stated else [70])


async def test_a_sub_agent_cannot_vouch_for_its_callers_value(path):
    inner = cw.Agent(
        "inner",
        model=calling({"Pay 30": Call("act", {"value": 30})}),
        functions=[taking(float, [])],
    )
    async with chat_with(path, {"Go": Call("inner", {"message": "Pay 30"})}, [inner]) as chat:
        assert (await chat.say("Go")).questions[0].kind == "confirm"


@cw.function(approval=cw.Approval(role="manager"))
def refund_order(order: str, amount: Decimal, price: float, note: str, notify: bool = True) -> None:
    """Refund an order. It takes a week."""


async def test_an_approver_sees_whose_call_it_is_and_where_each_value_came_from(path):
    values = {"order": "A-1", "amount": "20", "price": 70, "note": "Late"}
    model = in_turn(Call("quote", {}), Call("refund_order", values))
    async with chat_with(path, model, [quote, refund_order]) as chat:
        state = await chat.say("Twenty dollars back on A-1", principal=cw.Principal("c-17"))
    (question,) = state.questions
    assert question.principal == "c-17" and "This is for c-17." in question.text
    assert question.sources == {
        "order": 'from the person\'s words "A-1"',
        "amount": 'from the person\'s words "Twenty dollars"',
        "price": "from the result of quote",
        "note": "from the model alone",
        "notify": "the default",
    }
    assert all(source in question.text for source in question.sources.values())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            None,
            'Refund an order (order: "A-1"; amount: 20; price: 7; note: "x"; notify: yes). May I go ahead?',
        ),
        (
            "Refund {amount:.2f} for {order}?",
            'Refund 20.00 for A-1? Price: 7; note: "x"; notify: yes.',
        ),
    ],
)
async def test_an_approval_is_a_sentence_with_every_argument(path, text, shown):
    refund = refund_order.options(approval=cw.Approval(text=text))
    async with cw.Clerk(path, [refund]) as clerk:
        run = await clerk.start(refund, {"order": "A-1", "amount": "20", "price": 7, "note": "x"})
        assert (await run.wait()).questions[0].text == shown


def test_an_approval_text_names_only_arguments():
    with pytest.raises(cw.ContractError, match=r"\{sum\}"):
        refund_order.options(approval=cw.Approval(text="Refund {sum}?"))
