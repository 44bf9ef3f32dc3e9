"""The step that takes a message which `run.send` queued."""

import logging
from functools import partial
from typing import Any

from clerkwork.contracts.python.codec import Codec
from clerkwork.errors import CallFailed, DeadlineExceeded
from clerkwork.journal.events import MessageReceived, MessageSkipped, StepCompleted, StepStarted
from clerkwork.journal.privacy.early_messages import as_sent, remove_stored, seal_stored
from clerkwork.paths import leaves
from clerkwork.runs.steps.base import Step
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.wrap import Secret, secrets_in

_REMOVED = (
    "It holds a secret and the journal has no key, so it was removed. "
    "Set CLERKWORK_KEY in every process, and send it again."
)


class ReceiveStep(Step):
    """Takes the oldest message on its topic that fits its type. Any other stays unread."""

    def __init__(self, topic: str, codec: Codec, until: float | None) -> None:
        super().__init__("receive", topic)
        self._codec = codec
        self._until = until
        # What the last message that fitted came to.
        self._loaded: Any = None

    def turn(self) -> float:
        message = self._next_message()
        return message.seq if message else 0

    def advance(self) -> None:
        if not self.log:
            self.record(StepStarted(until=self._until, in_clear=not self._codec.holds_secrets))
        if self._codec.holds_secrets:
            self._hide_those_in_clear()
        until, message = self.log.until, self._next_message()
        # A message that came in time wins, however late a worker reads it.
        if message and (until is None or message.at <= until):
            self.run.history.messages[self.name].remove(message)
            value, exact = self._value_of(message), None
            if message.exact or self._codec.traits.runs_code:
                exact = self._codec.pinned_input(self._loaded, value)
            self.end_with(StepCompleted(result=value, exact=exact, message=message.seq))
        elif until is not None and self.run.wait_until(self, until):
            self.fail(DeadlineExceeded(f"No message came on {self.name!r} before the timeout."))
        else:
            self.run.wait_for_mail(self, ("topic", self.name))

    def _hide_those_in_clear(self) -> None:
        """Without a key, a message that came early was stored as it was."""
        run, waiting = self.run, self.run.history.messages[self.name]
        for message in list(waiting):
            if any(type(leaf) is Secret for _, leaf in leaves(message.value)):
                continue
            if self._problem_with(message) or not any(secrets_in(self._value_of(message))):
                continue
            if not run.database.sealer.is_keyless:
                run.in_commit(partial(seal_stored, run_id=run.id, message=message))
                continue
            run.in_commit(partial(remove_stored, run_id=run.id, message=message))
            waiting.remove(message)
            self._report(message, _REMOVED)

    def _next_message(self) -> MessageReceived | None:
        history, wanted = self.run.history, self._codec.annotation
        for message in history.messages[self.name]:
            if history.skipped.get(message.seq, ()) == (wanted,):
                continue
            if not (problem := self._problem_with(message)):
                return message
            if message.seq not in history.skipped:
                self._report(message, self._redacted(problem, message))
            history.skipped[message.seq] = (wanted,)
        return None

    def _value_of(self, message: MessageReceived) -> Any:
        return self._codec.wrap_secrets(as_sent(message.value))

    def _problem_with(self, message: MessageReceived) -> str | None:
        try:
            self._loaded = self._codec.accept(self._value_of(message), message.exact)
        except CallFailed as error:
            return str(error).replace("result", "message")
        except Exception as error:
            return f"A validator raised `{type(error).__name__}`."
        return None

    def _redacted(self, problem: str, message: MessageReceived) -> str:
        (its_own := KnownSecrets()).learn(self._value_of(message))
        return self.run.secrets.redact_error(its_own.redact_error(problem))

    def _report(self, message: MessageReceived, problem: str) -> None:
        self.run.record(MessageSkipped(message=message.seq, problem=problem))
        logging.getLogger("clerkwork").warning(
            "Run %s left a message on %r unread. %s", self.run.id, self.name, problem
        )
