"""What an agent knows while a worker holds its run.

Replay rebuilds only the transcript and the counts. The rest is read when the model is next
called, from the code and the journal as they are then. That is why a deploy cannot break a replay.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from clerkwork.agents.definition import manifest
from clerkwork.agents.definition.limits import LimitReached
from clerkwork.agents.loop.handing_off import TurnHandoffs
from clerkwork.agents.loop.prefix_builder import PrefixBuilder
from clerkwork.agents.loop.tracing import Trace
from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.models.usage import Usage, usage_under
from clerkwork.agents.prompt.compaction import BYTES_PER_TOKEN, summary_prompt, to_summarise
from clerkwork.agents.prompt.history import ConversationHistory, Window, current_history
from clerkwork.agents.prompt.loaded import Loaded
from clerkwork.agents.prompt.pending import WaitingCall
from clerkwork.agents.prompt.pieces import Piece, Prompt
from clerkwork.agents.prompt.prompt_store import PromptPrefix, store_scope
from clerkwork.agents.prompt.transcript import CORRECTION_STEP, Transcript, replayed
from clerkwork.errors import ModelError
from clerkwork.forms.reading.evidence import Evidence, Given, Item, Replied, Returned
from clerkwork.forms.verdicts import only_asks
from clerkwork.functions.calling import CallContext
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import ModelAttemptFailed, ModelReplied
from clerkwork.journal.queries import holders
from clerkwork.journal.queries.tables import RunRow, get_run, read_events
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.enabling import hidden_among
from clerkwork.runs.guards.lookup import find_guards
from clerkwork.runs.steps.host import StepHost

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent

# The share of a model's context window that a prompt may fill. The rest is for the reply.
_USABLE_WINDOW = 0.7
# Every turn pays for the whole prompt, so a vast window is not filled unless the user says so.
_LONGEST_PROMPT = 150_000


class AgentState:
    def __init__(self, agent: "Agent", run: StepHost, values: dict[str, Any]) -> None:
        self.run = run
        self.handoffs = TurnHandoffs(agent, run)
        self.transcript = Transcript(run.id, values, run.history.started.at)
        self.trace = Trace(agent.name, run.row, dry_run=run.closed)
        self.window = Window()
        self.usage = Usage()
        self.turns = 0
        # Replies in a row that could not be used, and calls in a row of each function.
        self.mistakes = 0
        self.corrections = Counter[str]()
        self.call_ids: set[str] = set()
        self.uncounted_children: list[str] = []
        # The calls that each program has made, by its step.
        self.program_calls: dict[str, list[StepRecord]] = {}
        self._history = ConversationHistory()
        self._has_history = False
        self._taken = 0
        self._evidence: Evidence | None = None
        self._evidence_taken = 0
        self._is_sub_agent = False
        self._recorded_history: dict[str, Any] = {}
        self._recorded_prefix: list[str] = []
        self._prefix = PromptPrefix()
        self._manifest_checked = False
        self.become(agent)

    def become(self, agent: "Agent") -> None:
        """Set all that depends on the agent, which a handoff changes. The turn's counts go on."""
        self.agent = agent
        self.sources = PrefixBuilder(agent, self.run)
        self.models: list[str | Model] = []
        # The functions that the model is not shown. Until it is next called, all that may be hidden.
        self.hidden = frozenset(agent.conditional)

    def take(self, replied: ModelReplied) -> Reply:
        """Take in a model's step, recorded or new."""
        self.handoffs.next_reply()
        self.transcript.amend_for(replied)
        reply = self.transcript.add_reply(replied)
        self.usage += Usage.of(replied)
        self.turns += not replied.is_summary
        self.call_ids.update([call.id for call in reply.calls])
        self._recorded_history = replied.history or self._recorded_history
        self._recorded_prefix = replied.prefix or self._recorded_prefix
        return reply

    @property
    def pending(self) -> list[WaitingCall]:
        return self._history.pending

    @property
    def loaded(self) -> Loaded:
        history = self._history
        earlier = history.loaded if self._has_history else Loaded.from_data(self._recorded_history)
        return earlier.with_all(self.transcript.loads)

    @cached_property
    def may_withdraw(self) -> bool:
        """A side question leaves its form open, though a small model would sooner call it off."""
        started = self.run.history.started
        is_side_question = started.aside_of and only_asks(self.transcript.pieces[0].text)
        return started.is_in_chat and not is_side_question

    def count_readings(self, log: StepRecord) -> None:
        self.usage += Usage.in_events(log.events)

    def count_correction(self, log: StepRecord) -> None:
        if log.kind == CORRECTION_STEP:
            self.corrections[log.name] += 1
        else:
            self.corrections.pop(log.name, None)

    # Before a model call

    async def read_history(self) -> None:
        if self._has_history:
            return
        run = self.run
        # A fork is in no conversation, but goes on from that of its original.
        forked = self._recorded_history.get("before") or run.history.started.fork_of
        if forked or run.history.started.is_in_chat:
            self._history = await run.read(current_history, run.database, forked or run.id)
            self.window = self._history.window
            run.history.guessed_language = run.history.guessed_language or self._history.language
        self._has_history = True

    async def is_with_staff(self) -> bool:
        """Staff may get the conversation while this turn waits, so it is asked before each reply."""
        if (conversation := self.run.row.conversation) is None:
            return False
        if self._has_history and self.handoffs.first.handoffs:
            return await self.run.read(holders.handoff_of, conversation) is not None
        await self.read_history()
        return self._history.is_with_staff

    async def prepare(self) -> None:
        agent = self.agent
        if not self.models:
            await self.read_history()
            await self.sources.gather(self.transcript.pieces[0].text, self.window.pieces)
            await self.sources.carry_on(self._history.last_prefix, self.window.pieces)
            first: Any = agent.choice
            if agent.chooses_model:
                first = await self.sources.compute("The choice of model", first)
            self.models = [first, *agent.fallbacks]
        await self._check_limits()
        await self._bring_up_to_date()
        self._choose_prefix()

    async def prepare_round(self) -> None:
        """A program makes calls with no model call before them, even in a new process."""
        await self.read_history()
        await self._check_spending()
        await self._bring_up_to_date()

    async def _bring_up_to_date(self) -> None:
        if self.run.guards is None:
            await find_guards(self.run)
        if (agent := self.agent).conditional:
            run = self.run
            call = CallContext(run.settings.deps, run.principal, run_id=run.id)
            self.hidden = await hidden_among(agent.conditional.values(), call, run.in_thread)
        new = self.transcript.pieces[self._taken :]
        self._taken += len(new)
        self.window.extend(new)

    def _choose_prefix(self) -> None:
        offers_withdrawal = bool(self._history.pending) and self.may_withdraw
        self._prefix = self.sources.prefix(self.loaded, offers_withdrawal)
        if hand_off := self.handoffs.tool(self.agent):
            self._prefix = replace(self._prefix, tools=[*self._prefix.tools, hand_off])
        if self.hidden:
            shown = [tool for tool in self._prefix.tools if tool.name not in self.hidden]
            self._prefix = replace(self._prefix, tools=shown)

    async def _check_limits(self) -> None:
        name, limits = self.agent.name, self.agent.limits
        if self.mistakes > limits.corrections:
            last = self.transcript.pieces[-1].text
            raise ModelError(f"The model gave {self.mistakes} unusable replies in a row. {last}")
        if self.turns >= limits.turns:
            raise LimitReached(
                f"The agent `{name}` did not finish in {limits.turns} turns. Raise the limit `turns`."
            )
        await self._check_spending()

    async def _check_spending(self) -> None:
        name, limits = self.agent.name, self.agent.limits
        if not (limits.tokens or limits.cost):
            return
        while self.uncounted_children:
            self.usage += await self.run.read(usage_under, self.uncounted_children.pop())
        by_guards = Usage.in_events(chain(*self.run.history.guards_ran.values()))
        used = self.usage + by_guards
        if limits.tokens and used.tokens >= limits.tokens:
            raise LimitReached(
                f"The agent `{name}` has used {used.tokens} tokens. "
                f"Raise the limit `tokens` from {limits.tokens}."
            )
        if limits.cost and used.cost >= limits.cost:
            raise LimitReached(
                f"The agent `{name}` has spent ${used.cost:.4f}. "
                f"Raise the limit `cost` from {limits.cost:g}."
            )
        if limits.cost and used.unpriced:
            raise LimitReached(
                f"The agent `{name}` has a limit on `cost`, but its model's price is not known. "
                "Limit `tokens` instead."
            )

    def prompt_for(self, model: Model, overflows: int, amendments: Sequence[Piece] = ()) -> Prompt:
        """The next prompt, or first a request for a summary. Each overflow halves the room."""
        window = self.window
        if amendments:
            (window := window.copy()).extend(amendments)
        room = window.size >> overflows if overflows else self._room(model)
        is_full = room is not None and window.size + self._prefix.carried_size > room
        # Earlier messages' passages go before any of the conversation does.
        if is_full and self.sources.drop_carried():
            self._choose_prefix()
        prefix = self._prefix
        if room is not None and window.size > room:
            unfinished = self._history.unfinished
            if sources := to_summarise(window, self.run.id, unfinished, room):
                return summary_prompt(sources, self.run.id, prefix.settings)
        return prefix.prompt(window.pieces)

    def _room(self, model: Model) -> int | None:
        tokens = self.agent.limits.context
        if tokens is None and (whole := getattr(model, "context_window", None)):
            tokens = min(int(whole * _USABLE_WINDOW), _LONGEST_PROMPT)
        if tokens is None:
            return None
        size = tokens * BYTES_PER_TOKEN
        return max(size - self._prefix.size, size // 4)

    # After it

    def note_prompt(self, step: str, replied: ModelReplied | ModelAttemptFailed) -> None:
        """Add what the journal still lacks for this prompt to be rebuilt."""
        run, prefix, agent = self.run, self._prefix, self.handoffs.first
        if self.agent is not agent and isinstance(replied, ModelReplied):
            replied.agent = self.agent.name
        if (place := [store_scope(run.row), prefix.key]) != self._recorded_prefix:
            replied.prefix = place
            run.in_commit(lambda tx: prefix.store(tx, run.row))
        has_history = self._history.runs or self._recorded_history
        if has_history and (mark := self._history.mark()) != self._recorded_history:
            replied.history = mark
        if not self._manifest_checked:
            self._manifest_checked = True
            run.in_commit(lambda tx: manifest.bring_up_to_date(tx, run.id, agent.manifest(), step))

    async def evidence(self) -> Evidence:
        """All that the person has said and that functions have returned, so far."""
        run, own = self.run, self.transcript.evidence
        if self._evidence is None:
            await self.read_history()
            above = await run.read(self._evidence_above, run.row) if run.row.parent else None
            self._evidence = Evidence(run.history.locale(run.settings.locale))
            self._evidence.add(self._history.evidence if above is None else above)
            if above is not None:
                self._evidence.add(
                    [e for e in self._history.evidence if isinstance(e, Given | Returned)]
                )
            self._is_sub_agent = above is not None
            # A message that another model wrote is not the person's.
            sources = run.history.started.sources
            self._evidence_taken = int(
                above is not None or not (sources is None or "message" in sources)
            )
        new, self._evidence_taken = own[self._evidence_taken :], len(own)
        self._evidence.add(_unheard(new) if self._is_sub_agent else new)
        return self._evidence

    def _evidence_above(self, tx: Transaction, run: RunRow) -> list[Item] | None:
        found: list[Item] | None = None
        for agent in [row for id in run.ancestors if (row := get_run(tx, id)).kind == "agent"]:
            transcript, turns = replayed(agent.id, read_events(tx, agent.number))
            deque(turns, 0)
            if found is None:
                found = (
                    current_history(tx, self.run.database, agent.id).evidence + transcript.evidence
                )
            else:
                found += _unheard(transcript.evidence[1:])
        return found


def _unheard(items: list[Item]) -> list[Item]:
    """A sub-agent's replies go to its caller, so the person cannot have agreed to them."""
    return [item for item in items if not isinstance(item, Replied)]
