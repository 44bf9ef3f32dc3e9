"""Pass a model's words to the readers of a stream as they arrive."""

import zlib
from contextlib import AbstractContextManager

from clerkwork.journal.database import Database

JOINED = "joined "


def text_checksum(text: str, before: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), before)


class Broadcast:
    """Passes the text of one attempt at a reply to readers as it arrives. It is never stored."""

    def __init__(self, database: Database, run_id: str, after: int) -> None:
        self._database = database
        self._run_id = run_id
        self._place = {"after": after, "offset": 0, "checksum": 0}
        self._said: list[str] = []

    def repeating(self) -> AbstractContextManager[None]:
        """In this block, a reader who joins part way is sent the text so far."""
        return self._database.listening(JOINED + self._run_id, self._repeat)

    def _repeat(self, _: object) -> None:
        so_far = {"after": self._place["after"], "so_far": "".join(self._said)}
        self._database.broadcast(self._run_id, so_far)

    def __call__(self, text: str) -> None:
        self._said.append(text)
        place = self._place
        self._database.broadcast(self._run_id, {**place, "text": text})
        place["offset"] += len(text)
        place["checksum"] = text_checksum(text, place["checksum"])
