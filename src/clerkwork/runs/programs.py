"""What a run can execute: a function, or a program, which is a workflow or an agent."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, overload

from typing_extensions import TypeVar

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.signatures import Codec, Signature
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.values import jsonable
from clerkwork.errors import ContractError, UsageError
from clerkwork.functions.calling import Duration
from clerkwork.functions.function import Function
from clerkwork.secrets.wrap import revealed

if TYPE_CHECKING:
    from clerkwork.runs.context import Context

R = TypeVar("R", default=Any)


class Program(ABC, Generic[R]):
    """Code that is replayed against a journal."""

    kind: str
    name: str
    contract: Contract
    result: Codec
    # The deadline of each of its runs, unless `start` gives another.
    timeout: Duration | None = None

    @abstractmethod
    async def main(self, ctx: "Context", values: dict[str, Any]) -> Any:
        """Run on values that satisfy the contract, and return JSON. Both may hold `Secret`s."""

    def options(self, *, timeout: Duration | None) -> Self:
        """The same program with another timeout. It is never retried: its steps are."""
        changed = copy.copy(self)
        changed.timeout = timeout
        return changed

    def named_arguments(self, arguments: Any) -> Any:
        """The mapping that `start` was given, or that stands for what it was given."""
        return arguments

    def redact_arguments(
        self, values: dict[str, Any], redact: Callable[[str], str] | None
    ) -> dict[str, Any]:
        """The arguments as they may be stored."""
        return values

    def manifest(self) -> dict[str, Any] | None:
        return None

    def reserved_attributes(self) -> dict[str, str]:
        """Attributes, with keys that start with `$`, by which its runs can be found."""
        return {}

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


Target: TypeAlias = Function[..., R] | Program[R]


def check_target(target: object) -> None:
    if not isinstance(target, Function) and not isinstance(target, Program):
        raise UsageError(
            f"`{getattr(target, '__name__', target)}` is not a function, workflow or agent. "
            "Decorate it with `@cw.function` or `@cw.workflow`."
        )


def arguments_for(target: Target, arguments: Any) -> dict[str, Any]:
    """A caller's arguments as JSON, with the target's secrets wrapped."""
    if not isinstance(target, Function):
        arguments = target.named_arguments(arguments)
    return target.contract.wrap_secrets(arguments_as_json(target.name, arguments))


def arguments_as_json(name: str, arguments: Any) -> dict[str, Any]:
    values = {} if arguments is None else jsonable(arguments)
    if not isinstance(values, dict):
        raise UsageError(
            f"The arguments of `{name}` are a mapping from field to value, "
            f"not a `{type(arguments).__name__}`."
        )
    return values


class Workflow(Program[R]):
    """An `async def` whose first parameter is a `Context`."""

    kind = "workflow"

    def __init__(
        self,
        body: Callable[..., Awaitable[R]],
        name: str,
        rules: Iterable[Rule],
        version: str | None,
    ) -> None:
        from clerkwork.runs.context import Context

        if not inspect.iscoroutinefunction(body):
            raise ContractError(f"The workflow `{name}` must be an `async def`.")
        if not (parameters := list(inspect.signature(body).parameters)):
            raise ContractError(f"The workflow `{name}` needs `ctx: cw.Context` as a parameter.")
        body.__annotations__[parameters[0]] = Context
        self.__doc__ = body.__doc__
        self._body = body
        self._signature = Signature(body, name, context_type=Context, rules=rules, version=version)
        self.name = name
        self.contract = self._signature.contract
        self.result = self._signature.result

    async def main(self, ctx: "Context", values: Mapping[str, Any]) -> Any:
        return self.result.dump(await self._body(ctx, **self._signature.load(revealed(values))))


@overload
def workflow(body: Callable[..., Awaitable[R]], /) -> Workflow[R]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    timeout: Duration | None = None,
) -> Callable[[Callable[..., Awaitable[R]]], Workflow[R]]: ...
def workflow(
    body: Callable[..., Awaitable[R]] | None = None,
    /,
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    timeout: Duration | None = None,
) -> Workflow[R] | Callable[[Callable[..., Awaitable[R]]], Workflow[R]]:
    """Make an `async def` durable: after any crash it is replayed up to where it stopped."""

    def decorate(body: Callable[..., Awaitable[R]]) -> Workflow[R]:
        return Workflow(body, name or body.__name__, rules, version).options(timeout=timeout)

    return decorate if body is None else decorate(body)
