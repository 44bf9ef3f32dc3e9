"""`clerkwork runs`."""

from textwrap import shorten
from typing import Annotated

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, command, print_json
from clerkwork.cli.looking import looking
from clerkwork.cli.starting import Attributes, attribute_pairs
from clerkwork.cli.terminal import local_time, say, table, warn


@command()
async def runs(
    status: Annotated[str | None, typer.Option(help="Such as waiting or failed.")] = None,
    attribute: Attributes = None,
    recipe: Annotated[str | None, typer.Option(metavar="ID[@VERSION]")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 100,
    before: Annotated[str | None, typer.Option(metavar="RUN", help="Start after this run.")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    labels = dict(attribute_pairs(attribute))
    async with looking(folder, journal) as clerk:
        found = await clerk.runs(
            status=status, attributes=labels, recipe=recipe, before=before, limit=limit + 1
        )
    page = [run.summary for run in found[:limit]]
    following = page[-1].id if len(found) > limit else None
    if as_json:
        print_json({"runs": [state.to_json() for state in page], "next": following})
        return
    rows = [
        [
            s.id,
            s.name,
            s.status,
            local_time(s.created),
            shorten(s.questions[0].text, 60, placeholder="...") if s.questions else "",
        ]
        for s in page
    ]
    table([["RUN", "NAME", "STATUS", "STARTED", "ASKS"], *rows]) if rows else say("No runs.")
    if following:
        warn(f"There are more: add --before {following}")
