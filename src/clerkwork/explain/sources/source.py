"""All that a search needs from outside: recorded model calls, and a place to keep its replays."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from clerkwork.agents.models.protocol import Model
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Origin
from clerkwork.errors import UsageError
from clerkwork.explain.search.editable_prompt import EditablePrompt
from clerkwork.journal.step_record import StepRecord


class CallSource(ABC):
    """`model` replays every call, in place of the one that made it."""

    def __init__(self, model: str | Model | None) -> None:
        self._chosen = model
        self._models: dict[str, Model] = {}

    @abstractmethod
    async def calls(self, run_id: str) -> list[RecordedModelCall]:
        """The calls of a run and its descendants, oldest first, with the run's own last of all."""

    @abstractmethod
    async def editable(self, call: RecordedModelCall) -> EditablePrompt: ...

    @abstractmethod
    async def model(self, call: RecordedModelCall) -> Model:
        """The model that replays the call."""

    async def program_calls(self, origin: Origin) -> list[StepRecord]:
        """The calls behind a result, if it is a program's."""
        return []

    async def present(self, call: RecordedModelCall) -> tuple[RecordedModelCall, list[str]]:
        """The call as its agent would make it now, and the sources that stay as recorded."""
        raise UsageError("A trace has no agent to read again. Try a piece with new text instead.")

    def named(self, model: str | Model) -> Model:
        if isinstance(model, str) and model not in self._models:
            self._models[model] = resolve_model(model)
        return self._models[model] if isinstance(model, str) else resolve_model(model)


class ReplayCache(Protocol):
    """Replies as JSON, by the run whose call was replayed and a key."""

    async def get(self, run: str, key: str) -> dict[str, Any] | None: ...

    async def put(self, run: str, key: str, reply: dict[str, Any]) -> None: ...
