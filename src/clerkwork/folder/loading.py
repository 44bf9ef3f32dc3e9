"""Read a folder."""

import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clerkwork.agents.agent import Agent
from clerkwork.errors import UsageError
from clerkwork.folder.code import targets_in
from clerkwork.runs.programs import Target

AGENT_NAME = "agent"


@dataclass(frozen=True)
class Folder:
    path: Path
    config: dict[str, Any]
    # Everything that can be started, the agent included.
    targets: list[Target]
    agent: Agent | None


@asynccontextmanager
async def open_folder(path: Path, *, model: str | None = None) -> AsyncIterator[Folder]:
    """Load a folder. Whatever it connects to stays open until the block ends."""
    path = path.resolve()
    try:
        config = tomllib.loads(_text(path / "agent.toml"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path / 'agent.toml'}: {error}.") from None
    files = sorted((path / "functions").glob("[!_.]*.py"))
    targets = list({id(t): t for file in files for t in targets_in(file)}.values())
    agent = None
    if model := model or config.get("model"):
        instructions = _text(path / "instructions.md").strip()
        agent = Agent(AGENT_NAME, model=model, instructions=instructions, functions=targets)
    yield Folder(path, config, [*targets, *([agent] if agent else [])], agent)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeDecodeError):
        raise UsageError(f"{path} cannot be read as UTF-8 text. Save it as that.") from None
