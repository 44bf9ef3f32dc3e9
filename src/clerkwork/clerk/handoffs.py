"""What staff do with a conversation that was handed to them: find it, reply, and hand it back."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from clerkwork.clerk import intake
from clerkwork.errors import Conflict, NotAllowed, NotFound, UsageError
from clerkwork.forms.wording.messages import say
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import encode
from clerkwork.journal.events import RunCompleted, RunStarted, StaffWrote
from clerkwork.journal.queries import conversations, holders, lifecycle
from clerkwork.journal.queries.holders import Handoff
from clerkwork.journal.queries.tables import RunRow, get_run, read_events
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.starting import check_size, checked_id, derived_id, fresh_id, row_for

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.clerk.run import Run


def is_for(handoff: Handoff, who: Principal, owner: str | None) -> bool:
    """Nobody is the staff of their own conversation."""
    return isinstance(who, Operator) or (handoff.role in who.roles and who.id != owner)


class Handoffs:
    """`by` is the member of staff. Without it, the caller is the operator."""

    def __init__(self, clerk: "Clerk") -> None:
        self._clerk = clerk

    async def waiting(self, role: str | None = None, *, limit: int = 1000) -> list[Handoff]:
        """The conversations that staff have, oldest first."""
        roles = None if role is None else [role]
        found = await self._clerk.database.read(holders.with_staff, roles, limit)
        return [handoff for _, handoff in found if role in (None, handoff.role)]

    async def get(self, conversation: str) -> Handoff | None:
        """None unless staff have the conversation."""
        conversation = checked_id(conversation, "conversation id")
        return await self._clerk.database.read(holders.handoff_of, conversation)

    async def reply(
        self,
        conversation: str,
        text: str,
        *,
        by: Principal | None = None,
        id: str | None = None,
        take_over: bool = False,
    ) -> "Run":
        """Write to the person. A reply that is sent again with the same `id` counts once.

        Once a colleague has replied, this raises `Conflict` unless you `take_over`.
        """
        if not isinstance(text, str) or not text.strip():
            raise UsageError("Type a reply first.")
        return await self._write(conversation, StaffWrote(text=text), by, id, take_over)

    async def hand_back(
        self,
        conversation: str,
        note: str = "",
        *,
        by: Principal | None = None,
        id: str | None = None,
        take_over: bool = False,
    ) -> "Run":
        """Let the agent answer the next message. `note` is for its model, and not for the person."""
        if not isinstance(note, str):
            raise UsageError(f"The note for the agent is a text, not {note!r:.80}.")
        event = StaffWrote(note=note.strip(), hands_back=True)
        return await self._write(conversation, event, by, id, take_over)

    async def _write(
        self,
        conversation: str,
        event: StaffWrote,
        by: Principal | None,
        id: str | None,
        take_over: bool,
    ) -> "Run":
        clerk, who = self._clerk, by or Operator()
        if not isinstance(who, Principal):
            raise UsageError(
                "`by` is a `cw.Principal`, such as `cw.Principal('ana', ['support'])`."
            )
        check_size([event.text, event.note])
        last = await clerk.database.read(_last_turn, checked_id(conversation, "conversation id"))
        event.by = who.id
        event.text = await intake.reason(clerk, last, event.text)
        event.note = await intake.reason(clerk, last, event.note)
        run_id = _run_id(conversation, who, id) if id else fresh_id(clerk.database.clock())

        def write(tx: Transaction) -> None:
            tx.lock(f"conversation:{conversation}")
            if conversations.find_run(tx, run_id):
                return
            handoff = _taken(tx, conversation, who, take_over)
            if event.hands_back:
                holders.hand_back(tx, conversation)
                event.text = self._farewell(tx, handoff)
            else:
                holders.update(tx, handoff)
            _add_turn(tx, run_id, _last_turn(tx, conversation), event)

        await clerk.database.write(write)
        return await clerk.get(run_id)

    def _farewell(self, tx: Transaction, handoff: Handoff) -> str:
        history = RunHistory(read_events(tx, get_run(tx, handoff.run).number))
        return say("chat.handed_back", history.locale(self._clerk.locale))


def _run_id(conversation: str, who: Principal, id: str) -> str:
    return derived_id(conversation, checked_id(id, "reply's id"), who.id)


def _last_turn(tx: Transaction, conversation: str) -> RunRow:
    if (run := conversations.last_turn(tx, conversation)) is None:
        raise NotFound(f"There is no conversation {conversation!r}.")
    return run


def _taken(tx: Transaction, conversation: str, who: Principal, take_over: bool) -> Handoff:
    if (handoff := holders.handoff_of(tx, conversation)) is None:
        raise Conflict(
            f"The agent has the conversation {conversation!r}, not staff, so nothing was sent."
        )
    if not is_for(handoff, who, get_run(tx, handoff.run).principal):
        raise NotAllowed(
            f"The conversation {conversation!r} is for someone with the role {handoff.role!r}, "
            "other than its own person."
        )
    if handoff.taken_by not in (None, who.id) and not take_over:
        raise Conflict(
            f"{handoff.taken_by} is dealing with this conversation, so nothing was sent. "
            "Read what they wrote, and take it over if you still want to."
        )
    return replace(handoff, taken_by=who.id)


def _add_turn(tx: Transaction, run_id: str, last: RunRow, event: StaffWrote) -> None:
    """It is a run like any turn, so it is ordered, shown and erased as they are. No worker takes it."""
    started = RunStarted(
        at=tx.now,
        name=last.name,
        kind="agent",
        seed=os.urandom(12).hex(),
        principal={"id": last.principal} if last.principal else None,
        conversation=last.conversation,
    )
    entries = [
        encode(each, tx.now, tx.sealer) for each in (started, event, RunCompleted(result=""))
    ]
    (row,) = lifecycle.create_all(
        tx, [lifecycle.NewRun(row_for(started, run_id, 0), started, entries)]
    )
    if isinstance(row, Exception):
        raise row
    lifecycle.end_all(tx, [(row, len(entries), entries[-1])])
