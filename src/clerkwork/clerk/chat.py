"""What a line typed into a chat means: a new message, an answer, or a change of subject."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clerkwork.agents.intent import changes_the_subject
from clerkwork.clerk.run import Run
from clerkwork.errors import Conflict
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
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
    for run in await clerk.runs(conversation=conversation, status="waiting"):
        theirs = [question for question in run.questions if question.audience == PERSON]
        if theirs and run.summary.principal == (principal and principal.id):
            with suppress(Conflict):
                await respond(run, theirs[0], text, by=by or principal)
                await clerk.drive(run)
                return run
    return await clerk.start(agent, text, conversation=conversation, principal=principal, **terms)


async def respond(run: Run, question: Question, text: str, *, by: Principal | None = None) -> bool:
    """Answer the question, or decline it and pass the text to the model. True if it answered."""
    if changes_the_subject(question, text):
        await run.decline(question, text, by=by)
        return False
    await run.answer(question, text, by=by)
    return True
