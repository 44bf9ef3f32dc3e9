"""One bare SQLite commit a step, and nothing else."""

import sqlite3

from contenders import STEPS, Stopwatch


def steps():
    database = sqlite3.connect("floor.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (n)")
    # As Clerkwork does. A WAL that is soon reused syncs faster than one that grows.
    database.execute("PRAGMA wal_autocheckpoint = 200")
    with Stopwatch() as watch:
        for n in range(STEPS):
            database.execute("INSERT INTO t VALUES (?)", [n])
    assert database.execute("SELECT count(*) FROM t").fetchone() == (STEPS,)
    return {"rate": STEPS / watch.seconds}
