"""Who is calling, and where that person can answer outside the MCP client."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal, TypeAlias

from clerkwork.errors import NotAllowed
from clerkwork.forms.question import OPERATOR, PERSON, Question
from clerkwork.functions.calling import Principal
from clerkwork.journal.queries.state import RunState

DEFAULT_PRINCIPAL = "mcp"

Verb: TypeAlias = Literal["start", "read", "inspect", "answer", "cancel"]
# Takes the verb, the target's name, the run's id unless it is "start", and the question to answer.
Permission: TypeAlias = Callable[[Verb, str, str | None, Question | None], Awaitable[bool]]


class Caller:
    """`link` gives a run's page in the console. That page must need a sign-in of its own: the
    client's model sees the link, and could otherwise open it and approve.
    """

    def __init__(
        self,
        principal: Principal | None = None,
        *,
        link: Callable[[str], str] | None = None,
        allows: Permission | None = None,
        command_options: str = "",
    ) -> None:
        # A plain copy, because a model is never the operator, whoever holds the token.
        given = principal or Principal(DEFAULT_PRINCIPAL)
        self.principal = Principal(given.id, given.roles, given.claims)
        self.link = link
        self._allows = allows
        self._command_options = command_options

    async def may(
        self, verb: Verb, target: str, run_id: str | None = None, question: Question | None = None
    ) -> bool:
        return self._allows is None or await self._allows(verb, target, run_id, question)

    async def check(self, verb: Verb, target: str, run_id: str | None = None) -> None:
        if not await self.may(verb, target, run_id):
            raise NotAllowed(f"You may not {verb} runs of `{target}`.")

    async def view_of(self, state: RunState) -> RunState:
        """The run as this caller may see it. An error can quote anything that the code handled."""
        if state.error and not await self.may("inspect", state.name, state.id):
            state = replace(state, error="The operator can see why.")
        if not state.questions:
            return state
        return replace(state, questions=[await self._addressed(state, q) for q in state.questions])

    async def _addressed(self, state: RunState, question: Question) -> Question:
        """A question that the caller may not answer is left to the operator."""
        if question.audience != PERSON or await self.may("answer", state.name, state.id, question):
            return question
        return replace(question, audience=OPERATOR)

    def where_to_answer(self, run_id: str, question_id: str) -> str:
        command = f"clerkwork answer {run_id} --question {question_id} {self._command_options}"
        in_terminal = f"in a terminal, with `{command.strip()}`"
        return f"at {self.link(run_id)} or {in_terminal}" if self.link else in_terminal
