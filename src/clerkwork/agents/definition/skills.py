"""Skills: instructions and functions that are loaded on demand, or by a rule."""

import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from clerkwork.agents.prompt.pieces import Origin
from clerkwork.errors import ContractError
from clerkwork.functions.calling import CallContext
from clerkwork.runs.programs import Target
from clerkwork.suggestions import suggestion

LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    """The model sees the description, and gets the instructions and functions when it asks.

    With `when` or `after` it is a rule that loads the skill, and the model cannot. `when` takes the
    `CallContext`, and may also take the message or, with `after`, the result of that function.
    The skills in `then` cannot be loaded before this one, or another that names them.
    """

    name: str
    description: str
    instructions: str = ""
    functions: Iterable[Target] = ()
    origin: Origin = field(default_factory=Origin)
    when: Callable[..., bool | Awaitable[bool]] | None = field(default=None, kw_only=True)
    after: str | Target | Iterable[str | Target] = field(default=(), kw_only=True)
    then: "str | Skill | Iterable[str | Skill]" = field(default=(), kw_only=True)
    # The names in those two.
    triggers: tuple[str, ...] = field(init=False, repr=False)
    followers: tuple[str, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "functions", tuple(self.functions))
        self._check_wording()
        for given, kept in (("after", "triggers"), ("then", "followers")):
            names = self._names_in(given)
            object.__setattr__(self, given, names)
            object.__setattr__(self, kept, names)
        if self.when is not None and not (_takes(self.when, 1) or _takes(self.when, 2)):
            raise ContractError(
                f"The `when` of the skill `{self.name}` is a function of the `CallContext`, "
                "and perhaps also of the message or result, as in `lambda call, message: ...`."
            )

    def _check_wording(self) -> None:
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

    def _names_in(self, argument: str) -> tuple[str, ...]:
        given = getattr(self, argument)
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        names: tuple[Any, ...] = tuple(getattr(item, "name", item) for item in items)
        if not all(isinstance(name, str) for name in names):
            what = "functions" if argument == "after" else "skills"
            raise ContractError(
                f"The `{argument}` of the skill `{self.name}` takes {what} or their names."
            )
        return names

    @property
    def has_rule(self) -> bool:
        return self.when is not None or bool(self.triggers)

    def holds(self, value: Any, call: CallContext[Any]) -> bool | Awaitable[bool]:
        """What `when` makes of a message or a result."""
        if self.when is None:
            return True
        return self.when(call) if _takes(self.when, 1) else self.when(call, value)


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def unlocked(skills: Mapping[str, Skill], loaded: Collection[str]) -> list[Skill]:
    """Those that follow no other, or follow one that is loaded."""
    followers = {name for skill in skills.values() for name in skill.followers}
    due = {name for skill in skills.values() if skill.name in loaded for name in skill.followers}
    return [skill for name, skill in skills.items() if name in due or name not in followers]


def on_offer(skills: Mapping[str, Skill], loaded: Collection[str]) -> list[str]:
    """Those that the model may ask for."""
    return [skill.name for skill in unlocked(skills, loaded) if not skill.has_rule]


def check_links(skills: Mapping[str, Skill], functions: Collection[str]) -> None:
    for skill in skills.values():
        own = {function.name for function in skill.functions}
        for name in skill.triggers:
            comes = f"The skill `{skill.name}` is loaded after `{name}`"
            if name not in functions:
                hint = suggestion(name, functions)
                raise ContractError(f"{comes}, which is not a function of the agent. {hint}")
            if name in own:
                raise ContractError(f"{comes}, which only it brings. Move that function out of it.")
        for name in skill.followers:
            if name not in skills:
                raise ContractError(
                    f"The skill `{skill.name}` is followed by `{name}`, which is not a skill of "
                    f"the agent. {suggestion(name, skills)}"
                )
    reached = set[str]()
    while more := {skill.name for skill in unlocked(skills, reached)} - reached:
        reached |= more
    if stuck := [f"`{name}`" for name in skills if name not in reached]:
        raise ContractError(
            f"Nothing can load {', '.join(stuck)}, since each has to follow one of them. "
            "Take the one that comes first out of every `then`."
        )
