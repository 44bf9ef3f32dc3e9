"""Queue what a run has to say in a channel. Ids follow from the journal, so a repeat adds nothing."""

import hashlib
from collections.abc import Mapping
from typing import Any

from clerkwork.channels import wording
from clerkwork.channels.protocol import Channel
from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.outbox.deliveries import Delivery, Kind
from clerkwork.journal.queries.conversations import turn_before
from clerkwork.journal.queries.holders import handoff_of
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.tables import RunRow, get_run, read_start
from clerkwork.views.conversation import messages_of
from clerkwork.views.dialogue import closed_questions


def id_from(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def notice(
    tx: Transaction,
    channel: str,
    key: str,
    code: str,
    route: Mapping[str, Any],
    line: Delivery | None = None,
    question: Question | None = None,
) -> None:
    """Queue a remark of ours on a line or a click, with the link to any `question`."""
    new = Delivery(channel, id_from(key, code), "notice", f"out {key}", data={"code": code})
    new.sealed = deliveries.seal(tx, route)
    if line:
        new.lane, new.conversation = f"out {line.conversation}", line.conversation
        new.principal = line.principal
    if question:
        new.run, new.data["question"] = get_run(tx, question.run).root, question.id
    deliveries.add(tx, new)


def person_of(tx: Transaction, run: RunRow) -> Principal | None:
    """With their roles and claims, which a turn of the staff's lacks."""
    turn: RunRow | None = run
    while turn and run.principal:
        stored = {} if turn.erased else read_start(tx, turn).principal or {}
        if stored.get("id") == run.principal and "claims" in stored:
            return Principal(**stored)
        turn = turn_before(tx, turn)
    return Principal(run.principal) if run.principal else None


def follow_up_address(tx: Transaction, channel: Channel, run: RunRow) -> str | None:
    person = person_of(tx, run) if channel.follow_up and run.conversation else None
    address = person and person.claims.get(str(channel.follow_up))
    return address if isinstance(address, str) else None


def plan(tx: Transaction, channel: Channel, change: Delivery) -> None:
    run = get_run(tx, str(change.run))
    _Plan(tx, channel, run).queue_all()
    deliveries.remove(tx, change)


class _Plan:
    def __init__(self, tx: Transaction, channel: Channel, run: RunRow) -> None:
        self._tx = tx
        self._channel = channel
        self._run = run
        self._open = open_questions(tx, run)
        self._earlier = deliveries.about_run(tx, channel.name, run.id)

    def queue_all(self) -> None:
        tx, channel, run = self._tx, self._channel, self._run
        self._closings()
        if run.conversation and deliveries.last_line(tx, channel.name, run.conversation):
            self._for_the_person({}, since=0)
            if any(question.audience != PERSON for question in self._open):
                self._remark("waiting", {})
        elif follow_up_address(tx, channel, run):
            # They have had all that came before the wait, wherever they were talking.
            closed = closed_questions(tx, run.id)
            waits = [c.closing.at for c in closed if c.closing and c.question.audience != PERSON]
            self._for_the_person({"follow_up": True}, since=min(waits, default=float("inf")))
        for question in self._open:
            for address in channel.addresses_of(question.audience):
                self._question(question, {"address": address})
        handoff = handoff_of(tx, run.conversation) if run.conversation else None
        if handoff and handoff.run == run.id:
            for address in channel.addresses_of(ROLE_PREFIX + handoff.role):
                self._remark("handed_over", {"address": address})
        for address in channel.addresses_for_endings() if run.ending else ():
            self._add("ending", "", {"address": address})

    def _for_the_person(self, to: dict[str, Any], since: float) -> None:
        for message in messages_of(self._tx, self._run):
            is_news = message.at >= since or message.role == "staff"
            if is_news and message.role != "person" and message.kind != "question":
                self._add("message", message.id, to | {"message": message.id}, message.text)
        for question in self._open:
            if question.audience == PERSON and (question.asked or 0) >= since:
                self._question(question, to)
        if self._run.status == "failed" and self._run.updated >= since:
            self._remark("failed", to)

    def _remark(self, code: str, to: dict[str, Any]) -> None:
        self._add("notice", code, to | {"code": code})

    def _question(self, question: Question, to: dict[str, Any]) -> None:
        is_typed = not to and wording.takes_typed_reply(self._channel, question)
        text = wording.question_text(question, question.reminders, is_typed=is_typed)
        # One that was shown as closed, and has been put again, is sent again.
        closings = sum(
            e.kind == "closed" and e.data["question"] == question.id for e in self._earlier
        )
        data = {"question": question.id, "reminders": question.reminders, "is_typed": is_typed}
        self._add("question", (question.id, question.reminders, closings), to | data, text)

    def _closings(self) -> None:
        if type(self._channel).update is Channel.update:
            return
        still_open = {question.id for question in self._open}
        for sent in self._earlier:
            is_last_part = sent.kind == "question" and sent.data["part"] == sent.data["parts"] - 1
            if is_last_part and sent.data["question"] not in still_open:
                data = sent.data | {"of": sent.id}
                closing = Delivery(sent.channel, id_from(sent.id), "closed", sent.lane, sent.run)
                closing.data = data
                deliveries.add(self._tx, closing)

    def _add(self, kind: Kind, key: object, data: dict[str, Any], text: str = "") -> None:
        channel, run = self._channel, self._run
        address = data.get("address")
        lane = f"out {run.conversation}"
        if address:
            lane = f"to {address}" if channel.is_paced else f"to {address} about {run.id}"
        count = len(wording.parts_of(channel, text)) if text else 1
        ids = [
            id_from(channel.name, run.id, run.created, kind, key, address, n) for n in range(count)
        ]
        for part, id in enumerate(ids):
            whole = data | {"part": part, "parts": count, "after": ids[:part]}
            deliveries.add(self._tx, Delivery(channel.name, id, kind, lane, run.id, data=whole))
