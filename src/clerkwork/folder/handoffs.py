"""The key `handoffs` of an `agent.toml`: names of folders under `agents/`, and tables for staff."""

from dataclasses import fields
from typing import Any

from clerkwork.agents.definition.handoffs import Human, Recipient
from clerkwork.errors import ContractError
from clerkwork.folder.config import Config
from clerkwork.suggestions import suggestion

_HUMAN_KEYS = [field.name for field in fields(Human)]


def handoffs_in(config: Config, agents: dict[str, Any]) -> list[Recipient]:
    found = []
    for given in config.values.get("handoffs", ()):
        try:
            found.append(_recipient(given, agents))
        except ContractError as error:
            config.complain(("handoffs",), str(error))
    return found


def _recipient(given: Any, agents: dict[str, Recipient]) -> Recipient:
    if isinstance(given, str):
        if given not in agents:
            hint = suggestion(given.lower(), agents) if agents else ""
            raise ContractError(
                f"`handoffs` names `{given}`, which is no agent under agents/. "
                f'For staff, write {{ role = "{given}" }}. {hint}'.strip()
            )
        return agents[given]
    if not isinstance(given, dict) or "role" not in given:
        raise ContractError(
            """Each of `handoffs` is an agent's name in quotes, or staff as { role = "support" }."""
        )
    for key in given.keys() - _HUMAN_KEYS:
        raise ContractError(f"`{key}` is not a key of a handoff. {suggestion(key, _HUMAN_KEYS)}")
    return Human(**given)
