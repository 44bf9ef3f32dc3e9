"""The engine and the command line at their usual size, and at ten times that."""

import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from measuring import milliseconds, row

import clerkwork as cw
from clerkwork.folder.layout import create_folder

COMMAND = str(Path(sys.executable).with_name("clerkwork"))
PARKED = 100_000


@cw.function
async def echo(text: str) -> str:
    return text


@cw.workflow
async def repeat(ctx: cw.Context, times: int, size: int = 1, pause: bool = False) -> int:
    total = sum([len(await ctx.call(echo, text="x" * size)) for _ in range(times)])
    if pause:
        await ctx.receive()
    return total


@cw.workflow
async def fan_out(ctx: cw.Context, width: int, children: bool) -> int:
    calls = [
        ctx.call(repeat, times=1) if children else ctx.call(echo, text="x") for _ in range(width)
    ]
    return len(await asyncio.gather(*calls))


@cw.function(idempotent=True)
async def hang_once() -> float:
    if not Path("hung").exists():
        Path("hung").touch()
        await asyncio.Event().wait()
    return time.time()


async def sizes():
    async def timed(target, arguments, expected, **terms):
        async def work():
            assert await (await clerk.start(target, arguments, **terms)).result() == expected

        return await milliseconds(work, 3)

    async with cw.Clerk("sizes.db", [repeat, fan_out]) as clerk:
        for label, size in [("100 kB", 10**5), ("1 MB", 10**6)]:
            each = await timed(repeat, {"times": 10, "size": size}, 10 * size) / 10
            row(f"A step that takes and returns {label}", f"{each:.1f} ms")
        for label, children in [("calls", False), ("child runs", True)]:
            for width in (100, 1000):
                whole = await timed(fan_out, {"width": width, "children": children}, width)
                row(f"{width:,} parallel {label}", f"{whole:.0f} ms")
        row(
            "A three-step run with `retention=0`",
            f"{await timed(repeat, {'times': 3}, 3, retention=0):.1f} ms",
        )


async def resume(steps):
    async with cw.Clerk("long.db", [repeat]) as clerk:
        run = await clerk.start(repeat, {"times": steps, "pause": True})
        assert (await run.wait(through_sleep=60)).status == "sleeping"

    async def work():
        async with cw.Clerk("long.db", [repeat]) as clerk:
            await (again := await clerk.get(run.id)).send("")
            assert await again.result() == steps

    row(f"Resume a run of {steps:,} steps", f"{await milliseconds(work):.0f} ms")


def doomed():
    cw.run(hang_once, journal="takeover.db", id="r")


async def takeover():
    (victim := multiprocessing.get_context("spawn").Process(target=doomed)).start()
    while not Path("hung").exists():
        await asyncio.sleep(0.01)
    async with cw.Clerk("takeover.db", [hang_once]) as clerk:
        os.kill(victim.pid, signal.SIGKILL)
        killed = time.time()
        delay = await (await clerk.get("r")).result() - killed
    row("A neighbour resumes the run of a killed process", f"{delay * 1000:.0f} ms", "1 s")


async def parked():
    from clerkwork.folder.code import targets_in

    (quote,) = targets_in(Path("functions/shipping.py").resolve())
    async with cw.Clerk("parked.db", [quote]) as clerk:
        for thousand in range(PARKED // 1000):
            labels = ({"team": f"t{n % 50}", "batch": str(thousand)} for n in range(1000))
            runs = await asyncio.gather(*(clerk.start(quote, attributes=each) for each in labels))
            assert (await runs[-1].wait()).status == "waiting"
        filters = [{"team": "t7"}, {"batch": "3"}, {"team": "t7", "batch": "0"}]
        for wanted in filters:

            async def page(wanted=wanted):
                assert await clerk.runs(status="waiting", attributes=wanted, limit=50)

            what = f"A page of {PARKED:,} parked runs, by status and {' and '.join(wanted)}"
            row(what, f"{await milliseconds(page, 9):.1f} ms", "20 ms")


def idle_worker():
    """Reads /proc, so it needs Linux."""

    def cpu_seconds():
        fields = Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    with subprocess.Popen(
        [COMMAND, "worker", "--journal", "parked.db"], stderr=subprocess.PIPE
    ) as worker:
        worker.stderr.readline()
        time.sleep(1)
        before = cpu_seconds()
        time.sleep(10)
        percent = (cpu_seconds() - before) * 10
        peak = Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        worker.terminate()
    row(
        f"A worker with {PARKED:,} parked runs",
        f"{int(peak) / 1024:.0f} MB, {percent:.1f}% CPU",
        "150 MB, 1%",
    )


async def commands():
    async def command(code, *words):
        assert subprocess.run([COMMAND, *words], capture_output=True).returncode == code

    for journal, where in [("small.db", "a small journal"), ("parked.db", f"{PARKED:,} runs")]:
        os.environ["CLERKWORK_JOURNAL"] = journal
        new, asked = iter("abcde"), iter("abcde")
        for name, work, target in [
            ("--help", lambda: command(0, "--help"), "400 ms"),
            ("call", lambda new=new: command(3, "call", "quote_shipping", "--id", next(new)), ""),
            ("answer", lambda asked=asked: command(3, "answer", next(asked), "air"), "400 ms"),
            ("runs", lambda: command(0, "runs"), "400 ms"),
            ("show", lambda: command(0, "show", "a"), ""),
        ]:
            row(f"`clerkwork {name}`, {where}", f"{await milliseconds(work, 5):.0f} ms", target)


async def main():
    print("| Work | Measured | Target |\n|---|---|---|")
    await sizes()
    await resume(1000)
    await resume(10_000)
    await takeover()
    await parked()
    idle_worker()
    await commands()


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        create_folder(Path())
        asyncio.run(main())
