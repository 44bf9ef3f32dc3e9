"""Check every event of a journal."""

from dataclasses import dataclass, field

from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.encoding import DAMAGED, MISSING, damaged
from clerkwork.journal.queries.tables import read_entries, select_runs

_PAGE = 200


@dataclass
class Verified:
    runs: int = 0
    events: int = 0
    problems: list[str] = field(default_factory=list)


async def verify_journal(database: Database) -> Verified:
    """It needs no key, and reads in pages, so workers can go on meanwhile."""
    found, after = Verified(problems=await database.check_storage()), 0
    if found.problems:
        return found
    while page := await database.read(_verify_page, after):
        after, checked = page
        found.runs += checked.runs
        found.events += checked.events
        found.problems += checked.problems
    for number in await database.read(_lost_runs):
        found.problems.append(f"Run number {number} has events, and is missing from `runs`.")
    return found


def _verify_page(tx: Transaction, after: int) -> tuple[int, Verified] | None:
    runs = select_runs(tx, f"WHERE number > ? ORDER BY number LIMIT {_PAGE}", [after])
    found = Verified(len(runs))
    for run in runs:
        entries = read_entries(tx, run.number)
        found.events += len(entries)
        for seq, entry in entries:
            if entry in (DAMAGED, MISSING):
                found.problems.append(f"Run {run.id}: {damaged(seq, entry)}")
                break
    return (runs[-1].number, found) if runs else None


def _lost_runs(tx: Transaction) -> list[int]:
    query = (
        "SELECT DISTINCT position >> 32 FROM events "
        "WHERE NOT EXISTS (SELECT 1 FROM runs WHERE number = position >> 32)"
    )
    return sorted(number for (number,) in tx.rows(query))
