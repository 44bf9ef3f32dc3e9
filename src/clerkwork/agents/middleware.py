"""`Middleware`: code around each function call and each model call of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.pieces import Prompt
from clerkwork.functions.calling import CallContext
from clerkwork.runs.middleware import FunctionCall, Proceed


@dataclass(slots=True)
class ModelCall:
    """One attempt to get a reply from an agent's model."""

    model: str
    prompt: Prompt
    context: CallContext
    # Takes the reply's text as it arrives. Set it to None, and nothing streams.
    on_text: Callable[[str], None] | None


class Middleware:
    """Override either method. What it returns is recorded, so a replay does not call it again."""

    async def around_call(self, call: FunctionCall, proceed: Proceed[Any]) -> Any:
        return await proceed()

    async def around_model(self, call: ModelCall, proceed: Proceed[Reply]) -> Reply:
        return await proceed()
