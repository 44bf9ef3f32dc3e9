"""`Agent`: instructions, facts, skills and functions around a model."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from clerkwork.agents.definition import attachments
from clerkwork.agents.definition.built_in import (
    FINAL_ANSWER,
    FIND_FUNCTIONS,
    FORGET,
    LOAD_SKILL,
    MESSAGE,
    REMEMBER,
    RUN_CODE,
)
from clerkwork.agents.definition.facts import Computed, Fact
from clerkwork.agents.definition.handoffs import Human, by_name, team_of
from clerkwork.agents.definition.limits import MOST_FUNCTIONS
from clerkwork.agents.definition.limits import Limits as Limits
from clerkwork.agents.definition.recipes import AgentParts, Facts, Recipe, ResolvedRecipes
from clerkwork.agents.definition.skills import Skill
from clerkwork.agents.models.protocol import Model
from clerkwork.agents.models.resolving import is_library_model, resolve_model
from clerkwork.agents.models.timeouts import check_timeouts
from clerkwork.agents.programs.tool import check_installed
from clerkwork.agents.reading.model_reader import as_reader, default_reader
from clerkwork.agents.search.embeddings import Embeddings, as_embeddings
from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.codec import Codec
from clerkwork.errors import ContractError, UsageError
from clerkwork.forms.reading.evidence import parts_of
from clerkwork.forms.reading.protocol import Reader
from clerkwork.runs.enabling import condition_of
from clerkwork.runs.guards.definition import Guard
from clerkwork.runs.programs import Program, Target
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.redact import Redact, redact_text
from clerkwork.secrets.wrap import masked
from clerkwork.suggestions import suggestion

if TYPE_CHECKING:
    from pydantic_ai.models import Model as LibraryModel

    from clerkwork.agents.prompt.prompt_store import PromptPrefix
    from clerkwork.agents.prompt.retrieval import Retriever
    from clerkwork.agents.search.catalogue import Catalogue
    from clerkwork.runs.steps.host import StepHost
    from clerkwork.runs.steps.runner import StepRunner

RECIPE_ATTRIBUTE = "$recipe:"


class Agent(Program[Any]):
    """Start it with a message, call it from a workflow, or list it among another's functions.

    `model` is `"provider:name"`, a pydantic-ai model, a `Model`, or a function of the `CallContext`
    that gives one.
    `output` is a type or a `Contract` that the answer must fit; without it the answer is text.
    `embeddings` ranks by meaning what `find_functions` finds, if there are too many to show.
    `reader` reads the person's replies. It is the agent's own model if that is a provider's.
    `handoffs` are those to whom it may give the conversation. With `stream`, the person sees
    its words even where it is a sub-agent.
    `code` lets the model write programs that call its functions.
    """

    kind = "agent"
    reads_its_stored_run = True
    speaks_for_a_model = True

    def __init__(
        self,
        name: str,
        *,
        model: "str | Model | LibraryModel | Computed[str | Model | LibraryModel]",
        instructions: str | Fact = "",
        functions: Iterable[Target] = (),
        facts: Facts | None = None,
        skills: Iterable[Skill] = (),
        recipes: Iterable[Recipe] = (),
        guards: Iterable[Guard] = (),
        retrieval: "Retriever | None" = None,
        embeddings: Embeddings | str | None = None,
        memory: bool = False,
        code: bool = False,
        output: Any = None,
        description: str = "",
        fallbacks: "Iterable[str | Model | LibraryModel]" = (),
        settings: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        reader: Reader | str | Model | Literal[False] | None = None,
        handoffs: "Iterable[Agent | Human]" = (),
        stream: bool = False,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ContractError(f"An agent needs a name, such as 'desk', not {name!r}.")
        self.name = name
        self.choice = _wrapped(model)
        self.fallbacks = [fallbacks] if isinstance(fallbacks, str) else [*map(_wrapped, fallbacks)]
        self.settings = dict(settings or {})
        if isinstance(self.choice, str) or getattr(self.choice, "from_provider", False):
            check_timeouts(self.settings)
        self.limits = limits or Limits()
        self._reader = reader if reader is None or reader is False else as_reader(reader)
        self.retrieval = _checked_retrieval(retrieval)
        self.embeddings = as_embeddings(embeddings)
        self.memory = memory
        self.stream = stream
        self.code = code
        self.result = Codec() if output in (None, str) or _is_contract(output) else Codec(output)
        self._output: Any = None if output is str else output
        self.description = description
        self._models: dict[str, Model] = {}
        # Prompts' fixed beginnings, by the skills that are loaded.
        self.prefixes: dict[frozenset[str], PromptPrefix] = {}
        self._check_models()
        built_in = {FINAL_ANSWER: "the agent's typed output"} if self._output is not None else {}
        built_in |= dict.fromkeys((REMEMBER, FORGET) if memory else (), "the agent's memory")
        if code:
            check_installed()
            built_in[RUN_CODE] = "the agent's programs"
        own = AgentParts(instructions, functions, facts, skills, recipes, guards)
        self.parts = ResolvedRecipes(name, own, built_in)
        self.functions = self.parts.functions
        self.guards = tuple(self.parts.guards.values())
        # The functions that `enabled=` may hide.
        self.conditional = {name: f for name, f in self.functions.items() if condition_of(f)}
        if self.parts.skills and LOAD_SKILL in self.functions:
            raise ContractError(f"`{LOAD_SKILL}` is how the model loads a skill. Rename yours.")
        # The functions that the model is shown only once it has found them.
        self.searchable = self._too_many_to_show()
        self.handoffs = by_name(name, handoffs)
        self.team: dict[str, Agent] = team_of(self)

    def check_guards(self) -> None:
        """A guard that names a function wrongly would let every call of it through."""
        targets = [each for agent in self.all_agents() for each in agent.functions.values()]
        names = {target.name for target in targets}
        # There is no telling which functions these will call.
        runs_code = any(t.kind == "workflow" or getattr(t, "expansion", None) for t in targets)
        for guard in self.guards:
            checked = guard.spelt if runs_code and guard.on == "call" else guard.functions
            for name in sorted(set(checked or ()) - names):
                raise ContractError(
                    f"The guard `{guard.name}` stands at `{name}`, which the agent `{self.name}` "
                    f"cannot call. {suggestion(name, names)}".strip()
                )

    def _too_many_to_show(self) -> dict[str, Target]:
        most = MOST_FUNCTIONS if self.limits.functions is None else self.limits.functions
        plain = {name: f for name, f in self.functions.items() if name not in self.parts.skill_of}
        if len(plain) <= most:
            return {}
        if FIND_FUNCTIONS in self.functions:
            raise ContractError(f"`{FIND_FUNCTIONS}` is how the model finds one. Rename yours.")
        return plain

    @cached_property
    def catalogue(self) -> "Catalogue":
        from clerkwork.agents.search.catalogue import Catalogue

        return Catalogue(self.name, self.searchable, self.embeddings)

    def find_functions(self, query: str, hidden: Collection[str] = ()) -> list[str]:
        """The names that a first search finds, best first. It has no run, so asks no `enabled=`."""
        return list(self.catalogue.search(query, hidden, ()).names)

    def _check_models(self) -> None:
        for model in [*([] if self.chooses_model else [self.choice]), *self.fallbacks]:
            if isinstance(model, str) and model:
                continue
            if not hasattr(model, "reply") or not hasattr(model, "name"):
                raise ContractError(
                    f"The agent `{self.name}` needs a model such as 'openai:gpt-6.1-sol', not {model!r}."
                )
            self.model_for(model)

    @property
    def chooses_model(self) -> bool:
        return callable(self.choice) and not hasattr(self.choice, "reply")

    def subagents(self) -> Iterator["Agent"]:
        """The agents that it may call, and theirs. Those that it hands off to call for it."""
        for target in (each for agent in self.team.values() for each in agent.functions.values()):
            if isinstance(target, Agent):
                yield from target.team.values()
                yield from target.subagents()

    def all_agents(self) -> list["Agent"]:
        """Every agent that may take part in one of its runs, itself first."""
        return [*self.team.values(), *self.subagents()]

    @property
    def has_typed_output(self) -> bool:
        return self._output is not None

    def has_model(self, name: str) -> bool:
        return name in self._models

    def model_for(self, model: str | Model) -> Model:
        """The model itself, or the one of that name. Each provider's client is made once."""
        if not isinstance(model, str):
            model = resolve_model(model)
            self._models[model.name] = model
            return model
        if model not in self._models:
            self._models[model] = resolve_model(model)
        return self._models[model]

    @property
    def model(self) -> Model:
        if self.chooses_model:
            raise UsageError(f"The agent `{self.name}` chooses its model for each run.")
        return self.model_for(self.choice)

    @cached_property
    def contract(self) -> Contract:  # type: ignore[override]
        properties = {"message": MESSAGE, "attachments": attachments.SCHEMA}
        schema = {"type": "object", "properties": properties, "required": ["message"]}
        outputs = self._output.schema if _is_contract(self._output) else self.result.schema
        outputs = {"type": "string"} if self._output is None else outputs
        about = self.description or f"Hand a task to the agent {self.name}, and get its answer."
        return Contract(self.name, schema, description=about, outputs=outputs)

    @cached_property
    def output(self) -> Contract | None:
        """The contract of `final_answer`. An answer that is not an object goes in `value`."""
        if self._output is None or _is_contract(self._output):
            return self._output  # type: ignore[no-any-return]
        if self.output_is_wrapped:
            return Contract.of_value(FINAL_ANSWER, "value", self.result.schema)
        return Contract(FINAL_ANSWER, self.result.schema)

    @cached_property
    def output_is_wrapped(self) -> bool:
        return not _is_contract(self._output) and self.result.schema.get("type") != "object"

    def named_arguments(self, arguments: Any) -> Any:
        if isinstance(arguments, list | tuple):
            return attachments.message_of(arguments)
        return {"message": arguments} if isinstance(arguments, str) else arguments

    def redact_arguments(self, values: dict[str, Any], redact: Redact) -> dict[str, Any]:
        if isinstance(message := values.get("message"), str):
            return values | {"message": redact_text(message, redact)}
        return values

    def wrap_arguments(self, values: dict[str, Any], secrets: KnownSecrets) -> dict[str, Any]:
        # Attachments are not text.
        return {name: v if name == "attachments" else secrets.wrap(v) for name, v in values.items()}

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        from clerkwork.agents.definition.manifest import manifest_of

        self.check_guards()
        return manifest_of(self)

    def manifest(self) -> dict[str, Any]:
        return self._manifest

    async def reader(self, run: "StepHost") -> Reader | Literal[False] | None:
        if self._reader is not None:
            return self._reader
        return default_reader(await self.chosen_model(run), self.settings)

    async def chosen_model(self, run: "StepHost") -> Model:
        from clerkwork.agents.loop.prefix_builder import PrefixBuilder

        choice: Any = self.choice
        if self.chooses_model:
            choice = await PrefixBuilder(self, run).compute("The choice of model", choice)
        # Importing a provider takes a second or two, in which other runs go on.
        return await run.in_thread(self.model_for, choice)

    async def ask_model(self, run: "StepHost", text: str, model: Any) -> tuple[str, dict[str, Any]]:
        from clerkwork.agents.loop.guarding import ask_model

        return await ask_model(self, run, text, model)

    def made_up(self, result: Any) -> list[Any]:
        values = {"value": masked(result)} if self.output_is_wrapped else masked(result)
        stated = (
            self.output.stated_paths(values) if self.output and isinstance(values, dict) else []
        )
        return [v for path, v in parts_of(values) if not any(path[: len(p)] == p for p in stated)]

    def reserved_attributes(self) -> dict[str, str]:
        return {RECIPE_ATTRIBUTE + id: recipe.version for id, recipe in self.parts.recipes.items()}

    async def main(self, steps: "StepRunner", values: dict[str, Any]) -> Any:
        from clerkwork.agents.loop.turns import converse

        return await converse(self, steps, values)


def _checked_retrieval(given: "Retriever | None") -> "Retriever | None":
    if given is None or (callable(getattr(given, "search", None)) and not isinstance(given, type)):
        return given
    raise ContractError(
        "`retrieval` takes `cw.Documents(folder)`, or an object with a method "
        f"`search(query, limit, call)`, not {given!r:.80}."
    )


def _wrapped(model: Any) -> Any:
    return resolve_model(model) if is_library_model(model) else model


def _is_contract(output: Any) -> bool:
    return isinstance(output, Contract)
