"""Every problem that can be found in a folder before a run."""

import difflib
import io
import re
from contextlib import AsyncExitStack
from itertools import combinations
from pathlib import Path

from dotenv.parser import parse_stream

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.definition.recipes import ResolvedRecipes
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.prompt.retrieval import Documents
from clerkwork.errors import ModelError
from clerkwork.folder.channels import read_channels
from clerkwork.folder.config import Config
from clerkwork.folder.layout import entries, entry
from clerkwork.folder.loading import Folder, FolderReader
from clerkwork.folder.problems import FolderError
from clerkwork.suggestions import nearest
from clerkwork.text_files import read_text

# The share of words that two descriptions have in common: in order for an error, or else a warning.
NEARLY_ALIKE, RATHER_ALIKE = 0.9, 0.8
_FOLDERS = ("functions", "facts", "guards", "skills", "recipes", "agents", "languages")
_PARTS = ("instructions.md", "agent.toml", "reader.py", *_FOLDERS)
_ARTICLES = ("a", "an", "the")


async def check_folder(
    path: Path, *, model: str | None = None, connect: bool = False
) -> tuple[Folder, list[FolderError]]:
    """The folder as far as it could be read, and its problems. `connect` also opens its servers."""
    async with AsyncExitStack() as connections:
        reader = FolderReader(path, model, connections if connect else None)
        folder = await reader.read()
    for config, parts in reader.read_agents:
        _check_models(config, model)
        _check_descriptions(reader, config, parts)
        _check_names(reader, config)
    if folder.agent:
        _check_documents(reader, folder.agent)
    _check_guards(reader, folder)
    if folder.config.get("channels"):
        read_channels(folder, reader.problems)
    _check_env_file(reader, folder.path / ".env")
    file = entry(folder.path, "instructions.md")
    if file.exists() and not folder.agent and not reader.problems.found:
        reader.problems.add(
            file, None, "No model reads this. Name one in agent.toml.", warning=True
        )
    return folder, sorted(reader.problems.found, key=lambda p: (p.warning, p.file, p.line or 0))


def _check_models(config: Config, override: str | None) -> None:
    values = config.values
    named = [
        *((key, values.get(key)) for key in ("model", "reader")),
        *(("fallbacks", m) for m in values.get("fallbacks", ())),
    ]
    for key, written in [("model", override)] if override else named:
        if not written or "${" in (name := config.expanded(key, value=written)):
            continue
        try:
            getattr(resolve_model(name), "context_window", None)
        except ModelError as error:
            # The machine that checks a folder often has no keys, and need not.
            config.complain((key,), str(error), warning="environment variable" in str(error))


def _check_descriptions(reader: FolderReader, config: Config, parts: ResolvedRecipes) -> None:
    """A model tells functions apart by their descriptions."""
    described = {}
    for name, target in parts.functions.items():
        words = re.findall(r"\w+", target.contract.description.casefold())
        if words and not (isinstance(target, Agent) and name.casefold() in words):
            described[name] = [word.removesuffix("s") for word in words if word not in _ARTICLES]
    for (first, one), (second, other) in combinations(described.items(), 2):
        matcher = difflib.SequenceMatcher(None, one, other, autojunk=False)
        if matcher.quick_ratio() >= RATHER_ALIKE:
            reader.problems.add(
                *reader.parts.place(parts.functions[second], config.file),
                f"`{second}` and `{first}` are described nearly alike, so a model may mix them up. "
                "Say in each when to use it.",
                warning=matcher.ratio() < NEARLY_ALIKE,
            )


def _check_names(reader: FolderReader, config: Config) -> None:
    folder = config.file.parent
    for found in sorted(folder.glob("[!_.]*")):
        meant = nearest(found.name.lower(), _PARTS, 0.85)
        if meant and not entry(folder, meant).exists():
            reader.problems.add(
                found, None, f"This is not read. Did you mean `{meant}`?", warning=True
            )
    for home in entries(entry(folder, "recipes")):
        if home.resolve() not in reader.recipes:
            problem = f"The recipe `{home.name}` is not used. Add it to `recipes`."
            config.complain(("recipes",), problem, warning=True)


def _check_guards(reader: FolderReader, folder: Folder) -> None:
    agents = [a for each in folder.targets if isinstance(each, Agent) for a in each.all_agents()]
    listed = {guard for _, parts in reader.read_agents for guard in parts.guards.values()}
    if listed and not folder.agent and not reader.problems.found:
        problem = "Guards check an agent, and this folder has none. Name a model in agent.toml."
        reader.problems.add(entry(folder.path, "guards"), None, problem, warning=True)
    listed |= {guard for agent in agents for guard in agent.guards}
    for guard, file in reader.parts.loose_guards.items():
        if guard not in listed:
            problem = f"No agent has the guard `{guard.name}`. Move it to guards/."
            reader.problems.add(file, None, problem, warning=True)


def _check_env_file(reader: FolderReader, file: Path) -> None:
    with reader.problems.at(file):
        for binding in parse_stream(io.StringIO(read_text(file) if file.is_file() else "")):
            if binding.error:
                text, line = binding.original
                line += text[: len(text) - len(text.lstrip())].count("\n")
                reader.problems.add(file, line, "This is not read. Write NAME=value.", warning=True)


def _check_documents(reader: FolderReader, top: Agent) -> None:
    for agent in top.all_agents():
        for file in agent.retrieval.files() if isinstance(agent.retrieval, Documents) else ():
            with reader.problems.at(file):
                read_text(file)
