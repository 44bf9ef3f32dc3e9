"""What all commands share: their options, their exit codes, and how an error is told."""

import functools
import inspect
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from clerkwork.cli.terminal import diverted_output, say, warn
from clerkwork.errors import ClerkworkError, UsageError

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.folder.loading import Folder

COMPLETED, FAILED, WRONG_USAGE, WAITING, INTERRUPTED = 0, 1, 2, 3, 130

app = typer.Typer(
    help="Agents and functions that ask for what is missing and survive any crash.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Dir = Annotated[Path, typer.Option("--dir", metavar="PATH", help="The agent's folder.")]
Journal = Annotated[
    str | None,
    typer.Option("--journal", metavar="PATH|URL", help="Another journal; also CLERKWORK_JOURNAL."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and never prompt.")]
Model = Annotated[str | None, typer.Option("--model", metavar="NAME", help="As provider:model.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
HERE = Path()


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(version("clerkwork"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Options that come before a command."""


def command(
    name: str | None = None, group: typer.Typer = app, settings: dict[str, Any] | None = None
) -> Callable[[Callable[..., Any]], Any]:
    """Add a command. It may be `async`, and returns its exit code or None."""

    def register(body: Callable[..., Any]) -> Any:
        @functools.wraps(body)
        def run_command(**options: Any) -> None:
            try:
                code = body(**options)
                if inspect.iscoroutine(code):
                    import asyncio

                    code = asyncio.run(code)
            except ClerkworkError as error:
                warn(f"Error: {error}")
                if options.get("as_json"):
                    print_json({"error": str(error), "error_type": type(error).__name__})
                code = WRONG_USAGE if isinstance(error, UsageError) else FAILED
            except KeyboardInterrupt:
                code = INTERRUPTED
            raise typer.Exit(code or COMPLETED)

        # A summary that is given is wrapped in the list of commands. One that is derived is cut.
        summary = (body.__doc__ or "").partition(". ")[0].removesuffix(".") + "."
        add = group.command(name or body.__name__, short_help=summary, context_settings=settings)
        return add(run_command)

    return register


def command_group(name: str, summary: str, within: typer.Typer = app) -> typer.Typer:
    """Add a command that has commands of its own."""
    group = typer.Typer(help=summary, short_help=summary, no_args_is_help=True)
    within.add_typer(group, name=name)
    return group


def print_json(value: Any) -> None:
    say(json.dumps(value))


def journal_of(folder: Path, journal: str | None) -> str:
    from clerkwork.folder.layout import default_journal, read_env_file

    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Make one with `clerkwork init {folder}`.")
    read_env_file(folder)
    return journal or os.environ.get("CLERKWORK_JOURNAL") or str(default_journal(folder))


@contextmanager
def _existing_journal(folder: Path, journal: str | None) -> Iterator[dict[str, Any]]:
    """Options of a Clerk that creates no journal. A folder that has none yet reads as empty."""
    import tempfile

    location = journal_of(folder, journal)
    if journal or os.environ.get("CLERKWORK_JOURNAL") or Path(location).exists():
        yield {"journal": location, "create": False}
    else:
        with tempfile.TemporaryDirectory() as nowhere:
            yield {"journal": Path(nowhere) / "empty.db"}


@asynccontextmanager
async def looking(
    folder: Path, journal: str | None, *, must_exist: bool = False
) -> AsyncIterator["Clerk"]:
    """A clerk that loads none of the folder's code, executes nothing and creates no journal."""
    from clerkwork.clerk.clerk import Clerk

    named = journal_of(folder, journal) if must_exist else journal
    with _existing_journal(folder, named) as where:
        async with Clerk(**where, worker=False) as clerk:
            yield clerk


@asynccontextmanager
async def working(
    folder: Path,
    journal: str | None,
    *,
    model: str | None = None,
    worker: bool | Literal["own"] = "own",
    create: bool = True,
    **options: Any,
) -> AsyncIterator[tuple["Clerk", "Folder"]]:
    """A clerk with the folder's code. What that code prints goes to stderr."""
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.fleet import publishing
    from clerkwork.folder.loading import open_folder

    anywhere = nullcontext({"journal": journal_of(folder, journal)})
    with diverted_output(), anywhere if create else _existing_journal(folder, journal) as where:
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
