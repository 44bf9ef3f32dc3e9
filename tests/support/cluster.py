"""Four `clerkwork worker` processes on PostgreSQL, and everything that can happen to them."""

import asyncio
import random
import signal
import subprocess

import clerkwork as cw
from support import command_line
from support.chaos import Bank, expected_of_transfer
from support.waiting import until

LEASE = 2.0


async def weather_a_storm(folder, server, journal, runs, *options, kills=3, freeze=2.5 * LEASE):
    """Workers are killed, one is frozen past its lease, and the database crashes, all under load."""
    bank, chance = Bank(folder), random.Random(7)
    words = ("worker", "--journal", journal, "--lease", LEASE, "--concurrency", 25, *options)

    def spawn():
        with (folder / "workers.log").open("a") as log:
            return subprocess.Popen(command_line(*words), cwd=bank.folder, stderr=log)

    workers = [spawn() for _ in range(4)]
    try:
        async with cw.Clerk(journal, bank.targets, worker=False) as clerk:
            ids = iter(f"t{number}" for number in range(runs))
            share = runs // (kills + 2)

            async def add_load(count):
                """Start more runs, and return once the workers are in the thick of them."""
                done = len(bank.lines("effects.log"))
                keys = [key for _, key in zip(range(count), ids, strict=False)]
                await asyncio.gather(*(clerk.start("transfer", {"key": k}, id=k) for k in keys))
                await until(lambda: len(bank.lines("effects.log")) > done + count // 2, 300)

            async def all_enlisted():
                return (await clerk.health())["workers"] == 4

            await until(all_enlisted)
            await add_load(share)
            workers[0].send_signal(signal.SIGSTOP)
            thaw = asyncio.create_task(asyncio.sleep(freeze))
            for _ in range(kills):
                await add_load(share)
                (victim := workers[index := chance.randrange(1, 4)]).kill()
                victim.wait()
                workers[index] = spawn()
            await thaw
            workers[0].send_signal(signal.SIGCONT)
            # A worker that finds no database when it starts exits, and says so.
            await until(all_enlisted)
            await add_load(runs - share * (kills + 1))
            await asyncio.to_thread(server.crash_and_restart)
            doubts = await _finish(bank, clerk)
            assert await bank.audit(clerk, expected_of_transfer) == runs
        for worker in workers:
            assert worker.poll() is None, (folder / "workers.log").read_text()
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    return {"runs": runs, "kills": kills, "in doubt": doubts}


async def _finish(bank, clerk):
    doubts = 0

    async def quiet():
        await asyncio.sleep(0.2)
        return not await clerk.runs(status="running", limit=1)

    # A call that a thawed worker had begun may still land, so the operator looks when all is still.
    while await until(quiet, 600) and await clerk.runs(status="waiting", limit=1):
        doubts += await bank.resolve_doubts(clerk)
    return doubts
