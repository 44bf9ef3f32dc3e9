"""`clerkwork why`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, command, print_json
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import say, warn
from clerkwork.cli.working import working
from clerkwork.errors import UsageError
from clerkwork.explain.fixes.trial import DEFAULT_REPLAYS
from clerkwork.explain.report.findings import Progress, Report
from clerkwork.explain.report.lines import lines
from clerkwork.explain.sources.recorded import AgentNeeded
from clerkwork.explain.why import DEFAULT_BUDGET
from clerkwork.folder.layout import read_env_file


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="RUN [PIECE=TEXT]...", help="A run's id, and new texts for --try."),
]


@command()
async def why(
    words: Words = None,
    trace: Annotated[Path | None, _option("FILE", "Another framework's trace, for RUN.")] = None,
    wrong: Annotated[str | None, _option("TEXT", "A wrong answer says this.")] = None,
    expected: Annotated[str | None, _option("TEXT", "A right answer says this.")] = None,
    wrong_call: Annotated[str | None, _option("NAME", "A wrong answer calls this.")] = None,
    without: Annotated[list[str] | None, _option("PIECE", "Only replay once without it.")] = None,
    trying: Annotated[bool, _flag("--try", "Try PIECE=TEXT, or else the folder as it is.")] = False,
    replays: Annotated[int, _option("N", "For --try: replays of each prompt.")] = DEFAULT_REPLAYS,
    save: Annotated[str | None, _option("NAME", "Write an eval case that fails today.")] = None,
    question: Annotated[str | None, _option("TEXT", "For --trace: what always stays.")] = None,
    cache: Annotated[Path | None, _option("FILE", "For --trace: keep replays here.")] = None,
    budget: Annotated[int | None, _option("N", "The most model calls to make.")] = None,
    model: Annotated[str | None, _option("NAME", "Replay on another provider:model.")] = None,
    judge: Annotated[str | None, _option("NAME", "The model that compares answers.")] = None,
    follow: Annotated[bool, typer.Option(help="Examine earlier model calls too.")] = True,
    fresh: Annotated[bool, _flag("--fresh", "Reuse no earlier replay.")] = False,
    html: Annotated[Path | None, _option("FILE", "Also write the report as a page.")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
    as_json: AsJson = False,
) -> None:
    """Find the context that caused a wrong answer. No function is run again."""
    run_id, rewrite = _run_and_rewrite(words or [], trying=trying, has_trace=trace is not None)
    criterion = {"wrong": wrong, "expected": expected, "wrong_call": wrong_call}
    options: dict[str, Any] = {"without": without or (), "follow": follow, "fresh": fresh}
    options |= {"rewrite": rewrite, "current": trying and not rewrite, "replays": replays}
    options |= {"budget": DEFAULT_BUDGET if budget is None else budget, "progress": _progress()}
    options |= {"model": model, "judge": judge, **criterion}
    if trace:
        if save is not None:
            raise UsageError("--save writes a case for a folder's agent, so it needs a RUN.")
        report = await _of_trace(trace, folder, question=question, cache=cache, **options)
    elif question or cache:
        raise UsageError("--question and --cache go with --trace.")
    else:
        case_file = None if save is None else await _new_case_file(save, run_id, folder, journal)
        report = await _of_run(run_id, folder, journal, options)
        if case_file:
            await _save_case(case_file, run_id, report, criterion, journal)
    _show(report, html, as_json=as_json)


def _run_and_rewrite(
    words: list[str], *, trying: bool, has_trace: bool
) -> tuple[str, dict[str, str]]:
    if not has_trace and not words:
        raise UsageError("Name a run, or a trace with --trace FILE. `clerkwork runs` lists runs.")
    run_id, changes = ("", words) if has_trace else (words[0], words[1:])
    if odd := [word for word in changes if not trying or "=" not in word]:
        raise UsageError(
            f"{odd[0]!r:.60} is not understood. Give one RUN or --trace FILE, "
            "and any new text as --try 'PIECE=TEXT'."
        )
    return run_id, {id.strip(): text for id, _, text in (word.partition("=") for word in changes)}


async def _of_run(
    run_id: str, folder: Path, journal: str | None, options: dict[str, Any]
) -> Report:
    if not options["current"]:
        with suppress(AgentNeeded):
            async with looking(folder, journal) as clerk:
                return await clerk.why(run_id, **options)
    loading = working(folder, journal, model=options["model"], worker=False, create=False)
    async with loading as (clerk, _):
        return await clerk.why(run_id, **options)


async def _of_trace(trace: Path, folder: Path, **options: Any) -> Report:
    from clerkwork.explain.traces.why import why

    read_env_file(folder)
    return await why(trace, **options)


async def _new_case_file(name: str, run_id: str, folder: Path, journal: str | None) -> Path:
    """Whatever stands in the way of a case is said before any model call is paid for."""
    from clerkwork.testing.recording import case_from

    if not name.strip() or Path(name).name != name or name.startswith(("_", ".")):
        raise UsageError(f"A case's name is a plain file name, such as late-refund, not {name!r}.")
    if (file := folder / "evals" / f"{name.removesuffix('.yaml')}.yaml").exists():
        raise UsageError(f"{file} exists. Give the case another name.")
    async with looking(folder, journal) as clerk:
        await clerk.database.read(case_from, run_id)
    return file


async def _save_case(
    file: Path, run_id: str, report: Report, criterion: dict[str, str | None], journal: str | None
) -> None:
    from clerkwork.testing.cases import save_case
    from clerkwork.testing.regression import case_against

    async with looking(file.parent.parent, journal) as clerk:
        case = await clerk.database.read(lambda tx: case_against(tx, run_id, report, **criterion))
    save_case(case, file)
    report.notes.append(f"Wrote {file}. Run it with `clerkwork eval {file.stem}`.")


def _show(report: Report, html: Path | None, *, as_json: bool) -> None:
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
            "Name another file: a run's replays are kept, and will not be paid for again."
        ) from None
    warn(f"Wrote {path}")
