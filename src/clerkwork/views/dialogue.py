"""What was said in a run: the message, the agent's replies, and questions with their answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

from clerkwork.agents.prompt.transcript import refusal_in
from clerkwork.forms.parsing.replies import agreement, shown
from clerkwork.forms.question import SKIP, Question
from clerkwork.forms.wording.names import words
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import (
    HandedOff,
    ModelReplied,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    ReplyRead,
    RunStarted,
    StaffWrote,
    StepFailed,
)
from clerkwork.journal.queries.conversations import was_retried
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_events,
    read_question_events,
    read_step_failures,
)
from clerkwork.journal.step_record import carried_out, failed_at_model, step_records

LONGEST = 200
# What a page calls each answer about a call in doubt.
DOUBT_ANSWERS = {"done": "It happened", "retry": "Run it again", "fail": "Give up"}
_SETBACKS = {
    "failed": "This did not succeed: {}.",
    "in-doubt": "It is not known yet whether this was carried out: {}.",
}


class DialogueLine(NamedTuple):
    # Unique in a run and its descendants, and the same each time that they are read.
    key: str
    at: float
    # `broken` is a reply that was cut short, and `aside` is a remark of ours.
    kind: Literal["message", "reply", "broken", "question", "answer", "aside", "staff"]
    text: str
    by: str | None = None
    question: Question | None = None


class Setback(NamedTuple):
    kind: Literal["failed", "in-doubt"]
    at: float


@dataclass(slots=True)
class ClosedQuestion:
    asker: RunRow
    asked: QuestionAsked
    # None if the run ended while the question was open.
    closing: QuestionClosed | None = None
    reading: ReplyRead | None = None
    # Who replied, where the viewer may know that.
    by: str | None = None
    # How the call that it belongs to has gone wrong since, and when.
    setback: Setback | None = None

    @property
    def question(self) -> Question:
        return self.asked.question

    @property
    def fate(self) -> str:
        """Approved, refused, answered, declined, expired, escalated, withdrawn or cancelled."""
        match self.closing:
            case None:
                return "cancelled" if self.asker.status == "cancelled" else "withdrawn"
            case QuestionDeclined() if self.question.kind == "approve":
                return "refused"
            case QuestionAnswered(reply=reply) if self.question.kind == "approve":
                verdict = self.reading and self.reading.verdict
                agrees = verdict == "yes" if verdict else agreement(reply)
                return {True: "approved", False: "refused", None: "answered"}[agrees]
        return self.closing.fate

    @property
    def reply_id(self) -> str | None:
        return self.closing.reply_id if self.closing else None


def closed_questions(tx: Transaction, run_id: str) -> list[ClosedQuestion]:
    """Those of a run and its descendants that are open no longer, the last to close last."""
    run, closed = get_run(tx, run_id), list[ClosedQuestion]()
    for asker in [run, *descendants(tx, run)]:
        # A question that is asked again under its id counts by its last asking.
        by_id: dict[str, ClosedQuestion] = {}
        by_step: dict[str, ClosedQuestion] = {}
        for event in [] if asker.erased else read_question_events(tx, asker.number):
            match event:
                case QuestionAsked():
                    by_id[event.id] = by_step[event.step] = ClosedQuestion(asker, event)
                case QuestionClosed() if event.id in by_id:
                    by_id[event.id].closing, by_id[event.id].by = event, event.by
                case ReplyRead() if event.step in by_step:
                    by_step[event.step].reading = event
        _note_setbacks(tx, asker, list(by_id.values()), by_step)
        closed += [each for each in by_id.values() if each.closing or asker.ending]
    return sorted(closed, key=_closed_at)[-LONGEST:]


def _note_setbacks(
    tx: Transaction, asker: RunRow, asked: list[ClosedQuestion], latest: dict[str, ClosedQuestion]
) -> None:
    """A run may survive a call that failed, so its status does not tell whoever approved it."""
    if not asked:
        return
    setbacks = {
        step: Setback("in-doubt", each.asked.at)
        for step, each in latest.items()
        if each.question.kind == "in-doubt" and not each.closing
    }
    for event in read_step_failures(tx, asker.number, after=asked[0].asked.seq):
        if isinstance(event, StepFailed):
            setbacks[event.step] = Setback("failed", event.at)
    for each in asked:
        each.setback = setbacks.get(each.asked.step)


def setbacks_after(closed: Iterable[ClosedQuestion]) -> list[DialogueLine]:
    """A line for each call that went wrong although its last question here was answered."""
    lines = []
    for (run, step), each in {(c.asker.id, c.asked.step): c for c in closed}.items():
        if each.setback and each.fate in ("approved", "answered"):
            call = each.question.about or words(each.question.function).capitalize()
            text = _SETBACKS[each.setback.kind].format(call)
            lines.append(DialogueLine(f"{run}-{step}-setback", each.setback.at, "aside", text))
    return lines


def _closed_at(closed: ClosedQuestion) -> float:
    return closed.closing.at if closed.closing else closed.asker.updated


def spoken_lines(tx: Transaction, run_id: str) -> list[DialogueLine]:
    """An agent's message and replies. What its sub-agents say is for the agent alone."""
    run, lines = get_run(tx, run_id), []
    for event in read_events(tx, run.number) if run.kind == "agent" else ():
        key = f"{run.id}-{event.seq}"
        if isinstance(event, ModelReplied) and event.notice:
            lines.append(DialogueLine(f"{key}-notice", event.at, "aside", event.notice))
        match event:
            case RunStarted() if message := event.arguments.get("message"):
                lines.append(DialogueLine(key, event.at, "message", shown(message)))
            case StepFailed() if refusal := refusal_in(event):
                lines.append(DialogueLine(key, event.at, "reply", refusal))
            case ModelReplied(said=said) if said:
                lines.append(DialogueLine(key, event.at, "reply", said))
            case HandedOff(told=said) | StaffWrote(hands_back=True, text=said) if said:
                lines.append(DialogueLine(key, event.at, "reply", said))
            case StaffWrote(text=said) if said:
                lines.append(DialogueLine(key, event.at, "staff", said))
            case ModelReplied(is_summary=False, reply={"cut": cut, "text": text}) if cut and text:
                lines.append(DialogueLine(key, event.at, "broken", text))
    return lines


class Breakdown(NamedTuple):
    """How far a turn had come when it failed or was stopped."""

    # The functions that it had carried out, those that it left without an outcome, and whether it
    # had so much as begun a call.
    done: list[str]
    unsettled: list[str]
    has_called: bool
    is_the_models_fault: bool
    # Whether another run has taken its place, which holds all that this one had said.
    was_retried: bool


def breakdown(tx: Transaction, run_id: str) -> Breakdown:
    run = get_run(tx, run_id)
    events = read_events(tx, run.number)
    calls = [step for step in step_records(events).values() if step.is_call]
    return Breakdown(
        carried_out(events),
        [step.name for step in calls if step.has_begun and not step.outcome],
        bool(calls),
        failed_at_model(events),
        was_retried(tx, run),
    )


def dialogue(
    spoken: Iterable[DialogueLine], closed: Sequence[ClosedQuestion]
) -> list[DialogueLine]:
    lines = [*spoken, *(line for each in closed for line in _exchange(each))]
    lines += setbacks_after(closed)
    # The message comes first, even where clocks differ between machines.
    return sorted(lines, key=lambda line: (line.kind != "message", line.at))[-LONGEST:]


class TurnSegment(NamedTuple):
    """Lines of one turn, with none of another between them."""

    turn: int
    lines: list[DialogueLine]
    is_first: bool
    is_last: bool


def in_order_of_time(turns: Sequence[tuple[float, list[DialogueLine]]]) -> list[TurnSegment]:
    """Each turn is its start and its lines. One that waited goes on below those that came since."""
    timed: list[tuple[float, int, list[DialogueLine]]] = []
    for turn, (at, lines) in enumerate(turns):
        timed += [] if lines else [(at, turn, [])]
        for line in lines:
            at = at if line.kind == "message" else max(at, line.at)
            timed.append((at, turn, [line]))
    timed.sort(key=lambda each: each[:2])
    groups = [
        (turn, [line for _, _, lines in group for line in lines])
        for turn, group in groupby(timed, key=lambda each: each[1])
    ]
    order = [turn for turn, _ in groups]
    return [
        TurnSegment(turn, lines, turn not in order[:place], turn not in order[place + 1 :])
        for place, (turn, lines) in enumerate(groups)
    ]


def _exchange(closed: ClosedQuestion) -> Iterator[DialogueLine]:
    """Each field that was answered, followed by its own answer."""
    question, key, at = closed.question, f"{closed.asker.id}-{closed.asked.seq}", _closed_at(closed)

    def line(suffix: str, kind: Any, text: str, by: str | None = None) -> DialogueLine:
        return DialogueLine(f"{key}-{suffix}", at, kind, text, by, question)

    match closed.closing:
        case QuestionAnswered(in_chat=True, reply=reply):
            yield line("q", "question", question.text if question.own_text else question.bare_text)
            # A line that was also for the agent stands as the message of its own turn.
            if not (closed.reading and closed.reading.aside):
                yield line("a", "answer", _reply_in_words(question, reply), closed.by)
        case QuestionAnswered(reply=reply, also=also):
            pairs = [(question, reply), *((question.upcoming[n], more) for n, more in also or ())]
            for number, (asked, given) in enumerate(pairs):
                yield line(f"q{number}", "question", asked.bare_text)
                yield line(f"a{number}", "answer", _reply_in_words(asked, given), closed.by)
        case QuestionDeclined(reason=reason):
            yield line("q", "question", question.bare_text)
            text = closed.fate.capitalize() + (f": {reason}" if reason else "")
            yield line("a", "answer", text, closed.by)
        case _:
            yield line("q", "question", question.bare_text)
            verb = "" if closed.fate == "expired" else "was "
            yield line("a", "aside", f"This question {verb}{closed.fate}.")


def _reply_in_words(question: Question, reply: Any) -> str:
    if reply == SKIP:
        return "Skipped"
    if question.kind == "in-doubt":
        return DOUBT_ANSWERS.get(shown(reply), shown(reply))
    for option in question.schema.get("oneOf", ()):
        if option.get("const") == reply and "title" in option:
            return str(option["title"])
    return ", ".join(map(shown, reply)) or "None" if isinstance(reply, list) else shown(reply)
