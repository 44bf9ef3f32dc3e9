"""Reply to `useChat` with the AI SDK's UI message stream."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from fastapi import Response

from clerkwork.errors import Conflict, UsageError
from clerkwork.forms.question import Question
from clerkwork.serve.frontends import ui_messages
from clerkwork.serve.frontends.exchange import (
    COULD_NOT_FINISH,
    PROGRESS,
    Exchange,
    questions_for_person,
)
from clerkwork.serve.frontends.streaming import INTERRUPTED, ChatStream, data
from clerkwork.serve.frontends.ui_messages import ChatRequest, UiPart
from clerkwork.views.conversation import ChatMessage, ConversationView
from clerkwork.views.stream import StreamEvent

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_DONE = b"data: [DONE]\n\n"
# The kind of message that each of these events is, if it has a text.
_SPOKEN = {"reply": "reply", "completed": "result", "left_out": "aside", "cancelled": "outcome"}
_NO_EDITS = (
    "A message that has been sent cannot be changed, since the agent may have acted on it. "
    "Send the correction as a new message."
)


async def respond(exchange: Exchange, request: ChatRequest, sdk: int) -> Response:
    # A client holds a click back until every card of its last message has one, so a request of any
    # kind may bring clicks, in any message. They were made before its line was typed.
    await exchange.reply(
        [card.reply for card in request.latest_cards if card.reply],
        earlier=[card.reply for card in request.cards if card.reply],
    )
    if continued := request.continued:
        calls, view, id = continued.cards, await exchange.view(), continued.id
    else:
        calls, own_id = [], await _deliver_line(exchange, request)
        id, _ = ui_messages.last_reply(view := await exchange.view())
        if exchange.notice or any(each.id == id for each in request.messages):
            # The line is not in the journal, and a client would replace the message with that id.
            id = ui_messages.reply_id(own_id)
    earlier = [card for each in request.messages if each is not continued for card in each.cards]
    return _Reply(exchange, id, sdk, earlier).response(view, _unseen(view, request.seen), calls)


async def resume(exchange: Exchange, sdk: int) -> Response:
    """The client empties its last message when a stream resumes, so all of that is sent again."""
    if (view := await exchange.view()) is None:
        return Response(status_code=204)
    id, messages = ui_messages.last_reply(view)
    return _Reply(exchange, id, sdk).response(view, messages, [])


async def _deliver_line(exchange: Exchange, request: ChatRequest) -> str:
    if (message := request.messages[-1]).role != "user":
        raise UsageError("The last of `messages` must be the user's, or answer a question.")
    line = message.as_line()
    if request.trigger == "submit-message" and request.message_id and await exchange.has(line):
        view = await exchange.view()
        typed = [each.text for each in (view.messages if view else ()) if each.typed]
        if typed[-1:] != [line.text]:
            raise Conflict(_NO_EDITS)
    shown, still_open = request.shown, {each.id for each in await exchange.open_questions()}
    if any(not card.reply and card.question not in still_open for card in request.latest_cards):
        # The line may be meant for the card that has closed, and must not pass to the next.
        shown = set()
    await exchange.say(line, shown, request)
    if request.trigger == "regenerate-message":
        await exchange.retry_if_failed()
    return exchange.line_id(line)


def _unseen(view: ConversationView | None, seen: str | None) -> list[ChatMessage]:
    """What was said to the person since the client last heard, or else since they last spoke."""
    messages = view.messages if view else []
    places = [place for place, each in enumerate(messages) if each.id == seen]
    places = places or [place for place, each in enumerate(messages) if each.role == "person"]
    later = messages[places[-1] + 1 :] if places else messages
    return [each for each in later if each.role != "person" and each.kind != "question"]


class _Reply:
    """The chunks of one assistant's message."""

    def __init__(
        self, exchange: Exchange, id: str, sdk: int, earlier: Sequence[UiPart] = ()
    ) -> None:
        # The cards of other messages, which no chunk of this one can change.
        self._earlier = earlier
        self._exchange = exchange
        self._id = id
        # Version 7 of the SDK brought `reset-step`, and earlier ones fail on a chunk that is new.
        self._can_reset = sdk >= 7
        # The runs whose text part is open. Each has the run's id.
        self._writing: set[str | None] = set()

    def response(
        self, view: ConversationView | None, said: Sequence[ChatMessage], calls: Sequence[UiPart]
    ) -> Response:
        opening = self._opening(view, said, calls)
        offered = {part.question for part in calls if not part.reply}
        cut_short = data({"type": "error", "errorText": INTERRUPTED})
        return ChatStream(self._chunks(opening, view, offered), cut_short, _HEADERS)

    def _opening(
        self, view: ConversationView | None, said: Sequence[ChatMessage], calls: Sequence[UiPart]
    ) -> bytes:
        chunks = [data({"type": "start", "messageId": self._id})]
        still_open = {question.id for question in questions_for_person(view)}
        for part in calls:
            if part.reply or part.question not in still_open:
                chunks.append(data(_outcome(part, view.messages if view else [])))
        # In a new step, the calls that were answered no longer make a client send by itself.
        chunks.append(data({"type": "start-step"}))
        chunks += [_whole_text(each.text, ui_messages.provenance(each)) for each in said]
        if self._exchange.notice:
            chunks.append(_whole_text(self._exchange.notice))
        if view and view.messages:
            chunks.append(_seen(view.messages[-1].id))
        return b"".join(chunks)

    async def _chunks(
        self, opening: bytes, view: ConversationView | None, offered: set[str]
    ) -> AsyncGenerator[bytes, None]:
        yield opening
        async with aclosing(self._exchange.events(view)) as events:
            async for event in events:
                yield self._chunks_of(event)
        view = await (self._exchange.view() if self._earlier else self._exchange.view(1))
        yield self._closed_cards(view) + self._closing(view, offered) + _DONE

    def _closed_cards(self, view: ConversationView | None) -> bytes:
        """Each is also keyed by its state, so a click made while this reply streams is kept."""
        parts = {
            card.tool_call_id: {card.state: ui_messages.closed_card(card, view)}
            for card in self._earlier
        }
        return data({"type": "data-closed", "data": parts, "transient": True}) if parts else b""

    def _chunks_of(self, event: StreamEvent) -> bytes:
        run = event.run
        match event.type:
            case "text" if run in self._writing:
                return data({"type": "text-delta", "id": run, "delta": event.text})
            case "text":
                self._writing.add(run)
                step = data({"type": "start-step"}) if self._can_reset else b""
                return step + data({"type": "text-start", "id": run}) + self._chunks_of(event)
            case "restart" if run in self._writing:
                end = self._end_text(run, {"role": "agent", "kind": "broken"})
                return end + (data({"type": "reset-step"}) if self._can_reset else b"")
            case "reply" if run in self._writing:
                end = self._end_text(run, {"role": event.role, "kind": "reply"})
                return end + _seen(event.message)
            case type if type in _SPOKEN and event.text:
                kind = _SPOKEN[type]
                source = {"clerkwork": {"role": event.role or "agent", "kind": kind}}
                return _whole_text(event.text, {"providerMetadata": source}) + _seen(event.message)
            case type if type in PROGRESS:
                return data({"type": "data-progress", "data": event.to_json(), "transient": True})
        return b""

    def _end_text(self, run: str | None, source: dict[str, Any]) -> bytes:
        self._writing.remove(run)
        return data({"type": "text-end", "id": run, "providerMetadata": {"clerkwork": source}})

    def _closing(self, view: ConversationView | None, offered: set[str]) -> bytes:
        questions = questions_for_person(view)
        asking = b"".join(self._ask(each) for each in questions if each.id not in offered)
        breakdown = self._exchange.breakdown
        if breakdown and breakdown.type == "failed":
            return asking + data({"type": "error", "errorText": breakdown.text or COULD_NOT_FINISH})
        finish = {
            "type": "finish",
            "finishReason": "tool-calls" if questions else "other" if breakdown else "stop",
            "messageMetadata": {"waiting": bool(view and view.waits_for_others)},
        }
        return asking + data({"type": "finish-step"}, finish)

    def _ask(self, question: Question) -> bytes:
        """Its text goes first, so that a page that shows only text can be answered by typing."""
        id = ui_messages.call_id(question.id, self._id)
        name, given = ui_messages.call_of(question)
        call = {"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": given}
        chunks = _whole_text(question.text) + data(call)
        if question.kind != "approve":
            return chunks
        request = {"type": "tool-approval-request", "toolCallId": id, "approvalId": id}
        return chunks + data(request | {"approvalDescriptor": question.to_json()})


def _whole_text(text: str, more: dict[str, Any] | None = None) -> bytes:
    return data(
        {"type": "text-start", "id": "whole"} | (more or {}),
        {"type": "text-delta", "id": "whole", "delta": text},
        {"type": "text-end", "id": "whole"},
    )


def _seen(message: str | None) -> bytes:
    metadata = {"type": "message-metadata", "messageMetadata": {"seen": message}}
    return data(metadata) if message else b""


def _outcome(call: UiPart, messages: Sequence[ChatMessage]) -> dict[str, Any]:
    ending = ui_messages.outcome(call, messages)
    chunk = {"type": f"tool-{ending.pop('state')}", "toolCallId": call.tool_call_id}
    return chunk | ending | {"providerExecuted": True} if ending else chunk
