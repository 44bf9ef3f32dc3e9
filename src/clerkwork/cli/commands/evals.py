"""The `eval` command."""

import asyncio
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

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
from clerkwork.cli.eval_report import print_comparison, print_evaluation, print_progress
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import diverted_output, say, warn
from clerkwork.cli.working import agent_of
from clerkwork.errors import UsageError
from clerkwork.folder.loading import open_folder
from clerkwork.testing.cases import chosen_cases, save_case
from clerkwork.testing.comparison import Comparison
from clerkwork.testing.evals import TIMEOUT, Helpers
from clerkwork.testing.evaluation import Evaluation, checked_options, evaluate
from clerkwork.testing.junit import junit_xml
from clerkwork.testing.recording import case_from


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


@command("eval")
async def run_evals(
    names: Annotated[list[str] | None, typer.Argument(metavar="CASE", help="Default: all.")] = None,
    save: Annotated[str | None, _option("RUN", "Save this run as a case, and run none.")] = None,
    repeat: Annotated[int | None, _option("N", "Try each case so many times.")] = None,
    pass_rate: Annotated[str | None, _option("SHARE", "Of a case's tries, such as 80%.")] = None,
    judge: Annotated[str | None, _option("MODEL", "Judges rubrics. Default: the agent's.")] = None,
    customer: Annotated[str | None, _option("MODEL", "Plays customers. Default: likewise.")] = None,
    against: Annotated[Path | None, _option("PATH", "Compare with this folder's agent.")] = None,
    against_model: Annotated[str | None, _option("MODEL", "Compare with this model.")] = None,
    concurrency: Annotated[int | None, _option("N", "Tries at once. Default: 4.")] = None,
    timeout: Annotated[float, _option("SECONDS", "For one try.")] = TIMEOUT,
    junit: Annotated[Path | None, _option("FILE", "Also write JUnit XML.")] = None,
    cases_in: Annotated[Path | None, _option("PATH", "In place of evals/.", "--cases")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Run the cases in the folder's evals/, and fail if any does."""
    cases_in = cases_in or folder / "evals"
    if save:
        file = await _save(save, (names or [save])[0], folder, journal, cases_in)
        print_json({"file": str(file)}) if as_json else say(f"Wrote {file}. Edit what it expects.")
        return COMPLETED
    checked_options(repeat, pass_rate, concurrency, timeout)
    options: dict[str, Any] = {"repeat": repeat, "pass_rate": pass_rate, "timeout": timeout}
    options |= {"concurrency": concurrency, "judge": judge, "customer": customer}
    cases, baseline = chosen_cases(cases_in, names or []), None
    if junit:
        # A path that is wrong is found before any model is paid, and no old report is left.
        _write(junit, "")
    # Loading a folder adds its `.env`, which the other folder must not inherit.
    environment = dict(os.environ)
    with diverted_output():
        async with open_folder(folder, model=model) as loaded:
            agent = agent_of(loaded)
            if against or against_model:
                # Both sides meet the same judge and the same customer.
                helpers = Helpers.needed_by([*cases.values()], agent, judge, customer)
                theirs = options | helpers.names | {"dir": against or folder, "cases": cases_in}
                theirs["model"] = against_model or model
                baseline = await _baseline(theirs, names or [], environment)
            own = await evaluate(
                agent, cases, progress=print_progress, **options, **loaded.clerk_options
            )
    if junit:
        _write(junit, junit_xml(own))
    if baseline and against:
        baseline = replace(baseline, name=f"{baseline.name}, in {against}")
    _report(own, Comparison(baseline, own) if baseline else None, as_json=as_json)
    return COMPLETED if own.passed else FAILED


def _report(evaluation: Evaluation, comparison: Comparison | None, *, as_json: bool) -> None:
    if as_json:
        print_json(evaluation.to_json() | ({"against": comparison.to_json()} if comparison else {}))
        return
    print_evaluation(evaluation)
    if comparison:
        print_comparison(comparison)


async def _baseline(
    options: dict[str, Any], names: list[str], environment: dict[str, str]
) -> Evaluation:
    """In a process of its own, since two folders' modules and variables may have the same names."""
    warn("Trying the baseline first.", "dim")
    flags = [f"--{key.replace('_', '-')}={v}" for key, v in options.items() if v is not None]
    # `-P` keeps this folder's modules off the other's path.
    words = sys.executable, "-P", "-m", "clerkwork", "eval", "--json", *flags, "--", *names
    process = await asyncio.create_subprocess_exec(
        *words, env=environment, stdout=asyncio.subprocess.PIPE
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    if "cases" not in (data := json.loads(output or "{}")):
        raise UsageError("The baseline could not be run, for the reason above.")
    warn("Trying this folder.", "dim")
    return Evaluation.from_json(data)


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}.") from None


async def _save(run_id: str, name: str, folder: Path, journal: str | None, into: Path) -> Path:
    if Path(name).name != name:
        raise UsageError(f"A case's name is a plain file name, not {name!r}.")
    async with looking(folder, journal) as clerk:
        case = await clerk.database.read(case_from, run_id)
    file = into / f"{name.removesuffix('.yaml').replace(':', '-')}.yaml"
    save_case(case, file)
    return file
