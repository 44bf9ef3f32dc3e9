"""Erase runs on request: by age, by id, by conversation or by principal."""

from typing import Any

from clerkwork.errors import UsageError
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.privacy import erased_secrets
from clerkwork.journal.privacy.erasure import UNFINISHED_DESCENDANT, erase
from clerkwork.journal.queries import holders, lifecycle
from clerkwork.journal.queries.state import family_of, forks_in
from clerkwork.journal.queries.tables import RunRow, descendants, get_run, read_start, select_runs

_PAGE = 200


async def prune(database: Database, older_than: float) -> int:
    """Erase each tree whose runs had all ended this many seconds ago. Returns how many runs."""
    cutoff = database.clock() - older_than
    condition = (
        f"ending IS NOT NULL AND updated < ? AND NOT EXISTS ({UNFINISHED_DESCENDANT}) AND NOT "
        "EXISTS (SELECT 1 FROM runs AS member WHERE member.root = runs.id AND member.updated >= ?)"
    )
    await database.write(holders.drop_idle, cutoff)
    count = await _erase_trees(database, condition, [cutoff, cutoff], with_forks=False)
    await database.write(erased_secrets.drop_expired)
    await database.write(deliveries.prune, cutoff)
    await database.purge()
    return count


async def forget(
    database: Database, run: str | None, conversation: str | None, principal: str | None
) -> int:
    """Cancel what is unfinished and erase it all. Returns how many runs."""
    given = {"id": run, "conversation": conversation, "principal": principal}
    chosen = [(column, value) for column, value in given.items() if value is not None]
    if len(chosen) != 1 or not isinstance(chosen[0][1], str):
        raise UsageError(
            "Name one thing to forget, by its id: a run, a conversation or a principal."
        )
    if run is not None and (root := (await database.read(get_run, run)).root) != run:
        raise UsageError(f"Run {run} is part of {root}, which holds its data too. Forget {root}.")
    ((column, value),) = chosen
    if run is None:
        await database.write(deliveries.drop_for, column, value)
    count = await _erase_trees(database, f"{column} = ?", [value], with_forks=True)
    if run is None:
        await database.write(erased_secrets.drop_for, column, value)
        await database.write(holders.drop_for, column, value)
    await database.purge()
    return count


async def _erase_trees(
    database: Database, condition: str, parameters: list[Any], *, with_forks: bool
) -> int:
    return await database.write_pages(
        lambda tx, after: _erase_page(tx, condition, parameters, with_forks, after)
    )


def _erase_page(
    tx: Transaction, condition: str, parameters: list[Any], with_forks: bool, after: int
) -> tuple[int, int]:
    roots = select_runs(
        tx,
        f"WHERE {condition} AND root IS NULL AND erased IS NULL AND number > ? "
        f"ORDER BY number LIMIT {_PAGE}{tx.for_update}",
        [*parameters, after],
    )
    count = 0
    for root in [*roots, *(_forks(tx, roots) if with_forks else ())]:
        lifecycle.cancel(tx, root.id, "")
        erase(tx, tree := [get_run(tx, root.id), *descendants(tx, root)])
        count += len(tree)
    return roots[-1].number if roots else 0, count


def _forks(tx: Transaction, roots: list[RunRow]) -> list[RunRow]:
    """A fork holds a copy of the data, and so does a fork of that."""
    reached, forks = {root.id for root in roots}, []
    for family in {family_of(tx, root) for root in roots}:
        for fork in reversed(forks_in(tx, family)):
            source = read_start(tx, fork).fork_of or fork.id
            if fork.id not in reached and get_run(tx, source).root in reached:
                reached.add(fork.id)
                forks.append(fork)
    return [fork for fork in forks if not fork.erased]
