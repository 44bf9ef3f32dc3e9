"""Commands for functions that are described in the Function Ontology."""

import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic_core import to_json

from clerkwork import fno
from clerkwork.cli.app import (
    COMPLETED,
    FAILED,
    HERE,
    AsJson,
    Dir,
    Journal,
    command,
    command_group,
    print_json,
)
from clerkwork.cli.starting import read_input
from clerkwork.cli.terminal import diverted_output, say, table, warn
from clerkwork.errors import ClerkworkError, NotFound, UsageError
from clerkwork.fno.catalog import Catalog
from clerkwork.fno.datatypes import constant_of, lexical
from clerkwork.fno.rdf.vocabulary import documents_in
from clerkwork.fno.rows import Names, read_rows

group = command_group("fno", "List, call, describe, check and draw FnO functions.")

Name = Annotated[str, typer.Argument(metavar="FUNCTION", help="An IRI, its end, or grel:NAME.")]
Documents = Annotated[
    list[str] | None,
    typer.Argument(metavar="DOCUMENT", help="Files, folders or URLs. Default: functions/."),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME|PATH", help="A module, class or folder that documents may name."),
]
Classpath = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="JARs and class folders.")
]
Locations = Annotated[
    list[str] | None,
    typer.Option("--location", metavar="FROM=TO", help="Replace a location that a document gives."),
]
Format = Annotated[str, typer.Option(help="turtle, json-ld, n-triples or rdf-xml.")]


@contextmanager
def opened(
    documents: list[str] | None,
    folder: Path,
    allow: list[str] | None = None,
    classpath: list[str] | None = None,
    locations: list[str] | None = None,
    *,
    may_be_empty: bool = False,
) -> Iterator[Catalog]:
    """A catalog. What its implementations print goes to stderr."""
    sources = documents or documents_in(folder / "functions")
    if not sources and not may_be_empty:
        raise UsageError(f"There is no FnO document in {folder / 'functions'}. Name one.")
    if bad := [pair for pair in locations or () if "=" not in pair]:
        raise UsageError(f"--location takes FROM=TO, not {bad[0]!r}.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fno.FnoWarning)
        catalog = fno.load(
            *sources,
            allow=allow or (),
            classpath=[entry for entries in classpath or () for entry in entries.split(os.pathsep)],
            locations=dict(pair.rsplit("=", 1) for pair in locations or ()),
        )
    for warning in caught:
        warn(f"Warning: {warning.message}")
    with diverted_output(), catalog:
        yield catalog


@command("list", group)
def list_functions(
    documents: Documents = None,
    allow: Allow = None,
    classpath: Classpath = None,
    locations: Locations = None,
    folder: Dir = HERE,
    as_json: AsJson = False,
) -> None:
    """List the functions, their parameters, and which can run here."""
    with opened(documents, folder, allow, classpath, locations) as catalog:
        summaries = [catalog.summary(iri) for iri in catalog]
    if as_json:
        print_json(summaries)
        return
    rows = [["NAME", "PARAMETERS", "RUNS", "IRI"]]
    for found in summaries:
        fields = (p["field"] + ("" if p["required"] else "?") for p in found["parameters"])
        rows.append(
            [found["name"], ", ".join(fields), "no" if found["problem"] else "yes", found["iri"]]
        )
    table(rows)


@command("check", group)
def check(
    documents: Documents = None,
    allow: Allow = None,
    classpath: Classpath = None,
    locations: Locations = None,
    folder: Dir = HERE,
    as_json: AsJson = False,
) -> int:
    """Tell why any function cannot run here. This runs no code."""
    with opened(documents, folder, allow, classpath, locations) as catalog:
        problems, count = catalog.check(), len(catalog)
    if as_json:
        found = [{"iri": p.iri, "type": type(p).__name__, "message": p.problem} for p in problems]
        print_json({"functions": count, "problems": found})
    else:
        for problem in problems:
            say(str(problem))
        say(f"Functions: {count}. Problems: {len(problems)}.")
    return FAILED if problems else COMPLETED


@command("call", group)
def call(
    name: Name,
    documents: Documents = None,
    input: Annotated[str, typer.Option(metavar="JSON", help="Or @FILE, or - for stdin.")] = "{}",
    rows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Call once for each CSV or JSON Lines row.")
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Take every step of a composition.")
    ] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Print the call as an fno:Execution in Turtle.")
    ] = False,
    allow: Allow = None,
    classpath: Classpath = None,
    locations: Locations = None,
    folder: Dir = HERE,
    as_json: AsJson = False,
) -> int:
    """Call a function at once, outside any run. With --rows, --input holds what all rows share."""
    is_shown = sys.stdout.isatty()
    if record and (rows or as_json):
        raise UsageError("--record prints one call as Turtle. Leave out --rows and --json.")
    with opened(documents, folder, allow, classpath, locations, may_be_empty=True) as catalog:
        if problem := catalog.problem(iri := catalog.find(name)):
            raise problem
        arguments = Names(catalog.description(iri)).checked(read_input(input))
        if rows:
            return _call_each(catalog, iri, rows, arguments, debug, is_shown)
        if record:
            execution = catalog.record(iri, arguments, debug=debug)
            say(execution.to_rdf(), end="")
            return FAILED if execution.error else COMPLETED
        result = catalog.execute(iri, arguments, debug=debug)
        say(_as_json({"result": result}) if as_json else _as_text(result))
    return COMPLETED


def _as_json(value: Any) -> str:

    # Escaped, so that the line stays JSON on any terminal.
    return to_json(
        value, fallback=lexical, inf_nan_mode="strings", bytes_mode="base64", ensure_ascii=True
    ).decode()


def _as_text(value: Any) -> str:

    return constant.text if (constant := constant_of(value)) else _as_json(value)


def _call_each(
    catalog: Catalog, iri: str, path: Path, shared: dict[str, Any], debug: bool, is_shown: bool
) -> int:
    """Print a JSON line for each row. A row that fails does not stop the others."""
    try:
        file = path.open(encoding="utf-8-sig", newline="")
    except OSError as error:
        raise UsageError(f"--rows {path} cannot be read: {error.strerror}.") from None
    size, done, failed = path.stat().st_size, 0, 0
    # On a terminal the line is redrawn, unless the results are shown there too.
    is_redrawn = sys.stderr.isatty() and not is_shown
    due = time.monotonic() + (pause := 0.2 if is_redrawn else 2.0)
    with file:
        for line, row in read_rows(file, catalog.description(iri), shared):
            try:
                if isinstance(row, ClerkworkError):
                    raise row
                say(_as_json({"line": line, "result": catalog.execute(iri, row, debug=debug)}))
            except ClerkworkError as error:
                say(_as_json({"line": line, "error": str(error)}))
                failed += 1
            done += 1
            if time.monotonic() > due:
                due = time.monotonic() + pause
                share = (
                    f" ({os.lseek(file.fileno(), 0, os.SEEK_CUR) / size:.0%} read)" if size else ""
                )
                sys.stderr.write(f"Rows: {done:,}{share}" + ("\r" if is_redrawn else "\n"))
                sys.stderr.flush()
    warn(f"Rows: {done:,}. Failed: {failed:,}.".ljust(40 * is_redrawn))
    return FAILED if failed else COMPLETED


@command("graph", group)
def graph(name: Name, documents: Documents = None, folder: Dir = HERE) -> None:
    """Draw a function and its steps as a Mermaid flowchart."""
    with opened(documents, folder, may_be_empty=True) as catalog:
        say(catalog.to_mermaid(catalog.find(name)), end="")


@command("describe", group)
async def describe(
    name: Annotated[
        str | None, typer.Argument(metavar="FUNCTION", help="Default: all of the folder's.")
    ] = None,
    documents: Annotated[
        list[str] | None,
        typer.Argument(metavar="DOCUMENT", help="Look here, not in the folder."),
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Describe this run's calls.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="IRI", help="What new IRIs start with.")
    ] = None,
    format: Format = "turtle",
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Print a function as FnO, or a run as fno:Execution."""
    # The other commands here need no journal and no agent.
    from clerkwork.cli.looking import looking
    from clerkwork.folder.loading import open_folder

    if name and (documents or name.startswith("grel:")):
        with opened(documents, folder, may_be_empty=True) as catalog:
            say(catalog.to_rdf(catalog.find(name), format=format), end="")
        return
    with diverted_output():
        async with open_folder(folder) as loaded:
            targets = [target for target in loaded.targets if target is not loaded.agent]
    if run:
        async with looking(folder, journal) as clerk:
            events = await (await clerk.get(run)).events()
        say(fno.describe_run(run, events, targets, base=base, format=format), end="")
        return
    chosen = [t for t in targets if name in (None, t.name, getattr(t, "iri", None))]
    if not chosen:
        known = ", ".join(target.name for target in targets) or "none"
        raise NotFound(f"The folder has no function {name or 'to describe'}. It has: {known}.")
    say(fno.describe(*chosen, base=base, format=format), end="")
