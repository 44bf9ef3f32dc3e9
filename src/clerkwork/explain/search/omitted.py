"""Omitted pieces go back a batch at a time, since together they may not fit the model's window."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from clerkwork.agents.models.protocol import Model
from clerkwork.agents.prompt.model_calls import RecordedModelCall
from clerkwork.agents.prompt.pieces import Piece
from clerkwork.explain.search.editable_prompt import overlaps

# Sizes are in characters. A batch is kept near the size of the prompt, so that it costs no more.
_USUAL_BATCH = 24_000
_LEAST_ROOM = 2_000
_CHARACTERS_PER_TOKEN = 3
_ASSUMED_WINDOW = 128_000


def batches(call: RecordedModelCall, model: Model, wanted: str) -> list[list[Piece]]:
    """The pieces that share most words with `wanted` come first. A batch keeps their order."""
    shown = len(call.prompt.text)
    window = getattr(model, "context_window", None) or _ASSUMED_WINDOW
    room = max(window * _CHARACTERS_PER_TOKEN - shown, _LEAST_ROOM)
    pieces = list(_fitting(call.omitted, room))
    hints = overlaps([piece.text for piece in pieces], wanted)
    largest = min(max(_USUAL_BATCH, shown), room)
    groups: list[list[int]] = []
    size = 0
    for number in sorted(range(len(pieces)), key=lambda number: -hints[number]):
        size += len(pieces[number].text)
        if not groups or size > largest:
            groups.append([])
            size = len(pieces[number].text)
        groups[-1].append(number)
    return [[pieces[number] for number in sorted(group)] for group in groups]


def _fitting(omitted: Sequence[Piece], room: int) -> Iterator[Piece]:
    # A result that was cut and later compacted is there twice, and whole the first time.
    whole: dict[str, Piece] = {}
    for piece in omitted:
        whole.setdefault(piece.id, piece)
    for piece in whole.values():
        for start in range(0, len(piece.text), room):
            yield replace(piece, text=piece.text[start : start + room])
