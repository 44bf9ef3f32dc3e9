"""The one message that a machine sends."""

import json
from typing import Any, NamedTuple, Self

from clerkwork.fleet.errors import SnapshotRefused
from clerkwork.fleet.rules import FIELDS, NAME_RULE, Agent, clean, is_name

FORMAT = 1
MAX_AGENTS = 200
MAX_BYTES = 2**20
# The last second of the year 9999.
LATEST_TIME = 253_402_300_799


class Snapshot(NamedTuple):
    machine: str
    taken_at: float
    shares_agents: bool
    truncated: bool
    agents: list[Agent]

    def encode(self) -> bytes:
        """The bytes that travel."""
        return json.dumps({"format": FORMAT, **self._asdict()}).encode()

    @classmethod
    def decode(cls, body: bytes) -> Self:
        """Read a snapshot that is already clean. Nothing is repaired."""
        try:
            data = json.loads(body)
        except (ValueError, RecursionError):
            raise SnapshotRefused("A snapshot is one JSON object, and this is not JSON.") from None
        _check_fields(data, ("format", *cls._fields), "A snapshot")
        if type(version := data.pop("format")) is not int or version != FORMAT:
            raise SnapshotRefused(f"This hub reads snapshots in format {FORMAT}. Upgrade it.")
        snapshot = cls(**data)
        snapshot._check()
        return snapshot

    def _check(self) -> None:
        if not is_name(self.machine):
            raise SnapshotRefused(f"`machine` is {NAME_RULE}.")
        if not is_seconds(self.taken_at):
            raise SnapshotRefused("`taken_at` is a number of seconds since 1970.")
        if type(self.shares_agents) is not bool or type(self.truncated) is not bool:
            raise SnapshotRefused("`shares_agents` and `truncated` are true or false.")
        if type(self.agents) is not list or len(self.agents) > MAX_AGENTS:
            raise SnapshotRefused(f"`agents` is a list of {MAX_AGENTS} at most.")
        if self.agents and not self.shares_agents:
            raise SnapshotRefused("`agents` is empty when `shares_agents` is false.")
        for index, agent in enumerate(self.agents):
            if (cleaned := clean(agent)) != agent or cleaned is None:
                _check_fields(agent, FIELDS, f"Agent {index}")
                failing = [name for name in FIELDS if cleaned and cleaned[name] != agent[name]]
                raise SnapshotRefused(
                    f"Agent {index} breaks the rule for {', '.join(failing) or 'kind, state or id'}. "
                    "Send only what `fleet.clean` returns."
                )


def _check_fields(data: Any, fields: tuple[str, ...], what: str) -> None:
    if not isinstance(data, dict) or data.keys() != set(fields):
        raise SnapshotRefused(f"{what} has these fields and no others: {', '.join(fields)}.")


def is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and type(value) is not bool and 0 <= value <= LATEST_TIME
