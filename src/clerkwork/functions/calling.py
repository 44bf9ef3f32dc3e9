"""What surrounds a call: who it is for, who must approve it, and how often it is tried."""

import math
import string
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeAlias

from typing_extensions import TypedDict, TypeVar

from clerkwork.errors import ClerkworkError, ContractError, UsageError

if TYPE_CHECKING:
    from clerkwork.contracts.contract import Contract

Deps = TypeVar("Deps", default=Any)
Duration: TypeAlias = timedelta | float

LONGEST_DURATION = 1e11
DEFAULT_RETRIES = 2
LONGEST_BACKOFF = 300.0
MOST_REMINDERS = 100


def seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if (
        isinstance(duration, bool)
        or not isinstance(duration, int | float)
        or not abs(duration) < LONGEST_DURATION
    ):
        raise UsageError(
            f"{duration!r} is not a duration. Give seconds, a `timedelta`, or None for no limit."
        )
    return duration


@dataclass(frozen=True)
class Principal:
    """The person or service that a run acts for, or that answers a question."""

    id: str
    roles: Collection[str] = ()
    claims: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not 0 < len(self.id) <= 256 or not self.id.isprintable():
            raise UsageError(
                "A principal's id is 1 to 256 printable characters, as in `Principal('c-17')`."
            )
        roles = [self.roles] if isinstance(self.roles, str) else self.roles
        object.__setattr__(self, "roles", tuple(sorted(roles)))


@dataclass(frozen=True)
class Operator(Principal):
    """Someone who runs the system, and so may answer any question. The journal keeps their id."""

    id: str = "operator"


class Answered(NamedTuple):
    """The outcome of an `InputNeeded`: its `state`, and the values, or None if declined."""

    state: Any
    values: dict[str, Any] | None


class InputNeeded(ClerkworkError):
    """Raised by a function that needs more from the person before it can act.

    The run asks for `contract`, then calls the function again with `CallContext.answers` extended.
    """

    def __init__(self, contract: "Contract", *, state: Any = None) -> None:
        super().__init__(
            f"`{contract.name}` needs more input. Call it inside a run, which can ask."
        )
        self.contract = contract
        self.state = state


class RemoteTask(Protocol):
    """Work that a call has begun elsewhere. Its id outlives the attempt that began it."""

    async def id(self) -> str | None: ...

    async def keep(self, id: str) -> None: ...

    async def is_called_off(self) -> bool: ...


@dataclass(slots=True)
class CallContext(Generic[Deps]):
    """What a function may know beyond its arguments. It is in no schema, so no model can fill it."""

    deps: Deps
    # None in a run that was started without one. Typed loosely so that `call.principal.id` checks.
    principal: Principal | Any = None
    idempotency_key: str = ""
    run_id: str = ""
    attempt: int = 1
    answers: tuple[Answered, ...] = ()
    on_progress: Callable[[str, float | None, float | None], None] | None = field(
        default=None, repr=False, compare=False, kw_only=True
    )
    # For Clerkwork's own clients. None outside a run.
    remote_task: RemoteTask | None = field(default=None, repr=False, compare=False, kw_only=True)

    def progress(
        self, text: str = "", *, completed: float | None = None, total: float | None = None
    ) -> None:
        """Tell whoever follows the run, the customer included. It returns at once, on any thread."""
        if self.on_progress:
            self.on_progress(str(text), _figure(completed), _figure(total))


def _figure(number: Any) -> float | None:
    """A bad figure is left out. Raising would fail a call that may have had its effect."""
    is_number = isinstance(number, Real | Decimal) and abs(float(number)) < math.inf
    return float(number) if is_number else None


Condition: TypeAlias = Callable[[CallContext[Any]], bool | Awaitable[bool]]


@dataclass(frozen=True)
class Approval:
    """Who must approve a call: someone with `role`, or else the run's own person."""

    role: str | None = None
    when: Callable[[Mapping[str, Any]], bool] | None = None
    deadline: Duration | None = None
    # The question, with arguments named in braces. Those that it leaves out are shown after it.
    text: str | None = None
    # Each wait counts from when a role is asked, so the second role is reminded like the first.
    remind_after: Duration | Sequence[Duration] | None = None
    # The role that takes the decision over, once `role` has let this much time pass.
    escalate_to: str | None = None
    escalate_after: Duration | None = None

    def __post_init__(self) -> None:
        if (self.escalate_to is None) != (self.escalate_after is None):
            raise ContractError("Give an approval both `escalate_to` and `escalate_after`.")
        if self.escalate_to is not None:
            self._check_escalation()
        if len(waits := self.reminder_waits()) > MOST_REMINDERS:
            raise ContractError(f"An approval has {MOST_REMINDERS} reminders at most.")
        if waits and waits[0] <= 0:
            raise ContractError("Each wait in `remind_after` must be longer than zero.")
        self.check_fits_in(self.deadline)

    def _check_escalation(self) -> None:
        if not self.role:
            raise ContractError(
                "Only an approval with a `role` can escalate: nobody else can agree for the person."
            )
        if self.escalate_to is not None and not isinstance(self.escalate_to, str):
            raise ContractError(
                f"`escalate_to` names one role, as a string, and not {self.escalate_to!r:.80}."
            )
        if self.escalate_to in (None, "", self.role):
            raise ContractError(f"`escalate_to` names one role, other than {self.role!r}.")
        if seconds(self.escalate_after or 0) <= 0:
            raise ContractError("`escalate_after` must be longer than zero.")

    def reminder_waits(self) -> list[float]:
        """In seconds, the shortest first."""
        given: Any = () if self.remind_after is None else self.remind_after
        is_several = isinstance(given, Sequence) and not isinstance(given, str)
        return sorted({seconds(wait) for wait in (given if is_several else [given])})

    def check_fits_in(self, deadline: Duration | None) -> None:
        last_reminder = max(self.reminder_waits(), default=0)
        waits = {"remind_after": last_reminder, "escalate_after": seconds(self.escalate_after or 0)}
        for name, wait in waits.items():
            if wait and deadline is not None and wait >= seconds(deadline):
                raise ContractError(
                    f"`{name}` is {wait:g} seconds, but the approval's deadline ends it after "
                    f"{seconds(deadline):g}. Shorten the one or lengthen the other."
                )

    def named_arguments(self) -> list[str]:
        try:
            parts = list(string.Formatter().parse(self.text or ""))
        except (ValueError, TypeError) as error:
            raise ContractError(f"The `text` of an approval cannot be read: {error}.") from None
        return [name for _, name, _, _ in parts if name is not None]

    def check_against(self, contract: "Contract") -> None:
        for name in self.named_arguments():
            if name not in contract.fields:
                raise ContractError(
                    f"The approval text of `{contract.name}` names `{{{name}}}`, which is not one "
                    f"of its arguments. Choose from {', '.join(contract.fields)}."
                )


@dataclass(frozen=True)
class Concurrency:
    """At most `limit` calls at once across all workers or, with `key`, that many for each key.

    `key` gets the arguments and the principal, as in `lambda arguments, principal: principal.id`.
    """

    limit: int
    key: Callable[[Mapping[str, Any], Any], object] | None = None

    def __post_init__(self) -> None:
        if type(self.limit) is not int or self.limit < 1:
            raise ContractError(
                f"A concurrency limit is a whole number from 1 up, not {self.limit!r}."
            )


class OptionChanges(TypedDict, total=False):
    idempotent: bool
    approval: Approval | bool
    retries: int | None
    backoff: Duration
    timeout: Duration | None
    question_deadline: Duration | None
    concurrency: Concurrency | int | None
    ask: Literal["person", "model"]
    enabled: Condition | None


@dataclass(frozen=True)
class Options:
    """How a run treats a function."""

    idempotent: bool = False
    approval: Approval | bool = False
    retries: int | None = None
    backoff: Duration = 0.2
    timeout: Duration | None = None
    question_deadline: Duration | None = None
    concurrency: Concurrency | int | None = None
    # Who hears first that a model's call breaks the contract.
    ask: Literal["person", "model"] = "person"
    # Where this is false, the function is hidden and refused.
    enabled: Condition | None = None

    def __post_init__(self) -> None:
        if self.enabled is not None and not callable(self.enabled):
            raise ContractError(
                "`enabled` is a function of the `CallContext`, as in "
                '`lambda call: "staff" in call.principal.roles`.'
            )
        if self.ask not in ("person", "model"):
            raise ContractError(f"`ask` is 'person' or 'model', not {self.ask!r}.")
        if not isinstance(self.approval, Approval | bool):
            raise ContractError("`approval` is True, False or a `cw.Approval(role=...)`.")
        if isinstance(self.approval, Approval) and self.approval.deadline is None:
            self.approval.check_fits_in(self.question_deadline)
        if self.concurrency is not None and not isinstance(self.concurrency, Concurrency):
            object.__setattr__(self, "concurrency", Concurrency(self.concurrency))
        if self.retries is not None and (type(self.retries) is not int or self.retries < 0):
            raise ContractError(f"`retries` is a whole number from 0 up, not {self.retries!r}.")
        for duration in (self.backoff, self.timeout, self.question_deadline):
            if duration is not None and seconds(duration) < 0:
                raise ContractError(f"A backoff, timeout or deadline cannot be {duration!r}.")

    def changed(self, changes: OptionChanges) -> "Options":
        if unknown := changes.keys() - OptionChanges.__annotations__.keys():
            known = ", ".join(OptionChanges.__annotations__)
            raise ContractError(f"A function has no option `{min(unknown)}`. Choose from {known}.")
        return replace(self, **changes)

    def retry_delay(self, failures: int) -> float | None:
        """How long to wait after this many failed attempts, or None when no retry is left."""
        default = DEFAULT_RETRIES if self.idempotent else 0
        if failures > (default if self.retries is None else self.retries):
            return None
        return min(seconds(self.backoff) * 2.0 ** min(failures - 1, 32), LONGEST_BACKOFF)
