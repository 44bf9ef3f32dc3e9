"""The crash tests at full size. They count faults, not time, and take a few minutes."""

import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.chaos import kill_at_random
from support.cluster import weather_a_storm
from support.servers import PostgresServer, TemporalServer

from clerkwork.journal.privacy.sealing import new_key


def report(work, trial):
    """Each trial ends in an audit, which raises on a lost write, a second effect or a stuck run."""
    with tempfile.TemporaryDirectory() as folder:
        counts = asyncio.run(trial(Path(folder)))
    figures = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    print(f"| {work} | {figures}; audit passed | no fault |", flush=True)


def main():
    os.environ["CLERKWORK_KEY"] = new_key()
    print("| Work | Measured | Target |\n|---|---|---|")
    report(
        "Random `kill -9`, SQLite", lambda f: kill_at_random(f, str(f / "runs.db"), 1000, seed=2027)
    )
    with PostgresServer() as server:
        report(
            "Four workers on PostgreSQL: kills, a freeze, a database crash",
            lambda folder: weather_a_storm(folder, server, server.url, 10_000, kills=10),
        )
    if shutil.which("temporal"):
        with PostgresServer() as server, TemporalServer() as temporal:
            options = ("--temporal", temporal.address)
            report(
                "The same on Temporal",
                lambda folder: weather_a_storm(
                    folder, server, server.url, 500, *options, freeze=15
                ),
            )


if __name__ == "__main__":
    main()
