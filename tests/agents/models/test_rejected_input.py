"""No input ends a conversation."""

import base64
import json

import pytest
from support.agents import Script, assert_recorded_as_seen, question_of
from support.providers import ANTHROPIC, CHAT, RESPONSES, Refusal, Turn
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents import PromptRejected, PromptTooLong
from clerkwork.agents.loop import recovery
from clerkwork.errors import ModelError, UsageError
from clerkwork.testing import Call

TOO_LONG = Refusal(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")
INVALID = Refusal(400, "invalid_request_error", "Could not process image")


def file(name, data, media_type="image/png"):
    return {"name": name, "media_type": media_type, "data": base64.b64encode(data).decode()}


def message(text, *files):
    return {"message": text, "attachments": list(files)}


@pytest.fixture
def chat(tmp_path):
    """Gives each message's result or status, and what the person was told was left out."""

    async def chat(model, *messages, **options):
        agent, outcomes, notices, runs = cw.Agent("desk", model=model, **options), [], [], []
        async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
            for each in messages:
                runs.append(run := await clerk.start(agent, each, conversation="c"))
                notices += [event.text async for event in run.stream() if event.type == "left_out"]
                outcomes.append((state := await run.state()).result or state.status)
            if isinstance(model, Script):
                model.prompts = model.answered
                await assert_recorded_as_seen(model, *runs)
        return outcomes, notices

    return chat


def refusing(refusal, when):
    return lambda request: refusal if when(json.dumps(request)) else Turn("ok")


def picky(objection, *calls):
    """A scripted model that raises what `objection` gives for a prompt."""
    calls = list(calls)

    def reply(prompt):
        if error := objection(prompt):
            raise error
        model.answered.append(prompt)
        return calls.pop(0) if calls else "ok"

    model = Script(reply)
    model.answered = []
    return model


@pytest.mark.parametrize("model", [CHAT, ANTHROPIC])
async def test_a_paste_that_is_too_long_keeps_its_ends(server, chat, model):
    server.script.append(refusing(TOO_LONG, lambda sent: len(sent) > 50_000))
    paste = f"Check this: {'word ' * 20_000} Is it fine?"
    outcomes, (notice,) = await chat(model, "Hi", paste, "Hello?")
    assert (outcomes, len(server.requests), "too long" in notice) == (["ok"] * 3, 4, True)
    assert all(t in json.dumps(server.requests[-1]) for t in ["Check this", "left out", "it fine?"])


@pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])
async def test_only_the_file_that_is_refused_is_left_out(server, chat, model):
    good, bad = file("good.png", b"good"), file("bad.png", b"broken")
    server.script.append(refusing(INVALID, lambda sent: bad["data"] in sent))
    outcomes, (notice,) = await chat(model, message("See", good, bad), "Hello?")
    assert (outcomes, "bad.png" in notice, "good.png" in notice) == (["ok"] * 2, True, False)
    assert good["data"] in json.dumps(server.requests[-1])


async def test_a_413_leaves_out_the_files_of_earlier_messages_first(server, chat):
    pdfs = [file(f"{n}.pdf", b"%%PDF-%d" % n * 3000, "application/pdf") for n in range(5)]
    server.script.append(
        refusing(Refusal(413, "request_too_large"), lambda sent: len(sent) > 60_000)
    )
    outcomes, _ = await chat(ANTHROPIC, *(message("Read", pdf) for pdf in pdfs))
    assert outcomes == ["ok"] * 5 and pdfs[-1]["data"] in json.dumps(server.requests[-1])


async def test_a_full_context_window_is_too_long_and_not_a_cut_reply(server, chat):
    full = Turn("It", stop="model_context_window_exceeded")
    server.script += [Turn("x" * 3000), Turn("y" * 3000), full, Turn("Summary."), Turn("ok")]
    outcomes, notices = await chat(ANTHROPIC, "One", "Two", "Three")
    assert (outcomes[-1], notices) == ("ok", [])
    assert "Summary." in json.dumps(server.requests[-1]["system"])


async def test_a_refused_message_fails_alone(chat):
    model = picky(lambda prompt: "forbidden" in prompt.text and PromptRejected("Filtered."))
    outcomes, notices = await chat(model, "Hi", "forbidden", "Sorry", "Hello?")
    assert (outcomes, len(notices)) == (["ok", "failed", "ok", "ok"], 1)


async def test_an_error_that_is_about_something_else_leaves_nothing_out(chat):
    errors = [PromptRejected("Bad setting.")] * 2
    model = picky(lambda _: errors and errors.pop())
    outcomes, notices = await chat(model, message("See", file("a.png", b"a")), "Again")
    assert (outcomes, notices) == (["failed", "ok"], [])
    assert model.prompts[-1].pieces[1].data


async def test_results_that_are_too_long_together_are_cut(chat):
    @cw.function
    def dump() -> str:
        return "row " * 5000

    model = picky(lambda p: len(p.text) > 30_000 and PromptTooLong("Long."), [Call("dump")] * 6)
    outcomes, _ = await chat(model, "Dump it", "Thanks", functions=[dump])
    assert outcomes == ["ok", "ok"]


async def test_a_fallback_that_takes_the_whole_prompt_comes_before_leaving_anything_out(
    server, chat
):
    server.script += [INVALID, Turn("ok")]
    image = file("a.png", b"image")
    assert await chat(CHAT, message("See", image), fallbacks=[ANTHROPIC]) == (["ok"], [])
    assert image["data"] in json.dumps(server.requests[-1])


async def test_a_file_is_sent_as_the_type_that_its_bytes_show(server, chat):
    server.script.append(Turn("ok"))
    await chat(ANTHROPIC, message("See", file("a.png", b"\xff\xd8\xff\xe0" + bytes(20))))
    assert server.requests[0]["messages"][0]["content"][-1]["source"]["media_type"] == "image/jpeg"


async def test_files_count_apart_from_the_limit_on_an_input(chat, tmp_path):
    (pdf := tmp_path / "a.pdf").write_bytes(b"%PDF-1.4\n" + b"0" * 4_000_000)
    assert (await chat(picky(lambda _: None), ["Read", pdf]))[0] == ["ok"]
    with pytest.raises(UsageError, match="40 MB together"):
        await chat(Script("ok"), ["Read", *[pdf] * 11])
    with pytest.raises(UsageError, match="4 MiB"):
        await chat(Script("ok"), ["x" * 4_200_000, pdf])


async def test_a_cancelled_message_is_marked_as_such(journal):
    model = Script(Call("quote_shipping", {"mode": "air"}), "Hello.")
    agent = cw.Agent("desk", model=model, functions=[quote_shipping])
    async with cw.Clerk(journal, [agent]) as clerk:
        await question_of(first := await clerk.start(agent, "Ship it", conversation="c"))
        await first.cancel()
        await (second := await clerk.start(agent, "Hi", conversation="c")).result()
        await assert_recorded_as_seen(model, first, second)
    assert "cancelled" in model.saw("note")[0]


@pytest.mark.parametrize("model", [CHAT, RESPONSES, ANTHROPIC])
async def test_a_functions_images_are_shown_after_the_results(server, talk, model):
    data = base64.b64encode(b"\x89PNG picture").decode()

    @cw.function
    def screenshot() -> dict:
        return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}

    calls = Turn(calls=[("screenshot", "{}")] * 2)
    await talk(model, calls, Turn("A box."), functions=[screenshot])
    sent = json.dumps(server.requests[1])
    assert sent.count(data) == 2 and sent.rindex('"call_1"') < sent.index(data)


PASTE, PHOTO = "word " * 20_000, file("a.png", b"a photo")
QUICK = cw.Limits(retries=0, outage=0)


def holds_bulk(sent):
    return len(sent) > 50_000 or PHOTO["data"] in sent


@pytest.mark.parametrize(
    ("status", "words", "said"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", PASTE),
        (500, "Context size has been exceeded.", PASTE),
        (402, "Prompt tokens limit exceeded: 45000 > 8000", PASTE),
        (404, "No endpoints found that support image input", message("See", PHOTO)),
        (403, 'Your input was flagged for "violence"', message("See", PHOTO)),
    ],
    ids=lambda value: str(value)[:8],
)
async def test_a_refusal_is_known_by_its_words_under_any_status(server, chat, status, words, said):
    server.script.append(refusing(Refusal(status, "error", words), holds_bulk))
    outcomes, notices = await chat(CHAT, said, limits=QUICK)
    assert (outcomes, len(notices)) == (["ok"], 1)


@pytest.mark.parametrize("status", [402, 403, 404, 429, 500])
@pytest.mark.parametrize("said", [PASTE, message("See", PHOTO)], ids=["paste", "photo"])
async def test_a_turn_that_fails_in_unknown_words_fails_alone(server, chat, status, said):
    server.script.append(refusing(Refusal(status, "error"), holds_bulk))
    outcomes, notices = await chat(CHAT, "Hi", said, "Hello?", "Well?", limits=QUICK)
    assert (outcomes, len(notices)) == (["ok", "failed", "ok", "ok"], 1)
    assert "left out" in json.dumps(server.requests[-1])


@pytest.mark.parametrize(("error", "third"), [(PromptRejected, "ok"), (ModelError, "failed")])
async def test_a_reply_that_is_refused_is_left_out_and_the_messages_stay(chat, error, third):
    model = picky(lambda prompt: "forbidden" in prompt.text and error("No."), "Hi.", "forbidden")
    outcomes, (notice,) = await chat(model, "One", "Two", "Three", "Four", "Five")
    assert (outcomes[2:], "earlier reply" in notice) == ([third, "ok", "ok"], True)
    assert all(text in model.prompts[-1].text for text in ["One", "Hi.", "Two", "Three"])


async def test_text_that_was_once_accepted_does_not_end_the_conversation(chat):
    model = picky(lambda p: "Three" in p.text and "One" in p.text and PromptRejected("No."))
    outcomes, _ = await chat(model, "One", "Two", "Three", "Three again", "Five")
    assert outcomes == ["ok", "ok", "failed", "ok", "ok"]


@pytest.mark.parametrize("strays", [[0, 1], [0, 1, 1, 1, 1]])
async def test_a_stray_refusal_drops_no_file_that_was_accepted(chat, strays):
    errors = iter(strays)
    model = picky(lambda _: next(errors, 0) and PromptRejected("Bad request."))
    outcomes, notices = await chat(model, message("See", PHOTO), "Two", "Three")
    assert (outcomes[-1], notices) == ("ok", [])
    assert model.prompts[-1].pieces[1].data


@pytest.mark.parametrize("strays", [2, 3])
async def test_strays_in_a_row_drop_nothing_and_the_spare_reply_is_counted(
    server, tmp_path, strays
):
    server.script += [Turn("A box."), *[INVALID] * strays, Turn("Blind."), Turn("It is red.")]
    async with cw.Clerk(tmp_path / "runs.db", [agent := cw.Agent("desk", model=CHAT)]) as clerk:
        await (await clerk.start(agent, message("See", PHOTO), conversation="c")).result()
        run = await clerk.start(agent, "Its colour?", conversation="c")
        told = [e.text async for e in run.stream() if e.type in ("text", "left_out")]
        assert ("".join(told), (await run.timeline()).usage.calls) == ("It is red.", 2)
    assert server.requests[-1] == server.requests[1]


@pytest.mark.parametrize("status", [429, 500])
@pytest.mark.parametrize(
    ("said", "outcome"), [(message("See", PHOTO), "ok"), (PASTE, "failed")], ids=["photo", "paste"]
)
async def test_a_model_that_answers_other_prompts_is_not_waited_for(
    server, chat, monkeypatch, status, said, outcome
):
    monkeypatch.setattr(recovery, "TEST_AFTER", 0)
    server.script.append(refusing(Refusal(status, "error"), holds_bulk))
    assert (await chat(CHAT, said, "Hello?"))[0] == [outcome, "ok"]


@pytest.mark.parametrize("refusal", [Refusal(500, "error"), Refusal(429, "error", "Rate limit")])
async def test_a_real_outage_or_rate_limit_is_waited_out(server, chat, monkeypatch, refusal):
    monkeypatch.setattr(recovery, "TEST_AFTER", 0)
    server.script += [*[refusal] * 9, Turn("ok")]
    assert await chat(CHAT, message("See", PHOTO)) == (["ok"], [])
    assert PHOTO["data"] in json.dumps(server.requests[-1])


@pytest.mark.parametrize("errors", [2, 4])
async def test_the_end_of_an_outage_does_not_pass_for_the_effect_of_a_guess(server, chat, errors):
    server.script += [Refusal(401, "key"), *[Refusal(503, "down")] * errors, Turn("ok")]
    limits = cw.Limits(retries=0)
    outcomes, notices = await chat(CHAT, message("See", PHOTO), "Again", limits=limits)
    assert (outcomes, notices) == (["failed", "ok"], [])
    assert PHOTO["data"] in json.dumps(server.requests[-1])


async def test_a_call_that_the_provider_could_not_parse_is_tried_again(server, chat):
    server.script += [Refusal(400, "tool_use_failed", "Failed to call a function."), Turn("ok")]
    assert await chat(CHAT, "Hi") == (["ok"], [])


async def test_a_context_that_other_requests_have_filled_is_waited_for(server, chat):
    server.script += [Refusal(500, "server_error", "Context size has been exceeded."), Turn("ok")]
    assert await chat(CHAT, "Hi") == (["ok"], [])


@pytest.mark.parametrize(
    "words",
    [
        "The input token count (34000) exceeds the maximum number of tokens allowed (32768).",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
    ],
    ids=["gemini", "xai", "groq"],
)
async def test_a_gateway_passes_on_its_providers_words_for_too_long(server, chat, words):
    server.script.append(refusing(Refusal(400, "error", words), holds_bulk))
    assert (await chat(CHAT, PASTE))[0] == ["ok"]


async def test_mistrals_models_get_no_message_straight_after_a_result(server, talk):
    calls = Turn(calls=[("ping", "{}")])
    ping = cw.function(lambda: "pong", name="ping")
    await talk("openai-chat:mistral-small", calls, Turn(""), Turn("Done."), functions=[ping])
    roles = [message["role"] for message in server.requests[-1]["messages"]]
    assert roles[-3:] == ["tool", "assistant", "user"]


async def test_a_line_that_is_not_unicode_is_refused_in_plain_words(tmp_path):
    agent = cw.Agent("desk", model=Script("ok"))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        with pytest.raises(UsageError, match=r"^The text is not valid Unicode"):
            await clerk.say(agent, "b\ud83d", conversation="c")
