"""A channel's queue, in both directions. The deliveries of one lane go one at a time, in order.

One that is done keeps its row until it is pruned, so that it counts once.
Only `sealed` holds anyone's words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from pydantic_core import from_json, to_json

from clerkwork.journal.database import Transaction, slots
from clerkwork.journal.encoding import dumps

# What to watch for a new delivery. No run's id holds a space.
TOPIC = "new deliveries"
# A `line` comes in, and a `change` says that a run may have news. The others go out.
Kind: TypeAlias = Literal["line", "change", "message", "question", "closed", "ending", "notice"]


@dataclass(slots=True)
class Delivery:
    channel: str
    id: str
    kind: Kind
    lane: str
    run: str | None = None
    conversation: str | None = None
    # Ids and codes, from which an outgoing message is worded when it is sent.
    data: dict[str, Any] = field(default_factory=dict)
    sealed: bytes | None = None
    principal: str | None = None
    # A keyed digest of who sent a line.
    sender: str | None = None
    created: float = 0.0
    # When the attempt began that succeeded, or may have.
    sent: float | None = None
    tries: int = 0
    number: int = 0


_COLUMNS = "channel, id, kind, lane, run, conversation, data, sealed, principal, sender, created"
_ALL = f"{_COLUMNS}, sent, tries, number"
_FIRST_IN_LANE = (
    "SELECT min(number) FROM deliveries WHERE channel = {} AND lane = {} AND due IS NOT NULL"
)
_PAGE = 200
_DAY = 86400.0
_GIVEN_UP = "tries < 0"


def _read(tx: Transaction, sql: str, parameters: list[Any]) -> list[Delivery]:
    found = []
    for row in tx.rows(sql, parameters):
        values = dict(zip(_ALL.split(", "), row, strict=True))
        found.append(Delivery(**values | {"data": from_json(values["data"])}))
    return found


def _select(tx: Transaction, rest: str, parameters: list[Any]) -> list[Delivery]:
    return _read(tx, f"SELECT {_ALL} FROM deliveries WHERE {rest}", parameters)


def seal(tx: Transaction, value: Any) -> bytes:
    return tx.sealer.seal(to_json(value))


def unseal(tx: Transaction, delivery: Delivery) -> Any:
    return delivery.sealed and from_json(tx.sealer.open(delivery.sealed))


def add(tx: Transaction, new: Delivery) -> None:
    """Nothing changes if the channel has had a delivery with this id."""
    row: list[Any] = [new.channel, new.id, new.kind, new.lane, new.run, new.conversation]
    row += [dumps(new.data), new.sealed, new.principal, new.sender, tx.now]
    tx.execute(
        f"INSERT INTO deliveries ({_COLUMNS}, due, tries) VALUES ({slots(row)}, 0, 0) "
        "ON CONFLICT (channel, id) DO NOTHING",
        row,
    )
    tx.touched.add(TOPIC)


def find(tx: Transaction, channel: str, id: str) -> Delivery | None:
    return next(iter(_select(tx, "channel = ? AND id = ?", [channel, id])), None)


def about_run(tx: Transaction, channel: str, run_id: str) -> list[Delivery]:
    return _select(tx, "run = ? AND channel = ? ORDER BY number", [run_id, channel])


def last_line(tx: Transaction, channel: str, conversation: str | None) -> Delivery | None:
    """The latest line that was taken and has not been erased. It holds where replies go."""
    condition = "kind = 'line' AND run IS NOT NULL AND sealed IS NOT NULL"
    rest = f"conversation = ? AND channel = ? AND {condition} ORDER BY number DESC LIMIT 1"
    return next(iter(_select(tx, rest, [conversation, channel])), None)


def lines_since(tx: Transaction, sender: str, since: float) -> int:
    query = "SELECT count(*) FROM deliveries WHERE sender = ? AND created > ?"
    return int(tx.value(query, [sender, since]))


def runs_asking(tx: Transaction, senders: Sequence[str]) -> list[str]:
    """The turns with an open question, in the conversations that these senders have written in."""
    rows = tx.rows(
        "SELECT id FROM runs WHERE conversation IN "
        f"(SELECT conversation FROM deliveries WHERE sender IN ({slots(senders)})) "
        "AND ending IS NULL AND EXISTS (SELECT 1 FROM questions WHERE questions.root = runs.id)",
        list(senders),
    )
    return [id for (id,) in rows]


def began_in_a_channel(tx: Transaction, run_id: str) -> bool:
    query = (
        "SELECT 1 FROM deliveries WHERE kind = 'line' "
        "AND conversation = (SELECT conversation FROM runs WHERE id = ?) LIMIT 1"
    )
    return bool(tx.rows(query, [run_id]))


def has_due(tx: Transaction, channel: str) -> bool:
    query = "SELECT 1 FROM deliveries WHERE channel = ? AND due <= ? LIMIT 1"
    return bool(tx.rows(query, [channel, tx.now]))


def take(tx: Transaction, channel: str, limit: int, lease: float) -> list[Delivery]:
    """The first of each lane, if it is due. It comes due again unless its lease is renewed."""
    due = tx.rows(
        f"SELECT number, created, ({_FIRST_IN_LANE.format('own.channel', 'own.lane')}) "
        "FROM deliveries AS own WHERE channel = ? AND due <= ? "
        f"ORDER BY due, number LIMIT {_PAGE}{tx.skip_locked}",
        [channel, tx.now],
    )
    # The others are woken in their turn. They look again anyway, in case that crossed with this.
    if behind := [(tx.now + max(tx.now - at, 1), n) for n, at, first in due if n != first]:
        tx.execute_many("UPDATE deliveries SET due = ? WHERE number = ?", behind)
        tx.touched.add(TOPIC)
    numbers = [number for number, _, first in due if number == first][:limit]
    return _read(
        tx,
        "UPDATE deliveries SET due = ?, tries = tries + 1, sent = coalesce(sent, ?) "
        f"WHERE number IN ({slots(numbers)}) RETURNING {_ALL}",
        [tx.now + lease, tx.now, *numbers],
    )


def _wake_next(tx: Transaction, done: Delivery) -> None:
    first = _FIRST_IN_LANE.format("?", "?")
    query = f"UPDATE deliveries SET due = 0 WHERE number = ({first}) AND tries = 0"
    tx.execute(query, [done.channel, done.lane])
    tx.touched.add(TOPIC)


def renew(tx: Transaction, numbers: list[int], lease: float) -> None:
    """One that has just been finished or postponed stays so."""
    tx.execute(
        f"UPDATE deliveries SET due = ? WHERE number IN ({slots(numbers)}) "
        "AND due IS NOT NULL AND sent IS NOT NULL",
        [tx.now + lease, *numbers],
    )


def postpone(tx: Transaction, delivery: Delivery, pause: float, *, failed: bool) -> None:
    tx.execute(
        "UPDATE deliveries SET due = ?, tries = ?, sent = NULL WHERE number = ? AND due IS NOT NULL",
        [tx.now + pause, delivery.tries - (not failed), delivery.number],
    )


def finish(tx: Transaction, delivery: Delivery) -> None:
    """Keep its `run`, `data`, `sealed` and `sent` as they are now."""
    tx.execute(
        "UPDATE deliveries SET due = NULL, principal = NULL, run = ?, data = ?, sealed = ?, "
        "sent = ? WHERE number = ? AND due IS NOT NULL",
        [delivery.run, dumps(delivery.data), delivery.sealed, delivery.sent, delivery.number],
    )
    _wake_next(tx, delivery)


def give_up(tx: Transaction, delivery: Delivery) -> None:
    query = "UPDATE deliveries SET tries = -1 WHERE number = ? AND due IS NOT NULL"
    tx.execute(query, [delivery.number])
    finish(tx, replace(delivery, sealed=None, sent=None))


def given_up(tx: Transaction) -> list[Delivery]:
    return _select(tx, f"{_GIVEN_UP} ORDER BY number DESC LIMIT {_PAGE}", [])


def count_given_up(tx: Transaction) -> int:
    return int(tx.value(f"SELECT count(*) FROM deliveries WHERE {_GIVEN_UP}"))


def prune(tx: Transaction, cutoff: float) -> None:
    """Those of a run stay while any is pending, since planning would make them again.

    Those of no run stay for a day at least, so that a refused line that comes again counts once.
    """
    tx.execute(
        "DELETE FROM deliveries WHERE due IS NULL AND ((run IS NULL AND created < ?) OR ("
        "EXISTS (SELECT 1 FROM runs WHERE runs.id = deliveries.run "
        "AND erased IS NOT NULL AND updated < ?) AND NOT EXISTS (SELECT 1 FROM deliveries AS other "
        "WHERE other.run = deliveries.run AND other.due IS NOT NULL)))",
        [min(cutoff, tx.now - _DAY), cutoff],
    )


def remove(tx: Transaction, delivery: Delivery) -> None:
    tx.execute(
        "DELETE FROM deliveries WHERE channel = ? AND id = ?", [delivery.channel, delivery.id]
    )
    _wake_next(tx, delivery)


def erase(tx: Transaction, run_ids: list[str]) -> None:
    query = "UPDATE deliveries SET sealed = NULL WHERE run = ? AND sealed IS NOT NULL"
    tx.execute_many(query, [[id] for id in run_ids])


def drop_for(tx: Transaction, column: str, value: str) -> None:
    """Erase what waits for this `conversation` or `principal`, and belongs to no run yet."""
    tx.execute(
        "UPDATE deliveries SET due = NULL, sealed = NULL, principal = NULL "
        f"WHERE due IS NOT NULL AND sealed IS NOT NULL AND {column} = ?",
        [value],
    )


def reseal(tx: Transaction) -> None:
    query = f"SELECT sealed, number FROM deliveries WHERE sealed IS NOT NULL{tx.for_update}"
    tx.execute_many(
        "UPDATE deliveries SET sealed = ? WHERE number = ?",
        [(tx.sealer.seal(tx.sealer.open(old)), number) for old, number in tx.rows(query)],
    )
