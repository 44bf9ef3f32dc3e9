"""A worker that is crashed inside this process, and one that is a process and gets `kill -9`."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
from contextlib import asynccontextmanager
from functools import cache
from multiprocessing import forkserver
from unittest.mock import patch

import clerkwork as cw
from support.generated.workflows import Ledger, Life, targets
from support.waiting import until


async def _open(setting, life):
    """Its lease outlasts every jump of the clock."""
    clerk = cw.Clerk(setting.journal, targets(setting.deploy).values(), deps=life, lease=1e6)
    await clerk.__aenter__()
    clerk.database.clock = lambda: time.time() + setting.ahead
    return clerk


@asynccontextmanager
async def in_this_process(trial, fuse):
    """Gives a function that lets the worker do what there is to do."""

    def crash():
        trial.counts["crashes"] += 1
        clerk._worker.abort()

    async def work():
        worker = clerk._worker
        worker.time_moved()
        for _ in range(200):
            before = life.fuse
            await asyncio.sleep(0.003)
            has_queue = (await clerk.health())["queue_depth"] or worker._arriving
            is_writing = any(active.writer.busy for active in worker._held.values())
            if worker.draining or not (has_queue or is_writing or life.fuse != before):
                return

    life = Life(trial.ledger, fuse, crash)
    clerk = await _open(trial.setting, life)
    try:
        yield work
    finally:
        life.over.set()
        await clerk.__aexit__()


def _victim(setting, fuse, key, ready):
    async def work():
        life = Life(Ledger(setting.ledger), fuse, lambda: os.kill(os.getpid(), signal.SIGKILL))
        (await _open(setting, life))._worker.time_moved()
        ready.send(True)
        await asyncio.Event().wait()

    os.environ["CLERKWORK_KEY"] = key
    logging.disable(logging.ERROR)
    asyncio.run(work())


def _has_work(tx):
    """Whether the worker has runs to claim, or a dead one's to take over."""
    unclaimed = tx.rows("SELECT 1 FROM runs WHERE worker IS NULL AND due <= ? LIMIT 1", [tx.now])
    return bool(unclaimed or tx.value("SELECT count(*) FROM workers") > 1)


@cache
def _processes():
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["support.generated.preloaded"])
    # The server is not given `sys.path`, and passes over what it cannot import.
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()
    return processes


@asynccontextmanager
async def in_a_process(trial, fuse):
    """It is killed inside a function if its fuse runs out, and otherwise wherever it happens to be."""

    async def work():
        """Counted in events, so that a slow machine moves the kill nowhere else."""
        written, latest = await trial.count_events(), time.monotonic()
        enough = written + trial.chance.randint(1, 100)
        while victim.is_alive() and written < enough:
            await asyncio.sleep(0.004)
            before, written = written, await trial.count_events()
            latest = latest if written == before else time.monotonic()
            patience = 2 if await trial.clerk.database.read(_has_work) else 0.05
            if time.monotonic() - latest > patience * (1 + trial.idle):
                return

    ours, theirs = _processes().Pipe()
    arguments = (trial.setting, fuse, os.environ.get("CLERKWORK_KEY", ""), theirs)
    victim = _processes().Process(target=_victim, args=arguments)
    victim.start()
    try:
        if trial.chance.random() < 0.1:
            # It may still be starting when it dies.
            yield lambda: asyncio.sleep(trial.chance.random() * 0.02)
        else:
            await until(lambda: ours.poll() or not victim.is_alive())
            yield work
    finally:
        victim.kill()
        victim.join()
    assert victim.exitcode == -signal.SIGKILL
    trial.counts["kills"] += 1
