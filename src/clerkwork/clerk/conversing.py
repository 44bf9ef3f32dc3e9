"""A caller's share of a conversation: what they may read of it, follow and stop."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clerkwork.errors import NotAllowed, NotFound, UsageError
from clerkwork.forms.question import Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.queries.conversations import find_run, turns_after
from clerkwork.journal.queries.state import Filter, find_rows
from clerkwork.journal.queries.tables import RunRow
from clerkwork.runs.starting import checked_id
from clerkwork.views.conversation import ConversationView, in_order, read_page
from clerkwork.views.conversation_stream import ConversationFollower, Until
from clerkwork.views.stream import Ending, StreamEvent

if TYPE_CHECKING:
    from clerkwork.clerk.service import RunService


async def last_turn(service: "RunService", who: Principal, conversation: str) -> RunRow | None:
    """None if the conversation has not begun. Raises `NotAllowed` unless they may read it."""
    wanted = Filter(conversation=checked_id(conversation, "conversation id"), limit=1)
    for run in await service.clerk.database.read(find_rows, wanted):
        if not await service.may(who, "read", run):
            # The usual refusal would name the run.
            raise NotAllowed(f"{who.id} is not allowed to read the conversation {conversation!r}.")
        return run
    return None


async def _begun(service: "RunService", who: Principal, conversation: str) -> RunRow:
    if (last := await last_turn(service, who, conversation)) is None:
        raise NotFound(f"There is no conversation {conversation!r}. Its first message begins it.")
    return last


async def check_page_cursor(service: "RunService", who: Principal, run_id: str) -> None:
    """Someone else's run looks the same as one that does not exist."""
    run = await service.clerk.database.read(find_run, run_id)
    if run is None or not await service.may(who, "read", run):
        raise UsageError(
            f"{run_id!r:.80} marks no page. Pass the `next` or the `earlier` of the page before."
        )


async def stop(service: "RunService", who: Principal, conversation: str) -> None:
    last = await _begun(service, who, conversation)
    read = service.clerk.database.read
    # The newest goes first, or it would begin as soon as the one before it had stopped.
    for row in reversed(await read(turns_after, conversation, 0, only_unfinished=True)):
        if row.id == last.id or row.status == "running":
            await (await service.run(who, "cancel", row.id)).cancel("The turn was stopped.")


async def view(
    service: "RunService", who: Principal, conversation: str, limit: int, before: str | None
) -> ConversationView:
    last = await _begun(service, who, conversation)
    if before:
        await check_page_cursor(service, who, before)
    page = await service.clerk.database.read(read_page, conversation, limit, before)
    turns = [turn for turn in page.turns if await service.may(who, "read", turn.state)]
    asking = [state for state in page.asking if await service.may(who, "read", state)]
    theirs = [question for state in asking for question in await service.theirs(who, state)]
    # The snapshot is later than the first look.
    latest = turns[-1].state if turns and not before else last
    return ConversationView(
        id=conversation,
        run=latest.id,
        agent=latest.name,
        status=latest.status,
        messages=in_order(turns),
        questions=theirs,
        waits_for_others=len(theirs) < sum(len(state.questions) for state in asking),
        with_staff=await service.clerk.handoffs.get(conversation) is not None,
        cursor=page.cursor,
        earlier=page.earlier,
    )


@dataclass(frozen=True, slots=True)
class _Caller:
    service: "RunService"
    who: Principal

    async def may_read(self, run: RunRow) -> bool:
        return await self.service.may(self.who, "read", run)

    async def may_answer(self, question: Question, run: RunRow) -> bool:
        return await self.service.may_answer(self.who, question, run)

    async def ending_of(self, run: RunRow) -> Ending:
        return (await self.service.clerk.get(run.id)).ending


async def follow(
    service: "RunService", who: Principal, conversation: str, after: str | None, until: Until
) -> AsyncGenerator[StreamEvent, None]:
    await last_turn(service, who, conversation)
    caller = _Caller(service, who)
    follower = ConversationFollower(service.clerk.database, conversation, after, caller)
    async with aclosing(follower.events(until)) as events:
        async for event in events:
            yield event
