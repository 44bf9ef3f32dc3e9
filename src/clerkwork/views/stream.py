"""A run's progress as events that are safe to show its customer.

They carry the agent's words, the person's own questions and the run's result. They never carry
a prompt, a function's arguments or result, an error's text, or a question meant for staff.
"""

import asyncio
import re
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from clerkwork.agents.loop.broadcast import JOINED, text_checksum
from clerkwork.agents.prompt.transcript import refusal_in
from clerkwork.errors import RunExpired, UsageError
from clerkwork.forms.question import PERSON, Question
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import (
    CallStarted,
    Event,
    HandedOff,
    ModelAttemptFailed,
    ModelReplied,
    ProgressReported,
    QuestionAsked,
    QuestionClosed,
    RunCompleted,
    RunEnded,
    RunFailed,
    RunStarted,
    StaffWrote,
    StepEnded,
    StepInterrupted,
    StepStarted,
)
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.tables import RunRow, get_run, read_events
from clerkwork.journal.step_record import carried_out
from clerkwork.secrets.wrap import masked

EventType: TypeAlias = Literal[
    "started",
    "text",
    "restart",
    "slow",
    "delayed",
    "left_out",
    "reply",
    "call",
    "called",
    "progress",
    "words",
    "handoff",
    "question",
    "waiting",
    "closed",
    "completed",
    "failed",
    "cancelled",
]

Ending: TypeAlias = Callable[[], Awaitable[RunEnded]] | None

_PAGE = 500
# A reader this far behind loses fragments, and gets their text in one go when the reply is whole.
_MOST_FRAGMENTS = 2000
_MOST_QUESTIONS_IN_A_CURSOR = 16
_CURSOR = re.compile(r"(\d{1,9})(?:\.(\d{1,9})\.(\d{1,10})((?:\.[\w-]{1,64})*))?", re.ASCII)
_SHOWN_STEPS = ("call", "child")
_SLOW = "This is taking longer than usual."
_DELAYED = "I cannot answer just now. I will go on by myself as soon as I can."


# One is made for every token, and a frozen one takes five times as long to make.
@dataclass(slots=True, unsafe_hash=True)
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
    # For `delayed`, the Unix time of the next attempt.
    retry_at: float | None = None
    # For an agent's `failed`, the functions that it had carried out, if there are any.
    done: list[str] | None = None
    # For `progress`, how far the call has come. For `words`, the place of `text` in its reply.
    completed: float | None = None
    total: float | None = None
    offset: int | None = None
    # Among a conversation's events: the turn, and the `id` and `role` of the message in `text`.
    run: str | None = None
    message: str | None = None
    role: str | None = None

    def to_json(self) -> dict[str, Any]:
        shown = {key: value for key in self.__slots__ if (value := getattr(self, key)) is not None}
        if self.question:
            shown["question"] = self.question.to_json()
        return shown | ({"result": self.result} if self.type == "completed" else {})


@dataclass
class _Subscriber:
    """What one reader has been told: events up to `seq`, and part of the reply that follows."""

    seq: int = 0
    length: int = 0
    checksum: int = 0
    # The open questions of descendants, whose own journals are not streamed.
    told: list[str] = field(default_factory=list)
    # The steps that are under way, by id. It is a convenience, and is not in the cursor.
    names: dict[str, str] = field(default_factory=dict)

    @classmethod
    def after(cls, cursor: str | int | None) -> "_Subscriber":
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
        self.checksum = text_checksum(text, self.checksum)
        if self.told or not self.length:
            return self.tell("text", text=text)
        # The same cursor, made the quick way, since this happens for every token.
        return StreamEvent("text", f"{self.seq}.{self.length}.{self.checksum}", text)

    def start_over(self) -> Iterator[StreamEvent]:
        if self.length:
            self.length = self.checksum = 0
            yield self.tell("restart")

    def out_of_step(self, fragment: dict[str, Any]) -> Iterator[StreamEvent]:
        """For any news but the text that follows on from what the reader has."""
        if "so_far" in fragment:
            yield from self._catch_up(fragment["so_far"])
        elif "slow" in fragment:
            yield self.tell("slow", text=_SLOW)
        elif fragment["offset"] == 0:
            yield from self.start_over()
            yield self.more_text(fragment["text"])

    def event(self, event: Event) -> Iterator[StreamEvent]:
        if isinstance(event, ModelReplied):
            yield from self._whole_reply(event.seq, event.said, event.notice)
            return
        if isinstance(event, HandedOff | StaffWrote):
            yield from self._around_a_handoff(event)
            return
        if refusal := refusal_in(event):
            yield from self._whole_reply(event.seq, refusal)
            return
        if isinstance(event, StepInterrupted | RunEnded):
            yield from self.start_over()
        self.seq = event.seq
        match event:
            case RunStarted(name=name):
                yield self.tell("started", name=name)
            case RunCompleted(result=result):
                yield self.tell("completed", result=result)
            case RunEnded():
                yield self.tell(event.status)
            case ModelAttemptFailed(delayed=True):
                yield self.tell("delayed", text=_DELAYED, retry_at=event.retry_at)
            case ProgressReported(offset=int() as offset):
                yield self.tell(
                    "words", id=event.step, name=event.name, text=event.text, offset=offset
                )
            case ProgressReported(text=text, completed=completed) if text or completed is not None:
                figures = {"completed": completed, "total": event.total}
                yield self.tell("progress", id=event.step, name=event.name, text=text, **figures)
            case QuestionAsked(question=question) if question.id:
                yield self._asked(question)
            case QuestionClosed(id=id):
                yield self.tell("closed", id=id)
            case StepStarted() | CallStarted() if event.opens and event.opens.kind in _SHOWN_STEPS:
                self.names[event.step] = event.opens.name
                yield self.tell("call", id=event.step, name=event.opens.name)
            case StepEnded(step=step) if step in self.names:
                yield self.tell("called", id=step, name=self.names.pop(step))

    def _around_a_handoff(self, event: HandedOff | StaffWrote) -> Iterator[StreamEvent]:
        text = event.told if isinstance(event, HandedOff) else event.text
        for told in self._whole_reply(event.seq, text):
            told.role = "staff" if isinstance(event, StaffWrote) and not event.hands_back else None
            yield told
        if isinstance(event, HandedOff) and not event.earlier:
            yield self.tell("handoff", name=event.to, role="staff" if event.to_staff else "agent")
        elif isinstance(event, StaffWrote) and event.hands_back:
            yield self.tell("handoff", role="agent")

    def failure(self, event: RunFailed, done: list[str]) -> Iterator[StreamEvent]:
        yield from self.start_over()
        self.seq = event.seq
        text = f"I could not finish. Already carried out: {', '.join(done)}."
        yield self.tell("failed", text=text, done=done)

    def erased_ending(self, event: Event, result: Any, speaks: bool) -> Iterator[StreamEvent]:
        if speaks and isinstance(result, str):
            yield from self._whole_reply(self.seq, result)
        self.seq, self.length, self.checksum = event.seq, 0, 0
        yield self.tell("completed", result=result)

    def _catch_up(self, text: str) -> Iterator[StreamEvent]:
        if self.length > len(text) or text_checksum(text[: self.length]) != self.checksum:
            yield from self.start_over()
        if rest := text[self.length :]:
            yield self.more_text(rest)

    def _whole_reply(self, seq: int, text: str, notice: str = "") -> Iterator[StreamEvent]:
        yield from self._catch_up(text)
        if notice:
            yield self.tell("left_out", text=notice)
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


def cursor_at(seq: int, told: list[str]) -> str:
    """The cursor of a reader who has the events up to `seq`, and these questions of descendants."""
    return _Subscriber(seq, told=told).tell("started").cursor


def _look(tx: Transaction, run_id: str, after: int) -> tuple[RunRow, list[Event], list[Question]]:
    run = get_run(tx, run_id)
    asked = open_questions(tx, run) if run.status == "waiting" else []
    page = read_events(tx, run.number, after, after + _PAGE)
    return run, page, [question for question in asked if question.run != run_id]


def _steps_under_way(tx: Transaction, run: RunRow, seq: int) -> dict[str, str]:
    reader = _Subscriber()
    for event in read_events(tx, run.number, max(seq - _PAGE, 0), seq):
        deque(reader.event(event), 0)
    return reader.names


class RunFollower:
    """Brings a reader up to date from the journal, and then from the fragments that it has heard."""

    def __init__(
        self, database: Database, after: str | int | None, ending: Ending, news: asyncio.Event
    ) -> None:
        reader = _Subscriber.after(after)
        self.news = news
        self.over = False
        self._database = database
        self._reader = reader
        self._ending = ending
        self._result: Any = None
        self._done: list[str] = []
        self._fragments: deque[dict[str, Any]] = deque(maxlen=_MOST_FRAGMENTS)
        self.is_stale = True
        # The last event that ended an attempt or a step.
        self._settled = reader.seq

    async def prepare(self, run: RunRow) -> None:
        if seq := self._reader.seq:
            self._reader.names = await self._database.read(_steps_under_way, run, seq)

    @contextmanager
    def following(self, run: RunRow) -> Iterator[None]:
        """Inside this block, `news` is set whenever there may be a next page."""
        database = self._database
        with database.watching(run.root, self.changed), database.listening(run.id, self.heard):
            if run.kind == "agent" and not run.ending:
                database.broadcast(JOINED + run.id, None)
            yield

    def changed(self) -> None:
        self.is_stale = True
        self.news.set()

    def heard(self, fragment: dict[str, Any]) -> None:
        self._fragments.append(fragment)
        self.news.set()

    async def next_page(self, run_id: str) -> Iterator[StreamEvent]:
        if not self.is_stale:
            return self._from_fragments()
        self.is_stale = False
        run, page, asked = await self._database.read(_look, run_id, self._reader.seq)
        if len(page) == _PAGE:
            self.changed()
        if run.erased and self._ending:
            with suppress(RunExpired):
                ending = await self._ending()
                self._result = masked(ending.result) if isinstance(ending, RunCompleted) else None
        if run.kind == "agent" and run.status == "failed" and not run.erased:
            self._done = carried_out(await self._database.read(read_events, run.number))
        return self._from_journal(run, page, asked)

    def _from_journal(
        self, run: RunRow, page: list[Event], asked: list[Question]
    ) -> Iterator[StreamEvent]:
        reader = self._reader
        if run.ending:
            yield from reader.descendants_ask([])
        for event in page:
            if run.erased and isinstance(event, RunCompleted):
                yield from reader.erased_ending(event, self._result, run.kind == "agent")
            elif self._done and isinstance(event, RunFailed):
                yield from reader.failure(event, self._done)
            else:
                yield from reader.event(event)
            if isinstance(event, StepEnded | StepInterrupted):
                self._settled = event.seq
        self.over = run.ending is not None and reader.seq >= run.ending
        if not self.over and len(page) < _PAGE:
            yield from reader.descendants_ask(asked)
            yield from self._from_fragments()

    def _from_fragments(self) -> Iterator[StreamEvent]:
        """A fragment waits for the events before it, and is dropped once its attempt is over."""
        reader, fragments = self._reader, self._fragments
        while fragments and fragments[0]["after"] <= reader.seq:
            if (fragment := fragments.popleft())["after"] < self._settled:
                continue
            if fragment.get("offset") == reader.length and fragment["checksum"] == reader.checksum:
                yield reader.more_text(fragment["text"])
            else:
                yield from reader.out_of_step(fragment)


async def stream(
    database: Database,
    run_id: str,
    after: str | int | None = None,
    *,
    follow: bool = True,
    ending: Ending = None,
) -> AsyncGenerator[StreamEvent, None]:
    """Yield what has happened since the cursor `after`, then `follow` the run to its end.

    A run that is erased as it ends leaves no result in the journal. `ending` may still know it.
    """
    follower = RunFollower(database, after, ending, asyncio.Event())
    await follower.prepare(run := await database.read(get_run, run_id))
    with follower.following(run):
        while True:
            follower.news.clear()
            for told in await follower.next_page(run_id):
                yield told
            if follower.over or not (follow or follower.news.is_set()):
                return
            await follower.news.wait()
