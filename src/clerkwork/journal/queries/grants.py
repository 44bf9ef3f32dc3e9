"""Answer links and sign-ins: those that were given out, and those that were taken back.

Each is a signed note that its holder carries. The journal never has the note, only its id.
"""

from typing import Literal, NamedTuple

from pydantic_core import from_json

from clerkwork.errors import NotFound
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import records
from clerkwork.journal.queries.tables import get_run

_GIVEN, _REVOKED = "grants", "revoked"


class Grant(NamedTuple):
    """`name` is whom a link was made for, or what was typed at the sign-in."""

    id: str
    kind: Literal["link", "sign-in"]
    created: float
    expires: float
    name: str | None = None
    run: str | None = None
    role: str | None = None


def add(tx: Transaction, grant: Grant) -> None:
    """A link's record is erased with its run. A sign-in's goes once it has expired."""
    if grant.run is None:
        for old in _of_run(tx, ""):
            if old.expires <= tx.now:
                records.remove(tx, _GIVEN, old.id)
        records.put_for_no_run(tx, _GIVEN, grant.id, grant)
    elif not get_run(tx, grant.run).erased:
        records.put(tx, grant.run, _GIVEN, grant.id, grant)


def in_force(tx: Transaction, run_id: str | None = None) -> list[Grant]:
    """A run's links, or without a run the sign-ins, oldest first."""
    grants = _of_run(tx, "" if run_id is None else get_run(tx, run_id).id)
    return [g for g in grants if g.expires > tx.now and not is_revoked(tx, g.id)]


def find(tx: Transaction, grant_id: str) -> Grant:
    is_id = grant_id.isascii() and grant_id.isprintable()
    if found := is_id and records.get(tx, _GIVEN, grant_id):
        return Grant(*found)
    raise NotFound("No link or sign-in has that id. `clerkwork access list` shows them.")


def revoke(tx: Transaction, grant: Grant) -> None:
    """This is remembered for as long as the note itself would be good."""
    for old in records.in_scope(tx, _REVOKED):
        if old.data <= tx.now:
            records.remove(tx, _REVOKED, old.key)
    records.put_for_no_run(tx, _REVOKED, grant.id, grant.expires)


def is_revoked(tx: Transaction, grant_id: str) -> bool:
    return records.get(tx, _REVOKED, grant_id) is not None


def _of_run(tx: Transaction, run_id: str) -> list[Grant]:
    # The range lets the index on keys find sign-ins among the other records that have no run.
    where = "run = ?" if run_id else "key >= 's' AND run = ?"
    query = f"SELECT data FROM records WHERE scope = ? AND {where} ORDER BY number"
    return [Grant(*from_json(data)) for (data,) in tx.rows(query, [_GIVEN, run_id])]
