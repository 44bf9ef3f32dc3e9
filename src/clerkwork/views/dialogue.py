"""What was said in a run: the message, the agent's replies, and questions with their answers."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from clerkwork.forms.question import PERSON, Question
from clerkwork.journal import events
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Event, StoredEvent, decode, dumps
from clerkwork.journal.queries.tables import LAST_SEQ, get_run, position, read_events
from clerkwork.views.stream import reply_in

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
    if run.kind == "agent":
        return read_events(tx, run.number)
    rows = tx.rows(
        "SELECT position, type, at, data FROM events "
        "WHERE position BETWEEN ? AND ? AND type LIKE ? ORDER BY position",
        [position(run.number, 0), position(run.number, LAST_SEQ), "question.%"],
    )
    return [decode(place & LAST_SEQ, StoredEvent(*stored)) for place, *stored in rows]


def _lines(journal: list[Event], staff: bool, open_ids: set[str]) -> Iterator[DialogueLine]:
    shown: set[str] = set()
    for seq, type, _, data in journal:
        if type == events.RUN_STARTED and data.get("kind") == "agent":
            if message := (data.get("arguments") or {}).get("message"):
                yield DialogueLine(seq, "message", _text(message))
        elif type == events.STEP_COMPLETED and (reply := reply_in(data)):
            yield DialogueLine(seq, "reply", reply)
        elif type == events.QUESTION_ASKED and "question" in data:
            asked = data["question"]
            if data["id"] not in open_ids and (staff or asked["audience"] == PERSON):
                shown.add(data["id"])
                yield DialogueLine(seq, "question", asked["text"])
        elif type.startswith("question.") and data.get("id") in shown:
            yield _closing(seq, type, data, data.get("by") if staff else None)


def _closing(seq: int, type: str, data: dict[str, Any], by: str | None) -> DialogueLine:
    if type == events.QUESTION_ANSWERED:
        replies = [data["reply"], *(reply for _, reply in data.get("also", ()))]
        return DialogueLine(seq, "answer", ", ".join(map(_text, replies)), by)
    if type == events.QUESTION_DECLINED:
        return DialogueLine(
            seq, "answer", data.get("reason") or "Declined", by and f"{by}, declining"
        )
    return DialogueLine(seq, "aside", f"This question was {type.removeprefix('question.')}.")


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else dumps(value)
