"""Commands for those who run workers and look after their database."""

from typing import Annotated

import typer

from clerkwork.cli.app import HERE, Dir, Journal, Model, command, command_group, journal_of, working
from clerkwork.cli.terminal import say, warn
from clerkwork.errors import UsageError

journal_commands = command_group("journal", "Copy or migrate a journal.")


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
    import asyncio
    import signal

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


@command("migrate", journal_commands)
async def migrate_journal(folder: Dir = HERE, journal: Journal = None) -> None:
    """Create the journal, or bring its format up to date."""
    from clerkwork.journal.database import FORMAT
    from clerkwork.journal.stores.opening import open_journal

    await (await open_journal(journal_of(folder, journal))).close()
    say(f"The journal is in format {FORMAT}.")


@command("copy", journal_commands)
async def copy(
    source: Annotated[str, typer.Argument(metavar="FROM")],
    target: Annotated[str, typer.Argument(metavar="TO")],
) -> None:
    """Copy a journal into an empty one. Parked runs go too, and the copy is verified."""
    from contextlib import AsyncExitStack

    from clerkwork.journal.stores.copying import copy_journal
    from clerkwork.journal.stores.opening import open_journal

    if source == target:
        raise UsageError("FROM and TO are the same journal.")
    async with AsyncExitStack() as stack:
        journals = []
        for location in (source, target):
            journals.append(await open_journal(location, create=location == target))
            stack.push_async_callback(journals[-1].close)
        counts = await copy_journal(*journals)
    say(f"Copied and verified {counts['runs']} runs and {counts['events']} events.")
    say("Point every process at the new journal. Workers on both would repeat each other's steps.")
