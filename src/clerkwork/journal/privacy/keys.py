"""Which keys a journal is sealed with, their rotation, and digests of erased data."""

import hashlib
import hmac
import json
import os
from typing import Any

from clerkwork.errors import SealError
from clerkwork.journal.checksums import resealed
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.privacy.sealing import KEY_VARIABLE, NOT_KEPT, key_id, sealed_with
from clerkwork.journal.queries import settings
from clerkwork.secrets.wrap import revealed

_USED = "key:"
_DIGEST_KEY = "digest-key"
_PAGE = 1000


def used_ids(tx: Transaction) -> set[bytes]:
    rows = tx.rows("SELECT value FROM settings WHERE key LIKE ?", [f"{_USED}%"])
    return {bytes.fromhex(value) for (value,) in rows}


def mark_used(tx: Transaction, used: bytes) -> None:
    """Remember a key's id, so that a process with another key refuses before it seals anything."""
    if used != NOT_KEPT:
        settings.put_once(tx, _USED + used.hex(), used.hex())


def agree(tx: Transaction) -> None:
    """Make this process's key the journal's, or refuse if the journal has another."""
    tx.lock(_USED)
    tx.sealer.expect(used_ids(tx))
    mark_used(tx, key_id(tx.sealer.keys[0]))


def digest(tx: Transaction, value: Any) -> str:
    """A keyed digest. Its key is stored sealed, so digests survive a rotation."""
    if (stored := settings.get(tx, _DIGEST_KEY)) is None:
        sealed = tx.sealer.seal(os.urandom(32))
        mark_used(tx, sealed_with(sealed))
        stored = settings.put_once(tx, _DIGEST_KEY, sealed.hex())
    text = json.dumps(revealed(value), sort_keys=True)
    return hmac.new(
        tx.sealer.open(bytes.fromhex(stored)), text.encode(), hashlib.sha256
    ).hexdigest()


async def rotate(database: Database) -> int:
    """Seal every secret under a new key, and return how many events that changed.

    A crash leaves each secret under one of two keys that are both still at hand.
    """
    sealer = database.sealer
    if sealer.uses_file:
        # What an interrupted rotation left must move first, since the oldest key is about to go.
        await database.write_pages(_reseal_page)
        sealer.add_key_to_file()
    elif len(sealer.keys) < 2:
        raise SealError(
            f"Set {KEY_VARIABLE} to the new key, a comma and the old one, in every process. "
            "Then rotate, and then drop the old key."
        )
    count = await database.write_pages(_reseal_page)
    await database.purge()
    return count


def _reseal_page(tx: Transaction, after: int) -> tuple[int, int]:
    sealer, current = tx.sealer, key_id(tx.sealer.keys[0])
    rows = tx.rows(
        "SELECT position, sealed, checksum FROM events WHERE position > ? AND sealed IS NOT NULL "
        f"ORDER BY position LIMIT {_PAGE}{tx.for_update}",
        [after],
    )
    stale = []
    for place, old, stored in rows:
        if sealed_with(old) not in (current, NOT_KEPT):
            new = sealer.seal(sealer.open(old))
            stale.append((new, resealed(stored, old, new), place))
    tx.execute_many("UPDATE events SET sealed = ?, checksum = ? WHERE position = ?", stale)
    mark_used(tx, current)
    if rows:
        return rows[-1][0], len(stale)
    if stored := settings.get(tx, _DIGEST_KEY):
        settings.put(tx, _DIGEST_KEY, sealer.seal(sealer.open(bytes.fromhex(stored))).hex())
    _reseal_digests(tx)
    deliveries.reseal(tx)
    tx.execute("DELETE FROM settings WHERE key LIKE ? AND value != ?", [f"{_USED}%", current.hex()])
    settings.flag(tx, settings.PURGE_PENDING)
    return 0, 0


def _reseal_digests(tx: Transaction) -> None:
    query = (
        f"SELECT digests, scope, place FROM secret_events WHERE erased IS NOT NULL{tx.for_update}"
    )
    tx.execute_many(
        "UPDATE secret_events SET digests = ? WHERE scope = ? AND place = ?",
        [(tx.sealer.seal(tx.sealer.open(old)), *row) for old, *row in tx.rows(query)],
    )
