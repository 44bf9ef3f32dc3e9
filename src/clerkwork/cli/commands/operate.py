"""Commands for a machine that executes runs: `worker` and `publish`."""

import asyncio
import signal
from typing import Annotated

import typer

from clerkwork import fleet as library
from clerkwork.clerk.clerk import Clerk
from clerkwork.cli.app import HERE, Dir, Journal, Model, command
from clerkwork.cli.commands.fleet import Hub, fleet_table
from clerkwork.cli.looking import journal_of, looking
from clerkwork.cli.terminal import say, warn
from clerkwork.cli.working import working
from clerkwork.fleet.settings import TOKEN_VARIABLE, Settings, checked_token


@command()
async def worker(
    concurrency: Annotated[int, typer.Option(min=1, help="The most runs at once.")] = 1000,
    lease: Annotated[float, typer.Option(min=0.5, help="Seconds of silence that mean death.")] = 15,
    temporal: Annotated[str | None, typer.Option(metavar="ADDRESS", help="As HOST:PORT.")] = None,
    migrate: Annotated[bool, typer.Option(help="Bring the journal's format up to date.")] = True,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
) -> None:
    """Execute the folder's runs and schedules until SIGTERM or Ctrl-C."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    options = {"concurrency": concurrency, "lease": lease, "temporal": temporal, "migrate": migrate}
    async with working(folder, journal, model=model, worker=True, create=True, **options) as (
        clerk,
        _,
    ):
        warn(f"Working on {', '.join(clerk.targets) or 'nothing: the folder has no functions'}.")
        await stop.wait()
        warn("Finishing the calls in flight. Signal again to stop at once.")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


@command()
async def publish(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print exactly what would leave; send nothing.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Go on publishing until stopped.")] = False,
    hub: Hub = None,
    agents: Annotated[bool | None, typer.Option(help="Default: `agents` under [fleet].")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Tell the fleet's hub about this machine."""
    written = fleet_table(folder, hub=hub, agents=agents)
    settings = Settings.read(written)
    if not dry_run:
        settings.required_hub()
        checked_token(None, TOKEN_VARIABLE)
    # Watching outlasts the folder's first run, so it needs the real journal from the start.
    watcher = Clerk(journal_of(folder, journal), worker=False, create=not journal)
    async with watcher if watch and not dry_run else looking(folder, journal) as clerk:
        if dry_run:
            say((await library.preview(clerk.database, written)).encode().decode())
            if settings.hub is None:
                warn("Publishing is off. This would leave once `hub` is set under [fleet].")
        elif watch:
            async with library.publishing(clerk.database, written):
                say(f"Publishing to {settings.hub} every {settings.interval:g} s. Ctrl-C stops.")
                await asyncio.Event().wait()
        else:
            sent = await library.publish(clerk.database, written)
            listed = f"{len(sent.agents)}{' (more were cut)' if sent.truncated else ''}"
            say(f"Published {sent.machine}. Agents: {listed if settings.agents else 'not shared'}.")
