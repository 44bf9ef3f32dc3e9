"""A message may be a secret though its sender did not say so. Only its `receive` can tell.

So it is stored sealed, unless the `receive` that will take it is open and wants no secret.
"""

from typing import Any

from clerkwork.journal.attributes import MESSAGES_NEED_KEY
from clerkwork.journal.checksums import checksum
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import StoredEvent, decode, encode
from clerkwork.journal.events import MessageReceived, StepStarted
from clerkwork.journal.queries import settings
from clerkwork.journal.queries.tables import RunRow, get_run, last_seq, position
from clerkwork.paths import leaves, map_leaves
from clerkwork.secrets.wrap import MASK, Secret, revealed, secrets_in

UNREAD = "(sealed until it is received)"
# How far back an open `receive` is looked for.
_EVENTS, _CANDIDATES = 200, 8


def as_stored(tx: Transaction, run: RunRow, topic: str, value: Any) -> Any:
    if value is None or type(value) is bool:
        return value
    in_clear = _is_awaited_in_clear(tx, run, topic)
    if in_clear is None and tx.sealer.is_keyless:
        # Holding it would refuse it, so that is kept for code which may want a secret.
        query = "SELECT 1 FROM attributes WHERE run = ? AND key = ?"
        in_clear = not tx.rows(query, [run.number, MESSAGES_NEED_KEY])
    return value if in_clear else _held(value)


def as_sent(value: Any) -> Any:
    return map_leaves(value, lambda v: v.value if type(v) is Secret and v.shown == UNREAD else v)


def seal_stored(tx: Transaction, run_id: str, message: MessageReceived) -> None:
    """For one that was stored in the clear, before the journal had a key."""
    held = MessageReceived(topic=message.topic, value=_held(message.value), exact=message.exact)
    _replace(tx, run_id, message, held)


def remove_stored(tx: Transaction, run_id: str, message: MessageReceived) -> None:
    """It gets another topic, so that no `receive` takes the mask for the message."""
    _replace(tx, run_id, message, MessageReceived(topic=f"{message.topic} (removed)", value=MASK))


def _replace(tx: Transaction, run_id: str, old: MessageReceived, new: MessageReceived) -> None:
    place = position(get_run(tx, run_id).number, old.seq)
    entry = encode(new, old.at, tx.sealer)
    tx.execute(
        "UPDATE events SET data = ?, sealed = ?, checksum = ? WHERE position = ?",
        [entry.data, entry.sealed, checksum(place, *entry), place],
    )
    settings.flag(tx, settings.PURGE_PENDING)


def _held(value: Any) -> Any:
    """The secrets that the sender marked stay as they are."""
    if not any(type(leaf) is Secret and leaf.shown is None for _, leaf in leaves(value)):
        return Secret(revealed(value), UNREAD, list(secrets_in(value)))
    if type(value) is dict:
        return {key: _held(item) for key, item in value.items()}
    return list(map(_held, value)) if type(value) is list else value


def _is_awaited_in_clear(tx: Transaction, run: RunRow, topic: str) -> bool | None:
    """False if the topic's latest `receive` wants a secret, and None if there is no telling."""
    last = last_seq(tx, run.number)
    rows = tx.rows(
        "SELECT type, at, data FROM events WHERE position > ? AND position <= ? "
        f"AND (type = ? OR type = ? AND data LIKE ?) ORDER BY position DESC LIMIT {_CANDIDATES}",
        [
            *(position(run.number, seq) for seq in (max(last - _EVENTS, 0), last)),
            *(MessageReceived.type, StepStarted.type, '%"receive"%'),
        ],
    )
    is_next = True
    for row in rows:
        match decode(last, StoredEvent(*row)):
            case MessageReceived() as earlier if earlier.topic == topic:
                is_next = False
            case StepStarted(opens=("receive", name, _)) as step if name == topic:
                is_open = is_next and (step.until is None or tx.now < step.until)
                return None if step.in_clear and not is_open else step.in_clear
    return None
