"""An eval case from a wrong answer: it fails while the fault is there, and passes once it is not."""

from textwrap import shorten

from clerkwork.errors import UsageError
from clerkwork.explain.report.findings import Report
from clerkwork.journal.database import Transaction
from clerkwork.testing.cases import Case, Expected
from clerkwork.testing.recording import case_from, observe

_LONGEST_QUOTE = 400
# For a fault that shows only sometimes: a case must pass every time.
_REPEATS = 10


def case_against(
    tx: Transaction,
    run_id: str,
    report: Report,
    wrong: str | None = None,
    expected: str | None = None,
    wrong_call: str | None = None,
) -> Case:
    """The run's messages and results, expecting only that what was wrong does not recur."""
    if notes := [root.id for root in report.roots if root.kind == "memory"]:
        raise UsageError(
            f"The cause is a note that the agent kept ({notes[0]}). A case starts with no memory, "
            "so it would not fail, and none was written."
        )
    case, observed = case_from(tx, run_id), observe(tx, run_id)
    expect = Expected(status="any")
    if wrong:
        # It may be in a call's arguments or a sub-agent's reply, where `lacks` does not look.
        said = observed.result
        is_answer = isinstance(said, str) and wrong.casefold() in said.casefold()
        expect.lacks, expect.never_writes = ([wrong], []) if is_answer else ([], [wrong])
    elif wrong_call and wrong_call in observed.requested:
        expect.never_calls = [wrong_call]
    elif wrong_call:
        # A built-in function, such as `load_skill`, is no step of the run.
        expect.never_writes = [f"{wrong_call}("]
    if expected:
        expect.contains = [expected]
    if not (wrong or expected or wrong_call):
        quote = shorten(report.answer, _LONGEST_QUOTE, placeholder="...")
        expect.rubric = [f"The answer does not make the claim or decision of this one: {quote}"]
    tallies = [finding.with_it for finding in report.findings]
    tallies += [report.trial.before] if report.trial else filter(None, [report.tally])
    is_steady = tallies and not report.noise and all(t.wrong == t.of for t in tallies)
    return case.model_copy(update={"expect": expect} | ({} if is_steady else {"repeat": _REPEATS}))
