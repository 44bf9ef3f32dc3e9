"""A model that works for an eval, as its judge or its customer, and whose cost is counted apart."""

from collections.abc import Sequence
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.agents.models.protocol import Model, ModelFailure
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.models.retries import reply_with_retries
from clerkwork.agents.models.usage import Usage
from clerkwork.agents.prompt.compaction import without_tools
from clerkwork.agents.prompt.pieces import Piece
from clerkwork.agents.reading.model_reader import connection_settings
from clerkwork.errors import ModelError, UsageError
from clerkwork.secrets.redact import redact_error

_RETRIES = 2
# Reasoning models count their thinking against this.
_MOST_TOKENS = 2000


def model_for(role: str, given: Any, agent: Agent) -> Model:
    """The model that was named for a role, or else the agent's own."""
    if given is None and agent.chooses_model:
        raise UsageError(
            f"The agent chooses its model for each run, so name the {role}'s: "
            f"`--{role} MODEL`, or `{role}=` in Python."
        )
    model = agent.model if given is None else resolve_model(given)
    if not hasattr(model, "reply"):
        raise UsageError(f"`{role}` is a model such as 'openai:gpt-6.1-sol', not {given!r:.80}.")
    return model


class HelperModel:
    def __init__(self, role: str, model: Model, agent: Agent, **settings: Any) -> None:
        self.usage = Usage()
        self._role = role
        self._model = model
        # The agent's headers may hold a key, which is for its own provider alone.
        is_agents = not agent.chooses_model and agent.model.name == model.name
        self._settings = connection_settings(agent.settings if is_agents else {})
        self._settings |= {"max_tokens": _MOST_TOKENS, **settings}

    async def ask(self, pieces: Sequence[Piece]) -> str:
        """Raises `ModelError`, whatever went wrong."""
        prompt = without_tools(pieces, self._settings)
        try:
            reply = await reply_with_retries(self._model, prompt, _RETRIES)
        except Exception as error:
            if isinstance(error, ModelFailure) and error.spent:
                self.usage += Usage.of_reply(error.spent)
            cause = redact_error(str(error) or type(error).__name__)
            raise ModelError(f"The {self._role} failed. {cause}") from None
        self.usage += Usage.of_reply(reply)
        if reply.cut:
            raise ModelError(f"The {self._role} had not finished after {_MOST_TOKENS:,} tokens.")
        return reply.text.strip()
