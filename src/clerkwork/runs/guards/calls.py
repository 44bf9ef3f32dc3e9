"""Guards on a call's values."""

from functools import partial
from itertools import groupby
from typing import Any

from clerkwork.errors import Blocked, UsageError
from clerkwork.functions.function import Function
from clerkwork.journal.events import StepCompleted, Values
from clerkwork.journal.guard_events import GuardRan
from clerkwork.paths import ABSENT, Path, leaves
from clerkwork.runs.guards.checking import (
    Check,
    knows_guards,
    verdict_on,
    verdict_so_far,
)
from clerkwork.runs.guards.lookup import standing_at
from clerkwork.runs.programs import Target, arguments_for
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calling.call_rules import (
    PendingCall,
    decide,
    decide_with,
    with_pinned_defaults,
)
from clerkwork.runs.steps.calling.calls import CallStep
from clerkwork.runs.steps.calling.later_messages import WorkflowsCallInChat
from clerkwork.runs.steps.children import SpawnStep
from clerkwork.runs.steps.decisions import Ask, Attempt, Decision, Expand
from clerkwork.runs.steps.questions.asking import AskStep
from clerkwork.secrets.wrap import MASK, Secret, masked, revealed


def passed_values(step: Step, target: Target, values: Values) -> Values | None:
    """The values that the call may go on with, or None while a guard is at work. Raises `Blocked`."""
    if not knows_guards(step):
        return None
    guards, rounds = standing_at(step.run, "call", target.name), _rounds(step)
    if not (guards or rounds):
        return values
    whole = _with_defaults(target, values)
    # Values that guards have seen, or have made themselves, are not checked a second time.
    seen = (ran[0] for ran in reversed(rounds) if whole in (ran[0].given, _made_by(ran)))
    first = next(seen, None)
    check = Check(
        "call",
        first.subject if first else str(len(rounds) + 1),
        first.given if first else whole,
        target.name,
        show=partial(_as_shown, target),
        accept=partial(_as_replaced, target),
        is_incomplete=not target.contract.is_valid(whole),
    )
    if (verdict := verdict_on(step, guards, check)) is None:
        return None
    if verdict.refusal:
        raise Blocked(f"It was blocked, and was not made. {verdict.refusal}")
    return values if verdict.value == whole else dict(verdict.value)


def _rounds(step: Step) -> list[list[GuardRan]]:
    """What the guards made of each set of values that the call has had."""
    recorded = [ran for ran in step.run.history.guards_ran.get(step.id, ()) if ran.on == "call"]
    recorded.sort(key=lambda ran: int(ran.subject))
    return [list(group) for _, group in groupby(recorded, lambda ran: ran.subject)]


def _made_by(recorded: list[GuardRan]) -> Any:
    return verdict_so_far(recorded, recorded[0].given).value


def _replaced_fields(step: Step, values: Values) -> set[str]:
    return {
        name
        for ran in _rounds(step)
        for name, value in _made_by(ran).items()
        if values.get(name, ABSENT) == value != (ran[0].given or {}).get(name, ABSENT)
    }


def _with_defaults(target: Target, values: Values) -> Values:
    contract = target.contract
    return with_pinned_defaults(contract, contract.wrap_secrets(contract.with_defaults(values)))


def _as_shown(target: Target, values: Values) -> Values:
    """In the function's own types where the values fit them, and with no secret."""
    if not (isinstance(target, Function) and target.contract.is_valid(values)):
        return dict(masked(values))
    private = {path[0] for path, leaf in leaves(values) if type(leaf) is Secret}
    typed = target.typed(revealed(values)).items()
    shown = {k: v for k, v in typed if k in target.contract.fields and k not in private}
    return dict(masked(values)) | shown


def _as_replaced(target: Target, before: Values, returned: Any) -> Values:
    if not isinstance(returned, dict):
        kind = type(returned).__name__
        raise UsageError(f"It returned a `{kind}`. Return all the arguments as a dict, or None.")
    shown = _as_shown(target, before)
    changed = {name: value for name, value in returned.items() if shown.get(name, ABSENT) != value}
    new = arguments_for(target, changed)
    if any(type(leaf) is str and MASK in leaf for _, leaf in leaves(revealed(new))):
        raise UsageError("It changed a value that holds a secret, which it cannot see.")
    after = _with_defaults(target, {k: v for k, v in before.items() if k in returned} | new)
    if target.contract.is_valid(before) and (broken := target.contract.violations(revealed(after))):
        raise UsageError(f"It returned values that break the contract. {broken[0].message}")
    return after


class GuardedCall(CallStep):
    """Its guards run before its first question, and again whenever its values have changed."""

    def next_move(self, call: PendingCall) -> Decision | None:
        if self.run.guards == () or self.log.has_begun:
            return decide(call)
        if not self.log:
            if (first := passed_values(self, self._function, call.arguments)) is None:
                return None
            call.arguments = first
        call.set_by_guards = _replaced_fields(self, call.values)
        match decision := decide(call):
            case Attempt(values) | Expand(values) | Ask(purpose="approval", values=dict(values)):
                if (passed := passed_values(self, self._function, values)) is None:
                    return None
                call.set_by_guards = _replaced_fields(self, passed)
                return decision if passed is values else decide_with(call, passed)
            case Ask(purpose="values", form=form) if form and self.log:
                # Half way through a form they can only block. They replace values at its end.
                so_far = call.wrap(form.contract.wrap_secrets(form.values))
                if passed_values(self, self._function, so_far) is None:
                    return None
        return decision


class GuardedCodeCallInChat(GuardedCall, WorkflowsCallInChat):
    """A workflow's call, or a composite function's."""


class GuardedChild(SpawnStep):
    def advance(self) -> None:
        if not self.log and self.run.guards != ():
            if (passed := passed_values(self, self._target, self.arguments)) is None:
                return
            if passed is not self.arguments:
                self.child_arguments, self._exact = passed, None
        super().advance()

    @property
    def replaced_values(self) -> Values | None:
        rounds = _rounds(self)
        return made if rounds and (made := _made_by(rounds[-1])) != rounds[-1][0].given else None

    def complete(self, result: Any = None) -> None:
        self.end_with(StepCompleted(result=result, values=self.replaced_values))


class _TargetsForm(AskStep):
    def __init__(self, target: Target, values: Values, confirm: tuple[Path, ...]) -> None:
        super().__init__(target.contract, values, confirm=confirm)
        self._target = target


class GuardedArguments(_TargetsForm):
    """A workflow that code started without a value asks for it in its own run."""

    def complete(self, result: Any = None) -> None:
        if (passed := passed_values(self, self._target, result)) is not None:
            super().complete(passed)


class GuardedForm(_TargetsForm):
    """Asks for a workflow's values, unless its guards refuse those that it has already."""

    def advance(self) -> None:
        if self.log or passed_values(self, self._target, self.arguments) is not None:
            super().advance()
