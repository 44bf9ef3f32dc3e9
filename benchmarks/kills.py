"""The generated programs of `programs.py`, with workers that are processes and end by `kill -9`.

A first argument sets how many kills there are at least.
"""

import math
import sys
from collections import Counter

from programs import batch, on_both_stores
from support.generated.workers import in_a_process, in_this_process

# Few programs in a batch, since the last ones to end leave a worker little to be killed in.
BATCH = 40
KILLS_IN_A_BATCH = 50


def killed_at_first(trial, fuse):
    """On a slow machine a killed worker gets little done, and a batch would take hundreds."""
    worker = in_a_process if trial.counts["kills"] < KILLS_IN_A_BATCH else in_this_process
    return worker(trial, fuse)


def kill_workers(pool, first, kills, postgres):
    counts = Counter()
    while (left := kills - counts["kills"]) > 0 and not counts["faults"]:
        starts = range(first, first := first + math.ceil(left / KILLS_IN_A_BATCH) * BATCH, BATCH)
        seeds = (range(start, start + BATCH) for start in starts)
        batches = [pool.submit(batch, each, postgres, killed_at_first) for each in seeds]
        counts = sum((each.result() for each in batches), counts)
    return counts


if __name__ == "__main__":
    on_both_stores(kill_workers, int(sys.argv[1]) if sys.argv[1:] else 2000)
