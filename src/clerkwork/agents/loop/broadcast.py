"""Pass a model's words to the readers of a stream as they arrive."""

import asyncio
import zlib
from typing import TYPE_CHECKING

from clerkwork.journal.database import Database
from clerkwork.journal.events import ProgressReported
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.progress import publish

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent

JOINED = "joined "
# Readers are told that a model is slow once it has said nothing for this many seconds.
SLOW_AFTER = 10.0
# A sub-agent's words are recorded, so they go in batches, this many seconds apart.
WORDS_EVERY = 0.2


def text_checksum(text: str, before: int = 0) -> int:
    return zlib.crc32(text.encode("utf-8", "replace"), before)


class Broadcast:
    """Passes the text of one attempt at a reply to readers as it arrives. It is never stored.

    Inside its `with` block, a reader who joins part way is sent the text so far.
    """

    def __init__(self, database: Database, run_id: str, after: int) -> None:
        self._database = database
        self._run_id = run_id
        self._after = after
        self._offset = self._checksum = 0
        self._said: list[str] = []
        # How many fragments there were at the last look, and when readers were told of a silence.
        self._counted, self._slow_at = 0, -1
        self._joining = database.listening(JOINED + run_id, self._repeat)

    def __enter__(self) -> "Broadcast":
        self._joining.__enter__()
        self._timer = self._database.loop.call_later(SLOW_AFTER, self._look)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._joining.__exit__(None, None, None)

    def __call__(self, text: str) -> None:
        self._said.append(text)
        offset, checksum = self._offset, self._checksum
        fragment = {"after": self._after, "offset": offset, "checksum": checksum, "text": text}
        self._database.broadcast(self._run_id, fragment)
        self._offset, self._checksum = offset + len(text), text_checksum(text, checksum)

    def _repeat(self, _: object) -> None:
        self._send(so_far="".join(self._said))
        if self._slow_at == len(self._said):
            self._send(slow=True)

    def _look(self) -> None:
        if self._counted == len(self._said) != self._slow_at:
            self._slow_at = self._counted
            self._send(slow=True)
        self._counted = len(self._said)
        self._timer = self._database.loop.call_later(SLOW_AFTER, self._look)

    def _send(self, **news: object) -> None:
        self._database.broadcast(self._run_id, {"after": self._after, **news})


class SubAgentBroadcast(Broadcast):
    """Also passes the words of a sub-agent with `stream=True` to those who follow the top run."""

    def __init__(self, step: Step, agent: str) -> None:
        super().__init__(step.run.database, step.run.id, step.run.last_seq)
        self._step = step
        self._agent = agent
        # How much of the text has been passed on.
        self._passed = 0
        self._pause: asyncio.TimerHandle | None = None

    def __call__(self, text: str) -> None:
        super().__call__(text)
        if self._pause is None:
            self._pass_on()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._pause:
            self._pause.cancel()

    def finish(self, whole: str) -> None:
        """Pass on the rest: what was held back, or all of it from a model that does not stream."""
        said = "".join(self._said)
        self._passed = self._passed if whole.startswith(said) else 0
        self._said = [whole]
        self._pass_on()

    def _pass_on(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = None
        if text := "".join(self._said)[self._passed :]:
            publish(self._step, ProgressReported(name=self._agent, text=text, offset=self._passed))
            self._passed += len(text)
            self._pause = self._database.loop.call_later(WORDS_EVERY, self._pass_on)


def broadcast_for(step: Step, agent: "Agent") -> Broadcast:
    run = step.run
    if agent.stream and run.row.lineage:
        return SubAgentBroadcast(step, agent.name)
    return Broadcast(run.database, run.id, run.last_seq)
