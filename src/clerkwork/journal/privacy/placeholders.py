"""The placeholders that `redact` has written. A model may meet one again in any run, on any worker."""

from collections.abc import Callable

from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.queries import settings
from clerkwork.secrets.placeholders import placeholders_in
from clerkwork.secrets.wrap import MASK

_PREFIX = "placeholder:"
MOST_PLACEHOLDERS = 1000


def noting(redact: Callable[[str], str], database: Database) -> Callable[[str], str]:
    """The same function. A new placeholder is committed no later than the text that holds it."""
    noted: set[str] = set()

    def note(placeholder: str) -> None:
        def done(outcome: object) -> None:
            if isinstance(outcome, Exception):
                noted.discard(placeholder)

        noted.add(placeholder)
        database.submit(_add_all, placeholder, done)

    def redact_and_note(text: str) -> str:
        redacted = redact(text)
        if redacted != text and isinstance(redacted, str) and len(noted) < MOST_PLACEHOLDERS:
            for placeholder in placeholders_in(redacted, text) - noted - {MASK}:
                note(placeholder)
        return redacted

    return redact_and_note


def _add_all(tx: Transaction, placeholders: list[str]) -> list[str]:
    if len(known(tx)) < MOST_PLACEHOLDERS:
        for placeholder in sorted(filter(str.isprintable, placeholders)):
            settings.put_once(tx, _PREFIX + placeholder, placeholder)
    return placeholders


def known(tx: Transaction) -> frozenset[str]:
    rows = tx.rows("SELECT value FROM settings WHERE key LIKE ?", [f"{_PREFIX}%"])
    return frozenset(value for (value,) in rows)
