"""A hub in a process of its own, and snapshots to send it."""

import subprocess
from contextlib import contextmanager

from clerkwork import fleet
from clerkwork.fleet.snapshot import Snapshot
from support import command_line


@contextmanager
def started(*words, **options):
    """Run a command that goes on until it is stopped. Yields it and its first line."""
    line = command_line(*words)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline()
        finally:
            process.kill()


@contextmanager
def running_hub(store, *options):
    """Yields the hub's address. It ends by SIGKILL."""
    with started("hub", "--port", 0, "--store", store.path, *options) as (_, first_line):
        assert first_line.startswith("The hub is at ")
        yield first_line.split()[-1]


def agent(run_id, activity="working", **more):
    record = {"kind": "run", "state": "running", "run_id": run_id, "activity": activity}
    return fleet.clean(record | more)


def snapshot(machine, taken_at, *agents):
    return Snapshot(machine, taken_at, shares_agents=True, truncated=False, agents=list(agents))
