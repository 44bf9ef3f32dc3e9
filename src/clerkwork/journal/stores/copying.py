"""Copy a whole journal into an empty one, and check the copy."""

import asyncio
import hashlib
from collections.abc import Iterator
from typing import Any

from clerkwork.errors import Conflict, JournalError
from clerkwork.journal.database import Database, Transaction, slots
from clerkwork.journal.privacy import keys
from clerkwork.journal.queries import leases

# Each table's columns, and how many of them make its key. Leases stay behind.
_TABLES = {
    "runs": (
        "number, id, name, kind, needs, root, lineage, principal, conversation, priority, created, "
        "updated, transient, phase, asking, problem, stalled, due, mail, ending, erased, reached",
        1,
    ),
    "events": ("position, type, at, data, sealed, checksum", 1),
    "attributes": ("run, key, value", 2),
    "questions": ("number, id, run, root, step, data, tries, notify", 1),
    "records": ("number, run, scope, key, data", 1),
    "permits": ("number, run, step, scope, capacity, priority, granted", 1),
    "secret_events": ("scope, place, position, question, digests, erased", 2),
    "deliveries": (
        "number, channel, id, kind, lane, run, conversation, data, sealed, principal, sender, "
        "created, sent, due, tries",
        1,
    ),
}
_PAGE = 500


async def copy_journal(source: Database, target: Database) -> dict[str, int]:
    """Returns the number of rows in each table. The copy is one transaction: whole, or absent."""
    if not all((await source.read(leases.workers)).values()):
        raise Conflict("A worker is still using the journal. Stop every worker, then copy it.")
    if used := await source.read(keys.used_ids):
        target.sealer.expect(used)
        target.sealer.check()

    def from_source(reading: Transaction) -> dict[str, int]:
        return target.write_blocking(lambda writing: _copy(reading, writing))

    return await asyncio.to_thread(source.write_blocking, from_source)


def _copy(source: Transaction, target: Transaction) -> dict[str, int]:
    if target.rows("SELECT 1 FROM runs LIMIT 1"):
        raise Conflict("The journal to copy to already has runs. Choose an empty one.")
    for dead in leases.workers(source):
        leases.dismiss(source, dead, if_expired=True)
    counts = {}
    for table, (columns, _) in _TABLES.items():
        written, counts[table] = hashlib.sha256(), 0
        for page in _pages(source, table):
            target.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({slots(page[0])})", page)
            written.update(repr(page).encode())
            counts[table] += len(page)
        read_back = hashlib.sha256()
        for page in _pages(target, table):
            read_back.update(repr(page).encode())
        if read_back.digest() != written.digest():
            raise JournalError(f"The copy of `{table}` differs from its source, so none was kept.")
        if columns.startswith("number"):
            target.continue_numbering(table)
    target.execute("DELETE FROM settings WHERE key = 'digest-key'")
    for row in source.rows("SELECT key, value FROM settings"):
        target.execute("INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", row)
    return counts


def _pages(tx: Transaction, table: str) -> Iterator[list[Any]]:
    columns, width = _TABLES[table]
    key = ", ".join(columns.split(", ")[:width])
    page = tx.rows(f"SELECT {columns} FROM {table} ORDER BY {key} LIMIT {_PAGE}")
    while page:
        yield page
        last = page[-1][:width]
        after = f"WHERE ({key}) > ({slots(last)}) ORDER BY {key} LIMIT {_PAGE}"
        page = tx.rows(f"SELECT {columns} FROM {table} {after}", last)
