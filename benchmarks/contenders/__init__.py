"""The same work in each framework. `python -m contenders MODULE FUNCTION` measures one piece."""

import gc
import os
import time
from pathlib import Path

STEPS = 1000
RUNS = 500
AT_ONCE = 100
TURNS = 200
# Untimed turns that come first, as an untimed run does for the other work.
WARM_UP = 3
RESULT = "x" * 200
POSTGRES = os.environ.get("BENCHMARK_POSTGRES")


class Stopwatch:
    def __enter__(self):
        # Imports leave a full collection due, which would fall inside some timings and not others.
        gc.collect()
        self._began = time.perf_counter()
        return self

    def __exit__(self, *exception):
        self.seconds = time.perf_counter() - self._began


def stored_bytes():
    """The size of the database once its last connection has closed."""
    return sum(path.stat().st_size for path in Path().glob("*.db*"))
