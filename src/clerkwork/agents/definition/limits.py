"""What one run of an agent may spend."""

import math
from dataclasses import dataclass, fields

from clerkwork.errors import ContractError, ModelError

_MAY_BE_ZERO = ("corrections", "retries", "functions")
_LONGEST_PROGRAM = 3600

# The most that OpenAI takes in one request.
MOST_FUNCTIONS = 128


class LimitReached(ModelError):
    """A run has used up one of its agent's `Limits`."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Each is checked before a model call. Tokens and cost count those of sub-agents too."""

    turns: int = 30
    tokens: int | None = None
    # In US dollars.
    cost: float | None = None
    # Unusable replies in a row that go back to the model.
    corrections: int = 3
    # Further attempts on each model after a failure that may pass.
    retries: int = 2
    # Seconds for which a turn waits for its models to come back, once those attempts are spent.
    outage: float = 3600
    # The size of prompt, in tokens, at which a conversation is compacted.
    context: int | None = None
    # Retrieved passages in a prompt.
    passages: int = 4
    # Functions that the model is shown, by default `MOST_FUNCTIONS`. With more, it has to find them.
    functions: int | None = None
    # Characters of one result that the model is shown.
    result_length: int = 100_000
    # What one program of the model's may use: seconds of computing, megabytes, and calls.
    program_seconds: float = 5
    program_memory: int = 128
    program_calls: int = 1000

    def __post_init__(self) -> None:
        for limit in fields(self):
            value, least = getattr(self, limit.name), int(limit.name not in _MAY_BE_ZERO)
            if value is None and limit.default is None:
                continue
            if limit.name == "cost":
                if type(value) is bool or not hasattr(value, "__float__") or not value > 0:
                    raise ContractError(f"`cost` is a sum in US dollars above 0, not {value!r}.")
                object.__setattr__(self, "cost", float(value))
            elif limit.name == "outage":
                if type(value) not in (int, float) or not 0 <= value < math.inf:
                    raise ContractError(
                        f"`outage` is a number of seconds from 0 up, not {value!r}."
                    )
            elif limit.name == "program_seconds":
                if type(value) not in (int, float) or not 0 < value <= _LONGEST_PROGRAM:
                    raise ContractError(
                        f"`program_seconds` is above 0 and up to {_LONGEST_PROGRAM}, not {value!r}."
                    )
            elif type(value) is not int or value < least:
                raise ContractError(
                    f"`{limit.name}` is a whole number from {least} up, not {value!r}."
                )
