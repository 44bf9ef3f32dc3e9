"""The model calls of a run and of the runs around it, and the models that can replay them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.built_in import RUN_CODE
from clerkwork.agents.models.protocol import Model, Reply
from clerkwork.agents.programs.rounds import calls_of
from clerkwork.agents.prompt.model_calls import RecordedModelCall, model_calls
from clerkwork.agents.prompt.pieces import Origin, Piece, Prompt
from clerkwork.errors import RunExpired, UsageError
from clerkwork.explain.fixes.present import as_it_is_now
from clerkwork.explain.search.editable_prompt import EditablePrompt
from clerkwork.explain.sources.source import CallSource
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import ModelReplied
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import descendants, get_run, read_events
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.runs.programs import Target
from clerkwork.secrets.redact import Redact

# Anything shorter could be in a question by chance.
_SHORTEST_QUOTE = 8


class AgentNeeded(UsageError):
    """A run's model or agent is an object in code that has not been loaded."""


def calls_under(tx: Transaction, run_id: str) -> list[RecordedModelCall]:
    """The calls of a run and its descendants, oldest first, with the run's own last of all."""
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(
            f"The data of run {run_id} has been erased, so its model calls cannot be replayed."
        )
    found = []
    for member in [run, *descendants(tx, run)]:
        if member.kind == "agent" and not member.erased:
            times = {
                event.step: event.at
                for event in read_events(tx, member.number)
                if isinstance(event, ModelReplied)
            }
            found += [
                (-len(member.ancestors), times[c.step], c) for c in model_calls(tx, member.id)
            ]
    found.sort(key=lambda entry: entry[:2])
    return [call for *_, call in found if call.prompt.purpose == "reply"]


class JournalReplays:
    """Replays are erased with the run whose call they replay."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, run: str, key: str) -> dict[str, Any] | None:
        stored: dict[str, Any] | None = await self._database.read(records.get, f"why:{run}", key)
        return stored

    async def put(self, run: str, key: str, reply: dict[str, Any]) -> None:
        await self._database.write(records.put, run, f"why:{run}", key, reply)


class RecordedCalls(CallSource):
    def __init__(
        self,
        database: Database,
        targets: Mapping[str, Target],
        model: str | Model | None,
        redact: Redact = None,
    ) -> None:
        super().__init__(model)
        self._database = database
        self._redact = redact
        listed = [target for target in targets.values() if isinstance(target, Agent)]
        self._agents = [each for agent in listed for each in agent.all_agents()]
        self._calls: dict[str, list[RecordedModelCall]] = {}

    async def calls(self, run_id: str) -> list[RecordedModelCall]:
        if run_id not in self._calls:
            self._calls[run_id] = await self._database.read(calls_under, run_id)
        return self._calls[run_id]

    async def program_calls(self, origin: Origin) -> list[StepRecord]:
        """The calls behind a result, if it is a program's."""

        def read(tx: Transaction) -> list[StepRecord]:
            recorded = read_events(tx, get_run(tx, origin.run or "").number)
            return calls_of(origin.step or "", step_records(recorded))

        is_program = origin.function == RUN_CODE and origin.run
        return await self._database.read(read) if is_program else []

    async def editable(self, call: RecordedModelCall) -> EditablePrompt:
        """A call, with the replies of earlier agents of its workflow that its question quotes."""
        editable = EditablePrompt(call)
        parent = (await self._database.read(get_run, call.run)).parent
        family = await self.calls(parent) if parent else []
        earlier = takewhile(lambda other: other.run != call.run, family)
        quoted = {
            text: Piece(f"{c.run}/reply:{c.step}", "reply", text, Origin(run=c.run, step=c.step))
            for c in earlier
            if len(text := c.reply.text.strip()) >= _SHORTEST_QUOTE and text in editable.question
        }
        return EditablePrompt(call, list(quoted.values()))

    async def model(self, call: RecordedModelCall) -> Model:
        """The model that made the call: an agent's own object if it has one of that name."""
        name, agents = await self._agents_of(call)
        model = self._model_for(call, name, agents)
        for agent in agents:
            # The headers may hold a key, which is for the agent's own models alone.
            listed = model.name in (agent.choice, *agent.fallbacks) or agent.has_model(model.name)
            chosen = agent.chooses_model and model.name == call.model
            if (listed or chosen) and (headers := agent.settings.get("extra_headers")):
                return _WithHeaders(model, headers)
        return model

    async def present(self, call: RecordedModelCall) -> tuple[RecordedModelCall, list[str]]:
        name, agents = await self._agents_of(call)
        if not agents:
            raise AgentNeeded(
                f"The agent `{name}` is not loaded, so it cannot be tried as it is now. "
                "Give it to the Clerk, or name its folder with --dir."
            )
        return await as_it_is_now(call, agents[0], self._redact)

    async def _agents_of(self, call: RecordedModelCall) -> tuple[str, list[Agent]]:
        name = call.agent or (await self._database.read(get_run, call.run)).name
        return name, [agent for agent in self._agents if agent.name == name]

    def _model_for(self, call: RecordedModelCall, name: str, agents: list[Agent]) -> Model:
        if self._chosen is not None:
            return self.named(self._chosen)
        for agent in agents:
            if agent.has_model(call.model):
                return agent.model_for(call.model)
        if ":" not in call.model:
            raise AgentNeeded(
                f"Run {call.run} used the model {call.model!r}, which exists only as an object in "
                f"code. Give the Clerk the agent `{name}`, or name a model to replay it with."
            )
        return self.named(call.model)


class _WithHeaders:
    """Adds the headers of the live agent, which are never recorded with a prompt."""

    def __init__(self, model: Model, headers: Mapping[str, str]) -> None:
        self.name = model.name
        self._model = model
        self._settings = {"extra_headers": headers}

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        prompt = replace(prompt, settings=prompt.settings | self._settings)
        return await self._model.reply(prompt, on_text)
