"""`clerkwork describe` and `clerkwork diff`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.cli.app import FAILED, HERE, AsJson, Dir, command, print_json
from clerkwork.cli.terminal import say, table
from clerkwork.contracts.compatibility import Verdict, bump_for, verdicts
from clerkwork.errors import NotFound, UsageError
from clerkwork.folder.sources import contracts_at
from clerkwork.forms.wording.reference import markdown

_SOURCE = "A contract file, a Python file or a folder."
_FORMATS = {"markdown": False, "md": False, "json-schema": True, "schema": True, "json": True}


@command()
async def describe(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME|FILE", help="By default, every function.")
    ] = None,
    format: Annotated[str, typer.Option(help="markdown or json-schema.")] = "markdown",
    folder: Dir = HERE,
    as_json: AsJson = False,
) -> None:
    """Print a function's reference, as Markdown or JSON Schema."""
    if format.lower() not in _FORMATS:
        raise UsageError(f"There is no format {format}. Use markdown or json-schema.")
    is_file = name is not None and Path(name).is_file()
    found = await contracts_at(Path(name) if name and is_file else folder)
    if name and not is_file:
        if name not in found:
            known = ", ".join(found) or "none"
            raise NotFound(f"There is no function or file `{name}`. This folder has {known}.")
        found = {name: found[name]}
    if not found:
        raise NotFound(f"There are no functions in {name or folder.resolve()}.")
    if not (as_json or _FORMATS[format.lower()]):
        say("\n".join(map(markdown, found.values())), end="")
        return
    schemas = {key: contract.json_schema() for key, contract in found.items()}
    say(json.dumps(schemas.popitem()[1] if name and len(schemas) == 1 else schemas, indent=2))


@command()
async def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_SOURCE)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help=_SOURCE)],
    allow_bumped: Annotated[
        bool,
        typer.Option("--allow-bumped", help="Pass a breaking change that has a new major version."),
    ] = False,
    as_json: AsJson = False,
) -> int | None:
    """Tell breaking changes from compatible ones. Exits with 1 if any breaks callers."""
    before, after = await contracts_at(old), await contracts_at(new)
    if not before and not after:
        raise NotFound(f"There are no functions in {old} or {new}.")
    found = verdicts(before, after)
    bump = bump_for([change for verdict in found for change in verdict.changes])
    if as_json:
        functions = list(map(_as_json, found))
        print_json({"breaking": bump == "major", "bump": bump, "functions": functions})
    elif not found:
        say("No changes.")
    else:
        for verdict in found:
            _show(verdict)
    fails = any(v.bump == "major" and not (allow_bumped and v.is_bumped) for v in found)
    return FAILED if fails else None


def _as_json(verdict: Verdict) -> dict[str, Any]:
    changes = [
        {"breaking": c.is_breaking, "where": c.where, "text": c.text} for c in verdict.changes
    ]
    return {
        "name": verdict.name,
        "bump": verdict.bump,
        "version": verdict.least_version,
        "changes": changes,
    }


def _show(verdict: Verdict) -> None:
    say(verdict.name, "bold")
    rows = [
        ["breaking" if c.is_breaking else "compatible", c.where, c.text] for c in verdict.changes
    ]
    table([["KIND", "WHERE", "CHANGE"], *rows])
    step = f": {verdict.old_version} to {verdict.least_version}" if verdict.least_version else ""
    done = f", and it is {verdict.new_version}" if verdict.is_bumped else ""
    say(f"This needs a {verdict.bump} version bump{step}{done}.\n")
