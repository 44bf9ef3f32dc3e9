"""A recorded prompt with pieces left out, cut down or put back, as a request that providers accept."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

from clerkwork.agents.pieces import SYSTEM_KINDS, Call, Piece, PieceKind, Prompt
from clerkwork.agents.record import ModelCall
from clerkwork.journal.events import dumps

PLACEHOLDER = "(omitted)"
# A function's description is context too, though a prompt holds it apart from its pieces.
DESCRIPTION = cast(PieceKind, "function")

# New text by the id of a piece, or None to leave the piece out.
Edits: TypeAlias = Mapping[str, str | None]


def spoken(call: Call) -> str:
    return f"{call.name}({dumps(call.arguments)})"


def wording(text: str, calls: Sequence[Call]) -> str:
    """A reply or a piece in words, with its calls."""
    return "\n".join(filter(None, [text, *map(spoken, calls)]))


@dataclass(frozen=True)
class Scene:
    """A recorded call, and the pieces that a probe may change."""

    call: ModelCall
    # Pieces that the model was not shown, put back in.
    restored: Sequence[Piece] = ()

    @cached_property
    def question(self) -> Piece | None:
        messages = [piece for piece in self.call.prompt.pieces if piece.kind == "message"]
        return messages[-1] if messages else None

    @cached_property
    def removable(self) -> list[Piece]:
        prompt = self.call.prompt
        described = [Piece(f"function:{t.name}", DESCRIPTION, t.description) for t in prompt.tools]
        pieces = [*described, *(piece for piece in prompt.pieces if piece is not self.question)]
        return [p for p in pieces if p.text or any(call.arguments for call in p.calls)]

    @cached_property
    def _pieces(self) -> list[Piece]:
        """A piece that was cut takes the place of what was left of it. Others go before the talk."""
        whole = {piece.id: piece for piece in self.restored}
        shown = [whole.pop(piece.id, piece) for piece in self.call.prompt.pieces]
        talk = next((i for i, p in enumerate(shown) if p.kind not in SYSTEM_KINDS), len(shown))
        return [*shown[:talk], *map(_as_background, whole.values()), *shown[talk:]]

    def prompt(self, edits: Edits) -> Prompt:
        """A message, reply or result keeps its place, so that turns alternate and calls pair up."""
        prompt = self.call.prompt
        tools = [
            replace(tool, description=edits.get(f"function:{tool.name}", tool.description) or "")
            for tool in prompt.tools
        ]
        pieces = []
        for piece in self._pieces:
            if piece.id not in edits:
                pieces.append(piece)
            elif text := edits[piece.id]:
                pieces.append(replace(piece, text=text))
            elif piece.kind not in SYSTEM_KINDS:
                calls = tuple(replace(call, arguments={}) for call in piece.calls)
                pieces.append(replace(piece, text="" if calls else PLACEHOLDER, calls=calls))
        return replace(prompt, pieces=tuple(pieces), tools=tools)


def _as_background(piece: Piece) -> Piece:
    """A turn that was compacted cannot go back alone as a turn, so it goes back as a quotation."""
    if piece.kind in SYSTEM_KINDS:
        return piece
    speaker = {"message": "The person said", "reply": "You said"}.get(
        piece.kind, f"{piece.origin.function} returned"
    )
    text = f"{speaker} earlier: {wording(piece.text, piece.calls)}"
    return Piece(piece.id, "summary", text, piece.origin)


def overlaps(texts: Sequence[str], target: str) -> list[float]:
    """How much each text shares with `target`. A word counts for more the fewer texts have it."""
    wanted = _words(target)
    shared = [wanted & _words(text) for text in texts]
    spread = Counter(word for words in shared for word in words)
    return [math.fsum(math.log(len(texts) / spread[w]) for w in words) ** 2 for words in shared]


def _words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{4,}|\d+", text.casefold())}
