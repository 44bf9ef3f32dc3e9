"""What a line typed into a chat means: a new message, an answer, or a change of subject."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clerkwork.agents.intent import changes_the_subject
from clerkwork.clerk.run import Run
from clerkwork.errors import Conflict
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.state import RunState
from clerkwork.journal.tables import RunRow, select_runs
from clerkwork.runs.programs import Target

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk


async def say(
    clerk: "Clerk",
    agent: Target | str,
    text: str,
    *,
    conversation: str,
    principal: Principal | None = None,
    by: Principal | None = None,
    **terms: Any,
) -> Run:
    """Take a line that the person typed, and return the run that deals with it.

    It goes to the question that is open for them, if there is one, and else starts a new run with
    `terms`. So they can keep talking while a question waits for somebody else. `by` is who
    typed it, if not the `principal`.
    """
    rows = await clerk.database.read(_unfinished, conversation, principal.id if principal else None)
    runs = [await clerk.get(row.id) for row in rows]
    for run in runs:
        # A worker that takes only its own runs would else leave a new one queued behind these.
        await clerk.drive(run)
    for run in runs:
        for question in _theirs(await run.state())[:1]:
            with suppress(Conflict):
                await respond(run, question, text, by=by or principal)
                return run
    return await clerk.start(agent, text, conversation=conversation, principal=principal, **terms)


async def respond(run: Run, question: Question, text: str, *, by: Principal | None = None) -> bool:
    """Answer the question, or decline it and pass the text to the model. True if it answered."""
    if not changes_the_subject(question, text):
        await run.answer(question, text, by=by)
        return True
    others = [other for other in _theirs(await run.state()) if other.id != question.id]
    await run.decline(question, text, by=by)
    # The model hears nothing until every call of its reply has ended.
    for other in others:
        with suppress(Conflict):
            await run.decline(other, by=by)
    return False


def _unfinished(tx: Transaction, conversation: str, principal: str | None) -> list[RunRow]:
    query = "WHERE conversation = ? AND ending IS NULL ORDER BY number DESC"
    return [row for row in select_runs(tx, query, [conversation]) if row.principal == principal]


def _theirs(state: RunState) -> list[Question]:
    return [question for question in state.questions if question.audience == PERSON]
