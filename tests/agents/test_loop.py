"""The loop's control flow, with scripted models."""

import asyncio
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr
from support import bytes_under
from support.agents import Script, assert_recorded_as_seen, question_of, recorded
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents.models.protocol import ModelUnavailable, Reply
from clerkwork.errors import ModelError
from clerkwork.functions.function import Function
from clerkwork.testing import Call, ScratchClerk

AIR = Call("quote_shipping", {"mode": "air", "weight": 10})


class Verdict(BaseModel):
    score: Annotated[int, Field(ge=1, le=5)]


@cw.function
def echo(text: str) -> str:
    return text


async def outcome(model, message="10 kg by air", **options):
    async with ScratchClerk([cw.Agent("desk", model=model, **options)]) as clerk:
        run = await clerk.start("desk", message)
        state = await run.wait()
        if state.status == "completed" and not options.get("fallbacks"):
            await assert_recorded_as_seen(model, run)
        return state


async def test_the_calls_of_one_reply_run_together_and_keep_their_order():
    both = asyncio.Barrier(2)

    @cw.function
    async def meet(name: str) -> str:
        await both.wait()
        return name

    model = Script([Call("meet", {"name": "a"}, "same"), Call("meet", {"name": "b"}, "same")], "ok")
    await outcome(model, functions=[meet])
    assert model.saw("result") == ["a", "b"]
    assert len({piece.origin.call for piece in model.prompts[1].pieces[-2:]}) == 2


@pytest.mark.parametrize(
    ("output", "said", "result"),
    [
        (Verdict, Call("final_answer", {"score": 4}), Verdict(score=4)),
        (Verdict, '```json\n{"score": 4}\n```', Verdict(score=4)),
        (list[Verdict], Call("final_answer", {"value": [{"score": 4}]}), [Verdict(score=4)]),
        (bool, "false", False),
        (
            cw.Contract("v", Verdict.model_json_schema()),
            Call("final_answer", {"score": 4}),
            {"score": 4},
        ),
    ],
)
async def test_typed_output_is_corrected_until_it_fits(output, said, result):
    model = Script("Four, I think.", Call("final_answer", {"score": 9}), said)
    async with ScratchClerk([cw.Agent("judge", model=model, output=output)]) as clerk:
        run = await clerk.start("judge", "Rate it")
        assert await run.result() == result
        await assert_recorded_as_seen(model, run)
    assert "final_answer" in model.saw("note")[0]
    assert "again" in model.saw("result")[0]


async def test_correction_of_output_is_bounded():
    model = Script(Call("final_answer", {"score": 9}))
    state = await outcome(model, output=Verdict, limits=cw.Limits(corrections=2))
    assert (state.status, model.calls, "score" in state.error) == ("failed", 3, True)


@pytest.mark.parametrize(
    ("limits", "cost", "calls", "word"),
    [
        ({"turns": 2}, None, 2, "`turns`"),
        ({"tokens": 250}, None, 3, "`tokens`"),
        ({"cost": 0.04}, 0.01, 4, "`cost`"),
        ({"cost": 0.04}, None, 1, "price is not known"),
    ],
)
async def test_limits(limits, cost, calls, word):
    model = Script(Reply("", (AIR,), 90, 10, cost))
    state = await outcome(model, functions=[quote_shipping], limits=cw.Limits(**limits))
    assert (state.error_type, model.calls, word in state.error) == ("LimitReached", calls, True)


async def test_a_sub_agents_tokens_count_against_its_caller():
    helper = cw.Agent("helper", model=Script(Reply("Done.", (), 900, 100)))
    model = Script(Call("helper", {"message": "Help"}))
    state = await outcome(model, functions=[helper], limits=cw.Limits(tokens=1500))
    assert (state.error_type, model.calls) == ("LimitReached", 2)


async def test_a_fallback_takes_over_after_the_retries_or_at_once():
    for error, attempts in [
        (ModelUnavailable("Busy.", 0), 3),
        (ModelError("No."), 1),
        (ModelUnavailable("", 99), 1),
    ]:
        first = Script(error, name="first")
        state = await outcome(first, fallbacks=[Script("Hello", name="second")])
        assert (state.result, first.calls) == ("Hello", attempts)


async def test_ask_model_gives_the_model_the_first_chances_and_then_asks_the_person():
    functions, heavy = (
        [quote_shipping.options(ask="model")],
        Call("quote_shipping", {"mode": "jet", "weight": 10}),
    )
    model = Script(heavy, AIR, "42")
    assert (await outcome(model, functions=functions)).result == "42"
    assert "mode" in model.saw("result")[0]
    stubborn = Script(heavy)
    state = await outcome(stubborn, functions=functions, limits=cw.Limits(corrections=1))
    assert ([question.path for question in state.questions], stubborn.calls) == ([("mode",)], 2)


async def test_a_made_up_field_goes_back_to_the_model_and_a_made_up_secret_is_dropped():
    given = AIR.arguments | {"api_key": "guess", "oauth_token": "guess"}
    model = Script(Call(AIR.name, given | {"colour": "red"}), Call(AIR.name, given), "42")
    assert (await outcome(model, functions=[quote_shipping])).result == "42"
    assert "colour" in model.saw("result")[0]
    assert "42.00" in model.saw("result")[1]


async def test_an_exception_reaches_the_model_without_secrets_or_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")

    @cw.function
    def unlock(pin: SecretStr) -> str:
        raise OSError(
            f"bad {pin.get_secret_value()} at postgres://shop:db-password@db/x?api_key=in-a-query "
            'with from-the-environment\nTraceback (most recent call last):\n  File "a.py", line 1\nOops'
        )

    model = Script(Call("unlock", {}), "Sorry.")
    async with cw.Clerk(
        tmp_path / "runs.db", [cw.Agent("desk", model=model, functions=[unlock])]
    ) as clerk:
        run = await clerk.start("desk", "Open up")
        await run.answer(await question_of(run), "hunter-22")
        assert await run.result() == "Sorry."
    assert "OSError: bad" in model.prompts[1].text
    for hidden in ["hunter-22", "db-password", "in-a-query", "from-the-environment", "a.py"]:
        assert hidden.encode() not in model.prompts[1].text.encode() + bytes_under(tmp_path)


@pytest.mark.parametrize("fate", ["declined", "no", "expired"])
async def test_a_refused_or_expired_approval_returns_to_the_model(fate):
    managed = echo.options(approval=cw.Approval(role="manager", deadline=3600))
    model = Script(Call("echo", {"text": "pay"}), "Sorry.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[managed])]) as clerk:
        question = await question_of(run := await clerk.start("desk", "Pay"))
        if fate == "expired":
            await clerk.advance(3601)
        else:
            await (
                run.decline(question, "Too much.")
                if fate == "declined"
                else run.answer(question, "no")
            )
        assert await run.result() == "Sorry."
    assert {"declined": "Too much.", "no": "not approved", "expired": "in time"}[fate] in model.saw(
        "result"
    )[0]


@pytest.mark.parametrize(
    ("message", "asked"), [("It is 10 kg", []), ("By air, please", ["confirm"])]
)
async def test_a_caller_cannot_vouch_for_a_stated_value_of_its_sub_agent(message, asked):
    helper = cw.Agent("helper", model=Script(AIR, "42"), functions=[quote_shipping])
    model = Script(Call("helper", {"message": "Quote 10 kg by air"}), "42")
    state = await outcome(model, message, functions=[helper])
    assert [question.kind for question in state.questions] == asked


async def test_neither_a_sub_agents_words_nor_an_error_is_evidence():
    @cw.function
    def weigh(guess: int) -> int:
        raise ValueError(f"{guess} is wrong")

    helper = cw.Agent("helper", model=Script("It is 10 kg"))
    model = Script([Call("helper", {"message": "Guess"}), Call("weigh", {"guess": 10})], AIR)
    state = await outcome(model, "By air", functions=[helper, weigh, quote_shipping])
    assert [question.kind for question in state.questions] == ["confirm"]


@cw.workflow
async def ship(ctx: cw.Context, weight: Annotated[int, cw.Stated]) -> str:
    return f"shipped {weight}"


async def twice_in_steps(call, values):
    return await call(echo, {"text": await call(echo.options(approval=True), values) + "!"})


twice = Function(cw.Contract("twice", echo.contract.schema), print, expansion=twice_in_steps)


@pytest.mark.parametrize(
    ("call", "reply", "told"),
    [
        (Call("ship", {"weight": 7}), "12", "shipped 12"),
        (Call("twice", {"text": "hi"}), "yes", "hi!"),
    ],
)
async def test_a_call_of_several_steps_survives_parking_before_and_after(call, reply, told):
    model = Script(call, Call("echo", {}), "done")
    async with ScratchClerk(
        [cw.Agent("desk", model=model, functions=[ship, twice, echo])]
    ) as clerk:
        run = await clerk.start("desk", "Go")
        for answer in (reply, "more"):
            await run.answer(await question_of(run), answer)
        assert await run.result() == "done"
        await assert_recorded_as_seen(model, run)
    assert model.saw("result")[0].startswith(told)


async def test_a_long_result_is_cut_on_the_record_and_media_is_not_shown_as_base64():
    @cw.function
    def snap() -> dict:
        return {"content": [{"type": "image", "mimeType": "image/png", "data": "QUJD" * 50}]}

    model = Script([Call("echo", {"text": "x" * 300}), Call("snap", {})], "ok")
    agent = cw.Agent(
        "desk", model=model, functions=[echo, snap], limits=cw.Limits(result_length=100)
    )
    async with ScratchClerk([agent]) as clerk:
        await (run := await clerk.start(agent, "Go")).result()
        (whole,) = (await recorded(run))[1].omitted
    assert model.saw("result") == [
        "x" * 100 + "\n[200 more characters were cut.]",
        '{"content":["[image/png, not shown]"]}',
    ]
    assert (whole.id, whole.left_out, whole.text) == ("result:1.1", "cut", "x" * 300)


async def parked_then(journal, deployed, reply="10"):
    """Park an agent at a question after one finished call, and go on under other code."""
    old = Script(Call("echo", {"text": "hi"}), Call("quote_shipping", {"mode": "air"}))
    agent = cw.Agent("desk", model=old, instructions="Old.", functions=[echo, quote_shipping])
    async with cw.Clerk(journal, [agent]) as clerk:
        question = await question_of(await clerk.start(agent, "By air", id="r1"))
    async with cw.Clerk(journal, [deployed]) as clerk:
        assert await clerk.check_replay() == {}
        await (run := await clerk.get("r1")).answer(question, reply)
        return await run.wait(), await recorded(run)


async def test_after_a_deploy_a_parked_agent_goes_on_with_the_new_instructions(journal):
    @cw.function(name="quote_shipping")
    def cheaper(mode: str, weight: float, insured: bool = False) -> str:
        return f"{weight:g} kg is free"

    model = Script("Free!")
    state, calls = await parked_then(
        journal, cw.Agent("desk", model=model, instructions="New.", functions=[cheaper])
    )
    assert state.result == "Free!"
    assert model.saw("result")[0] == "hi"
    assert model.saw("result")[1].startswith("10 kg is free")
    assert [call.prompt.pieces[0].text for call in calls] == ["Old.", "Old.", "New."]
    (change,) = state.manifest["changes"]
    assert {each["name"] for each in change["differences"]} == {
        "instructions",
        "echo",
        "quote_shipping",
    }


async def test_a_function_that_a_deploy_removed_is_reported_to_the_model(tmp_path):
    model = Script("Sorry.")
    state, _ = await parked_then(tmp_path / "runs.db", cw.Agent("desk", model=model))
    assert state.result == "Sorry."
    assert "no longer available. It was not run." in model.saw("result")[1]


async def test_a_lower_limit_stops_a_parked_agent_and_does_not_stall_it(tmp_path):
    agent = cw.Agent(
        "desk", model=Script("?"), functions=[quote_shipping], limits=cw.Limits(turns=1)
    )
    state, _ = await parked_then(tmp_path / "runs.db", agent)
    assert state.error_type == "LimitReached"


async def test_a_fork_goes_on_from_its_originals_conversation():
    model = Script("Hello.", ModelError("Down."), "Ana.")
    async with ScratchClerk([cw.Agent("desk", model=model)]) as clerk:
        await (await clerk.start("desk", "I am Ana", conversation="c")).result()
        await (failed := await clerk.start("desk", "Who am I?", conversation="c")).wait()
        assert await (fork := await failed.fork()).result() == "Ana."
        assert [call.prompt for call in await recorded(fork)] == model.prompts[-1:]
    assert model.saw("message") == ["I am Ana", "Who am I?"]


async def test_an_unattended_run_fails_rather_than_let_the_model_make_an_answer_up():
    model = Script(Call("quote_shipping", {"mode": "air"}))
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[quote_shipping])]) as clerk:
        state = await (await clerk.start("desk", "By air", on_question="fail")).wait()
    assert (state.error_type, model.calls) == ("Unanswered", 1)


@pytest.mark.parametrize(("weight", "asked"), [(450, []), (1000, ["confirm"])])
async def test_only_the_values_that_the_person_gave_become_evidence(weight, asked):
    first = Call("quote_shipping", {"mode": "air", "volume": 1000})
    model = Script(first, Call("quote_shipping", {"mode": "sea", "weight": weight}), "Done.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[quote_shipping])]) as clerk:
        run = await clerk.start("desk", "By air and by sea")
        await run.answer(await question_of(run), "450")
        assert [question.kind for question in (await run.wait()).questions] == asked


@pytest.mark.parametrize(("weight", "asked"), [(2, []), (500, []), (2500, ["confirm"])])
async def test_each_figure_in_a_result_is_evidence_by_itself(weight, asked):
    @cw.function
    def weigh() -> list[int]:
        return [2, 500]

    quote = Call("quote_shipping", {"mode": "air", "weight": weight})
    model = Script(Call("weigh", {}), quote, "Done.")
    state = await outcome(model, "By air", functions=[weigh, quote_shipping])
    assert [question.kind for question in state.questions] == asked
