"""Agents: prompts made of tracked pieces, a model, and the durable loop between them."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "model": ["Model", "ModelUnavailable", "PromptTooLong", "Reply"],
    "pieces": ["Call", "Piece", "Prompt"],
    "retrieval": ["Passage", "Retriever"],
    "stream": ["StreamEvent"],
}

if TYPE_CHECKING:
    from clerkwork.agents.model import Model as Model
    from clerkwork.agents.model import ModelUnavailable as ModelUnavailable
    from clerkwork.agents.model import PromptTooLong as PromptTooLong
    from clerkwork.agents.model import Reply as Reply
    from clerkwork.agents.pieces import Call as Call
    from clerkwork.agents.pieces import Piece as Piece
    from clerkwork.agents.pieces import Prompt as Prompt
    from clerkwork.agents.retrieval import Passage as Passage
    from clerkwork.agents.retrieval import Retriever as Retriever
    from clerkwork.agents.stream import StreamEvent as StreamEvent
else:
    lazy(__name__, _EXPORTS)
