"""One request of a front end: what the person brought is delivered, and what follows is relayed.

A client sends its whole history each time. Only its newest line is taken from that, its replies to
questions, and which questions it had on the screen. All else comes from the journal.
"""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from pydantic import BaseModel

from clerkwork.clerk.chat import has_line, scoped_line_id
from clerkwork.clerk.conversing import last_turn
from clerkwork.clerk.service import NO_LONGER_OPEN, RunService
from clerkwork.errors import Conflict, NotFound, UsageError
from clerkwork.forms.parsing.replies import agreement
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import QuestionAsked
from clerkwork.journal.queries.tables import get_run, read_question_events
from clerkwork.serve.api.uploads import checked_attachments
from clerkwork.views.conversation import TURNS_ON_A_PAGE, ConversationView
from clerkwork.views.stream import StreamEvent

# The ids that we give to messages begin with this, which tells them from a client's new ones.
OURS = "cw~"
COULD_NOT_FINISH = "I could not finish."
# Events that neither protocol has a word for, and that are passed on as they are.
PROGRESS = ("call", "called", "progress", "words", "handoff", "slow", "delayed")
# It marks a reply that came from a front end's form or button, so that a repeat counts once.
_REPLY_ID = "front-end"


class TypedLine(NamedTuple):
    id: str
    text: str
    # Each is a name, and base64 or a `data:` URL.
    files: list[tuple[str, bytes | str]]


class FormReply(NamedTuple):
    question: str
    value: Any = None
    # Set, if only to "", where the person declined.
    refusal: str | None = None


class Whereabouts(BaseModel):
    language: str | None = None
    timezone: str | None = None


class Exchange:
    def __init__(self, service: RunService, who: Principal, agent: str, conversation: str) -> None:
        self.conversation = conversation
        # Why the person's input was not used, in words for them.
        self.notice: str | None = None
        # The `failed` or `cancelled` event of the turn, if it ended so.
        self.breakdown: StreamEvent | None = None
        self._service = service
        self._who = who
        self._agent = agent

    async def admit(self) -> None:
        if (await self._service.target(self._who, self._agent)).kind != "agent":
            raise UsageError(f"`{self._agent}` is not an agent. Start it as a run.")
        await last_turn(self._service, self._who, self.conversation)

    async def view(self, turns: int = TURNS_ON_A_PAGE) -> ConversationView | None:
        with suppress(NotFound):
            return await self._service.conversation(self._who, self.conversation, limit=turns)
        return None

    async def open_questions(self) -> list[Question]:
        return questions_for_person(await self.view(1))

    def line_id(self, line: TypedLine) -> str:
        return scoped_line_id(self.conversation, line.id)

    async def has(self, line: TypedLine) -> bool:
        read = self._service.clerk.database.read
        return line.id.startswith(OURS) or await read(
            has_line, self.conversation, self.line_id(line)
        )

    async def say(self, line: TypedLine, shown: Collection[str] | None, where: Whereabouts) -> None:
        """`shown` is None where the client does not tell what it showed. Its yes then approves nothing."""
        if line.id.startswith(OURS):
            return
        answerable = [
            question.id
            for question in await self.open_questions()
            if (
                question.kind not in ("approve", "confirm")
                if shown is None
                else question.id in shown
            )
        ]
        try:
            await self._service.say(
                self._who,
                self._agent,
                line.text,
                conversation=self.conversation,
                id=self.line_id(line),
                shown=answerable,
                attachments=checked_attachments(line.text, line.files),
                language=where.language,
                timezone=where.timezone,
            )
        except Conflict as conflict:
            # The reply then shows what is open, which an error would not.
            self.notice = str(conflict)

    async def reply(self, replies: Sequence[FormReply], earlier: Sequence[FormReply] = ()) -> None:
        """Each goes to the question that it names, if that is still open.

        Refusals go first, and count for whatever their call asks now. `earlier` ones may have been
        sent before, so nothing is said if they come too late.
        """
        if not (replies or earlier):
            return
        view = await self.view()
        asked = {question.id: question for question in questions_for_person(view)}
        fates = {each.question: each.fate for each in (view.messages if view else ())}
        successors = await self._service.clerk.database.read(_successors, [*asked.values()])
        for reply in sorted([*replies, *earlier], key=lambda each: not _is_refusal(each)):
            meant = reply
            if reply.question in successors and _is_refusal(reply):
                meant = _as_verdict(reply)._replace(question=successors[reply.question])
            if question := asked.pop(meant.question, None):
                try:
                    await self._reply_to(question, meant)
                except Conflict:
                    self.notice = NO_LONGER_OPEN
                else:
                    fates[question.id] = "refused" if _is_refusal(meant) else "approved"
            elif reply in replies and not _came_true(reply, fates.get(meant.question)):
                self.notice = NO_LONGER_OPEN

    async def _reply_to(self, question: Question, reply: FormReply) -> None:
        # A child's question is answered through the turn, which is the run that they may read.
        turn = (await self._service.clerk.get(question.run)).root
        run, _ = await self._service.to_answer(self._who, turn, question.id)
        if question.kind == "approve":
            reply = _as_verdict(reply)
        if reply.refusal is None:
            await run.answer(question, reply.value, by=self._who, id=_REPLY_ID)
        else:
            await run.decline(question, reply.refusal, by=self._who, id=_REPLY_ID)

    async def retry_if_failed(self) -> None:
        """Only a turn whose model failed is taken up again. Any other may have acted."""
        last = await last_turn(self._service, self._who, self.conversation)
        if last and last.status == "failed":
            with suppress(UsageError):
                await self._service.retry(self._who, last.id)

    async def events(self, view: ConversationView | None) -> AsyncGenerator[StreamEvent, None]:
        """What happens after this view, until no turn has work to do."""
        if view is None:
            return
        await self._note_earlier_breakdown(view)
        follow = self._service.follow_conversation
        async with aclosing(follow(self._who, view.id, view.cursor, until="idle")) as events:
            async for event in events:
                if event.type in ("failed", "cancelled"):
                    self.breakdown = event
                elif event.type == "started":
                    self.breakdown = None
                yield event

    async def _note_earlier_breakdown(self, view: ConversationView) -> None:
        """The turn that the person last spoke to may have ended before the view was taken."""
        spoken_to = [message.run for message in view.messages if message.role == "person"]
        if view.status in ("failed", "cancelled") and spoken_to[-1:] == [view.run]:
            run = await self._service.run(self._who, "read", view.run)
            self.breakdown = [event async for event in run.stream(follow=False)][-1]


def questions_for_person(view: ConversationView | None) -> list[Question]:
    """An operator may answer staff's questions too, but a chat is no place for those."""
    return [question for question in view.questions if question.audience == PERSON] if view else []


def _successors(tx: Transaction, open_questions: list[Question]) -> dict[str, str]:
    """By the id of each question that a waiting call has asked, the id of the one that is open."""
    found: dict[str, str] = {}
    for question in open_questions:
        events = read_question_events(tx, get_run(tx, question.run).number)
        steps = {each.id: each.step for each in events if isinstance(each, QuestionAsked)}
        found |= {id: question.id for id, step in steps.items() if step == steps.get(question.id)}
    return found


def _is_refusal(reply: FormReply) -> bool:
    return _as_verdict(reply).refusal is not None


def _came_true(reply: FormReply, fate: str | None) -> bool:
    """Whether a question closed as this reply would have it, as it did if the reply is a repeat."""
    reply = _as_verdict(reply)
    if reply.refusal is not None:
        return fate not in ("approved", "answered")
    return fate in ("answered", "refused" if agreement(reply.value) is False else "approved")


def _as_verdict(reply: FormReply) -> FormReply:
    """Both protocols' clients put an approval as `{"approved": ..., "reason": ...}`."""
    match reply.value:
        case {"approved": True, **others} if set(others) <= {"reason"}:
            return FormReply(reply.question, True)
        case {"approved": False}:
            return FormReply(reply.question, refusal=str(reply.value.get("reason") or ""))
    return reply
