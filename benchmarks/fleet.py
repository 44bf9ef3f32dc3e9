"""The view of 1,000 machines with 200 agents each, and what publishing costs.

Each machine has one blocked agent, so the first page draws on as many snapshots as it can.
"""

import asyncio
import json
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx2
from measuring import milliseconds, row

import clerkwork as cw
from clerkwork import fleet
from clerkwork.serve.hub.store import Identity, Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import clerkwork
from support.browser import browser_page
from support.fleet import agent, running_hub, snapshot

MACHINES, AGENTS, RUNS = 1000, 200, 10_000


async def median_seconds(work, times=5):
    return f"{await milliseconds(work, times) / 1000:.3f} s"


def fill(store, url):
    tokens = {f"m-{n}": store.add_token(Identity("machine", f"m-{n}")) for n in range(MACHINES)}
    labels = {"model": "openai:gpt-5", "repository": "acme/shop", "runtime": "clerkwork"}
    activities = ["blocked"] + ["working", "idle", "done"] * AGENTS
    spent = 0.0
    with httpx2.Client(base_url=url, trust_env=False) as client:
        for name, token in tokens.items():
            agents = [
                agent(f"r-{name}-{n}", activities[n], task=f"JIRA-{n}", **labels)
                for n in range(AGENTS)
            ]
            body = snapshot(name, time.time(), *agents).encode()
            headers = {"Authorization": f"Bearer {token}"}
            began = time.perf_counter()
            assert client.post("/api/snapshots", content=body, headers=headers).json()["stored"]
            spent += time.perf_counter() - began
    row("Full snapshots that the hub takes, one after another", f"{MACHINES / spent:,.0f} a second")


async def in_the_terminal(url, token, folder):
    async def look(*options):
        env = {"CLERKWORK_FLEET_READER_TOKEN": token}
        return clerkwork("fleet", "--hub", url, *options, cwd=folder, env=env).stdout

    view = json.loads(await look("--json"))
    assert (len(view["machines"]), view["matching"]) == (MACHINES, MACHINES * AGENTS)
    assert [each["activity"] for each in view["agents"]] == ["blocked"] * 200

    async def first_page():
        assert (await look()).startswith(f"{MACHINES:,} machines")

    async def largest_page():
        assert len(json.loads(await look("--json", "--limit", 10_000))["agents"]) == 10_000

    size = f"{MACHINES:,} machines of {AGENTS} agents"
    row(f"`clerkwork fleet`, {size}, from process start", await median_seconds(first_page), "< 1 s")
    row("The same, with 10,000 agents on the page", await median_seconds(largest_page, 3))


async def in_the_browser(url, token):
    async with browser_page() as page:
        await page.goto(f"{url}/sign-in?token={token}")
        for what, path, items, count in [
            ("The fleet page", "/", "#agents tbody tr", 200),
            ("The page of all machines", "/machines", "#machines li", MACHINES),
        ]:

            async def load(path=path, items=items, count=count):
                await page.goto(url + path)
                await page.evaluate("new Promise(drawn => requestAnimationFrame(drawn))")
                assert await page.locator(items).count() == count

            row(f"{what}, drawn in Chromium", await median_seconds(load), "< 1 s")


async def on_a_machine(folder):
    @cw.function
    async def chore() -> None:
        pass

    async with cw.Clerk(folder / "runs.db") as clerk:
        runs = await asyncio.gather(*(clerk.start(chore) for _ in range(RUNS)))
        await asyncio.gather(*(run.result() for run in runs))

        async def survey():
            taken = await fleet.preview(clerk.database, {"agents": True})
            assert (len(taken.agents), taken.truncated) == (AGENTS, True)

        row(f"Taking a snapshot of a journal of {RUNS:,} runs", await median_seconds(survey))


async def main(folder):
    print("| Work | Measured | Target |\n|---|---|---|")
    with closing(Store(folder / "hub.db")) as store:
        token = store.add_token(Identity("reader", "benchmark"))
        with running_hub(store) as url:
            fill(store, url)
            await in_the_terminal(url, token, folder)
            if shutil.which("chromium"):
                await in_the_browser(url, token)
    await on_a_machine(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
