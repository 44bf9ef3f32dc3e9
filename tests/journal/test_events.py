from dataclasses import replace

import pytest

from clerkwork.errors import JournalError
from clerkwork.forms.question import Question
from clerkwork.journal import events
from clerkwork.journal.encoding import StoredEvent, check_whole, decode, encode
from clerkwork.journal.privacy.sealing import Sealer
from clerkwork.secrets.wrap import Secret

FAILURE = events.Failure("OSError", "No route.")
CALL = events.StepIdentity("call", "pay", {"pin": Secret("4711")})
SAMPLES = [
    events.RunStarted(name="pay", kind="function", arguments={"sum": 1}, seed="s"),
    events.RunCompleted(result=None),
    events.RunCancelled(error=FAILURE),
    events.ValueNoted(key="now1", value=None),
    events.StepStarted(step="1", opens=CALL, until=5.0),
    events.CallStarted(step="1", opens=CALL),
    events.StepAttempted(step="1", attempt=2, values={"sum": 2}),
    events.AttemptFailed(step="1", error=FAILURE, retry_at=0),
    events.InputRequested(step="1", needs={"schema": {}, "state": None}),
    events.ModelAttemptFailed(step="1", error=FAILURE, model="m", retry_at=0),
    events.StepCompleted(step="1", result={"reply": 1}),
    events.CallExpanded(step="1", result={"sum": 1}),
    events.ModelReplied(step="1", reply={"text": "Hello"}, prefix=["tree:r", "k"]),
    events.StepFailed(step="1", opens=CALL, error=FAILURE),
    events.QuestionAsked(step="1", id="q", question=Question("missing", "How much?", ("sum",))),
    events.QuestionAnswered(step="1", id="q", reply=None),
    events.QuestionExpired(step="1", id="q"),
]


@pytest.mark.parametrize("event", SAMPLES, ids=lambda event: type(event).__name__)
def test_an_event_comes_back_as_it_was_stored(event, tmp_path):
    sealer = Sealer(tmp_path / "key")
    stored = encode(event, 7.0, sealer)
    assert "4711" not in stored.data
    check_whole(decoded := decode(3, stored, sealer))
    assert decoded == replace(event, seq=3, at=7.0)


@pytest.mark.parametrize(
    ("type", "data"),
    [
        ("step.failed", "[]"),
        ("step.failed", '{"error": 1}'),
        ("no.such", "{}"),
        ("run.failed", "{"),
    ],
)
def test_a_damaged_event_is_named(type, data):
    with pytest.raises(JournalError, match="Event 3 "):
        decode(3, StoredEvent(type, 0, data))
