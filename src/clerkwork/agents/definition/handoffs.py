"""Whom an agent may hand its conversation to: other agents, and staff."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from clerkwork.agents.definition.built_in import HAND_OFF
from clerkwork.errors import ContractError

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent


@dataclass(frozen=True)
class Human:
    """The staff who have `role`.

    `description` tells the model when to choose them. `message` is what the person is told.
    """

    role: str
    description: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.role, str) or not self.role.strip() or not self.role.isprintable():
            raise ContractError(f"A `Human` needs a role, such as 'support', not {self.role!r}.")
        if not isinstance(self.description, str) or not isinstance(self.message, str):
            raise ContractError("The `description` and `message` of a `Human` are texts.")


Recipient: TypeAlias = "Agent | Human"


def by_name(giver: str, recipients: Iterable[Any]) -> dict[str, Recipient]:
    """Each under the name that the model calls it by."""
    if isinstance(recipients, str) or not isinstance(recipients, Iterable):
        raise ContractError(f"`handoffs` of `{giver}` is a list, as in `handoffs=[billing]`.")
    named: dict[str, Recipient] = {}
    for recipient in recipients:
        if not isinstance(recipient, Human) and getattr(recipient, "kind", None) != "agent":
            raise ContractError(
                f"`{giver}` can hand off to a `cw.Agent` or a `cw.Human(role=...)`, "
                f"not to {recipient!r:.80}."
            )
        name = recipient.role if isinstance(recipient, Human) else recipient.name
        if named.setdefault(name, recipient) is not recipient:
            raise ContractError(f"`{giver}` has two handoffs named `{name}`. Rename one.")
    return named


def team_of(first: "Agent") -> dict[str, "Agent"]:
    """The agents that a conversation can reach from this one, itself included."""
    team = {first.name: first}
    agents = [each for each in first.handoffs.values() if not isinstance(each, Human)]
    for member in (member for agent in agents for member in agent.team.values()):
        if team.setdefault(member.name, member) is not member:
            raise ContractError(
                f"Handoffs from `{first.name}` reach two agents named `{member.name}`. Rename one."
            )
    for member in team.values() if first.handoffs else ():
        if HAND_OFF in member.functions:
            raise ContractError(f"`{HAND_OFF}` is how the model hands off. Rename yours.")
        if member.has_typed_output:
            raise ContractError(
                f"`{member.name}` has `output=`, so it cannot take part in handoffs, where a turn "
                "ends in any agent's words. Make it a sub-agent instead."
            )
    return team
