"""A worker that is crashed inside this process, and one that is a process and gets `kill -9`."""

import asyncio
import multiprocessing
import os
import signal
import time
from contextlib import asynccontextmanager

import clerkwork as cw
from support.generated.workflows import Ledger, Life, targets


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
        for _ in range(30):
            before = life.fuse
            await asyncio.sleep(0.005)
            if worker.draining or (life.fuse == before and not worker._arriving):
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
        await _open(setting, life)
        ready.send(True)
        await asyncio.Event().wait()

    os.environ["CLERKWORK_KEY"] = key
    asyncio.run(work())


@asynccontextmanager
async def in_a_process(trial, fuse):
    """It is killed inside a function if its fuse runs out, and otherwise wherever it happens to be."""

    async def work():
        await asyncio.sleep(trial.chance.random() * 0.04)

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["support.generated.preloaded"])
    ours, theirs = processes.Pipe()
    arguments = (trial.setting, fuse, os.environ.get("CLERKWORK_KEY", ""), theirs)
    victim = processes.Process(target=_victim, args=arguments)
    victim.start()
    try:
        # Some die while they are still starting.
        while trial.chance.random() > 0.002 and victim.is_alive() and not ours.poll():
            await asyncio.sleep(0.001)
        yield work
    finally:
        victim.kill()
        victim.join()
    assert victim.exitcode == -signal.SIGKILL
    trial.counts["kills"] += 1
