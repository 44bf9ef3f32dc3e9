"""What a model is told of an earlier message's call that has not ended."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from clerkwork.agents.programs.rounds import PROGRAM_STEP
from clerkwork.forms.question import PERSON
from clerkwork.forms.reading.pointing import same_value
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import QuestionAnswered, QuestionAsked
from clerkwork.journal.queries.tables import LAST_SEQ, get_run, read_events
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.secrets.wrap import MASK, masked

WITHDRAW_CALL = "withdraw_call"


class WaitingStep(NamedTuple):
    run: str
    log: StepRecord


class WaitingCall(NamedTuple):
    run: str
    step: str
    function: str
    # The id that the model gave the call.
    id: str
    # Its own step and those under it that have not ended, in this run and in child runs.
    waiting: list[WaitingStep]

    @property
    def questions(self) -> list[QuestionAsked]:
        return [asked for each in self.waiting if (asked := each.log.open_question)]

    @property
    def waits_for_staff(self) -> bool:
        return any(
            asked.question.audience != PERSON and asked.purpose in ("values", "approval")
            for asked in self.questions
        )

    def function_calls(self) -> Iterator["WaitingCall"]:
        """Itself or, if it is a program, the calls that the program waits for."""
        if not self.waiting or self.waiting[0].log.kind != PROGRAM_STEP:
            yield self
            return
        for each in self.waiting[1:]:
            if each.run == self.run:
                yield WaitingCall(self.run, each.log.id, each.log.name, self.id, [each])

    def has_values(self, values: dict[str, Any]) -> bool:
        """Whether these are the values that it began with, or some of those that it has now."""
        own = self.waiting[0].log if self.waiting else StepRecord()
        if not own or masked(own.arguments) == values:
            return bool(own)
        now = masked(own.values or {})
        return bool(values) and all(same_value(v, now.get(key)) for key, v in values.items())


def waiting_under(
    tx: Transaction, run_id: str, steps: list[StepRecord], read_to: dict[str, int]
) -> Iterator[WaitingStep]:
    """`read_to` says how far to read each child run. It is filled in where it does not say."""
    for log in steps:
        if log.outcome and log.kind != "start":
            continue
        yield WaitingStep(run_id, log)
        if log.child and (not (child := get_run(tx, log.child)).ending or child.id in read_to):
            recorded = read_events(tx, child.number, until=read_to.get(child.id, LAST_SEQ))
            read_to.setdefault(child.id, recorded[-1].seq)
            yield from waiting_under(tx, child.id, list(step_records(recorded).values()), read_to)


# Recorded prompts are rebuilt with these words, so they are part of the stored format.
def pending_text(call: WaitingCall) -> str:
    waits = [_waiting_for(each.log) for each in call.waiting if each.log.open_question]
    return " ".join(
        [
            "This call is still pending.",
            *(waits or ["It is under way."]),
            f"Do not make it again. If the person no longer wants it, or wants it otherwise, call "
            f"{WITHDRAW_CALL} first.",
        ]
    )


def _waiting_for(log: StepRecord) -> str:
    asked = log.all(QuestionAsked)[-1]
    question = asked.question
    if question.audience != PERSON:
        return f"It waits for {'an approval by' if question.kind == 'approve' else 'an answer from'} staff."
    values: Any = asked.values or (asked.form or {}).get("values") or {}
    known = {key: value for key, value in values.items() if value != MASK} if values != MASK else {}
    lines = [event.reply for event in log.all(QuestionAnswered) if event.reply != MASK]
    return " ".join(
        [
            f"The person has been asked, and can still answer: {dumps(question.text)}",
            *([f"The values so far: {dumps(known)}"] if known else []),
            *([f"Their replies so far: {dumps(lines)}"] if lines else []),
        ]
    )
