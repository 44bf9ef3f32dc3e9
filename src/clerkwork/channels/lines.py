"""Give a stored message to its conversation: as an answer if it can be one, or else as a new turn."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clerkwork.channels.planning import notice
from clerkwork.channels.protocol import Channel, Incoming
from clerkwork.channels.withholding import harmless_part, secret_asked
from clerkwork.channels.wording import takes_typed_reply
from clerkwork.clerk import intake
from clerkwork.clerk.service import RunService
from clerkwork.errors import Conflict, NotAllowed, UsageError
from clerkwork.forms.question import PERSON, Question
from clerkwork.forms.reading.understanding import gives_up
from clerkwork.forms.verdicts import plain_verdict
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries, news
from clerkwork.journal.outbox.deliveries import Delivery
from clerkwork.journal.queries import conversations
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.tables import RunRow, get_run


class _NotUsed(Exception):
    """The sender is told why, with the message of this code, and given any question's link again."""

    def __init__(self, code: str, question: Question | None = None) -> None:
        self.code = code
        self.question = question


class StoredLine:
    def __init__(
        self, service: RunService, channel: Channel, delivery: Delivery, stored: dict[str, Any]
    ) -> None:
        self._service = service
        self._channel = channel
        self._delivery = delivery
        self._database = service.clerk.database
        self._conversation = str(delivery.conversation)
        self._message = Incoming(**stored["message"])
        self._who = (Operator if stored["is_operator"] else Principal)(**stored["who"])
        self._senders: list[str] = stored["senders"]
        self._is_withheld: bool = stored["is_withheld"]

    async def take(self) -> None:
        try:
            run = await self._database.read(self._taken_by) or await self._hand_over()
        except _NotUsed as refusal:
            return await self._database.write(self._refuse, refusal)
        except UsageError as error:
            logging.getLogger("clerkwork").warning(
                "The channel `%s` could not use a message. %s", self._channel.name, error
            )
            code = "not_allowed" if isinstance(error, NotAllowed) else "not_taken"
            return await self._database.write(self._refuse, _NotUsed(code))
        subject = await intake.reason(self._service.clerk, run, self._message.subject)
        return await self._database.write(self._keep_place, run.id, subject)

    def _taken_by(self, tx: Transaction) -> RunRow | None:
        """The run that has this line already, if an earlier attempt was cut off."""
        taken = conversations.taken_line(tx, self._conversation, self._delivery.id)
        return conversations.find_run(tx, taken.root if taken else self._delivery.id)

    async def _hand_over(self) -> RunRow:
        given_up = await self._database.read(self._secret_given_up)
        text, service = self._message.text, self._service
        if not self._message.is_readable:
            raise _NotUsed("unreadable")
        if not text.strip():
            raise _NotUsed("no_text")
        shown = given_up or await self._database.read(self._answerable)
        agent = await self._agent()
        options: dict[str, Any] = {"conversation": self._conversation, "id": self._delivery.id}
        with suppress(Conflict):
            run = await service.say(self._who, agent, text, shown=shown, **options)
            return await self._database.read(get_run, run.id)
        # It crossed with a question, so it is no answer to that.
        if taken := await self._database.read(self._taken_by):
            return taken
        run = await service.start(self._who, agent, text, **options)
        return await self._database.read(get_run, run.id)

    async def _agent(self) -> str:
        if self._channel.agent:
            return self._channel.agent
        if self._channel.agent is None and (agents := await self._service.agents(self._who)):
            return agents[0].name
        raise _NotUsed("not_allowed")

    def _secret_given_up(self, tx: Transaction) -> list[str]:
        """Refuse a line that may be a secret. One that gives it up moves to that conversation."""
        if (asked := secret_asked(tx, self._senders, self._conversation)) is None:
            if self._is_withheld:
                raise _NotUsed("may_be_secret")
            return []
        run, question = asked
        is_theirs = run.principal == self._who.id
        if kept := harmless_part(self._message, question):
            self._message = kept
            if is_theirs and gives_up(question, kept.text, in_chat=True):
                self._conversation = str(run.conversation)
                return [question.id]
            if run.conversation != self._conversation:
                return []
        raise _NotUsed("use_link", question) if is_theirs else _NotUsed("may_be_secret")

    def _answerable(self, tx: Transaction) -> list[str]:
        """The ids of the open questions that this line may answer."""
        channel, message = self._channel, self._message
        if any(
            self._is_anothers(deliveries.find(tx, channel.name, id)) for id in message.seen or ()
        ):
            raise _NotUsed("use_its_link")
        shown = []
        for run in conversations.turns_after(tx, self._conversation, 0, only_unfinished=True):
            sent = deliveries.about_run(tx, channel.name, run.id)
            seen = {each.data.get("question") for each in sent if self._could_see(each)}
            for question in open_questions(tx, run):
                is_theirs = question.audience == PERSON and question.id in seen
                if is_theirs and (takes_typed_reply(channel, question) or self._declines(question)):
                    shown.append(question.id)
        return shown

    def _is_anothers(self, sent: Delivery | None) -> bool:
        """Whether a link went out from another conversation. A reply to it may hold a secret."""
        if sent is None or sent.lane == f"out {self._conversation}":
            return False
        return "address" in sent.data or (sent.kind == "question" and not sent.data["is_typed"])

    def _could_see(self, sent: Delivery) -> bool:
        message = self._message
        if sent.kind != "question" or sent.data["part"] != sent.data["parts"] - 1:
            return False
        if message.seen is not None:
            return sent.id in message.seen
        return sent.sent is not None and sent.sent <= (message.written or 0)

    def _declines(self, question: Question) -> bool:
        """A question that is answered by link can still be turned down in words."""
        if question.secret or (verdict := plain_verdict(self._message.text)) == "yes":
            raise _NotUsed("use_link", question)
        return verdict is not None

    def _refuse(self, tx: Transaction, refusal: _NotUsed) -> None:
        """The line's text goes, since it may be a secret."""
        line, route = self._delivery, {"place": self._message.place}
        notice(tx, line.channel, line.id, refusal.code, route, line, refusal.question)
        deliveries.finish(tx, replace(line, sealed=None))

    def _keep_place(self, tx: Transaction, run_id: str, subject: str) -> None:
        """From here on the run has the text, and only the place for replies is kept with it."""
        line, run = self._delivery, get_run(tx, run_id, lock=True)
        route = {"place": self._message.place, "subject": subject}
        sealed = None if run.erased else deliveries.seal(tx, route)
        deliveries.finish(tx, replace(line, run=run.id, sealed=sealed))
        news.note_for(tx, line.channel, [run])
        if self._message.has_files and not run.erased:
            notice(tx, line.channel, line.id, "no_files", route, line)
