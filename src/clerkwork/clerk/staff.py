"""A caller's share of the conversations that were handed to staff."""

from typing import TYPE_CHECKING, NamedTuple

from clerkwork.clerk.access import Action, acting_for, refusal
from clerkwork.clerk.handoffs import is_for
from clerkwork.clerk.run import Run
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import conversations, holders
from clerkwork.journal.queries.holders import Handoff
from clerkwork.journal.queries.tables import RunRow
from clerkwork.views.conversation import messages_of

if TYPE_CHECKING:
    from clerkwork.clerk.service import RunService


class HeldConversation(NamedTuple):
    handoff: Handoff
    latest: RunRow
    # The person's last message, if no reply of the staff's has followed it.
    unanswered: str | None

    def to_json(self) -> dict[str, object]:
        handoff = self.handoff
        return {
            "id": handoff.conversation,
            "role": handoff.role,
            "run": handoff.run,
            "since": handoff.since,
            "taken_by": handoff.taken_by,
            "agent": self.latest.name,
            "principal": self.latest.principal,
            "unanswered": self.unanswered,
        }


def _described(tx: Transaction, handoff: Handoff | None) -> HeldConversation | None:
    if not handoff or not (latest := conversations.last_turn(tx, handoff.conversation)):
        return None
    lines = [message.text for message in messages_of(tx, latest) if message.role == "person"]
    return HeldConversation(handoff, latest, lines[-1] if lines else None)


def _held(tx: Transaction, conversation: str) -> HeldConversation | None:
    return _described(tx, holders.handoff_of(tx, conversation))


class StaffService:
    """The action `attend` covers reading, replying and handing back, while their role has it."""

    def __init__(self, service: "RunService") -> None:
        self._service = service
        self._clerk = service.clerk

    async def _may_attend(self, who: Principal, held: HeldConversation) -> bool:
        handoff, run = held.handoff, held.latest
        action = Action("attend", run.name, run.kind, handoff.run, run.principal, role=handoff.role)
        return is_for(handoff, who, run.principal) and await self._service.allows(who, action)

    async def holding(self, who: Principal, conversation: str | None) -> HeldConversation | None:
        """The conversation, if it is with staff and they are among those."""
        could_be_staff = who.roles or isinstance(who, Operator)
        if not (could_be_staff and isinstance(conversation, str) and conversation.isprintable()):
            return None
        held = await self._clerk.database.read(_held, conversation)
        return held if held and await self._may_attend(who, held) else None

    async def is_answering(self, who: Principal, conversation: str) -> bool:
        """Whether a line of theirs is the staff's. In an operator's own chat it is the person's."""
        held, person = await self.holding(who, conversation), acting_for(who)
        return held is not None and held.latest.principal != (person and person.id)

    async def inbox(
        self, who: Principal, limit: int, after: int = 0
    ) -> tuple[list[HeldConversation], int | None]:
        """A page of the conversations that wait for them, oldest first, and the next cursor."""
        roles = None if isinstance(who, Operator) else who.roles

        def read(tx: Transaction) -> list[tuple[int, HeldConversation | None]]:
            found = holders.with_staff(tx, roles, limit + 1, after)
            return [(cursor, _described(tx, handoff)) for cursor, handoff in found]

        found = [] if roles == () else await self._clerk.database.read(read)
        page = [held for _, held in found[:limit] if held and await self._may_attend(who, held)]
        return page, found[limit - 1][0] if len(found) > limit else None

    async def _require(self, who: Principal, conversation: str) -> None:
        """Staff who come too late are left for the library to tell so. It knows a repeat, too."""
        if await self.holding(who, conversation):
            return
        could_be_late = who.roles or isinstance(who, Operator)
        if not could_be_late or await self._clerk.handoffs.get(conversation):
            raise refusal(who, Action("attend"))

    async def reply(
        self,
        who: Principal,
        conversation: str,
        text: str,
        *,
        id: str | None = None,
        take_over: bool = False,
    ) -> Run:
        await self._require(who, conversation)
        reply = self._clerk.handoffs.reply
        return await reply(conversation, text, by=who, id=id, take_over=take_over)

    async def hand_back(
        self,
        who: Principal,
        conversation: str,
        note: str = "",
        *,
        id: str | None = None,
        take_over: bool = False,
    ) -> Run:
        await self._require(who, conversation)
        hand_back = self._clerk.handoffs.hand_back
        return await hand_back(conversation, note, by=who, id=id, take_over=take_over)
