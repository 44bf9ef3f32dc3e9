"""What a line typed into a chat means: a new message, an answer, or a change of subject."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clerkwork.agents.reading.intent import changes_the_subject, gives_up, withdrawal_in
from clerkwork.errors import Conflict
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries.state import RunState
from clerkwork.journal.queries.tables import RunRow, get_run, select_runs
from clerkwork.runs.programs import Target

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.clerk.run import Run


async def say(
    clerk: "Clerk",
    agent: Target | str,
    text: str,
    *,
    conversation: str,
    principal: Principal | None = None,
    by: Principal | None = None,
    **options: Any,
) -> "Run":
    """Take a line that the person typed, and return the run that deals with it.

    It goes to the question that is open for them, if there is one, and else starts a new run with
    `options`. So they can keep talking while a question waits for somebody else. `by` is who
    typed it, if not the `principal`.
    """
    runs = await _take_up(clerk, conversation, principal.id if principal else None)
    for run in runs:
        for question in _theirs(await run.state())[:1]:
            with suppress(Conflict):
                await respond(run, question, text, by=by or principal)
                return run
    return await clerk.start(agent, text, conversation=conversation, principal=principal, **options)


async def respond(
    run: "Run", question: Question, text: str, *, by: Principal | None = None
) -> None:
    """Answer the question, or decline it and so pass the text to the model."""
    if changes_the_subject(question, text):
        await _decline_all(run, question, text, by)
    else:
        await run.answer(question, text, by=by)


async def withdraws(run: "Run", question_id: str, reply: Any, by: Principal | None) -> bool:
    """Decline a question in an agent's work if the reply plainly gives up. True if it did."""
    if not isinstance(reply, str) or not withdrawal_in(reply):
        return False
    for question in _theirs(await run.state()):
        if question.id == question_id and gives_up(question, reply):
            if not await run.clerk.database.read(_has_an_agent, question.run):
                return False
            await _decline_all(run, question, reply, by)
            return True
    return False


async def make_way(clerk: "Clerk", new: RunRow, message: Any) -> None:
    """A new message that plainly gives up declines the questions that are open for its person.

    They get only the words that give up. The rest is the new run's to act on, and to act on once.
    """
    if not (new.conversation and isinstance(message, str) and (words := withdrawal_in(message))):
        return
    if await clerk.database.read(_exists, new.id):
        return
    for run in await _take_up(clerk, new.conversation, new.principal):
        for question in _theirs(await run.state())[:1]:
            with suppress(Conflict):
                await _decline_all(run, question, words, None)


async def _take_up(clerk: "Clerk", conversation: str, principal: str | None) -> "list[Run]":
    rows = await clerk.database.read(_unfinished, conversation, principal)
    runs = [await clerk.get(row.id) for row in rows]
    for run in runs:
        # A worker that takes only its own runs would else leave a new one queued behind these.
        await clerk.drive(run)
    return runs


async def _decline_all(run: "Run", question: Question, reason: str, by: Principal | None) -> None:
    others = [other for other in _theirs(await run.state()) if other.id != question.id]
    await run.decline(question, reason, by=by)
    # The model hears nothing until every call of its reply has ended.
    for other in others:
        with suppress(Conflict):
            await run.decline(other, by=by)


def _exists(tx: Transaction, run_id: str) -> bool:
    return bool(select_runs(tx, "WHERE id = ?", [run_id]))


def _has_an_agent(tx: Transaction, run_id: str) -> bool:
    run = get_run(tx, run_id)
    return any(get_run(tx, id).kind == "agent" for id in [run.id, *run.ancestors])


def _unfinished(tx: Transaction, conversation: str, principal: str | None) -> list[RunRow]:
    query = "WHERE conversation = ? AND ending IS NULL ORDER BY number DESC"
    return [row for row in select_runs(tx, query, [conversation]) if row.principal == principal]


def _theirs(state: RunState) -> list[Question]:
    return [question for question in state.questions if question.audience == PERSON]
