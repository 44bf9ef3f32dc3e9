"""Model calls as the journal holds them. Each piece is stored with the first call that saw it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from clerkwork.agents.model import Reply
from clerkwork.agents.pieces import Call, Origin, Piece, Prompt, Tool
from clerkwork.errors import RunExpired
from clerkwork.journal import events
from clerkwork.journal.database import Transaction
from clerkwork.journal.tables import get_run, read_events

MODEL_STEP = "model"


@dataclass(frozen=True)
class ModelCall:
    """One recorded call: exactly what the model saw, what it said, and what it was not shown."""

    run: str
    step: str
    model: str
    prompt: Prompt
    reply: Reply
    # Pieces that were cut, compacted or not selected.
    omitted: Sequence[Piece] = ()


def stored_piece(piece: Piece) -> dict[str, Any]:
    origin = {key: value for key, value in asdict(piece.origin).items() if value}
    return {"id": piece.id, "kind": piece.kind, "text": piece.text, "origin": origin}


def stored_reply(reply: Reply) -> dict[str, Any]:
    return asdict(reply) | {"calls": [asdict(call) for call in reply.calls]}


def loaded_reply(data: dict[str, Any]) -> Reply:
    return replace(Reply(**data), calls=tuple(Call(**call) for call in data["calls"]))


def reply_piece(run: str, step: str, reply: Reply) -> Piece:
    return Piece(f"reply:{step}", "reply", reply.text, Origin(run=run, step=step), reply.calls)


def model_calls(tx: Transaction, run_id: str) -> list[ModelCall]:
    """A run's model calls, in order, from the journal alone."""
    run = get_run(tx, run_id)
    if run.erased:
        raise RunExpired(f"The data of run {run_id} has been erased.")
    calls: list[ModelCall] = []
    pieces: list[Piece] = []
    tools: list[Tool] = []
    for event in read_events(tx, run.number):
        if event.type == events.STEP_COMPLETED and event.data.get("kind") == MODEL_STEP:
            step, data = event.data["step"], event.data["result"]
            pieces += [Piece(**(p | {"origin": Origin(**p["origin"])})) for p in data["pieces"]]
            tools = [Tool(**tool) for tool in data["tools"]] if "tools" in data else tools
            reply = loaded_reply(data["reply"])
            calls.append(
                ModelCall(run_id, step, data["model"], Prompt(tuple(pieces), tools), reply)
            )
            pieces.append(reply_piece(run_id, step, reply))
    return calls
