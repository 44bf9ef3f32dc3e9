"""What Clerkwork needs from a language model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from clerkwork.agents.pieces import Call, Prompt


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0


class Model(Protocol):
    name: str

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        """Make one attempt, passing text to `on_text` as it arrives. Raises `ModelError`."""


def resolve_model(model: str | Model) -> Model:
    if not isinstance(model, str):
        return model
    from clerkwork.agents.providers import ProviderModel

    return ProviderModel(model)
