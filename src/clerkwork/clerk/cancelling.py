"""Cancel a run, and stay for the cleanup of its workflows if that is quick."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from clerkwork.functions.function import Function
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import cancelling, leases
from clerkwork.journal.queries.state import next_work
from clerkwork.runs.steps.calling.remote_task import unfinished_tasks

if TYPE_CHECKING:
    from clerkwork.clerk.run import Run

LONGEST_WAIT = 3.0


@asynccontextmanager
async def with_remote_tasks(run: "Run") -> AsyncIterator[None]:
    """Pass a cancel on to other agents. A parked run executes no code that could."""
    # A command that only looks starts sooner without it.
    from clerkwork.agents.definition.agent import Agent

    listed = [*run.clerk.targets.values()]
    agents = [other for each in listed if isinstance(each, Agent) for other in each.all_agents()]
    listed += [function for each in agents for function in each.functions.values()]
    ways = {f.name: f.call_off for f in listed if isinstance(f, Function) and f.call_off}
    tasks = await run.clerk.database.read(unfinished_tasks, run.id) if ways else []
    yield
    await asyncio.gather(*(ways[name](task) for name, task in tasks if name in ways))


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
