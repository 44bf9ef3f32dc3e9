"""`clerkwork serve` on loopback: runs a second through the API, and pages with many runs stored.

The load generator shares the machine with the server. The journal is SQLite at full durability.
"""

import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clerkwork as cw
from clerkwork.folder.code import targets_in

STORED = int(os.environ.get("RUNS", 100_000))
SECONDS = 5
CONNECTIONS = 64
TOKEN = "benchmark"
CODE = """
import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel

@cw.function
async def add(a: int, b: int) -> int:
    return a + b

@cw.workflow
async def three_steps(ctx: cw.Context, n: int) -> int:
    for _ in range(3):
        n = await ctx.call(add, a=n, b=1)
    return n

@cw.workflow
async def many_steps(ctx: cw.Context) -> None:
    for n in range(10_000):
        await ctx.call(add, a=n, b=1)

def script(prompt):
    return "It is **3**." if prompt.pieces[-1].kind == "result" else Call("add", {"a": 1, "b": 2})

desk = cw.Agent("desk", model=ScriptedModel(script), recipes=[cw.Recipe("sums", "1.0.0", functions=[add])])
"""
# Each page, and some text that it must hold.
PAGES = {
    "/inbox": "waiting for a person",
    "/inbox?kind=approve": "Nothing is waiting",
    "/inbox/run-0": "Answer",
    "/runs": "Three steps",
    "/runs?status=waiting": "Waiting",
    "/runs?status=failed": "No runs found",
    "/runs?attribute=team=7": "team=7",
    "/runs?attribute=team=7&status=failed": "No runs found",
    "/runs?name=desk": "turn-19",
    "/runs?recipe=sums": "turn-19",
    "/runs/turn-19": "Manifest",
    "/runs/turn-19/prompt?step=1": "What the model saw",
    "/runs/turn-19/why": "Find the cause",
    "/runs/long": "9,900 earlier steps",
    "/inbox/long": "Done",
    "/chat/talk": "<strong>3</strong>",
    "/forms": "Three steps",
    "/forms/add": "Start",
}


async def store_runs(folder):
    """A conversation of 20 turns, a long run, and many of which one in ten waits for a person."""
    async with cw.Clerk(folder / "runs.db", targets_in(folder / "functions" / "sums.py")) as clerk:
        for n in range(20):
            await (await clerk.start("desk", "Add", id=f"turn-{n}", conversation="talk")).result()
        await (await clerk.start("many_steps", id="long")).result()

        async def store(n):
            arguments = {"a": n, "b": 1} if n % 10 else {"a": n}
            run = await clerk.start(
                "add", arguments, id=f"run-{n}", attributes={"team": str(n % 10)}
            )
            await (run.result() if n % 10 else run.wait())

        for first in range(0, STORED, 500):
            await asyncio.gather(*map(store, range(first, min(first + 500, STORED))))


class Connection:
    """A bare HTTP/1.1 client, so that the server gets most of the machine."""

    @classmethod
    async def open(cls, port):
        self = cls()
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def request(self, line, body=b""):
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)
        reply = await self.reader.readuntil(b"\r\n\r\n")
        assert reply.startswith(b"HTTP/1.1 200"), reply
        return await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))


async def through_the_api(port):
    """Each connection starts a run and waits for its result, over and over."""
    latencies, began = [], time.perf_counter()

    async def client():
        connection, n = await Connection.open(port), 0
        while (sent := time.perf_counter()) < began + SECONDS:
            body = b'{"target": "three_steps", "arguments": {"n": %d}}' % (n := n + 1)
            state = json.loads(await connection.request("POST /api/runs?wait=30", body))
            assert (state["status"], state["result"]) == ("completed", n + 3), state
            latencies.append(time.perf_counter() - sent)

    await asyncio.gather(*(client() for _ in range(CONNECTIONS)))
    return len(latencies) / (time.perf_counter() - began), statistics.quantiles(latencies, n=100)[
        98
    ]


async def page_times(port):
    connection, times = await Connection.open(port), {}
    for path, text in PAGES.items():
        for _ in range(7):
            sent = time.perf_counter()
            page = await connection.request(f"GET {path}")
            times.setdefault(path, []).append(time.perf_counter() - sent)
            assert text in page.decode(), path
    return times


def report(rate, slow_run, times):
    medians = {path: statistics.median(each) for path, each in times.items()}
    slowest, coldest = max(medians, key=medians.get), max(times, key=lambda path: times[path][0])
    middle = statistics.median(medians.values())
    rows = [
        (f"Three-step runs through the API, {CONNECTIONS} connections", f"{rate:,.0f}/s", "500/s"),
        ("One such run, 99th percentile", f"{slow_run * 1000:.0f} ms", ""),
        *(
            (work, f"{seconds * 1000:.1f} ms", "100 ms")
            for work, seconds in [
                (f"The median of {len(times)} pages, {STORED:,} runs stored", middle),
                (f"The slowest page, `{slowest}`", medians[slowest]),
                (f"The slowest first load, `{coldest}`", times[coldest][0]),
            ]
        ),
    ]
    print("| Work | Measured | Target |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|")


async def main(folder):
    (folder / "functions").mkdir()
    (folder / "functions" / "sums.py").write_text(CODE)
    await store_runs(folder)
    with subprocess.Popen(
        [
            sys.executable,
            "-m",
            "clerkwork",
            "serve",
            "--port",
            "0",
            "--rate-limit",
            "0",
            "--journal",
            "runs.db",
        ],
        cwd=folder,
        env={**os.environ, "CLERKWORK_TOKEN": TOKEN},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            port = int(re.search(r":(\d+) ", server.stdout.readline())[1])
            report(*await through_the_api(port), await page_times(port))
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
