"""What a run can execute: a function, or a program, which is a workflow or an agent."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias

from typing_extensions import TypeVar

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.filling import with_exact_numbers
from clerkwork.contracts.python.codec import Codec, Exact
from clerkwork.contracts.values import attributes_of, jsonable
from clerkwork.errors import UsageError
from clerkwork.functions.calling import Duration
from clerkwork.functions.function import Function
from clerkwork.paths import is_flat
from clerkwork.secrets.known import KnownSecrets

if TYPE_CHECKING:
    from clerkwork.forms.reading.protocol import Reader
    from clerkwork.runs.guards.definition import Guard
    from clerkwork.runs.steps.host import StepHost
    from clerkwork.runs.steps.runner import StepRunner

R = TypeVar("R", default=Any)


class Program(ABC, Generic[R]):
    """Code that is replayed against a journal."""

    kind: str
    name: str
    contract: Contract
    result: Codec
    # The deadline of each of its runs, unless `start` gives another.
    timeout: Duration | None = None
    # If not, its first steps go in the commit that creates its run.
    reads_its_stored_run = False
    # Whether a model decides what it does, so that its result is that model's word.
    speaks_for_a_model = False
    guards: "tuple[Guard, ...]" = ()
    # The programs that may take one of its runs over, by name.
    team: "Mapping[str, Program]" = MappingProxyType({})

    @abstractmethod
    async def main(self, steps: "StepRunner", values: dict[str, Any]) -> Any:
        """Run on values that satisfy the contract, and return JSON or a `Kept`. Both may hold secrets."""

    def options(self, *, timeout: Duration | None) -> Self:
        """The same program with another timeout. It is never retried: its steps are."""
        changed = copy.copy(self)
        changed.timeout = timeout
        return changed

    def exact(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> Exact:
        """What the JSON `values` leave out of the Python arguments that were `given`."""
        return None

    def given(self, values: Mapping[str, Any], exact: Exact) -> Self:
        """The same program, for one run whose `values` have this exact form."""
        return self

    def named_arguments(self, arguments: Any) -> Any:
        """The mapping that `start` was given, or that stands for what it was given."""
        return arguments

    def defaults_for(self, values: dict[str, Any]) -> list[list[Any]]:
        """The defaults that a run with these values keeps, as pairs of a path and a JSON value."""
        return []

    def redact_arguments(
        self, values: dict[str, Any], redact: Callable[[str], str] | None
    ) -> dict[str, Any]:
        """The arguments as they may be stored."""
        return values

    def wrap_arguments(self, values: dict[str, Any], secrets: KnownSecrets) -> dict[str, Any]:
        """The arguments with whatever is private in them wrapped."""
        return secrets.wrap_fields(values)

    async def reader(self, run: "StepHost") -> "Reader | Literal[False] | None":
        """Who reads replies in its runs and those below. False is nobody, and None leaves it open."""
        return None

    async def ask_model(self, run: "StepHost", text: str, model: Any) -> tuple[str, dict[str, Any]]:
        """For one of its guards: a model's reply, and its tokens and cost."""
        raise UsageError(f"`{self.name}` has no model.")

    def made_up(self, result: Any) -> list[Any]:
        """The values in its result that are only a model's word."""
        return []

    def manifest(self) -> dict[str, Any] | None:
        return None

    def may_receive_secrets(self) -> bool:
        """Whether a message to one of its runs could turn out to be a secret."""
        return False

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
    values = arguments_as_json(target.name, arguments)
    if values != arguments:
        values = with_exact_numbers(target.contract.shape, arguments, values)
    return target.contract.wrap_secrets(values)


def exact_arguments(target: Target, arguments: Any, values: dict[str, Any]) -> Exact:
    if arguments is None or is_flat(arguments):
        return None
    named = arguments if isinstance(arguments, Mapping) else attributes_of(arguments)
    return target.exact(named, values)


def arguments_as_json(name: str, arguments: Any) -> dict[str, Any]:
    values = {} if arguments is None else jsonable(arguments)
    if not isinstance(values, dict):
        raise UsageError(
            f"The arguments of `{name}` are a mapping from field to value, "
            f"not a `{type(arguments).__name__}`."
        )
    return values
