"""Erase a run's data. Ids, names, statuses, times and attributes stay."""

import logging
import re
from typing import Any, Literal, NamedTuple

from clerkwork.errors import JournalError, UsageError
from clerkwork.journal.checksums import checksum
from clerkwork.journal.database import Transaction
from clerkwork.journal.encoding import decode, dumps
from clerkwork.journal.events import RunStarted
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.privacy import erased_secrets, keys
from clerkwork.journal.queries import settings
from clerkwork.journal.queries.tables import (
    RunRow,
    descendants,
    position,
    read_entries,
    read_start,
    select_runs,
)

NO_DIGEST = "-"
UNFINISHED_DESCENDANT = (
    "SELECT 1 FROM runs AS member WHERE member.root = runs.id "
    "AND member.status IN ('running', 'sleeping', 'waiting')"
)

_KEPT = frozenset(
    {"step", "kind", "name", "attempt", "id", "child", "status", "attributes", "changes", "writer"}
    | {"on", "fork_of"}
)


def origin(started: RunStarted) -> list[Any]:
    """What must agree for two starts with one id to be the same run."""
    principal = (started.principal or {}).get("id")
    return [started.name, started.arguments, principal, started.conversation, started.fork_of]


def apply_retention(tx: Transaction, retentions: list[tuple[str, str]]) -> None:
    """Erase the tree of each of these roots if its attribute asks for that and all of it has ended."""
    for root_id, raw in retentions:
        retention = parse_retention(raw)
        if retention.unsupported:
            message = "Run %s has the unsupported retention %r, so its data is kept."
            logging.getLogger("clerkwork").warning(message, root_id, raw)
        if retention.mode == "delete":
            query = f"WHERE id = ? AND ending IS NOT NULL AND NOT EXISTS ({UNFINISHED_DESCENDANT})"
            for root in select_runs(tx, query, [root_id]):
                erase(tx, [root, *descendants(tx, root)])


def erase(tx: Transaction, runs: list[RunRow]) -> None:
    for run in runs:
        if run.erased:
            continue
        digest = _origin_digest(tx, run)
        _empty_events(tx, run)
        tx.execute("DELETE FROM records WHERE run = ?", [run.id])
        tx.execute("UPDATE runs SET erased = ? WHERE number = ?", [digest, run.number])
        tx.touched.add(run.root)
    deliveries.erase(tx, [run.id for run in runs if run.conversation])
    if all(run.transient for run in runs):
        tx.erased = True
        settings.flag(tx, settings.SCRUB_PENDING)
    else:
        settings.flag(tx, settings.PURGE_PENDING)


def _origin_digest(tx: Transaction, run: RunRow) -> str:
    try:
        return keys.digest(tx, origin(read_start(tx, run, unseal=True)))
    except JournalError:
        # A missing key must not stand in the way of erasing. The id can then never be reused.
        return NO_DIGEST


def _empty_events(tx: Transaction, run: RunRow) -> None:
    """Nothing of a damaged event can be trusted to be harmless, so it goes altogether."""
    emptied, unreadable, sealed = [], [], {}
    for seq, entry in read_entries(tx, run.number):
        place = position(run.number, seq)
        if entry.sealed:
            sealed[place] = entry.sealed
        try:
            kept = dumps({k: v for k, v in decode(seq, entry).data.items() if k in _KEPT})
        except JournalError:
            unreadable.append([place])
        else:
            emptied.append((kept, checksum(place, entry.type, entry.at, kept, None), place))
    if sealed:
        erased_secrets.keep_digests(tx, run.number, sealed)
    query = "UPDATE events SET data = ?, sealed = NULL, checksum = ? WHERE position = ?"
    tx.execute_many(query, emptied)
    tx.execute_many("DELETE FROM events WHERE position = ?", unreadable)


class Retention(NamedTuple):
    mode: Literal["delete", "keep"]
    raw: str | None
    well_formed: bool
    unsupported: bool


def stored_retention(argument: object) -> str | None:
    """The `$retention` attribute for `start(retention=...)`."""
    if type(argument) is int and argument == 0:
        return "0"
    if isinstance(argument, str) and argument == "default":
        return None
    raise UsageError(
        f'`retention` is 0, which erases a run\'s data when it ends, or "default", not {argument!r}.'
    )


def parse_retention(raw: str | None) -> Retention:
    """Only exactly "0" deletes. Other numbers have no unit yet, so they keep, as all else does."""
    if raw == "0":
        return Retention("delete", raw, well_formed=True, unsupported=False)
    if raw is None or raw == "default":
        return Retention("keep", raw, well_formed=True, unsupported=False)
    return Retention("keep", raw, bool(re.fullmatch(r"[1-9][0-9]*", raw)), unsupported=True)
