"""DBOS with WAL and a full sync, through both its blocking and its async interface."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from dbos import DBOS

from contenders import AT_ONCE, POSTGRES, RUNS, STEPS, Stopwatch


@DBOS.step()
def add_one(n: int) -> int:
    return n + 1


@DBOS.workflow()
def count(to: int) -> int:
    n = 0
    for _ in range(to):
        n = add_one(n)
    return n


@DBOS.step()
async def add_one_async(n: int) -> int:
    return n + 1


@DBOS.workflow()
async def count_async(to: int) -> int:
    n = 0
    for _ in range(to):
        n = await add_one_async(n)
    return n


@contextmanager
def launched():
    with closing(sqlite3.connect("dbos.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        assert database.execute("PRAGMA synchronous").fetchone() == (2,)
    url = POSTGRES or "sqlite:///dbos.db"
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )
    DBOS.launch()
    yield
    DBOS.destroy()


def steps():
    with launched():
        count(3)
        with Stopwatch() as watch:
            assert count(STEPS) == STEPS
    return {"rate": STEPS / watch.seconds}


def runs():
    with launched():
        count(3)
        with Stopwatch() as watch:
            assert all(count(3) == 3 for _ in range(RUNS))
    return {"rate": RUNS / watch.seconds}


def concurrent_threads():
    with launched(), ThreadPoolExecutor(AT_ONCE) as threads:
        count(3)
        with Stopwatch() as watch:
            for _ in range(RUNS // AT_ONCE):
                assert list(threads.map(count, [3] * AT_ONCE)) == [3] * AT_ONCE
    return {"rate": RUNS / watch.seconds}


def concurrent():
    async def measure():
        await count_async(3)
        with Stopwatch() as watch:
            for _ in range(RUNS // AT_ONCE):
                assert (
                    await asyncio.gather(*(count_async(3) for _ in range(AT_ONCE))) == [3] * AT_ONCE
                )
        return {"rate": RUNS / watch.seconds}

    with launched():
        return asyncio.run(measure())
