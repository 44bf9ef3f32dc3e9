"""What a call does next, from its events alone: get values, get approval, attempt, or settle doubt.

Nothing here reads a journal or a clock, or calls the function. A call that fails raises.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.filling import omitted_defaults
from clerkwork.contracts.values import jsonable
from clerkwork.errors import ApprovalRefused, CallFailed, Declined
from clerkwork.forms.form import Form
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.replies import Unusable, interpret
from clerkwork.forms.question import OPERATOR, ROLE_PREFIX, Question
from clerkwork.forms.reading.claims import BY_CODE, Provenance
from clerkwork.forms.reading.evidence import Source
from clerkwork.forms.wording.calls import approval_text, source_in_words, summary_of
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.notation import visible
from clerkwork.functions.calling import Approval, seconds
from clerkwork.functions.function import Function
from clerkwork.functions.printing import call_text
from clerkwork.journal.events import (
    AttemptFailed,
    InputRequested,
    QuestionAnswered,
    QuestionAsked,
    QuestionClosed,
    QuestionDeclined,
    QuestionEscalated,
    QuestionEvent,
    ReadingMade,
    ReplyRead,
    StepAdmitted,
    StepAttempted,
    StepQueued,
    Values,
)
from clerkwork.journal.step_record import StepRecord
from clerkwork.paths import with_value
from clerkwork.runs.failures import rebuild
from clerkwork.runs.mistyped import sparing_the_person
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT, RESULT_MISSING, UnheededCalls
from clerkwork.runs.steps.calling.escalation import addressed, has_authority
from clerkwork.runs.steps.decisions import (
    Ask,
    AskAgain,
    Attempt,
    Complete,
    Decision,
    Expand,
    WaitForPermit,
    WaitForReply,
    WaitUntil,
)
from clerkwork.runs.steps.questions.question_rules import (
    Asking,
    declined,
    is_to_be_read,
    unanswered,
    with_given,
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
    provenance: Provenance = BY_CODE
    # Whether this is a fork, and another run of its family may have made the same call.
    may_repeat: bool = False
    # Wraps text that quotes one of the run's secrets.
    wrap: Callable[[Any], Any] = lambda value: value
    locale: Locale = UNKNOWN
    in_chat: bool = False
    # The id of whoever the run is for.
    principal: str | None = None
    unheeded: UnheededCalls = field(default_factory=UnheededCalls)
    is_from_code: bool = False
    # The arguments whose values a guard has replaced.
    set_by_guards: Collection[str] = ()

    @property
    def values(self) -> Values:
        return self.log.values if self.log else self.arguments

    @property
    def question_timeout(self) -> float | None:
        deadline = self.function.policy.question_deadline
        return None if deadline is None else seconds(deadline)

    @property
    def asking(self) -> Asking:
        """How the function's own input is asked for."""
        return Asking(self.log, self.locale, self.in_chat, self.question_timeout)

    @property
    def asking_for_values(self) -> Asking:
        is_models_job = self.provenance.is_models_call and self.function.policy.ask == "model"
        asking = replace(self.asking, is_models_job=is_models_job)
        if self.is_from_code:
            return sparing_the_person(asking, self.function.contract, self.arguments)
        return asking

    @property
    def asking_the_operator(self) -> Asking:
        return Asking(self.log, audience=OPERATOR)


def decide(call: PendingCall) -> Decision:
    return _unless_obstructed(call, _next_move(call))


def decide_with(call: PendingCall, values: Values) -> Decision:
    """Go on with these valid values, in place of those that the call had come to."""
    return _unless_obstructed(call, _with_values(call, values))


def _unless_obstructed(call: PendingCall, decision: Decision) -> Decision:
    if isinstance(decision, Attempt):
        return _obstacle_to(call, decision.values) or decision
    return decision


def _obstacle_to(call: PendingCall, values: Values) -> Ask | None:
    """Just before each attempt, by the policy as it is now. The call may have waited through a deploy."""
    function, log = call.function, call.log
    if not log.events:
        return None if function.policy.idempotent else _doubt_of_first_attempt(call, values)
    if approval := _approval_for(function, values):
        whole = with_pinned_defaults(function.contract, values)
        if not _is_approved(log, approval, whole):
            return _ask_approval(call, approval, whole)
    if function.policy.idempotent or _was_told_to_retry(log):
        return None
    if log.is_attempted:
        return _ask_in_doubt(call, "has been tried, and is no longer declared idempotent", values)
    return None if log.attempts else _doubt_of_first_attempt(call, values)


def _doubt_of_first_attempt(call: PendingCall, values: Values) -> Ask | None:
    if call.may_repeat:
        return _ask_in_doubt(call, "may also run, or have run, in another run of this fork", values)
    if call.unheeded.repeated_by(call.function.name, values):
        return _ask_in_doubt(call, "repeats an earlier call whose result never arrived", values)
    return None


def _next_move(call: PendingCall) -> Decision:
    match call.log.last:
        case None:
            return _begin(call)
        case QuestionAsked(question=question):
            return WaitForReply(question)
        case QuestionClosed() | ReplyRead():
            return _after_question(call)
        case StepQueued():
            return WaitForPermit()
        case StepAdmitted():
            return Attempt(call.values)
        case StepAttempted():
            return _after_crash(call)
        case InputRequested():
            return _fill_input(call, call.asking.form(_input_contract(call)))
        case AttemptFailed(retry_at=float() | int() as retry_at):
            return Attempt(call.values) if call.now >= retry_at else WaitUntil(retry_at)
        case AttemptFailed(error=error):
            return _ask_in_doubt(call, f"did not finish ({error.message.rstrip('.')})", call.values)
    return _begin(call)


def _after_question(call: PendingCall) -> Decision:
    name, asked = call.function.name, call.log.all(QuestionAsked)[-1]
    match asked.purpose, call.log.latest(QuestionClosed):
        case "values", QuestionAnswered():
            after = call.asking_for_values.after_reply(call.function.contract)
            return _fill(call, after) if isinstance(after, Form) else after
        case "approval", QuestionAnswered() as answer:
            return _approval_answered(call, asked, answer)
        case "approval", QuestionEscalated():
            # A deploy may have dropped the approval. Its question is still someone's to answer.
            as_asked = Approval(asked.question.audience.removeprefix(ROLE_PREFIX))
            approval = _approval_for(call.function, call.values) or as_asked
            return _ask_approval(call, approval, call.values)
        case "doubt", QuestionAnswered(reply=reply):
            return _doubt_answered(call, asked, reply)
        case "result", QuestionAnswered():
            after = call.asking_the_operator.after_reply(_result_contract(call))
            return _fill_result(call, after) if isinstance(after, Form) else after
        case "input", QuestionAnswered():
            after = call.asking.after_reply(_input_contract(call))
            return _fill_input(call, after) if isinstance(after, Form) else after
        case "input", QuestionDeclined():
            return _attempt_with_input(call, None)
        case "approval", QuestionDeclined(reason=reason, cause=None):
            raise ApprovalRefused(f"The call of `{name}` was not approved. {reason}".strip())
        case "doubt", QuestionDeclined(reason=reason):
            left = f"`{name}` may have run. The operator declined to say whether it did."
            raise CallFailed(f"{left} {reason}".strip(), LEFT_IN_DOUBT)
        case "result", QuestionDeclined(reason=reason):
            missing = f"`{name}` has run, but the operator declined to give its result."
            raise CallFailed(f"{missing} {reason}".strip(), RESULT_MISSING)
        case _, QuestionDeclined() as closing:
            raise declined(name, closing)
    raise unanswered(asked)


# Values


def _begin(call: PendingCall) -> Decision:
    contract, confirm = call.function.contract, call.provenance.confirm
    if not confirm and contract.is_valid(call.arguments):
        return _with_values(call, call.arguments)
    return _fill(call, call.asking.form(contract, call.arguments, confirm))


def _fill(call: PendingCall, form: Form) -> Decision:
    ask = call.asking_for_values.next_question(form, "values")
    return ask or _with_values(call, call.wrap(form.contract.wrap_secrets(form.values)))


def _with_values(call: PendingCall, values: Values) -> Decision:
    approval = _approval_for(call.function, values)
    # A call that the person changed at its approval is shown again, whatever its new values.
    was_shown = call.log.events and any(
        asked.purpose == "approval" for asked in call.log.all(QuestionAsked)
    )
    if approval or was_shown:
        whole = with_pinned_defaults(call.function.contract, values)
        return _ask_approval(call, approval or Approval(), whole)
    return _cleared(call, values)


def _cleared(call: PendingCall, values: Values) -> Decision:
    if call.function.expansion:
        return Expand(values)
    return Attempt(values, _input_not_passed_on(call) if call.log.events else None)


# Approval


def with_pinned_defaults(contract: Contract, values: Values) -> Values:
    """Pin the defaults too, so that a deploy cannot change what was approved."""
    whole = contract.with_defaults(values)
    for path, default in list(omitted_defaults(contract.shape, whole)):
        whole = whole if default is None else with_value(whole, path, jsonable(default))
    whole = contract.wrap_secrets(whole)
    return whole if contract.is_valid(whole) else values


def _approval_for(function: Function, values: Values) -> Approval | None:
    approval = function.policy.approval
    if isinstance(approval, bool):
        return Approval() if approval else None
    needed = approval.when is None or approval.when(function.typed(revealed(values)))
    return approval if needed else None


def _is_approved(log: StepRecord, approval: Approval, values: Values) -> bool:
    """A call gets no further than an approval that is not given, so the latest one asked was."""
    shown = [asked for asked in log.all(QuestionAsked) if asked.purpose == "approval"]
    if not shown or shown[-1].values != values:
        return False
    return has_authority(approval, shown[-1].question)


def _ask_approval(call: PendingCall, approval: Approval, values: Values, trouble: str = "") -> Ask:
    contract, for_staff = call.function.contract, approval.role is not None
    locale = call.locale if for_staff else call.asking.current_locale
    sources = _sources_in_words(call, values, locale) if for_staff else None
    principal = call.principal if for_staff else None
    question = Question(
        "approve",
        approval_text(
            contract, values, locale, template=approval.text, sources=sources, principal=principal
        ),
        schema={"type": "boolean"},
        choices=("yes", "no"),
        arguments=masked(values),
        about=summary_of(contract),
        principal=principal,
        sources=sources,
        language=locale.wording,
    )
    question = question.again(trouble) if trouble else question
    question = addressed(question, approval, values, call.log, call.now)
    if question.deadline is not None:
        return Ask(question, "approval", values=values, until=question.deadline)
    timeout = call.question_timeout if approval.deadline is None else seconds(approval.deadline)
    return Ask(question, "approval", None, values, timeout)


def _sources_in_words(call: PendingCall, values: Values, locale: Locale) -> dict[str, str]:
    answered = {path[0] for path in call.log.answered_paths}

    def source(name: str) -> Source:
        if name in call.set_by_guards:
            return Source("guard")
        if name in answered:
            return Source("person")
        if name not in call.arguments:
            return Source("default")
        return call.provenance.source_of(name, call.arguments[name])

    return {name: source_in_words(*source(name), locale) for name in values}


def _approval_answered(
    call: PendingCall, asked: QuestionAsked, answer: QuestionAnswered
) -> Decision:
    values, contract, asking = call.values, call.function.contract, call.asking_for_values
    if not contract.is_valid(values):
        return _fill(call, asking.form(contract, values))
    reply, locale = revealed(answer.reply), asking.current_locale
    refused = f"The call of `{call.function.name}` was not approved."
    if isinstance(read := call.log.last, ReplyRead):
        if read.given or read.doubts:
            return _fill(call, with_given(asking.form(contract, values), read))
        if read.verdict == "withdraw":
            raise Declined(f"The call of `{call.function.name}` was withdrawn. {answer.reply}")
        if read.verdict == "no":
            raise ApprovalRefused(f"{refused} {answer.reply}")
        if read.verdict is None and read.aside:
            return AskAgain(asked)
        agrees: bool | None = read.verdict == "yes" or None
    elif is_to_be_read(asked, answer, locale):
        return asking.reading(asking.form(contract, values), asked.question, answer)
    else:
        agrees = _as_yes_or_no(asked.question, reply)
    if agrees is False:
        raise ApprovalRefused(refused)
    approval = _approval_for(call.function, values) or Approval()
    if agrees is None:
        trouble = "reply.to_be_sure" if answer.contested else "approval.yes_or_no"
        return _ask_approval(call, approval, values, say(trouble, locale))
    if not _is_approved(call.log, approval, whole := with_pinned_defaults(contract, values)):
        return _ask_approval(call, approval, whole)
    return _cleared(call, values)


def _as_yes_or_no(question: Question, reply: Any) -> bool | None:
    if isinstance(reply, str) and reply.strip().casefold() == "/decline":
        return False
    try:
        return (
            interpret(replace(question, choices=()), reply)
            if isinstance(reply, str | bool)
            else None
        )
    except Unusable:
        return None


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
    ask = call.asking.next_question(form, "input", preface)
    return ask or _attempt_with_input(call, call.wrap(form.contract.wrap_secrets(form.values)))


def _attempt_with_input(call: PendingCall, given: Values | None) -> Attempt:
    return Attempt(call.values, [_needs(call)["state"], given])


def _input_not_passed_on(call: PendingCall) -> list[Any] | None:
    """What the person had given when a new approval came between them and the next attempt."""
    before = StepRecord()
    before.events = list(call.log.events)
    while isinstance(before.last, QuestionEvent | ReadingMade):
        if (asked := before.all(QuestionAsked)[-1]).purpose == "input":
            attempt = _after_question(replace(call, log=before))
            return attempt.answered if isinstance(attempt, Attempt) else None
        while before.events.pop() is not asked:
            pass
    return None


# Doubt


def _was_told_to_retry(log: StepRecord) -> bool:
    """Since its last attempt. No other answer to `in-doubt` leads to another."""
    since = takewhile(lambda event: not isinstance(event, StepAttempted), reversed(log.events))
    return any(isinstance(event, QuestionAsked) and event.purpose == "doubt" for event in since)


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
        # A page lists the arguments, and has a button for each choice.
        own_text=f"{summary_of(call.function.contract)}: this call {why}, so I cannot tell "
        "whether it took effect. Please check.",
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
    preface = f"{summary_of(call.function.contract)}: the run needs what this call returned."
    ask = call.asking_the_operator.next_question(form, "result", preface)
    return ask or Complete(form.contract.wrap_secrets(form.values)["result"])
