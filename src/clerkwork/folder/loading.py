"""Read a folder: its agent, recipes, sub-agents, functions and schedules."""

import importlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.recipe_ids import checked_id, checked_version
from clerkwork.agents.definition.recipes import AgentParts, Recipe, ResolvedRecipes
from clerkwork.agents.models.protocol import Model
from clerkwork.agents.search.embeddings import INDEX_FILE, Embeddings
from clerkwork.contracts.contract import Contract
from clerkwork.errors import UsageError
from clerkwork.folder import remote
from clerkwork.folder.config import AGENT_KEYS, RECIPE_KEYS, Config
from clerkwork.folder.handoffs import handoffs_in
from clerkwork.folder.languages import locale_options, reader_in
from clerkwork.folder.layout import entries, entry, read_env_file
from clerkwork.folder.parts import FolderParts
from clerkwork.folder.problems import FolderError, Problems
from clerkwork.functions.importing import import_failure
from clerkwork.runs.programs import Target
from clerkwork.suggestions import suggestion

if TYPE_CHECKING:
    from clerkwork.runs.schedules import Schedule

AGENT_NAME = "agent"
DEEPEST_AGENT = 8
_ROOT_ONLY = ("schedules", "fleet", "language", "timezone", "channels", "public_url")


@dataclass(frozen=True)
class Folder:
    path: Path
    config: dict[str, Any]
    # Everything that can be started, the agent included.
    targets: list[Target]
    agent: Agent | None
    schedules: "list[Schedule]" = field(default_factory=list)
    # The `reader`, `language` and `timezone` that the folder gives, for a Clerk.
    clerk_options: dict[str, Any] = field(default_factory=dict)


class _Inherited(NamedTuple):
    """What a sub-agent has from its parent, unless it names its own."""

    model: str | Model | None = None
    reader: Any = None


@asynccontextmanager
async def open_folder(path: Path, *, model: str | Model | None = None) -> AsyncIterator[Folder]:
    """Load a folder. Whatever it connects to stays open until the block ends.

    `model` takes the place of every model that the folder names, those of sub-agents included.
    """
    async with AsyncExitStack() as connections:
        reader = FolderReader(Path(path), model, connections)
        folder = await reader.read()
        reader.problems.raise_first()
        yield folder


def load_recipe(path: Path) -> Recipe:
    """A recipe's folder, for an agent that is written in Python."""
    reader = FolderReader(Path(path).parent, None, None)
    recipe = reader.recipe(Path(path).resolve(), ())
    reader.problems.raise_first()
    return recipe


class FolderReader:
    """Reads all that it can, and leaves the rest in `problems`.

    Without `connections` it starts and reaches nothing, so remote functions are left out.
    """

    def __init__(
        self, root: Path, model: str | Model | None, connections: AsyncExitStack | None
    ) -> None:
        self.root = root.resolve()
        self.problems = Problems()
        self.parts = FolderParts(self.root, self.problems)
        # Each agent's folder that was read, with its settings and all that its model may call.
        self.read_agents: list[tuple[Config, ResolvedRecipes]] = []
        self.recipes: dict[Path, Recipe] = {}
        self._readers: dict[Path, Any] = {}
        self._model = model
        self._connections = connections
        self._has_remote = False

    async def read(self) -> Folder:
        if not self.root.is_dir():
            raise UsageError(f"There is no folder {self.root}. Make one with `clerkwork init`.")
        with self.problems.at(self.root / ".env"):
            read_env_file(self.root)
        config = Config(entry(self.root, "agent.toml"), AGENT_KEYS, self.problems)
        name = config.values.get("name", AGENT_NAME)
        options = locale_options(self.root, config, self.problems)
        agent, targets = await self._agent(self.root, config, name, _Inherited(), 0)
        if reader := self._reader(self.root, config):
            options["reader"] = reader
        if agent and name in [target.name for target in targets]:
            problem = f'A function is named `{name}`, as the agent is. Set `name = "..."`.'
            config.complain(("name",), problem)
        targets = [*targets, agent] if agent else targets
        schedules = self._schedules(config, targets, agent)
        return Folder(self.root, config.raw, targets, agent, schedules, options)

    async def _agent(
        self, folder: Path, config: Config, name: str, inherited: _Inherited, depth: int
    ) -> tuple[Agent | None, list[Target]]:
        values = config.values
        model = (
            self._model or config.expanded("model", value=values.get("model")) or inherited.model
        )
        if (reader := self._reader(folder, config)) is None:
            reader = inherited.reader
        parts = self.parts.of(folder)
        parts["functions"] += await self._remote(folder, config)
        agents = await self._sub_agents(folder, _Inherited(model, reader), depth + 1)
        handoffs = handoffs_in(config, {agent.name: agent for agent in agents}) if model else []
        parts["functions"] += [agent for agent in agents if agent not in handoffs]
        parts["recipes"] = self._recipes(folder, config, ())
        if not self._connections and any(table in values for table in remote.TABLES):
            # Remote functions have names only once their servers have been asked.
            parts["skills"] = [replace(skill, after=()) for skill in parts["skills"]]
        options = self._options(folder, config)
        options["handoffs"] = handoffs
        with self.problems.at(config.file, config.line("recipes")):
            agent = Agent(name, model=model, reader=reader, **parts, **options) if model else None
            # Remote functions have names only once their servers have been asked.
            if agent and (self._connections or not self._has_remote):
                agent.check_guards()
            resolved = agent.parts if agent else ResolvedRecipes(name, AgentParts(**parts), {})
            self.read_agents.append((config, resolved))
            return agent, list(resolved.functions.values())
        return None, parts["functions"]

    def _reader(self, folder: Path, config: Config) -> Any:
        if folder not in self._readers:
            self._readers[folder] = reader_in(folder, config, self.problems, self._model)
        return self._readers[folder]

    def _options(self, folder: Path, config: Config) -> dict[str, Any]:
        values = config.values
        fallbacks = () if self._model else values.get("fallbacks", ())
        options = {
            "description": values.get("description", ""),
            "fallbacks": config.expanded("fallbacks", value=fallbacks),
            "memory": values.get("memory", False),
            "code": values.get("code", False),
            "stream": values.get("stream", False),
            "settings": config.settings(),
            "limits": config.limits(),
        }
        with self.problems.at(config.file, config.line("embeddings")):
            if model := config.expanded("embeddings", value=values.get("embeddings")):
                is_local = model.startswith((".", "/")) or (folder / model).is_dir()
                model = folder / model if is_local else model
                options["embeddings"] = Embeddings(model, index=self.root / INDEX_FILE)
        with self.problems.at(config.file, config.line("documents")):
            documents = entry(folder, values.get("documents") or "documents")
            if values.get("documents") or documents.is_dir():
                from clerkwork.agents.prompt.retrieval import Documents

                options["retrieval"] = Documents(
                    documents,
                    name=self.parts.relative(documents),
                    embeddings=options.get("embeddings"),
                )
        if "output" in values:
            with self.problems.at(config.file, config.line("output")):
                options["output"] = Contract.load(folder / values["output"])
        return options

    async def _remote(self, folder: Path, config: Config) -> list[Target]:
        self._has_remote |= any(table in config.values for table in remote.TABLES)
        errors: list[Any] = remote.remote_problems(folder, config.values)
        if self._connections and not errors and not self.problems.found:
            try:
                opening = remote.open_remote(folder, config.values)
                return list(await self._connections.enter_async_context(opening))
            except UsageError as error:
                errors = [error]
        for each in errors:
            config.complain(getattr(each, "key", ()), str(each))
        return []

    async def _sub_agents(self, folder: Path, inherited: _Inherited, depth: int) -> list[Target]:
        agents: list[Target] = []
        for home in entries(entry(folder, "agents")):
            if depth > DEEPEST_AGENT:
                self.problems.add(home, None, f"Agents nest {DEEPEST_AGENT} deep at most.")
                continue
            config = Config(entry(home, "agent.toml"), AGENT_KEYS, self.problems)
            for key in [key for key in _ROOT_ONLY if key in config.values]:
                config.complain((key,), f"`{key}` belongs in the top folder's agent.toml.")
            name = config.values.get("name", home.name)
            if not (name.isascii() and name.replace("-", "_").isidentifier() and len(name) <= 64):
                problem = f"A model cannot call `{name}`. Use letters, digits, `-` and `_`."
                self.problems.add(home, None, problem)
            agent, _ = await self._agent(home, config, name, inherited, depth)
            agents += [agent] if agent else []
        return agents

    def _recipes(self, folder: Path, config: Config, within: tuple[Path, ...]) -> list[Recipe]:
        """Those that the file lists or, if it has no list, all under `recipes/`."""
        nearby = [*entries(entry(folder, "recipes")), *entries(entry(self.root, "recipes"))]
        # A recipe's bases are its neighbours.
        nearby += entries(folder.parent) if within else []
        homes = {home.name: home for home in reversed(nearby)}
        own = [home.name for home in entries(entry(folder, "recipes"))]
        recipes = []
        for name in config.values.get("recipes", own):
            with self.problems.at(config.file, config.line("recipes")):
                home = homes.get(name, folder / name).resolve()
                if home.is_dir() and home in within:
                    raise UsageError(f"The recipe `{name}` includes itself. Break the circle.")
                if not home.is_dir() and ":" not in name:
                    raise UsageError(
                        f"There is no recipe `{name}`. {suggestion(name.lower(), homes)}"
                    )
                recipes.append(self.recipe(home, within) if home.is_dir() else _imported(name))
        return recipes

    def recipe(self, home: Path, within: tuple[Path, ...]) -> Recipe:
        if home in self.recipes:
            return self.recipes[home]
        config = Config(entry(home, "recipe.toml"), RECIPE_KEYS, self.problems)
        id, version = "unnamed", "0.0.0"
        with self.problems.at(config.file, config.line("id")):
            id = checked_id(config.values.get("id", home.name), "Recipe")
        with self.problems.at(config.file, config.line("version")):
            if "version" not in config.raw:
                raise FolderError(config.file, None, 'A recipe needs a `version`, such as "1.0.0".')
            version = checked_version(config.values.get("version", version), f"Recipe {id!r}")
        bases = self._recipes(home, config, (*within, home))
        self.recipes[home] = Recipe(id, version, **self.parts.of(home), recipes=bases)
        return self.recipes[home]

    def _schedules(
        self, config: Config, targets: list[Target], agent: Agent | None
    ) -> "list[Schedule]":
        schedules, named = [], {target.name: target for target in targets}
        for name, table in config.schedules().items():
            from clerkwork.runs.schedules import Schedule

            with self.problems.at(config.file, config.line("schedules", name)):
                if "cron" not in table or ("message" in table) == ("target" in table):
                    raise UsageError(
                        f"The schedule `{name}` needs a `cron`, and a `target` or a `message`."
                    )
                wanted = table.pop("target", agent.name if agent else AGENT_NAME)
                # Remote functions have names only once their servers have been asked.
                unseen = not self._connections and any(k in config.values for k in remote.TABLES)
                if wanted not in named and not unseen:
                    hint = suggestion(wanted.lower(), named)
                    raise UsageError(
                        f"The schedule `{name}` starts `{wanted}`, which is not here. {hint}"
                    )
                if "message" in table:
                    table["arguments"] = {"message": table.pop("message")}
                schedules.append(Schedule(name, target=named.get(wanted, wanted), **table))
        return schedules


def _imported(name: str) -> Recipe:
    module, _, attribute = name.partition(":")
    try:
        recipe = getattr(importlib.import_module(module), attribute)
    except BaseException as error:
        cause = import_failure(error)
        raise UsageError(f"The recipe `{name}` cannot be imported. {cause}.") from None
    if not isinstance(recipe, Recipe):
        raise UsageError(f"`{name}` is a `{type(recipe).__name__}`, not a `cw.Recipe`.")
    return recipe
