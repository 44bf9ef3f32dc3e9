"""Reply to an AG-UI client. A thread is a conversation, and an open question is an interrupt."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import count

from ag_ui import core
from fastapi import Response

from clerkwork.errors import UsageError
from clerkwork.forms.question import Question
from clerkwork.serve.frontends.exchange import (
    COULD_NOT_FINISH,
    OURS,
    PROGRESS,
    Exchange,
    FormReply,
    TypedLine,
    Whereabouts,
    questions_for_person,
)
from clerkwork.serve.frontends.streaming import INTERRUPTED, ChatStream, data
from clerkwork.serve.http.parameters import parsed
from clerkwork.views.conversation import ChatMessage, ConversationView
from clerkwork.views.stream import StreamEvent


async def respond(exchange: Exchange, request: core.RunAgentInput) -> Response:
    """A request with nothing new in it joins whatever is under way, which is how a stream resumes."""
    entries = request.resume or []
    replies = [reply for entry in entries if (reply := _reply_in(entry))]
    await exchange.reply(replies)
    if request.messages and isinstance(last := request.messages[-1], core.UserMessage):
        has_history = any(message.id.startswith(OURS) for message in request.messages)
        shown = {entry.interrupt_id for entry in entries} if entries or has_history else None
        given = request.forwarded_props if isinstance(request.forwarded_props, dict) else {}
        await exchange.say(_line_in(last), shown, parsed(Whereabouts, given))
    view = await exchange.view()
    cut_short = _encoded(core.RunErrorEvent(message=INTERRUPTED, code="interrupted"))
    return ChatStream(_Run(exchange, request).events(view), cut_short)


def _reply_in(entry: core.ResumeEntry) -> FormReply | None:
    """An entry that is resolved with no payload leaves its question to the line that comes with it."""
    if entry.status == "cancelled":
        return FormReply(entry.interrupt_id, refusal="")
    return None if entry.payload is None else FormReply(entry.interrupt_id, entry.payload)


def _line_in(message: core.UserMessage) -> TypedLine:
    if isinstance(message.content, str):
        return TypedLine(message.id, message.content, [])
    texts, files = [], list[tuple[str, bytes | str]]()
    for part in message.content:
        if isinstance(part, core.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, core.DataSource | core.UrlSource):
            name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
            files.append((str(name or ""), part.source.value))
        else:
            raise UsageError("A file must be sent as data. A provider's handle cannot be used.")
    return TypedLine(message.id, "\n".join(texts), files)


def _encoded(*events: core.BaseEvent) -> bytes:
    return data(*(event.model_dump(mode="json", by_alias=True) for event in events))


def _message(message: ChatMessage) -> core.UserMessage | core.AssistantMessage:
    id = OURS + message.id
    about = {"role": message.role, "kind": message.kind, "attachments": message.attachments}
    if message.role == "person":
        return core.UserMessage(id=id, content=message.text, metadata={"clerkwork": about})
    return core.AssistantMessage(id=id, content=message.text, metadata={"clerkwork": about})


def _interrupt(question: Question) -> core.Interrupt:
    deadline = question.deadline and datetime.fromtimestamp(question.deadline, UTC).isoformat()
    return core.Interrupt(
        id=question.id,
        reason="confirmation" if question.kind in ("approve", "confirm") else "input_required",
        message=question.text,
        response_schema=question.schema,
        expires_at=deadline or None,
        metadata={"clerkwork": question.to_json()},
    )


class _Run:
    """The events of one AG-UI run, between two snapshots of the journal's messages."""

    def __init__(self, exchange: Exchange, request: core.RunAgentInput) -> None:
        self._exchange = exchange
        self._thread, self._id = request.thread_id, request.run_id
        self._draft_ids = (f"{OURS}{request.run_id}~{number}" for number in count())
        # The id of the message that each turn is writing.
        self._drafts: dict[str | None, str] = {}

    async def events(self, view: ConversationView | None) -> AsyncGenerator[bytes, None]:
        started = core.RunStartedEvent(
            thread_id=self._thread, run_id=self._id, protocol_version=core.PROTOCOL_VERSION
        )
        yield _encoded(started) + self._opening(view)
        async with aclosing(self._exchange.events(view)) as events:
            async for event in events:
                yield self._events_of(event)
                if event.type == "restart":
                    # Only a snapshot takes a reply that broke off from the screen.
                    yield self._snapshot(await self._exchange.view())
        view = await self._exchange.view()
        yield self._snapshot(view) + _encoded(self._ending(view))

    def _opening(self, view: ConversationView | None) -> bytes:
        """What has been said since the person spoke comes as text, for clients that show only that."""
        messages = view.messages if view else []
        spoke = max((n + 1 for n, each in enumerate(messages) if each.role == "person"), default=0)
        history = core.MessagesSnapshotEvent(messages=[_message(each) for each in messages[:spoke]])
        since = [_whole_text(OURS + each.id, each.text) for each in messages[spoke:]]
        return b"".join([_encoded(history), *since])

    def _snapshot(self, view: ConversationView | None) -> bytes:
        messages: list[core.Message] = [_message(each) for each in (view.messages if view else ())]
        if notice := self._exchange.notice:
            messages.append(core.AssistantMessage(id=f"{OURS}{self._id}~notice", content=notice))
        return _encoded(core.MessagesSnapshotEvent(messages=messages))

    def _events_of(self, event: StreamEvent) -> bytes:
        draft = self._drafts.get(event.run)
        match event.type:
            case "text" if draft:
                # This is sent for every token, so it does without a model.
                return data(
                    {"type": "TEXT_MESSAGE_CONTENT", "messageId": draft, "delta": event.text}
                )
            case "text":
                draft = self._drafts[event.run] = next(self._draft_ids)
                start = core.TextMessageStartEvent(message_id=draft, role="assistant")
                return _encoded(start) + self._events_of(event)
            case "reply" | "restart" if draft:
                return _encoded(core.TextMessageEndEvent(message_id=self._drafts.pop(event.run)))
            case "reply" | "completed" | "left_out" | "cancelled" if event.text:
                return _whole_text(next(self._draft_ids), event.text)
            case type if type in PROGRESS:
                return _encoded(core.CustomEvent(name="progress", value=event.to_json()))
        return b""

    def _ending(self, view: ConversationView | None) -> core.BaseEvent:
        breakdown, questions = self._exchange.breakdown, questions_for_person(view)
        if breakdown and breakdown.type == "failed":
            return core.RunErrorEvent(message=breakdown.text or COULD_NOT_FINISH, code="failed")
        outcome: core.RunFinishedOutcome = core.RunFinishedSuccessOutcome()
        if questions:
            outcome = core.RunFinishedInterruptOutcome(interrupts=[*map(_interrupt, questions)])
        elif breakdown:
            outcome = core.RunFinishedCancelledOutcome()
        about = {"clerkwork": {"waiting": bool(view and view.waits_for_others)}}
        return core.RunFinishedEvent(
            thread_id=self._thread, run_id=self._id, outcome=outcome, metadata=about
        )


def _whole_text(id: str, text: str) -> bytes:
    return _encoded(
        core.TextMessageStartEvent(message_id=id, role="assistant"),
        core.TextMessageContentEvent(message_id=id, delta=text),
        core.TextMessageEndEvent(message_id=id),
    )
