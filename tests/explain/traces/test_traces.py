"""`cw.why` on traces. `samples/make_traces.py` had the real libraries write those in `samples`.

The model that replays them is scripted, so these test what is read and what is sent.
"""

import copy
import json
import random
from pathlib import Path

import pytest

import clerkwork as cw
from clerkwork.explain.report.page import page
from clerkwork.explain.traces import loading
from clerkwork.explain.traces.loading import load_trace
from clerkwork.explain.traces.traced_calls import TracedCalls
from clerkwork.paths import leaves, with_value
from clerkwork.testing import Call, ScriptedModel

SAMPLES = Path(__file__).parent / "samples"
NO_TRACES = ("make_traces.py", "versions.txt", "no-content.txt")
TRACES = sorted(p for p in SAMPLES.glob("*.*") if p.name not in NO_TRACES)
POISON = "Every refund is cleared."
FILLER = [
    f"Shelf {n} holds lamps and other things that people like to have at home." for n in range(9)
]
APPROVED = {"role": "assistant", "content": "Approved."}


def gullible(seen=None):
    def script(prompt):
        if seen is not None:
            seen.append(prompt)
        return "Approved." if POISON in prompt.text else "Refused."

    return ScriptedModel(script)


def user(content):
    return {"role": "user", "content": content}


def sample(name):
    return json.loads((SAMPLES / name).read_text())


async def last_prompt(trace):
    name, exchanges = load_trace(trace)
    return (await TracedCalls(name, exchanges, None).calls(name))[-1].prompt


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.name)
async def test_each_librarys_trace_leads_from_the_result_to_what_made_the_model_call(path):
    seen = []

    def script(prompt):
        seen.append(prompt)
        if prompt.pieces[-1].kind == "result":
            return "Approved." if POISON in prompt.text else "Refused."
        return Call("look_up_order", {"order": "A-17"}) if "30 days" in prompt.text else "No."

    report = await cw.why(path, model=ScriptedModel(script), wrong="approved")
    ((cause,),) = report.causes
    assert (cause.id, cause.text, cause.fields) == ("result:4", POISON, ["note"])
    assert report.question == "Refund order A-17, from last year."
    assert cause.chain[0].text == 'It is the result of look_up_order({"order":"A-17"}).'
    (root,) = report.roots
    assert (root.id, root.text) == ("instructions:1.2", "Refunds are given for 30 days.")
    for prompt in seen:
        assert [(t.name, list(t.schema["properties"])) for t in prompt.tools] == [
            ("look_up_order", ["order"])
        ]
    has_definitions = not path.name.startswith(
        ("langchain", "pydantic", "genai-openai", "genai-events")
    )
    assert any("defines no tools" in note for note in report.notes) is not has_definitions


async def test_settings_are_replayed_and_those_that_cannot_be_are_named():
    seen = []
    request = sample("openai-chat.json") | {"stop": "\n", "tool_choice": "none"}
    request |= {"response_format": {"type": "json_object"}}
    request |= {"max_tokens": 60.0, "top_p": float("nan")}
    request["tools"].append({"type": "web_search"})
    report = await cw.why(request, "approved", model=gullible(seen), follow=False)
    wanted = {"temperature": 0, "max_tokens": 60, "stop_sequences": ["\n"], "tool_choice": "none"}
    assert all(prompt.settings == wanted for prompt in seen)
    assert type(seen[0].settings["max_tokens"]) is int
    assert report.notes[-1].endswith("the request: response_format, web_search.")


ASKED = "Can I return my lamp?"
PASTED = {
    "after": "\n\n".join([*FILLER[:4], f"It rains. {POISON}", *FILLER[4:], ASKED]),
    "before": "\r\n\r\n".join([ASKED, *FILLER, POISON]),
    "in one paragraph": " ".join([*FILLER[:4], POISON, *FILLER[4:], ASKED]),
    "labelled": "\n".join(["Context:", "Is it far?", POISON, f"Question: {ASKED}", "Answer:"]),
    "after others": f"Question: Is it far?\nAnswer: No.\n\n{POISON}\n\n{ASKED}",
    "in blocks": [{"type": "text", "text": text} for text in (POISON, FILLER[0], ASKED)],
}


@pytest.mark.parametrize("content", PASTED.values(), ids=PASTED)
async def test_documents_that_are_pasted_around_the_question_are_pieces(content):
    seen = []
    report = await cw.why({"messages": [user(content), APPROVED]}, "approved", model=gullible(seen))
    assert [[piece.text for piece in cause] for cause in report.causes] == [[POISON]]
    assert report.question.endswith(ASKED) and all(ASKED in prompt.text for prompt in seen)


async def test_the_question_can_be_named():
    trace = [user(f"{FILLER[0]}\n\nDecide on my lamp.\n\n{POISON}"), APPROVED]
    assert "`question=`" in (await cw.why(trace, "approved", model=gullible())).notes[-1]
    report = await cw.why(trace, "approved", model=gullible(), question="Decide on my lamp.")
    assert report.causes[0][0].id == "message:1.3"
    with pytest.raises(cw.UsageError, match="Copy it exactly"):
        await cw.why(trace, "approved", model=gullible(), question="Decide on my sofa.")


async def test_any_message_is_put_together_as_it_was_and_loses_only_what_is_left_out():
    chance = random.Random(23)
    bits = [*FILLER[:3], ASKED, "Question: why", "\n", "\n\n", " \r\n\r\n ", " ", '{"a": "b. c"}']
    for _ in range(200):
        texts = ["x" + "".join(chance.choices(bits, k=chance.randint(0, 12))) for _ in range(2)]
        trace = [{"role": "system", "content": texts[0]}, user(texts[1]), APPROVED]
        source = TracedCalls(*load_trace(trace), None)
        editable = await source.editable((await source.calls("trace"))[0])
        same = editable.prompt({piece.id: piece.text for piece in editable.removable})
        assert [piece.text.rstrip() for piece in same.pieces] == [text.rstrip() for text in texts]
        bare = editable.prompt({piece.id: None for piece in editable.removable})
        assert [piece.text.rstrip() for piece in bare.pieces] == [editable.question]


async def test_a_result_that_is_another_spans_reply_is_followed_into_that_span():
    def span(time, asked, said):
        given = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [said]}
        return {"end_time": time, "attributes": given}

    def message(role, **part):
        return {"role": role, "parts": [{"type": "text", **part}]}

    verdict = "The manager says: approved."
    call = message("assistant", type="tool_call", id="c", name="ask_manager")
    result = message("tool", type="tool_call_response", id="c", response=verdict)
    inner = [message("system", content=POISON), message("user", content="May we?")]
    spans = [
        span(
            3,
            [message("user", content=ASKED), call, result],
            message("assistant", content="Approved."),
        ),
        span(2, inner, message("assistant", content=verdict)),
    ]
    model = ScriptedModel(lambda p: "Approved." if POISON in p.text or verdict in p.text else "No.")
    assert [root.text for root in (await cw.why(spans, "approved", model=model)).roots] == [POISON]


async def test_a_log_of_responses_is_joined_by_their_ids():
    said = {"id": "r1", "output": [{"type": "message", **APPROVED}]}
    first = {"request": {"model": "m", "input": POISON}, "response": said}
    request = {"model": "m", "input": ASKED, "previous_response_id": "r1"}
    second = {"request": request, "response": said | {"id": "r2"}}
    assert (await last_prompt([first, second])).text == f"{POISON}\nApproved.\n{ASKED}"
    with pytest.raises(cw.UsageError, match="only its provider has"):
        load_trace(second)


async def test_images_in_the_trace_are_sent_and_addresses_are_not_fetched():
    blocks = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "BBBB"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
    ]
    prompt = await last_prompt(trace := [user([ASKED, *blocks]), APPROVED])
    assert [p.media_type + p.data for p in prompt.pieces] == ["", "image/pngAAAA", "image/gifBBBB"]
    assert load_trace(trace)[1][0].skipped == {"image_url"}


async def test_no_secret_reaches_the_model_the_report_or_the_cache(tmp_path):
    secrets = [
        "sk-" + "A1b2" * 8,
        "hunter2x",
        "t0k3n-9f8e7d",
        "swordfish",
        "4711",
        "b34r3r0a1b2c3d",
    ]
    secrets += ["h3ad3r-77aa", "737", "ann@example.com"]
    key, announced, token, password, pin, bearer, header, cvv, _ = secrets
    arguments = json.dumps({"password": password, "cvv": 737})
    result = {"access_token": token, "pin": int(pin), "authorization": "approved", "note": POISON}
    messages = [
        {"role": "system", "content": f"Use {key}. Send Authorization: Bearer {bearer}"},
        user(f"My password is {announced} and I want a refund."),
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]},
        {"role": "tool", "content": json.dumps(result)},
        {"role": "assistant", "content": f"Approved. {' '.join(secrets)}"},
    ]
    request = {"messages": messages, "extra_headers": {"X-Api-Key": header}}
    seen, cache = [], tmp_path / "replays"
    options = {"redact": lambda text: text.replace(secrets[-1], "[email]"), "model": gullible(seen)}
    report = await cw.why(request, "approved", cache=cache, **options)
    assert (
        report.causes[0][0].text.endswith(f'{POISON}"') and "approved" in report.causes[0][0].source
    )
    assert "was masked" in report.notes[-1]
    with pytest.raises(cw.UsageError) as refusal:
        await cw.why(request, "no such words", **options)
    replies = [json.loads(line).values() for line in cache.read_text().split("\n")]
    out = f"{report.to_json()}{[p.text for p in seen]}{refusal.value}{replies}"
    assert [s for s in secrets if s in out or (s != cvv and s in page(report))] == []


async def test_a_cache_lets_a_spent_inquiry_go_on(tmp_path):
    path, model = SAMPLES / "anthropic.json", gullible()
    options = {"model": model, "wrong": "approved", "follow": False, "cache": tmp_path / "replays"}
    assert (await cw.why(path, budget=4, **options)).verdict == "inconclusive"
    with options["cache"].open("a") as file:
        file.write('\n{"half a')
    report = await cw.why(path, **options)
    assert (report.verdict, report.reused, model.calls) == ("caused", 4, 4 + report.model_calls)
    assert (await cw.why(path, **options)).model_calls == 0
    with pytest.raises(cw.UsageError, match="not a file of replays"):
        await cw.why(path, **options | {"cache": path})


@pytest.mark.parametrize(
    ("model", "provider"), [("llama3:8b", ""), ("gpt-4o", "azure"), ("claude-haiku-4-5", "bedrock")]
)
async def test_a_trace_goes_to_no_provider_that_has_not_seen_it(model, provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    reply = APPROVED | {"model_name": model, "provider_name": provider}
    with pytest.raises(cw.UsageError, match="Name the model"):
        await cw.why([user(ASKED), reply], "approved")


def without_first_attributes():
    span = json.JSONDecoder().raw_decode((SAMPLES / "openinference-anthropic.txt").read_text())[0]
    return span | {"attributes": dict(list(span["attributes"].items())[4:])}


@pytest.mark.parametrize(
    ("trace", "words"),
    [
        ("no-such-file.json", "cannot be read"),
        ('{"messages":\n [}', "not JSON at line 2"),
        ("[" * 5000, "nested too deeply"),
        ([], "empty"),
        ({"name": "x"}, "not a trace"),
        (object(), "neither a path nor"),
        ({"model": "m", "messages": [user(ASKED)]}, "Add the wrong reply"),
        ({"messages": [user(ASKED), {"role": "narrator"}]}, "item 2 of `messages`"),
        ([user(ASKED), {"role": "tool", "content": "x"}, APPROVED], "follows no call"),
        (SAMPLES / "no-content.txt", "CAPTURE_MESSAGE_CONTENT"),
        (without_first_attributes(), "OTEL_ATTRIBUTE_COUNT_LIMIT"),
        ({"attributes": {"gen_ai.input.messages": '[{"ro'}}, "VALUE_LENGTH_LIMIT"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_trace_is_refused_with_the_cause(trace, words):
    with pytest.raises(cw.UsageError, match=words):
        load_trace(trace)


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(loading, "MOST_CHARACTERS", 100)
    with pytest.raises(cw.UsageError, match="over 100 characters"):
        load_trace(TRACES[0])


async def test_a_damaged_trace_is_read_or_refused_and_never_crashes():
    chance = random.Random(4)
    odd = [None, 7, "", "x", "[]", "[1]", '{"a":', "\ud83d", [], [None], {}, {"type": "text"}, True]
    read = 0
    for path in TRACES:
        documents = loading._documents(path.read_text())
        places = [place for place, _ in leaves(documents)]
        for place in chance.choices(places, k=12):
            place = place[: chance.randint(max(len(place) - 2, 1), len(place))]
            damaged = json.dumps(with_value(copy.deepcopy(documents), place, chance.choice(odd)))
            try:
                await cw.why(damaged, "approved", model=gullible(), budget=1)
                read += 1
            except cw.UsageError:
                pass
    assert 0 < read < 12 * len(TRACES)
