"""A conversation still recognises the secrets that it no longer holds, by digests that are sealed."""

from contextlib import suppress

from pydantic_core import to_json

from clerkwork.errors import SealError
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import unsealed
from clerkwork.journal.privacy import keys
from clerkwork.journal.privacy.sealing import sealed_with
from clerkwork.journal.queries import secret_events, settings
from clerkwork.journal.queries.tables import position
from clerkwork.secrets.matching import SecretTexts
from clerkwork.secrets.wrap import secrets_in

# How long digests outlive both the erasure and the conversation's last turn, in seconds.
DIGEST_LIFETIME = 30 * 24 * 3600


def keep_digests(tx: Transaction, number: int, sealed: dict[int, bytes]) -> None:
    """`sealed` is what the run's events are about to lose, by position."""
    scope = secret_events.scope_of(tx, number)
    if not scope.startswith(secret_events.CONVERSATION):
        # A tree is erased whole, so no run is left to need them.
        return
    seen: set[str] = set()
    for place, blob in sealed.items():
        # A missing key must not stand in the way of erasing.
        with suppress(SealError):
            new = set(secrets_in([secret for _, secret in unsealed(blob, tx.sealer)])) - seen
            seen |= new
            if texts := SecretTexts(new):
                digests = tx.sealer.seal(to_json(texts.digests()))
                secret_events.set_digests(tx, scope, place, digests)
    drop_expired(tx)


def remember(tx: Transaction, number: int, secrets: list[str]) -> None:
    """For secrets that were masked for good, as those in a reason are."""
    digests = tx.sealer.seal(to_json(SecretTexts(secrets).digests()))
    keys.mark_used(tx, sealed_with(digests))
    # No event of a run has the number 0.
    secret_events.add(tx, [position(number, 0)], digests=digests)


def drop_expired(tx: Transaction) -> None:
    if secret_events.drop_idle_digests(tx, tx.now - DIGEST_LIFETIME):
        settings.flag(tx, settings.PURGE_PENDING)


def drop_for(tx: Transaction, column: str, value: str) -> None:
    """For a whole conversation or principal that is forgotten."""
    if secret_events.drop_digests(tx, column, value):
        settings.flag(tx, settings.PURGE_PENDING)
