"""Talk to the folder's agent."""

from typing import Annotated

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, Model, command, working
from clerkwork.cli.commands.work import Attributes, NewId, Retention, start_terms
from clerkwork.cli.terminal import is_interactive, say
from clerkwork.errors import UsageError


@command()
async def run(
    message: Annotated[str, typer.Argument(help="What to say to the agent.")],
    id: NewId = None,
    attribute: Attributes = None,
    retention: Retention = "default",
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Talk to the folder's agent."""
    from clerkwork.cli.driving import converse, drive, report

    async with working(folder, journal, model=model) as (clerk, loaded):
        if loaded.agent is None:
            raise UsageError("This folder names no model. Pass --model, or set it in agent.toml.")
        started = await clerk.start(loaded.agent, message, **start_terms(id, attribute, retention))
        if as_json or not is_interactive():
            return await drive(started, as_json=as_json)
        with clerk.database.listening(started.id, lambda part: say(part["text"], end="")):
            state = await converse(started, prompt=True)
        say()
        return report(state, as_json=False, result_shown=True)
