"""The events of all a conversation's turns as one stream, with one cursor."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import ExitStack
from typing import Literal, NamedTuple, Protocol, TypeAlias

from clerkwork.forms.question import Question
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.queries.conversations import turns_after
from clerkwork.journal.queries.lifecycle import new_turn_topic
from clerkwork.journal.queries.state import ENDED, next_work
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.views.conversation import ChatMessage, messages_of
from clerkwork.views.conversation_cursor import ConversationCursor
from clerkwork.views.stream import Ending, RunFollower, StreamEvent

# Stop at what has happened so far, or once no turn has work to do, or never.
Until: TypeAlias = Literal["now", "idle", "forever"]

# A turn that asks nothing and goes on within this many seconds, as after a retry, is not idle.
_SHORT_PAUSE = 10.0
# The kind of message that each of these events may stand for.
_KINDS = {
    "started": "message",
    "closed": "answer",
    "completed": "result",
    "failed": "outcome",
    "cancelled": "outcome",
}


class Viewer(Protocol):
    """Whoever follows the conversation."""

    async def may_read(self, run: RunRow) -> bool: ...

    async def may_answer(self, question: Question, run: RunRow) -> bool: ...

    async def ending_of(self, run: RunRow) -> Ending:
        """What may still know the result of a run that is erased as it ends."""


class _FollowedTurn(NamedTuple):
    run: RunRow
    follower: RunFollower
    subscription: ExitStack


def is_idle(tx: Transaction, conversation: str) -> bool:
    for run in turns_after(tx, conversation, 0, only_unfinished=True):
        due = next_work(tx, run.id)
        if due is not None and due <= (0 if run.status == "waiting" else _SHORT_PAUSE):
            return False
    return True


def _messages(tx: Transaction, run_id: str) -> list[ChatMessage]:
    return messages_of(tx, get_run(tx, run_id))


def _with_texts_joined(events: Iterable[StreamEvent]) -> list[StreamEvent]:
    """Tokens that have piled up go out as one, so a server that falls behind has less to do."""
    joined: list[StreamEvent] = []
    for event in events:
        if event.type == "text" and joined and joined[-1].type == "text":
            event.text = f"{joined.pop().text}{event.text}"
        joined.append(event)
    return joined


class ConversationFollower:
    """One reader's stream. It takes no task of its own, and holds only the unfinished turns."""

    def __init__(
        self, database: Database, conversation: str, after: str | None, viewer: Viewer
    ) -> None:
        self._database = database
        self._conversation = conversation
        self._viewer = viewer
        self._cursor = ConversationCursor.parse(after)
        self._news = asyncio.Event()
        self._turns: dict[int, _FollowedTurn] = {}
        self._may_have_new_turns = True
        # Whether the journal has been read since the last look for a pause.
        self._has_read = False

    async def events(self, until: Until) -> AsyncGenerator[StreamEvent, None]:
        try:
            with self._database.watching(new_turn_topic(self._conversation), self._turn_began):
                await self._rejoin()
                while True:
                    self._news.clear()
                    # Asked first, so that all which led to the pause is then read.
                    is_last = until == "now" or (until == "idle" and await self._has_paused())
                    for run in [*(t.run for t in self._turns.values()), *await self._new_turns()]:
                        if turn := self._turns.get(run.number) or await self._join(run):
                            async for event in self._news_of(turn):
                                yield event
                    if is_last:
                        return
                    if not (until == "idle" and self._has_read):
                        await self._news.wait()
        finally:
            for turn in self._turns.values():
                turn.subscription.close()

    def _turn_began(self) -> None:
        self._may_have_new_turns = True
        self._news.set()

    async def _rejoin(self) -> None:
        """Take up the turns that the cursor is in the middle of, if they are this conversation's."""
        places, self._cursor.turns = self._cursor.turns, {}
        if places:
            for run in await self._database.read(turns_after, self._conversation, min(places) - 1):
                if run.number in places:
                    await self._join(run, places[run.number])

    async def _has_paused(self) -> bool:
        followers = [turn.follower for turn in self._turns.values()]
        changed, self._has_read = self._has_read or self._may_have_new_turns, False
        if not (changed or any(each.is_stale for each in followers)):
            return False
        if paused := await self._database.read(is_idle, self._conversation):
            # Word of another process's last commit may still be on its way.
            self._may_have_new_turns = True
            for follower in followers:
                follower.changed()
        return paused

    async def _new_turns(self) -> list[RunRow]:
        if not self._may_have_new_turns:
            return []
        self._may_have_new_turns = False
        return await self._database.read(turns_after, self._conversation, self._cursor.newest)

    async def _join(self, run: RunRow, place: str = "0") -> _FollowedTurn | None:
        self._cursor.newest = max(self._cursor.newest, run.number)
        if not await self._viewer.may_read(run):
            return None
        ending = await self._viewer.ending_of(run) if run.transient else None
        follower = RunFollower(self._database, place, ending, self._news)
        await follower.prepare(run)
        turn = self._turns[run.number] = _FollowedTurn(run, follower, ExitStack())
        turn.subscription.enter_context(follower.following(run))
        self._cursor.turns[run.number] = place
        return turn

    async def _news_of(self, turn: _FollowedTurn) -> AsyncGenerator[StreamEvent, None]:
        run, follower, places = turn.run, turn.follower, self._cursor.turns
        has_more, has_ended = True, False
        while has_more:
            self._has_read |= follower.is_stale
            for event in _with_texts_joined(await follower.next_page(run.id)):
                places[run.number] = event.cursor
                if event.type != "text":
                    await self._complete(event, run)
                    if event.type in ENDED:
                        del places[run.number]
                event.run, event.cursor = run.id, str(self._cursor)
                yield event
                # A call that outlived a stop is stored after it, and the ending's text covers that.
                if has_ended := event.type in ENDED:
                    break
            has_more = follower.is_stale and not (follower.over or has_ended)
        if follower.over or has_ended:
            places.pop(run.number, None)
            self._turns.pop(run.number).subscription.close()

    async def _complete(self, event: StreamEvent, run: RunRow) -> None:
        """Add the message that an event stands for, and hide a question that is not the viewer's."""
        if event.question and not await self._viewer.may_answer(event.question, run):
            event.type, event.question, event.text = "waiting", None, None
        elif event.type == "reply":
            event.message = f"{run.id}-{event.cursor.partition('.')[0]}"
            event.role = event.role or "agent"
        elif kind := _KINDS.get(event.type):
            said = await self._database.read(_messages, run.id)
            if found := [m for m in said if (m.kind, m.question) == (kind, event.id)]:
                event.message, event.role = found[0].id, found[0].role
                event.text = "\n".join(message.text for message in found)
