"""The steps that bring functions and skills into the model's view."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from clerkwork.agents.definition.built_in import FIND_FUNCTIONS, LOAD_SKILL
from clerkwork.agents.definition.skills import Skill, on_offer, unlocked
from clerkwork.agents.loop.state import AgentState
from clerkwork.agents.prompt.loaded import Loaded
from clerkwork.agents.prompt.transcript import FIND_STEP, RULES_STEP
from clerkwork.errors import CallFailed
from clerkwork.forms.reading.evidence import Returned
from clerkwork.functions.calling import CallContext
from clerkwork.journal.events import StepCompleted, StepFailed
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.enabling import hidden_among
from clerkwork.runs.steps.base import EffectStep
from clerkwork.runs.steps.runner import StepRunner
from clerkwork.secrets.wrap import masked

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent


def is_in_view(agent: "Agent", loaded: Loaded, function: str) -> bool:
    if function in agent.searchable:
        return function in loaded.found
    return (skill := agent.parts.skill_of.get(function)) is None or skill in loaded.skills


def how_to_load(agent: "Agent", loaded: Loaded, function: str) -> str | None:
    """What the model can do about a function that is not in view, if anything."""
    if function in agent.searchable:
        return f"`{function}` was not called. Find it with {FIND_FUNCTIONS} first."
    if (skill := agent.parts.skill_of[function]) in on_offer(agent.parts.skills, loaded.skills):
        return f"`{function}` belongs to the skill `{skill}`. Call {LOAD_SKILL} first."
    return None


class _NamesStep(EffectStep):
    def storable(self, result: Any) -> Any:
        """The names are the agent's own, and have to stay whole even where one resembles a secret."""
        return result


class FindStep(_NamesStep):
    """A call of `find_functions`. Its result is the data of a `Found`."""

    def __init__(self, state: AgentState, query: str) -> None:
        super().__init__(FIND_STEP, FIND_FUNCTIONS, self._find)
        self.arguments = {"query": query}
        self._agent = state.agent
        self._in_view = state.loaded.found

    async def _find(self) -> dict[str, Any]:
        agent, run = self._agent, self.run
        call = CallContext(run.settings.deps, run.principal, run_id=run.id)
        hidden = await hidden_among(agent.conditional.values(), call, run.in_thread)
        query = self.arguments["query"]
        # The first use of the catalogue builds it, so that too is done in the thread.
        found = await run.in_thread(lambda: agent.catalogue.search(query, hidden, self._in_view))
        return found.to_data()


def stop_if_search_failed(log: StepRecord) -> None:
    """Told of that, a model could only answer without the function that it needs."""
    if log.kind == FIND_STEP and (failed := log.latest(StepFailed)):
        raise CallFailed(f"`{FIND_FUNCTIONS}` failed. {failed.error.message}", failed.error.type)


class SkillRules:
    """Before a model's step `N`, the step `N.skills` loads the skills whose rules hold."""

    def __init__(self, state: AgentState, steps: StepRunner) -> None:
        self._state = state
        self._steps = steps
        self._evidence_taken = 0

    @property
    def _skills(self) -> dict[str, Skill]:
        # A handoff changes the agent in the middle of a run.
        return self._state.agent.parts.skills

    async def apply(self, step: str, logs: Sequence[StepRecord]) -> None:
        """`logs` are the steps that followed the last reply."""
        id, recorded = f"{step}.skills", self._state.run.history.unclaimed
        if not self._skills and id not in recorded:
            return
        results = self._new_results(logs)
        if id in recorded or (step not in recorded and self._may_load(results, step)):
            rules = _NamesStep(RULES_STEP, "", partial(self._due, results))
            await self._steps.perform(rules, id)
            self._state.transcript.add_loaded_by_rule(rules.log)

    def _new_results(self, logs: Sequence[StepRecord]) -> list[tuple[str, Any]]:
        evidence = self._state.transcript.evidence
        new, self._evidence_taken = evidence[self._evidence_taken :], len(evidence)
        results = [(item.function, item.result) for item in new if isinstance(item, Returned)]
        # A sub-agent's answer is no evidence, but it is a result.
        answers = ((log.name, log.latest(StepCompleted)) for log in logs if log.child)
        return results + [(n, masked(done.result)) for n, done in answers if done and done.by_model]

    def _may_load(self, results: list[tuple[str, Any]], step: str) -> bool:
        # Before the first reply, what earlier runs loaded has not been read.
        loaded = self._state.loaded.skills
        skills = self._skills.values() if step == "1" else unlocked(self._skills, loaded)
        return any(self._subjects(skill, results) for skill in skills if skill.name not in loaded)

    def _subjects(self, skill: Skill, results: list[tuple[str, Any]]) -> list[Any]:
        """What the skill's rule is to be asked about."""
        if skill.triggers:
            return [result for function, result in results if function in skill.triggers]
        return [self._state.transcript.pieces[0].text] if skill.has_rule else []

    async def _due(self, results: list[tuple[str, Any]]) -> list[str]:
        await self._state.read_history()
        before = self._state.loaded.skills
        due: list[str] = []
        asked = set(before)
        # One that is loaded now may let another follow it.
        while waiting := [
            s for s in unlocked(self._skills, {*before, *due}) if s.name not in asked
        ]:
            asked.update(skill.name for skill in waiting)
            due += [skill.name for skill in waiting if await self._holds(skill, results)]
        return due

    async def _holds(self, skill: Skill, results: list[tuple[str, Any]]) -> bool:
        what = f"The `when` of the skill `{skill.name}`"
        for subject in self._subjects(skill, results):
            if await self._state.sources.compute(what, skill.holds, subject):
                return True
        return False
