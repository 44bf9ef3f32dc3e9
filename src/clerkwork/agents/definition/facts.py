"""Facts: context that is fixed, computed or conditional."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from clerkwork.agents.prompt.pieces import Origin
from clerkwork.errors import ContractError
from clerkwork.functions.calling import CallContext

T = TypeVar("T")
# A `def` or `async def` that reads the run's deps and principal.
Computed: TypeAlias = Callable[[CallContext[Any]], T | Awaitable[T]]


@dataclass(frozen=True)
class Fact:
    """A text, or a function that gives one (or None). The model sees it only `when` that is true."""

    text: str | Computed[str | None]
    when: Computed[bool] | None = None
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) and not callable(self.text):
            raise ContractError(
                "A fact is a text or a function of the `CallContext`, not a "
                f"`{type(self.text).__name__}`. Write it as a sentence."
            )
        if self.when is not None and not callable(self.when):
            raise ContractError("A fact's `when` is a function of the `CallContext`.")
