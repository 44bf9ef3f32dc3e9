"""What a run's model is shown of its conversation: the earlier runs, less what was compacted."""

import copy
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from clerkwork.agents.prompt.pieces import Piece
from clerkwork.agents.prompt.prompt_store import erased_in
from clerkwork.agents.prompt.transcript import replayed
from clerkwork.errors import RunExpired
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.tables import (
    LAST_SEQ,
    RunRow,
    get_run,
    last_seq,
    read_events,
    select_runs,
)

CACHED_CONVERSATIONS, CACHED_BYTES = 256, 128 * 2**20
# About what providers charge for an image, at four bytes to the token.
_ATTACHMENT_SIZE = 6000


def size_of(piece: Piece) -> int:
    calls = sum(len(call.name) + len(dumps(call.arguments)) for call in piece.calls)
    return len(piece.text.encode()) + calls + (_ATTACHMENT_SIZE if piece.data else 0)


class Window:
    """Its lists are appended to or replaced, never changed, so that prompts can share them."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.left_out: list[Piece] = []
        self.skills = frozenset[str]()
        self.size = 0

    def copy(self) -> "Window":
        other = copy.copy(self)
        other.pieces, other.left_out = self.pieces.copy(), self.left_out.copy()
        return other

    def extend(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if piece.left_out:
                self.left_out.append(piece)
            elif piece.kind == "summary":
                self._compact(piece)
            else:
                self.pieces.append(piece)
                self.size += size_of(piece)
                if piece.origin.skill:
                    self.skills |= {piece.origin.skill}

    def _compact(self, summary: Piece) -> None:
        sources = set(summary.origin.sources)
        self.left_out += [replace(p, left_out="compacted") for p in self.pieces if p.id in sources]
        self.pieces = [summary, *(piece for piece in self.pieces if piece.id not in sources)]
        self.size = sum(map(size_of, self.pieces))


@dataclass
class ConversationHistory:
    """The runs of a conversation that are numbered below `before`."""

    window: Window = field(default_factory=Window)
    before: int = 0
    before_id: str = ""
    runs: int = 0
    erased: int = 0
    weight: int = 0
    # How far each run that had not ended was read.
    unfinished: dict[str, int] = field(default_factory=dict)

    def mark(self) -> dict[str, Any]:
        """All that a reader needs to see the same history again."""
        mark = {"before": self.before_id, "runs": self.runs}
        return mark | {"unfinished": self.unfinished} if self.unfinished else mark

    def read_up_to(self, tx: Transaction, run: RunRow, then: dict[str, int] | None = None) -> None:
        query = "WHERE conversation = ? AND number >= ? AND number < ? ORDER BY number"
        for earlier in select_runs(tx, query, [run.conversation, self.before, run.number]):
            self.erased += earlier.erased is not None
            if earlier.erased or earlier.kind != "agent":
                continue
            until = (then or {}).get(earlier.id, LAST_SEQ)
            recorded = read_events(tx, earlier.number, until=until)
            if not earlier.ending:
                self.unfinished[earlier.id] = recorded[-1].seq
            transcript, turns = replayed(earlier.id, recorded, f"{earlier.id}/")
            deque(turns, 0)
            self.window.extend(transcript.pieces)
            self.weight += sum(len(piece.text) + len(piece.data) for piece in transcript.pieces)
            self.runs += 1
        self.before, self.before_id = run.number, run.id

    def still_holds(self, tx: Transaction, run: RunRow) -> bool:
        if self.before > run.number or self.erased != erased_in(tx, run, self.before):
            return False
        return all(last_seq(tx, get_run(tx, id).number) == at for id, at in self.unfinished.items())


def recorded_history(tx: Transaction, mark: dict[str, Any]) -> Window:
    history = ConversationHistory()
    history.read_up_to(tx, get_run(tx, mark["before"]), mark.get("unfinished"))
    if history.runs != mark["runs"]:
        raise RunExpired("The model saw an earlier run of this conversation, which is now erased.")
    return history.window


_caches: WeakKeyDictionary[Database, dict[str | None, ConversationHistory]] = WeakKeyDictionary()


def current_history(tx: Transaction, database: Database, run_id: str) -> ConversationHistory:
    """What came before a run. Only the runs that are new since the last look are read."""
    if (run := get_run(tx, run_id)).conversation is None:
        return ConversationHistory()
    cache = _caches.setdefault(database, {})
    history = cache.pop(run.conversation, None)
    if history is None or not history.still_holds(tx, run):
        history = ConversationHistory()
    history.read_up_to(tx, run)
    taken = replace(history, window=history.window.copy(), unfinished=dict(history.unfinished))
    cache[run.conversation] = history
    weight = 0
    for place, (conversation, kept) in enumerate(reversed(list(cache.items()))):
        weight += kept.weight
        if place >= CACHED_CONVERSATIONS or (place and weight > CACHED_BYTES):
            cache.pop(conversation, None)
    return taken
