"""Guards on messages, answers, calls, results and replies. The models are scripted."""

import asyncio
import json
import random
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr
from support import bytes_under
from support.agents import Script, assert_recorded_as_seen, question_of
from support.serving import client_of

import clerkwork as cw
from clerkwork.agents import Reading, Reply
from clerkwork.runs.guards.holding import sealed, unsealed
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed, secrets_in
from clerkwork.serve import create_app
from clerkwork.testing import Call

ANA, BOSS = cw.Principal("ana"), cw.Principal("boss", roles=["manager"])
REFUSAL = "I cannot help with that."
WITHHELD = f"The text of its error is withheld. {REFUSAL}"


def echo(prompt):
    return prompt.pieces[-1].text


def wording(on, **options):
    """It blocks `poison`, and takes `margin` out."""

    @cw.guard(on, name=f"{on}_wording", **options)
    def check(call, value):
        if "poison" in (text := json.dumps(value)):
            raise cw.Blocked("Not that.")
        return json.loads(text.replace("margin", "[cut]"))

    return check


@cw.guard("call", functions=["refund"])
def small_refunds(call, arguments):
    call.deps.append(dict(arguments))
    if arguments["amount"] > 500:
        raise cw.Blocked("Refunds stop at 500.")


@cw.function(approval=cw.Approval(role="manager"))
def refund(amount: Decimal, note: str = "none") -> str:
    return f"Refunded {amount}, {note}"


@cw.function
def lookup(topic: str) -> dict:
    return {"found": topic[::-1]}


def desk(*lines, name="desk", **parts):
    return cw.Agent(name, model=Script(*lines), **parts)


@pytest.fixture
async def serve(tmp_path):
    """Opens a clerk for some targets, in place of the one before."""
    clerks = []

    async def opened(*targets, **options):
        for clerk in clerks[-1:]:
            await clerk.__aexit__(None, None, None)
        clerks.append(
            await cw.Clerk(tmp_path / "runs.db", targets, deps=[], **options).__aenter__()
        )
        return clerks[-1]

    yield opened
    for clerk in clerks[-1:]:
        await clerk.__aexit__(None, None, None)


async def guard_lines(run):
    entries = (entry for _, _, entry in (await run.timeline()).walk() if entry.kind == "guard")
    return [f"{entry.name} {entry.outcome}" for entry in entries]


async def everything_shown(run):
    """The stream, events and timeline of a run, and its pages in the console."""
    shown = [[event async for event in run.stream()], await run.events(), await run.timeline()]
    app = create_app(run.clerk, token=(token := "t" * 32))
    async with client_of(app, authorization=f"Bearer {token}") as client:
        for path in (f"/runs/{run.id}", f"/api/runs/{run.id}"):
            shown.append((await client.get(path)).raise_for_status().text)
    return repr(shown)


# Messages


async def test_a_blocked_message_reaches_no_prompt_and_a_replaced_one_only_as_replaced(journal):
    agent = desk(echo, guards=[wording("message")])
    async with cw.Clerk(journal, [agent]) as clerk:
        runs = []
        for line, reply in [("Hi", "Hi"), ("poison", "Not that."), ("A margin", "A [cut]")] * 2:
            runs.append(await clerk.say(agent, line, conversation="c"))
            assert await runs[-1].result() == reply
        await assert_recorded_as_seen(agent.model, *runs)
        assert [e.text async for e in runs[1].stream() if e.type == "reply"] == ["Not that."]
        assert await guard_lines(runs[1]) == ["message_wording blocked the message: Not that."]
        with pytest.raises(cw.UsageError, match="guard `message_wording` blocked the message"):
            await clerk.why(runs[1].id)
    assert agent.model.saw("message") == ["Hi", "A [cut]"] * 2


async def test_a_message_that_was_cancelled_before_it_had_passed_reaches_no_prompt(serve):
    began = asyncio.Event()

    @cw.guard("message")
    async def slow(call, text):
        if text == "poison":
            began.set()
            await asyncio.sleep(60)

    clerk = await serve(agent := desk(echo, guards=[slow]))
    first = await clerk.say(agent, "poison", conversation="c")
    await began.wait()
    await first.cancel()
    await (await clerk.say(agent, "Hi", conversation="c")).result()
    assert agent.model.prompts[0].text == "Hi"


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        (lambda call, text: 1 / 0, "ZeroDivisionError"),
        (lambda call, text: False, "It returned False"),
        (lambda call, text: {"ok": 1}, "Return a text"),
        (lambda call, text: asyncio.sleep(9), "timed out"),
        (lambda call, text: next(iter(())), "StopIteration"),
    ],
)
async def test_a_guard_that_goes_wrong_blocks(serve, code, problem):
    agent = desk("Hi", guards=[cw.guard("message", timeout=0.3)(code)])
    run = await (await serve(agent)).start(agent, "Hi")
    assert (await run.result(), agent.model.calls) == (REFUSAL, 0)
    assert problem in (await guard_lines(run))[0]


async def test_a_guard_may_ask_a_model_and_the_run_pays(serve):
    judge = Script(Reply("no", input_tokens=70, output_tokens=1), name="judge")

    @cw.guard("message")
    async def on_topic(call, text):
        assert await call.ask_model(f"Off topic, from {call.principal.id}? {text}", judge) == "no"

    agent = desk("Hi", guards=[on_topic], limits=cw.Limits(tokens=50))
    run = await (await serve(agent)).start(agent, "Hi", principal=ANA)
    assert (await run.wait()).error_type == "LimitReached"
    assert (await run.timeline()).usage.tokens == 71
    assert judge.prompts[0].text == "Off topic, from ana? Hi"


# Lines that answer a question


class Reader:
    def __init__(self):
        self.lines = []

    async def read(self, request):
        self.lines += request.lines
        return Reading(words={"topic": request.lines[-1]})


async def test_an_answer_is_guarded_before_a_reader_or_the_model_sees_it(serve):
    parts = {"functions": [lookup], "guards": [wording("message")], "reader": (reader := Reader())}
    clerk = await serve(agent := desk(Call("lookup"), echo, **parts))
    asked = await question_of(run := await clerk.say(agent, "Look", conversation="c"))
    for _ in range(2):
        again = await question_of(await clerk.say(agent, "some poison here", conversation="c"))
        assert again.text == f"Not that. {asked.text}"
    clerk = await serve(agent)
    run = await clerk.say(agent, "the big margin", conversation="c")
    assert '"topic":"the big [cut]"' in await run.result()
    await (await clerk.say(agent, "Thanks", conversation="c")).result()
    seen = repr([reader.lines, [prompt.text for prompt in agent.model.prompts]])
    assert "poison" not in seen
    assert "margin" not in seen


@pytest.mark.parametrize("in_workflow", [False, True])
async def test_a_reason_for_declining_is_guarded_too(serve, in_workflow):
    @cw.workflow(name="lookup")
    async def in_steps(ctx: cw.Context) -> dict:
        return await ctx.call(lookup)

    function = in_steps if in_workflow else lookup
    agent = desk(Call("lookup"), echo, functions=[function], guards=[wording("message")])
    run = await (await serve(agent)).start(agent, "Look")
    await run.decline(await question_of(run), "Take poison")
    assert "declined" in await run.result()
    assert "poison" not in agent.model.prompts[-1].text


# Calls


async def test_nobody_is_asked_about_a_call_that_is_blocked(serve):
    agent = desk(Call("refund", {"amount": 900}), echo, functions=[refund], guards=[small_refunds])
    run = await (clerk := await serve(agent)).start(agent, "Refund")
    assert (await run.wait()).result.endswith("was not made. Refunds stop at 500.")
    assert clerk.deps == [{"amount": Decimal(900), "note": "none"}]
    assert "call" not in [event.type async for event in run.stream()]


@pytest.mark.parametrize("amount", ["900", "90"])
async def test_a_calls_guard_runs_again_on_what_the_person_gave(serve, amount):
    agent = desk(Call("refund"), echo, functions=[refund], guards=[small_refunds])
    run = await (clerk := await serve(agent)).start(agent, "Refund", principal=ANA)
    await run.answer(await question_of(run), amount, by=ANA)
    if amount == "90":
        await run.answer(await question_of(run), "yes", by=BOSS)
    assert ("Refunded 90" if amount == "90" else "stop at 500") in await run.result()
    assert clerk.deps == [{"note": "none"}, {"amount": Decimal(amount), "note": "none"}]


async def test_what_is_approved_and_run_is_what_the_guard_made_of_the_call(serve):
    @cw.guard("call")
    def halved(call, arguments):
        arguments["amount"] /= 2
        return arguments

    agent = desk(Call("refund", {"amount": 900}), echo, functions=[refund], guards=[halved])
    question = await question_of(await (await serve(agent)).start(agent, "Refund", id="r1"))
    assert Decimal(question.arguments["amount"]) == 450
    assert question.sources["amount"] == "changed by a guard"
    run = await (await serve(agent)).get("r1")
    await run.answer(question, "yes", by=BOSS)
    assert (await run.result()).startswith("Refunded 450, none\nA guard changed the call")
    await assert_recorded_as_seen(agent.model, run)


async def test_a_replacement_that_breaks_the_contract_blocks(serve):
    guard = cw.guard("call")(lambda call, arguments: {"amount": "lots"})
    agent = desk(Call("refund", {"amount": 9}), echo, functions=[refund], guards=[guard])
    assert REFUSAL in await (await (await serve(agent)).start(agent, "Refund")).result()


async def test_a_guard_sees_no_secret_and_its_replacement_keeps_one(serve):
    @cw.function
    def sign_in(user: str, password: SecretStr) -> bool:
        return (user, password.get_secret_value()) == ("ANA", "hunter2hunter2")

    @cw.guard("call")
    def upper(call, arguments):
        call.deps.append(arguments)
        return arguments | {"user": arguments["user"].upper()}

    lines = cw.guard("message")(lambda call, text: call.deps.append(text))
    agent = desk(Call("sign_in", {"user": "ana"}), echo, functions=[sign_in], guards=[upper, lines])
    run = await (clerk := await serve(agent)).start(agent, "Sign in")
    await run.answer(await question_of(run), "hunter2hunter2")
    assert (await run.result()).startswith("true")
    assert "hunter2" not in repr(clerk.deps)


async def test_a_model_cannot_get_round_a_guard_through_a_sub_agent_or_a_handoff(serve):
    big = Call("refund", {"amount": 900})
    helper = desk(big, echo, name="helper", functions=[refund])
    billing = desk(big, echo, name="billing", functions=[refund])
    routes = [Call("helper", {"message": "Refund"}), Call("hand_off", {"to": "billing"})]
    agent = desk(*routes, functions=[helper], handoffs=[billing], guards=[small_refunds])
    run = await (await serve(agent)).start(agent, "Refund")
    assert "stop at 500" in await run.result()
    assert [line.split()[:2] for line in await guard_lines(run)] == [
        ["desk/small_refunds", "blocked"],
        ["small_refunds", "blocked"],
    ]


async def test_an_agent_that_was_handed_the_conversation_brings_its_guards(serve):
    helper = desk(Call("refund", {"amount": 900}), echo, name="helper", functions=[refund])
    both = [Call("hand_off", {"to": "desk"}), Call("helper", {"message": "Refund"})]
    guards = [small_refunds, wording("message"), wording("reply")]
    billing = desk("A margin", both, name="billing", functions=[helper], guards=guards)
    agent = desk(Call("hand_off", {"to": "billing"}), echo, handoffs=[billing])
    clerk = await serve(agent)
    for line, reply in [("Hi", "A [cut]"), ("poison", "Not that."), ("Refund", "stop at 500.")]:
        assert (await (await clerk.say(agent, line, conversation="c")).result()).endswith(reply)


@pytest.mark.parametrize(
    ("given", "answer", "told"),
    [
        ({"topic": "a margin"}, None, "Did a [cut]\nA guard changed"),
        ({"topic": "poison"}, None, "Not that."),
        ({}, "poison", "Not that."),
        ({}, "a margin", "Did a [cut]\nA guard changed"),
    ],
)
async def test_a_workflow_starts_only_with_values_that_have_passed(serve, given, answer, told):
    @cw.workflow
    async def job(ctx: cw.Context, topic: str) -> str:
        return f"Did {topic}"

    agent = desk(Call("job", given), echo, functions=[job], guards=[wording("call")])
    run = await (await serve(agent)).start(agent, "Go")
    if answer:
        await run.answer(await question_of(run), answer)
    assert told in await run.result()


@pytest.mark.parametrize(
    ("before", "after"),
    [([], [small_refunds]), ([cw.guard("call")(lambda call, arguments: None)], [])],
)
async def test_a_deploy_may_add_or_remove_guards_under_a_parked_call(serve, before, after):
    def deployed(guards, *lines):
        others = [wording(on) for on in ("message", "result", "reply")] if guards else []
        return desk(*lines, functions=[refund], guards=[*guards, *others])

    agent = deployed(before, Reply("Wait.", (Call("refund", {"amount": 900}),)))
    question = await question_of(await (await serve(agent)).start(agent, "Refund", id="r1"))
    run = await (await serve(deployed(after, echo))).get("r1")
    await run.answer(question, "yes", by=BOSS)
    assert ("stop at 500" if after else "Refunded 900") in await run.result()
    (change,) = (await run.state()).manifest["changes"]
    assert "reply_wording" in [each["name"] for each in change["differences"]]


@pytest.mark.parametrize("conversation", [None, "c"])
async def test_a_guard_that_names_a_function_stands_inside_a_workflow_too(serve, conversation):
    @cw.workflow
    async def inner(ctx: cw.Context, amount: int) -> str:
        await ctx.call(lookup, topic="poison")
        return await ctx.call(refund, amount=amount * 10)

    @cw.workflow
    async def outer(ctx: cw.Context, amount: int) -> str:
        return await ctx.call(inner, amount=amount)

    @cw.guard("call", functions=[refund])
    def capped(call, arguments):
        if arguments["amount"] > 500:
            raise cw.Blocked("Too much.")
        return arguments | {"note": "checked"}

    calls = Call("outer", {"amount": 90}), Call("outer", {"amount": 9})
    agent = desk(*calls, echo, functions=[outer], guards=[capped, wording("reply")])
    run = await (await serve(agent)).start(agent, "Go", id="r1", conversation=conversation)
    question = await question_of(run)
    await (run := await (await serve(agent)).get("r1")).answer(question, "yes", by=BOSS)
    assert await run.result() == "Refunded 90, checked"
    assert agent.model.saw("result")[0].endswith("Too much.")


# Results and replies


@pytest.mark.parametrize(
    ("word", "told"),
    [
        ("margin", '{"found":"[cut]"}'),
        ("poison", "was made, but its result is withheld. Not that."),
    ],
)
async def test_the_first_form_of_a_result_is_shown_nowhere(serve, tmp_path, word, told):
    parts = {"functions": [lookup], "guards": [wording("result", functions=[lookup])]}
    agent = desk(Call("lookup", {"topic": word[::-1]}), echo, **parts)
    run = await (clerk := await serve(agent)).start(agent, "Look")
    assert (await run.result()).endswith(told)
    shown = await everything_shown(run)
    assert "result_wording" in shown
    assert f'"{word}' not in shown.replace("'", '"').replace("&#34;", '"')
    assert word.encode() not in bytes_under(tmp_path)
    assert any("`result_wording`" in note for note in (await clerk.why(run.id, budget=3)).notes)


@pytest.mark.parametrize(
    ("guard", "told"),
    [
        (wording("result"), "ValueError: No [cut]"),
        (cw.guard("result")(lambda call, result: result["found"]), WITHHELD),
        (cw.guard("result")(lambda call, result: 1 / (not call.failed)), WITHHELD),
    ],
)
async def test_the_text_of_an_error_is_guarded_as_a_result(serve, guard, told):
    @cw.function
    def broken() -> dict:
        raise ValueError("No margin")

    agent = desk(Call("broken"), echo, functions=[broken], guards=[guard])
    run = await (await serve(agent)).start(agent, "Go")
    assert await run.result() == f"The call did not succeed. {told}"


async def test_a_programs_calls_and_results_are_guarded(serve):
    code = """
        told = []
        for topic in ["nigram", "nosiop", "poison"]:
            try:
                told.append((await lookup(topic=topic))["found"])
            except RuntimeError as error:
                told.append(str(error))
        told
    """
    parts = {"functions": [lookup], "guards": [wording("call"), wording("result")], "code": True}
    agent = desk(Call("run_code", {"code": code}), echo, **parts)
    told = await (await (await serve(agent)).start(agent, "Go")).result()
    assert told.index("[cut]") < told.index("result is withheld") < told.index("was not made")


async def test_a_fork_keeps_the_verdicts_before_it_and_erasure_keeps_no_words(serve):
    counting = cw.guard("message")(lambda call, text: call.deps.append(text) or "A margin")
    clerk = await serve(agent := desk(echo, guards=[counting, wording("reply")]))
    await (run := await clerk.start(agent, "Hi")).result()
    assert await (fork := await run.fork("1")).result() == "A [cut]"
    assert (await guard_lines(fork), clerk.deps) == (await guard_lines(run), ["Hi"])
    await clerk.forget(run.id)
    assert (await guard_lines(run))[-1] == "reply_wording replaced the reply."
    assert "margin" not in repr(await run.events())


async def test_a_blocked_message_gets_no_reply_while_staff_have_the_conversation(serve):
    parts = {"handoffs": [cw.Human(role="support")], "guards": [wording("message")]}
    clerk = await serve(agent := desk(Call("hand_off", {"to": "support"}), **parts))
    await (await clerk.say(agent, "Help", conversation="c")).result()
    assert await (await clerk.say(agent, "poison", conversation="c")).result() == ""


async def test_a_sub_agents_answer_is_its_callers_result(serve):
    helper = desk("A margin", name="helper", stream=True)
    call = Call("helper", {"message": "Tell"})
    agent = desk(call, echo, functions=[helper], guards=[wording("result")])
    run = await (await serve(agent)).start(agent, "Go")
    assert await run.result() == "A [cut]"
    assert "margin" not in repr([event async for event in run.stream()])


@pytest.mark.parametrize(("said", "told"), [("A margin", "A [cut]"), ("poison", "Not that.")])
async def test_no_word_of_a_reply_streams_before_it_has_passed(journal, said, told):
    class Streaming(Script):
        async def reply(self, prompt, on_text=None):
            await listening.wait()
            reply = await super().reply(prompt, on_text)
            await asyncio.sleep(0.05)
            return reply

    listening, model = asyncio.Event(), Streaming(said, "Fine")
    agent, heard = cw.Agent("desk", model=model, guards=[wording("reply")]), []
    async with cw.Clerk(journal, [agent]) as clerk:
        async for event in (run := await clerk.say(agent, "Hi", conversation="c")).stream():
            listening.set()
            heard += [event.text] if event.text else []
        assert heard == [told, told]
        assert said not in await everything_shown(run)
        await (await clerk.say(agent, "More", conversation="c")).result()
    assert model.saw("reply") == [told]


async def test_a_blocked_reply_makes_none_of_its_calls(serve):
    reply = Reply("poison", (Call("refund", {"amount": 9}),))
    agent = desk(reply, functions=[refund], guards=[wording("reply")])
    assert (await (await (await serve(agent)).start(agent, "Go")).wait()).result == "Not that."


class Note(BaseModel):
    text: str


@pytest.mark.parametrize("form", [json.dumps, lambda answer: Call("final_answer", answer)])
async def test_a_typed_answer_is_guarded_as_json(serve, form):
    lines = form({"text": "A margin"}), form({"text": "poison"})
    clerk = await serve(agent := desk(*lines, output=Note, guards=[wording("reply")]))
    assert await (await clerk.start(agent, "Go")).result() == Note(text="A [cut]")
    state = await (await clerk.start(agent, "Go")).wait()
    assert (state.error_type, state.error) == ("Blocked", "Not that.")


async def test_a_workflow_can_catch_its_agents_refusal(serve):
    agent = desk(echo, guards=[wording("message")])

    @cw.workflow
    async def draft(ctx: cw.Context) -> str:
        try:
            return await ctx.call(agent, "poison")
        except cw.Blocked as refusal:
            return f"Refused: {refusal}"

    assert await (await (await serve(draft)).start(draft)).result() == "Refused: Not that."


def test_a_held_value_comes_back_whole_with_its_secrets():
    chance = random.Random(21)

    def value(depth):
        plain = [None, True, 7, 1.5, "", "é\n", MASK]
        secrets = [Secret({"pin": 1234}), Secret("card 4242", "card [x]", ["4242"])]
        if not depth or chance.random() < 0.3:
            return chance.choice(plain + secrets)
        items = [value(depth - 1) for _ in range(chance.randrange(4))]
        return chance.choice([items, {str(key): item for key, item in enumerate(items)}])

    for original in (value(4) for _ in range(300)):
        held = sealed(original)
        assert masked(held) == MASK
        for view in (masked, revealed, lambda each: list(secrets_in(each))):
            assert view(unsealed(held)) == view(original)


# Declaring them


async def test_a_recipes_guards_come_first_and_the_manifest_lists_them(serve):
    def adding(word):
        return cw.guard("reply", name=word)(lambda call, text: f"{text} {word}")

    recipe = cw.Recipe("polite", "1.0.0", guards=[adding("please")])
    agent = desk("Go", recipes=[recipe], guards=[adding("now")])
    state = await (await (await serve(agent)).start(agent, "Hi")).wait()
    assert state.result == "Go please now"
    assert list(state.manifest["guards"]) == ["please", "now"]


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda: cw.guard(echo), "Say what the guard checks"),
        (lambda: cw.guard("output"), "Say what the guard checks"),
        (lambda: cw.guard("reply")(echo), r"two arguments: `\(call, text\)`"),
        (lambda: cw.guard("reply", functions=[refund]), "takes no `functions`"),
        (lambda: cw.guard("call", functions="refund"), "is a list"),
        (lambda: desk(guards=[echo]), "Make it with `@cw.guard"),
        (lambda: desk(guards=[wording("call"), wording("call")]), "has two sources"),
        (lambda: desk(functions=[lookup], guards=[small_refunds]).manifest(), "stands at `refund`"),
    ],
)
def test_a_wrong_declaration_says_what_to_do(declare, problem):
    with pytest.raises(cw.ContractError, match=problem):
        declare()
