"""No way round a guard, a withdrawal or a handoff is open by default. The models are scripted."""

import asyncio
from typing import Annotated

import pytest
from support.agents import Script, question_of

import clerkwork as cw
from clerkwork.agents import Reading
from clerkwork.clerk.service import RunService
from clerkwork.cli import terminal_chat
from clerkwork.runs.steps.questions.asking import AskingStep
from clerkwork.testing import Call

ANA, BOSS = cw.Principal("ana"), cw.Principal("boss", roles=["manager"])
STAFF = cw.Human(role="support")
TO_STAFF = Call("hand_off", {"to": "support"})


@cw.function
def refund(call: cw.CallContext, amount: int) -> dict:
    call.deps.append(amount)
    return {"refunded": amount, "costs": [1]}


@cw.function(approval=True)
def note(call: cw.CallContext, text: str, tags: dict | None = None, why: str = "margin") -> str:
    call.deps.append(text)
    return "Noted."


@cw.function(approval=cw.Approval(role="manager"))
def write_off(text: str = "") -> str:
    return "Written off."


@cw.function
def send(to: Annotated[str, cw.Stated], times: int) -> str:
    return "Sent."


@cw.workflow
async def pay(ctx: cw.Context, amount: int) -> str:
    return "Paid."


@cw.workflow
async def noting(ctx: cw.Context, text: str) -> str:
    try:
        return await ctx.call(note, text=text)
    except (cw.Declined, cw.ApprovalRefused):
        return "Fine."


@cw.workflow
async def asking(ctx: cw.Context, text: str) -> str:
    return await ctx.ask(f"Is it true that {text}?")


@cw.guard("call")
def small(call, arguments):
    if arguments.get("amount", 0) > 50:
        raise cw.Blocked("Too much.")


@cw.guard("reply")
def no_margins(call, text):
    if "margin" in text:
        raise cw.Blocked("Not that.")


def echo(prompt):
    return prompt.pieces[-1].text


def desk(*lines, name="desk", **parts):
    return cw.Agent(name, model=Script(*lines, echo), **parts)


def program(code):
    return Call("run_code", {"code": code})


@pytest.fixture
def done():
    return []


@pytest.fixture
def clerk_of(tmp_path, done):
    return lambda agent: cw.Clerk(tmp_path / "runs.db", [agent], deps=done)


async def say(clerk, line, who=ANA):
    run = await clerk.say("desk", line, conversation="c", principal=who)
    await run.wait()
    return run


@pytest.mark.parametrize("line", ["never mind", "Never mind. I will ring you"])
@pytest.mark.parametrize("first", ["note(text='a')", "noting(text='a')", "helper(message='a')"])
async def test_no_program_outlives_a_withdrawal(clerk_of, done, first, line):
    helper = desk(Call("note", {"text": "a"}), name="helper", functions=[note], description="Helps")
    code = f"try: await {first}\nexcept Exception: pass\nawait refund(amount=5)"
    agent = desk(program(code), functions=[note, noting, helper, refund], code=True)
    async with clerk_of(agent) as clerk:
        run = await say(clerk, "Go")
        await run.decline(await question_of(run), line, by=ANA)
        assert "The program was stopped" in await run.result()
    assert done == []


async def test_after_a_withdrawal_the_model_does_nothing_else(clerk_of, done):
    calls = Call("note", {"text": "a"}), Call("refund", {"amount": 5})
    async with clerk_of(desk(*calls, functions=[note, refund])) as clerk:
        await say(clerk, "Go")
        assert "has withdrawn" in await (await say(clerk, "never mind")).result()
    assert done == []


async def test_a_change_in_place_is_a_replacement(clerk_of, done):
    guards = [
        cw.guard("call", name="cap")(lambda call, arguments: arguments.update(amount=50)),
        cw.guard("result", name="hide")(lambda call, result: result["costs"].clear()),
    ]
    agent = desk(Call("refund", {"amount": 90}), functions=[refund], guards=guards)
    async with clerk_of(agent) as clerk:
        assert '"costs":[]' in await (await say(clerk, "Go")).result()
    assert done == [50]


@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize("how", ["function", "child", "start", "asked"])
async def test_a_guard_for_all_functions_stands_inside_workflows(clerk_of, done, how, is_added):
    @cw.workflow
    async def settle(ctx: cw.Context) -> str:
        await ctx.ask("Ready?")
        if how == "start":
            return str(await ctx.start(refund, {"amount": 90}))
        values = {} if how == "asked" else {"amount": 90}
        return str(await ctx.call(refund if how == "function" else pay, **values))

    first = desk(Call("settle"), functions=[settle], guards=[] if is_added else [small])
    async with clerk_of(first) as clerk:
        run = await say(clerk, "Go")
    async with clerk_of(desk(functions=[settle], guards=[small])) as clerk:
        run = await clerk.get(run.id)
        await run.answer(await question_of(run), "Now", by=ANA)
        if how == "asked":
            await run.answer(await question_of(run), "90", by=ANA)
        assert "Too much." in await run.result()
    assert done == []


@pytest.mark.parametrize(
    "call",
    [
        Call("note", {"text": "our margin"}),
        Call("note", {"text": "a", "tags": {"margin": [1]}}),
        Call("send", {"to": "our margin", "times": 1}),
        Call("send", {"to": "Go", "times": {"a": ["our margin"]}}),
        Call("noting", {"text": "our margin"}),
        Call("asking", {"text": "our margin"}),
        program("await note(text='our mar' + 'gin')"),
    ],
)
async def test_no_question_shows_what_a_reply_may_not(clerk_of, call):
    functions = [note, send, noting, asking]
    agent = desk(call, "Sorry.", functions=functions, guards=[no_margins], code=True)
    async with clerk_of(agent) as clerk:
        assert await (await say(clerk, "Go")).result() == "Sorry."
        assert "Not that." in agent.model.saw("result")[-1]
        assert "margin" not in str((await RunService(clerk).conversation(ANA, "c")).to_json())


@pytest.mark.parametrize(
    ("reword", "noted"), [(lambda text: f"{text} Regards.", ["costs"]), (str.upper, [])]
)
async def test_what_is_approved_is_what_runs(clerk_of, done, reword, noted):
    guards = [no_margins, cw.guard("reply")(lambda call, text: reword(text))]
    agent = desk(Call("note", {"text": "costs"}), "Done.", functions=[note], guards=guards)
    async with clerk_of(agent) as clerk:
        run = await say(clerk, "Go")
        for question in (await run.wait()).questions:
            assert '"costs"' in question.text and "Regards" not in question.text
            await run.answer(question, "yes", by=ANA)
        await run.result()
    assert done == noted


async def test_a_manager_is_shown_what_the_person_is_not(clerk_of):
    agent = desk(Call("write_off", {"text": "margin"}), functions=[write_off], guards=[no_margins])
    async with clerk_of(agent) as clerk:
        assert "margin" in (await question_of(await say(clerk, "Go"))).text


@cw.workflow
async def closing(ctx: cw.Context) -> str:
    await ctx.call(write_off)
    return await ctx.call(note, text="a")


@pytest.mark.parametrize(
    "call", [program("await write_off()\nawait note(text='a')"), Call("closing")]
)
async def test_the_person_is_asked_nothing_while_staff_have_them(journal, done, call):
    agent = desk(call, TO_STAFF, functions=[write_off, note, closing], code=True, handoffs=[STAFF])
    async with cw.Clerk(journal, [agent], deps=done) as clerk:
        run = await say(clerk, "Go")
        await say(clerk, "A person, please")
        await run.answer(await question_of(run), "yes", by=BOSS)
        assert await run.result() == ""
        view = await RunService(clerk).conversation(ANA, "c")
        assert view.with_staff and not view.questions
        assert "question" not in [message.kind for message in view.messages]
    assert done == []


async def test_a_question_that_races_the_handoff_closes_as_it_opens(journal, done, monkeypatch):
    monkeypatch.setattr(AskingStep, "_has_looked_for_staff", True)
    agent = desk(Call("closing"), TO_STAFF, functions=[closing], handoffs=[STAFF])
    async with cw.Clerk(journal, [agent], deps=done) as clerk:
        run = await say(clerk, "Go")
        await say(clerk, "A person, please")
        await run.answer(await question_of(run), "yes", by=BOSS)
        assert (await run.result(), done) == ("", [])


async def test_a_handoff_to_staff_waits_for_no_manager(clerk_of, done):
    calls = [Call("write_off"), Call("note", {"text": "a"}), TO_STAFF]
    agent = desk(calls, functions=[write_off, note], handoffs=[STAFF])
    async with clerk_of(agent) as clerk:
        run = await say(clerk, "Go")
        view = await RunService(clerk).conversation(ANA, "c")
        assert view.with_staff and "staff" in view.messages[-1].text and not view.questions
    async with clerk_of(agent) as clerk:
        run = await clerk.get(run.id)
        await run.answer(await question_of(run), "yes", by=BOSS)
        assert (await run.wait()).status == "completed"


async def test_the_terminal_shows_what_staff_wrote_meanwhile(clerk_of, monkeypatch, capsys):
    async def leave(**_):
        raise EOFError

    monkeypatch.setattr(terminal_chat, "read_line", leave)
    speaker = {"conversation": "c", "principal": ANA, "language": None, "timezone": None}
    async with clerk_of(agent := desk(TO_STAFF, handoffs=[STAFF])) as clerk:
        await say(clerk, "A person, please")
        await clerk.handoffs.reply("c", "Seen")
        await say(clerk, "Bye")
        await clerk.handoffs.reply("c", "Missed")
        await clerk.handoffs.hand_back("c", "A note")
        with pytest.raises(EOFError):
            await terminal_chat.TerminalChat(clerk, agent, speaker).hold()
    assert capsys.readouterr().out == "Staff: Missed\nYou are talking to the assistant again.\n"


async def test_a_programs_quoted_number_is_a_number_and_a_blocked_call_does_not_stand(
    clerk_of, done
):
    code = "await refund(amount='15')\nawait refund(amount='90')"
    async with clerk_of(
        desk(program(code), functions=[refund], guards=[small], code=True)
    ) as clerk:
        stand, not_made = (await (await say(clerk, "Go")).result()).split("were not made:")
    assert "refund(amount=15)" in stand and "refund(amount=90)" in not_made
    assert done == [15]


async def test_a_guest_who_signs_in_during_a_side_question_gets_its_answer(journal, done):
    is_reading, has_signed_in = asyncio.Event(), asyncio.Event()

    class Reader:
        async def read(self, request):
            if request.question:
                is_reading.set()
                await has_signed_in.wait()
            return Reading(aside=True)

    guest = cw.Principal("guest:1")
    agent = desk(Call("note", {"text": "Go"}), "At nine.", functions=[note], reader=Reader())
    async with cw.Clerk(journal, [agent], deps=done) as clerk:
        await say(clerk, "Go", guest)
        aside = asyncio.create_task(say(clerk, "Hang on, I wonder about your hours", guest))
        await is_reading.wait()
        await clerk.transfer(guest.id, ANA)
        has_signed_in.set()
        state = await (await aside).wait()
        assert state.result == "At nine."
        assert {run.summary.principal for run in await clerk.runs()} == {"ana"}
