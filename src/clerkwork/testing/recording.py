"""What a run did, in the terms of an eval case."""

from dataclasses import dataclass, field
from typing import Any

from clerkwork.contracts.values import MASK, dotted
from clerkwork.errors import RunExpired, UsageError
from clerkwork.journal import events
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event
from clerkwork.journal.tables import RunRow, descendants, get_run, read_events, select_runs
from clerkwork.testing.cases import Case, Exchange, Expected, ExpectedCall, Result


@dataclass
class Conduct:
    """Of a run and its descendants, in the order in which it happened. Secrets are masked."""

    started: dict[str, Any]
    asks: list[str] = field(default_factory=list)
    replies: list[Any] = field(default_factory=list)
    # The calls that were carried out, and the names of all that a model or workflow asked for.
    calls: list[ExpectedCall] = field(default_factory=list)
    requested: set[str] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)
    result: Any = None


def conduct_of(tx: Transaction, run_id: str) -> Conduct:
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run_id} has been erased.")
    family = [run, *descendants(tx, run)]
    recorded = [(member, event) for member in family for event in read_events(tx, member.number)]
    conduct = Conduct(recorded[0][1].data)
    calls: dict[tuple[str, str], ExpectedCall] = {}
    for member, event in sorted(recorded, key=lambda pair: pair[1].at):
        data = event.data
        key = member.id, data.get("step", "")
        if data.get("kind") in ("call", "child") and key[1]:
            calls[key] = ExpectedCall(function=data["name"], arguments=data["arguments"])
            conduct.requested.add(data["name"])
        if event.type.startswith("question."):
            _note_question(conduct, event)
        elif key in calls:
            _note_call(conduct, calls[key], event)
        elif event.type == events.RUN_COMPLETED and member is run:
            conduct.result = data["result"]
    return conduct


def _note_question(conduct: Conduct, event: Event) -> None:
    if event.type == events.QUESTION_ASKED:
        question = event.data["question"]
        conduct.asks.append(dotted(question["path"]) or question["kind"])
    elif event.type == events.QUESTION_ANSWERED:
        conduct.replies.append(event.data["reply"])
    elif event.type != events.QUESTION_WITHDRAWN:
        conduct.replies.append({"decline": event.data.get("reason") or ""})


def _note_call(conduct: Conduct, call: ExpectedCall, event: Event) -> None:
    data = event.data
    call.arguments = data.get("values", call.arguments)
    if data.get("attempt") == 1 or (event.type == events.STEP_STARTED and "child" in data):
        conduct.calls.append(call)
    elif data.get("by_model") or data.get("expands") or not any(c is call for c in conduct.calls):
        return
    elif event.type == events.STEP_COMPLETED:
        conduct.results.append(Result(function=call.function, result=data["result"]))
    elif event.type == events.STEP_FAILED:
        conduct.results.append(Result(function=call.function, error=data["error"]["message"]))


def _exchange(conduct: Conduct, run: RunRow) -> dict[str, Any]:
    arguments = conduct.started["arguments"]
    if arguments.get("attachments"):
        raise UsageError(f"Run {run.id} has attachments, which a case cannot hold.")
    said = {"message": arguments.get("message", ""), "replies": conduct.replies}
    return said | {"results": conduct.results}


def case_from(tx: Transaction, run_id: str) -> Case:
    """A case that expects the questions and calls of this run. Wording varies, so it is left out."""
    run = get_run(tx, run_id)
    if run.kind != "agent" or run.parent:
        raise UsageError(f"Run {run_id} did not begin with a message to the agent.")
    if run.status not in ("completed", "waiting"):
        raise UsageError(f"Run {run_id} is {run.status}. Save one that completed or is waiting.")
    query = "WHERE conversation = ? AND number < ? AND kind = 'agent' AND erased IS NULL"
    before = select_runs(tx, f"{query} ORDER BY number", [run.conversation, run.number])
    conduct = conduct_of(tx, run_id)
    for call in conduct.calls:
        # A secret is masked, and what one model says to another is wording too.
        shown = call.arguments.items()
        call.arguments = {key: v for key, v in shown if v != MASK and key != "message"}
    expected = Expected(
        status="waiting" if run.status == "waiting" else "completed",
        asks=conduct.asks,
        calls=conduct.calls,
        result=None if isinstance(conduct.result, str) else conduct.result,
    )
    return Case(
        **_exchange(conduct, run),
        principal=conduct.started.get("principal"),
        earlier=[Exchange(**_exchange(conduct_of(tx, each.id), each)) for each in before],
        expect=expected,
    )
