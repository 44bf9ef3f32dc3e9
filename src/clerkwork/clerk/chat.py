"""Where a line typed into a chat goes: to an open question, or to the agent as a new message."""

import asyncio
import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from clerkwork.clerk import intake
from clerkwork.clerk.addressing import addressed
from clerkwork.clerk.repeats import is_same_reply
from clerkwork.errors import Conflict, NotAllowed, UsageError
from clerkwork.forms.locale import Locale
from clerkwork.forms.question import OPERATOR, PERSON, Question
from clerkwork.forms.reading.understanding import gives_up, needs_reading
from clerkwork.forms.talk import sealed_line
from clerkwork.forms.verdicts import opening, plain_verdict
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import QuestionDeclined
from clerkwork.journal.queries import conversations, questions
from clerkwork.journal.queries.conversations import TakenLine
from clerkwork.journal.queries.tables import RunRow, get_run, last_seq
from clerkwork.runs.programs import Target
from clerkwork.runs.starting import (
    StartOptions,
    check_principal,
    check_size,
    checked_id,
    derived_id,
    follow_up_of,
)
from clerkwork.runs.steps.questions.reading import READER_TIMEOUT

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.clerk.run import Run

_LONGEST_READING = READER_TIMEOUT + 5
_ID_REUSED = "This `id` was used for another line, so this one was not used. Give each its own."


class _Waiting(NamedTuple):
    """An unfinished run, and the open questions that its person can answer or take back."""

    row: RunRow
    theirs: list[Question]
    for_staff: list[Question]


def _waiting(tx: Transaction, row: RunRow) -> _Waiting:
    asked = questions.open_questions(tx, row) if row.status == "waiting" else []
    theirs = [question for question in asked if question.audience == PERSON]
    for_staff = [q for q in asked if q.audience != PERSON and not _is_about_an_attempt(tx, q)]
    return _Waiting(row, theirs, for_staff)


def _is_about_an_attempt(tx: Transaction, question: Question) -> bool:
    """A call that may have run cannot be taken back."""
    return question.audience == OPERATOR and questions.asking_of(tx, question).purpose != "values"


def _unfinished(tx: Transaction, conversation: str, principal: str | None) -> list[_Waiting]:
    return [_waiting(tx, row) for row in conversations.unfinished(tx, conversation, principal)]


def _while_with_staff(waiting: _Waiting) -> _Waiting:
    """A line is then for the staff, and answers nothing. A secret must still not reach them."""
    return _Waiting(waiting.row, [question for question in waiting.theirs if question.secret], [])


def _are_open(tx: Transaction, question_ids: Collection[str]) -> bool:
    return all(questions.step_of(tx, id) for id in question_ids)


def _run_id(tx: Transaction, conversation: str, line_id: str) -> str:
    """A run that a line starts has the line's id, unless another conversation has used that."""
    run = conversations.find_run(tx, line_id)
    if run is None or run.conversation == conversation:
        return line_id
    return derived_id(conversation, line_id)


def scoped_line_id(conversation: str, given: str) -> str:
    """A client's ids are unique only within its chat, and must tell nothing of anyone else's."""
    key = f"{conversation} {given}".encode(errors="replace")
    return f"m-{hashlib.sha256(key).hexdigest()[:24]}"


def has_line(tx: Transaction, conversation: str, line_id: str) -> bool:
    """Whether a line with this id has been taken, as a message or as an answer."""
    run = conversations.find_run(tx, _run_id(tx, conversation, line_id))
    return bool(run or conversations.taken_line(tx, conversation, line_id))


async def say(
    clerk: "Clerk",
    agent: Target | str,
    text: str,
    *,
    conversation: str,
    principal: Principal | None = None,
    by: Principal | None = None,
    shown: Collection[str] | None = None,
    attachments: Sequence[dict[str, str]] = (),
    **options: Any,
) -> "Run":
    """Take a line that the person typed, and return the run that deals with it.

    `by` is who typed it, if not the `principal`. With `shown`, the ids of the questions that they
    could see, it raises `Conflict` if one of those has closed, or the line would answer any other.
    A line with `attachments` is a new message, since no question takes a file.
    """
    if not isinstance(text, str):
        raise UsageError("`say` takes a line of text. For files, use `start` with a list.")
    check_size(text)
    checked_id(conversation, "conversation id")
    check_principal(principal)
    start = cast(StartOptions, options | {"conversation": conversation, "principal": principal})
    line = _Line(clerk, clerk.resolved(agent), text, start, by or principal, attachments)
    return await line.deliver(shown)


class _Line:
    def __init__(
        self,
        clerk: "Clerk",
        target: Target,
        text: str,
        options: StartOptions,
        by: Principal | None,
        attachments: Sequence[dict[str, str]],
    ) -> None:
        self._attachments = list(attachments)
        self._clerk = clerk
        self._database = clerk.database
        self._target = target
        self._text = text
        self._options = options
        self._by = by
        self._id = None if options.get("id") is None else checked_id(options["id"], "line's id")
        self._conversation = str(options["conversation"])
        self._principal = person.id if (person := options["principal"]) else None
        self._queued_as = ""

    async def deliver(self, shown: Collection[str] | None) -> "Run":
        if self._id:
            self._options["id"] = await self._database.read(_run_id, self._conversation, self._id)
            if repeated := await self._as_repeated_answer() or await self._as_repeated_message():
                return repeated
        try:
            waiting = await self._take_up()
            # Its twin may have answered meanwhile, and it must not pass for the next line.
            return await self._as_repeated_answer() or await self._deliver_to(waiting, shown)
        finally:
            await self._leave_queue()

    async def _deliver_to(self, waiting: list[_Waiting], shown: Collection[str] | None) -> "Run":
        if waiting and await self._clerk.handoffs.get(self._conversation):
            waiting = list(map(_while_with_staff, waiting))
        asking = next((each for each in waiting if each.theirs), None)
        if self._attachments:
            if any(question.secret for each in waiting for question in each.theirs):
                # The text may be that secret, which no model may see.
                raise Conflict("A secret is being asked for. Answer that first, without a file.")
            return await self._start(waiting)
        if shown and not await self._database.read(_are_open, shown):
            raise Conflict(
                "A question was answered or closed while you wrote, so this line was not used. "
                "Read what is open now, and send it again if it still holds."
            )
        if asking and shown is not None and asking.theirs[0].id not in shown:
            raise Conflict(
                "A question has been asked since, so this line was not used. Read it first."
            )
        # If someone else has answered meanwhile, the line must not go to the next question unseen.
        with suppress(Conflict):
            if withdrawn := self._withdrawn_among(waiting):
                return await self._withdraw(withdrawn)
            if asking:
                return await self._answer(waiting, shown)
        if asking and (repeated := await self._as_repeated_answer()):
            return repeated
        return await self._start(waiting)

    async def _as_repeated_answer(self) -> "Run | None":
        if self._id is None:
            return None
        taken = await self._database.read(conversations.taken_line, self._conversation, self._id)
        if taken is None:
            return None
        if (await self._database.read(get_run, taken.root)).principal != self._principal:
            raise NotAllowed(f"The conversation {self._conversation!r} belongs to someone else.")
        await self._database.read(self._check_is_repeat, taken)
        await self._leave_queue()
        return await self._run_for(taken, str(self._options["id"]))

    async def _as_repeated_message(self) -> "Run | None":
        if not await self._database.read(conversations.find_run, str(self._options["id"])):
            return None
        try:
            return await self._start([])
        except Conflict:
            raise Conflict(_ID_REUSED) from None

    def _check_is_repeat(self, tx: Transaction, taken: TakenLine) -> None:
        if self._attachments or not is_same_reply(tx, taken.asker, taken.seq, self._text):
            raise Conflict(_ID_REUSED)

    async def _take_up(self) -> list[_Waiting]:
        """The unfinished runs, once the line before this one has been read."""
        if not await _driven(self._clerk, self._conversation, self._principal):
            return []
        read, conversation = self._database.read, self._conversation
        before = await read(conversations.taken_line, conversation)
        is_being_read = before is not None and await read(conversations.is_being_read, before)
        if before and is_being_read:
            # This line may take the other back, so the other's call waits until this is stored.
            self._queued_as = os.urandom(8).hex()
            await self._database.write(
                conversations.join_queue, conversation, self._queued_as, _LONGEST_READING
            )
            await until_read(self._clerk, before)
        return await read(_unfinished, conversation, self._principal)

    async def _leave_queue(self) -> None:
        key, self._queued_as = self._queued_as, ""
        if key:
            await self._database.write(conversations.leave_queue, self._conversation, key)

    def _withdrawn_among(self, waiting: list[_Waiting]) -> _Waiting | None:
        """The latest request that waits for anyone, if this line does nothing but take it back."""
        latest = next((each for each in waiting if each.theirs or each.for_staff), None)
        if latest is None or not latest.theirs:
            return latest if plain_verdict(self._text) == "withdraw" else None
        question = latest.theirs[0]
        says_only_that = question.secret or plain_verdict(self._text) == "withdraw"
        return latest if says_only_that and gives_up(question, self._text, in_chat=True) else None

    async def _withdraw(self, waiting: _Waiting) -> "Run":
        reason = await intake.reason(self._clerk, waiting.row, self._text)
        question = [*waiting.theirs, *waiting.for_staff][0]
        await self._write(question, lambda tx: _decline_all(tx, waiting, reason, self._by))
        return await self._clerk.get(waiting.row.id)

    async def _answer(self, waiting: list[_Waiting], shown: Collection[str] | None) -> "Run":
        asked = [question for each in waiting for question in each.theirs]
        read = self._database.read
        question, contested = await read(addressed, self._conversation, asked, self._text)
        if shown is not None and question.id not in shown:
            question, contested = asked[0], True
        row = next(each.row for each in waiting if question in each.theirs)
        language, zone = self._options.get("language"), self._options.get("timezone")
        locale = Locale.given(language, zone)
        # This also refuses any option that a start would.
        follow_up = follow_up_of(self._database, self._target, self._options)
        will_be_read = contested or needs_reading(question, self._text, locale, in_chat=True)
        details: dict[str, Any] = {"language": locale.language, "timezone": locale.timezone}
        details |= {"in_chat": True, "contested": contested}
        # A reader is shown the rest of a line that holds something private.
        screen = intake.message if will_be_read else intake.reply
        reply = await screen(self._clerk, row, self._text)
        if await intake.is_late_secret(self._clerk, self._conversation, self._text):
            reply = sealed_line(self._text)

        def answer(tx: Transaction) -> None:
            more = {"follow_up": follow_up} if will_be_read and self._target.kind == "agent" else {}
            questions.answer(
                tx, question.run, question.id, reply, {}, self._by, self._id, **details, **more
            )

        taken = await self._write(question, answer)
        await self._leave_queue()
        if not will_be_read:
            return await self._clerk.get(taken.root)
        return await self._run_for(taken, follow_up["id"])

    async def _write(self, question: Question, change: Any) -> TakenLine:
        """Make the change that this line asks for, unless a line with its id already has."""

        def once(tx: Transaction) -> TakenLine:
            tx.lock(f"conversation:{self._conversation}")
            if self._id and (taken := conversations.taken_line(tx, self._conversation, self._id)):
                self._check_is_repeat(tx, taken)
                return taken
            step = questions.step_of(tx, question.id) or ""
            change(tx)
            asker = get_run(tx, question.run)
            taken = TakenLine(asker.root, asker.id, step, last_seq(tx, asker.number))
            conversations.note_line(tx, self._conversation, self._id, taken)
            return taken

        return await self._database.write(once)

    async def _run_for(self, taken: TakenLine, follow_up: str) -> "Run":
        """The run that a side question started, or else the one that asked."""
        await self._clerk.drive(run := await self._clerk.get(taken.root))
        await until_read(self._clerk, taken)
        if await self._database.read(conversations.find_run, follow_up):
            await self._clerk.drive(run := await self._clerk.get(follow_up))
        return run

    async def _start(self, waiting: list[_Waiting]) -> "Run":
        target, arguments = self._target, cast(Any, self._text)
        if (
            target.kind != "agent"
            and len(required := target.contract.schema.get("required", ())) == 1
        ):
            arguments = {required[0]: self._text}
        if self._attachments:
            arguments = {"message": self._text, "attachments": self._attachments}
        gives_up = bool(waiting) and plain_verdict(self._text) == "withdraw"
        details = {"may_withdraw": gives_up or any(each.for_staff for each in waiting)}
        return await self._clerk.begin(target, arguments, self._options, details, in_chat=True)


async def _driven(clerk: "Clerk", conversation: str, principal: str | None) -> list[RunRow]:
    rows = await clerk.database.read(conversations.unfinished, conversation, principal)
    for row in rows:
        # A worker that takes only its own runs would else leave a new one queued behind these.
        await clerk.drive(await clerk.get(row.id))
    return rows


async def until_read(clerk: "Clerk", line: TakenLine) -> None:
    """Wait while a worker reads a line. If none is there, the line keeps until one is."""
    run = await clerk.get(line.root)
    with suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_READING), aclosing(run.changes(1.0)) as changes:
            async for _ in changes:
                if not await clerk.database.read(conversations.is_being_read, line):
                    return


def _decline_all(
    tx: Transaction,
    waiting: _Waiting,
    reason: str,
    by: Principal | None,
    reply_id: str | None = None,
) -> None:
    """The model hears nothing until every call of its reply has ended, so all of them are declined."""
    first, *others = [*waiting.theirs, *waiting.for_staff]
    if first.audience == PERSON:
        questions.decline(tx, waiting.row.id, first.id, reason, by, reply_id)
    elif questions.step_of(tx, first.id):
        questions.close(tx, first.run, _withdrawal(first, reason, by))
    else:
        raise Conflict(f"Question {first.id} has just been closed.")
    for question in others:
        questions.close(tx, question.run, _withdrawal(question, "", by))


def _withdrawal(question: Question, reason: str, by: Principal | None) -> QuestionDeclined:
    return QuestionDeclined(
        id=question.id, reason=reason, cause="withdrawn", by=by.id if by else None
    )


async def respond(
    run: "Run", question_id: str, text: str, *, by: Principal | None = None, id: str | None = None
) -> None:
    """Take a line that was typed at one question, and so is no message for the agent."""
    check_size(text)
    if not await withdraws(run, question_id, text, by, in_chat=True, reply_id=id):
        reply = await intake.reply(run.clerk, await run.clerk.database.read(get_run, run.id), text)
        write = run.clerk.database.write
        await write(questions.answer, run.id, question_id, reply, {}, by, id, in_chat=True)


async def withdraws(
    run: "Run",
    question_id: str,
    reply: Any,
    by: Principal | None,
    *,
    in_chat: bool = False,
    reply_id: str | None = None,
) -> bool:
    """Decline a question in an agent's work if the reply plainly gives up. True if it did."""
    if not isinstance(reply, str) or not opening(reply, "withdraw", in_chat=in_chat):
        return False

    def decline(tx: Transaction) -> bool:
        waiting = _waiting(tx, get_run(tx, run.id))
        asked = next((each for each in waiting.theirs if each.id == question_id), None)
        if not (asked and gives_up(asked, reply, in_chat=in_chat)):
            return False
        if is_agents := conversations.has_an_agent(tx, asked.run):
            theirs = sorted(waiting.theirs, key=lambda each: each is not asked)
            _decline_all(tx, waiting._replace(theirs=theirs), reason, by, reply_id)
        return is_agents

    reason = await intake.reason(run.clerk, await run.clerk.database.read(get_run, run.id), reply)
    return await run.clerk.database.write(decline)


async def make_way(clerk: "Clerk", new: RunRow, message: Any, *, in_chat: bool) -> None:
    """A new message that begins by plainly giving up takes back its person's latest request.

    That gets only the words that give up. The rest is the new run's to act on, and to act on once.
    """
    words = opening(message, "withdraw", in_chat=in_chat) if isinstance(message, str) else ""
    if not words or (conversation := new.conversation) is None:
        return

    def decline(tx: Transaction) -> None:
        if conversations.find_run(tx, new.id) is None:
            asking = [
                w for w in _unfinished(tx, conversation, new.principal) if w.theirs or w.for_staff
            ]
            for waiting in asking[:1]:
                _decline_all(tx, waiting, words, None)

    await _driven(clerk, conversation, new.principal)
    with suppress(Conflict):
        await clerk.database.write(decline)
