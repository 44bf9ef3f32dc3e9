"""What a call does next, from its events alone: get values, get approval, attempt, or settle doubt.

Nothing here reads a journal or a clock, or calls the function. A call that fails raises.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.errors import ApprovalRefused, CallFailed, Declined
from clerkwork.forms.form import Form
from clerkwork.forms.parsing.replies import Unusable, interpret
from clerkwork.forms.question import OPERATOR, PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Approval, seconds
from clerkwork.functions.function import Function
from clerkwork.functions.printing import call_text, visible
from clerkwork.journal.events import (
    AttemptFailed,
    InputRequested,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    StepAdmitted,
    StepAttempted,
    StepQueued,
    Values,
)
from clerkwork.journal.step_record import StepRecord
from clerkwork.paths import Path
from clerkwork.runs.failures import rebuild
from clerkwork.runs.steps.decisions import (
    Ask,
    Attempt,
    Complete,
    Decision,
    Expand,
    WaitForPermit,
    WaitForReply,
    WaitUntil,
    filled,
    next_question,
    unanswered,
)
from clerkwork.secrets.wrap import masked, revealed

# An idempotent function that has been cut off this often is probably what kills the process.
MOST_CRASHES = 50
_DOUBT_CHOICES = ("retry", "done", "fail")
_LONGEST_CALL_TEXT = 2000


@dataclass(slots=True)
class PendingCall:
    function: Function
    arguments: Values
    log: StepRecord
    now: float
    # `Stated` values that nobody gave.
    confirm: tuple[Path, ...] = ()
    # Whether this is a fork, and another run of its family may have made the same call.
    may_repeat: bool = False
    # Wraps text that quotes one of the run's secrets.
    wrap: Callable[[Any], Any] = lambda value: value

    @property
    def values(self) -> Values:
        return self.log.values if self.log else self.arguments

    @property
    def question_timeout(self) -> float | None:
        deadline = self.function.policy.question_deadline
        return None if deadline is None else seconds(deadline)


def decide(call: PendingCall) -> Decision:
    match call.log.last:
        case None:
            return _begin(call)
        case QuestionAsked(question=question):
            return WaitForReply(question)
        case QuestionClosed() as closing:
            return _after_question(call, call.log.all(QuestionAsked)[-1], closing)
        case StepQueued():
            return WaitForPermit()
        case StepAdmitted():
            return Attempt(call.values)
        case StepAttempted():
            return _after_crash(call)
        case InputRequested():
            return _fill_input(call, Form(_input_contract(call)))
        case AttemptFailed(retry_at=float() | int() as retry_at):
            return Attempt(call.values) if call.now >= retry_at else WaitUntil(retry_at)
        case AttemptFailed(error=error):
            return _ask_in_doubt(call, f"did not finish ({error.message.rstrip('.')})", call.values)
    return _begin(call)


def _after_question(call: PendingCall, asked: QuestionAsked, closing: QuestionClosed) -> Decision:
    name = call.function.name
    match asked.purpose, closing:
        case "values", QuestionAnswered() as answer:
            return _fill(call, filled(call.function.contract, asked, answer))
        case "approval", QuestionAnswered(reply=reply):
            return _approval_answered(call, asked, reply)
        case "doubt", QuestionAnswered(reply=reply):
            return _doubt_answered(call, asked, reply)
        case "result", QuestionAnswered() as answer:
            return _fill_result(call, filled(_result_contract(call), asked, answer))
        case "input", QuestionAnswered() as answer:
            return _fill_input(call, filled(_input_contract(call), asked, answer))
        case "input", QuestionDeclined():
            return _attempt_with_input(call, None)
        case "approval", QuestionDeclined(reason=reason):
            raise ApprovalRefused(f"The call of `{name}` was not approved. {reason}".strip())
        case _, QuestionDeclined(reason=reason):
            raise Declined(f"A question about `{name}` was declined. {reason}".strip())
    raise unanswered(asked)


# Values


def _begin(call: PendingCall) -> Decision:
    contract = call.function.contract
    if not call.confirm and contract.is_valid(call.arguments):
        return _with_values(call, call.arguments)
    return _fill(call, Form(contract, call.arguments, confirm=call.confirm))


def _fill(call: PendingCall, form: Form) -> Decision:
    ask = next_question(form, "values", call.question_timeout)
    return ask or _with_values(call, call.wrap(form.contract.wrap_secrets(form.values)))


def _with_values(call: PendingCall, values: Values) -> Decision:
    if approval := _approval_for(call.function, values):
        return _ask_approval(call, approval, _with_defaults(call.function.contract, values))
    return _cleared(call, values)


def _cleared(call: PendingCall, values: Values) -> Decision:
    if call.function.expansion:
        return Expand(values)
    if call.may_repeat and not call.function.policy.idempotent:
        return _ask_in_doubt(call, "may also run, or have run, in another run of this fork", values)
    return Attempt(values)


# Approval


def _with_defaults(contract: Contract, values: Values) -> Values:
    """Pin the defaults too, so that a deploy cannot change what was approved."""
    whole = contract.wrap_secrets(contract.with_defaults(values))
    return whole if contract.is_valid(whole) else values


def _approval_for(function: Function, values: Values) -> Approval | None:
    approval = function.policy.approval
    if isinstance(approval, bool):
        return Approval() if approval else None
    needed = approval.when is None or approval.when(function.typed(revealed(values)))
    return approval if needed else None


def _audience(approval: Approval) -> str:
    return ROLE_PREFIX + approval.role if approval.role else PERSON


def _ask_approval(call: PendingCall, approval: Approval, values: Values, trouble: str = "") -> Ask:
    question = Question(
        "approve",
        f"May I go ahead with {_spelled_out(call, values)}?",
        schema={"type": "boolean"},
        choices=("yes", "no"),
        audience=_audience(approval),
        arguments=masked(values),
    )
    timeout = call.question_timeout if approval.deadline is None else seconds(approval.deadline)
    return Ask(question.again(trouble) if trouble else question, "approval", None, values, timeout)


def _approval_answered(call: PendingCall, asked: QuestionAsked, reply: Any) -> Decision:
    values, contract = call.values, call.function.contract
    if not contract.is_valid(values):
        return _fill(call, Form(contract, values))
    approval = _approval_for(call.function, values) or Approval()
    try:
        if interpret(Question("approve", "", schema={"type": "boolean"}), reply) is False:
            raise ApprovalRefused(f"The call of `{call.function.name}` was not approved.")
        if reply is not True and not isinstance(reply, str):
            raise Unusable("A yes or a no will do.")
    except Unusable as trouble:
        return _ask_approval(call, approval, values, str(trouble))
    stricter = approval.role and _audience(approval) != asked.question.audience
    if (whole := _with_defaults(contract, values)) != values or stricter:
        return _ask_approval(call, approval, whole)
    return _cleared(call, values)


def _spelled_out(call: PendingCall, values: Values) -> str:
    text = call_text(call.function.name, masked(values))
    fits = len(text) <= _LONGEST_CALL_TEXT
    return visible(text if fits else f"{text[:_LONGEST_CALL_TEXT]}... (cut short))")


# Input that the function itself asked for


def _needs(call: PendingCall) -> dict[str, Any]:
    return call.log.all(InputRequested)[-1].needs


def _input_contract(call: PendingCall) -> Contract:
    return Contract(call.function.name, revealed(_needs(call)["schema"]))


def _fill_input(call: PendingCall, form: Form) -> Decision:
    if form.declined:
        return _attempt_with_input(call, None)
    preface = "" if form.values else form.contract.schema.get("description", "")
    ask = next_question(form, "input", call.question_timeout, preface=preface)
    return ask or _attempt_with_input(call, call.wrap(form.contract.wrap_secrets(form.values)))


def _attempt_with_input(call: PendingCall, given: Values | None) -> Attempt:
    return Attempt(call.values, [_needs(call)["state"], given])


# Doubt


def _after_crash(call: PendingCall) -> Decision:
    crashes = call.log.attempts - len(call.log.all(AttemptFailed))
    if call.function.policy.idempotent and crashes < MOST_CRASHES:
        return Attempt(call.values)
    return _ask_in_doubt(call, "was cut off before its outcome was recorded", call.values)


def _ask_in_doubt(call: PendingCall, why: str, values: Values) -> Ask:
    question = Question(
        "in-doubt",
        f"{_spelled_out(call, values)} {why}, so I cannot tell whether it took effect. "
        "Please check, then say retry to run it again, done if it happened, or fail to give up.",
        schema={"type": "string", "enum": list(_DOUBT_CHOICES)},
        choices=_DOUBT_CHOICES,
        audience=OPERATOR,
        arguments=masked(values),
    )
    return Ask(question, "doubt", values=values)


def _doubt_answered(call: PendingCall, asked: QuestionAsked, reply: Any) -> Decision:
    try:
        choice = interpret(asked.question, reply)
    except Unusable as trouble:
        first = [each for each in call.log.all(QuestionAsked) if each.values is not None][-1]
        return Ask(first.question.again(str(trouble)), "doubt")
    if choice == "retry":
        return Attempt(call.values)
    if choice == "fail":
        failed = call.log.latest(AttemptFailed)
        gave_up = f"The operator gave up on `{call.function.name}`, whose outcome was unknown."
        raise rebuild(failed.error) if failed else CallFailed(gave_up, "OutcomeUnknown")
    if (call.function.contract.outputs or {}).get("type") == "null":
        return Complete(None)
    return _fill_result(call, Form(_result_contract(call)))


def _result_contract(call: PendingCall) -> Contract:
    return Contract.of_value(call.function.name, "result", call.function.contract.outputs or {})


def _fill_result(call: PendingCall, form: Form) -> Decision:
    preface = f"The run needs what `{call.function.name}` would have returned."
    ask = next_question(form, "result", None, OPERATOR, preface)
    return ask or Complete(form.contract.wrap_secrets(form.values)["result"])
