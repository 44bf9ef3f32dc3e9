"""Bring a journal's format up to date, in one transaction."""

from collections.abc import Callable
from importlib.resources import files

from clerkwork.errors import JournalError, NotFound
from clerkwork.journal.checksums import checksum_as_read
from clerkwork.journal.database import FORMAT, Transaction
from clerkwork.journal.queries import leases
from clerkwork.journal.queries.tables import LAST_SEQ

_PAGE = 200


def check_format(found: int, where: str, *, migrate: bool, create: bool) -> None:
    """Refuse a journal that cannot be used as it is and must not be changed. Format 0 is none."""
    if found > FORMAT:
        raise JournalError(
            f"The journal {where} is in format {found}, and this Clerkwork reads up to {FORMAT}. "
            "Upgrade Clerkwork; the journal has not been changed."
        )
    if not found and not create:
        raise no_journal(where)
    if found < FORMAT and not migrate:
        raise JournalError(f"The journal {where} needs `clerkwork journal migrate`.")


def no_journal(where: object) -> NotFound:
    return NotFound(
        f"There is no journal {where}. Check its name, or create it with `clerkwork journal migrate`."
    )


def migrate_from(
    tx: Transaction, found: int, dialect: str, has_died: Callable[[str], bool]
) -> None:
    """`has_died` says whether a worker is known to be gone, though its lease has not run out."""
    if 0 < found < FORMAT:
        _check_no_worker(tx, has_died)
    for number in range(found + 1, FORMAT + 1):
        script = files("clerkwork.journal.stores") / dialect / f"{number}.sql"
        for statement in filter(str.strip, script.read_text("utf-8").split(";\n")):
            tx.execute(statement)
        if number == 2:
            _add_checksums(tx)


def _check_no_worker(tx: Transaction, has_died: Callable[[str], bool]) -> None:
    """It could not record the calls that it has in flight."""
    if any(not (expired or has_died(id)) for id, expired in leases.workers(tx).items()):
        raise JournalError(
            "A worker of an earlier Clerkwork is using the journal, which has not been changed. "
            "Stop it, then try again. One that died on another machine counts until its lease ends."
        )


def _add_checksums(tx: Transaction) -> None:
    page = (
        "SELECT position, type, at, data, sealed FROM events "
        f"WHERE position > ? ORDER BY position LIMIT {_PAGE}"
    )
    after = 0
    while rows := tx.rows(page, [after]):
        after = rows[-1][0]
        # A row that is past reading keeps the default, and so shows as damaged.
        sums = [value for row in rows for value in (row[0], max(checksum_as_read(*row), 0))]
        tx.execute(
            "UPDATE events SET checksum = sums.column2 "
            f"FROM (VALUES {','.join(['(?, ?)'] * len(rows))}) AS sums WHERE position = sums.column1",
            sums,
        )
    tx.execute(
        f"UPDATE runs SET reached = coalesce((SELECT max(position) & {LAST_SEQ} FROM events "
        f"WHERE position BETWEEN number << 32 AND (number << 32) + {LAST_SEQ}), 0) "
        "WHERE ending IS NULL"
    )
