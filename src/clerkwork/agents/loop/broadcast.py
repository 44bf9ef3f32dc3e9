"""Pass a model's words to the readers of a stream as they arrive."""

import zlib

from clerkwork.journal.database import Database

JOINED = "joined "
# Readers are told that a model is slow once it has said nothing for this many seconds.
SLOW_AFTER = 10.0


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
