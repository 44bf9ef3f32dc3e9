"""Model calls, read back from the journal alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from clerkwork.agents.models.protocol import Reply
from clerkwork.agents.prompt.compaction import summary_prompt
from clerkwork.agents.prompt.history import Window, recorded_history
from clerkwork.agents.prompt.pieces import Piece, Pieces, Prompt
from clerkwork.agents.prompt.prompt_store import PrefixReader, PromptPrefix
from clerkwork.agents.prompt.transcript import loaded_reply, replayed
from clerkwork.errors import RunExpired
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import Event, ModelAttemptFailed, ModelReplied
from clerkwork.journal.queries.tables import get_run, read_events


@dataclass(frozen=True)
class RecordedModelCall:
    """One recorded call: exactly what the model saw, what it said, and what it was not shown."""

    run: str
    step: str
    model: str
    prompt: Prompt
    reply: Reply
    # Pieces that were cut, compacted or not selected. Each says which, in `left_out`.
    omitted: Sequence[Piece] = ()
    # Set where a handoff gave the turn to another agent than the run's.
    agent: str | None = None


def model_calls(tx: Transaction, run_id: str, *, failed: bool = False) -> list[RecordedModelCall]:
    """A run's model calls, in order. Raises `RunExpired` if any of what they saw is erased.

    With `failed`, a last step that has had no reply is among them, with the prompt that it began with.
    """
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run_id} has been erased.")
    if run.kind != "agent":
        return []
    transcript, turns = replayed(run_id, recorded := read_events(tx, run.number))
    prefixes, prefix, window, taken = PrefixReader(tx), PromptPrefix(), Window(), 0
    calls = []
    for replied in chain(turns, _unanswered(recorded) if failed else ()):
        if replied.history:
            window, taken = recorded_history(tx, replied.history), 0
        if replied.prefix:
            prefix = prefixes.prefix(*replied.prefix)
        window.extend(transcript.pieces[taken:])
        taken = len(transcript.pieces)
        omitted: Sequence[Piece] = ()
        if sources := set(replied.sources or ()):
            pieces = [piece for piece in window.pieces if piece.id in sources]
            prompt = summary_prompt(pieces, run_id, prefix.settings)
        else:
            prompt = prefix.prompt(window.pieces)
            omitted = Pieces(prefix.omitted, window.left_out)
        reply = loaded_reply(replied.reply)
        calls.append(
            RecordedModelCall(
                run_id, replied.step, replied.model, prompt, reply, omitted, replied.agent
            )
        )
    return calls


def _unanswered(recorded: Sequence[Event]) -> list[ModelReplied]:
    attempts = (e for e in reversed(recorded) if isinstance(e, ModelReplied | ModelAttemptFailed))
    # Format 1 recorded neither a cause nor the prompt.
    if not isinstance(last := next(attempts, None), ModelAttemptFailed) or not last.cause:
        return []
    return [
        ModelReplied(step=last.step, model=last.model, prefix=last.prefix, history=last.history)
    ]
