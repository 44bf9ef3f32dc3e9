"""A function that code implements: how its arguments are laid out, and its result read."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from clerkwork.errors import ClerkworkError, UsageError
from clerkwork.fno.datatypes import DATATYPES, TYPE_OF_CLASS
from clerkwork.fno.errors import (
    DescriptionError,
    ImplementationFailed,
    MalformedPart,
    UnknownParameter,
)
from clerkwork.fno.model import Description, Placement, position_of
from clerkwork.fno.running.arguments import Binder, constant_for
from clerkwork.paths import ABSENT

Target = Callable[..., Any]


def is_function(target: object) -> bool:
    """Whether this is a `cw.Function`, without the cost of importing that class."""
    return hasattr(target, "contract") and hasattr(target, "policy")


def hints_of(target: object) -> dict[str, Any]:
    try:
        return typing.get_type_hints(target)
    except (NameError, TypeError):
        return {}


class Layout:
    """Which parameters go by position, in what order, and which by keyword."""

    def __init__(self, description: Description, placements: tuple[Placement, ...]) -> None:
        iri, parameters = description.iri, list(description.parameters)
        positions: dict[int, int] = {}
        self.keywords: dict[int, str] = {}
        self.spread: set[int] = set()
        for placement in placements:
            if (index := position_of(placement.parameter, description.parameters)) is None:
                raise UnknownParameter(
                    iri, f"Its mapping names <{placement.parameter}>. Add that to its fno:expects."
                )
            if placement.position is not None:
                positions[index] = placement.position
            if placement.keyword:
                self.keywords[index] = placement.keyword
            if placement.spread:
                self.spread.add(index)
            if placement.default:
                parameters[index] = replace(
                    parameters[index], default=placement.default, required=False
                )
                try:
                    constant_for(parameters[index], placement.default)
                except (ValueError, ArithmeticError):
                    raise MalformedPart(
                        iri,
                        f"The default of <{placement.parameter}> does not fit its type. Fix it.",
                    ) from None
        self.description = replace(description, parameters=tuple(parameters))
        self.keywords = {i: name for i, name in self.keywords.items() if i not in positions}
        self.order = self._ordered(positions)

    def _ordered(self, positions: dict[int, int]) -> list[int]:
        """The specification counts from 1, and some tools from 0."""
        indexes = [i for i in range(len(self.description.parameters)) if i not in self.keywords]
        first = 0 if 0 in positions.values() else 1
        placed = {position - first: index for index, position in positions.items()}
        if len(placed) < len(positions) or any(not 0 <= at < len(indexes) for at in placed):
            raise MalformedPart(
                self.description.iri,
                f"Its parameter positions repeat or leave a gap. Number them 1 to {len(indexes)}.",
            )
        rest = (index for index in indexes if index not in positions)
        return [placed[at] if at in placed else next(rest) for at in range(len(indexes))]

    def order_of(self, overload: tuple[int, ...] | None) -> list[int]:
        """The parameters that one of several parameter lists gives by position."""
        if overload is None:
            return self.order
        if self.order == sorted(self.order):
            return [index for index in overload if index in self.order]
        return [index for index in self.order if index in overload]

    def fields_of(self, target: Any, overload: tuple[int, ...] | None) -> dict[int, str]:
        """For a `cw.Function`: the field that takes each parameter."""
        order = self.order_of(overload)
        if len(order) > len(target.contract.fields):
            raise MalformedPart(
                self.description.iri,
                f"It has more parameters than `{target.name}` has fields. Make them agree.",
            )
        return dict(zip(order, target.contract.fields, strict=False)) | self.keywords


class Native:
    """`find` loads the implementation, on first use. Values have passed `binder.fit`."""

    def __init__(
        self,
        description: Description,
        find: Callable[[], Target],
        placements: tuple[Placement, ...] = (),
        *,
        may_be_function: bool = False,
        is_conditional: bool = False,
    ) -> None:
        self.layout = Layout(description, placements)
        self.description = self.layout.description
        self.binder = Binder(self.description)
        self.may_be_function = may_be_function
        self.is_conditional = is_conditional
        # Why it cannot run here, if that is known without loading it.
        self.obstacle: DescriptionError | None = None
        # The name of the `cw.Function` behind it, once that has been adopted.
        self.function_name: str | None = None
        self._find = find
        self._results = description.results
        self._invoke: Target = self._first_call

    @cached_property
    def target(self) -> Target:
        return self._find()

    @property
    def problem(self) -> DescriptionError | None:
        return self.obstacle

    @property
    def has_effects(self) -> bool:
        return not self.description.idempotent

    def adopt(self, target: Any) -> None:
        """A `cw.Function` knows which of its fields hold secrets, and whether it is idempotent."""
        if not is_function(target):
            return
        shape = target.contract.shape.loose
        secrets = {
            index
            for overload in self.description.overloads or [None]
            for index, field in self.layout.fields_of(target, overload).items()
            if shape.child(field).holds_secrets
        }
        marked = self.description.with_secrets(secrets)
        self.description = replace(marked, idempotent=target.idempotent)
        self.function_name = target.name

    def forget(self) -> None:
        """Drop the implementation, so that the next call asks for it again."""
        vars(self).pop("target", None)
        self._invoke = self._first_call

    def call(self, values: list[Any]) -> Any:
        try:
            return self._invoke(*values)
        except ClerkworkError:
            raise
        except Exception as error:
            raise self._failure(error) from error

    def start(self, values: list[Any], then: Callable[[Any], Any]) -> Any:
        """`then(call(values))`, as something to await if the implementation is `async`."""

        async def later() -> Any:
            return then(await self._awaited(values))

        return later() if self._is_async else then(self.call(values))

    def _failure(self, error: Exception) -> ImplementationFailed:
        kind = type(error).__name__
        return ImplementationFailed(f"<{self.description.iri}> failed. {kind}: {error}", kind)

    def _first_call(self, *values: Any) -> Any:
        layout, parameters = self.layout, self.description.parameters
        is_direct = (
            layout.order == list(range(len(parameters)))
            and len(self.binder.required) == len(parameters)
            and len(self._results) < 2
            and not (layout.spread or self.description.overloads or self._item_types)
            and not (self._is_async or is_function(self.target))
        )
        self._invoke = self.target if is_direct else self._arranged_call
        return self._invoke(*values)

    def _arranged_call(self, *values: Any) -> Any:
        if self._is_async:
            return self._blocking(list(values))
        return self.shaped(self._raw_call(list(values)))

    def _raw_call(self, values: list[Any]) -> Any:
        if is_function(self.target):
            return self.target(**self.named(values))
        positional, keywords = self._arranged(values)
        return self.target(*positional, **keywords)

    @property
    def _is_async(self) -> bool:
        target = self.target
        return getattr(target, "is_async", False) is True or inspect.iscoroutinefunction(target)

    async def _awaited(self, values: list[Any]) -> Any:
        try:
            pending: Awaitable[Any] = self._raw_call(values)
            return self.shaped(await pending)
        except ClerkworkError:
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _blocking(self, values: list[Any]) -> Any:
        import asyncio

        if asyncio._get_running_loop():
            raise UsageError(
                f"<{self.description.iri}> is `async`, and `execute` would block the event loop. "
                "Call it in a run, or use `asyncio.to_thread`."
            )
        return asyncio.run(self._awaited(values))

    # Arguments

    def _overload(self, values: list[Any]) -> tuple[int, ...] | None:
        return self.binder.overload(values) if self.description.overloads else None

    def named(self, values: list[Any]) -> dict[str, Any]:
        fields = self.layout.fields_of(self.target, self._overload(values))
        return {name: values[i] for i, name in fields.items() if values[i] is not ABSENT}

    @cached_property
    def _declared(self) -> list[inspect.Parameter]:
        """The positional parameters of the implementation, where Python can tell."""
        try:
            declared = inspect.signature(self.target).parameters.values()
        except (TypeError, ValueError):
            return []
        return [p for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]

    @cached_property
    def _item_types(self) -> dict[int, Callable[[Any], Any]]:
        """Converters for the items of each list that is annotated, as in `list[int]`."""
        lists = [index for index, p in enumerate(self.description.parameters) if p.is_list]
        if not lists or not (hints := hints_of(self.target)):
            return {}
        names = dict(zip(self.layout.order, (p.name for p in self._declared), strict=False))
        names |= self.layout.keywords
        items = {index: typing.get_args(hints.get(names.get(index, ""))) for index in lists}
        return {
            index: DATATYPES[TYPE_OF_CLASS[kinds[0]]].convert
            for index, kinds in items.items()
            if len(kinds) == 1 and kinds[0] in TYPE_OF_CLASS
        }

    def _arranged(self, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        for index, convert in self._item_types.items():
            if values[index] is not ABSENT:
                values[index] = self.binder.items_converted(index, values[index], convert)
        positional: list[Any] = []
        for index in self.layout.order_of(self._overload(values)):
            if index not in self.layout.spread:
                positional.append(values[index])
            elif values[index] is not ABSENT:
                positional.extend(values[index])
        # An omitted value shortens the call if it can, else takes Python's default, else is None.
        for at in reversed(range(len(positional))):
            if positional[at] is ABSENT:
                default = self._declared[at].default if at < len(self._declared) else None
                if default is not inspect.Parameter.empty and at == len(positional) - 1:
                    positional.pop()
                else:
                    positional[at] = None if default is inspect.Parameter.empty else default
        keywords = self.layout.keywords.items()
        return positional, {name: values[i] for i, name in keywords if values[i] is not ABSENT}

    # Results

    def shaped(self, result: Any) -> Any:
        """One output as it is, and several as a dict by predicate."""
        outputs = self._results
        if len(outputs) < 2:
            return result
        only_first = not any(output.required for output in outputs[1:])
        if only_first and not isinstance(result, tuple):
            result = (result,)
        if (
            not isinstance(result, tuple | list)
            or len(result) > len(outputs)
            or any(output.required for output in outputs[len(result) :])
        ):
            raise ImplementationFailed(
                f"<{self.description.iri}> has {len(outputs)} outputs, so its implementation must "
                "return a tuple of that many values, in fno:returns order."
            )
        padded = [*result, *[None] * (len(outputs) - len(result))]
        return {output.predicate: value for output, value in zip(outputs, padded, strict=True)}
