"""What a run did, in the terms of an eval case."""

from dataclasses import dataclass, field
from typing import Any

from clerkwork.errors import RunExpired, UsageError
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import (
    Event,
    QuestionAnswered,
    QuestionAsked,
    QuestionDeclined,
    QuestionExpired,
    RunCompleted,
    RunStarted,
    StepAttempted,
    StepFailed,
)
from clerkwork.journal.queries.conversations import earlier_turns
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    get_run,
    read_ending,
    read_events,
    read_start,
)
from clerkwork.journal.step_record import StepRecord, step_records
from clerkwork.paths import dotted
from clerkwork.secrets.wrap import MASK
from clerkwork.testing.cases import Case, CasePrincipal, Exchange, Expected, ExpectedCall, Result


@dataclass
class ObservedRun:
    """Of a run and its descendants, in the order in which it happened. Secrets are masked."""

    started: RunStarted
    asks: list[str] = field(default_factory=list)
    replies: list[Any] = field(default_factory=list)
    # The calls that were carried out, and the names of all that a model or workflow asked for.
    calls: list[ExpectedCall] = field(default_factory=list)
    requested: set[str] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)
    result: Any = None


def observe(tx: Transaction, run_id: str) -> ObservedRun:
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run_id} has been erased.")
    observed = ObservedRun(read_start(tx, run))
    if isinstance(ending := read_ending(tx, run), RunCompleted):
        observed.result = ending.result
    family = [run, *descendants(tx, run)]
    steps = [s for each in family for s in step_records(read_events(tx, each.number)).values()]
    for event in sorted((e for step in steps for e in step.events), key=lambda event: event.at):
        _note_question(observed, event)
    calls = [step for step in steps if step.is_call]
    observed.requested = {step.name for step in calls}
    begun = sorted((step for step in calls if step.has_begun), key=_when_begun)
    observed.calls = [ExpectedCall(function=step.name, arguments=step.values) for step in begun]
    outcomes = [(outcome, step.name) for step in begun if (outcome := step.outcome)]
    for outcome, name in sorted(outcomes, key=lambda pair: pair[0].at):
        if isinstance(outcome, StepFailed):
            observed.results.append(Result(function=name, error=outcome.error.message))
        elif not outcome.by_model:
            observed.results.append(Result(function=name, result=outcome.result))
    return observed


def _when_begun(step: StepRecord) -> float:
    return (step.all(StepAttempted) or step.events)[0].at


def _note_question(observed: ObservedRun, event: Event) -> None:
    match event:
        case QuestionAsked(question=question):
            observed.asks.append(dotted(question.path) or question.kind)
        case QuestionAnswered(reply=reply):
            observed.replies.append(reply)
        case QuestionDeclined(reason=reason):
            observed.replies.append({"decline": reason})
        case QuestionExpired():
            observed.replies.append({"decline": ""})


def _exchange(observed: ObservedRun, run: RunRow) -> dict[str, Any]:
    arguments = observed.started.arguments
    if arguments.get("attachments"):
        raise UsageError(f"Run {run.id} has attachments, which a case cannot hold.")
    said = {"message": arguments.get("message", ""), "replies": observed.replies}
    return said | {"results": observed.results}


def case_from(tx: Transaction, run_id: str) -> Case:
    """A case that expects the questions and calls of this run. Wording varies, so it is left out."""
    run = get_run(tx, run_id)
    if run.kind != "agent" or run.parent:
        raise UsageError(f"Run {run_id} did not begin with a message to the agent.")
    if run.status not in ("completed", "waiting"):
        raise UsageError(f"Run {run_id} is {run.status}. Save one that completed or is waiting.")
    # An erased turn has no message, and neither has a reply of the staff's.
    before = [each for each in earlier_turns(tx, run, 0) if read_start(tx, each).arguments]
    observed = observe(tx, run_id)
    for call in observed.calls:
        # A secret is masked, and what one model says to another is wording too.
        shown = call.arguments.items()
        call.arguments = {key: v for key, v in shown if v != MASK and key != "message"}
    expected = Expected(
        status="waiting" if run.status == "waiting" else "completed",
        asks=observed.asks,
        calls=observed.calls,
        result=None if isinstance(observed.result, str) else observed.result,
    )
    return Case(
        **_exchange(observed, run),
        principal=CasePrincipal(**person) if (person := observed.started.principal) else None,
        earlier=[Exchange(**_exchange(observe(tx, each.id), each)) for each in before],
        expect=expected,
    )
