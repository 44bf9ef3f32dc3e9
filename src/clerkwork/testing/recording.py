"""What a run did, in the terms of an eval case."""

from dataclasses import dataclass, field
from typing import Any

from clerkwork.errors import RunExpired, UsageError
from clerkwork.journal import events
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event
from clerkwork.journal.queries.tables import RunRow, descendants, get_run, read_events, select_runs
from clerkwork.paths import dotted
from clerkwork.secrets.wrap import MASK
from clerkwork.testing.cases import Case, Exchange, Expected, ExpectedCall, Result


@dataclass
class ObservedRun:
    """Of a run and its descendants, in the order in which it happened. Secrets are masked."""

    started: dict[str, Any]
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
    family = [run, *descendants(tx, run)]
    recorded = [(member, event) for member in family for event in read_events(tx, member.number)]
    observed = ObservedRun(recorded[0][1].data)
    calls: dict[tuple[str, str], ExpectedCall] = {}
    for member, event in sorted(recorded, key=lambda pair: pair[1].at):
        data = event.data
        key = member.id, data.get("step", "")
        if data.get("kind") in ("call", "child") and key[1]:
            calls[key] = ExpectedCall(function=data["name"], arguments=data["arguments"])
            observed.requested.add(data["name"])
        if event.type.startswith("question."):
            _note_question(observed, event)
        elif key in calls:
            _note_call(observed, calls[key], event)
        elif event.type == events.RUN_COMPLETED and member is run:
            observed.result = data["result"]
    return observed


def _note_question(observed: ObservedRun, event: Event) -> None:
    if event.type == events.QUESTION_ASKED:
        question = event.data["question"]
        observed.asks.append(dotted(question["path"]) or question["kind"])
    elif event.type == events.QUESTION_ANSWERED:
        observed.replies.append(event.data["reply"])
    elif event.type != events.QUESTION_WITHDRAWN:
        observed.replies.append({"decline": event.data.get("reason") or ""})


def _note_call(observed: ObservedRun, call: ExpectedCall, event: Event) -> None:
    data = event.data
    call.arguments = data.get("values", call.arguments)
    if data.get("attempt") == 1 or (event.type == events.STEP_STARTED and "child" in data):
        observed.calls.append(call)
    elif data.get("by_model") or data.get("expands") or not any(c is call for c in observed.calls):
        return
    elif event.type == events.STEP_COMPLETED:
        observed.results.append(Result(function=call.function, result=data["result"]))
    elif event.type == events.STEP_FAILED:
        observed.results.append(Result(function=call.function, error=data["error"]["message"]))


def _exchange(observed: ObservedRun, run: RunRow) -> dict[str, Any]:
    arguments = observed.started["arguments"]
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
    query = "WHERE conversation = ? AND number < ? AND kind = 'agent' AND erased IS NULL"
    before = select_runs(tx, f"{query} ORDER BY number", [run.conversation, run.number])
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
        principal=observed.started.get("principal"),
        earlier=[Exchange(**_exchange(observe(tx, each.id), each)) for each in before],
        expect=expected,
    )
