"""A recorded prompt with pieces left out, cut down or put back, as a request that providers accept."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, cast

from clerkwork.agents.definition.built_in import FINAL_ANSWER
from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import (
    SYSTEM_KINDS,
    Call,
    Piece,
    PieceKind,
    Prompt,
    call_with_json,
)

PLACEHOLDER = "(omitted)"
# A function's description is context too, though a prompt holds it apart from its pieces.
DESCRIPTION = cast(PieceKind, "function")

# New text by the id of a piece, or None to leave the piece out.
Edits: TypeAlias = Mapping[str, str | None]


def wording(text: str, calls: Sequence[Call]) -> str:
    """A reply or a piece in words, with its calls."""
    return "\n".join(filter(None, [text, *map(call_with_json, calls)]))


def delivered(reply: Reply) -> str:
    """What a reply tells the person: its text, and its typed output."""
    return wording(reply.text, [call for call in reply.calls if call.name == FINAL_ANSWER])


@dataclass(frozen=True)
class EditablePrompt:
    """A recorded call, and the pieces that a probe may change."""

    call: RecordedModelCall
    # Other agents' replies that a workflow pasted into the question.
    quoted: Sequence[Piece] = ()
    # Pieces that the model was not shown, put back in.
    restored: Sequence[Piece] = ()

    @cached_property
    def _question(self) -> Piece | None:
        messages = [piece for piece in self.call.prompt.pieces if piece.kind == "message"]
        return messages[-1] if messages else None

    @property
    def question(self) -> str:
        return self._question.text if self._question else ""

    @cached_property
    def removable(self) -> list[Piece]:
        prompt = self.call.prompt
        described = [Piece(f"function:{t.name}", DESCRIPTION, t.description) for t in prompt.tools]
        pieces = [*described, *(p for p in prompt.pieces if p is not self._question), *self.quoted]
        return [p for p in pieces if p.text or any(call.arguments for call in p.calls)]

    def restoring(self, pieces: Sequence[Piece]) -> "EditablePrompt":
        return replace(self, restored=pieces)

    @cached_property
    def _pieces(self) -> list[Piece]:
        """A piece that was cut takes the place of what was left of it. Others go before the talk."""
        whole = {piece.id: replace(piece, left_out="") for piece in self.restored}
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
            if piece is self._question:
                pieces.append(self._asked(piece, edits))
            elif piece.id not in edits:
                pieces.append(piece)
            elif text := edits[piece.id]:
                pieces.append(replace(piece, text=text))
            elif piece.kind not in SYSTEM_KINDS:
                pieces.append(self._emptied(piece))
        return replace(prompt, pieces=tuple(pieces), tools=tools)

    def _asked(self, question: Piece, edits: Edits) -> Piece:
        for piece in self.quoted:
            if piece.id in edits:
                text = question.text.replace(piece.text, edits[piece.id] or PLACEHOLDER)
                question = replace(question, text=text)
        return question

    def _emptied(self, piece: Piece) -> Piece:
        calls = tuple(replace(call, arguments={}) for call in piece.calls)
        # A provider wants the signed thinking of the turn in hand back, and no other.
        state = piece.state if piece.origin.run == self.call.run else None
        text = "" if calls else PLACEHOLDER
        return replace(piece, text=text, calls=calls, state=state, media_type="", data="")


def _as_background(piece: Piece) -> Piece:
    """A turn that was compacted cannot go back alone as a turn, so it goes back as a quotation."""
    if piece.kind in SYSTEM_KINDS or piece.data:
        return piece
    speakers = {"message": "The person said", "result": f"{piece.origin.function} returned"}
    speakers["staff"] = "It was noted"
    text = f"{speakers.get(piece.kind, 'You said')}: {wording(piece.text, piece.calls)}"
    return Piece(piece.id, "summary", text, piece.origin)


def overlaps(texts: Sequence[str], target: str) -> list[float]:
    """How much each text shares with `target`. A word counts for more the fewer texts have it."""
    wanted = _words(target)
    shared = [wanted & _words(text) for text in texts]
    spread = Counter(word for words in shared for word in words)
    return [math.fsum(math.log(len(texts) / spread[w]) for w in words) ** 2 for words in shared]


def _words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{4,}|\d+", text.casefold())}
