"""The `check` command."""

import os
from typing import Annotated

import typer

from clerkwork.cli.app import (
    COMPLETED,
    FAILED,
    HERE,
    AsJson,
    Dir,
    Journal,
    Model,
    command,
    print_json,
)
from clerkwork.cli.terminal import diverted_output, say
from clerkwork.cli.working import working
from clerkwork.folder.checking import check_folder
from clerkwork.folder.loading import Folder
from clerkwork.folder.problems import FolderError, Problems
from clerkwork.testing.cases import case_files, load_case


@command()
async def check(
    connect: Annotated[
        bool, typer.Option("--connect", help="Also open MCP servers and API descriptions.")
    ] = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also try the code against unfinished runs.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Report every problem in the folder, with its file and line. No function is run."""
    with diverted_output():
        loaded, problems = await check_folder(folder, model=model, connect=connect)
    problems += _problems_in_cases(loaded)
    errors, stuck = [problem for problem in problems if not problem.warning], {}
    if replay and not errors:
        async with working(folder, journal, model=model, worker=False, create=False) as (clerk, _):
            stuck = await clerk.check_replay()
    if as_json:
        listed = [
            {"file": str(p.file), "line": p.line, "message": str(p), "warning": p.warning}
            for p in problems
        ]
        print_json({"problems": listed, "runs": stuck})
    else:
        _print_problems(loaded, problems, stuck, connected=connect)
    return FAILED if errors or stuck or (strict and problems) else COMPLETED


def _print_problems(
    folder: Folder, problems: list[FolderError], stuck: dict[str, str], *, connected: bool
) -> None:
    for problem in problems:
        text = str(problem).replace(f"{folder.path}{os.sep}", "")
        say(f"Warning: {text}" if problem.warning else text, "yellow" if problem.warning else "red")
    for run_id, trouble in stuck.items():
        say(f"Run {run_id}: {trouble}", "red")
    if count := sum(not problem.warning for problem in problems) + len(stuck):
        say(f"{count} problem{'s' * (count > 1)}.")
        return
    names = ", ".join(target.name for target in folder.targets)
    remote = [
        f"{table}.{name}"
        for table in ("mcp", "openapi", "a2a")
        for name in folder.config.get(table, ())
    ]
    say(f"No problems. The folder can run: {names}." if names else "No problems.")
    if remote and not connected:
        say(f"Add --connect to try {', '.join(remote)} too.")
    elif not names:
        say("The folder has nothing to run yet.")


def _problems_in_cases(folder: Folder) -> list[FolderError]:

    problems = Problems()
    for file in case_files(folder.path / "evals"):
        with problems.at(file):
            load_case(file)
    return problems.found
