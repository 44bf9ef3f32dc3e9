"""`Function` and the decorator that makes one."""

import copy
import functools
import inspect
import secrets
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, Generic, Self, TypeAlias, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.signatures import Codec, Signature
from clerkwork.contracts.values import jsonable, revealed
from clerkwork.errors import ContractViolation
from clerkwork.functions.calling import CallContext, OptionChanges, Options

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)

Body: TypeAlias = Callable[[dict[str, Any], CallContext], Any]
Caller: TypeAlias = Callable[["Function", dict[str, Any]], Awaitable[Any]]
Expansion: TypeAlias = Callable[[Caller, dict[str, Any]], Awaitable[Any]]


class Function(Generic[P, R]):
    """A contract and a callable.

    `body(values, call)` gets valid JSON values and may be `async`. A composite function also gives
    an `expansion(call, values)`, which a run executes instead, so that each part is its own step.
    """

    kind = "function"

    def __init__(
        self,
        contract: Contract,
        body: Body,
        *,
        expansion: Expansion | None = None,
        **options: Unpack[OptionChanges],
    ) -> None:
        self.name = contract.name
        self.contract = contract
        self.body = body
        self.expansion = expansion
        self.policy = Options(**options)
        self.is_async = inspect.iscoroutinefunction(body)
        self.result = Codec()

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    @property
    def idempotent(self) -> bool:
        return self.policy.idempotent

    def options(self, **changes: Unpack[OptionChanges]) -> Self:
        """The same function with other retries, timeout or approval."""
        changed = copy.copy(self)
        changed.policy = replace(self.policy, **changes)
        return changed

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Valid JSON values as the function will see them."""
        return self.contract.with_defaults(values)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """A plain, validated call outside any run."""
        arguments, call = self._named(args, kwargs)
        values = revealed(jsonable(arguments))
        if not self.contract.is_valid(values):
            raise ContractViolation(self.name, self.contract.violations(values))
        result: R = self.body(values, call or CallContext(None, None, secrets.token_hex(16)))
        return result

    def _named(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], CallContext | None]:
        return dict(zip(self.contract.fields, args, strict=False), **kwargs), None


class PythonFunction(Function[P, R]):
    """A function whose contract comes from its signature."""

    def __init__(
        self, target: Callable[P, R], signature: Signature, **options: Unpack[OptionChanges]
    ) -> None:
        super().__init__(signature.contract, self._invoke, **options)
        functools.update_wrapper(self, target, updated=())
        self._target: Callable[..., R] = target
        self._signature = signature
        self.is_async = inspect.iscoroutinefunction(target)
        self.result = signature.result

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        return self._signature.load(values)

    def _invoke(self, values: dict[str, Any], call: CallContext) -> R:
        arguments = self._signature.load(values)
        if self._signature.context_parameter:
            arguments[self._signature.context_parameter] = call
        return self._target(**arguments)

    def _named(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dict[str, Any], CallContext | None]:
        named = dict(zip(self._signature.parameters, args, strict=False), **kwargs)
        return named, named.pop(self._signature.context_parameter or "", None)


@overload
def function(target: Callable[P, R], /) -> Function[P, R]: ...
@overload
def function(
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    **options: Unpack[OptionChanges],
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(
    target: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    rules: Iterable[Rule] = (),
    version: str | None = None,
    **options: Unpack[OptionChanges],
) -> Any:
    """Give a `def` or `async def` a contract, drawn from its signature and `rules`."""

    def decorate(target: Callable[P, R]) -> Function[P, R]:
        signature = Signature(
            target, name or target.__name__, context_type=CallContext, rules=rules, version=version
        )
        return PythonFunction(target, signature, **options)

    return decorate if target is None else decorate(target)
