"""One call of a function. `call_rules` decides what it does next, and this does it."""

import asyncio
import hashlib
import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any

from clerkwork.contracts.values import jsonable
from clerkwork.errors import (
    CallFailed,
    ContractViolation,
    JournalError,
    OutcomeUnknown,
)
from clerkwork.forms.reading.claims import BY_CODE, Provenance
from clerkwork.functions.calling import (
    LONGEST_BACKOFF,
    Answered,
    CallContext,
    Concurrency,
    InputNeeded,
    seconds,
)
from clerkwork.functions.function import Body, Function
from clerkwork.journal.events import (
    AttemptFailed,
    CallExpanded,
    CallStarted,
    InputRequested,
    QuestionWithdrawn,
    StepAdmitted,
    StepAttempted,
    StepCleared,
    StepCompleted,
    StepEvent,
    StepQueued,
    StepStarted,
    Values,
)
from clerkwork.journal.queries import permits
from clerkwork.runs.enabling import hidden_among
from clerkwork.runs.middleware import FunctionCall, call_through
from clerkwork.runs.replay.unheeded import LEFT_IN_DOUBT, RESULT_MISSING
from clerkwork.runs.steps.calling.call_rules import PendingCall, decide
from clerkwork.runs.steps.calling.lost_replies import may_have_happened
from clerkwork.runs.steps.calling.remote_task import StoredTask
from clerkwork.runs.steps.decisions import (
    Ask,
    AskAgain,
    Attempt,
    Complete,
    Decision,
    Expand,
    Read,
    WaitForReply,
    WaitUntil,
)
from clerkwork.runs.steps.progress import CallProgress
from clerkwork.runs.steps.questions.asking import AskingStep
from clerkwork.secrets.wrap import revealed

_UNREAD = CallContext(None)
_UNLIMITED = nullcontext()
# The same text whatever the order of keys or the secrets known by then. It holds no secret.
_canonical = json.JSONEncoder(
    sort_keys=True, default=lambda secret: secret.value if secret.shown else ""
).encode


class CallStep(AskingStep):
    """Completes with `result`, and with `values` where those used are not the `arguments`."""

    # How many events the step had when its function was last found to be enabled.
    _enabled_at = -1
    _progress: CallProgress | None = None

    def __init__(
        self, function: Function, arguments: Values, trace: Callable[[], Provenance] | None = None
    ) -> None:
        super().__init__("call", function.name, function.contract.wrap_secrets(arguments))
        self._function = function
        self._contract = function.contract
        self._policy = function.policy
        self._trace = trace
        # Those of the latest attempt.
        self._values: Values = self.arguments
        self.disposable = function.policy.idempotent

    def advance(self) -> None:
        run = self.run
        if run.guards != () and not self.has_cleared_answer():
            return
        call = PendingCall(
            self._function,
            self.arguments,
            self.log,
            run.now(),
            self._trace() if self._trace else BY_CODE,
            run.history.may_repeat(self.name),
            run.secrets.wrap,
            run.history.locale(run.settings.locale),
            run.history.started.is_in_chat,
            run.row.principal,
            run.history.unheeded,
            self.is_from_code,
        )
        decision = self.next_move(call)
        if self._policy.enabled and self._must_check_enabled(decision):
            run.launch(self, self._check_enabled)
            return
        match decision:
            case Attempt() as attempt:
                self.attempt(attempt)
            case Ask() | AskAgain() | Read() | WaitForReply() as move:
                self.move(move)
            case WaitUntil(time) if run.wait_until(self, time):
                run.schedule(self)
            case Expand(values):
                self.end_with(CallExpanded(result=values))
            case Complete(result):
                self._values = call.values
                self._succeed(result)

    def next_move(self, call: PendingCall) -> Decision | None:
        """None if other work has been launched, after which the step is advanced again."""
        return decide(call)

    def _must_check_enabled(self, decision: Decision | None) -> bool:
        """Before each attempt, and before anyone is asked for something that leads to one."""
        asks = isinstance(decision, Ask) and decision.purpose not in ("doubt", "result")
        goes_on = asks or isinstance(decision, Attempt | Expand)
        return goes_on and self._enabled_at != len(self.log.events)

    async def _check_enabled(self) -> None:
        run = self.run
        call = CallContext(run.settings.deps, run.principal, run_id=run.id)
        if not await hidden_among([self._function], call, run.in_thread):
            self._enabled_at = len(self.log.events)
        elif self.log.is_attempted:
            why = f"`{self.name}` is no longer enabled. An earlier attempt may have taken effect."
            raise CallFailed(why, LEFT_IN_DOUBT)
        else:
            raise CallFailed(f"`{self.name}` is not enabled, so it was not run.", "NotAllowed")

    @property
    def is_unsettled(self) -> bool:
        over = self.disposable or self.ended or isinstance(self.log.last, QuestionWithdrawn)
        return not over and self.log.is_attempted

    @property
    def outlasts_timeouts(self) -> bool:
        asked = self.log.open_question
        return self.is_unsettled or (asked is not None and asked.purpose in ("doubt", "result"))

    def attempt(self, attempt: Attempt) -> None:
        self._values, limit = attempt.values, self._policy.concurrency
        if self._function.result.holds_secrets:
            # Find out now: after the call, a missing key would lose its result.
            self.run.check_can_seal()
        if not self.log.events and attempt.values is self.arguments and not limit:
            self.record(CallStarted())
        else:
            if not self.log:
                self.record(StepStarted())
            changed = None if attempt.values == self.log.values else attempt.values
            if isinstance(limit, Concurrency) and not self.queued:
                self._join_queue(limit, StepQueued(values=changed, answered=attempt.answered))
                return
            number = self.log.attempts + 1
            self.record(StepAttempted(attempt=number, values=changed, answered=attempt.answered))
        self.run.launch(self, self._invoke)

    # A place under the concurrency limit

    def _join_queue(self, limit: Concurrency, queued: StepQueued) -> None:
        run, scope = self.run, self.name
        if limit.key:
            key = limit.key(self._function.typed(revealed(self._values)), run.principal)
            scope += ":" + hashlib.sha256(str(key).encode()).hexdigest()[:16]
        self.record(queued)
        self.queued = True
        run.in_commit(lambda tx: permits.request(tx, run.row, self.id, scope, limit.limit))

    def claimed(self) -> None:
        for event in self.log.events:
            self.queued = _is_queued_after(event, self.queued)

    def recorded_in_queue(self, event: StepEvent) -> None:
        if not _is_queued_after(event, True):
            self._leave_queue()

    def abandon(self) -> None:
        super().abandon()
        if self.queued:
            self._leave_queue()

    def _leave_queue(self) -> None:
        run = self.run
        if (run.id, self.id) in run.settings.running:
            run.in_commit(lambda tx: permits.leave_with_worker(tx, run.row, self.id))
        run.in_commit(lambda tx: permits.release(tx, run.id, self.id))
        self.queued = False

    # One attempt

    async def _invoke(self) -> None:
        began = monotonic()
        try:
            is_limited = self.queued or self._policy.timeout is not None
            result = await (self._run_within_limits() if is_limited else self._run_body())
        except InputNeeded as need:
            await self.run.learn_secrets(began)
            wanted = {"schema": need.contract.json_schema(), "state": jsonable(need.state)}
            self.record(InputRequested(needs=self.run.secrets.wrap(wanted)))
        except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            await self.run.learn_secrets(began)
            self._attempt_failed(error)
        else:
            await self.run.learn_secrets(began)
            try:
                codec = self._function.result
                self._succeed(codec.keep(result) if self.keeps_exact else codec.dump(result))
            except JournalError:
                raise
            except Exception as error:
                why = f"`{self.name}` ran, but its result cannot be kept. {error}"
                self.fail(CallFailed(why, RESULT_MISSING))

    def _running(self) -> AbstractContextManager[None]:
        run = self.run
        return run.settings.running.including(run.id, self.id) if self.queued else _UNLIMITED

    async def _run_within_limits(self) -> Any:
        limit = self._policy.timeout
        with self._running():
            return await (self._run_body() if limit is None else self._within(seconds(limit)))

    async def _within(self, limit: float) -> Any:
        try:
            async with asyncio.timeout(limit) as scope:
                return await self._run_body()
        except Exception:
            if scope.expired():
                raise OutcomeUnknown(f"It timed out after {limit:g} seconds.") from None
            raise

    def _run_body(self) -> Awaitable[Any]:
        function, values = self._function, revealed(self._values)
        if not (middleware := self.run.settings.middleware):
            return self._call(values, self._context() if function.reads_context else _UNREAD)
        call = FunctionCall(function, values, self._context())
        return call_through(middleware, call, partial(self._call, values, call.context))

    async def _call(self, values: Values, context: CallContext) -> Any:
        function = self._function
        if function.is_async:
            return await function.body(values, context)
        result = await self.run.in_thread(
            copy_context().run, _blocking, function.body, values, context, self._running()
        )
        return await result if inspect.isawaitable(result) else result

    def _context(self) -> CallContext:
        run = self.run
        # A fork has the same seed, and so the same key for the very same call.
        identity = [run.history.started.seed, self.id, self.name, self._values]
        key = hashlib.sha256(_canonical(identity).encode()).hexdigest()[:32]
        given = (event.answered for event in self.log.all(StepCleared) if event.answered)
        answers = tuple(Answered(*revealed(each)) for each in given)
        return CallContext(
            run.settings.deps,
            run.principal,
            key,
            run.id,
            self.log.attempts,
            answers,
            on_progress=self._report,
            remote_task=StoredTask(run, self.id) if self._function.call_off else None,
        )

    def _report(self, text: str, completed: float | None, total: float | None) -> None:
        self._progress = self._progress or CallProgress(self)
        self._progress.report(text, completed, total)

    def _succeed(self, result: Any) -> None:
        if self._progress:
            self._progress.flush()
        changed = None if self._values == self.arguments else self._values
        self.end_with(StepCompleted(result=result, values=changed))

    def _attempt_failed(self, error: BaseException) -> None:
        if self._progress:
            self._progress.flush()
        # A function that is cut off may raise anything as it unwinds.
        task = asyncio.current_task()
        unknown = bool(task and task.cancelling()) or may_have_happened(error)
        described = self.run.describe(error)
        delay = self._policy.retry_delay(len(self.log.all(AttemptFailed)) + 1)
        if isinstance(error, ContractViolation) or getattr(error, "retryable", True) is False:
            delay = None
        elif delay is not None and isinstance(
            hint := getattr(error, "retry_after", 0), int | float
        ):
            delay = max(delay, min(hint, LONGEST_BACKOFF))
        if delay is not None and self._policy.idempotent:
            self.record(AttemptFailed(error=described, retry_at=self.run.now() + delay))
        elif not self._policy.idempotent and (unknown or delay is not None):
            self.record(AttemptFailed(error=described))
        else:
            self.fail(error)


def _blocking(
    body: Body, values: Values, call: CallContext, running: AbstractContextManager[None]
) -> Any:
    try:
        with running:
            return body(values, call)
    except StopIteration as error:
        # A future cannot carry this one, and would never finish.
        raise RuntimeError("The function raised StopIteration.") from error


def _is_queued_after(event: StepEvent, queued: bool) -> bool:
    """A call keeps its place from joining the queue until its attempt has an outcome."""
    kept = queued and isinstance(event, StepAdmitted | StepAttempted)
    return kept or isinstance(event, StepQueued)
