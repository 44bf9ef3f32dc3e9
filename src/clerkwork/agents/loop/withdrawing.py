"""Call off a pending call of an earlier message."""

from clerkwork.agents.prompt.history import current_history
from clerkwork.agents.prompt.pending import WaitingCall
from clerkwork.errors import CallFailed
from clerkwork.forms.reading.protocol import ReadingRequest
from clerkwork.forms.reading.understanding import LONGEST_LINE
from clerkwork.forms.verdicts import opening, plain_verdict
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event, QuestionDeclined, ReadingMade, ReplyRead, StepFailed
from clerkwork.journal.queries import cancelling, conversations, questions
from clerkwork.journal.queries.tables import descendants, get_run, read_events
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calling.later_messages import WITHDRAWN
from clerkwork.runs.steps.host import StepHost
from clerkwork.runs.steps.questions.reading import ask_reader, reader_of

WITHDRAWAL_STEP = "withdrawal"


def _withdraw(tx: Transaction, call: WaitingCall) -> bool:
    """False if it is past the point at which it could be stopped."""
    stopped = False
    for waiting in call.waiting:
        asked = waiting.log.open_question
        if asked and asked.purpose in ("values", "approval") and questions.step_of(tx, asked.id):
            questions.close(tx, waiting.run, QuestionDeclined(id=asked.id, cause="superseded"))
            stopped = True
    if not stopped and not any(waiting.log.has_begun for waiting in call.waiting):
        # It has just been approved, and looks for this before it begins.
        conversations.mark_withdrawn(tx, call.run, call.step)
        return True
    children = [each.log.child for each in call.waiting if each.run == call.run and each.log.child]
    if stopped or any(waiting.log.is_attempted for waiting in call.waiting):
        return stopped
    for child in children:
        # The mark stops a call that is about to begin, before its run has heard of the cancel.
        conversations.mark_withdrawn(tx, child, conversations.WHOLE_RUN)
        cancelling.request(tx, child, WITHDRAWN, superseded=True)
    return bool(children)


def is_taken_back(log: StepRecord) -> bool:
    """Whether a call ended on words of the person's that give up, and say nothing else."""
    closing = log.latest(QuestionDeclined) if isinstance(log.outcome, StepFailed) else None
    return closing is not None and plain_verdict(str(closing.reason)) == "withdraw"


def calls_off(event: Event) -> bool:
    """Whether the person gives up their request here, whatever else they say."""
    match event:
        case ReplyRead(verdict="withdraw") | QuestionDeclined(cause="withdrawn" | "superseded"):
            return True
        case QuestionDeclined(reason=reason):
            return bool(opening(str(reason), "withdraw"))
    return False


def is_called_off_in(tx: Transaction, run_id: str, steps: list[str]) -> bool:
    """In the inner steps of these calls, or in the runs that those started."""
    prefixes = tuple(f"{step}." for step in steps)
    logs = step_records(read_events(tx, get_run(tx, run_id).number))
    inner = [log for id, log in logs.items() if id.startswith(prefixes)]
    return any(calls_off(event) for log in inner for event in log.events) or any(
        is_called_off_below(tx, log.child) for log in inner if log.child
    )


def is_called_off_below(tx: Transaction, child: str) -> bool:
    """A workflow may catch a withdrawal, and a sub-agent answers one in words."""
    members = [run := get_run(tx, child), *descendants(tx, run)]
    return any(calls_off(event) for each in members for event in read_events(tx, each.number))


async def _pending_calls(run: StepHost) -> list[WaitingCall]:
    return (await run.read(current_history, run.database, run.id)).pending


async def withdraw_named(run: StepHost, name: object) -> str:
    """What the model's own tool does. It may name a call by its id or its function, or not at all."""
    pending = await _pending_calls(run)
    named = [call for call in pending if name in (call.id, call.function)]
    if len(meant := named or (pending if not name or len(pending) == 1 else [])) != 1:
        ids = ", ".join(f"{call.id} ({call.function})" for call in pending)
        problem = f"Give the id of one pending call: {ids}." if ids else "No call is pending."
        raise CallFailed(problem, "UnusableReply")
    if not await run.write(_withdraw, meant[0]):
        raise CallFailed(f"The call of `{meant[0].function}` has begun, and cannot be withdrawn.")
    if any(waiting.log.child for waiting in meant[0].waiting):
        return f"`{meant[0].function}` is withdrawn, and will do no more. What it has done stands."
    return f"The call of `{meant[0].function}` is withdrawn, and will not be made."


class ReadForWithdrawal(Step):
    """A withdrawal stops the calls of the turn before it, or the one call that waits for staff."""

    def __init__(self, message: str) -> None:
        super().__init__(WITHDRAWAL_STEP)
        self._message = message
        self._reading: ReadingMade | None = None

    def advance(self) -> None:
        self.run.launch(self, self._read)

    async def _read(self) -> None:
        run, pending = self.run, await _pending_calls(self.run)
        if plain_verdict(self._message) == "withdraw":
            before = await run.read(conversations.turn_before, run.row)
            meant = [call for call in pending if before and call.run == before.id]
        else:
            waiting = [call for call in pending if call.waits_for_staff]
            meant = waiting if len(waiting) == 1 and await self._reader_hears_one() else []
        withdrawn = [call.function for call in meant if await run.write(_withdraw, call)]
        if self._reading:
            self.record(self._reading)
        self.complete(", ".join(withdrawn) or None)

    async def _reader_hears_one(self) -> bool:
        if not (reader := await reader_of(run := self.run)):
            return False
        line = run.secrets.redact_text(self._message[:LONGEST_LINE])
        request, self._reading = ReadingRequest([line], wants_verdict=True), ReadingMade()
        reading = await ask_reader(run, reader, request, self._reading)
        return reading is not None and reading.verdict == "withdraw"
