"""Commands that look after a journal: erasing, exporting, keys, copying and migrating."""

import json
import re
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from clerkwork.cli.app import COMPLETED, FAILED, HERE, Dir, Journal, RunId, command, command_group
from clerkwork.cli.looking import journal_of, looking
from clerkwork.cli.terminal import say, warn
from clerkwork.errors import UsageError
from clerkwork.journal.database import FORMAT
from clerkwork.journal.export import export
from clerkwork.journal.export import verify as verify_export
from clerkwork.journal.privacy.keys import rotate
from clerkwork.journal.privacy.sealing import new_key
from clerkwork.journal.stores.copying import copy_journal
from clerkwork.journal.stores.opening import open_journal
from clerkwork.journal.verifying import verify_journal
from clerkwork.text_files import open_text

journal_commands = command_group("journal", "Copy or migrate a journal.")
key_commands = command_group("key", "Make or rotate the key that seals secrets.")

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def parse_age(text: str) -> float:
    if match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([a-z]+?)s?", text.strip().lower()):
        for unit, length in _UNITS.items():
            # A capital M could as well mean months.
            if unit.startswith(match[2]) and not text.strip().endswith("M"):
                return float(match[1]) * length
    raise UsageError(f"{text!r} is not an age. Give a number and s, m, h, d or w, as in 30d.")


@command()
async def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 30d or 12h.")],
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Erase the data of runs that ended long ago."""
    age = parse_age(older_than)
    async with looking(folder, journal, must_exist=True) as clerk:
        say(f"Runs erased: {await clerk.prune(age)}")


@command()
async def forget(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID")] = None,
    principal: Annotated[str | None, typer.Option(metavar="ID")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Cancel and erase a run, a conversation or a principal's runs."""
    async with looking(folder, journal, must_exist=True) as clerk:
        count = await clerk.forget(run_id, conversation=conversation, principal=principal)
    say(f"Runs erased: {count}")


@command("export")
async def export_run(run_id: RunId, folder: Dir = HERE, journal: Journal = None) -> None:
    """Print a run's record as hash-chained JSON Lines."""
    async with looking(folder, journal, must_exist=True) as clerk:
        lines = await clerk.database.read(export, run_id)
    say("\n".join(map(json.dumps, lines)))
    warn(f"Keep this apart from the record, for `verify --head`: {lines[-1]['hash']}")


@command()
async def verify(
    file: Annotated[
        str | None, typer.Argument(help="What `export` printed. Without it, the whole journal.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="The hash that it gave.")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
) -> int:
    """Check the journal for damage, or an exported record for changes."""
    if file and journal:
        raise UsageError("Name an exported record or a journal, not both.")
    if file and not _is_journal(file):
        with open_text(Path(file)) as lines:
            count, last = verify_export(lines, head)
        say(f"The record's {count} events are unchanged, and end in {last}.")
        return COMPLETED
    if head:
        raise UsageError("`--head` goes with an exported record, as in `verify q1.jsonl --head`.")
    async with looking(folder, file or journal, must_exist=True) as clerk:
        found = await verify_journal(clerk.database)
    for problem in found.problems:
        say(problem, "red")
    if found.problems:
        return FAILED
    say(f"The journal's {found.runs} runs and {found.events} events are whole.")
    return COMPLETED


def _is_journal(location: str) -> bool:
    path = Path(location)
    with suppress(OSError):
        # Reading from a pipe would use up the record.
        if path.is_file():
            with path.open("rb") as file:
                return file.read(6) == b"SQLite"
    return "://" in location


@command("new", key_commands)
def print_new_key() -> None:
    """Print a new key for CLERKWORK_KEY."""
    say(new_key())


@command("rotate", key_commands)
async def rotate_key(folder: Dir = HERE, journal: Journal = None) -> None:
    """Seal every secret under a new key. With CLERKWORK_KEY, first set it to NEW,OLD."""
    async with looking(folder, journal, must_exist=True) as clerk:
        say(f"Events sealed under the new key: {await rotate(clerk.database)}")


@command("migrate", journal_commands)
async def migrate_journal(folder: Dir = HERE, journal: Journal = None) -> None:
    """Create the journal, or bring its format up to date."""
    await (await open_journal(journal_of(folder, journal))).close()
    say(f"The journal is in format {FORMAT}.")


@command("copy", journal_commands)
async def copy(
    source: Annotated[str, typer.Argument(metavar="FROM")],
    target: Annotated[str, typer.Argument(metavar="TO")],
) -> None:
    """Copy a journal into an empty one. Parked runs go too, and the copy is verified."""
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
