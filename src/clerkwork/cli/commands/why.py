"""`clerkwork why`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, RunId, command, print_json
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import say, warn
from clerkwork.cli.working import working
from clerkwork.errors import UsageError
from clerkwork.explain.report.findings import Progress, Report
from clerkwork.explain.report.lines import lines
from clerkwork.explain.sources.recorded import AgentNeeded
from clerkwork.explain.why import DEFAULT_BUDGET


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@command()
async def why(
    run_id: RunId,
    wrong: Annotated[str | None, _option("TEXT", "A wrong answer says this.")] = None,
    expected: Annotated[str | None, _option("TEXT", "A right answer says this.")] = None,
    wrong_call: Annotated[str | None, _option("NAME", "A wrong answer calls this.")] = None,
    without: Annotated[list[str] | None, _option("PIECE", "Only replay once without it.")] = None,
    budget: Annotated[int | None, _option("N", "The most model calls to make.")] = None,
    model: Annotated[str | None, _option("NAME", "Replay on another provider:model.")] = None,
    judge: Annotated[str | None, _option("NAME", "The model that compares answers.")] = None,
    follow: Annotated[bool, typer.Option(help="Examine earlier model calls too.")] = True,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier replay.")] = False,
    html: Annotated[Path | None, _option("FILE", "Also write the report as a page.")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """Find the context that caused a wrong answer. No function is run again."""
    options: dict[str, Any] = {
        "expected": expected,
        "wrong_call": wrong_call,
        "without": without or (),
        "budget": DEFAULT_BUDGET if budget is None else budget,
        "model": model,
        "judge": judge,
        "follow": follow,
        "fresh": fresh,
        "progress": _progress(),
    }
    try:
        async with looking(folder, journal) as clerk:
            report = await clerk.why(run_id, wrong, **options)
    except AgentNeeded:
        async with working(folder, journal, worker=False) as (clerk, _):
            report = await clerk.why(run_id, wrong, **options)
    if html:
        _write_page(report, html)
    if as_json:
        print_json(report.to_json())
    else:
        warn("")
        for line in lines(report):
            say(*line)


def _progress() -> Callable[[Progress], None]:
    """The budget, and then a line for each stage and each tenth call."""
    stage, calls = None, 0

    def show(progress: Progress) -> None:
        nonlocal stage, calls
        if stage is None:
            warn(f"The budget is {progress.budget} model calls. No function is run again.")
        elif progress.stage != stage or progress.calls >= calls + 10:
            warn(f"[{progress.calls}/{progress.budget}] {progress.stage}", "dim")
            calls = progress.calls
        stage = progress.stage

    return show


def _write_page(report: Report, path: Path) -> None:
    # Only `--html` needs the templates.
    from clerkwork.explain.report.page import page

    try:
        path.write_text(page(report), encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"{path} cannot be written: {error.strerror}. "
            "Name another file: the replays are kept, and will not be paid for again."
        ) from None
    warn(f"Wrote {path}")
