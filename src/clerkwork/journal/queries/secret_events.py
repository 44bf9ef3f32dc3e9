"""Where the secrets of a conversation or a run tree are, so that each of its runs can know them.

The rows hold no secret and are never removed. An erased event simply has nothing sealed any more.
"""

from typing import NamedTuple

from clerkwork.journal.attributes import FORK
from clerkwork.journal.database import Transaction


class SecretEvent(NamedTuple):
    """Something sealed or, with `question`, a secret that was asked for."""

    place: int
    run: int
    sealed: bytes | None
    question: str | None


def scope_name(root: str, conversation: str | None) -> str:
    return f"conversation:{conversation}" if conversation else f"run:{root}"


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


def add(tx: Transaction, positions: list[int], question: str | None = None) -> None:
    scopes = {number: scope_of(tx, number) for number in {place >> 32 for place in positions}}
    last = {}
    # The lock makes places rise in the order of commits, so that a reader can go on from one.
    for scope in sorted(set(scopes.values())):
        tx.lock(f"secrets:{scope}")
        last[scope] = tx.value("SELECT max(place) FROM secret_events WHERE scope = ?", [scope]) or 0
    rows = []
    for position in positions:
        last[scope := scopes[position >> 32]] += 1
        rows.append((scope, last[scope], position, question))
    tx.execute_many("INSERT INTO secret_events VALUES (?, ?, ?, ?)", rows)


def after(tx: Transaction, scope: str, place: int) -> list[SecretEvent]:
    rows = tx.rows(
        "SELECT place, position >> 32, (SELECT sealed FROM events "
        "WHERE events.position = secret_events.position), question "
        "FROM secret_events WHERE scope = ? AND place > ? ORDER BY place",
        [scope, place],
    )
    return list(map(SecretEvent._make, rows))
