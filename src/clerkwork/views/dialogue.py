"""What was said in a run: the message, the agent's replies, and questions with their answers."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import (
    Event,
    ModelReplied,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    RunStarted,
)
from clerkwork.journal.queries.tables import (
    get_run,
    read_events,
    read_question_events,
)

LONGEST = 200


class DialogueLine(NamedTuple):
    seq: int
    kind: Literal["message", "reply", "question", "answer", "aside"]
    text: str
    by: str | None = None


async def dialogue(
    database: Database, run_id: str, *, staff: bool, open_now: Iterable[Question]
) -> list[DialogueLine]:
    """Open questions are left out. Only `staff` see what others were asked, and who answered."""
    said = await database.read(_said, run_id)
    return list(_lines(said, staff, {each.id for each in open_now}))[-LONGEST:]


def _said(tx: Transaction, run_id: str) -> list[Event]:
    """Only an agent speaks in its steps, so those of a long workflow are not read."""
    run = get_run(tx, run_id)
    return (read_events if run.kind == "agent" else read_question_events)(tx, run.number)


def _lines(recorded: list[Event], staff: bool, open_ids: set[str]) -> Iterator[DialogueLine]:
    shown: set[str] = set()
    for event in recorded:
        match event:
            case RunStarted(kind="agent") if message := event.arguments.get("message"):
                yield DialogueLine(event.seq, "message", _text(message))
            case ModelReplied(said=said) if said:
                yield DialogueLine(event.seq, "reply", said)
            case QuestionAsked(question=question) if question.id and question.id not in open_ids:
                if staff or question.audience == PERSON:
                    shown.add(question.id)
                    yield DialogueLine(event.seq, "question", question.text)
            case QuestionClosed() if event.id in shown:
                yield _closing(event, event.by if staff else None)


def _closing(event: QuestionClosed, by: str | None) -> DialogueLine:
    match event:
        case QuestionAnswered():
            replies = [event.reply, *(reply for _, reply in event.also or ())]
            return DialogueLine(event.seq, "answer", ", ".join(map(_text, replies)), by)
        case QuestionDeclined(reason=reason):
            return DialogueLine(
                event.seq, "answer", reason or "Declined", by and f"{by}, declining"
            )
    return DialogueLine(event.seq, "aside", f"This question was {event.fate}.")


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else dumps(value)
