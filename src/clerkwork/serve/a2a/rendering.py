"""A run as a task. It shows what the run's customer may see, and never an error's text."""

from typing import Any

from a2a import types
from a2a.types import TaskState
from google.protobuf.timestamp_pb2 import Timestamp

from clerkwork.forms.question import Question
from clerkwork.journal.encoding import dumps
from clerkwork.journal.queries.state import RunState
from clerkwork.remote.a2a.values import QUESTION_KEY, is_exact, to_value
from clerkwork.views.conversation import ChatMessage, breakdown_in_words
from clerkwork.views.dialogue import Breakdown

ARTIFACT = "reply"
_ENDINGS = {
    "completed": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
_OF_A_QUESTION = ("id", "kind", "path", "schema", "choices", "arguments", "deadline")


def timestamp(at: float) -> Timestamp:
    stamp = Timestamp()
    stamp.FromMilliseconds(int(at * 1000))
    return stamp


def task_state(state: RunState, question: Question | None) -> TaskState:
    if question is None:
        return _ENDINGS.get(state.status, TaskState.TASK_STATE_WORKING)
    if question.secret:
        return TaskState.TASK_STATE_AUTH_REQUIRED
    return TaskState.TASK_STATE_INPUT_REQUIRED


def status(
    state: RunState, question: Question | None, got_to: Breakdown | None, page: str
) -> types.TaskStatus:
    """`page` is where a person who signs in can answer."""
    message = None
    if question and question.secret:
        text = f"This needs a secret, which is never sent in a message. Give it at {page}"
        message = said(state, question.id, text)
    elif question:
        message = said(state, question.id, question.text)
        described = {
            key: value for key, value in question.to_json().items() if key in _OF_A_QUESTION
        }
        message.parts.append(part(described))
        message.metadata[QUESTION_KEY] = question.id
    elif remark := _remark(state, got_to):
        message = said(state, f"{state.id}-{state.status}", remark)
    return types.TaskStatus(
        state=task_state(state, question), message=message, timestamp=timestamp(state.updated)
    )


def _remark(state: RunState, got_to: Breakdown | None) -> str:
    if got_to:
        return breakdown_in_words(state.status, got_to)
    if state.expired and state.result is None:
        return "This task has ended, and its data has been erased."
    return "This waits for a member of staff." if state.status == "waiting" else ""


def said(state: RunState, id: str, text: str, *, by_caller: bool = False) -> types.Message:
    return types.Message(
        message_id=id,
        task_id=state.id,
        context_id=state.conversation,
        role=types.Role.ROLE_USER if by_caller else types.Role.ROLE_AGENT,
        parts=[types.Part(text=text)],
    )


def part(value: Any) -> types.Part:
    if isinstance(value, str):
        return types.Part(text=value)
    if is_exact(value):
        return types.Part(data=to_value(value), media_type="application/json")
    return types.Part(text=dumps(value), media_type="application/json")


def artifact(value: Any) -> types.Artifact:
    return types.Artifact(artifact_id=ARTIFACT, name=ARTIFACT, parts=[part(value)])


def task(state: RunState, now: types.TaskStatus, messages: list[ChatMessage]) -> types.Task:
    return types.Task(
        id=state.id,
        context_id=state.conversation,
        status=now,
        artifacts=[] if state.result in (None, "") else [artifact(state.result)],
        history=[said(state, m.id, m.text, by_caller=m.role == "person") for m in messages],
    )
