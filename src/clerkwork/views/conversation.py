"""A conversation as its person sees it: the messages of all its turns, and what is open."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import QuestionAnswered, QuestionDeclined, RunCompleted
from clerkwork.journal.queries.conversations import turns_after, was_retried
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.state import Filter, RunState, find_rows, read_state
from clerkwork.journal.queries.tables import RunRow, last_seq, read_ending, read_start
from clerkwork.views.conversation_cursor import ConversationCursor
from clerkwork.views.dialogue import (
    Breakdown,
    ClosedQuestion,
    DialogueLine,
    breakdown,
    closed_questions,
    dialogue,
    spoken_lines,
)
from clerkwork.views.stream import cursor_at

Role: TypeAlias = Literal["person", "agent", "staff"]

TURNS_ON_A_PAGE = 50
# A reply that broke off is left out.
_ROLES: dict[str, Role] = {
    "message": "person",
    "answer": "person",
    "reply": "agent",
    "question": "agent",
    "aside": "agent",
    "staff": "staff",
}


@dataclass(frozen=True, slots=True)
class ChatMessage:
    # It is the same each time that the conversation is read, and in its events.
    id: str
    role: Role
    # `message` or `answer` from the person, and otherwise `reply`, `question`, `aside`, `result`
    # or `outcome`, which says how far a turn had come when it failed or was stopped.
    kind: str
    text: str
    at: float
    run: str
    # The id of the closed question that it asks or answers.
    question: str | None = None
    # What became of that question: approved, refused, answered, declined, expired and so on.
    fate: str | None = None
    # Whether the person typed it into the chat, as against giving it in a form or with a button.
    typed: bool = False
    # The `name` and `media_type` of each file that came with it.
    attachments: list[dict[str, str]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class ConversationView:
    id: str
    # The id, the agent and the status of the last turn.
    run: str
    agent: str
    status: str
    messages: list[ChatMessage]
    # The open questions that the viewer may answer. Each has the id of the `run` that asks it.
    questions: list[Question]
    # Whether a question is open that is someone else's to answer.
    waits_for_others: bool
    # Whether it was handed to staff, so that the agent is silent.
    with_staff: bool
    # Follow the conversation from here for all that this view lacks.
    cursor: str
    # Pass it as `before` for the turns that came earlier, if there are any.
    earlier: str | None

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {
            "messages": [message.to_json() for message in self.messages],
            "questions": [question.to_json() for question in self.questions],
        }


class TurnRecord(NamedTuple):
    state: RunState
    messages: list[ChatMessage]


class ConversationPage(NamedTuple):
    """One snapshot of a conversation, before anyone's permissions are applied."""

    turns: list[TurnRecord]
    # Every turn that has open questions, on this page or not, oldest first.
    asking: list[RunState]
    cursor: str
    earlier: str | None


def read_page(
    tx: Transaction, conversation: str, limit: int, before: str | None
) -> ConversationPage:
    rows = find_rows(tx, Filter(conversation=conversation, before=before, limit=limit + 1))
    turns = [
        TurnRecord(read_state(tx, row.id), messages_of(tx, row)) for row in reversed(rows[:limit])
    ]
    waiting = find_rows(tx, Filter(conversation=conversation, status="waiting"))
    asking = [read_state(tx, row.id) for row in reversed(waiting)]
    earlier = rows[limit - 1].id if len(rows) > limit else None
    return ConversationPage(turns, asking, present_cursor(tx, conversation), earlier)


def since_last_line(tx: Transaction, conversation: str) -> tuple[list[ChatMessage], str]:
    """The messages of the turns after the person's latest, and the cursor from there on."""
    found: list[ChatMessage] = []
    for row in reversed(turns_after(tx, conversation, 0)):
        messages = messages_of(tx, row)
        if any(message.role == "person" for message in messages):
            break
        found[:0] = messages
    return found, present_cursor(tx, conversation)


def present_cursor(tx: Transaction, conversation: str) -> str:
    """Where a reader stands who has seen everything that is stored."""
    newest = find_rows(tx, Filter(conversation=conversation, limit=1))
    cursor = ConversationCursor(newest[0].number if newest else 0)
    for row in turns_after(tx, conversation, 0, only_unfinished=True):
        told = [q.id for q in open_questions(tx, row) if q.run != row.id]
        cursor.turns[row.number] = cursor_at(last_seq(tx, row.number), told)
    return str(cursor)


def messages_of(tx: Transaction, run: RunRow) -> list[ChatMessage]:
    """What was said in one turn, to or by its person. A question for staff is no part of that."""
    if run.erased or was_retried(tx, run):
        return []
    closed = closed_questions(tx, run.id)
    by_id = {each.question.id: each for each in closed}
    theirs = [each for each in closed if each.question.audience == PERSON or _withdrawal(each)]
    messages = [
        _message(run, line, by_id[line.question.id] if line.question else None)
        for line in dialogue(spoken_lines(tx, run.id), theirs)
        if line.kind in _ROLES
        # Of a question for staff, only the person's own words that took it back are theirs to see.
        and (not line.question or line.question.audience == PERSON or line.kind == "answer")
    ]
    if files := _attachments(tx, run):
        text = messages.pop(0).text if messages and messages[0].kind == "message" else ""
        first = ChatMessage(f"{run.id}-1", "person", "message", text, run.created, run.id)
        messages.insert(0, replace(first, typed=True, attachments=files))
    return messages + _unspoken_result(tx, run, messages) + _outcome(tx, run)


def breakdown_in_words(status: str, got_to: Breakdown) -> str:
    calls = {"Already carried out": got_to.done, "Outcome not known": got_to.unsettled}
    told = [f"{what}: {', '.join(names)}." for what, names in calls.items() if names]
    return " ".join(["I could not finish." if status == "failed" else "Stopped.", *told])


def _outcome(tx: Transaction, run: RunRow) -> list[ChatMessage]:
    """Someone who is not told that a call went through may well ask for it again."""
    if run.kind != "agent" or run.status not in ("failed", "cancelled"):
        return []
    got_to, ending = breakdown(tx, run.id), read_ending(tx, run)
    if not (ending and (got_to.done or got_to.unsettled)):
        return []
    text = breakdown_in_words(run.status, got_to)
    return [ChatMessage(f"{run.id}-{ending.seq}", "agent", "outcome", text, ending.at, run.id)]


def _withdrawal(closed: ClosedQuestion) -> str:
    """The line of the chat with which the person took a request back, if they did."""
    match closed.closing:
        case QuestionDeclined(cause="withdrawn", reply_id=None, reason=reason):
            return reason
    return ""


def _message(run: RunRow, line: DialogueLine, closed: ClosedQuestion | None) -> ChatMessage:
    role = _ROLES[line.kind]
    kind = "reply" if role == "staff" else line.kind
    message = ChatMessage(line.key, role, kind, line.text, line.at, run.id, typed=kind == "message")
    if closed is None:
        return message
    message = replace(message, question=closed.question.id, fate=closed.fate)
    if kind != "answer":
        return message
    in_chat = isinstance(closed.closing, QuestionAnswered) and closed.closing.in_chat
    words = _withdrawal(closed)
    return replace(message, text=words or line.text, typed=in_chat or bool(words))


def _attachments(tx: Transaction, run: RunRow) -> list[dict[str, str]]:
    files = read_start(tx, run).arguments.get("attachments") if run.kind == "agent" else None
    # A start with malformed arguments is stored too, and asks for better ones.
    whole = [file for file in files if isinstance(file, dict)] if isinstance(files, list) else []
    return [{key: str(file.get(key, "")) for key in ("name", "media_type")} for file in whole]


def _unspoken_result(tx: Transaction, run: RunRow, said: list[ChatMessage]) -> list[ChatMessage]:
    """A result that is no reply of the model's, such as an `output=` or a workflow's."""
    ending = read_ending(tx, run)
    if not isinstance(ending, RunCompleted) or ending.result in (None, ""):
        return []
    text = shown(ending.result)
    if any(each.kind == "reply" and each.text.strip() == text.strip() for each in said):
        return []
    return [ChatMessage(f"{run.id}-{ending.seq}", "agent", "result", text, ending.at, run.id)]


def in_order(turns: list[TurnRecord]) -> list[ChatMessage]:
    """By time, so a turn that waited goes on below those that came since."""
    timed = []
    for turn in turns:
        at = turn.state.created
        for message in turn.messages:
            # Clocks differ between machines, and a turn's own order is certain.
            at = max(at, message.at)
            timed.append((at, message))
    return [message for _, message in sorted(timed, key=lambda each: each[0])]
