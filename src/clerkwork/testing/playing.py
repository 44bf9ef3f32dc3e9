"""Play a case's conversation: the real agent, a throwaway journal, and functions that stand in."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

from clerkwork.agents.definition.agent import Agent
from clerkwork.clerk import intake
from clerkwork.clerk.service import RunService
from clerkwork.errors import CallFailed
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.queries.conversations import turns_after
from clerkwork.journal.queries.state import RunState
from clerkwork.journal.queries.tables import RunRow
from clerkwork.runs.middleware import FunctionCall, Proceed
from clerkwork.secrets.wrap import masked
from clerkwork.testing.cases import Case, Exchange, Result
from clerkwork.testing.scratch import ScratchClerk
from clerkwork.views.conversation import in_order, read_page

_CONVERSATION = "eval"
_LONGEST_SLEEP = 120.0


class TranscriptLine(NamedTuple):
    # `person` or `agent`.
    role: str
    text: str
    run: str


class EvalClerk(ScratchClerk):
    """No function runs unless the case lists it as `live`: an eval must not pay out a refund."""

    def __init__(self, agent: Agent, case: Case, **options: Any) -> None:
        super().__init__([agent], **options)
        self.unscripted: dict[str, None] = {}
        self._agent = agent
        self._case = case
        self._results: dict[str, deque[Result]] = {}
        self._replies: deque[Any] = deque()
        self._speaker: dict[str, Any] = {
            "conversation": _CONVERSATION,
            "principal": Principal(**dict(case.principal)) if case.principal else None,
            **case.model_dump(include={"language", "timezone"}, exclude_none=True),
        }

    async def around_call(self, call: FunctionCall, proceed: Proceed[Any]) -> Any:
        if (name := call.function.name) in self._case.live:
            return await proceed()
        if not (results := self._results.get(name)):
            self.unscripted[name] = None
            raise CallFailed("This function is not available now.")
        given = results.popleft() if len(results) > 1 else results[0]
        if given.error is not None:
            raise CallFailed(given.error)
        return given.result

    def prepare(self, exchange: Exchange) -> None:
        self._replies, self._results = deque(exchange.replies), defaultdict(deque)
        for result in exchange.results:
            self._results[result.function].append(result)

    async def play(self, exchange: Exchange) -> RunState:
        self.prepare(exchange)
        run = await self.start(self._agent, exchange.message, **self._speaker)
        return await self._settled(run.id, has_customer=False)

    async def hear(self, line: str) -> RunState:
        """Take a customer's line. Gives a turn that failed, or else one that waits, or the last."""
        unfinished = [row.id for row in await self.turns() if not row.ending]
        run = await self.say(self._agent, line, **self._speaker)
        ids = dict.fromkeys([*unfinished, run.id])
        for id in ids:
            await self._settled(id, has_customer=True)
        # A later turn may have withdrawn an earlier one's call, so each is looked at again.
        states = [await self._settled(id, has_customer=True) for id in ids]
        return max(reversed(states), key=lambda s: (s.status == "failed", not s.ended))

    async def _settled(self, run_id: str, *, has_customer: bool) -> RunState:
        run = await self.get(run_id)

        async def respond(state: RunState) -> bool:
            questions = [q for q in state.questions if not (has_customer and is_for_customer(q))]
            if not (questions and self._replies):
                return False
            if isinstance(reply := self._replies.popleft(), dict) and list(reply) == ["decline"]:
                await run.decline(questions[0], str(reply["decline"] or ""))
            else:
                await run.answer(questions[0], reply)
            return True

        return await RunService(self).converse(run, respond, through_sleep=_LONGEST_SLEEP)

    async def is_with_staff(self) -> bool:
        return await self.handoffs.get(_CONVERSATION) is not None

    async def turns(self) -> list[RunRow]:
        return await self.database.read(turns_after, _CONVERSATION, 0)

    async def transcript(self) -> list[TranscriptLine]:
        """The chat as its person sees it, with the questions that are open."""
        if not (turns := await self.turns()):
            return []
        page = await self.database.read(read_page, _CONVERSATION, len(turns), None)
        lines = [(said.role, said.text, said.run) for said in in_order(page.turns)]
        for state in page.asking:
            lines += [("agent", q.text, state.id) for q in state.questions if q.audience == PERSON]
        texts = await self.screened([text for _, text, _ in lines])
        return [
            TranscriptLine(role, text, run)
            for (role, _, run), text in zip(lines, texts, strict=True)
        ]

    async def screened(self, value: Any) -> Any:
        """Masks also a secret that was quoted before it was known to be one."""
        if not (turns := await self.turns()):
            return value
        return masked((await intake.secrets_of(self, turns[-1])).wrap_quotes(value))


def is_for_customer(question: Question) -> bool:
    """No model is given a secret, and a customer cannot answer for the staff."""
    return question.audience == PERSON and not question.secret
