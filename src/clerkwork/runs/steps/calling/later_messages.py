"""In a chat, no call with an effect begins while the person has said something that is unread."""

import asyncio

from clerkwork.errors import Superseded
from clerkwork.journal.queries import conversations
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.calling.calls import CallStep
from clerkwork.runs.steps.decisions import Attempt

WITHDRAWN = "The person withdrew it in a later message."
# How long a call waits for a later message's turn that is under way, and how often it looks.
_LONGEST_WAIT, _PAUSE = 120.0, 0.02
# How long a workflow sleeps, so that a message that is queued behind it gets its turn.
_SLEEP = 0.5


class WaitsForMessages(Step):
    """A model's own call. It is dropped if a message is unread, since the model can make it again."""

    _may_begin = False

    def must_wait(self) -> bool:
        """If so, the step is advanced again once it may begin, or fails."""
        may_begin, self._may_begin = self._may_begin, False
        if may_begin or self.log.has_begun or not self.run.history.started.is_in_chat:
            return False
        self.run.launch(self, self._look)
        return True

    async def _look(self) -> None:
        run, step = self.run, ".".join(self.id.split(".")[:2])
        give_up = run.now() + _LONGEST_WAIT
        while (later := await run.read(conversations.later_messages, run.row, step)).under_way:
            if run.now() > give_up:
                break
            await asyncio.sleep(_PAUSE)
        if later.withdrawn:
            raise Superseded(WITHDRAWN)
        if later.unseen:
            self.on_unread_message()
        else:
            self._may_begin = True

    def on_unread_message(self) -> None:
        raise Superseded(
            "The person sent another message first. Make it again if they still want it."
        )


class CallInChat(WaitsForMessages, CallStep):
    def attempt(self, attempt: Attempt) -> None:
        if self._function.idempotent or not self.must_wait():
            super().attempt(attempt)


class WorkflowsCallInChat(CallInChat):
    """A workflow may be half done, so its call only waits until the message has had its turn."""

    _resumes = 0.0

    def must_wait(self) -> bool:
        if self.run.history.stopping:
            return False
        return not self.run.wait_until(self, self._resumes) or super().must_wait()

    def on_unread_message(self) -> None:
        self._resumes = self.run.now() + _SLEEP
