"""`Guard`, the decorator that makes one, and what it is told."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, get_args

from clerkwork.errors import ContractError, UsageError
from clerkwork.forms.question import Question
from clerkwork.functions.calling import CallContext, Deps, Duration, seconds
from clerkwork.journal.guard_events import GuardPoint

_POINTS = '"message", "call", "result" or "reply"'
# The kinds of guard that this process has made. Without any, no run need look for them.
DEFINED: set[GuardPoint] = set()


@dataclass(slots=True)
class GuardContext(CallContext[Deps]):
    """A `CallContext` that also says what is being checked."""

    # For a call, a result or a question about a call, the function's name.
    function: str = ""
    # For a result, the values of its call. For a message, the `message` and its `attachments`.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # Whether the result is the text of an error, since the call did not succeed.
    failed: bool = False
    # The question that a message answers, or that would show the text to the person.
    question: Question | None = None
    _ask: Callable[[str, Any], Awaitable[str]] | None = field(default=None, repr=False)

    async def ask_model(self, text: str, model: Any = None) -> str:
        """The reply of the agent's model, or another, to this text alone. The run pays for it."""
        if self._ask is None:
            raise UsageError("`ask_model` works only in a guard that a run has called.")
        return await self._ask(text, model)


class Named(Protocol):
    name: str


@dataclass(frozen=True)
class Guard:
    """Its code returns None to pass a value, changes it or returns another, or raises `Blocked`."""

    on: GuardPoint
    code: Callable[[Any, Any], Any]
    name: str
    # The names of the functions that it stands at. None is all of them.
    functions: tuple[str, ...] | None
    timeout: float
    # Those of its functions that were given only by name, and so may be misspelt.
    spelt: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        DEFINED.add(self.on)

    def stands_at(self, on: GuardPoint, function: str = "") -> bool:
        return on == self.on and (self.functions is None or function in self.functions)

    def __call__(self, call: CallContext, value: Any) -> Any:
        """A plain call, as in a test."""
        return self.code(call, value)

    def __repr__(self) -> str:
        return f"<{self.on} guard {self.name}>"


def guard(
    on: GuardPoint,
    *,
    functions: Iterable[Named | str] | None = None,
    name: str | None = None,
    timeout: Duration = 60,
) -> Callable[[Callable[[Any, Any], Any]], Guard]:
    """Make a guard of a `def` or an `async def` that takes the context and the value to check."""
    if on not in get_args(GuardPoint):
        raise ContractError(f'Say what the guard checks, as in `@cw.guard("reply")`: {_POINTS}.')
    if (limit := seconds(timeout)) <= 0:
        raise ContractError(f"A guard's timeout cannot be {timeout!r}.")
    listed = [] if functions is None else _listed(functions, on)
    names = tuple(each if isinstance(each, str) else each.name for each in listed) or None
    spelt = tuple(each for each in listed if isinstance(each, str))

    def decorate(code: Callable[[Any, Any], Any]) -> Guard:
        own_name = name or getattr(code, "__name__", type(code).__name__)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise ContractError(f"The guard `{own_name}` yields. Have it return instead.")
        try:
            inspect.signature(code).bind(None, None)
        except TypeError:
            value = {"call": "arguments", "result": "result"}.get(on, "text")
            raise ContractError(
                f"The guard `{own_name}` must take two arguments: `(call, {value})`."
            ) from None
        return Guard(on, code, own_name, names, limit, spelt)

    return decorate


def _listed(functions: Iterable[Named | str], on: GuardPoint) -> list[Named | str]:
    if on not in ("call", "result"):
        raise ContractError(f"A guard on the {on} takes no `functions`.")
    listed = (
        [] if isinstance(functions, str) or not isinstance(functions, Iterable) else [*functions]
    )
    if not listed or not all(isinstance(each, str) or hasattr(each, "name") for each in listed):
        raise ContractError("A guard's `functions` is a list of functions, or of their names.")
    return listed
