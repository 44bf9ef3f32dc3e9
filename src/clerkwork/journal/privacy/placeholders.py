"""The placeholders that `redact` has written. A model may meet one again in any run, on any worker."""

from collections.abc import Callable
from functools import partial

from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.queries import settings
from clerkwork.secrets.placeholders import placeholders_in
from clerkwork.secrets.wrap import MASK

_PREFIX = "placeholder:"
MOST_PLACEHOLDERS = 1000
_MOST_MESSAGES = 1000


class Redactor:
    """A Clerk's `redact`. A new placeholder is committed no later than the text that holds it."""

    def __init__(self, redact: Callable[[str], str], database: Database) -> None:
        self._redact = redact
        self._database = database
        self._noted: set[str] = set()
        # The latest messages that it changed, as they were typed. They are never stored.
        self.messages: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        redacted = self._redact(text)
        if redacted != text and isinstance(redacted, str) and len(self._noted) < MOST_PLACEHOLDERS:
            for placeholder in placeholders_in(redacted, text) - self._noted - {MASK}:
                self._noted.add(placeholder)
                self._database.submit(_add_all, placeholder, partial(self._written, placeholder))
        return redacted

    def _written(self, placeholder: str, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self._noted.discard(placeholder)

    def hold_message(self, seed: str, message: str) -> None:
        """Two starts may share an id, but only the one that makes the run gives it its seed."""
        self.messages[seed] = message
        if len(self.messages) > _MOST_MESSAGES:
            del self.messages[next(iter(self.messages))]


def _add_all(tx: Transaction, placeholders: list[str]) -> list[str]:
    if len(known(tx)) < MOST_PLACEHOLDERS:
        for placeholder in sorted(filter(str.isprintable, placeholders)):
            settings.put_once(tx, _PREFIX + placeholder, placeholder)
    return placeholders


def known(tx: Transaction) -> frozenset[str]:
    rows = tx.rows("SELECT value FROM settings WHERE key LIKE ?", [f"{_PREFIX}%"])
    return frozenset(value for (value,) in rows)
