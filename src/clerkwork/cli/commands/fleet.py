"""`clerkwork hub` and `clerkwork fleet`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, command, command_group, print_json
from clerkwork.cli.terminal import local_time, say, table, warn
from clerkwork.errors import UsageError
from clerkwork.fleet.client import fetch
from clerkwork.fleet.rules import composed
from clerkwork.fleet.settings import (
    MACHINE_VARIABLE,
    READER_VARIABLE,
    TOKEN_VARIABLE,
    Settings,
    checked_token,
)
from clerkwork.fleet.view import Query, View
from clerkwork.folder.layout import default_journal, read_config, read_env_file
from clerkwork.serve.hub.store import Identity, Store

hub_commands = command_group("hub", "Run the hub that machines publish to, or manage its tokens.")
token_commands = command_group("token", "Say who may publish and who may look.", hub_commands)

Hub = Annotated[str | None, typer.Option(metavar="URL", help="Default: `hub` under [fleet].")]
StorePath = Annotated[
    Path | None, typer.Option("--store", metavar="PATH", help="Default: .clerkwork/hub.db.")
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A machine's name, or a reader's.")]
Reader = Annotated[bool, typer.Option("--reader", help="NAME looks, and does not publish.")]


def fleet_table(folder: Path, **options: Any) -> Any:
    """The folder's `[fleet]` table, under the options that were given. No code of its runs."""
    read_env_file(folder)
    written = read_config(folder).get("fleet", {})
    given = {key: value for key, value in options.items() if value is not None}
    return written | given if isinstance(written, dict) else written


@command()
def fleet(
    hub: Hub = None,
    machine: Annotated[str | None, typer.Option(metavar="NAME", help="Only its agents.")] = None,
    activity: Annotated[str | None, typer.Option(help="Such as blocked or working.")] = None,
    page: int = 1,
    limit: Annotated[int, typer.Option(help="Agents on a page.")] = 200,
    folder: Dir = HERE,
    as_json: AsJson = False,
) -> None:
    """Show every machine's agents, blocked ones first."""
    address = Settings.read(fleet_table(folder, hub=hub)).required_hub()
    query = Query(machine, activity, page, limit).checked()
    view = View.decode(query, fetch(address, checked_token(None, READER_VARIABLE), query.given()))
    print_json(view.to_json()) if as_json else _show(view)


def _show(view: View) -> None:
    totals = [f"{count:,} {activity}" for activity, count in view.totals.items() if count]
    say(f"{view.summary}. Agents: {', '.join(totals) or 'none'}.", "bold")
    fields = ("kind", "state", "model", "task", "repository")
    agents = [
        [row.activity, row.machine.name, row.machine.freshness, row.id]
        + [row.agent[field] for field in fields]
        for row in view.rows
    ]
    if agents:
        say()
        table([["ACTIVITY", "MACHINE", "SEEN", "ID", *map(str.upper, fields)], *agents])
    machines = [
        [m.name, m.freshness, str(sum(m.counts.values())), str(m.counts["blocked"]), m.note]
        for m in view.machines
        if view.query.machine in (None, m.name)
    ]
    if machines:
        say()
        table([["MACHINE", "SEEN", "AGENTS", "BLOCKED", ""], *machines])
    if view.next_page:
        warn(f"{view.matching:,} agents match. For more, add --page {view.next_page}")


def open_store(folder: Path, path: Path | None) -> closing[Store]:

    if path is None and not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Make it, or name a file with --store.")
    return closing(Store(path or default_journal(folder).with_name("hub.db")))


@hub_commands.callback(invoke_without_command=True, no_args_is_help=False)
def hub(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free one.")] = 8790,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that leads to this hub.")
    ] = None,
    cert: Annotated[Path | None, typer.Option(help="A PEM certificate chain, for HTTPS.")] = None,
    key: Annotated[Path | None, typer.Option(help="Its private key, if kept apart.")] = None,
    stale_after: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="SECONDS", help="When a machine is stale.")
    ] = 90,
    folder: Dir = HERE,
    store: StorePath = None,
) -> None:
    if context.invoked_subcommand is None:
        options = {"hosts": allow_host or (), "stale_after": stale_after}
        _run_hub(folder=folder, path=store, host=host, port=port, cert=cert, key=key, **options)
    elif folder != HERE or store:
        context.fail("Put --dir and --store last, as in `clerkwork hub token list --store PATH`.")


# A callback is no command, but its errors are told in the same way.
@command(group=typer.Typer())
async def _run_hub(
    folder: Path,
    path: Path | None,
    host: str,
    port: int,
    cert: Path | None,
    key: Path | None,
    **options: Any,
) -> None:
    # The other commands here need no web server.
    from clerkwork.serve.http.server import listen, serve, url_of
    from clerkwork.serve.hub.app import hub_app

    with open_store(folder, path) as store, listen(host, port) as listener:
        url = url_of(listener, secure=cert is not None)

        def greet() -> None:
            say(f"The hub is at {url}")
            if not any(who.role == "reader" for who, _ in store.tokens()):
                warn("Nobody can look yet. Run `clerkwork hub token add NAME --reader`.")

        web = hub_app(store, **options)
        await serve(web, listener, on_start=greet, certificate=cert, private_key=key)


def _identity(name: str, reader: bool) -> Identity:

    return Identity("reader" if reader else "machine", composed(name))


@command("add", token_commands)
def add_token(
    name: Name,
    reader: Reader = False,
    replace: Annotated[bool, typer.Option("--replace", help="Revoke NAME's old token.")] = False,
    folder: Dir = HERE,
    store: StorePath = None,
) -> None:
    """Make a token, and print it this once."""
    with open_store(folder, store) as opened:
        say(opened.add_token(_identity(name, reader), replace=replace))
    if reader:
        warn(f"Sign in to the hub's page with it, or set it as {READER_VARIABLE}.")
    else:
        warn(f"On that machine, set it as {TOKEN_VARIABLE}, and the name as {MACHINE_VARIABLE}.")


@command("revoke", token_commands)
def revoke_token(
    name: Name, reader: Reader = False, folder: Dir = HERE, store: StorePath = None
) -> None:
    """End a token at once, even on a running hub."""
    with open_store(folder, store) as opened:
        opened.revoke(_identity(name, reader))
    say(f"Revoked the token of {name}.")


@command("list", token_commands)
def list_tokens(folder: Dir = HERE, store: StorePath = None, as_json: AsJson = False) -> None:
    """List who has a token."""
    with open_store(folder, store) as opened:
        tokens = opened.tokens()
    if as_json:
        print_json({"tokens": [who._asdict() | {"created": made} for who, made in tokens]})
        return
    rows = [[who.name, who.role, local_time(made)] for who, made in tokens]
    table([["NAME", "ROLE", "MADE"], *rows]) if rows else say("No tokens.")


@command("forget", hub_commands)
def forget(
    name: Annotated[str, typer.Argument(metavar="MACHINE")],
    folder: Dir = HERE,
    store: StorePath = None,
) -> None:
    """Drop a machine from the view, until it publishes again."""
    with open_store(folder, store) as opened:
        opened.forget(_identity(name, reader=False).name)
    say(f"Forgot {name}.")
