"""Commands that look at what runs did: `show` and `compare`."""

from dataclasses import asdict
from typing import Annotated

import typer

from clerkwork.agents.definition.comparison import compared
from clerkwork.cli import showing
from clerkwork.cli.app import HERE, AsJson, Dir, Journal, RunId, command, print_json
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import say
from clerkwork.views.prompts import call_as_json, chosen_call


@command()
async def show(
    run_id: RunId,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="STEP", help="Print all that the model saw at a step, or at `last`."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten nothing.")] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's timeline and cost, and what the model saw."""
    async with looking(folder, journal) as clerk:
        run, read = await clerk.get(run_id), clerk.database.read
        if prompt:
            call = await read(chosen_call, run_id, prompt)
            print_json(call_as_json(call)) if as_json else showing.print_prompt(call)
            return
        state, line = await run.state(), await run.timeline()
        summaries = await read(showing.summaries_in, line)
        events = await run.events() if as_json else []
    if not as_json:
        showing.print_timeline(state, line, summaries, full=full)
        return
    more = {
        "manifest": state.manifest,
        "timeline": line.to_json(),
        "model_calls": [summary.to_json() for summary in summaries.values()],
        "events": [event.to_json() for event in events],
    }
    print_json(state.to_json() | more)


@command()
async def compare(
    first: RunId,
    second: RunId,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """Show how two runs' agents differed. Covers model, settings, recipes, prompts, contracts."""
    async with looking(folder, journal) as clerk:
        found = await clerk.database.read(compared, first, second)
    if as_json:
        print_json({"runs": [first, second], "differences": [asdict(each) for each in found]})
        return
    if not found:
        say("The two runs had the same agent, model, settings, recipes, pieces and contracts.")
    for difference in found:
        say(difference.summary, "bold")
        for line in difference.diff:
            say(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
