"""A real `kill -9` on each side of every commit of an agent's run. The model is scripted."""

import itertools
import multiprocessing
import signal
from collections import Counter

from support.agents import recorded
from support.doomed_agent import die_at, happened, see_through

import clerkwork as cw


async def test_no_recorded_model_call_and_no_payment_is_repeated(tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["support.doomed_agent", "clerkwork.clerk.clerk", "pydantic.type_adapter", "jsonschema_rs"]
    )
    recorded_when_killed = set()
    for moment in itertools.count():
        (folder := tmp_path / str(moment)).mkdir()
        (victim := processes.Process(target=die_at, args=(folder, moment))).start()
        victim.join()
        if victim.exitcode == 0:
            break
        assert victim.exitcode == -signal.SIGKILL
        async with cw.Clerk(folder / "runs.db", worker=False) as clerk:
            kept = [
                f"{run.name}:{c.step}" for run in await clerk.runs() for c in await recorded(run)
            ]
        assert await see_through(folder) == "Paid."
        times = Counter(happened(folder))
        assert {times[line] for line in [*kept, "paid"]} == {1}, (moment, times)
        recorded_when_killed.add(len(kept))
    assert recorded_when_killed == {0, 1, 2, 3, 4}
