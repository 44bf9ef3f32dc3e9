"""Cancel a run, and stay for the cleanup of its workflows if that is quick."""

from contextlib import aclosing
from typing import TYPE_CHECKING

from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import cancelling, leases
from clerkwork.journal.queries.state import next_work

if TYPE_CHECKING:
    from clerkwork.clerk.run import Run

LONGEST_WAIT = 3.0


async def cancel(run: "Run", reason: str) -> None:
    clerk = run.clerk

    def request(tx: Transaction) -> bool:
        """True while there is cleanup to wait for, and a worker that could be doing it."""
        workers = sum(not expired for expired in leases.workers(tx).values())
        is_only_worker = clerk.has_worker and workers == 1
        left = cancelling.request(tx, run.id, reason, clerk.targets if is_only_worker else None)
        return bool(left and workers) and next_work(tx, run.root) == 0

    if not await clerk.database.write(request):
        return
    await clerk.drive(run, check=False)
    give_up = clerk.database.loop.time() + LONGEST_WAIT
    async with aclosing(run.changes(at_least_every=LONGEST_WAIT / 10)) as changes:
        async for _ in changes:
            # Asking again ends a run that has turned out not to fit its code.
            is_at_rest = await clerk.database.read(next_work, run.root) != 0
            if is_at_rest or clerk.database.loop.time() >= give_up:
                await clerk.database.write(request)
                return
