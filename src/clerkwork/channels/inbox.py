"""What a channel hands its verified messages to. Each method returns once the journal has it."""

from dataclasses import asdict, replace
from typing import Any

from clerkwork.channels.planning import id_from, notice
from clerkwork.channels.protocol import Channel, Incoming
from clerkwork.channels.withholding import harmless_part, secret_asked
from clerkwork.clerk.run import Run
from clerkwork.clerk.service import RunService
from clerkwork.contracts.values import jsonable
from clerkwork.errors import Conflict, NotAllowed, NotFound
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries, news
from clerkwork.journal.outbox.deliveries import Delivery
from clerkwork.journal.privacy import keys
from clerkwork.views.dialogue import closed_questions

_DAY = 86400.0


class Inbox:
    def __init__(self, service: RunService, channel: Channel) -> None:
        self._service = service
        self._channel = channel
        self._database = service.clerk.database

    async def message(self, message: Incoming) -> bool:
        """Store a message for the agent. False if its sender is over the channel's `per_day`."""
        who = await self._channel.identify(message.sender) if message.verified else None
        return await self._database.write(self._store, message, who)

    def _store(self, tx: Transaction, message: Incoming, who: Principal | None) -> bool:
        channel = self._channel

        def digest(*values: str) -> str:
            return keys.digest(tx, [channel.name, message.sender, message.verified, *values])[:32]

        # Each sender in a thread has a conversation of their own.
        conversation = "c-" + digest("thread", message.thread, who.id if who else "")
        id, sender = "m-" + digest("message", message.id), digest()
        tx.lock(lane := news.lane_in(conversation))
        if deliveries.find(tx, channel.name, id):
            return True
        if channel.per_day and deliveries.lines_since(tx, sender, tx.now - _DAY) >= channel.per_day:
            route = {"place": message.place}
            notice(tx, channel.name, f"{sender} {tx.now // _DAY}", "too_many", route)
            return False
        # Nothing of a guest's, such as a memory, outlasts their thread.
        who = who or Principal(f"guest:{conversation}")
        # A guest may be the verified sender. The reverse would let a forger silence that sender.
        senders = [sender, keys.digest(tx, [channel.name, message.sender, True])[:32]]
        asked = secret_asked(tx, senders, conversation)
        kept = harmless_part(message, asked[1]) if asked else message
        message = kept or replace(message, text="", subject="")
        stored = {
            "senders": senders,
            "is_withheld": kept is None,
            "message": asdict(replace(message, written=message.written or tx.now)),
            "who": jsonable(who),
            "is_operator": isinstance(who, Operator),
        }
        line = Delivery(channel.name, id, "line", lane, None, conversation, sender=sender)
        deliveries.add(tx, replace(line, sealed=deliveries.seal(tx, stored), principal=who.id))
        return True

    async def click(self, id: str, sender: str, value: str, place: dict[str, Any]) -> None:
        """Answer with a `Button.value`. If that is refused, the sender is told so at `place`."""
        who = await self._channel.identify(sender)
        run_id, question_id, reply = value.split(" ", 2)
        # The same person's second click on one button is the same reply.
        reply_id = id_from(who.id, value)
        try:
            run, _ = await self._service.to_answer(who, run_id, question_id)
            return await run.answer(question_id, reply, by=who, id=reply_id)
        except NotAllowed:
            code = "not_yours"
        except NotFound:
            code = "no_longer_open"
        except Conflict:
            closed = await self._database.read(closed_questions, run_id)
            if any(each.reply_id == reply_id for each in closed):
                return None
            code = "no_longer_open"
        key = id_from(sender, id)
        await self._database.write(notice, self._channel.name, key, code, {"place": place})
        return None

    @property
    def _caller(self) -> Operator:
        return Operator(f"channel:{self._channel.name}")

    async def start(self, id: str, target: str, arguments: Any, run: str | None = None) -> Run:
        """Start a run with the id `run`, or one made from `id`, as the operator `channel:NAME`."""
        run = run or "r-" + id_from(self._channel.name, id)
        return await self._service.start(self._caller, target, arguments, id=run)

    async def send(self, id: str, run: str, topic: str, value: Any) -> None:
        """Send to a run's `receive`, as the operator `channel:NAME`."""
        found = await self._service.run(self._caller, "send", run)
        await found.send(topic, value, id=id_from(self._channel.name, id))
