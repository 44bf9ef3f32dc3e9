"""A reader's place in a conversation, several of whose turns may be unfinished at once."""

import re
from dataclasses import dataclass, field

from clerkwork.errors import UsageError

_CURSOR = re.compile(r"\d{1,15}(~\d{1,15}:[\w.-]+)*", re.ASCII)


@dataclass(slots=True)
class ConversationCursor:
    # The number of the newest run that the reader knows of.
    newest: int = 0
    # For each of those whose end it has not seen, by number: the cursor of that run's stream.
    turns: dict[int, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | None) -> "ConversationCursor":
        if not _CURSOR.fullmatch(text := text or "0"):
            raise UsageError(
                f"{text!r:.80} is not a cursor. Pass the `cursor` of a conversation, or of one of "
                "its events."
            )
        newest, *turns = text.split("~")
        pairs = (turn.split(":") for turn in turns)
        return cls(int(newest), {int(number): cursor for number, cursor in pairs})

    def __str__(self) -> str:
        return str(self.newest) + "".join([f"~{n}:{cursor}" for n, cursor in self.turns.items()])
