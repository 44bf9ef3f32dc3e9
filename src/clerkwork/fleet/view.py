"""The fleet as a reader sees it. Whatever was stored or sent is cleaned again on its way here."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from clerkwork.errors import UsageError
from clerkwork.fleet.errors import HubError
from clerkwork.fleet.rules import ACTIVITIES, Agent, activity_of, clean, is_name, urgency
from clerkwork.fleet.snapshot import MAX_AGENTS, is_seconds

STALE_AFTER = 90.0
PAGE_SIZE, LARGEST_PAGE = 200, 10_000
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


class Query(NamedTuple):
    """Which agents to list. Every machine is always listed."""

    machine: str | None = None
    activity: str | None = None
    page: int = 1
    limit: int = PAGE_SIZE

    def checked(self) -> Self:
        if self.machine is not None and not is_name(self.machine):
            raise UsageError("That cannot be a machine's name. Choose one that the view lists.")
        if self.activity not in (None, *ACTIVITIES):
            raise UsageError(f"The activity is one of {', '.join(ACTIVITIES)}.")
        if self.page < 1 or not 1 <= self.limit <= LARGEST_PAGE:
            raise UsageError(f"Pages count from 1, and hold 1 to {LARGEST_PAGE:,} agents.")
        return self

    def given(self) -> dict[str, str | int]:
        """The parts that differ from the defaults, for a URL."""
        return {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}

    @property
    def skipped(self) -> int:
        return (self.page - 1) * self.limit


class Machine(NamedTuple):
    name: str
    taken_at: float
    age: float
    stale: bool
    shares_agents: bool
    truncated: bool
    counts: dict[str, int]

    @property
    def seen(self) -> str:
        length, unit = next((pair for pair in _UNITS if self.age >= pair[0]), _UNITS[-1])
        return f"{int(self.age // length)} {unit} ago"

    @property
    def freshness(self) -> str:
        return f"{self.seen} (stale)" if self.stale else self.seen

    @property
    def note(self) -> str:
        if not self.shares_agents:
            return "agents not shared"
        return f"more than {MAX_AGENTS} agents" if self.truncated else ""


def machines_in(records: Any, now: float, stale_after: float) -> list[Machine]:
    """Those that pass the rules: first the ones with blocked agents, and fresh before stale."""
    machines = []
    for record in records:
        name, taken_at = record["name"], record["taken_at"]
        counts = {activity: record["counts"].get(activity, 0) for activity in ACTIVITIES}
        countable = all(type(n) is int and 0 <= n <= MAX_AGENTS for n in counts.values())
        if is_name(name) and is_seconds(taken_at) and countable:
            age = max(now - taken_at, 0.0)
            flags = bool(record["shares_agents"]), bool(record["truncated"])
            machines.append(
                Machine(name, min(taken_at, now), age, age > stale_after, *flags, counts)
            )
    return sorted(machines, key=lambda m: (not m.counts["blocked"], m.stale, m.name))


class Group(NamedTuple):
    """One machine's agents of one activity."""

    machine: Machine
    activity: str
    size: int


def groups_in(machines: list[Machine], query: Query) -> list[Group]:
    """What a query matches, in the order of the view. Counts alone decide, so no agent is read."""
    matching = sorted(
        (machine for machine in machines if query.machine in (None, machine.name)),
        key=lambda machine: (machine.stale, machine.name),
    )
    return [
        Group(machine, activity, machine.counts[activity])
        for activity in ACTIVITIES
        if query.activity in (None, activity)
        for machine in matching
        if machine.counts[activity]
    ]


class Row(NamedTuple):
    machine: Machine
    agent: Agent

    @property
    def id(self) -> str:
        return self.agent["session_id"] or self.agent["run_id"]

    @property
    def activity(self) -> str:
        return activity_of(self.agent)


class View(NamedTuple):
    query: Query
    now: float
    stale_after: float
    machines: list[Machine]
    rows: list[Row]

    @classmethod
    def of(
        cls, query: Query, now: float, stale_after: float, machines: list[Machine], agents: Any
    ) -> Self:
        """`agents` are records of any quality, each with the name of its `machine`."""
        named = {machine.name: machine for machine in machines}
        rows = [
            Row(named[record["machine"]], agent)
            for record in agents
            if (agent := clean(record)) and record["machine"] in named
        ]
        return cls(query, now, stale_after, machines, sorted(rows, key=lambda r: urgency(r.agent)))

    @classmethod
    def decode(cls, query: Query, body: bytes) -> Self:
        try:
            data = json.loads(body)
            now, stale_after = data["now"], data["stale_after"]
            if is_seconds(now) and is_seconds(stale_after):
                machines = machines_in(data["machines"], now, stale_after)
                return cls.of(query, now, stale_after, machines, data["agents"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        raise HubError(
            "The reply is not a view of a fleet. Check that this is the address of `clerkwork hub`."
        )

    @property
    def totals(self) -> Mapping[str, int]:
        """How many agents have each activity, on the machine asked for or on all."""
        chosen = [m for m in self.machines if self.query.machine in (None, m.name)]
        return {each: sum(m.counts[each] for m in chosen) for each in ACTIVITIES}

    @property
    def summary(self) -> str:
        count, stale = len(self.machines), sum(machine.stale for machine in self.machines)
        return f"{count:,} machine{'s' * (count != 1)}" + (f", {stale:,} stale" if stale else "")

    @property
    def matching(self) -> int:
        return sum(n for each, n in self.totals.items() if self.query.activity in (None, each))

    @property
    def next_page(self) -> int | None:
        more = self.query.skipped + self.query.limit < self.matching
        return self.query.page + 1 if more else None

    def to_json(self) -> dict[str, Any]:
        return {
            "now": self.now,
            "stale_after": self.stale_after,
            "machines": [machine._asdict() for machine in self.machines],
            "agents": [{"machine": machine.name, **agent} for machine, agent in self.rows],
            "matching": self.matching,
            "next_page": self.next_page,
        }
