"""Leave out of a conversation what a provider will not take, so that the rest can go on.

Recorded prompts are rebuilt with the wording here, so it is part of the stored format.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from clerkwork.agents.prompt.pieces import Piece, size_of
from clerkwork.journal.events import FailureCause

# A text that is too long keeps this many characters at each end.
KEPT_AT_EACH_END = 1000
# Leaving out a shorter text would gain too little.
_SHORTEST_TO_CUT = 4 * KEPT_AT_EACH_END
_MOST_TRIED_ALONE = 4
_WHAT = {"attachment": "file", "message": "message", "result": "result"}
# These are left out whole or not at all.
_OWN_WORDS = {"reply": "an earlier reply of mine", "summary": "the start of our conversation"}


def stand_in(piece: Piece, cause: str) -> Piece:
    """What the model is shown in a piece's place."""
    why = "your provider refused it" if cause == "rejected" else "it is too large for you"
    tell = "Tell the person if that matters, and do not guess what it held."
    if piece.data:
        text = f"{piece.text}\n[This file was left out, because {why}. {tell}]"
    elif cause == "rejected":
        text = f"[This {_WHAT.get(piece.kind, piece.kind)} was left out, because {why}. {tell}]"
    else:
        start, end = piece.text[:KEPT_AT_EACH_END], piece.text[-KEPT_AT_EACH_END:]
        count = len(piece.text) - len(start) - len(end)
        text = f"{start}\n[{count} characters were left out here, because {why}. {tell}]\n{end}"
    # Each result needs its call, though not the call's arguments.
    calls = tuple(replace(call, arguments={}) for call in piece.calls)
    return replace(piece, text=text, calls=calls, media_type="", data="", state=None)


def notice(pieces: Sequence[Piece], leave_out: dict[str, str]) -> str:
    """What the person is told. It names nothing but their own files."""
    sentences = []
    for piece in pieces:
        if cause := leave_out.get(piece.id):
            own_file = piece.kind == "attachment" and not piece.origin.function
            what = "a message" if piece.kind == "message" else "something that I looked up"
            what = piece.origin.file or "a file" if own_file else _OWN_WORDS.get(piece.kind, what)
            if cause == "rejected":
                sentences.append(f"I could not read {what}, and have left it out.")
            elif piece.data:
                sentences.append(f"I have left out {what}, for lack of room.")
            else:
                sentences.append(
                    f"I have read only the start and end of {what}, as it is too long."
                )
    return " ".join(dict.fromkeys(sentences))


def is_the_trouble(pieces: Sequence[Piece], cause: FailureCause) -> bool:
    """Whether a prompt is too long by its files or by what is new in it, which no summary mends."""
    if cause == "too large":
        heavy = sum(len(piece.data) for piece in pieces)
        return heavy > sum(len(piece.text) for piece in pieces)
    longest = max((size_of(p) for p in _unanswered(pieces) if _can_shrink(p)), default=0)
    return 2 * longest > sum(map(size_of, pieces))


@dataclass(frozen=True)
class Suspects:
    """What to leave out next: ids, each with its cause. Empty once there is nothing left to try."""

    pieces: Sequence[Piece]
    run_id: str
    tried: Sequence[dict[str, str]]

    @property
    def follow_a_failed_turn(self) -> bool:
        return bool(_of_failed_turns(self.pieces, self.run_id))

    def are_new(self, ids: Iterable[str]) -> bool:
        """Whether they are all this run's own, and no model has accepted them yet."""
        return {p.id for p in _unanswered(self.pieces) if p.origin.run == self.run_id} >= set(ids)

    def by_size(self, cause: FailureCause) -> dict[str, str]:
        so_far = self.tried[-1] if self.tried else {}
        rest = [piece for piece in self.pieces if piece.id not in so_far]
        more = dict.fromkeys(_heavier_half(rest, self.run_id, cause), cause)
        return so_far | more if more else {}

    def by_content(self) -> dict[str, str]:
        so_far = self.tried[-1] if self.tried else {}
        too_long = {id: why for id, why in so_far.items() if why != "rejected"}
        guesses = _refusable(self.pieces, self.run_id)
        choices = (too_long | dict.fromkeys(ids, "rejected") for ids in guesses if ids)
        return next((choice for choice in choices if choice not in self.tried), {})

    def bulk_of_failed_turns(self) -> dict[str, str]:
        """Their files and long texts, which some servers answer as if they were down."""
        bulk = filter(_can_shrink, _of_failed_turns(self.pieces, self.run_id))
        choice = {piece.id: "rejected" if piece.data else "too long" for piece in bulk}
        return {} if choice in self.tried else choice


def _heavier_half(pieces: Sequence[Piece], run_id: str, cause: FailureCause) -> Iterator[str]:
    """The largest, until half of the weight is gone. Files of earlier messages go first."""

    def weight(piece: Piece) -> int:
        if cause == "too large":
            return len(piece.text) + len(piece.data)
        # An image costs about the same whatever its bytes. A PDF costs by the page.
        return size_of(piece) + (
            len(piece.data) // 8 if piece.media_type == "application/pdf" else 0
        )

    def order(piece: Piece) -> tuple[bool, int]:
        is_old_file = bool(piece.data) and piece.origin.run != run_id
        return not (cause == "too large" and is_old_file), -weight(piece)

    excess = sum(map(weight, pieces)) // 2
    for count, piece in enumerate(sorted(filter(_can_shrink, pieces), key=order)):
        # What is left may fit by now, and this message's own file is worth an attempt.
        is_new_file = bool(piece.data) and piece.origin.run == run_id
        if excess <= 0 or (count and is_new_file):
            return
        excess -= weight(piece)
        yield piece.id


def _refusable(pieces: Sequence[Piece], run_id: str) -> Iterator[list[str]]:
    """A provider seldom says what it refuses. These are the guesses, likeliest and smallest first.

    The text of the run's own message and results is never among them: the run fails instead, and
    the next message goes on without it.
    """
    new = _unanswered(pieces)
    files = [piece.id for piece in new if piece.data]
    if len(files) <= _MOST_TRIED_ALONE:
        yield from ([id] for id in files)
    yield files
    earlier = [piece for piece in _of_failed_turns(pieces, run_id) if piece.kind != "attachment"]
    if len(earlier) <= _MOST_TRIED_ALONE:
        yield from ([piece.id] for piece in earlier)
    yield [piece.id for piece in _of_failed_turns(pieces, run_id)]
    # Providers also limit how many images a request holds, and some models take none.
    yield [piece.id for piece in pieces if piece.data and piece.origin.run != run_id]
    yield (every_file := [piece.id for piece in pieces if piece.data])
    yield (unanswered := [*every_file, *(piece.id for piece in earlier)])
    # No provider has been sent the last reply before.
    yield [piece.id for piece in pieces if piece.kind == "reply"][-1:]
    if not earlier:
        return
    # This is the second turn in a row to be refused, so the cause may lie further back.
    old = [p for p in pieces if p.origin.run != run_id and p.kind in _WHAT | _OWN_WORDS]
    answered = [piece.id for piece in old if piece.id not in unanswered]
    half = len(answered) // 2
    yield from (answered[half:], answered[:half], [*answered, *unanswered])


def _of_failed_turns(pieces: Sequence[Piece], run_id: str) -> list[Piece]:
    """What earlier runs added, and never got a reply to."""
    return [p for p in _unanswered(pieces) if p.origin.run != run_id and p.kind in _WHAT]


def _unanswered(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """Those since the last reply. A model has accepted all the others before."""
    replies = (at for at in range(len(pieces), 0, -1) if pieces[at - 1].kind == "reply")
    return pieces[next(replies, 0) :]


def _can_shrink(piece: Piece) -> bool:
    return bool(piece.data) or (piece.kind in _WHAT and len(piece.text) > _SHORTEST_TO_CUT)
