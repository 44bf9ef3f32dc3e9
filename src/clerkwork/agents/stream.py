"""A run's progress as events that are safe to show its customer.

They carry the agent's words, the person's own questions and the run's result. They never carry
a prompt, a function's arguments or result, an error's text, or a question meant for staff.
"""

import asyncio
import re
import zlib
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from clerkwork.errors import UsageError
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal import events
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Event
from clerkwork.journal.questions import open_questions
from clerkwork.journal.tables import RunRow, get_run, read_events

EventType: TypeAlias = Literal[
    "started",
    "text",
    "restart",
    "reply",
    "call",
    "called",
    "question",
    "waiting",
    "closed",
    "completed",
    "failed",
    "cancelled",
]

_PAGE = 500
# A reader this far behind loses fragments, and gets their text in one go when the reply is whole.
_MOST_FRAGMENTS = 2000
_MOST_QUESTIONS_IN_A_CURSOR = 16
_JOINED = "joined "
_CURSOR = re.compile(r"(\d{1,9})(?:\.(\d{1,9})\.(\d{1,10})((?:\.[\w-]{1,64})*))?", re.ASCII)
_SHOWN_STEPS = ("call", "child")
_OUTCOMES = (events.STEP_COMPLETED, events.STEP_FAILED)


@dataclass(frozen=True, slots=True)
class StreamEvent:
    """Pass `cursor` as `after` to go on from here, in any process.

    The `text` events since the last `reply` or `restart` add up to the next `reply`'s text.
    """

    type: EventType
    cursor: str
    text: str | None = None
    # For `call` and `called`, the step. For `question`, `waiting` and `closed`, the question.
    id: str | None = None
    name: str | None = None
    question: Question | None = None
    result: Any = None

    def to_json(self) -> dict[str, Any]:
        shown = {key: value for key in self.__slots__ if (value := getattr(self, key)) is not None}
        if self.question:
            shown["question"] = self.question.to_json()
        return shown | ({"result": self.result} if self.type == "completed" else {})


@dataclass
class _Reader:
    """What one reader has been told: events up to `seq`, and part of the reply that follows."""

    seq: int = 0
    length: int = 0
    checksum: int = 0
    # The open questions of descendants, whose own journals are not streamed.
    told: list[str] = field(default_factory=list)
    # The steps that are under way, by id. It is a convenience, and is not in the cursor.
    names: dict[str, str] = field(default_factory=dict)

    @classmethod
    def after(cls, cursor: str | int | None) -> "_Reader":
        if not (match := _CURSOR.fullmatch(str(cursor or 0))):
            raise UsageError(f"{cursor!r:.80} is not a cursor. Pass the `cursor` of an event.")
        seq, length, checksum = (int(part or 0) for part in match.groups()[:3])
        return cls(seq, length, checksum, (match[4] or "").split(".")[1:])

    def tell(self, type: EventType, **details: Any) -> StreamEvent:
        parts = [self.seq, self.length, self.checksum, *self.told[-_MOST_QUESTIONS_IN_A_CURSOR:]]
        cursor = ".".join(map(str, parts if self.length or self.told else parts[:1]))
        return StreamEvent(type, cursor, **details)

    def more_text(self, text: str) -> StreamEvent:
        self.length += len(text)
        self.checksum = _checksum(text, self.checksum)
        return self.tell("text", text=text)

    def start_over(self) -> Iterator[StreamEvent]:
        if self.length:
            self.length = self.checksum = 0
            yield self.tell("restart")

    def fragment(self, fragment: dict[str, Any]) -> Iterator[StreamEvent]:
        if "so_far" in fragment:
            yield from self._catch_up(fragment["so_far"])
            return
        if fragment["offset"] == 0:
            yield from self.start_over()
        if (fragment["offset"], fragment["checksum"]) == (self.length, self.checksum):
            yield self.more_text(fragment["text"])

    def event(self, event: Event) -> Iterator[StreamEvent]:
        data = event.data
        if event.type == events.STEP_COMPLETED and (reply := reply_in(data)) is not None:
            yield from self._whole_reply(event.seq, reply)
            return
        if event.type == events.STEP_INTERRUPTED or event.type in events.ENDINGS:
            yield from self.start_over()
        self.seq = event.seq
        if event.type == events.RUN_STARTED:
            yield self.tell("started", name=data["name"])
        elif event.type == events.RUN_COMPLETED:
            yield self.tell("completed", result=data.get("result"))
        elif event.type in events.ENDINGS:
            yield self.tell("failed" if event.type == events.RUN_FAILED else "cancelled")
        elif event.type == events.QUESTION_ASKED:
            if "question" in data:
                yield self._asked(Question.from_json(data["question"]))
        elif event.type.startswith("question."):
            yield self.tell("closed", id=data["id"])
        elif event.type == events.STEP_STARTED and data.get("kind") in _SHOWN_STEPS:
            self.names[data["step"]] = data["name"]
            yield self.tell("call", id=data["step"], name=data["name"])
        elif event.type in _OUTCOMES and data["step"] in self.names:
            yield self.tell("called", id=data["step"], name=self.names.pop(data["step"]))

    def _catch_up(self, text: str) -> Iterator[StreamEvent]:
        if self.length > len(text) or _checksum(text[: self.length]) != self.checksum:
            yield from self.start_over()
        if rest := text[self.length :]:
            yield self.more_text(rest)

    def _whole_reply(self, seq: int, text: str) -> Iterator[StreamEvent]:
        yield from self._catch_up(text)
        self.seq, self.length, self.checksum = seq, 0, 0
        if text:
            yield self.tell("reply", text=text)

    def _asked(self, question: Question) -> StreamEvent:
        if question.audience != PERSON:
            return self.tell("waiting", id=question.id)
        return self.tell("question", id=question.id, text=question.text, question=question)

    def descendants_ask(self, questions: list[Question]) -> Iterator[StreamEvent]:
        still_open, known = {question.id for question in questions}, set(self.told)
        for id in [id for id in self.told if id not in still_open]:
            self.told.remove(id)
            yield self.tell("closed", id=id)
        for question in questions:
            if question.id not in known:
                self.told.append(question.id)
                yield self._asked(question)


def _checksum(text: str, before: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), before)


def reply_in(data: dict[str, Any]) -> str | None:
    """What a model's step said to the person. A summary, or a reply cut short, says nothing."""
    if "reply" not in data:
        return None
    return "" if "sources" in data or data["reply"].get("cut") else data["reply"].get("text", "")


class Broadcast:
    """Passes the text of one attempt at a reply to readers as it arrives. It is never stored."""

    def __init__(self, database: Database, run_id: str, after: int) -> None:
        self._database = database
        self._run_id = run_id
        self._place = {"after": after, "offset": 0, "checksum": 0}
        self._said: list[str] = []

    def repeating(self) -> AbstractContextManager[None]:
        """In this block, a reader who joins part way is sent the text so far."""
        return self._database.listening(_JOINED + self._run_id, self._repeat)

    def _repeat(self, _: object) -> None:
        so_far = {"after": self._place["after"], "so_far": "".join(self._said)}
        self._database.broadcast(self._run_id, so_far)

    def __call__(self, text: str) -> None:
        self._said.append(text)
        place = self._place
        self._database.broadcast(self._run_id, {**place, "text": text})
        place["offset"] += len(text)
        place["checksum"] = _checksum(text, place["checksum"])


def _look(tx: Transaction, run_id: str, after: int) -> tuple[RunRow, list[Event], list[Question]]:
    run = get_run(tx, run_id)
    asked = open_questions(tx, run) if run.status == "waiting" else []
    page = read_events(tx, run.number, after, after + _PAGE)
    return run, page, [question for question in asked if question.run != run_id]


def _steps_under_way(tx: Transaction, run: RunRow, seq: int) -> dict[str, str]:
    reader = _Reader()
    for event in read_events(tx, run.number, max(seq - _PAGE, 0), seq):
        deque(reader.event(event), 0)
    return reader.names


async def stream(
    database: Database, run_id: str, after: str | int | None = None, *, follow: bool = True
) -> AsyncGenerator[StreamEvent, None]:
    """Yield what has happened since the cursor `after`, then `follow` the run to its end."""
    reader, news = _Reader.after(after), asyncio.Event()
    fragments: deque[dict[str, Any]] = deque(maxlen=_MOST_FRAGMENTS)
    run, stale, answered = await database.read(get_run, run_id), True, reader.seq
    reader.names = await database.read(_steps_under_way, run, reader.seq)

    def changed() -> None:
        nonlocal stale
        stale = True
        news.set()

    def heard(fragment: dict[str, Any]) -> None:
        fragments.append(fragment)
        news.set()

    with database.watching(run.root, changed), database.listening(run_id, heard):
        if run.kind == "agent" and not run.ending:
            database.broadcast(_JOINED + run_id, None)
        while True:
            news.clear()
            while stale:
                stale = False
                run, page, asked = await database.read(_look, run_id, reader.seq)
                stale = stale or len(page) == _PAGE
                for told in reader.descendants_ask(asked) if run.ending else ():
                    yield told
                for event in page:
                    for told in reader.event(event):
                        yield told
                    if event.type in (*_OUTCOMES, events.STEP_INTERRUPTED):
                        answered = event.seq
                if run.ending and reader.seq >= run.ending:
                    return
                for told in () if stale else reader.descendants_ask(asked):
                    yield told
            if not follow:
                return
            # A fragment waits for the events before it, and is dropped once its attempt is over.
            while fragments and fragments[0]["after"] <= reader.seq:
                if (fragment := fragments.popleft())["after"] >= answered:
                    for told in reader.fragment(fragment):
                        yield told
            await news.wait()
