"""The replays of a trace, which has no journal to keep them in."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.text_files import read_text

_HEADING = '{"clerkwork":"replays"}'


class ReplayFile:
    """JSON Lines, only ever appended to. With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._replies: dict[str, dict[str, Any]] = {}
        lines = read_text(path).split("\n") if path and path.exists() else [""]
        if lines == [""]:
            self._append(_HEADING)
        elif lines[0] != _HEADING:
            raise UsageError(f"{path} is not a file of replays. Name a new file for the cache.")
        for line in lines[1:]:
            # A process that was killed may have left half a line.
            with suppress(ValueError, TypeError):
                self._replies |= json.loads(line)

    async def get(self, run: str, key: str) -> dict[str, Any] | None:
        return self._replies.get(key)

    async def put(self, run: str, key: str, reply: dict[str, Any]) -> None:
        self._append("\n" + json.dumps({key: reply}))

    def _append(self, text: str) -> None:
        try:
            if self._path:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(text)
        except OSError as error:
            raise UsageError(f"{self._path} cannot be written: {error.strerror}.") from None
