"""Who is calling, and where that person can answer outside the MCP client."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from clerkwork.errors import NotAllowed
from clerkwork.functions.calling import Principal

DEFAULT_PRINCIPAL = "mcp"

Action: TypeAlias = Literal["start", "read", "answer", "cancel"]
# Takes the action, the target's name and, unless the action is "start", the run's id.
Permission: TypeAlias = Callable[[Action, str, str | None], Awaitable[bool]]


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

    async def may(self, action: Action, target: str, run_id: str | None = None) -> bool:
        return self._allows is None or await self._allows(action, target, run_id)

    async def check(self, action: Action, target: str, run_id: str | None = None) -> None:
        if not await self.may(action, target, run_id):
            raise NotAllowed(f"You may not {action} runs of `{target}`.")

    def where_to_answer(self, run_id: str, question_id: str) -> str:
        command = f"clerkwork answer {run_id} --question {question_id} {self._command_options}"
        in_terminal = f"in a terminal, with `{command.strip()}`"
        return f"at {self.link(run_id)} or {in_terminal}" if self.link else in_terminal
