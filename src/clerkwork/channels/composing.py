"""Word a queued delivery from the journal as it is now, so that the queue holds nobody's words."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, cast

from clerkwork.channels import wording
from clerkwork.channels.planning import follow_up_address, person_of
from clerkwork.channels.protocol import Channel, Outgoing
from clerkwork.channels.wording import phrase
from clerkwork.clerk.links import answer_link
from clerkwork.clerk.service import RunService
from clerkwork.forms.question import OPERATOR, PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.outbox.deliveries import Delivery
from clerkwork.journal.queries.state import RunState, read_state
from clerkwork.journal.queries.tables import RunRow, get_run, read_start
from clerkwork.views.conversation import messages_of
from clerkwork.views.dialogue import closed_questions

LINK_LIFE = timedelta(days=30)


class NoLongerOpen(Exception):
    """The question has closed since it was queued."""


class Composer:
    def __init__(self, service: RunService, channel: Channel, url: str) -> None:
        self._service = service
        self._channel = channel
        self._url = url
        self._database = service.clerk.database

    async def compose(self, delivery: Delivery) -> Outgoing | None:
        """None if there is nothing left to say, or nobody to say it to."""
        message, person = await self._database.read(self._draft, delivery)
        if message is None or message.run is None:
            return message
        if person and not await self._service.may(person, "read", message.run):
            return None
        if message.question and message.kind != "closed":
            return await self._with_way_to_answer(message, message.run, message.question, delivery)
        return message

    def _draft(
        self, tx: Transaction, delivery: Delivery
    ) -> tuple[Outgoing | None, Principal | None]:
        """Also gives the run's own person, if the message is for them."""
        data = delivery.data
        message = Outgoing(delivery.id, cast(Any, delivery.kind), "")
        if delivery.run is None:
            route = deliveries.unseal(tx, delivery)
            return replace(message, text=phrase(data["code"]), **route), None
        run = get_run(tx, delivery.run)
        message = replace(message, run=read_state(tx, run.id))
        if delivery.kind == "closed":
            return self._closed(tx, run, message, data), None
        if "address" in data:
            message = replace(message, place={"address": data["address"]})
            return self._worded(tx, run, message, data), None
        if run.erased or not (route := self._route(tx, run, delivery)):
            return None, None
        started = read_start(tx, run)
        language = started.language or started.guessed_language or "en"
        message = replace(message, language=language, **route)
        return self._worded(tx, run, message, data), person_of(tx, run)

    def _route(self, tx: Transaction, run: RunRow, delivery: Delivery) -> Any:
        if "follow_up" in delivery.data:
            address = follow_up_address(tx, self._channel, run)
            return address and {"place": {"address": address}}
        line = deliveries.last_line(tx, delivery.channel, run.conversation)
        earlier = deliveries.unseal(tx, line) if line else {}
        return earlier | (deliveries.unseal(tx, delivery) or {})

    def _worded(
        self, tx: Transaction, run: RunRow, message: Outgoing, data: dict[str, Any]
    ) -> Outgoing | None:
        if message.kind == "ending":
            return message
        asked = message.run.questions if message.run else []
        question = next((each for each in asked if each.id == data.get("question")), None)
        if message.kind == "notice":
            text = phrase(data["code"], message.language)
            link = f"{self._url}/chat/{run.conversation}" if "address" in data else None
            return replace(message, text=text, question=question, link=link)
        if message.kind == "message":
            said = (m.text for m in messages_of(tx, run) if m.id == data["message"])
            text = self._part(next(said, ""), data)
            return replace(message, text=text) if text.strip() else None
        if question is None:
            raise NoLongerOpen
        text = wording.question_text(question, data["reminders"], is_typed=data["is_typed"])
        message = replace(message, question=question, language=question.language)
        return replace(message, text=self._part(text, data))

    def _part(self, text: str, data: dict[str, Any]) -> str:
        return "".join(wording.parts_of(self._channel, text)[data["part"] : data["part"] + 1])

    def _closed(
        self, tx: Transaction, run: RunRow, message: Outgoing, data: dict[str, Any]
    ) -> Outgoing:
        for closed in closed_questions(tx, run.id):
            if (question := closed.question).id == data["question"]:
                asked = wording.question_text(question, data["reminders"], is_typed=False)
                text = f"{self._part(asked, data)}\n\n{wording.outcome_text(closed)}"
                return replace(
                    message, text=text, question=question, outcome=closed.fate, by=closed.by
                )
        # The run has been erased, or the question has been put again.
        question = Question("confirm", "", id=data["question"], run=run.id)
        return replace(message, text=f"{phrase('closed')}.", question=question, outcome="closed")

    async def _with_way_to_answer(
        self, message: Outgoing, run: RunState, question: Question, delivery: Delivery
    ) -> Outgoing:
        channel, data = self._channel, delivery.data
        if message.kind == "question":
            if data["part"] != data["parts"] - 1:
                return message
            is_whole = await self._database.read(_is_shown_in_full, delivery)
            buttons = wording.buttons_for(question) if channel.has_buttons and is_whole else []
            if buttons or data["is_typed"]:
                return replace(message, buttons=buttons)
        address = data.get("address")
        if address and not await self._may_hold_link(address, run, question):
            return replace(message, link=f"{self._url}/inbox/{run.id}")
        role = None if question.audience == PERSON else question.audience.removeprefix(ROLE_PREFIX)
        link = await answer_link(
            await self._service.clerk.get(run.id),
            self._url,
            expires_in=LINK_LIFE,
            role=role,
            name=address or channel.name,
        )
        return replace(message, link=link, link_is_private=True)

    async def _may_hold_link(self, address: str, run: RunState, question: Question) -> bool:
        """A role's link asks for no sign-in, so it goes to no shared room, nor to the run's person.

        The link of a person who talks in a channel goes to them alone, whatever the question,
        since it would also answer a later one for a secret.
        """
        if question.audience == PERSON:
            return not await self._database.read(deliveries.began_in_a_channel, run.id)
        if self._channel.has_buttons or question.audience == OPERATOR:
            return False
        return (await self._channel.identify(address)).id != run.principal


def _is_shown_in_full(tx: Transaction, last_part: Delivery) -> bool:
    """Nobody approves with a click what was cut off, or lost on its way."""
    earlier = (deliveries.find(tx, last_part.channel, id) for id in last_part.data["after"])
    return last_part.data["parts"] < wording.MOST_PARTS and all(e and e.sent for e in earlier)
