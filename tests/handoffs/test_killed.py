"""A real `kill -9` after every commit of a conversation that changes hands."""

import itertools
import multiprocessing
import signal

from support.doomed_agent import die_at
from support.help_desk import pass_along


async def test_every_handoff_and_reply_happens_once(tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["support.doomed_agent", "support.help_desk", "pydantic.type_adapter", "jsonschema_rs"]
    )
    expected, waiting = await pass_along(tmp_path)
    assert (len(expected), expected[1], waiting) == (6, "billing", [])
    # A kill just before one commit leaves what a kill just after the last did.
    for moment in itertools.count(1, 2):
        (folder := tmp_path / str(moment)).mkdir()
        (victim := processes.Process(target=die_at, args=(folder, moment, pass_along))).start()
        victim.join()
        if victim.exitcode == 0:
            break
        assert victim.exitcode == -signal.SIGKILL
        assert await pass_along(folder) == (expected, []), moment
    assert moment > 15
