"""What a caller may see and do, and how a run is taken to its next question.

The API, the console, the MCP server, the command line and evals all go through it.
"""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, Unpack

from clerkwork.agents.definition.agent import Agent
from clerkwork.clerk import chat, conversing
from clerkwork.clerk.access import Action, Allow, Verb, acting_for, default_policy, on_run, refusal
from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.run import Run
from clerkwork.clerk.staff import StaffService
from clerkwork.clerk.waits import OpenWaits
from clerkwork.errors import ClerkworkError, Conflict, NotAllowed, UsageError
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import CallContext, Operator, Principal
from clerkwork.journal.queries import inbox
from clerkwork.journal.queries.inbox import Conversation, InboxEntry
from clerkwork.journal.queries.questions import may_answer
from clerkwork.journal.queries.state import Filter, RunState, find
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.runs.enabling import hidden_among
from clerkwork.runs.programs import Target
from clerkwork.runs.starting import StartOptions
from clerkwork.views.conversation import TURNS_ON_A_PAGE, ConversationView
from clerkwork.views.conversation_stream import Until
from clerkwork.views.dialogue import (
    ClosedQuestion,
    DialogueLine,
    closed_questions,
    dialogue,
    spoken_lines,
)
from clerkwork.views.stream import StreamEvent

NO_LONGER_OPEN = "That question is no longer open, so your reply was not used."

# Deals with one of a run's open questions, and says whether to go on to the next.
Respond: TypeAlias = Callable[[RunState], Awaitable[bool]]


class Thread(NamedTuple):
    """As much of a run's dialogue as one viewer may see."""

    state: RunState
    lines: list[DialogueLine]
    # The open questions that they may answer.
    questions: list[Question]
    closed: list[ClosedQuestion]
    may_read: bool
    may_inspect: bool
    may_cancel: bool
    may_ask_why: bool
    # The functions whose calls wait for anyone's approval.
    approvals_awaited: list[str]


class RunService:
    """Each method that takes `who` asks `allow` first, and raises `NotAllowed`."""

    def __init__(self, clerk: Clerk, allow: Allow = default_policy) -> None:
        self.clerk = clerk
        self.waits = OpenWaits()
        self.staff = StaffService(self)
        self._allow = allow
        self._subagents: frozenset[str] = frozenset()
        # How many targets the clerk had when the sub-agents were found. It only gains more.
        self._targets_seen = 0

    # Permissions

    async def allows(self, who: Principal, action: Action) -> bool:
        if not isinstance(who, Principal):
            raise ClerkworkError("`authenticate` must return a `cw.Principal`, or None.")
        verdict = self._allow(who, action)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    async def require(self, who: Principal, action: Action) -> None:
        if not await self.allows(who, action):
            raise refusal(who, action)

    async def may(self, who: Principal, verb: Verb, run: RunRow | RunState) -> bool:
        if await self.allows(who, on_run(verb, run)):
            return True
        return verb == "read" and await self.staff.holding(who, run.conversation) is not None

    async def may_answer(self, who: Principal, question: Question, run: RunRow | RunState) -> bool:
        action = on_run("answer", run, question)
        return may_answer(question, who, run.principal) and await self.allows(who, action)

    def _starting(self, target: Target) -> Action:
        if self._targets_seen != len(targets := self.clerk.targets):
            agents = [each for each in targets.values() if isinstance(each, Agent)]
            self._subagents = frozenset(sub.name for each in agents for sub in each.subagents())
            self._targets_seen = len(targets)
        return Action("start", target.name, target.kind, subagent=target.name in self._subagents)

    # What they may see

    async def _hidden(
        self, targets: list[Target], who: Principal, principal: Principal | None
    ) -> frozenset[str]:
        call = CallContext(self.clerk.deps, principal or acting_for(who))
        return await hidden_among(targets, call, asyncio.to_thread)

    async def target(self, who: Principal, name: str, principal: Principal | None = None) -> Target:
        """A target that they may start, for themselves or for `principal`."""
        if name not in self.clerk.targets and not isinstance(who, Operator):
            # The library's own refusal would name the other targets.
            raise refusal(who, Action("start", name[:80]))
        target = self.clerk.target(name)
        await self.require(who, self._starting(target))
        if await self._hidden([target], who, principal):
            if isinstance(who, Operator):
                raise NotAllowed(
                    f"`{name}` is not enabled for the principal that it would run for."
                )
            raise refusal(who, Action("start", name))
        return target

    async def targets(self, who: Principal, principal: Principal | None = None) -> list[Target]:
        listed = self.clerk.targets.values()
        allowed = [target for target in listed if await self.allows(who, self._starting(target))]
        hidden = await self._hidden(allowed, who, principal)
        return [target for target in allowed if target.name not in hidden]

    async def agents(self, who: Principal) -> list[Target]:
        """The agents that they may talk to, the main one first and sub-agents last."""
        agents = [target for target in await self.targets(who) if target.kind == "agent"]
        return sorted(agents, key=lambda agent: agent.name in self._subagents)

    async def run(self, who: Principal, verb: Verb, run_id: str) -> Run:
        if not await self.may(who, verb, row := await self.clerk.database.read(get_run, run_id)):
            raise refusal(who, on_run(verb, row))
        return await self.clerk.get(run_id)

    async def theirs(self, who: Principal, state: RunState) -> list[Question]:
        """The run's open questions that they may answer."""
        return [q for q in state.questions if await self.may_answer(who, q, state)]

    async def shown(self, who: Principal, state: RunState) -> RunState:
        """As much of a run as they may see. An error can quote anything that the code handled."""
        if await self.may(who, "inspect", state):
            return state
        questions = await self.theirs(who, state)
        if await self.may(who, "read", state):
            hidden: dict[str, Any] = {"attributes": {}, "manifest": None, "error": None}
            return replace(state, questions=questions, **hidden)
        bare = state.id, state.name, state.kind, state.status, state.created, state.updated
        return RunState(*bare, questions)

    async def closed_questions(self, who: Principal, run_id: str) -> list[ClosedQuestion]:
        """Those that they could have answered or, with `inspect`, all of them."""
        run = await self.clerk.database.read(get_run, run_id)
        closed = await self.clerk.database.read(closed_questions, run_id)
        if not closed or await self.may(who, "inspect", run):
            return closed
        may_read = await self.may(who, "read", run)
        # Approvers learn which of them it was. A customer learns no name of the staff.
        return [
            replace(each, by=None) if each.question.audience == PERSON else each
            for each in closed
            if (may_read and each.question.audience == PERSON)
            or await self.may_answer(who, each.question, run)
        ]

    async def thread(self, who: Principal, state: RunState) -> Thread:
        may_inspect = await self.may(who, "inspect", state)
        may_read = may_inspect or await self.may(who, "read", state)
        spoken = await self.clerk.database.read(spoken_lines, state.id) if may_read else []
        questions, closed = (
            await self.theirs(who, state),
            await self.closed_questions(who, state.id),
        )
        # One may have closed since the state was read.
        questions = [q for q in questions if all(each.question.id != q.id for each in closed)]
        has_reply = any(line.kind == "reply" for line in spoken) or state.result is not None
        return Thread(
            await self.shown(who, state),
            dialogue(spoken, closed),
            questions,
            closed,
            may_read,
            may_inspect,
            may_cancel=not state.ended and await self.may(who, "cancel", state),
            may_ask_why=has_reply and await self.may(who, "why", state),
            approvals_awaited=sorted(
                {q.function for q in state.questions if may_read and q.kind == "approve"}
            ),
        )

    async def runs(self, who: Principal, wanted: Filter) -> tuple[list[RunState], str | None]:
        """A page of runs, and the cursor of the next in the direction that was asked for.

        Without `list_all` they are only the caller's own.
        """
        if not await self.allows(who, Action("list_all")):
            if wanted.attributes or wanted.recipe:
                await self.require(who, Action("list_all"))
            wanted = replace(wanted, principal=who.id, children=False)
        limit = wanted.limit or 50
        found = await self.clerk.database.read(find, replace(wanted, limit=limit + 1))
        page = [state for _, state in (found[-limit:] if wanted.after else found[:limit])]
        shown = [await self.shown(who, s) for s in page if await self.may(who, "read", s)]
        return shown, page[0 if wanted.after else -1].id if len(found) > limit else None

    async def inbox(
        self, who: Principal, limit: int, after: int = 0, kind: str = ""
    ) -> tuple[list[InboxEntry], int | None]:
        """A page of the questions that they may answer, oldest first, and the next cursor."""
        found = await self.clerk.database.read(inbox.candidates, who, kind, limit + 1, after)
        page = [
            each
            for each in found[:limit]
            if kind in ("", each.question.kind)
            and await self.may_answer(who, each.question, each.run)
        ]
        return page, found[limit - 1].cursor if len(found) > limit else None

    async def inbox_size(self, who: Principal, kind: str = "") -> int | None:
        """How many questions of a kind are open, for someone who may know of them all."""
        if not (isinstance(who, Operator) and await self.allows(who, Action("list_all"))):
            return None
        return await self.clerk.database.read(inbox.count_candidates, who, kind)

    async def stalled(self, who: Principal, limit: int) -> list[RunRow]:
        if not await self.allows(who, Action("list_all")):
            return []
        return await self.clerk.database.read(inbox.stalled_runs, limit)

    async def conversations(
        self, who: Principal, limit: int, before: str | None = None
    ) -> tuple[list[Conversation], str | None]:
        """A page of their own conversations, the last one used first, and the next cursor."""
        owner = None if isinstance(who, Operator) else who.id
        found = await self.clerk.database.read(inbox.conversations, owner, limit + 1, before)
        page = [each for each in found[:limit] if await self.may(who, "read", each.latest)]
        return page, found[limit - 1].latest.id if len(found) > limit else None

    async def conversation(
        self, who: Principal, id: str, *, limit: int = TURNS_ON_A_PAGE, before: str | None = None
    ) -> ConversationView:
        """The messages of its last `limit` turns, and the open questions that they may answer."""
        return await conversing.view(self, who, id, limit, before)

    def follow_conversation(
        self, who: Principal, id: str, after: str | None = None, *, until: Until = "forever"
    ) -> AsyncGenerator[StreamEvent, None]:
        """The events of all its turns since the cursor `after`. It need not have begun yet."""
        return conversing.follow(self, who, id, after, until)

    # What they may do

    async def start(
        self, who: Principal, name: str, arguments: Any, **options: Unpack[StartOptions]
    ) -> Run:
        """Start a run for them or, if they are an operator, for any `principal`."""
        for_another = options.get("principal") if isinstance(who, Operator) else None
        target = await self.target(who, name, for_another)
        keeps_default = options.get("retention", "default") == "default"
        if options.get("attributes") or options.get("priority") or not keeps_default:
            await self.require(who, Action("set_attributes", name, target.kind, owner=who.id))
        principal = options.get("principal") or acting_for(who)
        if principal != acting_for(who) and not isinstance(who, Operator):
            raise NotAllowed("Only an operator can start a run for someone else.")
        options["principal"] = principal
        return await self.clerk.start(target, arguments, **options)

    async def say(
        self, who: Principal, name: str, text: str, *, conversation: str, **options: Any
    ) -> Run:
        """Take a line of their chat with an agent. From staff who have that chat, it is a reply."""
        if await self.staff.is_answering(who, conversation):
            if options.get("attachments"):
                raise UsageError(
                    "Staff reply in text only, so nothing was sent. Leave the file out."
                )
            return await self.staff.reply(who, conversation, text, id=options.get("id"))
        agent = await self.target(who, name)
        if agent.kind != "agent":
            raise UsageError(f"`{agent.name}` is not an agent. Start it as a run.")
        # The line may turn out to be an answer, which needs its own permission.
        for run in await self.clerk.runs(conversation=conversation, status="waiting"):
            theirs = await self.theirs(who, run.summary)
            if any(each.audience == PERSON and each not in theirs for each in run.questions):
                raise NotAllowed("A question is open in this conversation that you may not answer.")
        return await chat.say(
            self.clerk,
            agent,
            text,
            conversation=conversation,
            principal=acting_for(who),
            by=who,
            **options,
        )

    async def stop_turn(self, who: Principal, conversation: str) -> None:
        """Cancel its last turn and any other that is at work. An earlier one that waits stays."""
        await conversing.stop(self, who, conversation)

    async def retry(self, who: Principal, run_id: str) -> Run:
        """Go on with a turn whose model failed. They must be able to start its agent."""
        run = await self.run(who, "cancel", run_id)
        await self.target(who, run.name)
        return await run.retry()

    async def to_share(self, who: Principal, run_id: str, role: str | None) -> Run:
        """The run to make an answer link for."""
        run = await self.run(who, "share", run_id)
        if role and not isinstance(who, Operator):
            raise NotAllowed("Only an operator can make a link that carries a role.")
        return run

    async def to_answer(
        self, who: Principal, run_id: str, question_id: str
    ) -> tuple[Run, Question | None]:
        """The run to send their reply to, and the question if it is still open."""
        run = await self.clerk.get(run_id)
        state = await run.state()
        question = next((q for q in state.questions if q.id == question_id), None)
        if question is None and who.roles and not await self.may(who, "read", state):
            # Of two approvers one is too late, and may be told that much.
            raise Conflict(NO_LONGER_OPEN)
        # A question that is not open never will be, so the journal is left to say why.
        await self.require(who, on_run("answer" if question else "read", state, question))
        return run, question

    # Taking a run to its next question

    async def settled(
        self, run: Run, *, within: float | None = None, through_sleep: float | None = None
    ) -> RunState:
        """The run once it has ended or needs a person, or as it is after `within` seconds.

        With `through_sleep`, also once nothing is due within that many seconds.
        """
        if within != 0:
            async with self.waits.at_most(within):
                return await run.wait(through_sleep=through_sleep)
        state = await run.state()
        # A run that was erased just now has yet to hand its result to those who waited.
        return await run.wait() if state.expired else state

    async def converse(
        self, run: Run, respond: Respond, *, through_sleep: float, within: float | None = None
    ) -> RunState:
        """Put a run's questions to `respond`, until the run asks no more or `respond` stops."""
        while True:
            state = await self.settled(run, within=within, through_sleep=through_sleep)
            # Someone else may have answered meanwhile, and the run then asks what comes next.
            with suppress(Conflict):
                if not (state.questions and await respond(state)):
                    return state
