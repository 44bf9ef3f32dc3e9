"""What the API and the console share: the clerk, and each action behind its permission."""

import inspect
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from fastapi import Query, Request
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.run import Run
from clerkwork.errors import ClerkworkError, Conflict, NotAllowed, UsageError
from clerkwork.forms.question import ROLE_PREFIX, Question
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.questions import may_answer
from clerkwork.journal.queries.state import RunState
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.runs.programs import Target
from clerkwork.serve.access import Action, Allow, Verb
from clerkwork.serve.http.waits import OpenWaits

NO_LONGER_OPEN = "That question is no longer open, so your reply was not used."


class RunFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: str = ""
    attribute: list[str] = Field(
        default=[], description="`KEY=VALUE`; may be repeated.", max_length=16
    )
    recipe: str = Field(default="", description="`ID` or `ID@VERSION`.")
    name: str = ""
    principal: str = ""
    conversation: str = ""
    parent: str = ""
    children: bool = True
    cursor: str = Field(default="", description="The `next` of the page before.")
    limit: int = Field(default=50, ge=1, le=1000)


RunQuery = Annotated[RunFilter, Query()]
Cursor = Annotated[int, Query(ge=0, lt=2**53, description="The `next` of the page before.")]


class Waiting(NamedTuple):
    """An open question in the inbox, with the root of its run tree."""

    cursor: int
    question: Question
    root: str
    owner: str | None
    since: float


class RunService:
    def __init__(self, clerk: Clerk, allow: Allow) -> None:
        self.clerk = clerk
        self.waits = OpenWaits()
        self._allow = allow

    async def allows(self, who: Principal, action: Action) -> bool:
        if not isinstance(who, Principal):
            raise ClerkworkError("`authenticate` must return a `cw.Principal`, or None.")
        verdict = self._allow(who, action)
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)

    async def require(self, who: Principal, action: Action) -> None:
        if not await self.allows(who, action):
            on = f" on {action.run or action.target}" if action.run or action.target else ""
            raise NotAllowed(f"{who.id} is not allowed the action `{action.name}`{on}.")

    async def run(self, who: Principal, verb: Verb, run_id: str) -> Run:
        await self.require(who, on_run(verb, await self.clerk.database.read(get_run, run_id)))
        return await self.clerk.get(run_id)

    async def target(self, who: Principal, name: str) -> Target:
        """A target that they may start."""
        if name not in self.clerk.targets and not isinstance(who, Operator):
            # The library's own refusal would name the other targets.
            raise NotAllowed(f"{who.id} is not allowed the action `start` on {name:.80}.")
        target = self.clerk.target(name)
        await self.require(who, Action("start", target.name, target.kind))
        return target

    async def targets(self, who: Principal) -> list[Target]:
        targets = self.clerk.targets.values()
        return [t for t in targets if await self.allows(who, Action("start", t.name, t.kind))]

    async def settled(self, run: Run, seconds: float, *, patient: bool = False) -> RunState:
        """The run once it has ended or needs a person, or as it is when the time is up.

        Unless `patient`, also once it sleeps with nothing due in that time.
        """
        if seconds:
            async with self.waits.at_most(seconds):
                return await run.wait(through_sleep=None if patient else seconds)
        state = await run.state()
        # A run that was erased just now has yet to hand its result to those who waited.
        return await run.wait() if state.expired else state

    async def theirs(self, who: Principal, state: RunState) -> list[Question]:
        """The run's open questions that they may answer."""
        return [q for q in state.questions if await self._may_answer(who, q, state)]

    async def _may_answer(self, who: Principal, question: Question, run: RunRow | RunState) -> bool:
        action = on_run("answer", run, question)
        return may_answer(question, who, run.principal) and await self.allows(who, action)

    async def to_answer(self, who: Principal, run_id: str, question_id: str) -> Run:
        run = await self.clerk.get(run_id)
        state = await run.state()
        question = next((q for q in state.questions if q.id == question_id), None)
        if question is None and who.roles and not await self.allows(who, on_run("read", state)):
            # Of two approvers one is too late, and may be told that much.
            raise Conflict(NO_LONGER_OPEN)
        # A question that is not open never will be, so the journal is left to say why.
        await self.require(who, on_run("answer" if question else "read", state, question))
        return run

    async def shown(self, who: Principal, state: RunState) -> RunState:
        """As much of a run as they may see."""
        if await self.allows(who, on_run("inspect", state)):
            return state
        questions = await self.theirs(who, state)
        if await self.allows(who, on_run("read", state)):
            hidden: dict[str, Any] = {"attributes": {}, "manifest": None, "error": None}
            return replace(state, questions=questions, **hidden)
        bare = state.id, state.name, state.kind, state.status, state.created, state.updated
        return RunState(*bare, questions)

    async def runs(self, who: Principal, wanted: RunFilter) -> tuple[list[RunState], str | None]:
        """A page of runs, and the cursor of the next. Without `list_all`, only their own."""
        own = not await self.allows(who, Action("list_all"))
        if own and (any(wanted.attribute) or wanted.recipe):
            await self.require(who, Action("list_all"))
        found = await self.clerk.runs(
            status=wanted.status.strip().lower() or None,
            attributes=_labels(wanted),
            recipe=wanted.recipe.strip() or None,
            name=wanted.name.strip() or None,
            principal=who.id if own else wanted.principal or None,
            conversation=wanted.conversation or None,
            parent=wanted.parent or None,
            children=wanted.children and not own,
            before=wanted.cursor or None,
            limit=wanted.limit + 1,
        )
        page = [run.summary for run in found[: wanted.limit]]
        shown = [
            await self.shown(who, s) for s in page if await self.allows(who, on_run("read", s))
        ]
        return shown, page[-1].id if len(found) > wanted.limit else None

    async def inbox(
        self, who: Principal, limit: int, after: int = 0, kind: str = ""
    ) -> tuple[list[Waiting], int | None]:
        """A page of the questions that they may answer, oldest first, and the next cursor."""
        rows = await self.clerk.database.read(_candidates, who, limit + 1, after, kind)
        page = [
            Waiting(cursor, question, run.root, run.principal, run.updated)
            for cursor, question, run in rows[:limit]
            if kind in ("", question.kind) and await self._may_answer(who, question, run)
        ]
        return page, rows[limit - 1][0] if len(rows) > limit else None


def service_of(request: Request) -> RunService:
    service: RunService = request.app.state.service
    return service


def on_run(verb: Verb, run: RunRow | RunState, question: Question | None = None) -> Action:
    return Action(verb, run.name, run.kind, run.id, run.principal, run.parent, question)


def acting_for(who: Principal) -> Principal | None:
    """The principal of a run that they start. An operator's runs have none."""
    return None if isinstance(who, Operator) else who


def _labels(wanted: RunFilter) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in wanted.attribute if pair.strip()]
    if bad := [key for key, equals, _ in pairs if not equals]:
        raise UsageError(f"An attribute is given as KEY=VALUE, not as {bad[0]!r:.80}.")
    return {key: value for key, _, value in pairs}


def _candidates(
    tx: Transaction, who: Principal, limit: int, after: int, kind: str
) -> list[tuple[int, Question, RunRow]]:
    """Narrow the open questions by their stored text. The caller makes the exact check."""
    conditions, parameters = ["number > ?"], list[Any]([after])
    if kind:
        conditions.append("data LIKE ?")
        parameters.append(_holding("kind", kind))
    if not isinstance(who, Operator):
        own = "root IN (SELECT id FROM runs WHERE principal = ? AND status = 'waiting')"
        conditions.append(f"({own}{' OR data LIKE ?' * len(who.roles)})")
        parameters += [who.id, *(_holding("audience", ROLE_PREFIX + role) for role in who.roles)]
    query = f"SELECT number, data, run FROM questions WHERE {' AND '.join(conditions)}"
    rows = tx.rows(f"{query} ORDER BY number LIMIT ?", [*parameters, limit])
    return [(n, Question.from_json(from_json(data)), get_run(tx, run)) for n, data, run in rows]


def _holding(key: str, value: str) -> str:
    # PostgreSQL reads a backslash in a pattern as an escape, and SQLite does not.
    return f'%"{key}":{dumps(value)}%'.replace("\\", "_")
