"""What Clerkwork needs from a language model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from clerkwork.agents.prompt.pieces import Call, Prompt
from clerkwork.errors import ModelError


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


class ModelUnavailable(ModelError):
    """The same request may work later: after `retry_after` seconds, if the provider said."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PromptTooLong(ModelError):
    """The prompt does not fit the model's context window."""


class Model(Protocol):
    """A model may also have a `context_window`, in tokens, from which compaction takes its size."""

    name: str

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        """Make one attempt, passing text to `on_text` as it arrives. Raises `ModelError`."""


def resolve_model(model: str | Model) -> Model:
    if not isinstance(model, str):
        return model
    from clerkwork.agents.models.providers import ProviderModel

    return ProviderModel(model)
