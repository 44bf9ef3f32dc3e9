"""Prompts are derived from events, so these events must give these words in every later release."""

from clerkwork.agents.prompt.compaction import summary_prompt
from clerkwork.agents.prompt.prompt_store import digest
from clerkwork.agents.prompt.transcript import replayed
from clerkwork.journal.encoding import from_data

CALL = {"kind": "call", "name": "pay", "arguments": {"sum": 1}}
REPLY = {"calls": [{"name": "pay", "arguments": {"sum": 1}, "id": id} for id in "abcdef"]}
QUESTION = {"question": {"kind": "approve", "text": "", "path": [], "choices": [], "upcoming": []}}
STORED = [
    ("run.started", {"arguments": {"message": "Pay"}}),
    ("step.completed", {"step": "1", "kind": "model", "name": "", "reply": REPLY, "longest": 80}),
    (
        "step.completed",
        {"step": "1.1", **CALL, "result": [], "values": {"sum": 2, "pin": "********"}},
    ),
    ("step.completed", {"step": "1.2", **CALL, "result": "x" * 85}),
    (
        "step.failed",
        {"step": "1.3", **CALL, "error": {"type": "OSError", "message": "OSError: no"}},
    ),
    ("step.started", {"step": "1.4", **CALL}),
    ("question.declined", {"step": "1.4", "reason": "Later."}),
    ("step.failed", {"step": "1.4", "error": {"type": "Declined", "message": ""}}),
    ("step.started", {"step": "1.5", **CALL}),
    ("question.asked", {"step": "1.5", **QUESTION}),
    ("step.started", {"step": "1.6", **CALL, "attempt": 1}),
]


def pieces_of(stored):
    transcript, turns = replayed("r1", [from_data(type, data) for type, data in stored])
    list(turns)
    return [piece for piece in transcript.pieces if not piece.left_out]


def test_stored_events_give_the_same_pieces():
    assert [(piece.id, piece.text) for piece in pieces_of(STORED)[:-1]] == [
        ("message", "Pay"),
        ("reply:1", ""),
        ("result:1.1", '[]\nThe person was asked, and these values were used: {"sum":2}'),
        ("result:1.2", "x" * 80 + "\n[5 more characters were cut.]"),
        ("result:1.3", "The call did not succeed. OSError: no"),
        ("result:1.4", "The call was not made: the person declined, and said: Later."),
        (
            "result:1.5",
            "This call is still pending: it waits for an approval. Do not make it again.",
        ),
    ]
    assert [piece.text for piece in pieces_of([*STORED, ("run.cancelled", {})])[-2:]] == [
        "The call was not made: it was cancelled before it began.",
        "The call was cancelled part way. Whether it took effect is not known.",
    ]


def test_a_summary_is_asked_for_in_the_same_words():
    assert digest(summary_prompt(pieces_of(STORED), "r1", {}).text) == "7495e7c3c9768823"
