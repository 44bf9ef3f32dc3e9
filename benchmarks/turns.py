"""The cost of a journalled agent turn, with a scripted model and a 200-byte result.

In one run, a turn is a model call and a function call. In a conversation, each message is a run of
two turns, one that calls the function and one that answers, and a turn is half of that run.
"""

import asyncio
import itertools
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import clerkwork as cw
from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.testing import Call, ScriptedModel

TURNS = 2020
EARLY, LATE = slice(10, 30), slice(1990, 2010)
RESULT = "r" * 200


@cw.function
async def look(number: int) -> str:
    """Look something up."""
    return RESULT


def desk(model):
    instructions = "You are the clerk at a desk. Look things up, then answer. " * 10
    limits = cw.Limits(turns=TURNS + 1)
    return cw.Agent("desk", model=model, instructions=instructions, functions=[look], limits=limits)


def file_size(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.stat().st_size


async def json_bytes(run):
    """The size of each of a run's events, and of its records."""

    def measure(tx):
        number = tx.value("SELECT number FROM runs WHERE id = ?", [run.id])
        query = "SELECT length(data) FROM events WHERE position >> 32 = ? AND position >= ?"
        events = tx.rows(f"{query} AND position < ?", [number, number << 32, number + 1 << 32])
        records = tx.value("SELECT total(length(data)) FROM records WHERE run = ?", [run.id])
        return [size for (size,) in events], records

    return await run.clerk.database.read(measure)


async def one_run(path):
    """Seconds and JSON bytes for each turn."""
    stamps = []

    def script(prompt):
        stamps.append(time.perf_counter())
        return Call("look", {"number": len(stamps)}) if len(stamps) <= TURNS else "Done."

    async with cw.Clerk(path, [desk(ScriptedModel(script))]) as clerk:
        run = await clerk.start("desk", "Look it all up.")
        assert await run.result() == "Done."
        sizes, _ = await json_bytes(run)
        last = (await clerk.database.read(model_calls, run.id))[-1]
    assert [piece.text for piece in last.prompt.pieces].count(RESULT) == TURNS
    seconds = [after - before for before, after in itertools.pairwise(stamps)]
    return seconds, [sum(sizes[at : at + 3]) for at in range(1, 3 * TURNS, 3)], TURNS


async def one_conversation(path):
    seconds, sizes = [], []

    def script(prompt):
        return "Done." if prompt.pieces[-1].kind == "result" else Call("look", {"number": 1})

    async with cw.Clerk(path, [desk(ScriptedModel(script))]) as clerk:
        for _ in range(TURNS):
            began = time.perf_counter()
            run = await clerk.start("desk", "Look it up.", conversation="c")
            assert await run.result() == "Done."
            seconds.append((time.perf_counter() - began) / 2)
            events, records = await json_bytes(run)
            sizes.append((sum(events) + records) / 2)
        last = (await clerk.database.read(model_calls, run.id))[-1]
    assert [piece.text for piece in last.prompt.pieces].count(RESULT) == TURNS
    return seconds, sizes, 2 * TURNS


def main():
    print("| Work | Measured | Target |\n|---|---|---|")
    for work, unit, measure in [
        ("One run", "turn", one_run),
        ("One conversation", "message", one_conversation),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "runs.db"
            seconds, sizes, calls = asyncio.run(measure(path))
            on_disk = file_size(path) / calls
        print(
            f"| {work}: median time a turn | {statistics.median(seconds) * 1000:.2f} ms | 0.9 ms |"
        )
        print(f"| {work}: bytes on disk a turn | {on_disk:.0f} | 1,400 |")
        for name, figures in [("time", seconds), ("bytes", sizes)]:
            ratio = statistics.median(figures[LATE]) / statistics.median(figures[EARLY])
            print(
                f"| {work}: {name} of {unit} 2,000 against {unit} 20 | {ratio:.2f} times | 2 times |"
            )


if __name__ == "__main__":
    main()
