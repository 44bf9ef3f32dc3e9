"""A prompt is a list of pieces, each with an id and an origin."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from clerkwork.journal.events import dumps

PieceKind: TypeAlias = Literal[
    "instructions", "fact", "skill", "passage", "memory", "summary", "message", "reply", "result"
]

SYSTEM_KINDS = frozenset({"instructions", "fact", "skill", "passage", "memory", "summary"})


@dataclass(frozen=True, slots=True)
class Call:
    """A model's request to call a function. `arguments` is text if it was not a JSON object."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a piece came from. Only the fields that apply are set."""

    file: str | None = None
    line: int | None = None
    recipe: str | None = None
    # The run and step that produced a reply, result or summary.
    run: str | None = None
    step: str | None = None
    # For a result: the function, the id of the model's call, and the child run if it had one.
    function: str | None = None
    call: str | None = None
    child: str | None = None
    # For a summary: the ids of the pieces that it stands for.
    sources: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Piece:
    """A `message` is the person's, a `reply` is the model's, and a `result` answers one `Call`."""

    id: str
    kind: PieceKind
    text: str
    origin: Origin = Origin()
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class Tool:
    """A function as the model sees it."""

    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    pieces: Sequence[Piece]
    tools: Sequence[Tool] = ()
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        """All that the model is shown, as one string."""
        lines = [f"{tool.name}: {tool.description} {dumps(tool.schema)}" for tool in self.tools]
        for piece in self.pieces:
            lines.append(piece.text)
            lines += [f"{call.name}({dumps(call.arguments)})" for call in piece.calls]
        return "\n".join(filter(None, lines))
