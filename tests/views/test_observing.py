"""The stream, the timeline and traces, with scripted models."""

import asyncio
import json
from contextlib import aclosing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.agents import Script, question_of
from support.providers import ProviderServer, Turn
from support.shipping import quote_shipping
from support.waiting import until

import clerkwork as cw
from clerkwork.agents.loop import tracing
from clerkwork.agents.models.protocol import ModelUnavailable, Reply
from clerkwork.errors import UsageError
from clerkwork.testing import Call, ScratchClerk
from clerkwork.views.timeline import timeline


@cw.function(approval=cw.Approval(role="manager"))
def pay(account: str) -> str:
    return "ledger-7"


def desk():
    quoting = Script(
        Call("quote_shipping", {"mode": "air"}), Reply("Internal: 42.", (), 10, 1, 0.5)
    )
    helper = cw.Agent("helper", model=quoting, functions=[quote_shipping])
    asks_helper = Reply("One moment.", (Call("helper", {"message": "Quote it"}),), 100, 10, 0.25)
    model = Script(asks_helper, Call("pay", {"account": "acct-9"}), "Paid.")
    return cw.Agent("desk", model=model, instructions="Confidential.", functions=[helper, pay])


async def told_by(run, after=None):
    return [event async for event in run.stream(after=after)]


async def see_through(run):
    """Answer each question as the stream tells of it."""
    told = []
    async for event in run.stream():
        told.append(event)
        if event.type in ("question", "waiting"):
            await run.answer(event.id, "10" if event.type == "question" else "yes")
    return told


async def test_the_stream_is_safe_for_a_customer_and_can_be_rejoined_anywhere(journal):
    async with cw.Clerk(journal, [desk()]) as clerk, cw.Clerk(journal, worker=False) as elsewhere:
        run = await clerk.start("desk", "Send it")
        told = await see_through(await elsewhere.get(run.id))
        again = await told_by(run)
        for place, event in enumerate(again, 1):
            assert await told_by(run, event.cursor) == again[place:]
        with pytest.raises(UsageError, match="not a cursor"):
            await told_by(run, "1; DROP")
    assert [event.text for event in told if event.type == "reply"] == ["One moment.", "Paid."]
    assert [event.question.path for event in told if event.type == "question"] == [("weight",)]
    assert [event.name for event in told if event.type == "called"] == ["helper", "pay"]
    assert (told[-1].type, told[-1].result) == ("completed", "Paid.")
    shown = json.dumps([event.to_json() for event in told])
    assert not [
        word for word in ("Confidential", "Internal", "acct-9", "ledger-7") if word in shown
    ]


class Halting:
    """A scripted model that says a little, waits to be heard, and fails the first time."""

    name = "halting"

    def __init__(self):
        self.heard, self.attempts = asyncio.Queue(), 0

    async def reply(self, prompt, on_text):
        self.attempts += 1
        await self.heard.get()
        on_text("It is " if self.attempts == 1 else "The price ")
        await self.heard.get()
        if self.attempts == 1:
            raise ModelUnavailable("Internal detail.", 0)
        on_text("is 42.")
        return Reply("The price is 42.")


async def test_a_retried_reply_says_that_it_starts_over():
    model, told = Halting(), []
    async with ScratchClerk([cw.Agent("desk", model=model)]) as clerk:
        run = await clerk.start("desk", "Hi")
        async with aclosing(run.stream()) as events:
            async for event in events:
                told.append(event)
                model.heard.put_nowait(None)
        wrong_start, right_start = [event.cursor for event in told if event.type == "text"][:2]
        rejoined = [await told_by(run, cursor) for cursor in (wrong_start, right_start)]
    assert [event.text or event.type for event in told[1:-2]] == [
        "It is ",
        "restart",
        "The price ",
        "is 42.",
    ]
    assert [[event.text or event.type for event in events[:-2]] for events in rejoined] == [
        ["restart", "The price is 42."],
        ["is 42."],
    ]


async def test_a_failure_is_streamed_without_its_cause():
    async with ScratchClerk(
        [cw.Agent("desk", model=Script(RuntimeError("Internal detail.")))]
    ) as clerk:
        last = (await told_by(await clerk.start("desk", "Hi")))[-1]
    assert last.to_json() == {"type": "failed", "cursor": last.cursor}


async def test_the_timeline_has_children_questions_tokens_and_cost():
    async with ScratchClerk([desk()]) as clerk:
        await see_through(run := await clerk.start("desk", "Send it"))
        line = await clerk.database.read(timeline, run.id)
        await clerk.forget(run.id)
        erased = await clerk.database.read(timeline, run.id)
        assert (await told_by(run))[-1].type == "completed"
    assert [(depth, entry.kind) for depth, _, entry in line.walk()] == [
        *[(0, "model"), (0, "child"), (1, "model"), (1, "call"), (1, "model")],
        *[(0, "model"), (0, "call"), (0, "model")],
    ]
    assert str(line.usage) == "110 in, 11 out, at least $0.7500"
    quote = line.entries[1].child.entries[1]
    assert (quote.arguments["weight"], [note.kind for note in quote.notes]) == (
        10,
        ["asked", "answered"],
    )
    assert (erased.erased, len(erased.entries)) == (True, 5)
    assert "acct-9" not in json.dumps(erased.to_json())


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


@pytest.mark.parametrize("content", [False, True])
async def test_spans_follow_the_conventions_and_hold_content_only_when_asked(
    spans, monkeypatch, content
):
    monkeypatch.setenv(tracing.CONTENT_VARIABLE, str(content))
    async with ScratchClerk([desk()]) as clerk:
        run = await clerk.start("desk", "Send it", conversation="c")
        for reply in ("10", "yes"):
            await run.answer(await question_of(run), reply)
        await run.result()
    chats = [span for span in spans() if span.name == "chat scripted"]
    names = {span.context.span_id: span.name for span in spans()}
    assert len(chats) == 5, "replay makes no spans"
    assert chats[0].attributes["gen_ai.usage.input_tokens"] == 100
    assert chats[0].attributes["gen_ai.conversation.id"] == "c"
    parents = {(names[span.parent.span_id], span.name) for span in spans() if span.parent}
    assert parents >= {
        ("invoke_agent desk", "chat scripted"),
        ("invoke_agent desk", "execute_tool helper"),
        ("execute_tool helper", "invoke_agent helper"),
    }
    exported = "".join(span.to_json() for span in spans())
    assert {word in exported for word in ("Confidential", "Send it", "acct-9", "ledger-7")} == {
        content
    }


async def test_a_providers_span_has_its_conventional_name_cached_tokens_and_cost(
    spans, monkeypatch
):
    with ProviderServer(Turn("Hello.", cached=800)) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "not-a-real-key")
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        async with ScratchClerk([cw.Agent("desk", model="azure:gpt-4.1")]) as clerk:
            await (await clerk.start("desk", "Hi")).result()
    (chat,) = [span.attributes for span in spans() if span.name == "chat gpt-4.1"]
    assert (chat["gen_ai.provider.name"], chat["gen_ai.response.model"]) == (
        "azure.ai.openai",
        "gpt-4.1",
    )
    # At $2 a million for input, $0.50 from the cache, and $8 for output.
    assert (chat["gen_ai.usage.cache_read.input_tokens"], chat["gen_ai.usage.cost"]) == (
        800,
        0.0024,
    )


async def test_a_run_that_is_erased_as_it_ends_still_streams_its_reply():
    async with ScratchClerk([cw.Agent("desk", model=Script("Hello."))]) as clerk:
        *_, reply, last = await told_by(await clerk.start("desk", "Hi", retention=0))
    assert (reply.type, reply.text, last.result) == ("reply", "Hello.", "Hello.")


async def test_a_reader_who_joins_mid_reply_gets_the_text_so_far(journal):
    model = Halting()
    model.attempts = 1
    agent = cw.Agent("desk", model=model)
    async with cw.Clerk(journal, [agent]) as clerk:
        run = await clerk.start("desk", "Hi")
        model.heard.put_nowait(None)
        await until(model.heard.empty)
        async with aclosing(run.stream()) as events:
            assert [(await anext(events)).text for _ in range(2)] == [None, "The price "]
        model.heard.put_nowait(None)
