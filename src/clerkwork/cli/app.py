"""What all commands share: their options, their exit codes, and how an error is told."""

import functools
import inspect
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_group

from clerkwork.cli.commands import COMMANDS
from clerkwork.cli.terminal import say, warn
from clerkwork.errors import ClerkworkError, UsageError

COMPLETED, FAILED, WRONG_USAGE, WAITING, INTERRUPTED = 0, 1, 2, 3, 130


class _LazyCommands(TyperGroup):
    """Lists every command, and imports one when it is chosen."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {
            name: self.commands.get(name) or TyperCommand(name, short_help=summary)
            for name, (_, summary) in COMMANDS.items()
        }

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            module, _ = COMMANDS[args[0]]
            # Importing it adds its commands to `app`.
            import_module(f"clerkwork.cli.commands.{module}")
            self.commands = get_group(app).commands
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyCommands,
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
