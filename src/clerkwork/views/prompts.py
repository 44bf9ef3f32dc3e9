"""What a model saw at one step, as JSON."""

from dataclasses import asdict
from typing import Any

from clerkwork.agents.prompt.model_calls import RecordedModelCall, model_calls
from clerkwork.agents.prompt.pieces import Piece
from clerkwork.errors import NotFound
from clerkwork.journal.database import Transaction


def chosen_call(tx: Transaction, run_id: str, step: str) -> RecordedModelCall:
    calls = model_calls(tx, run_id)
    for call in reversed(calls):
        if step in (call.step, "last"):
            return call
    known = f"Its model calls are steps 1 to {calls[-1].step}." if calls else "It made none itself."
    raise NotFound(f"Run {run_id} has no model call at step {step!r}. {known}")


def piece_as_json(piece: Piece) -> dict[str, Any]:
    origin = {key: value for key, value in asdict(piece.origin).items() if value}
    calls = [asdict(call) for call in piece.calls]
    more = {"calls": calls, "media_type": piece.media_type, "left_out": piece.left_out}
    shown = {"id": piece.id, "kind": piece.kind, "text": piece.shown, "origin": origin}
    return shown | {key: value for key, value in more.items() if value}


def call_as_json(call: RecordedModelCall) -> dict[str, Any]:
    return {
        "run": call.run,
        "step": call.step,
        "model": call.model,
        "settings": call.prompt.settings,
        "tools": [asdict(tool) for tool in call.prompt.tools],
        "pieces": [piece_as_json(piece) for piece in call.prompt.pieces],
        "omitted": [piece_as_json(piece) for piece in call.omitted],
        "reply": asdict(call.reply),
    }
