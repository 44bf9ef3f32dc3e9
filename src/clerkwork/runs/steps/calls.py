"""One call of a function: values, approval, attempts, and doubt about whether it happened."""

import asyncio
import hashlib
import inspect
import json
from contextvars import copy_context
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.values import jsonable
from clerkwork.errors import (
    ApprovalRefused,
    CallFailed,
    ClerkworkError,
    ContractViolation,
    JournalError,
    OutcomeUnknown,
)
from clerkwork.forms.form import Form
from clerkwork.forms.parsing.replies import Unusable, interpret
from clerkwork.forms.question import OPERATOR, PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import (
    LONGEST_BACKOFF,
    Answered,
    Approval,
    CallContext,
    Concurrency,
    InputNeeded,
    seconds,
)
from clerkwork.functions.function import Body, Function
from clerkwork.journal import events
from clerkwork.journal.events import dumps
from clerkwork.journal.queries import permits
from clerkwork.paths import Path
from clerkwork.runs.failures import rebuild
from clerkwork.runs.steps.asking import AskingStep, filled, is_about_question
from clerkwork.secrets.wrap import masked, revealed

# An idempotent function that has been cut off this often is probably what kills the process.
MOST_CRASHES = 50
_UNREAD = CallContext(None)
_DOUBT_CHOICES = ("retry", "done", "fail")
# The same text whatever the order of keys or the secrets known by then. It holds no secret.
_canonical = json.JSONEncoder(
    sort_keys=True, default=lambda secret: secret.value if secret.shown else ""
).encode


class CallStep(AskingStep):
    """Completes with `result`, and with `values` where those used are not the `arguments`."""

    def __init__(
        self, function: Function, arguments: dict[str, Any], *, confirm: tuple[Path, ...] = ()
    ) -> None:
        super().__init__("call", function.name, function.contract.wrap_secrets(arguments))
        self._function = function
        self._policy = policy = function.policy
        self._confirm = confirm
        self.disposable = policy.idempotent
        if policy.question_deadline is not None:
            self.timeout = seconds(policy.question_deadline)

    def advance(self) -> None:
        last = self.log[-1] if self.log else None
        if last is None:
            self._begin()
        elif is_about_question(last):
            self.follow_question()
        elif last.type == events.STEP_INTERRUPTED:
            self._after_interruption(last.data)
        elif last.type == events.STEP_QUEUED:
            return
        elif last.type == events.STEP_ADMITTED:
            self._attempt(self._values)
        elif "attempt" in last.data:
            self._after_crash()
        else:
            self._begin()

    # Before the first attempt

    def _begin(self) -> None:
        contract = self._function.contract
        if not self._confirm and contract.is_valid(self.arguments):
            self._have_values(self.arguments)
        else:
            self._fill(Form(contract, self.arguments, confirm=self._confirm))

    def _fill(self, form: Form) -> None:
        if not self.ask_form(form, "values"):
            self._have_values(self.run.wrap_quotes(form.contract.wrap_secrets(form.values)))

    def _have_values(self, values: dict[str, Any]) -> None:
        if approval := self._approval_for(values):
            self._ask_approval(approval, self._with_defaults(values))
        else:
            self._cleared(values)

    def _with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        """Pin the defaults too, so that a deploy cannot change what was approved."""
        contract = self._function.contract
        whole = contract.wrap_secrets(contract.with_defaults(values))
        return whole if contract.is_valid(whole) else values

    def _approval_for(self, values: dict[str, Any]) -> Approval | None:
        approval = self._policy.approval
        if isinstance(approval, bool):
            return Approval() if approval else None
        needed = approval.when is None or approval.when(self._function.typed(revealed(values)))
        return approval if needed else None

    def _ask_approval(self, approval: Approval, values: dict[str, Any], trouble: str = "") -> None:
        question = Question(
            "approve",
            f"May I go ahead with {self._spelled_out(values)}?",
            schema={"type": "boolean"},
            choices=("yes", "no"),
            audience=_audience(approval),
            arguments=masked(values),
        )
        timeout = self.timeout if approval.deadline is None else seconds(approval.deadline)
        question = question.again(trouble) if trouble else question
        self.ask(question, "approval", values=values, timeout=timeout)

    def _approval_answered(self, asked: dict[str, Any], reply: Any) -> None:
        values, contract = asked["values"], self._function.contract
        if not contract.is_valid(values):
            self._fill(Form(contract, values))
            return
        approval = self._approval_for(values) or Approval()
        try:
            if interpret(Question("approve", "", schema={"type": "boolean"}), reply) is False:
                raise ApprovalRefused(f"The call of `{self.name}` was not approved.")
            if reply is not True and not isinstance(reply, str):
                raise Unusable("A yes or a no will do.")
        except Unusable as trouble:
            self._ask_approval(approval, values, str(trouble))
            return
        stricter = approval.role and _audience(approval) != asked["question"]["audience"]
        if stricter or self._with_defaults(values) != values:
            self._ask_approval(approval, self._with_defaults(values))
        else:
            self._cleared(values)

    def _cleared(self, values: dict[str, Any]) -> None:
        if self._function.expansion:
            # The workflow goes on to call the parts, each as a step of its own.
            self.complete(values, expands=True)
        elif not self._policy.idempotent and self.run.history.may_repeat(self.name):
            self._ask_in_doubt("may also run, or have run, in another run of this fork", values)
        else:
            self._attempt(values)

    # Attempts

    @property
    def _values(self) -> dict[str, Any]:
        """The values last settled on."""
        values: dict[str, Any] = self.arguments
        for event in self.log:
            values = event.data.get("values", values)
        return values

    def _count(self, key: str) -> int:
        return sum(key in event.data for event in self.log)

    def _attempt(self, values: dict[str, Any], **data: Any) -> None:
        limit, sealer = self._policy.concurrency, self.run.host.database.sealer
        if not sealer.can_make_key and self._function.result.holds_secrets:
            # Find out now: after the call, a missing key would lose its result.
            sealer.check()
        if not self.log and values is self.arguments and not limit:
            self.record(events.STEP_STARTED, attempt=1)
        else:
            if not self.log:
                self.record(events.STEP_STARTED)
            if values != self._values:
                data["values"] = values
            if isinstance(limit, Concurrency) and not self.queued:
                self._join_queue(limit, values, data)
                return
            self.record(events.STEP_ATTEMPTED, attempt=self._count("attempt") + 1, **data)
        self.run.launch(self, self._invoke)

    def _join_queue(self, limit: Concurrency, values: dict[str, Any], data: dict[str, Any]) -> None:
        run, scope = self.run, self.name
        if limit.key:
            key = limit.key(self._function.typed(revealed(values)), run.principal)
            scope += ":" + hashlib.sha256(str(key).encode()).hexdigest()[:16]
        self.record(events.STEP_QUEUED, **data)
        self.queued = True
        run.in_commit(lambda tx: permits.request(tx, run.row, self.id, scope, limit.limit))

    def claimed(self) -> None:
        for event in self.log:
            self.queued = _is_queued_after(event.type, self.queued)

    def recorded_in_queue(self, type: str) -> None:
        self._set_queued(_is_queued_after(type, self.queued))

    def abandon(self) -> None:
        super().abandon()
        self._set_queued(False)

    def _set_queued(self, queued: bool) -> None:
        if self.queued and not queued:
            self.run.in_commit(lambda tx: permits.release(tx, self.run.id, self.id))
        self.queued = queued

    async def _invoke(self) -> None:
        try:
            limit = self._policy.timeout
            result = await (self._run_body() if limit is None else self._within(seconds(limit)))
        except InputNeeded as need:
            wanted = {"schema": need.contract.json_schema(), "state": jsonable(need.state)}
            self.record(events.STEP_INTERRUPTED, needs=self.run.wrap_quotes(wanted))
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self._attempt_failed(error)
        else:
            try:
                self._succeed(self._function.result.dump(result))
            except JournalError:
                raise
            except ClerkworkError as error:
                self.fail(CallFailed(f"`{self.name}` ran, but its result cannot be kept. {error}"))

    async def _within(self, limit: float) -> Any:
        try:
            async with asyncio.timeout(limit) as scope:
                return await self._run_body()
        except TimeoutError:
            if scope.expired():
                raise OutcomeUnknown(f"It timed out after {limit:g} seconds.") from None
            raise

    async def _run_body(self) -> Any:
        function, values = self._function, revealed(self._values)
        if stand_in := self.run.host.stand_in:
            function = stand_in(function)
        if function.is_async:
            return await function.body(values, self._context())
        result = await self.run.in_thread(
            copy_context().run, _blocking, function.body, values, self._context()
        )
        return await result if inspect.isawaitable(result) else result

    def _context(self) -> CallContext:
        if not self._function.reads_context:
            return _UNREAD
        run = self.run
        # A fork has the same seed, and so the same key for the very same call.
        identity = [run.history.started["seed"], self.id, self.name, self._values]
        key = hashlib.sha256(_canonical(identity).encode()).hexdigest()[:32]
        call = CallContext(run.host.deps, run.principal, key, run.id, self.log[-1].data["attempt"])
        for event in self.log:
            if "answered" in event.data:
                call.answers += (Answered(*revealed(event.data["answered"])),)
        return call

    def _succeed(self, result: Any) -> None:
        if (values := self._values) is self.arguments:
            self.complete(result)
        else:
            self.complete(result, values=values)

    def _attempt_failed(self, error: BaseException) -> None:
        unknown = isinstance(error, OutcomeUnknown)
        described = self.run.describe(error)
        delay = self._policy.retry_delay(self._count("error") + 1)
        if isinstance(error, ContractViolation) or getattr(error, "retryable", True) is False:
            delay = None
        elif delay is not None and isinstance(
            hint := getattr(error, "retry_after", 0), int | float
        ):
            delay = max(delay, min(hint, LONGEST_BACKOFF))
        if delay is not None and self._policy.idempotent:
            self.record(events.STEP_INTERRUPTED, error=described, retry_at=self.run.now() + delay)
        elif not self._policy.idempotent and (unknown or delay is not None):
            self.record(events.STEP_INTERRUPTED, error=described)
        else:
            self.fail(error)

    def _after_crash(self) -> None:
        if self._policy.idempotent and self._count("attempt") - self._count("error") < MOST_CRASHES:
            self._attempt(self._values)
        else:
            self._ask_in_doubt("was cut off before its outcome was recorded", self._values)

    def _after_interruption(self, data: dict[str, Any]) -> None:
        if needs := data.get("needs"):
            self._fill_input(Form(Contract(self.name, revealed(needs["schema"]))))
        elif "retry_at" not in data:
            why = f"did not finish ({data['error']['message'].rstrip('.')})"
            self._ask_in_doubt(why, self._values)
        elif self.run.waits.until(self, data["retry_at"]):
            self._attempt(self._values)

    # Input that the function itself asked for

    @property
    def _needs(self) -> dict[str, Any]:
        needs: dict[str, Any] = next(
            e.data["needs"] for e in reversed(self.log) if "needs" in e.data
        )
        return needs

    def _fill_input(self, form: Form) -> None:
        if form.declined:
            self._attempt(self._values, answered=[self._needs["state"], None])
            return
        preface = "" if form.values else form.contract.schema.get("description", "")
        if not self.ask_form(form, "input", preface=preface):
            given = self.run.wrap_quotes(form.contract.wrap_secrets(form.values))
            self._attempt(self._values, answered=[self._needs["state"], given])

    # Doubt

    def _spelled_out(self, values: dict[str, Any]) -> str:
        arguments = ", ".join(f"{key}={dumps(value)}" for key, value in masked(values).items())
        shortened = arguments if len(arguments) <= 2000 else f"{arguments[:2000]}... (cut short)"
        # An invisible character could make the arguments read as something else.
        visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shortened)
        return f"{self.name}({visible})"

    def _ask_in_doubt(self, why: str, values: dict[str, Any]) -> None:
        question = Question(
            "in-doubt",
            f"{self._spelled_out(values)} {why}, so I cannot tell whether it took effect. "
            "Please check, then say retry to run it again, done if it happened, or fail to give up.",
            schema={"type": "string", "enum": list(_DOUBT_CHOICES)},
            choices=_DOUBT_CHOICES,
            audience=OPERATOR,
            arguments=masked(values),
        )
        self.ask(question, "doubt", values=values, timeout=None)

    def _doubt_answered(self, asked: dict[str, Any], reply: Any) -> None:
        question = Question.from_json(asked["question"])
        try:
            choice = interpret(question, reply)
        except Unusable as trouble:
            first = next(
                e for e in reversed(self.log) if "values" in e.data and "question" in e.data
            )
            self.ask(
                Question.from_json(first.data["question"]).again(str(trouble)),
                "doubt",
                timeout=None,
            )
            return
        if choice == "retry":
            self._attempt(self._values)
        elif choice == "fail":
            errors = [event.data["error"] for event in self.log if "error" in event.data]
            gave_up = f"The operator gave up on `{self.name}`, whose outcome was unknown."
            raise rebuild(errors[-1]) if errors else CallFailed(gave_up, "OutcomeUnknown")
        elif (self._function.contract.outputs or {}).get("type") == "null":
            self._succeed(None)
        else:
            self._fill_result(Form(self._result_contract()))

    def _result_contract(self) -> Contract:
        return Contract.of_value(self.name, "result", self._function.contract.outputs or {})

    def _fill_result(self, form: Form) -> None:
        preface = f"The run needs what `{self.name}` would have returned."
        if not self.ask_form(form, "result", OPERATOR, preface, timeout=None):
            self._succeed(form.contract.wrap_secrets(form.values)["result"])

    # Replies

    def answered(self, asked: dict[str, Any], answer: dict[str, Any]) -> None:
        match asked["purpose"]:
            case "values":
                self._fill(filled(self._function.contract, asked, answer))
            case "approval":
                self._approval_answered(asked, answer["reply"])
            case "doubt":
                self._doubt_answered(asked, answer["reply"])
            case "result":
                self._fill_result(filled(self._result_contract(), asked, answer))
            case _:
                contract = Contract(self.name, revealed(self._needs["schema"]))
                self._fill_input(filled(contract, asked, answer))

    def declined(self, asked: dict[str, Any], reason: str) -> None:
        if asked["purpose"] == "input":
            self._attempt(self._values, answered=[self._needs["state"], None])
        elif asked["purpose"] == "approval":
            raise ApprovalRefused(f"The call of `{self.name}` was not approved. {reason}".strip())
        else:
            super().declined(asked, reason)


def _blocking(body: Body, values: dict[str, Any], call: CallContext) -> Any:
    try:
        return body(values, call)
    except StopIteration as error:
        # A future cannot carry this one, and would never finish.
        raise RuntimeError("The function raised StopIteration.") from error


def _is_queued_after(type: str, queued: bool) -> bool:
    """A call keeps its place from joining the queue until its attempt has an outcome."""
    kept = queued and type in (events.STEP_ADMITTED, events.STEP_ATTEMPTED)
    return kept or type == events.STEP_QUEUED


def _audience(approval: Approval) -> str:
    return ROLE_PREFIX + approval.role if approval.role else PERSON
