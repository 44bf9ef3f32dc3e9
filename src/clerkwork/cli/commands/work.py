"""Commands that start, answer and stop runs."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from clerkwork.clerk.chat import respond
from clerkwork.cli.app import HERE, AsJson, Dir, Journal, Model, RunId, command, print_json
from clerkwork.cli.driving import ask, drive
from clerkwork.cli.looking import looking
from clerkwork.cli.starting import (
    Attributes,
    Language,
    NewId,
    Retention,
    Timezone,
    read_input,
    start_options,
)
from clerkwork.cli.terminal import is_interactive, read_line, say, warn
from clerkwork.cli.working import working
from clerkwork.errors import Conflict, NotFound, UsageError


@command()
async def call(
    name: Annotated[str, typer.Argument(help="A function or workflow in the folder.")],
    input: Annotated[str, typer.Option(metavar="JSON", help="Or @FILE, or - for stdin.")] = "{}",
    id: NewId = None,
    attribute: Attributes = None,
    retention: Retention = "default",
    language: Language = None,
    timezone: Timezone = None,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Start a function or workflow. What is missing is asked for."""
    values, options = read_input(input), start_options(id, attribute, retention)
    options |= {"language": language, "timezone": timezone}
    async with working(folder, journal, model=model) as (clerk, _):
        return await drive(await clerk.start(name, values, **options), as_json=as_json)


@command(settings={"ignore_unknown_options": True})
async def answer(
    run_id: RunId,
    reply: Annotated[
        str | None,
        typer.Argument(metavar="REPLY", help="Leave it out to resume and be asked; - reads stdin."),
    ] = None,
    question: Annotated[str | None, typer.Option(metavar="ID", help="Default: the first.")] = None,
    decline: Annotated[
        bool, typer.Option("--decline", help="Refuse; REPLY is the reason.")
    ] = False,
    chat: Annotated[
        bool, typer.Option("--chat", help="Read REPLY as a sentence that the person typed.")
    ] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Answer a run's question, or resume it. The run goes as far as it can."""
    if reply and reply.startswith("--") and "--" not in sys.argv:
        raise UsageError("That option is unknown. Put `--` before a reply that starts with `--`.")
    async with working(folder, journal, model=model, create=False) as (clerk, _):
        run = await clerk.get(run_id)
        if not (state := await run.state()).ended:
            await clerk.drive(run)
        if reply is None and not decline and not question:
            return await drive(run, as_json=as_json)
        if not state.questions and not question:
            if state.ended:
                raise Conflict(f"Run {run.id} is {state.status}, with no question to answer.")
            # A process died after taking a reply. This one cannot be meant for a question unseen.
            warn(f"Run {run.id} had no open question, so this reply was not used.")
            return await drive(run, as_json=as_json)
        chosen = question or state.questions[0].id
        if decline:
            await run.decline(chosen, reply or "")
        elif reply is None:
            asked = [q for q in state.questions if q.id == chosen]
            if not asked or as_json or not is_interactive():
                raise NotFound(
                    f"Give a reply to an open question; `clerkwork show {run.id}` lists them."
                )
            await run.answer(chosen, await ask(asked[0]))
        else:
            line = await _from_stdin() if reply == "-" else reply
            await (respond(run, chosen, line) if chat else run.answer(chosen, line))
        return await drive(run, as_json=as_json)


async def _from_stdin() -> str:
    try:
        return await read_line("", secret=True)
    except EOFError:
        raise UsageError(
            "The reply `-` reads a line from standard input, which is empty."
        ) from None


@command()
async def cancel(
    run_id: RunId,
    force: Annotated[bool, typer.Option("--force", help="Run no `finally` block.")] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """Stop a run and its children. A workflow first runs its `finally` blocks."""
    async with looking(folder, journal) as clerk:
        await (run := await clerk.get(run_id)).cancel(force=force)
        state, has_workers = await run.state(), (await clerk.health())["workers"]
    if not state.ended and not has_workers:
        with suppress(UsageError):
            async with working(folder, journal) as (clerk, _):
                await (run := await clerk.get(run_id)).cancel()
                state = await run.wait(through_sleep=0)
    if not state.ended:
        warn(f"Run {run.id} ends once it has cleaned up. To end it now, add --force.")
    print_json(state.to_json()) if as_json else say(f"Run {run.id} is {state.status}.")
