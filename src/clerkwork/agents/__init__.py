"""Agents: prompts made of tracked pieces, a model, and the durable loop between them."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "middleware": ["ModelCall"],
    "models.protocol": ["Model", "ModelUnavailable", "PromptRejected", "PromptTooLong", "Reply"],
    "prompt.pieces": ["Call", "Piece", "Prompt"],
    "prompt.retrieval": ["Passage", "Query", "Retriever"],
    "search.embeddings": ["Embeddings"],
    ".forms.reading.protocol": ["Reader", "Reading", "ReadingRequest"],
    ".runs.guards.definition": ["Guard", "GuardContext"],
    ".runs.middleware": ["FunctionCall"],
    ".views.stream": ["StreamEvent"],
}

if TYPE_CHECKING:
    from clerkwork.agents.middleware import ModelCall as ModelCall
    from clerkwork.agents.models.protocol import Model as Model
    from clerkwork.agents.models.protocol import ModelUnavailable as ModelUnavailable
    from clerkwork.agents.models.protocol import PromptRejected as PromptRejected
    from clerkwork.agents.models.protocol import PromptTooLong as PromptTooLong
    from clerkwork.agents.models.protocol import Reply as Reply
    from clerkwork.agents.prompt.pieces import Call as Call
    from clerkwork.agents.prompt.pieces import Piece as Piece
    from clerkwork.agents.prompt.pieces import Prompt as Prompt
    from clerkwork.agents.prompt.retrieval import Passage as Passage
    from clerkwork.agents.prompt.retrieval import Query as Query
    from clerkwork.agents.prompt.retrieval import Retriever as Retriever
    from clerkwork.agents.search.embeddings import Embeddings as Embeddings
    from clerkwork.forms.reading.protocol import Reader as Reader
    from clerkwork.forms.reading.protocol import Reading as Reading
    from clerkwork.forms.reading.protocol import ReadingRequest as ReadingRequest
    from clerkwork.runs.guards.definition import Guard as Guard
    from clerkwork.runs.guards.definition import GuardContext as GuardContext
    from clerkwork.runs.middleware import FunctionCall as FunctionCall
    from clerkwork.views.stream import StreamEvent as StreamEvent
else:
    lazy(__name__, _EXPORTS)
