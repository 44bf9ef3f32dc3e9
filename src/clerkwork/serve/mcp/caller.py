"""Who is calling, and where that person can answer outside the MCP client."""

from collections.abc import Callable
from dataclasses import replace

from clerkwork.clerk.service import RunService
from clerkwork.forms.question import OPERATOR, PERSON
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.queries.state import RunState

DEFAULT_PRINCIPAL = "mcp"


class Caller:
    """Runs act for `principal`. The service is asked what `user` may do, by default the operator.

    `link` gives a run's page in the console. That page must need a sign-in of its own: the
    client's model sees the link, and could otherwise open it and approve.
    """

    def __init__(
        self,
        principal: Principal | None = None,
        *,
        user: Principal | None = None,
        link: Callable[[str], str] | None = None,
        command_options: str = "",
    ) -> None:
        # A plain copy, because a model is never the operator, whoever holds the token.
        given = principal or Principal(DEFAULT_PRINCIPAL)
        self.principal = Principal(given.id, given.roles, given.claims)
        self.user = user or Operator()
        self.link = link
        self._command_options = command_options

    async def view_of(self, service: RunService, state: RunState) -> RunState:
        """The run as the service shows it, and whom it waits for where that is not the caller."""
        if not (state.error or state.questions):
            return state
        shown, theirs = (
            await service.shown(self.user, state),
            await service.theirs(self.user, state),
        )
        questions = [
            q if q.audience != PERSON or q in theirs else replace(q, audience=OPERATOR)
            for q in state.questions
        ]
        error = state.error and (shown.error or "The operator can see why.")
        return replace(shown, error=error, questions=questions)

    def where_to_answer(self, run_id: str, question_id: str) -> str:
        command = f"clerkwork answer {run_id} --question {question_id} {self._command_options}"
        in_terminal = f"in a terminal, with `{command.strip()}`"
        return f"at {self.link(run_id)} or {in_terminal}" if self.link else in_terminal
