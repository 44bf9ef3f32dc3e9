"""The `[fleet]` table of agent.toml."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from clerkwork.errors import UsageError
from clerkwork.fleet.rules import NAME_RULE, composed, is_name

MACHINE_VARIABLE = "CLERKWORK_FLEET_MACHINE"
TOKEN_VARIABLE = "CLERKWORK_FLEET_TOKEN"  # noqa: S105
READER_VARIABLE = "CLERKWORK_FLEET_READER_TOKEN"
SHORTEST_INTERVAL, LONGEST_INTERVAL = 1, 3600

# Narrow enough that no two URL parsers can disagree about the host.
_HUB = (
    r"(?ai)(https?)://([a-z0-9_][a-z0-9._-]*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?(/[a-z0-9._~%/-]*)?"
)


class Settings(NamedTuple):
    """Publishing is off until `hub` is named, and lists no agent until `agents` is true."""

    hub: str | None = None
    agents: bool = False
    machine: str | None = None
    interval: float = 15

    @classmethod
    def read(cls, table: Mapping[str, Any] | None) -> Self:
        if table is None:
            return cls()
        if not isinstance(table, Mapping):
            raise UsageError("`fleet` is a table. Write `[fleet]`, with `hub = ...` below it.")
        if "token" in table:
            raise UsageError(
                f"[fleet] holds no token, because agent.toml is shared. Set {TOKEN_VARIABLE} instead."
            )
        if unknown := [key for key in table if key not in cls._fields]:
            raise UsageError(
                f"[fleet] has no setting {unknown[0]!r:.40}. Choose from {', '.join(cls._fields)}."
            )
        settings = cls(**table)
        if type(settings.agents) is not bool:
            raise UsageError("`agents` in [fleet] is true or false, without quotes.")
        if settings.machine is not None:
            _checked_name(settings.machine, "`machine` in [fleet]")
        interval = settings.interval
        if type(interval) not in (int, float) or not (
            SHORTEST_INTERVAL <= interval <= LONGEST_INTERVAL
        ):
            raise UsageError(
                f"`interval` in [fleet] is a number of seconds from {SHORTEST_INTERVAL} to "
                f"{LONGEST_INTERVAL}, without quotes."
            )
        return settings if settings.hub is None else settings._replace(hub=_hub(settings.hub))

    def machine_name(self) -> str:
        """The environment wins, because one agent.toml is checked out on many machines."""
        if name := os.environ.get(MACHINE_VARIABLE, "").strip():
            return _checked_name(name, MACHINE_VARIABLE)
        import socket

        return _checked_name(self.machine or socket.gethostname(), MACHINE_VARIABLE)

    def required_hub(self) -> str:
        if self.hub is None:
            raise UsageError(
                'No hub is named. Set `hub = "https://..."` under [fleet] in agent.toml, or pass --hub.'
            )
        return self.hub


def _checked_name(name: Any, source: str) -> str:
    if not isinstance(name, str) or not is_name(name := composed(name)):
        raise UsageError(f"Set {source} to this machine's name: {NAME_RULE}.")
    return name


def _hub(url: object) -> str:
    """No error quotes the address, which may hold a password."""
    match = re.fullmatch(_HUB, url.strip()) if isinstance(url, str) else None
    if not match or int(match[3] or 0) > 65535:
        raise UsageError(
            "The hub's address looks like https://hub.example.com:8443, "
            "with no user, password or query."
        )
    scheme = match[1].lower()
    if scheme == "http" and not _is_loopback(match[2]):
        raise UsageError(
            "The hub's address must start with https://, or the token would travel in the clear. "
            "Only a hub on loopback may use http://."
        )
    return scheme + match[0][len(scheme) :].rstrip("/")


def _is_loopback(host: str) -> bool:
    from ipaddress import ip_address

    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def checked_token(token: str | None, variable: str) -> str:
    """The given token, or else the variable's."""
    token = (token or os.environ.get(variable, "")).strip()
    if not re.fullmatch(r"[!-~]{1,512}", token):
        problem = "is not a token" if token else "is not set"
        flag = " --reader" if variable == READER_VARIABLE else ""
        raise UsageError(
            f"{variable} {problem}. Get one on the hub with `clerkwork hub token add NAME{flag}`."
        )
    return token
