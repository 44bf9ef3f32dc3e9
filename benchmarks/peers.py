"""Clerkwork beside its peers: each in turn, each in a fresh process, with medians over rounds."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))
QUIET = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Row(NamedTuple):
    work: str
    figure: str
    ours: str
    # A peer that has several ways to do the work is credited with its best.
    peers: dict[str, list[str]]
    target: float | None
    postgres: bool = False


def both(*functions):
    return {
        "LangGraph": [f"with_langgraph {name}" for name in functions],
        "DBOS": [f"with_dbos {name}" for name in functions],
    }


UNSTORED = {
    "LangGraph": ["with_langgraph turns_unstored"],
    "OpenAI Agents": ["with_openai_agents turns_unstored"],
    "Pydantic AI": ["with_pydantic_ai turns_unstored"],
}
IMPORTS = {
    name: [f"importing {name.lower().replace(' ', '_')}"]
    for name in ("DBOS", "LangGraph", "Pydantic AI")
}
STORED = {"LangGraph": ["with_langgraph turns"]}
CONCURRENT = both("concurrent", "concurrent_threads")
ROWS = [
    Row("1,000 durable steps in one run", "rate", "with_clerkwork steps", both("steps"), 3),
    Row("The same with a `def` function", "rate", "with_clerkwork steps_def", both("steps"), None),
    Row("Three-step runs, one after another", "rate", "with_clerkwork runs", both("runs"), 3),
    Row("Three-step runs, 100 at once", "rate", "with_clerkwork concurrent", CONCURRENT, 20),
    Row("A journalled agent turn (scripted model)", "ms", "with_clerkwork turns", STORED, 4),
    Row("The same, against peers that store nothing", "ms", "with_clerkwork turns", UNSTORED, 1),
    Row("Bytes stored after 200 turns", "bytes", "with_clerkwork turns", STORED, 4),
    Row("Import and define one function", "ms", "importing clerkwork", IMPORTS, 2),
    Row(
        "PostgreSQL: 1,000 steps",
        "rate",
        "with_clerkwork steps",
        {"DBOS": ["with_dbos steps"]},
        2,
        True,
    ),
    Row(
        "PostgreSQL: runs, 100 at once",
        "rate",
        "with_clerkwork concurrent",
        {"DBOS": CONCURRENT["DBOS"]},
        4,
        True,
    ),
]


@functools.cache
def measure(piece, round, postgres):
    environment = {**os.environ, **QUIET, "PYTHONPATH": str(HERE), "BENCHMARK_POSTGRES": postgres}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "contenders", *piece.split()]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{piece} failed. Are the peers installed (`--group peers`)?\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def shown(value, figure):
    if figure == "bytes":
        return f"{value / 1000:,.0f} kB"
    return f"{value:,.0f}/s" if figure == "rate" else f"{value:,.{2 if value < 20 else 0}f} ms"


def compare(row, rounds, postgres):
    """The row's cells, and the median over rounds of our ratio to that round's best peer."""
    best = max if row.figure == "rate" else min
    ours, theirs, ratios = [], {name: [] for name in row.peers}, []
    for round in range(rounds):
        ours.append(measure(row.ours, round, postgres)[row.figure])
        for name, pieces in row.peers.items():
            theirs[name].append(best(measure(p, round, postgres)[row.figure] for p in pieces))
        rival = best(figures[-1] for figures in theirs.values())
        ratios.append(ours[-1] / rival if best is max else rival / ours[-1])
    peers = ", ".join(f"{n} {shown(statistics.median(f), row.figure)}" for n, f in theirs.items())
    return shown(statistics.median(ours), row.figure), peers, statistics.median(ratios)


def main():
    from support.servers import PostgresServer, postgres_programs

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="rows whose name holds this text")
    options = parser.parse_args()
    ratios = {}
    print(
        "| Work | Clerkwork | Peers | Times better than the best | Target |\n|---|---|---|---|---|"
    )
    for row in (row for row in ROWS if options.only in row.work):
        if not row.postgres:
            ours, peers, ratio = compare(row, options.rounds, "")
        elif postgres_programs():
            with PostgresServer() as server:
                ours, peers, ratio = compare(row, options.rounds, server.url)
        else:
            print(f"| {row.work} | PostgreSQL is not installed | | | |")
            continue
        ratios[row.work] = ratio
        verdict = (
            "" if row.target is None else f"{row.target}{'' if ratio >= row.target else ', missed'}"
        )
        print(f"| {row.work} | {ours} | {peers} | {ratio:.1f} | {verdict} |", flush=True)
    floor = statistics.median(measure("floor steps", n, "")["rate"] for n in range(options.rounds))
    print(f"| Floor: one bare SQLite commit a step | {shown(floor, 'rate')} | | | |\n\n```text")
    for work, ratio in ratios.items():
        print(f"{work:<44}{'█' * round(ratio / max(ratios.values()) * 40) or '▏'} {ratio:.1f}")
    print("```")


if __name__ == "__main__":
    main()
