"""`clerkwork access`."""

from typing import Annotated

import typer

from clerkwork.cli.app import HERE, Dir, Journal, command, command_group
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import local_time, say
from clerkwork.serve.http.links import list_grants, revoke

access_commands = command_group("access", "List or revoke answer links and sign-ins.")


@command("list", access_commands)
async def list_access(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Show a run's answer links or, without a run, the sign-ins."""
    async with looking(folder, journal, must_exist=True) as clerk:
        found = await list_grants(clerk, run)
    for grant in found:
        period = f"{local_time(grant.created)} to {local_time(grant.expires)}"
        say("  ".join(filter(None, [grant.id, period, grant.name, grant.role])))
    if not found:
        say(f"Run {run} has no link in force." if run else "Nobody is signed in.")


@command("revoke", access_commands)
async def revoke_access(
    grant: Annotated[str, typer.Argument(metavar="LINK_OR_ID")],
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """End one answer link or one sign-in, on every server."""
    async with looking(folder, journal, must_exist=True) as clerk:
        ended = await revoke(clerk, grant)
    say(f"The {ended.kind} {ended.id} no longer works.")
