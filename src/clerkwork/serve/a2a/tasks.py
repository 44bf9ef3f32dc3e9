"""One caller's tasks. A task is a turn of an agent, and its context is the conversation."""

import hashlib

from a2a import types
from a2a.utils.errors import UnsupportedOperationError
from a2a.utils.task import ListTasksCursor

from clerkwork.clerk import chat
from clerkwork.clerk.repeats import is_same_reply
from clerkwork.clerk.run import Run
from clerkwork.clerk.service import NO_LONGER_OPEN, RunService
from clerkwork.errors import Conflict, NotFound, UsageError
from clerkwork.forms.parsing.replies import agreement
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.encoding import dumps
from clerkwork.journal.events import QuestionDeclined
from clerkwork.journal.queries import conversations
from clerkwork.journal.queries.state import Filter, RunState
from clerkwork.journal.queries.tables import get_run
from clerkwork.remote.a2a.values import QUESTION_KEY
from clerkwork.serve.a2a import parts, rendering
from clerkwork.views.conversation import messages_of
from clerkwork.views.dialogue import ClosedQuestion, breakdown, closed_questions

MOST_LISTED = 1000
_ID_REUSED = "This `messageId` was used for another message. Give each its own."


class CallersTasks:
    def __init__(self, service: RunService, who: Principal, agent: str, base_url: str) -> None:
        self.service = service
        self._database = service.clerk.database
        self._who = who
        self._agent = agent
        self._base_url = base_url

    async def find(self, task_id: str) -> tuple[Run, RunState]:
        """Someone else's task looks the same as one that does not exist."""
        run = await self.service.clerk.get(task_id)
        state = await run.state()
        if not (self._is_theirs(state) and await self.service.may(self._who, "read", state)):
            raise NotFound(task_id)
        return run, state

    def _is_theirs(self, state: RunState) -> bool:
        is_turn = state.kind == "agent" and state.conversation and not state.parent
        return bool(is_turn) and state.principal == self._who.id

    async def matching(self, wanted: types.ListTasksRequest) -> list[ListTasksCursor]:
        """The one that changed last comes first."""
        own = Filter(
            principal=self._who.id,
            conversation=wanted.context_id or None,
            children=False,
            limit=MOST_LISTED,
        )
        states, _ = await self.service.runs(self._who, own)
        found = [
            ListTasksCursor(rendering.timestamp(state.updated).ToNanoseconds(), state.id)
            for state in filter(self._is_theirs, states)
            if not wanted.status
            or wanted.status == rendering.task_state(state, await self._question(state))
        ]
        since = wanted.status_timestamp_after.ToNanoseconds()
        recent = (each for each in found if (each.timestamp_ns or 0) >= since)
        return sorted(recent, key=ListTasksCursor.sort_key, reverse=True)

    # Showing

    async def _question(self, state: RunState) -> Question | None:
        """They are asked one at a time, and never a role's, whatever roles they have."""
        theirs = await self.service.theirs(self._who, state)
        return next((question for question in theirs if question.audience == PERSON), None)

    async def status(self, state: RunState) -> types.TaskStatus:
        """It notes the question in it as shown, so call it only for what is then sent."""
        question = await self._question(state)
        if question and not await self._database.read(
            conversations.was_shown, state.id, question.id
        ):
            await self._database.write(conversations.note_shown, state.id, question.id)
        is_broken_off = state.status in ("failed", "cancelled") and not state.expired
        got_to = await self._database.read(breakdown, state.id) if is_broken_off else None
        return rendering.status(state, question, got_to, f"{self._base_url}/inbox/{state.id}")

    async def shown(self, state: RunState) -> types.Task:
        said = await self._database.read(lambda tx: messages_of(tx, get_run(tx, state.id)))
        return rendering.task(state, await self.status(state), said)

    # Acting

    async def take(self, message: types.Message) -> Run:
        if message.role != types.Role.ROLE_USER:
            raise UsageError("A message to an agent has the role `ROLE_USER`.")
        return await (self._answer(message) if message.task_id else self._start(message))

    def _id_for(self, *names: str) -> str:
        """The same for a repeat of a message, and never the same for two callers."""
        return hashlib.sha256(dumps([self._who.id, *names]).encode()).hexdigest()[:32]

    async def _start(self, message: types.Message) -> Run:
        conversation = message.context_id or f"c-{self._id_for(message.message_id)}"
        id = f"r-{self._id_for(conversation, message.message_id)}"
        arguments = parts.arguments_in(message)
        try:
            return await self.service.start(
                self._who, self._agent, arguments, id=id, conversation=conversation
            )
        except Conflict:
            raise Conflict(_ID_REUSED) from None

    async def _answer(self, message: types.Message) -> Run:
        run, state = await self.find(message.task_id)
        if message.context_id not in ("", state.conversation):
            raise UsageError("This task belongs to another `contextId`. Give its own, or none.")
        # Checked after the state was read, so a repeat can never meet the question that follows.
        id = self._id_for(run.id, message.message_id)
        is_known = await self._database.read(conversations.has_reply, run.id, id)
        closed = await self._database.read(closed_questions, run.id)
        asked = [*state.questions, *(each.question for each in closed)]
        reply = parts.reply_in(message, [question.id for question in asked])
        taken = next((each for each in closed if each.reply_id == id), None)
        if taken and not await self._repeats(reply, taken):
            raise Conflict(_ID_REUSED)
        if taken or is_known:
            return run
        question = await self._addressed(state, reply.question)
        if not reply.question:
            await self._check_is_new(reply, question, [each for each in closed if each.reply_id])
        await self.service.to_answer(self._who, run.id, question.id)
        match reply.kind:
            case "line":
                await chat.respond(run, question.id, reply.value, by=self._who, id=id)
            case "value":
                await run.answer(question, reply.value, by=self._who, id=id)
            case "decline":
                await run.decline(question, reply.value, by=self._who, id=id)
        return run

    async def _repeats(self, reply: parts.Reply, earlier: ClosedQuestion) -> bool:
        if reply.kind == "decline" or earlier.closing is None:
            return isinstance(earlier.closing, QuestionDeclined)
        read = self._database.read
        return await read(is_same_reply, earlier.asker.id, earlier.closing.seq, reply.value)

    async def _check_is_new(
        self, reply: parts.Reply, question: Question, earlier: list[ClosedQuestion]
    ) -> None:
        """A client that never got our response may send its answer again under a new id."""
        is_no = reply.kind == "decline" or agreement(reply.value) is False
        may_be_a_yes = question.kind in ("approve", "confirm") and not is_no
        for each in earlier:
            may_have_agreed = each.fate == "approved" or each.question.kind == "confirm"
            if (may_be_a_yes and may_have_agreed) or await self._repeats(reply, each):
                raise Conflict(
                    "This may be meant for an earlier question, so it was not used. To answer the "
                    f"open one, begin the text with `{question.id}:`, or give that id as "
                    f"`{QUESTION_KEY}` in the message's metadata. It asks: {question.text}"
                )

    async def _addressed(self, state: RunState, named: str | None) -> Question:
        """The open question that a message is for, if its sender can have seen that one."""
        if state.ended:
            raise UnsupportedOperationError(
                "This task has ended. To go on, send its `contextId` without a `taskId`."
            )
        if named:
            theirs = (each for each in state.questions if each.audience == PERSON)
            if (question := next((each for each in theirs if each.id == named), None)) is None:
                raise Conflict(NO_LONGER_OPEN)
        elif (question := await self._question(state)) is None:
            raise UnsupportedOperationError(
                "This task asks nothing just now, so the message was not used. To say something "
                "new, send its `contextId` without a `taskId`."
            )
        elif not await self._database.read(conversations.was_shown, state.id, question.id):
            raise Conflict(
                "A question has been asked since you last saw this task, so the message was not "
                "used. Get the task, and answer what it asks."
            )
        if question.secret:
            raise UnsupportedOperationError(
                "A secret is never taken in a message. The task's status says where to give it."
            )
        return question

    async def cancel(self, task_id: str) -> RunState:
        await self.find(task_id)
        run = await self.service.run(self._who, "cancel", task_id)
        await run.cancel()
        return await run.state()
