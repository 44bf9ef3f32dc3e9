"""`Function` and the decorator that makes one."""

import copy
import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Generic, Self, TypeAlias, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.python.codec import Codec, Exact
from clerkwork.contracts.python.signatures import FromSignature, Signature, name_of, underlying
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractError, ContractViolation
from clerkwork.functions.calling import CallContext, OptionChanges, Options
from clerkwork.paths import is_flat

# The audit event of a call that no run makes. A workflow refuses it.
PLAIN_CALL = "clerkwork.plain_call"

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
    speaks_for_a_model = False
    guards = ()
    # If it does not, a run spares itself the making of one.
    reads_context = True
    # Cancels the `RemoteTask` with this id, for a function whose calls begin one.
    call_off: Callable[[str], Awaitable[None]] | None = None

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
        self.policy = self._checked(Options().changed(options))
        self.is_async = inspect.iscoroutinefunction(body)
        self.result = Codec(schema=contract.outputs)

    def _checked(self, policy: Options) -> Options:
        if not isinstance(policy.approval, bool):
            policy.approval.check_against(self.contract)
        return policy

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    @property
    def idempotent(self) -> bool:
        return self.policy.idempotent

    def options(self, **changes: Unpack[OptionChanges]) -> Self:
        """The same function with other retries, timeout or approval."""
        changed = copy.copy(self)
        changed.policy = self._checked(self.policy.changed(changes))
        return changed

    def with_contract(self, contract: Contract) -> Self:
        """The same function under another contract, such as its own with rules laid over it."""
        changed = copy.copy(self)
        changed.name, changed.contract = contract.name, contract
        return changed

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Valid JSON values as the function will see them."""
        return self.contract.with_defaults(values)

    def exact(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> Exact:
        """What the JSON `values` leave out of the Python arguments that were `given`."""
        return None

    def given(self, values: Mapping[str, Any], exact: Exact) -> Self:
        """The same function, for one call whose `values` have this exact form."""
        return self

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A plain, validated call outside any run. A `CallContext` may come first."""
        sys.audit(PLAIN_CALL, self.name)
        call = args[0] if args and isinstance(args[0], CallContext) else None
        named = self._named(tuple(self.contract.fields), args[1:] if call else args, kwargs)
        values, _ = self.contract.loaded(named)
        return self._returned(self.body(values, call or _outside_a_run()))

    def _named(
        self, names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        if len(args) > len(names):
            problem = f"It takes {len(names)} by position at most, and {len(args)} were given."
            raise ContractViolation(self.name, [Violation((), "arguments", problem)])
        named = dict(zip(names, args, strict=False))
        for name in named.keys() & kwargs.keys():
            problem = f"`{name}` was given both by position and by name."
            raise ContractViolation(self.name, [Violation((name,), "arguments", problem)])
        return named | kwargs

    def _returned(self, result: Any) -> R:
        is_pending = type(result) is not self.result.annotation and inspect.isawaitable(result)
        checked: R = self._awaited(result) if is_pending else self.result.checked(result)  # type: ignore[assignment]
        return checked

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        return self.result.checked(await result)


def _outside_a_run() -> CallContext:
    return CallContext(None, None, os.urandom(16).hex())


class PythonFunction(FromSignature, Function[P, R]):
    """A function whose contract comes from its signature."""

    def __init__(
        self, target: Callable[P, R], signature: Signature, **options: Unpack[OptionChanges]
    ) -> None:
        super().__init__(signature.contract, self._invoke, **options)
        functools.update_wrapper(self, target, updated=())
        self.is_async = inspect.iscoroutinefunction(underlying(target))
        self.result = signature.result
        self._signature = signature
        self._load = signature.load
        self.reads_context = signature.context_parameter is not None
        parameters = signature.parameters.values()
        self._positional = tuple(p.name for p in parameters if p.kind is not p.KEYWORD_ONLY)
        self._target = _by_name(target, [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY])
        self._aliases = {key: field for key, field in signature.field_names.items() if key != field}
        self._takes_fields_only = not (signature.context_parameter or self._aliases)

    def with_contract(self, contract: Contract) -> Self:
        if contract.loader is not None:
            return super().with_contract(contract)
        return super().with_contract(contract.with_loader(self._signature.load))

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        return self._load(values)

    def given(self, values: Mapping[str, Any], exact: Exact) -> Self:
        if (changed := super().given(values, exact)) is not self:
            changed.body = changed._invoke
        return changed

    def _invoke(self, values: dict[str, Any], call: CallContext) -> R:
        arguments = self._load(values)
        if self._signature.context_parameter:
            arguments[self._signature.context_parameter] = call
        return self._target(**arguments)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """A plain, validated call outside any run."""
        sys.audit(PLAIN_CALL, self.name)
        if not args and self._takes_fields_only:
            arguments = self._loaded(kwargs)
        else:
            arguments = self._arguments(args, kwargs)
        return self._returned(self._target(**arguments))

    def _loaded(self, named: dict[str, Any]) -> dict[str, Any]:
        if is_flat(named) or not self._signature.beyond_json(named):
            return self.contract.loaded(named)[1]
        values = self.contract.admitted(named)
        return self.given(values, self.exact(named, values)).contract.loaded(values)[1]

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Bind a call. The caller may pass a `CallContext` where it is declared, or leave it out."""
        context, names = self._signature.context_parameter, self._positional
        if context and not any(isinstance(argument, CallContext) for argument in args):
            names = tuple(name for name in names if name != context)
        named = self._named(names, args, kwargs)
        if context and not isinstance(call := named.pop(context, None), CallContext | None):
            problem = f"`{context}` must be a `CallContext`."
            raise ContractViolation(self.name, [Violation((context,), "arguments", problem)])
        if self._aliases:
            named = {self._aliases.get(key, key): value for key, value in named.items()}
        arguments = self._loaded(named)
        return arguments | {context: call or _outside_a_run()} if context else arguments


def _by_name(target: Callable[..., R], positional_only: list[str]) -> Callable[..., R]:
    if not positional_only:
        return target

    def call(**named: Any) -> R:
        first = [named.pop(name) for name in positional_only]
        return target(*first, **named)

    return call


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
        if not (own_name := name_of(target)):
            raise ContractError(
                "`cw.function` takes a `def` or an `async def`. To give it a name, "
                'write `@cw.function(name="...")`.'
            )
        body = underlying(target)
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise ContractError(
                f"`{name or own_name}` yields, and a call has one result. Return a list instead."
            )
        signature = Signature(
            target, name or own_name, context_type=CallContext, rules=rules, version=version
        )
        return PythonFunction(target, signature, **options)

    return decorate if target is None else decorate(target)
