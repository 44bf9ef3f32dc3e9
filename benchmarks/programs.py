"""Generated programs against a plain run of each. It counts faults, not time.

`tests/support/generated` has the method. A first argument sets how many programs there are.
"""

import asyncio
import logging
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.generated.trial import run_trial
from support.generated.workers import in_this_process
from support.servers import PostgresServer

from clerkwork.journal.privacy.sealing import new_key

BATCH = 100
# A worker spends much of its time waiting for the disk or for people.
PROCESSES = 2 * os.cpu_count()


def batch(seeds, postgres=None, worker=in_this_process):
    """The journal and ledger of a batch that finds a fault are kept."""
    logging.disable(logging.ERROR)
    folder = Path(tempfile.mkdtemp(prefix="clerkwork-programs-"))
    journal = f"{postgres}?schema=batch_{seeds[0]}" if postgres else folder / "runs.db"
    try:
        counts = asyncio.run(run_trial(folder, journal, seeds, worker))
    except AssertionError as fault:
        print(f"Fault among the seeds in {seeds}, kept in {folder}: {fault}", file=sys.stderr)
        return Counter(faults=1)
    shutil.rmtree(folder)
    return counts


def report(work, counts):
    faults = counts.pop("faults", 0)
    figures = ", ".join(f"{count:,} {what}" for what, count in counts.most_common())
    print(f"| {work} | {figures} | {faults} |", flush=True)
    return faults


def on_both_stores(measure, total):
    """A tenth of the work is done on PostgreSQL."""
    os.environ["CLERKWORK_KEY"] = new_key()
    print("| Store | Counted | Faults |\n|---|---|---|")
    with PostgresServer() as server, ProcessPoolExecutor(PROCESSES) as pool:
        faults = report("SQLite", measure(pool, 0, total - total // 10, None))
        faults += report("PostgreSQL", measure(pool, 10**6, total // 10, server.url))
    sys.exit(bool(faults))


def run_programs(pool, first, count, postgres):
    seeds = range(first, first + count)
    batches = [pool.submit(batch, seeds[n : n + BATCH], postgres) for n in range(0, count, BATCH)]
    return sum((each.result() for each in batches), Counter())


if __name__ == "__main__":
    on_both_stores(run_programs, int(sys.argv[1]) if sys.argv[1:] else 20_000)
