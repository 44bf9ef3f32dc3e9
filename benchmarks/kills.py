"""The generated programs of `programs.py`, with every worker a process that ends by `kill -9`.

A first argument sets how many kills there are at least.
"""

import sys
from collections import Counter

from programs import PROCESSES, batch, on_both_stores
from support.generated.workers import in_a_process

# Few programs in a batch, since the last ones to end leave a worker little to be killed in.
BATCH = 40


def kill_workers(pool, first, kills, postgres):
    counts = Counter()
    while counts["kills"] < kills and not counts["faults"]:
        starts = range(first, first := first + PROCESSES * BATCH, BATCH)
        batches = [pool.submit(batch, range(n, n + BATCH), postgres, in_a_process) for n in starts]
        counts = sum((each.result() for each in batches), counts)
    return counts


if __name__ == "__main__":
    on_both_stores(kill_workers, int(sys.argv[1]) if sys.argv[1:] else 2000)
