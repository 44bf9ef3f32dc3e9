"""Where the secrets of a conversation or a run tree are, so that each of its runs can know them.

The rows hold no secret and are never removed. An erased event has nothing sealed any more, and its
row may have digests instead.
"""

from typing import NamedTuple

from clerkwork.journal.attributes import FORK
from clerkwork.journal.database import Transaction
from clerkwork.journal.privacy.sealing import NOT_KEPT

CONVERSATION = "conversation:"
_DROP = "UPDATE secret_events SET digests = NULL, erased = NULL WHERE"


class SecretEvent(NamedTuple):
    """Something sealed or, with `question`, a secret that was asked for."""

    place: int
    run: int
    sealed: bytes | None
    question: str | None
    digests: bytes | None


def scope_name(root: str, conversation: str | None) -> str:
    return CONVERSATION + conversation if conversation else f"run:{root}"


def scope_of(tx: Transaction, number: int) -> str:
    """A run shares its secrets with its tree and its root's conversation. So does a fork of it."""
    ((root, conversation, original),) = tx.rows(
        "SELECT top.id, top.conversation, "
        "(SELECT value FROM attributes WHERE run = top.number AND key = ?) "
        "FROM runs JOIN runs AS top ON top.id = coalesce(runs.root, runs.id) WHERE runs.number = ?",
        [FORK, number],
    )
    if original:
        root = original
        conversation = tx.value("SELECT conversation FROM runs WHERE id = ?", [original])
    return scope_name(root, conversation)


def add(
    tx: Transaction, positions: list[int], question: str | None = None, digests: bytes | None = None
) -> None:
    scopes = {number: scope_of(tx, number) for number in {place >> 32 for place in positions}}
    last = {}
    # The lock makes places rise in the order of commits, so that a reader can go on from one.
    for scope in sorted(set(scopes.values())):
        tx.lock(f"secrets:{scope}")
        last[scope] = tx.value("SELECT max(place) FROM secret_events WHERE scope = ?", [scope]) or 0
    rows = []
    for position in positions:
        last[scope := scopes[position >> 32]] += 1
        rows.append((scope, last[scope], position, question, digests, digests and tx.now))
    tx.execute_many("INSERT INTO secret_events VALUES (?, ?, ?, ?, ?, ?)", rows)


def after(tx: Transaction, scope: str, place: int) -> list[SecretEvent]:
    rows = tx.rows(
        "SELECT place, position >> 32, (SELECT nullif(sealed, ?) FROM events "
        "WHERE events.position = secret_events.position), question, digests "
        "FROM secret_events WHERE scope = ? AND place > ? ORDER BY place",
        [NOT_KEPT, scope, place],
    )
    return list(map(SecretEvent._make, rows))


def set_digests(tx: Transaction, scope: str, position: int, digests: bytes) -> None:
    tx.execute(
        "UPDATE secret_events SET digests = ?, erased = ? "
        "WHERE scope = ? AND position = ? AND question IS NULL",
        [digests, tx.now, scope, position],
    )


def drop_idle_digests(tx: Transaction, since: float) -> int:
    """Those from before this time, in conversations that have had no turn since."""
    return tx.execute(
        f"{_DROP} erased < ? AND NOT EXISTS (SELECT 1 FROM runs "
        "WHERE conversation = substr(scope, ?) AND created >= ?)",
        [since, len(CONVERSATION) + 1, since],
    )


def drop_digests(tx: Transaction, column: str, value: str) -> int:
    """Those of the conversations of the runs that have this value in this column."""
    return tx.execute(
        f"{_DROP} erased IS NOT NULL AND scope IN "
        f"(SELECT '{CONVERSATION}' || conversation FROM runs WHERE {column} = ?)",
        [value],
    )
