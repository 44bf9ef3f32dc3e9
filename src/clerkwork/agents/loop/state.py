"""What an agent knows while a worker holds its run.

Replay rebuilds only the transcript and the counts. The rest is read when the model is next
called, from the code and the journal as they are then. That is why a deploy cannot break a replay.
"""

from collections import Counter, deque
from itertools import chain
from typing import Any

from clerkwork.agents.definition import manifest
from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.limits import LimitReached
from clerkwork.agents.loop.prefix_builder import PrefixBuilder
from clerkwork.agents.loop.tracing import Trace
from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.models.usage import Usage, usage_under
from clerkwork.agents.prompt.compaction import BYTES_PER_TOKEN, summary_prompt, to_summarise
from clerkwork.agents.prompt.history import ConversationHistory, Window, current_history
from clerkwork.agents.prompt.pieces import Call, Piece, Pieces, Prompt
from clerkwork.agents.prompt.prompt_store import PromptPrefix, store_scope
from clerkwork.agents.prompt.transcript import Transcript, replayed
from clerkwork.agents.reading.evidence import Evidence
from clerkwork.errors import ModelError
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import ModelReplied
from clerkwork.journal.queries.tables import RunRow, get_run, read_events
from clerkwork.paths import Path, value_at
from clerkwork.runs.steps.host import StepHost

# The share of a model's context window that a prompt may fill. The rest is for the reply.
_USABLE_WINDOW = 0.7
# Every turn pays for the whole prompt, so a vast window is not filled unless the user says so.
_LONGEST_PROMPT = 150_000


class AgentState:
    def __init__(self, agent: Agent, run: StepHost, values: dict[str, Any]) -> None:
        self.agent = agent
        self.run = run
        self.transcript = Transcript(run.id, values)
        self.sources = PrefixBuilder(agent, run)
        self.trace = Trace(agent.name, run.row, dry_run=run.closed)
        self.window = Window()
        self.models: list[str | Model] = []
        self.usage = Usage()
        self.turns = 0
        # Replies in a row that could not be used, and calls in a row of each function.
        self.mistakes = 0
        self.corrections = Counter[str]()
        self.call_ids: set[str] = set()
        self.uncounted_children: list[str] = []
        self._history = ConversationHistory()
        self._taken = 0
        self._evidence: Evidence | None = None
        self._recorded_history: dict[str, Any] = {}
        self._recorded_prefix: list[str] = []
        self._prefix = PromptPrefix()
        self._manifest_checked = False

    def take(self, replied: ModelReplied) -> Reply:
        """Take in a model's step, recorded or new."""
        reply = self.transcript.add_reply(replied)
        self.usage += Usage.of(replied)
        self.turns += not replied.is_summary
        self.call_ids.update([call.id for call in reply.calls])
        self._recorded_history = replied.history or self._recorded_history
        self._recorded_prefix = replied.prefix or self._recorded_prefix
        return reply

    # Before a model call

    async def prepare(self) -> None:
        agent, run = self.agent, self.run
        if not self.models:
            # A fork is in no conversation, but goes on from that of its original.
            forked = self._recorded_history.get("before")
            if (forked := forked or run.history.started.fork_of) or run.row.conversation:
                self._history = await run.read(current_history, run.database, forked or run.id)
                self.window = self._history.window
            await self.sources.gather(self.transcript.pieces[0].text)
            first: Any = agent.choice
            if agent.chooses_model:
                first = await self.sources.compute("The choice of model", first)
            self.models = [first, *agent.fallbacks]
        await self._check_limits()
        new = self.transcript.pieces[self._taken :]
        self._taken += len(new)
        self.window.extend(new)
        if self._evidence:
            self._evidence.add_pieces(new)
        self._prefix = self.sources.prefix(self.window.skills)

    async def _check_limits(self) -> None:
        name, limits = self.agent.name, self.agent.limits
        if self.mistakes > limits.corrections:
            last = self.transcript.pieces[-1].text
            raise ModelError(f"The model gave {self.mistakes} unusable replies in a row. {last}")
        if self.turns >= limits.turns:
            raise LimitReached(
                f"The agent `{name}` did not finish in {limits.turns} turns. Raise the limit `turns`."
            )
        while self.uncounted_children and (limits.tokens or limits.cost):
            self.usage += await self.run.read(usage_under, self.uncounted_children.pop())
        if limits.tokens and self.usage.tokens >= limits.tokens:
            raise LimitReached(
                f"The agent `{name}` has used {self.usage.tokens} tokens. "
                f"Raise the limit `tokens` from {limits.tokens}."
            )
        if limits.cost and self.usage.cost >= limits.cost:
            raise LimitReached(
                f"The agent `{name}` has spent ${self.usage.cost:.4f}. "
                f"Raise the limit `cost` from {limits.cost:g}."
            )
        if limits.cost and self.usage.unpriced:
            raise LimitReached(
                f"The agent `{name}` has a limit on `cost`, but its model's price is not known. "
                "Limit `tokens` instead."
            )

    def prompt_for(self, model: Model, overflows: int) -> Prompt:
        """The next prompt, or first a request for a summary. Each overflow halves the room."""
        prefix, window = self._prefix, self.window
        room = self._room(model, overflows)
        if room is not None and window.size > room:
            unfinished = self._history.unfinished
            if sources := to_summarise(window, self.run.id, unfinished, room):
                return summary_prompt(sources, self.run.id, prefix.settings)
        return Prompt(Pieces(prefix.pieces, window.pieces), prefix.tools, prefix.settings)

    def _room(self, model: Model, overflows: int) -> int | None:
        if overflows:
            return self.window.size >> overflows
        tokens = self.agent.limits.context
        if tokens is None and (whole := getattr(model, "context_window", None)):
            tokens = min(int(whole * _USABLE_WINDOW), _LONGEST_PROMPT)
        if tokens is None:
            return None
        size = tokens * BYTES_PER_TOKEN
        return max(size - self._prefix.size, size // 4)

    # After it

    def note_prompt(self, step: str, replied: ModelReplied) -> None:
        """Add what the journal still lacks for this prompt to be rebuilt."""
        run, prefix, agent = self.run, self._prefix, self.agent
        if (place := [store_scope(run.row), prefix.key]) != self._recorded_prefix:
            replied.prefix = place
            run.in_commit(lambda tx: prefix.store(tx, run.row))
        has_history = self._history.runs or self._recorded_history
        if has_history and (mark := self._history.mark()) != self._recorded_history:
            replied.history = mark
        if not self._manifest_checked:
            self._manifest_checked = True
            run.in_commit(lambda tx: manifest.bring_up_to_date(tx, run.id, agent.manifest(), step))

    async def unstated(self, call: Call) -> list[Path]:
        """The `Stated` values of a call that neither the person nor a function gave."""
        target, values = self.agent.functions.get(call.name), call.arguments
        if target is None or isinstance(values, str):
            return []
        if not (paths := target.contract.stated_paths(values)):
            return []
        evidence = self._evidence or await self._gather_evidence()
        return [path for path in paths if not evidence.supports(value_at(values, path))]

    async def _gather_evidence(self) -> Evidence:
        pieces = [*self.window.left_out, *self.window.pieces]
        if self.run.row.parent:
            # A sub-agent's message is a model's words. The person's are further up.
            above = await self.run.read(self._pieces_above, self.run.row)
            pieces = (
                pieces if above is None else [*above, *(p for p in pieces if p.id != "message")]
            )
        self._evidence = Evidence()
        self._evidence.add_pieces(pieces)
        return self._evidence

    def _pieces_above(self, tx: Transaction, run: RunRow) -> list[Piece] | None:
        found: list[Piece] | None = None
        for agent in [row for id in run.ancestors if (row := get_run(tx, id)).kind == "agent"]:
            transcript, turns = replayed(agent.id, read_events(tx, agent.number))
            deque(turns, 0)
            if found is None:
                earlier = current_history(tx, self.run.database, agent.id).window
                found = list(chain(earlier.left_out, earlier.pieces, transcript.pieces[:1]))
            found += transcript.pieces[1:]
        return found
