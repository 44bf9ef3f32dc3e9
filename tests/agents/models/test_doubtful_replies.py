"""A reply that is repeated, unfinished or ambiguous is never acted on as it stands."""

import pytest
from support.agents import Script
from support.providers import ANTHROPIC, CHAT, RESPONSES, Raw, Turn

import clerkwork as cw
from clerkwork.testing import Call

AZURE = "azure:gpt-4o"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @cw.function
    def refund(amount: int, to: dict[str, str] | None = None) -> None:
        paid.append(amount)

    return refund


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([("a", 5), ("b", 6), ("a", "5")], [5, 6]),
        ([("a", 5), ("a", 6), ("a", 6)], [5, 6]),
        ([("a", 5), ("b", 5)], [5, 5]),
        ([("", 5), ("", 5)], [5, 5]),
    ],
)
async def test_a_call_with_the_same_id_and_arguments_runs_once(talk, refund, paid, calls, expected):
    model = Script([Call("refund", {"amount": amount}, id) for id, amount in calls], "Done.")
    await talk(model, functions=[refund])
    assert sorted(paid) == expected


@pytest.mark.parametrize("model", [CHAT, ANTHROPIC, AZURE, "groq:qwen3"])
async def test_an_unknown_finish_reason_is_no_whole_reply(server, talk, monkeypatch, model):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "not-a-real-key")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    state, *_ = await talk(model, Turn("It is 1", stop="abort"), Turn("It is 100."))
    assert state.result == "It is 100."


@pytest.mark.parametrize("reason", ["eos", "eos_token", "STOP"])
async def test_other_servers_words_for_a_whole_reply(talk, reason):
    state, *_ = await talk(CHAT, Turn("Whole.", stop=reason), Turn("Again."))
    assert state.result == "Whole."


@pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])
async def test_a_key_that_comes_twice_is_corrected(talk, refund, paid, model):
    twice = ['{"amount":5,"amount":500}', '{"amount":7,"to":{"iban":"A","iban":"B"}}']
    script = Turn(calls=[("refund", text) for text in twice])
    again = Turn(calls=[("refund", '{"amount":5}')], first_id=2)
    await talk(model, script, again, Turn("Done."), functions=[refund])
    assert paid == [5]


@pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    ("body", "cause"),
    [(Raw(["<p>Log in</p>"], "text/html"), "web page"), (Raw(["{}"], "application/json"), "JSON")],
)
async def test_a_response_that_is_no_stream_is_named_and_not_waited_out(talk, model, body, cause):
    state, *_ = await talk(model, body)
    assert cause in state.error and "base URL" in state.error
