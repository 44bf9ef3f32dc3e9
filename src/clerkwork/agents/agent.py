"""`Agent`: instructions, facts and functions around a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from clerkwork.agents.loop import Conversation
from clerkwork.agents.model import Model, resolve_model
from clerkwork.agents.pieces import Piece, Tool
from clerkwork.contracts.contract import Contract
from clerkwork.contracts.signatures import Codec
from clerkwork.runs.context import Context
from clerkwork.runs.programs import Program, Target

_MESSAGE = {"type": "string", "description": "What to say to the agent."}


@dataclass(frozen=True)
class Limits:
    turns: int = 30
    # Replies in a row that are malformed or name an unknown function.
    corrections: int = 3


class Agent(Program[Any]):
    kind = "agent"

    def __init__(
        self,
        name: str,
        *,
        model: str | Model,
        instructions: str = "",
        functions: Iterable[Target] = (),
        facts: Mapping[str, str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.name = name
        self.contract = Contract.of_value(name, "message", _MESSAGE)
        self.result = Codec()
        self.functions = {function.name: function for function in functions}
        self.limits = limits or Limits()
        self.pieces = [Piece("instructions", "instructions", instructions)] if instructions else []
        self.pieces += [Piece(f"fact:{key}", "fact", text) for key, text in (facts or {}).items()]
        self.tools = [
            Tool(f.name, f.contract.description, f.contract.model_schema)
            for f in self.functions.values()
        ]
        self._model = model

    @cached_property
    def model(self) -> Model:
        return resolve_model(self._model)

    def named_arguments(self, arguments: Any) -> Any:
        return {"message": arguments} if isinstance(arguments, str) else arguments

    async def main(self, ctx: Context, values: dict[str, Any]) -> Any:
        return await Conversation(self, ctx).answer(str(values["message"]))
