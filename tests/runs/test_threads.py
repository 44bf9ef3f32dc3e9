import asyncio
import sys
import threading
import time

import pytest

from clerkwork.runs.worker import threads


@pytest.fixture
def pool():
    yield (made := threads.Threads())
    made.close()


async def test_every_job_runs_once_as_threads_come_and_go(pool, monkeypatch):
    monkeypatch.setattr(threads, "_LINGER", 0.0003)
    ran = []

    def work(number):
        time.sleep(number % 5 / 10_000)
        ran.append(number)
        return number

    async def caller(numbers):
        for number in numbers:
            assert await pool.run(work, number) == number
            await asyncio.sleep(number % 3 / 10_000)

    await caller(range(100))
    await asyncio.gather(*(caller(range(start, 400, 3)) for start in (100, 101, 102)))
    assert sorted(ran) == list(range(400))


async def test_blocked_jobs_hold_up_neither_each_other_nor_the_loop(pool):
    barrier = threading.Barrier(21, timeout=30)
    blocked = asyncio.gather(*(pool.run(barrier.wait) for _ in range(20)))
    with pytest.raises(SystemExit):
        await pool.run(sys.exit)
    await asyncio.to_thread(barrier.wait)
    assert len(set(await blocked)) == 20
