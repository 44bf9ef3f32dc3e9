"""Open a folder's journal together with its code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from clerkwork.agents.definition.agent import Agent
from clerkwork.clerk.clerk import Clerk
from clerkwork.cli.looking import existing_journal, journal_of
from clerkwork.cli.terminal import diverted_output
from clerkwork.errors import UsageError
from clerkwork.fleet import publishing
from clerkwork.folder.loading import Folder, open_folder


@asynccontextmanager
async def working(
    folder: Path,
    journal: str | None,
    *,
    model: str | None = None,
    worker: bool | Literal["own"] = "own",
    create: bool = True,
    **options: Any,
) -> AsyncIterator[tuple[Clerk, Folder]]:
    """A clerk with the folder's code. What that code prints goes to stderr."""
    anywhere = nullcontext({"journal": journal_of(folder, journal)})
    with diverted_output(), anywhere if create else existing_journal(folder, journal) as where:
        async with (
            open_folder(folder, model=model) as loaded,
            Clerk(
                **where,
                targets=loaded.targets,
                worker=worker,
                schedules=loaded.schedules if worker is True else (),
                **loaded.clerk_options | options,
            ) as clerk,
        ):
            fleet = loaded.config.get("fleet") if worker is True else None
            async with publishing(clerk.database, fleet):
                yield clerk, loaded


def agent_of(folder: Folder) -> Agent:
    if folder.agent is None:
        raise UsageError("This folder names no model. Pass --model, or set it in agent.toml.")
    return folder.agent
