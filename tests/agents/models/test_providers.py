"""The real provider path, against loopback servers."""

import base64
import json
from importlib import import_module

import pytest
from pydantic import TypeAdapter
from support import bytes_under
from support.agents import Script, question_of
from support.providers import ANTHROPIC, CHAT, FORMATS, RESPONSES, Refusal, Turn
from support.shipping import quote_shipping

import clerkwork as cw

QUOTE = ("quote_shipping", '{"mode": "air", "weight": 10}')
every_format = pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])


@pytest.mark.parametrize(
    ("endpoint", "module", "name"),
    [
        ("completions", "openai.types.chat", "ChatCompletionChunk"),
        ("responses", "openai.types.responses", "ResponseStreamEvent"),
        ("messages", "anthropic.types", "RawMessageStreamEvent"),
    ],
)
def test_the_servers_events_have_the_types_that_the_providers_publish(endpoint, module, name):
    published = TypeAdapter(getattr(import_module(module), name))
    for turn in Turn("Hello.", [QUOTE], "Hmm."), Turn("It is", out_of_tokens=True):
        for kind, data in FORMATS[endpoint](turn, "a-model"):
            if kind != "ping" and data != "[DONE]":
                assert published.validate_python(data).to_dict() == data


@every_format
async def test_streamed_calls_text_usage_and_cost(server, talk, model):
    sea = ("quote_shipping", '{"mode": "sea", "weight": 10}')
    script = Turn("One moment.", [QUOTE, sea]), Turn("It is 42 euros.")
    state, told, calls, _ = await talk(model, *script, instructions="Be a clerk.")
    assert state.result == "It is 42 euros."
    assert [e.text for e in told if e.type == "text"][-2:] == ["It is 4", "2 euros."]
    assert [(c.reply.input_tokens, c.reply.output_tokens) for c in calls] == [(1000, 200)] * 2
    assert 0.002 < calls[0].reply.cost < 0.01
    sent = json.dumps(server.requests[1])
    assert all(text in sent for text in ["Be a clerk.", "42.00", "3.50", "One moment."])
    assert sent.count('"call_0"') == sent.count('"call_1"') == 2


@pytest.mark.parametrize("model", [RESPONSES, ANTHROPIC])
async def test_thinking_goes_back_after_a_restart(server, tmp_path, model):
    server.script += [
        Turn(calls=[("quote_shipping", '{"mode": "air"}')], thinking="Hmm."),
        Turn("42"),
    ]

    def clerk():
        agent = cw.Agent("desk", model=model, functions=[quote_shipping])
        return cw.Clerk(tmp_path / "runs.db", [agent])

    async with clerk() as first:
        question = await question_of(await first.start("desk", "By air", id="r1"))
    async with clerk() as second:
        await (run := await second.get("r1")).answer(question, "10")
        assert await run.result() == "42"
        assert "Hmm" not in json.dumps([event.to_json() async for event in run.stream()])
    _, after = server.requests
    if model == ANTHROPIC:
        thought, call = after["messages"][1]["content"]
        assert thought == {"type": "thinking", "thinking": "Hmm.", "signature": "signed:Hmm."}
        assert call["type"] == "tool_use"
    else:
        _, thought, call, _ = after["input"]
        assert (thought["id"], thought["encrypted_content"]) == ("rs_1", "signed:Hmm.")
        assert call["id"] == "fc_0"


@every_format
async def test_retry_after_is_honoured_and_each_attempt_is_recorded(server, talk, model):
    busy = Refusal(429, "rate_limit_error", headers={"retry-after-ms": 150})
    state, _, _, events = await talk(model, busy, Refusal(503, "api_error"), Turn("Hello."))
    first, second = [event for event in events if event.type == "step.interrupted"]
    assert (state.result, len(server.requests)) == ("Hello.", 3)
    assert first.data["retry_at"] - first.at == pytest.approx(0.15, abs=0.05)
    assert second.at >= first.data["retry_at"]


async def test_a_long_retry_after_parks_the_run(server, tmp_path):
    server.script.append(Refusal(429, "rate_limit_error", headers={"Retry-After": 600}))
    agent = cw.Agent("desk", model=ANTHROPIC)
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        state = await (await clerk.start(agent, "Hi")).wait(through_sleep=60)
    assert (state.status, len(server.requests)) == ("sleeping", 1)
    assert state.wakes - state.updated == pytest.approx(600, abs=30)


@every_format
@pytest.mark.parametrize("how", ["cleanly", "abruptly", "by an error"])
async def test_a_stream_cut_short_starts_over_and_runs_nothing(talk, model, how):
    state, told, _, events = await talk(model, Turn("It is", [QUOTE], cut=how), Turn("Hello."))
    assert state.result == "Hello."
    kinds = [event.type for event in told]
    assert (
        "".join(e.text or "" for e in told[kinds.index("restart") :] if e.type == "text")
        == "Hello."
    )
    assert not any(event.data.get("kind") == "call" for event in events)


@every_format
async def test_a_reply_cut_by_the_token_limit_is_never_acted_on(server, talk, model):
    cut = Turn("It is", [("quote_shipping", '{"mode": "air", "weight": 1')], out_of_tokens=True)
    state, told, _, _ = await talk(model, cut, limits=cw.Limits(corrections=1))
    assert (state.status, len(server.requests)) == ("failed", 2)
    assert "max_tokens" in state.error
    assert not {"reply", "call"} & {event.type for event in told}


@every_format
async def test_an_empty_reply_is_tried_again_and_then_named(server, talk, model):
    state, *_ = await talk(model, Turn())
    assert (state.status, len(server.requests)) == ("failed", 3)
    assert "empty" in state.error or "without content" in state.error


@every_format
async def test_a_refused_key_is_not_retried_or_quoted(server, talk, model, tmp_path):
    refusal = Refusal(401, "authentication_error", "Incorrect API key: not-a-real-key")
    state, *_ = await talk(model, refusal)
    assert (len(server.requests), "API key" in state.error) == (1, True)
    assert b"not-a-real-key" not in bytes_under(tmp_path)


async def test_another_provider_takes_over_mid_run(server, talk):
    down = Refusal(529, "overloaded_error")
    script = Turn(calls=[QUOTE], thinking="Hmm."), down, down, down, Turn("42.")
    state, _, calls, _ = await talk(ANTHROPIC, *script, fallbacks=[CHAT])
    assert (state.result, [call.model for call in calls]) == ("42.", [ANTHROPIC, CHAT])
    assert [m["role"] for m in server.requests[-1]["messages"]] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        (CHAT, Refusal(400, "context_length_exceeded")),
        (
            ANTHROPIC,
            Refusal(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
        ),
    ],
)
async def test_a_prompt_that_the_provider_finds_too_long_is_compacted(talk, model, refusal):
    script = *[Turn(calls=[QUOTE])] * 3, refusal, Turn("Quoted twice."), Turn("42.")
    state, _, calls, _ = await talk(model, *script)
    assert state.result == "42."
    assert [call.prompt.purpose for call in calls[-2:]] == ["summary", "reply"]


@every_format
async def test_images_and_pdfs_reach_the_provider(server, talk, model, tmp_path):
    (image := tmp_path / "Box.PNG").write_bytes(b"\x89PNG picture")
    (pdf := tmp_path / "bill.pdf").write_bytes(b"%PDF-1.7 paper")
    _, _, (call,), _ = await talk(model, Turn("A box."), message=["What is this?", image, pdf])
    assert [piece.media_type for piece in call.prompt.pieces] == [
        "",
        "image/png",
        "application/pdf",
    ]
    for file in (image, pdf):
        assert base64.b64encode(file.read_bytes()).decode() in json.dumps(server.requests[0])


async def test_malformed_arguments_go_back_and_headers_stay_off_the_record(server, talk, tmp_path):
    settings = {"temperature": 0, "extra_headers": {"X-Auth": "gateway-password"}}
    script = Turn(calls=[("quote_shipping", '{"weight": NaN}')]), Turn("Sorry.")
    state, _, calls, _ = await talk(CHAT, *script, settings=settings)
    assert "not a JSON object" in server.requests[1]["messages"][-1]["content"]
    assert calls[0].prompt.settings == state.manifest["settings"] == {"temperature": 0}
    assert server.requests[0]["temperature"] == 0
    assert b"gateway-password" not in bytes_under(tmp_path)


@pytest.mark.filterwarnings(
    "ignore::pydantic_ai.models.anthropic.AnthropicStaleThinkingBlockWarning"
)
async def test_thinking_that_a_changed_prompt_made_stale_is_refused_only_once(server, talk):
    stale = Refusal(400, "invalid_request_error", "The block is bound to a different conversation")
    dropped = {
        "type": "thinking_dropped",
        "reason": "prefix_binding_mismatch",
        "path": "messages.1",
    }
    load = Turn(calls=[("load_skill", '{"name": "freight"}')], thinking="Hmm.")
    quote = Turn(calls=[QUOTE], extra={"input_transformations": [dropped]})
    skills = [cw.Skill("freight", "Parcels.", "Quote them.")]
    state, *_ = await talk(
        "anthropic:claude-sonnet-5-5", load, stale, quote, Turn("42"), skills=skills
    )
    assert state.result == "42"
    assert ["drop_block" in json.dumps(each) for each in server.requests] == [
        False,
        False,
        True,
        True,
    ]


async def test_any_failure_of_a_model_goes_to_the_fallback_and_is_cleaned(talk, tmp_path):
    broken = Script(RuntimeError("No route to https://app:hunter2@gateway"))
    state, *_ = await talk(broken, Turn("Hello."), fallbacks=[CHAT])
    assert (state.result, broken.calls) == ("Hello.", 1)
    assert b"RuntimeError" in bytes_under(tmp_path)
    assert b"hunter2" not in bytes_under(tmp_path)


async def test_a_configured_pydantic_ai_model_is_used_as_it_is(server, talk, monkeypatch):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(f"{server.url}/v1", "first-key")
    first = OpenAIChatModel("qwen3:8b", provider=provider, settings={"seed": 7})
    provider = AnthropicProvider(base_url=server.url, api_key="second-key")
    second = AnthropicModel("claude-sonnet-4-6", provider=provider)
    script = Turn(calls=[QUOTE]), Refusal(404, "not_found_error"), Turn("It is 42.")
    state, told, calls, _ = await talk(first, *script, fallbacks=[second])
    assert [call.model for call in calls] == ["openai/qwen3/8b", "anthropic/claude-sonnet-4-6"]
    assert (state.manifest["model"], server.requests[0]["seed"]) == ("openai/qwen3/8b", 7)
    assert server.headers[0]["Authorization"] == "Bearer first-key"
    assert "second-key" in str(server.headers[2])
    assert [event.text for event in told if event.type == "text"] == ["It i", "s 42."]


async def test_a_scripted_pydantic_ai_model_works_and_is_no_providers(talk):
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.test import TestModel

    async def words(*_):
        yield "Hello."

    for model in (
        TestModel(call_tools=[], custom_output_text="Hello."),
        FunctionModel(stream_function=words),
    ):
        state, *_ = await talk(model)
        assert state.result == "Hello."
        assert not cw.Agent("desk", model=model).model.from_provider
