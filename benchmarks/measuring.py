"""What the benchmarks share."""

import statistics
import time


def row(work, measured, target=""):
    print(f"| {work} | {measured} | {target} |", flush=True)


async def milliseconds(work, rounds=1):
    """The median time that `work` takes."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        await work()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)
