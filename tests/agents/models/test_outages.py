"""A model that is slow, down or failing, through the real provider path."""

import asyncio
import json
import logging

import pytest
from support.agents import Script, assert_recorded_as_seen, recorded
from support.providers import ANTHROPIC, CHAT, RESPONSES, Refusal, Turn

import clerkwork as cw
from clerkwork.agents import ModelUnavailable
from clerkwork.agents.loop import broadcast
from clerkwork.agents.models import retries, timeouts
from clerkwork.agents.models.usage import usage_under
from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.errors import Conflict, ContractError
from clerkwork.testing import Call

DOWN = Refusal(503, "api_error", "Internal detail.")
QUOTE = ("quote_shipping", '{"mode": "air", "weight": 10}')
AT_ONCE = cw.Limits(retries=0, outage=0)
every_format = pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])


async def test_an_outage_parks_the_turn_and_every_model_is_tried_again(server, talk, caplog):
    with caplog.at_level(logging.WARNING, "clerkwork"):
        state, told, (call,), _ = await talk(
            CHAT, *[DOWN] * 9, Turn("Back."), fallbacks=[ANTHROPIC]
        )
    assert (state.result, call.model) == ("Back.", ANTHROPIC)
    assert "".join(request["model"][0] for request in server.requests) == "gggcccgcgc"
    delayed = [event for event in told if event.type == "delayed"]
    assert len(delayed) == 2 and all(event.retry_at for event in delayed)
    assert "Internal" not in json.dumps([event.to_json() for event in told])
    assert caplog.text.count("Internal detail.") == 1


async def test_a_parked_turn_survives_a_restart_and_later_messages_queue(journal, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.1)
    model = Script(ModelUnavailable("Down."), "One.", "Two.")
    agent = cw.Agent("desk", model=model, limits=cw.Limits(retries=0))
    async with cw.Clerk(journal, [agent]) as clerk:
        first = await clerk.start(agent, "First", conversation="c")
        assert (await first.wait(through_sleep=0.01)).status == "sleeping"
        second = await clerk.start(agent, "Second", conversation="c")
    async with cw.Clerk(journal, [agent]) as clerk:
        assert await (await clerk.get(second.id)).result() == "Two."
    assert (model.saw("message"), model.saw("reply")) == (["First", "Second"], ["One."])


async def test_an_outage_is_waited_for_only_up_to_its_limit(server, talk):
    state, _, _, events = await talk(CHAT, DOWN, limits=cw.Limits(outage=0.2))
    assert (state.status, "Internal detail." in state.error) == ("failed", True)
    assert len(server.requests) > 3 and events[-1].at - events[1].at >= 0.2


@pytest.mark.parametrize(
    ("said", "limits", "attempts"),
    [
        (DOWN, cw.Limits(outage=0), 3),
        (Refusal(429, "rate_limit_error", headers={"Retry-After": 90}), cw.Limits(outage=60), 1),
        (Refusal(429, "insufficient_quota"), None, 1),
        (Refusal(404, "model_not_found"), None, 1),
        (Refusal(400, "invalid_request_error"), None, 1),
    ],
)
async def test_what_waiting_would_not_mend_fails_at_once(server, talk, said, limits, attempts):
    state, *_ = await talk(CHAT, said, limits=limits)
    assert (state.status, len(server.requests)) == ("failed", attempts)


@pytest.mark.parametrize("outage", [-1, "1h", float("nan"), True])
def test_an_outage_is_a_number_of_seconds(outage):
    with pytest.raises(ContractError, match="seconds"):
        cw.Limits(outage=outage)


@every_format
@pytest.mark.parametrize(("events", "setting"), [(1, timeouts.FIRST), (5, timeouts.NEXT)])
async def test_silence_is_announced_and_then_given_up_on(talk, monkeypatch, model, events, setting):
    monkeypatch.setattr(broadcast, "SLOW_AFTER", 0.02)
    hung = Turn("a b c d e f", by_word=True, hangs_after=events)
    state, told, *_ = await talk(
        model, hung, settings={setting: 0.15}, limits=cw.Limits(outage=0, retries=0)
    )
    assert "silent for 0.15 s" in state.error and setting in state.error
    assert "slow" in [event.type for event in told]


async def test_a_default_timeout_doubles_until_a_slow_model_gets_through(talk, monkeypatch):
    monkeypatch.setitem(timeouts.DEFAULTS, timeouts.FIRST, 0.05)
    state, _, _, events = await talk(CHAT, *[Turn(hangs_after=0)] * 2, Turn("At last."))
    first, second = (e.error.message for e in events if e.type == "step.interrupted" and e.seq < 4)
    assert (state.result, "0.05 s" in first, "0.1 s" in second) == ("At last.", True, True)


@every_format
async def test_a_whole_request_can_be_limited(server, talk, model):
    settings = {"request_timeout": 0.1, "max_retries": 5}
    state, *_ = await talk(model, Turn("Hello.", hangs_after=3), settings=settings, limits=AT_ONCE)
    assert ("`request_timeout`" in state.error, len(server.requests)) == (True, 1)


async def test_a_message_that_is_said_again_comes_with_word_of_the_failed_turn(journal):
    model = Script(Call("refund"), ModelUnavailable("Down."), "Refunded.")
    refund = cw.Function(cw.Contract("refund", {"type": "object"}), lambda *_: None)
    agent = cw.Agent("desk", model=model, functions=[refund], limits=AT_ONCE)
    async with cw.Clerk(journal, [agent]) as clerk:
        for _ in range(2):
            await (run := await clerk.start(agent, "Refund me", conversation="c")).wait()
        assert (await recorded(run))[0].prompt == model.prompts[-1]
    assert "same request" in model.saw("note")[0]


async def test_failed_attempts_and_cached_tokens_are_counted(server, tmp_path):
    server.script += [Turn(), Turn("It", cut="cleanly"), Turn("Hello.", cached=800)]
    agent = cw.Agent("desk", model=ANTHROPIC)
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (run := await clerk.start(agent, "Hi")).result()
        usage = await clerk.database.read(usage_under, run.id)
    # At $3 a million for input, $0.30 from the cache, and $15 for output.
    assert str(usage) == "3,000 in (800 cached for $0.0002), 401 out, $0.0129"


async def test_failed_attempts_count_toward_the_limit_on_tokens(server, talk):
    state, *_ = await talk(ANTHROPIC, Turn("It", cut="cleanly"), limits=cw.Limits(tokens=1500))
    assert (state.error_type, len(server.requests)) == ("LimitReached", 2)


@every_format
async def test_an_empty_reply_after_a_call_is_nudged(server, talk, model):
    def answer(request):
        return Turn("42." if "Please continue" in json.dumps(request) else "")

    state, _, calls, _ = await talk(model, Turn(calls=[QUOTE]), answer, limits=AT_ONCE)
    assert (state.result, len(server.requests)) == ("42.", 3)
    assert [piece.kind for piece in calls[-1].prompt.pieces[-2:]] == ["result", "note"]


async def test_a_failed_turn_says_what_was_done_and_is_retried_in_its_place(journal):
    refunds, down = [], ModelUnavailable("Down.")

    @cw.function
    def refund() -> None:
        refunds.append(25)

    model = Script("Hello.", Call("refund"), down, down, "Refunded.", "Welcome.")
    agent = cw.Agent("desk", model=model, functions=[refund], limits=AT_ONCE)
    async with cw.Clerk(journal, [agent]) as clerk:
        await (first := await clerk.start(agent, "Hi", conversation="c")).result()
        failed = await clerk.start(agent, "Refund me", conversation="c")
        *_, ending = [event async for event in failed.stream()]
        assert (ending.done, "refund" in ending.text) == (["refund"], True)
        again = await failed.retry()
        assert (await again.wait()).status == "failed"
        clicks = await asyncio.gather(again.retry(), again.retry(), return_exceptions=True)
        (retried,) = [click for click in clicks if not isinstance(click, Conflict)]
        assert await retried.result() == "Refunded."
        await (last := await clerk.start(agent, "Thanks", conversation="c")).result()
        for run in first, failed, retried:
            with pytest.raises(Conflict):
                await run.retry()
        assert (await recorded(retried))[-1].prompt == model.prompts[-2]
        assert (await recorded(last))[-1].prompt == model.prompts[-1]
        *_, unanswered = await clerk.database.read(model_calls, failed.id, failed=True)
        assert unanswered.prompt == model.prompts[2]
    assert (model.saw("message"), refunds) == (["Hi", "Refund me", "Thanks"], [25])
    assert model.saw("reply") == ["Hello.", "", "Refunded."]


async def test_a_turn_that_failed_at_its_first_call_is_retried_with_its_history(journal):
    down = ModelUnavailable("Down.")
    model = Script("Hello.", down, down, "Nine.")
    agent = cw.Agent("desk", model=model, limits=AT_ONCE)
    async with cw.Clerk(journal, [agent]) as clerk:
        await (first := await clerk.start(agent, "Hi", conversation="c")).result()
        run = await clerk.start(agent, "When?", conversation="c")
        for _ in range(2):
            await run.wait()
            run = await run.retry()
        assert await run.result() == "Nine."
        del model.prompts[1:3]
        await assert_recorded_as_seen(model, first, run)
    assert model.saw("message") == ["Hi", "When?"]


async def test_a_run_outside_a_conversation_is_retried_only_once(journal):
    agent = cw.Agent("desk", model=Script(ModelUnavailable("Down."), "Hello."), limits=AT_ONCE)
    async with cw.Clerk(journal, [agent]) as clerk:
        await (failed := await clerk.start(agent, "Hi")).wait()
        clicks = await asyncio.gather(failed.retry(), failed.retry(), return_exceptions=True)
        (retried,) = [click for click in clicks if not isinstance(click, Conflict)]
        assert await retried.result() == "Hello."


def test_a_timeout_that_is_no_number_is_refused_at_once():
    with pytest.raises(ContractError, match="`timeout` is a number of seconds"):
        cw.Agent("desk", model=CHAT, settings={"timeout": "30s"})


async def test_a_misspelt_setting_is_warned_of(talk, caplog):
    await talk(CHAT, Turn("Hello."), settings={"temprature": 0, "openai_service_tier": "flex"})
    assert "Did you mean `temperature`?" in caplog.text and "service_tier" not in caplog.text
