"""A real `kill -9` inside a guard, and inside a function with `enabled=`. The model is scripted."""

import multiprocessing
import signal
from collections import Counter

import pytest
from support.doomed_agent import happened
from support.doomed_guards import die, see_through


def kill_in(folder, message, place):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["support.doomed_agent", "clerkwork.clerk.clerk", "pydantic.type_adapter", "jsonschema_rs"]
    )
    (victim := processes.Process(target=die, args=(folder, message, place))).start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL


@pytest.mark.parametrize("on", ["message", "call", "result", "reply"])
async def test_only_the_guard_that_was_cut_off_runs_again(tmp_path, on):
    kill_in(tmp_path, "Pay now", f"second-{on}")
    state = await see_through(tmp_path, "Pay now")
    assert state.result == "Paid. Goodbye."
    times = Counter(happened(tmp_path))
    assert times["paid-100"] == 1
    assert [what for what, n in times.items() if n > 1 and what != "enabled"] == [f"second-{on}"]


async def test_a_call_that_was_cut_off_is_not_repeated_once_it_is_disabled(tmp_path):
    kill_in(tmp_path, "Look", "looked-up")
    (tmp_path / "disabled").touch()
    assert "no longer enabled" in (await see_through(tmp_path, "Look")).result
    assert happened(tmp_path).count("looked-up") == 1
