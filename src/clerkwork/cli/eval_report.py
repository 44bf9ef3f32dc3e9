"""What `clerkwork eval` prints."""

from clerkwork.cli.terminal import say, table, warn
from clerkwork.testing.comparison import SIGNIFICANCE, CaseChange, Comparison
from clerkwork.testing.evals import Outcome
from clerkwork.testing.evaluation import CaseResult, Evaluation

_MOST_FAILURES, _LONGEST_LINE = 10, 200


def print_progress(outcome: Outcome, ended: int, total: int) -> None:
    verdict = "passed" if outcome.passed else "broke down" if outcome.is_error else "failed"
    warn(f"[{ended}/{total}] {outcome.name} {verdict} in {outcome.seconds:.1f} s", "dim")


def print_evaluation(evaluation: Evaluation) -> None:
    cases = evaluation.cases.values()
    for case in cases:
        _print_case(case)
    say(f"{sum(case.passed for case in cases)} of {len(cases)} passed.")
    if used := str(evaluation.usage):
        say(f"The agent used {used}.", "dim")
    if used := str(evaluation.eval_usage):
        say(f"Judging and playing customers used {used}.", "dim")


def _print_case(case: CaseResult) -> None:
    is_repeated = len(case.tries) > 1
    columns = ["pass" if case.passed else "FAIL", case.name]
    columns += [case.rate_in_words] if is_repeated else []
    columns += [f"needs {case.required_rate:.0%}"] if case.required_rate < 1 else []
    say("  ".join([*columns, str(case.usage)]).rstrip(), "green" if case.passed else "red")
    for failure, count in case.failures.most_common(_MOST_FAILURES):
        share = f"{count} of {len(case.tries)}: " if is_repeated else ""
        say(f"      {share}{_one_line(failure)}")
    if (more := len(case.failures) - _MOST_FAILURES) > 0:
        say(f"      And {more} more, which --json lists.")
    failed = next((each for each in case.tries if not each.passed), None)
    # A message and its answer are known from the case and the failure.
    if failed and len(failed.transcript) > 2:
        for who, text in (pair for line in failed.transcript for pair in line.items()):
            say(f"        {who}: {_one_line(text)[:_LONGEST_LINE]}", "dim")


def print_comparison(comparison: Comparison) -> None:
    old, new = comparison.baseline, comparison.candidate
    say(f"\nBaseline: {old.name}\nThis: {new.name}")
    rows = [["Case", "Baseline", "This", "Change", "Baseline used", "This used"]]
    for name, case in comparison.cases.items():
        sides = case.baseline, case.candidate
        rates, used = [s.rate_in_words for s in sides], [str(s.usage) for s in sides]
        rows.append([name, *rates, _change_in_words(case), *used])
    table([*rows, ["All", "", "", "", str(old.usage), str(new.usage)]])
    for name, result in old.cases.items():
        if broken := next((each for each in result.tries if each.is_error), None):
            say(f"The baseline broke down on {name}: {_one_line(' '.join(broken.failures))}")
    counts = {change: comparison.count(change) for change in ("better", "worse", "same", "unknown")}
    summary = ", ".join(f"{count} {change}" for change, count in counts.items() if count)
    if counts["better"] or counts["worse"]:
        chance = "is unlikely to be" if comparison.p_value < SIGNIFICANCE else "may be"
        summary += f". Over all cases, that split {chance} chance (p = {comparison.p_value:.2g})"
    say(f"{summary}.")


def _change_in_words(case: CaseChange) -> str:
    is_unsure = case.change in ("better", "worse") and case.p_value >= SIGNIFICANCE
    return f"{case.change}, may be chance" if is_unsure else case.change


def _one_line(text: str) -> str:
    """So that an agent's words cannot pass for a line of the report, or a command to CI."""
    return " ".join(text.split())
