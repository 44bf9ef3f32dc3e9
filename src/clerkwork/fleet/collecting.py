"""Turn a journal into a snapshot. Reads are short, since they share the event loop with runs."""

import asyncio
import base64
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from clerkwork.errors import DeadlineExceeded, JournalError, UsageError
from clerkwork.fleet.rules import Agent, clean, urgency
from clerkwork.fleet.settings import MACHINE_VARIABLE, Settings
from clerkwork.fleet.snapshot import MAX_AGENTS, Snapshot
from clerkwork.fleet.withholding import Secrets, credentials, is_shaped_like_a_path, with_variables
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import unsealed
from clerkwork.journal.events import RunFailed
from clerkwork.journal.queries import records, secret_events
from clerkwork.journal.queries.state import newest_page
from clerkwork.journal.queries.tables import (
    RunRow,
    read_attributes,
    read_ending,
)
from clerkwork.secrets.matching import SHORTEST_TRACED_SECRET
from clerkwork.secrets.wrap import secrets_in

RUNTIME = "clerkwork"
RUNS_A_PAGE, AGENTS_A_READ = 250, 10
_AFTER_EVERY_RUN = 2**31

# By a run's status: its state, its conversation's state, and the activity of either.
_SHOWN = {
    "waiting": ("running", "parked", "blocked"),
    "running": ("running", "live", "working"),
    "sleeping": ("running", "parked", "idle"),
    "completed": ("completed", "parked", "done"),
    "failed": ("failed", "parked", "done"),
    "cancelled": ("abandoned", "parked", "done"),
}


class ChosenRuns(dict[tuple[str, str], RunRow]):
    """The run that stands for each agent. The first run offered stands for its conversation."""

    @property
    def overflowing(self) -> bool:
        return len(self) > MAX_AGENTS

    def offer_page(self, tx: Transaction, status: str | None, before: int) -> int | None:
        """Offer runs of a status, or else ended ones. Returns where the next page starts, if needed."""
        if self.overflowing:
            return None
        runs = newest_page(tx, status, before, RUNS_A_PAGE)
        for run in runs:
            key = ("session", run.conversation) if run.conversation else ("run", run.id)
            self.setdefault(key, run)
        return runs[-1].number if len(runs) == RUNS_A_PAGE else None


def _unfinished(tx: Transaction) -> ChosenRuns:
    """In one read, so that a run cannot slip from one status to another unseen."""
    chosen = ChosenRuns()
    for status in ("waiting", "running", "sleeping"):
        before: int | None = _AFTER_EVERY_RUN
        while before:
            before = chosen.offer_page(tx, status, before)
    return chosen


def record_of(run: RunRow, labels: dict[str, str], model: Any, timed_out: bool) -> dict[str, Any]:
    run_state, session_state, activity = _SHOWN[run.status]
    record = {
        "kind": "run",
        "run_id": run.id,
        "runtime": RUNTIME,
        "model": model,
        "state": "timeout" if timed_out else run_state,
        "activity": activity,
        "task": None if is_shaped_like_a_path(task := labels.get("task", "")) else task,
        "repository": labels.get("repository"),
    }
    if run.conversation:
        # A conversation is never done: another message may come.
        record |= {"kind": "session", "session_id": run.conversation, "state": session_state}
        record["activity"] = "idle" if run.ending else activity
    return record


def _timed_out(tx: Transaction, run: RunRow) -> bool:
    ending = read_ending(tx, run) if run.status == "failed" else None
    return isinstance(ending, RunFailed) and ending.error.type == DeadlineExceeded.__name__


class ScopeSecrets(NamedTuple):
    """The secrets of a conversation or a run tree, as far as `place`."""

    place: int = 0
    secrets: Secrets = Secrets()

    def brought_up_to_date(self, tx: Transaction, scope: str) -> "ScopeSecrets":
        if not (events := secret_events.after(tx, scope, self.place)):
            return self
        found = [s for e in events if e.sealed for _, s in unsealed(e.sealed, tx.sealer)]
        texts = (text for text in secrets_in(found) if len(text) >= SHORTEST_TRACED_SECRET)
        return ScopeSecrets(events[-1].place, self.secrets.adding(texts))


class SnapshotCollector:
    """Takes snapshots of one journal, and searches each event for secrets only once."""

    def __init__(self, database: Database, settings: Settings, token: str | None = None) -> None:
        self._database = database
        self._settings = settings
        self._token = token or ""
        # By scope, for this snapshot and for the one before.
        self._sealed: dict[str, ScopeSecrets] = {}
        self._sealed_before: dict[str, ScopeSecrets] = {}

    async def snapshot(self) -> Snapshot:
        secrets = credentials(os.environ, [self._token, *self._journal_keys()])
        machine, now = self._settings.machine_name(), self._database.clock()
        if secrets.show_in(machine):
            raise UsageError(
                "This machine's name holds one of the process's secrets, so nothing is published. "
                f"Set {MACHINE_VARIABLE} to another name."
            )
        if not self._settings.agents:
            return Snapshot(machine, now, shares_agents=False, truncated=False, agents=[])
        chosen = await self._choose()
        runs = list(chosen.values())[:MAX_AGENTS]
        self._sealed_before, self._sealed = self._sealed, {}
        secrets = with_variables(secrets, os.environ)
        agents: list[Agent] = []
        for start in range(0, len(runs), AGENTS_A_READ):
            await asyncio.sleep(0)
            described = await self._database.read(self._agents, runs[start : start + AGENTS_A_READ])
            agents += map(secrets.withheld_from, described)
        agents.sort(key=urgency)
        return Snapshot(machine, now, True, chosen.overflowing, agents)

    def _journal_keys(self) -> Iterable[str]:
        sealer = self._database.sealer
        try:
            # Asking for the keys would make a key file where there is none.
            keys = sealer.keys if sealer.key_file and sealer.key_file.exists() else []
        except JournalError:
            keys = []
        return [base64.urlsafe_b64encode(key).decode() for key in keys]

    async def _choose(self) -> ChosenRuns:
        chosen = await self._database.read(_unfinished)
        before: int | None = _AFTER_EVERY_RUN
        while before:
            await asyncio.sleep(0)
            before = await self._database.read(chosen.offer_page, None, before)
        return chosen

    def _agents(self, tx: Transaction, runs: list[RunRow]) -> list[Agent]:
        labels = read_attributes(tx, [run.number for run in runs])
        agents = (self._agent(tx, run, labels[run.number]) for run in runs)
        return [agent for agent in agents if agent]

    def _agent(self, tx: Transaction, run: RunRow, labels: dict[str, str]) -> Agent | None:
        try:
            manifest = records.get(tx, records.MANIFEST, run.id) or {}
            record = record_of(run, labels, manifest.get("model"), _timed_out(tx, run))
            scope = secret_events.scope_of(tx, run.number)
            known = self._sealed.get(scope) or self._sealed_before.get(scope) or ScopeSecrets()
            self._sealed[scope] = sealed = known.brought_up_to_date(tx, scope)
        except JournalError:
            # Without the key, or with a damaged event, no label can be shown to hold no secret.
            return clean(record_of(run, {}, None, timed_out=False))
        agent = clean(record)
        return agent and sealed.secrets.withheld_from(agent)
