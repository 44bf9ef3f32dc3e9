"""The one place where other code can stand around a call, inside its recorded step."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias, TypeVar, cast

from clerkwork.errors import CallFailed, OutcomeUnknown
from clerkwork.functions.calling import CallContext
from clerkwork.functions.function import Function
from clerkwork.runs.replay.unheeded import RESULT_MISSING

Request = TypeVar("Request")
T = TypeVar("T")

# It takes no arguments, so what was approved and recorded is what runs.
Proceed: TypeAlias = Callable[[], Awaitable[T]]


class FunctionCall:
    """One attempt at a function. Its contract is met, and any approval has been given."""

    def __init__(self, function: Function, values: dict[str, Any], context: CallContext) -> None:
        self.function = function
        self.context = context
        self._values = values

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """A copy of the arguments, as the function will see them."""
        return self.function.typed(copy.deepcopy(self._values))


class CallMiddleware(Protocol):
    async def around_call(self, call: FunctionCall, proceed: Proceed[Any]) -> Any: ...


def is_middleware(candidate: object) -> bool:
    methods = [getattr(candidate, name, None) for name in ("around_call", "around_model")]
    return bool(methods[0]) and all(
        inspect.ismethod(method) and inspect.iscoroutinefunction(method)
        for method in methods
        if method
    )


async def through(
    layers: Sequence[Callable[[Request, Proceed[T]], Awaitable[T]]],
    request: Request,
    innermost: Proceed[T],
) -> T:
    """The first layer is the outermost."""
    proceed = innermost
    for layer in reversed(layers):
        proceed = partial(layer, request, proceed)
    result: Any = await proceed()
    while inspect.iscoroutine(result):
        # A layer wrote `return proceed()`, and plainly meant to await it.
        result = await result
    return cast(T, result)


async def call_through(
    middleware: Sequence[CallMiddleware], call: FunctionCall, run_function: Proceed[Any]
) -> Any:
    """No layer can repeat an effect, or make one that has happened look as if it had not."""
    name, has_begun, has_returned = call.function.name, False, False

    async def proceed() -> Any:
        nonlocal has_begun, has_returned
        if has_begun and not call.function.idempotent:
            raise OutcomeUnknown(
                f"Middleware tried to run `{name}` a second time, and it is not idempotent. "
                "Await `proceed()` once."
            )
        has_begun = True
        result = await run_function()
        has_returned = True
        return result

    try:
        return await through([each.around_call for each in middleware], call, proceed)
    except Exception as error:
        if not has_returned:
            raise
        why = f"`{name}` ran, but its result was lost in middleware. {error}"
        raise CallFailed(why, RESULT_MISSING) from None
