"""Call off a pending call of an earlier message, and let a later message go first."""

import asyncio

from clerkwork.agents.prompt.history import current_history
from clerkwork.agents.prompt.pending import PendingCall
from clerkwork.errors import CallFailed, Superseded
from clerkwork.forms.reading.protocol import ReadingRequest
from clerkwork.forms.reading.understanding import LONGEST_LINE
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import QuestionDeclined, ReadingMade
from clerkwork.journal.queries import conversations, questions
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.host import StepHost
from clerkwork.runs.steps.reading import ask_reader, reader_of

WITHDRAWAL_STEP = "withdrawal"
# How long a call waits for a later message's turn that is under way, and how often it looks.
_LONGEST_WAIT, _PAUSE = 120.0, 0.02


def _withdraw(tx: Transaction, call: PendingCall) -> bool:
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
    return stopped


async def _pending_calls(run: StepHost) -> list[PendingCall]:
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
    return f"The call of `{meant[0].function}` is withdrawn, and will not be made."


class ReadForWithdrawal(Step):
    """While one call waits for staff, a message that a reader takes for a withdrawal stops it."""

    def __init__(self, message: str) -> None:
        super().__init__(WITHDRAWAL_STEP)
        self._message = message

    def advance(self) -> None:
        self.run.launch(self, self._read)

    async def _read(self) -> None:
        run, withdrawn = self.run, None
        waiting = [call for call in await _pending_calls(run) if call.waits_for_staff]
        if len(waiting) == 1 and (reader := await reader_of(run)):
            request = ReadingRequest(
                [run.secrets.redact_text(self._message[:LONGEST_LINE])], wants_verdict=True
            )
            reading = await ask_reader(run, reader, request, event := ReadingMade())
            if reading and reading.verdict == "withdraw" and await run.write(_withdraw, waiting[0]):
                withdrawn = waiting[0].function
            self.record(event)
        self.complete(withdrawn)


async def give_way(run: StepHost, step: str) -> None:
    """Raise `Superseded` if the person has said something that this call must not run ahead of."""
    give_up = run.now() + _LONGEST_WAIT
    while (later := await run.read(conversations.later_messages, run.row, step)).under_way:
        if run.now() > give_up:
            break
        await asyncio.sleep(_PAUSE)
    if later.withdrawn:
        raise Superseded("The person withdrew it in a later message.")
    if later.unseen:
        raise Superseded(
            "The person sent another message first. Make it again if they still want it."
        )
