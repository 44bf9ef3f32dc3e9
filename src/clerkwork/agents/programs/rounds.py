"""What the journal holds of a program: for each round, the calls that it made, or its result."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from clerkwork.errors import CallFailed
from clerkwork.journal.events import StepCompleted
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT, RESULT_MISSING

# Step `P` is a program, `P.1` its first round, and `P.1.1`, `P.1.2`... the calls of that round.
PROGRAM_STEP, ROUND_STEP = "program", "round"
# How a call ends when someone said no to it, or nobody knows whether it happened.
REFUSALS = ("Declined", "ApprovalRefused", "Unanswered", LEFT_IN_DOUBT, RESULT_MISSING)


class ProgramFailed(CallFailed):
    def __init__(self, message: str) -> None:
        super().__init__(message, "ProgramFailed")


class Round(NamedTuple):
    # What its clock says.
    at: float
    # Each has a `name` and `arguments`. There are none in the last round.
    calls: list[dict[str, Any]]
    result: Any = None
    printed: str = ""


class Outcome(NamedTuple):
    """What a program is given for one call."""

    function: str
    result: Any = None
    error: str = ""


def calls_of(program: str, logs: Mapping[str, StepRecord]) -> list[StepRecord]:
    """The steps of the calls that a program has made so far, among all those of its run."""
    calls, number = list[StepRecord](), 1
    while (log := logs.get(step := f"{program}.{number}")) and log.kind == ROUND_STEP:
        done = log.latest(StepCompleted)
        for index in range(1, len(done.result["calls"]) + 1) if done else ():
            # A call of several steps has none of its own until it ends.
            if call := logs.get(f"{step}.{index}") or logs.get(f"{step}.{index}.1"):
                calls.append(call)
        number += 1
    return calls
