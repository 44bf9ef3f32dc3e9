"""One attempt at a remote agent: send or resume a task, and follow it to a result or a question."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence
from typing import Any, NoReturn

from a2a import types
from a2a.types import TaskState
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES

from clerkwork.contracts.contract import Contract
from clerkwork.errors import Declined, OutcomeUnknown
from clerkwork.forms.question import RELAYED
from clerkwork.functions.calling import Answered, CallContext, InputNeeded
from clerkwork.journal.encoding import dumps
from clerkwork.remote.a2a.connection import AgentConnection
from clerkwork.remote.a2a.values import QUESTION_KEY, from_value
from clerkwork.remote.content import file_result
from clerkwork.remote.errors import RemoteError
from clerkwork.remote.mcp.elicitation import CONSENT

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
LONGEST_QUESTION = 10_000
LONGEST_CANCEL = 5.0
_AT_REST = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES


async def try_to_cancel(connection: AgentConnection, task_id: str) -> None:
    """Our own run is cancelled whatever the agent says."""
    try:
        async with asyncio.timeout(LONGEST_CANCEL):
            await connection.cancel(task_id)
    except (RemoteError, OutcomeUnknown, TimeoutError):
        logging.getLogger("clerkwork").warning(
            "A remote agent did not cancel its task %.200r. Check what became of it.", task_id
        )


class AgentCall:
    """Each message's id derives from the call, so an agent that counts ids takes a repeat once."""

    def __init__(
        self, name: str, connection: AgentConnection, call: CallContext, timeout: float
    ) -> None:
        self._name = name
        self._connection = connection
        self._call = call
        self._timeout = timeout
        # The task as it was last seen.
        self._task = types.Task(id=call.answers[-1].state["task"] if call.answers else "")

    async def result(self, text: str) -> Any:
        answers = self._call.answers
        try:
            async with asyncio.timeout(self._timeout):
                reply = await (self._resume(answers[-1]) if answers else self._begin(text))
                if isinstance(reply, types.Message):
                    return _value(reply.parts)
                self._task = reply
                await self._follow()
                if self._task.status.state in INTERRUPTED_TASK_STATES:
                    await self._stop_if_called_off()
        except TimeoutError:
            raise self._in_doubt(
                f"The agent did not finish in {self._timeout:g} seconds."
            ) from None
        return self._outcome()

    async def _begin(self, text: str) -> types.Task | types.Message:
        """A retry takes up the task of an earlier attempt, if the agent had named one."""
        stored = self._call.remote_task
        if stored and (id := await stored.id()):
            return types.Task(id=id)
        # Without waiting, so that the task's id is known even if the agent takes long.
        reply = await self._send(text, wait=False)
        if stored and isinstance(reply, types.Task):
            await stored.keep(reply.id)
        return reply

    async def _stop_if_called_off(self) -> None:
        if (stored := self._call.remote_task) and await stored.is_called_off():
            await try_to_cancel(self._connection, self._task.id)
            raise self._in_doubt("The run was cancelled, and the agent was asked to stop.")

    async def _send(self, text: str, *, wait: bool) -> types.Task | types.Message:
        message = types.Message(
            message_id=f"{self._call.idempotency_key}-{len(self._call.answers)}",
            role=types.Role.ROLE_USER,
            task_id=self._task.id,
            context_id=self._task.context_id,
            parts=[types.Part(text=text)],
        )
        if QUESTION_KEY in (asked := self._task.status.message.metadata):
            message.metadata[QUESTION_KEY] = asked[QUESTION_KEY]
        return await self._connection.send(message, wait=wait)

    async def _resume(self, answered: Answered) -> types.Task | types.Message:
        """The answer is sent only while the task still asks what the person was shown."""
        await self._follow()
        if _question_of(self._task) != answered.state["question"]:
            return self._task
        try:
            if answered.values is None:
                await self._connection.cancel(self._task.id)
                raise Declined(
                    f"The question of `{self._name}` was declined, and its task cancelled."
                )
            reply = answered.values["answer"]
            text = ("yes" if reply else "no") if isinstance(reply, bool) else reply
            # An agent that is not waited for may return its task with the question still in it.
            return await self._send(text, wait=True)
        except (RemoteError, OutcomeUnknown) as error:
            raise self._in_doubt(str(error)) from None

    async def _follow(self) -> None:
        """Reading a task changes nothing, so it is tried until the time is up."""
        pause = FIRST_PAUSE
        while self._task.status.state not in _AT_REST:
            await self._stop_if_called_off()
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)
            try:
                self._task = await self._connection.get(self._task.id)
            except OutcomeUnknown:
                continue
            except RemoteError as error:
                if not error.retryable:
                    raise self._in_doubt(str(error)) from None
                pause = max(pause, error.retry_after)

    def _in_doubt(self, why: str) -> OutcomeUnknown:
        said = _text(self._task.status.message.parts)
        task = f" Its task is {self._task.id:.200}." if self._task.id else ""
        return OutcomeUnknown(why + task + (f" It last said: {said:.500}" if said else ""))

    def _outcome(self) -> Any:
        task = self._task
        match task.status.state:
            case TaskState.TASK_STATE_COMPLETED:
                made = [part for artifact in task.artifacts for part in _joined(artifact.parts)]
                spoken = [m for m in task.history if m.role == types.Role.ROLE_AGENT][-1:]
                return _value(
                    made or task.status.message.parts or (spoken[0].parts if spoken else [])
                )
            case TaskState.TASK_STATE_INPUT_REQUIRED:
                self._ask()
            case TaskState.TASK_STATE_AUTH_REQUIRED:
                # Someone may give it elsewhere, and the task then goes on.
                raise self._in_doubt("The agent waits for a credential.")
        ending = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
        said = _text(task.status.message.parts)
        raise RemoteError(f"The agent's task ended as {ending}. {said:.2000}".strip())

    def _ask(self) -> NoReturn:
        message = self._task.status.message
        data = [from_value(part.data) for part in message.parts if part.HasField("data")]
        text = _text(message.parts) or "\n".join(map(dumps, data)) or "It needs more input."
        if len(text) > LONGEST_QUESTION:
            raise self._in_doubt(f"The agent's question has over {LONGEST_QUESTION:,} characters.")
        is_approval = QUESTION_KEY in message.metadata and any(
            isinstance(each, dict) and each.get("kind") == "approve" for each in data
        )
        field = (
            {"type": "boolean", "format": CONSENT}
            if is_approval
            else {"type": "string", "format": RELAYED}
        )
        schema = {
            "type": "object",
            "description": f"`{self._name}` asks: {text}",
            "properties": {"answer": field},
            "required": ["answer"],
        }
        state = {"task": self._task.id, "question": _question_of(self._task)}
        raise InputNeeded(Contract(self._name, schema), state=state)


def _question_of(task: types.Task) -> str | None:
    """What tells the open question from any other, even one in the same words."""
    status = task.status
    if status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
        return None
    identity = status.message.message_id or status.timestamp.ToJsonString()
    return hashlib.sha256(dumps([identity, _text(status.message.parts)]).encode()).hexdigest()


def _text(parts: Sequence[types.Part]) -> str:
    return "\n".join(part.text for part in parts if part.text)


def _joined(parts: Sequence[types.Part]) -> list[types.Part]:
    """The texts of one artifact are the chunks in which it was streamed."""
    text = "".join(part.text for part in parts)
    others = [part for part in parts if not part.HasField("text")]
    return [types.Part(text=text), *others] if text else others


def _value(parts: Sequence[types.Part]) -> Any:
    """Text or data as it is, both as an object, or `{"content": [...]}` when there are files."""
    text, files = _text(parts), [block for part in parts for block in _file_blocks(part)]
    found = [from_value(part.data) for part in parts if part.HasField("data")]
    data = found[0] if len(found) == 1 else found
    if files:
        blocks = [{"type": "text", "text": text}, *files] if text else files
        return {"content": blocks} | ({"structuredContent": data} if found else {})
    if not found:
        return text
    return {"text": text, "data": data} if text else data


def _file_blocks(part: types.Part) -> list[dict[str, Any]]:
    media_type = part.media_type or "application/octet-stream"
    if part.HasField("raw"):
        return list(file_result(part.raw, media_type, part.filename)["content"])
    link = {"type": "resource_link", "uri": part.url, "name": part.filename, "mimeType": media_type}
    return [link] if part.HasField("url") else []
