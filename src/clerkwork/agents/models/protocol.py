"""What Clerkwork needs from a language model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from clerkwork.agents.prompt.pieces import Call, Prompt
from clerkwork.errors import ModelError


class TokenChoice(NamedTuple):
    token: str
    # The log-probabilities of the likeliest tokens at its place, and of itself.
    options: dict[str, float]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    # In US dollars, if the price is known.
    cost: float | None = None
    # Whether the limit on output tokens ended it.
    cut: bool = False
    # JSON that comes back in the `state` of this reply's piece.
    state: Any = None
    # The input tokens that were read from the provider's cache, their part of the cost, and those
    # that were written to it.
    cached_tokens: int = 0
    cached_cost: float = 0.0
    cache_write_tokens: int = 0
    # The model that answered, as its provider names it.
    model: str = ""
    # Where the settings asked for them. They are never stored, since no mask would find a secret here.
    logprobs: tuple[TokenChoice, ...] = ()


class ModelFailure(ModelError):
    """An attempt gave no reply that can be used."""

    # What it used all the same, where the provider said.
    spent: Reply | None = None


class ModelUnavailable(ModelFailure):
    """The same request may work later: after `retry_after` seconds, if the provider said."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelTimedOut(ModelUnavailable):
    """The model was silent for too long."""


class UnexplainedError(ModelUnavailable):
    """It looks like an outage, though some servers answer so to a prompt that they cannot take."""


class UnusableReply(ModelUnavailable):
    """It was empty or malformed. The server is up, so this is retried but not waited out."""


class KeyRefused(ModelFailure):
    """No change to the prompt can help."""


class PromptRejected(ModelFailure):
    """The provider refuses something in the prompt, such as an image that it cannot read."""


class PromptTooLong(ModelFailure):
    """The prompt does not fit the model's context window."""


class RequestTooLarge(PromptTooLong):
    """The request has too many bytes, whatever its tokens."""


class Model(Protocol):
    """A model may also have a `context_window`, in tokens, from which compaction takes its size."""

    name: str

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        """Make one attempt, passing text to `on_text` as it arrives. Raises `ModelError`."""
