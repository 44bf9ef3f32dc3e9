"""The AI SDK's `UIMessage`: those that a client sends, and a conversation's history as such.

A typed line is a user's message. All that follows it, up to the next, is one assistant's message, in
which a question is a call of the tool `ask` and an approval is a call of the function itself.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from clerkwork.clerk.service import NO_LONGER_OPEN
from clerkwork.forms.question import Question
from clerkwork.serve.frontends.exchange import (
    OURS,
    FormReply,
    TypedLine,
    Whereabouts,
    questions_for_person,
)
from clerkwork.views.conversation import ChatMessage, ConversationView

ASK = "ask"
_CLOSED = "This question is no longer open."
_ASKED_AGAIN = "This is asked again below."


class _FromClient(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Verdict(_FromClient):
    approved: bool | None = Field(None, strict=True)
    reason: str | None = None


class UiPart(_FromClient):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    tool_call_id: str = Field("", max_length=1000)
    state: str = ""
    input: Any = None
    output: Any = None
    error_text: str | None = None
    approval: Verdict | None = None
    # Set once we have told the client what became of the question.
    provider_executed: bool | None = None

    @property
    def question(self) -> str:
        return self.tool_call_id.partition("@")[0]

    @property
    def is_unsettled(self) -> bool:
        is_settled = self.provider_executed or self.state == "output-denied"
        return bool(self.tool_call_id) and not is_settled

    @property
    def reply(self) -> FormReply | None:
        if self.approval:
            is_given = self.state == "approval-responded" and self.approval.approved is not None
            return FormReply(self.question, dict(self.approval)) if is_given else None
        if self.state == "output-error":
            return FormReply(self.question, refusal=self.error_text or "")
        return FormReply(self.question, self.output) if self.state == "output-available" else None


class UiMessage(_FromClient):
    id: str = Field(min_length=1)
    role: Literal["system", "user", "assistant"]
    parts: list[UiPart]
    metadata: Any = None

    @property
    def cards(self) -> list[UiPart]:
        """The questions in it whose outcome the client has not been told."""
        return [part for part in self.parts if part.is_unsettled]

    def as_line(self) -> TypedLine:
        text = "\n".join(part.text for part in self.parts if part.type == "text")
        files = [part for part in self.parts if part.type == "file"]
        return TypedLine(self.id, text, [(file.filename or "", file.url) for file in files])


class ChatRequest(_FromClient, Whereabouts):
    """What `DefaultChatTransport` posts."""

    id: str = Field(description="The conversation.")
    messages: list[UiMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None

    @property
    def continued(self) -> UiMessage | None:
        """The assistant's message that the reply goes on with, unless the request brings a line."""
        named = [each for each in self.messages if each.id == self.message_id]
        message = (named or self.messages)[-1]
        is_continued = message.role == "assistant" and self.trigger == "submit-message"
        return message if is_continued else None

    @property
    def cards(self) -> list[UiPart]:
        return [card for message in self.messages for card in message.cards]

    @property
    def latest_cards(self) -> list[UiPart]:
        """Those of the message that is being continued, or else of the assistant's last."""
        replies = [each for each in self.messages if each.role == "assistant"]
        message = self.continued or next(reversed(replies), None)
        return message.cards if message else []

    @property
    def shown(self) -> set[str] | None:
        """The questions that look open in the client, or None if it sent none of our messages."""
        if not (self.cards or any(each.id.startswith(OURS) for each in self.messages)):
            return None
        replied = {card.question for card in self.cards if card.reply}
        return {card.question for card in self.cards} - replied

    @property
    def seen(self) -> str | None:
        """The id of the journal's last message that the client has been sent."""
        for message in reversed(self.messages):
            match message.metadata:
                case {"seen": str(seen)}:
                    return seen
        return None


def reply_id(after: str) -> str:
    """The id of the assistant's message that follows a typed line."""
    return f"{OURS}{after}~reply"


def call_id(question: str, message_id: str) -> str:
    """A question may be offered in several messages, and a client finds a call by its id alone."""
    return f"{question}@{message_id}"


def call_of(question: Question) -> tuple[str, dict[str, Any]]:
    """The name and the input of the tool call that a question is shown as."""
    if question.kind == "approve":
        return question.function, question.arguments or {}
    return ASK, question.to_json()


def outcome(card: UiPart, messages: Sequence[ChatMessage]) -> dict[str, str]:
    """What the journal holds for a question. That also takes a secret out of the client's history."""
    answers = [each for each in messages if (each.question, each.kind) == (card.question, "answer")]
    match answers[0].fate if answers else None:
        case "refused":
            return {"state": "output-denied"}
        case "declined":
            return {"state": "output-error", "errorText": answers[0].text}
        case fate if fate == "approved" or (fate and not card.approval):
            return {"state": "output-available", "output": answers[0].text}
    return {"state": "output-error", "errorText": NO_LONGER_OPEN if card.reply else _CLOSED}


def closed_card(card: UiPart, view: ConversationView | None) -> dict[str, Any]:
    """The part that takes the place of a card in an earlier message."""
    ending = outcome(card, view.messages if view else [])
    if any(question.id == card.question for question in questions_for_person(view)):
        ending = {"state": "output-error", "errorText": _ASKED_AGAIN}
    part = {"type": card.type, "toolCallId": card.tool_call_id, "input": card.input}
    if ending["state"] == "output-denied":
        part["approval"] = {"id": card.tool_call_id, "approved": False}
    return part | ending | {"providerExecuted": True}


def provenance(message: ChatMessage) -> dict[str, Any]:
    return {"providerMetadata": {"clerkwork": {"role": message.role, "kind": message.kind}}}


def history(view: ConversationView) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for typed, rest in _by_typed_line(view.messages):
        if typed:
            names = "".join(f"\n{file['name']}" for file in typed.attachments if file["name"])
            parts = [{"type": "text", "text": (typed.text + names).strip()}]
            messages.append({"id": OURS + typed.id, "role": "user", "parts": parts})
        texts = [{"type": "text", "text": m.text, "state": "done"} | provenance(m) for m in rest]
        last = [m.id for m in (typed, *rest) if m][-1:]
        messages.append(
            {
                "id": reply_id(typed.id if typed else ""),
                "role": "assistant",
                "parts": texts,
                "metadata": {"seen": last[0]} if last else {},
            }
        )
    last_reply = messages[-1]
    last_reply["metadata"]["waiting"] = view.waits_for_others
    for question in questions_for_person(view):
        last_reply["parts"] += _asking_parts(question, call_id(question.id, last_reply["id"]))
    return [message for message in messages if message["parts"]]


def _asking_parts(question: Question, id: str) -> list[dict[str, Any]]:
    name, given = call_of(question)
    call = {"type": f"tool-{name}", "toolCallId": id, "state": "input-available", "input": given}
    if question.kind == "approve":
        approval = {"id": id, "descriptor": question.to_json()}
        call |= {"state": "approval-requested", "approval": approval}
    return [{"type": "text", "text": question.text, "state": "done"}, call]


def _by_typed_line(
    messages: Sequence[ChatMessage],
) -> list[tuple[ChatMessage | None, list[ChatMessage]]]:
    groups: list[tuple[ChatMessage | None, list[ChatMessage]]] = [(None, [])]
    for message in messages:
        if message.typed:
            groups.append((message, []))
        else:
            groups[-1][1].append(message)
    return groups


def last_reply(view: ConversationView | None) -> tuple[str, list[ChatMessage]]:
    """The id of the history's last message from the assistant, and what it holds."""
    typed, rest = _by_typed_line(view.messages if view else [])[-1]
    return reply_id(typed.id if typed else ""), rest
