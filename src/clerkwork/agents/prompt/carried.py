"""Passages, notes and facts stay with the message that first brought them.

A prompt then grows only at its end, which is what a provider's cache needs. Recorded prompts are
rebuilt with `interleaved`, so what it does is part of the stored format.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from clerkwork.agents.prompt.pieces import Piece

# Past either of these, the passages of earlier messages are dropped, all at once.
MOST_CARRIED, MOST_CARRIED_BYTES = 250, 200_000


class Carried(NamedTuple):
    # The run whose message it came with.
    run: str
    piece: Piece


def in_view(carried: Iterable[Carried], talk: Iterable[Piece]) -> list[Carried]:
    """Those whose message has been neither summarised nor erased."""
    runs = {piece.origin.run for piece in talk if piece.kind == "message"}
    return [each for each in carried if each.run in runs]


def not_yet_shown(current: Iterable[Piece], carried: Iterable[Carried]) -> list[Piece]:
    latest = {piece.id: piece.text for _, piece in carried}
    return [piece for piece in current if latest.get(piece.id) != piece.text]


def interleaved(
    talk: Sequence[Piece], carried: Sequence[Carried], current: Sequence[Piece]
) -> list[Piece]:
    """The earlier talk with its context, and then the current message's that is not there yet."""
    carried = in_view(carried, talk)
    new = not_yet_shown(current, carried)
    # What this run has gathered again goes by its own id, wherever it stands.
    again = {piece.id for piece in current} - {piece.id for piece in new}
    last_with = {piece.id: run for run, piece in carried}
    by_run: defaultdict[str | None, list[Piece]] = defaultdict(list)
    for run, piece in carried:
        is_current = piece.id in again and last_with[piece.id] == run
        by_run[run].append(piece if is_current else replace(piece, id=f"{run}/{piece.id}"))
    pieces = []
    for piece in talk:
        pieces += by_run[piece.origin.run] if piece.kind == "message" else []
        pieces.append(piece)
    return pieces + new
