"""Cut long messages into pieces, and put them together again exactly as they were sent.

Other frameworks paste documents into the system prompt or around the question, so each paragraph
is a piece, and only the question itself always stays.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple, cast

from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Piece, PieceKind, Prompt
from clerkwork.explain.search.editable_prompt import PLACEHOLDER, EditablePrompt, Edits
from clerkwork.explain.search.parts import TextParts

EXCERPT = cast(PieceKind, "excerpt")

# A paragraph that is longer than this holds more than a question.
_LONGEST_QUESTION = 200
_PARAGRAPH_BREAK = re.compile(r"\n[ \t\r]*\n\s*")
_LABEL = re.compile(r"\W{0,4}(?:user |customer )?(?:question|query)\W{0,2}[:>]", re.IGNORECASE)
_ASKS = re.compile(r"[?\uff1f\u061f]\W{0,4}$")


class _Span(NamedTuple):
    piece: Piece
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.piece.text[self.start : self.end]


class _Cut(NamedTuple):
    piece: Piece
    # The white space that follows it.
    gap: str
    is_question: bool


@dataclass(frozen=True)
class CutPrompt(EditablePrompt):
    # By the id of the whole message.
    cuts: Mapping[str, Sequence[_Cut]] = field(default_factory=dict)

    @property
    def question(self) -> str:
        asked = (cut.piece.text for cuts in self.cuts.values() for cut in cuts if cut.is_question)
        return next(asked, "")

    @cached_property
    def removable(self) -> list[Piece]:
        whole = {piece.id: piece for piece in EditablePrompt(self.call).removable}
        talk = [
            each
            for piece in self.call.prompt.pieces
            for each in self._removable_in(piece, whole.pop(piece.id, None))
        ]
        return [*whole.values(), *talk]

    def _removable_in(self, piece: Piece, whole: Piece | None) -> list[Piece]:
        if piece.id not in self.cuts:
            return [whole] if whole else []
        return [cut.piece for cut in self.cuts[piece.id] if not cut.is_question]

    def prompt(self, edits: Edits) -> Prompt:
        pieces = [each for piece in self.call.prompt.pieces if (each := self._joined(piece, edits))]
        call = replace(self.call, prompt=replace(self.call.prompt, pieces=pieces))
        return EditablePrompt(call).prompt({k: v for k, v in edits.items() if k not in self.cuts})

    def _joined(self, piece: Piece, edits: Edits) -> Piece | None:
        if not any(cut.piece.id in edits for cut in self.cuts.get(piece.id, ())):
            return piece
        kept = [(edits.get(cut.piece.id, cut.piece.text), cut.gap) for cut in self.cuts[piece.id]]
        text = "".join(text + gap for text, gap in kept if text).rstrip()
        return replace(piece, text=text or PLACEHOLDER) if text or not piece.is_system else None


def cut_prompt(call: RecordedModelCall, question: str | None) -> CutPrompt:
    texts = [p for p in call.prompt.pieces if p.kind in ("instructions", "message")]
    asked = _named(texts, question) if question else None
    asked = asked or _likely_question(call.prompt.pieces)
    return CutPrompt(call, cuts={piece.id: list(_cuts(piece, asked)) for piece in texts})


def _cuts(piece: Piece, asked: _Span | None) -> Iterator[_Cut]:
    starts = {span.start for span in _paragraphs(piece)}
    question = asked.start if asked and asked.piece is piece else None
    if asked and question is not None:
        rest = len(piece.text) - len(piece.text[asked.end :].lstrip())
        starts = {at for at in starts if not question < at < rest} | {question, rest}
    spans = list(pairwise(sorted({0, *starts, len(piece.text)})))
    kind = EXCERPT if piece.kind == "message" else piece.kind
    for number, (start, end) in enumerate(spans, 1):
        text = piece.text[start:end].rstrip() or piece.text[start:end]
        part = replace(piece, id=f"{piece.id}.{number}", kind=kind) if spans[1:] else piece
        yield _Cut(replace(part, text=text), piece.text[start + len(text) : end], start == question)


def _paragraphs(piece: Piece) -> list[_Span]:
    starts = [0, *(found.end() for found in _PARAGRAPH_BREAK.finditer(piece.text)), len(piece.text)]
    spans = (_Span(piece, start, end) for start, end in pairwise(starts))
    return [s._replace(end=s.start + len(s.text.rstrip())) for s in spans if s.text.strip()]


def _named(texts: Sequence[Piece], question: str) -> _Span | None:
    for piece in reversed(texts):
        if (start := piece.text.rfind(question)) >= 0:
            return _Span(piece, start, start + len(question))
    return None


def _likely_question(pieces: Sequence[Piece]) -> _Span | None:
    """A part of the person's last turn: labelled as the question, or else at either end of it."""
    talk = [piece for piece in pieces if piece.kind in ("message", "reply", "result")]
    while talk and talk[-1].kind != "message":
        talk.pop()
    turn = list(takewhile(lambda piece: piece.kind == "message", reversed(talk)))[::-1]
    spans = [each for piece in turn for span in _paragraphs(piece) for each in _shortened(span)]
    # Pasted documents may have labelled questions of their own.
    labelled = [span for span in spans if _LABEL.match(span.text)]
    if labelled and not _ASKS.search(spans[-1].text):
        return labelled[-1]
    # A template may end with a line such as "Answer:".
    ends = [*spans[-1:], *spans[:1], *spans[-2:-1]]
    asking = next((span for span in ends if _ASKS.search(span.text)), None)
    return asking or min(ends[:2], key=lambda span: len(span.text), default=None)


def _shortened(span: _Span) -> list[_Span]:
    """A paragraph, or its sentences if it holds more than a question."""
    lines = span.text.splitlines()
    if len(span.text) <= _LONGEST_QUESTION and not any(map(_LABEL.match, lines[1:])):
        return [span]
    parts = TextParts(span.text).parts
    return [_Span(span.piece, span.start + part.start, span.start + part.end) for part in parts]
