"""Serve the folder to an MCP client."""

import asyncio
import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from clerkwork.cli.app import HERE, Dir, Journal, Model, command
from clerkwork.cli.working import working
from clerkwork.errors import UsageError
from clerkwork.functions.calling import Principal
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.stdio import StdioDescriptors, serve_on, serve_stdio


@command()
async def mcp(
    principal: Annotated[str, typer.Option(metavar="ID", help="Whom the runs act for.")] = "mcp",
    console: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A `clerkwork serve` on this journal, to take secrets."),
    ] = None,
    debug: Annotated[
        bool,
        typer.Option("--debug", help="Offer only `runs`, `show` and `why`, to a coding agent."),
    ] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
) -> None:
    """Offer the folder to an MCP client, over stdio. Each function, workflow or agent is a tool."""
    if console and not console.startswith(("http://", "https://")):
        raise UsageError("--console takes an address, such as http://127.0.0.1:8000.")
    caller = Caller(
        Principal(principal),
        link=(lambda run_id: f"{console.rstrip('/')}/runs/{run_id}") if console else None,
        command_options=_options(folder, journal, model),
    )
    descriptors = StdioDescriptors.claim()
    async with working(folder, journal, model=model, worker=not debug) as (clerk, _):
        if debug:
            from clerkwork.serve.mcp.debugging import debugging_server

            serving = asyncio.create_task(serve_on(debugging_server(clerk), descriptors))
        else:
            serving = asyncio.create_task(serve_stdio(clerk, caller, descriptors))
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving


def _options(folder: Path, journal: str | None, model: str | None) -> str:
    """What `clerkwork answer` needs in another terminal, where the current folder is another."""
    words = ["--dir", str(folder.resolve())]
    if journal:
        # A database URL may hold a password.
        words += ["--journal", "URL" if "://" in journal else str(Path(journal).resolve())]
    return shlex.join([*words, *(["--model", model] if model else [])])
