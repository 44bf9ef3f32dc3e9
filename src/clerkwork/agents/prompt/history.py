"""What a run's model is shown of its conversation: the earlier runs, less what was compacted."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from clerkwork.agents.programs.rounds import calls_of
from clerkwork.agents.prompt.loaded import Loaded
from clerkwork.agents.prompt.omissions import stand_in
from clerkwork.agents.prompt.pending import WaitingCall, pending_text, waiting_under
from clerkwork.agents.prompt.pieces import Origin, Piece, size_of
from clerkwork.agents.prompt.transcript import calls_made, replayed
from clerkwork.errors import RunExpired
from clerkwork.forms.reading.evidence import Item
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Event, ReadingMade, RunCancelled, RunFailed, RunStarted
from clerkwork.journal.queries import conversations, holders
from clerkwork.journal.queries.conversations import erased_in
from clerkwork.journal.queries.tables import (
    LAST_SEQ,
    RunRow,
    get_run,
    last_seq,
    read_events,
)
from clerkwork.journal.step_record import step_records

CACHED_CONVERSATIONS, CACHED_BYTES = 256, 128 * 2**20
# Recorded prompts are rebuilt with these words, so they are part of the stored format.
_CANCELLED = "That message was cancelled. Do no more for it, unless the person asks again."
_FAILED = (
    "That turn failed before you could reply. If the person repeats the message, it is the same "
    "request: do not make again any call above that succeeded."
)


class Window:
    """Its lists are appended to or replaced, never changed, so that prompts can share them."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.left_out: list[Piece] = []
        self.size = 0

    def copy(self) -> "Window":
        other = copy.copy(self)
        other.pieces, other.left_out = self.pieces.copy(), self.left_out.copy()
        return other

    def extend(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if piece.left_out == "rejected":
                self._replace(piece)
            elif piece.left_out:
                self.left_out.append(piece)
            elif piece.kind == "summary":
                self._compact(piece)
            else:
                self.pieces.append(piece)
                self.size += size_of(piece)

    def _replace(self, omission: Piece) -> None:
        ids, cause = omission.origin.sources, omission.text
        self.pieces = self.pieces.copy()
        for at, piece in enumerate(self.pieces):
            if piece.id in ids:
                self.left_out.append(replace(piece, left_out="rejected"))
                self.pieces[at] = stand_in(piece, cause)
                self.size += size_of(self.pieces[at]) - size_of(piece)

    def _compact(self, summary: Piece) -> None:
        sources = set(summary.origin.sources)
        self.left_out += [replace(p, left_out="compacted") for p in self.pieces if p.id in sources]
        self.pieces = [summary, *(piece for piece in self.pieces if piece.id not in sources)]
        self.size = sum(map(size_of, self.pieces))


class LastPrefix(NamedTuple):
    """Where the prefix of a conversation's latest prompt is stored, and whose it was."""

    run: str
    agent: str
    principal: dict[str, Any] | None
    place: list[str]


@dataclass
class ConversationHistory:
    """The runs of a conversation that are numbered below `before`."""

    window: Window = field(default_factory=Window)
    before: int = 0
    before_id: str = ""
    runs: int = 0
    erased: int = 0
    weight: int = 0
    # How far each run that had not ended was read, and each child that it waited for.
    unfinished: dict[str, int] = field(default_factory=dict)
    pending: list[WaitingCall] = field(default_factory=list)
    evidence: list[Item] = field(default_factory=list)
    # A reader's latest guess.
    language: str | None = None
    # Whether it has a note on a message that was cancelled or failed. Format 1 made none.
    notes_endings: bool = False
    last_prefix: LastPrefix | None = None
    # For a sub-agent: its runs that were under way beside this one, and so are no earlier turns.
    beside: list[str] = field(default_factory=list)
    is_with_staff: bool = False
    loaded: Loaded = field(default_factory=Loaded)

    def mark(self) -> dict[str, Any]:
        """All that a reader needs to see the same history again."""
        mark = {"before": self.before_id, "runs": self.runs}
        # With this a replay knows what may be called, before it has read the conversation.
        mark |= self.loaded.to_data()
        mark |= {"endings": True} if self.notes_endings else {}
        mark |= {"beside": self.beside} if self.beside else {}
        return mark | {"unfinished": self.unfinished, "detailed": True} if self.unfinished else mark

    def read_up_to(self, tx: Transaction, run: RunRow, mark: dict[str, Any] | None = None) -> None:
        self.unfinished |= mark.get("unfinished", {}) if mark else {}
        turns_before = conversations.earlier_turns(tx, run, self.before)
        self.beside = mark.get("beside", []) if mark else _beside(tx, run, turns_before)
        for earlier in turns_before:
            if (
                earlier.erased
                or earlier.id in self.beside
                or conversations.was_retried(tx, earlier)
            ):
                continue
            recorded = read_events(
                tx, earlier.number, until=self.unfinished.get(earlier.id, LAST_SEQ)
            )
            transcript, turns = replayed(earlier.id, recorded, f"{earlier.id}/")
            places = [replied.prefix for replied in turns if replied.prefix]
            self._note_prefix(earlier, recorded[0], places)
            pieces = transcript.pieces
            if not earlier.ending and not mark:
                self.unfinished[earlier.id] = recorded[-1].seq
            if earlier.id in self.unfinished and (not mark or mark.get("detailed")):
                pieces = self._with_pending_calls(tx, earlier.id, recorded, pieces)
            may_note = (
                pieces and earlier.status != "completed" and (not mark or mark.get("endings"))
            )
            if may_note and (note := _ending_note(earlier.id, recorded, pieces)):
                pieces, self.notes_endings = [*pieces, note], True
            self.window.extend(pieces)
            self.evidence += transcript.evidence
            self.loaded = self.loaded.with_all(transcript.loads)
            guesses = (e.language for e in recorded if isinstance(e, ReadingMade) and e.language)
            self.language = [self.language, *guesses][-1]
            self.weight += sum(len(piece.text) + len(piece.data) for piece in pieces)
            self.runs += 1
        self.before, self.before_id = run.number, run.id
        self.erased = _erased_before(tx, run, run.number)

    def _note_prefix(self, run: RunRow, started: Event, places: list[list[str]]) -> None:
        # A provider may have refused a failed turn for its context, so none of that goes on.
        if run.status == "failed" or run.transient:
            self.last_prefix = None
        elif places and isinstance(started, RunStarted):
            self.last_prefix = LastPrefix(run.id, run.name, started.principal, places[-1])

    def _with_pending_calls(
        self, tx: Transaction, run_id: str, recorded: list[Event], pieces: list[Piece]
    ) -> list[Piece]:
        """Each call that has not ended says what it waits for, and what it has so far."""
        logs, described = step_records(recorded), []
        for piece in pieces:
            step = piece.origin.step or ""
            if piece.kind == "result" and not (step in logs and logs[step].outcome):
                steps = [log for id, log in logs.items() if f"{id}.".startswith(f"{step}.")]
                waiting = list(waiting_under(tx, run_id, steps, self.unfinished))
                origin = piece.origin
                call = WaitingCall(run_id, step, origin.function or "", origin.call or "", waiting)
                self.pending.append(call)
                piece = replace(piece, text=pending_text(call) + calls_made(calls_of(step, logs)))
            described.append(piece)
        return described

    def still_holds(self, tx: Transaction, run: RunRow) -> bool:
        if self.beside or self.before > run.number:
            return False
        if self.erased != _erased_before(tx, run, self.before):
            return False
        return all(last_seq(tx, get_run(tx, id).number) == at for id, at in self.unfinished.items())


def _beside(tx: Transaction, run: RunRow, turns: list[RunRow]) -> list[str]:
    """Calls of a sub-agent that run side by side know nothing of each other."""
    if not conversations.agents_above(tx, run):
        return []
    return [each.id for each in turns if not each.ending or each.updated > run.created]


def _ending_note(run_id: str, recorded: list[Event], pieces: list[Piece]) -> Piece | None:
    origin = Origin(run=run_id)
    if any(isinstance(event, RunCancelled) for event in recorded):
        return Piece(f"{run_id}/cancelled", "note", _CANCELLED, origin)
    if pieces[-1].kind == "result" and any(isinstance(event, RunFailed) for event in recorded):
        return Piece(f"{run_id}/failed", "note", _FAILED, origin)
    return None


def _erased_before(tx: Transaction, run: RunRow, number: int) -> int:
    return erased_in(tx, get_run(tx, run.root) if run.lineage else run, number)


def recorded_history(tx: Transaction, mark: dict[str, Any]) -> Window:
    history = ConversationHistory()
    history.read_up_to(tx, get_run(tx, mark["before"]), mark)
    if history.runs != mark["runs"]:
        raise RunExpired("The model saw an earlier run of this conversation, which is now erased.")
    return history.window


_caches: WeakKeyDictionary[Database, dict[str, ConversationHistory]] = WeakKeyDictionary()


def current_history(tx: Transaction, database: Database, run_id: str) -> ConversationHistory:
    """What came before a run. Only the runs that are new since the last look are read."""
    run = get_run(tx, run_id)
    conversation, callers = (
        conversations.conversation_of(tx, run),
        conversations.agents_above(tx, run),
    )
    if conversation is None or callers is None:
        return ConversationHistory()
    key = " ".join([conversation, *callers, run.name]) if run.lineage else conversation
    cache = _caches.setdefault(database, {})
    history = cache.pop(key, None)
    if history is None or not history.still_holds(tx, run):
        history = ConversationHistory()
    history.read_up_to(tx, run)
    taken = replace(history, window=history.window.copy(), unfinished=dict(history.unfinished))
    taken.pending, taken.evidence = history.pending.copy(), history.evidence.copy()
    taken.is_with_staff = not run.lineage and holders.handoff_of(tx, conversation) is not None
    cache[key] = history
    weight = 0
    for place, (key, kept) in enumerate(reversed(list(cache.items()))):
        weight += kept.weight
        if place >= CACHED_CONVERSATIONS or (place and weight > CACHED_BYTES):
            cache.pop(key, None)
    return taken
