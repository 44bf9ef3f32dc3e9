"""Facts and skills: context that is fixed, computed, conditional or loaded on demand."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from clerkwork.agents.prompt.pieces import Origin
from clerkwork.errors import ContractError
from clerkwork.functions.calling import CallContext
from clerkwork.runs.programs import Target

T = TypeVar("T")
# A `def` or `async def` that reads the run's deps and principal.
Computed: TypeAlias = Callable[[CallContext[Any]], T | Awaitable[T]]

LONGEST_DESCRIPTION = 1024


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


@dataclass(frozen=True)
class Skill:
    """The model sees the description, and gets the instructions and functions when it asks."""

    name: str
    description: str
    instructions: str = ""
    functions: Iterable[Target] = ()
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", tuple(self.functions))
        name, description = self.name, self.description
        if not isinstance(name, str) or not re.fullmatch(r"(?=.{1,64}\Z)[^\W_]+(-[^\W_]+)*", name):
            raise ContractError(
                f"The skill name {name!r:.80} is not 1 to 64 letters and digits, with single "
                "hyphens between words, as in 'damaged-goods'."
            )
        if name != name.lower():
            raise ContractError(f"A skill's name is in lower case. Use {name.lower()!r}.")
        if not isinstance(description, str) or not description.strip():
            raise ContractError(f"The skill `{name}` needs a description of when to use it.")
        if len(description) > LONGEST_DESCRIPTION:
            raise ContractError(
                f"The description of the skill `{name}` has {len(description)} characters. "
                f"Shorten it to {LONGEST_DESCRIPTION}."
            )
