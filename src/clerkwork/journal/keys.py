"""Which keys a journal has been sealed with, and the digests that stand in for erased data."""

import hashlib
import hmac
import json
import os
from typing import Any

from clerkwork.contracts.values import revealed
from clerkwork.journal.database import Transaction
from clerkwork.journal.sealing import sealed_with

_USED = "key:"
_DIGEST_KEY = "digest-key"


def used_ids(tx: Transaction) -> set[bytes]:
    rows = tx.rows("SELECT value FROM settings WHERE key LIKE ?", [f"{_USED}%"])
    return {bytes.fromhex(value) for (value,) in rows}


def mark_used(tx: Transaction, sealed: bytes) -> None:
    """Remember the key, so that a process with another one refuses before it seals anything."""
    name = sealed_with(sealed).hex()
    tx.execute("INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", [_USED + name, name])


def digest(tx: Transaction, value: Any) -> str:
    """A keyed digest. Its key is stored sealed, so digests survive a rotation."""
    query = "SELECT value FROM settings WHERE key = ?"
    if tx.value(query, [_DIGEST_KEY]) is None:
        sealed = tx.sealer.seal(os.urandom(32))
        mark_used(tx, sealed)
        tx.execute(
            "INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", [_DIGEST_KEY, sealed.hex()]
        )
    key = tx.sealer.open(bytes.fromhex(tx.value(query, [_DIGEST_KEY])))
    text = json.dumps(revealed(value), sort_keys=True)
    return hmac.new(key, text.encode(), hashlib.sha256).hexdigest()
