"""What a call does next follows from its events, with no journal, clock or worker."""

import pytest

import clerkwork as cw
from clerkwork.journal import events
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.steps.calling.call_rules import MOST_CRASHES, PendingCall, decide
from clerkwork.runs.steps.decisions import Ask, Attempt, Complete, WaitForPermit, WaitUntil


@cw.function
def pay(amount: int) -> None: ...


TIMED_OUT = events.Failure("OutcomeUnknown", "It timed out.")


def pending(function, arguments, *recorded, **more):
    log = StepRecord()
    log.events += recorded
    if recorded:
        recorded[0].opens = events.StepIdentity("call", function.name, arguments)
    return PendingCall(function, arguments, log, now=100.0, **more)


def replying(call, reply):
    """The same call after its next question has been asked and answered."""
    ask = decide(call)
    form = ask.form and ask.form.snapshot()
    asked = events.QuestionAsked(
        purpose=ask.purpose, question=ask.question, form=form, values=ask.values
    )
    before = call.log.events or [events.StepStarted()]
    return pending(
        call.function, call.arguments, *before, asked, events.QuestionAnswered(reply=reply)
    )


def test_valid_values_are_attempted_and_missing_ones_asked_for():
    assert decide(pending(pay, {"amount": 5})) == Attempt({"amount": 5})
    assert decide(pending(pay, {})).question.path == ("amount",)
    assert decide(replying(pending(pay, {}), "7")) == Attempt({"amount": 7})


def test_approval_comes_after_the_values_and_before_the_attempt():
    call = replying(pending(pay.options(approval=True), {}), "7")
    assert decide(call).question.arguments == {"amount": 7}
    assert decide(replying(call, "yes")) == Attempt({"amount": 7})
    with pytest.raises(cw.ApprovalRefused):
        decide(replying(call, "no"))


def test_an_attempt_without_an_outcome_is_repeated_only_if_that_is_safe():
    crashed = pending(pay, {"amount": 5}, events.CallStarted())
    assert decide(crashed).question.kind == "in-doubt"
    assert decide(replying(crashed, "retry")) == Attempt({"amount": 5})
    assert decide(replying(crashed, "done")) == Complete(None)

    safe = pay.options(idempotent=True)
    assert decide(pending(safe, {"amount": 5}, events.CallStarted())) == Attempt({"amount": 5})
    attempts = [events.StepAttempted() for _ in range(MOST_CRASHES)]
    assert isinstance(decide(pending(safe, {"amount": 5}, *attempts)), Ask)


@pytest.mark.parametrize(
    ("retry_at", "decision"), [(101.0, WaitUntil(101.0)), (100.0, Attempt({"amount": 5}))]
)
def test_a_retry_waits_for_its_time(retry_at, decision):
    failed = events.AttemptFailed(error=TIMED_OUT, retry_at=retry_at)
    safe = pay.options(idempotent=True)
    assert decide(pending(safe, {"amount": 5}, events.CallStarted(), failed)) == decision


def test_a_queued_call_waits_until_it_is_admitted():
    queued = [events.StepStarted(), events.StepQueued()]
    assert isinstance(decide(pending(pay, {"amount": 5}, *queued)), WaitForPermit)
    admitted = pending(pay, {"amount": 5}, *queued, events.StepAdmitted())
    assert decide(admitted) == Attempt({"amount": 5})


def test_a_fork_asks_before_it_repeats_a_call():
    assert decide(pending(pay, {"amount": 5}, may_repeat=True)).question.kind == "in-doubt"
