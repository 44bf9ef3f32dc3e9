import json
import os
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
from support import clerkwork, clerkwork_json, command_line
from support.browser import browser_page
from support.fleet import agent, running_hub, snapshot, started
from support.proxy import self_signed
from support.waiting import until

import clerkwork as cw
from clerkwork.serve.hub.store import Identity, Store


@cw.function
def weigh(weight: int) -> int:
    return weight


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "hub.db")) as store:
        yield store


async def machine(folder, table, **runs):
    """A folder with these runs, whose code must never be loaded by `publish`."""
    (folder / "functions").mkdir(parents=True)
    (folder / "functions" / "broken.py").write_text("raise SystemExit('the code ran')")
    (folder / "agent.toml").write_text(f"[fleet]\n{table}")
    async with cw.Clerk(folder / ".clerkwork" / "journal.db") as clerk:
        for run_id, arguments in runs.items():
            labels = {"task": "JIRA-12", "repository": "/home/MARKER"}
            await (await clerk.start(weigh, arguments, id=run_id, attributes=labels)).wait()
    return folder


async def test_a_dry_run_prints_exactly_what_leaves(tmp_path, wire):
    folder = await machine(tmp_path, f'hub = "{wire.url}"\nagents = true', asks={})
    (folder / ".env").write_text(
        "CLERKWORK_FLEET_TOKEN=cwm_x\r\nCLERKWORK_FLEET_MACHINE=Bu\u0308ro 2\r\n"
    )
    printed = clerkwork("publish", "--dry-run", cwd=folder).stdout
    assert not wire.bodies
    assert clerkwork("publish", cwd=folder).stdout == "Published Büro 2. Agents: 1.\n"
    sent = wire.bodies[0].decode()
    times = [str(json.loads(text)["taken_at"]) for text in (printed, sent)]
    assert printed.replace(*times) == f"{sent}\n"


async def test_a_worker_publishes_and_a_call_does_not(desk, wire):
    (desk / "agent.toml").write_text(f'[fleet]\nhub = "{wire.url}"\nagents = true')
    (desk / ".env").write_text("CLERKWORK_FLEET_TOKEN=cwm_x")
    assert clerkwork("call", "quote_shipping", "--id", "asks", cwd=desk).returncode == 3
    assert not wire.bodies
    with subprocess.Popen(command_line("worker"), cwd=desk) as worker:
        try:
            await until(lambda: wire.bodies)
        finally:
            worker.kill()
    (sent,) = json.loads(wire.bodies[0])["agents"]
    assert (sent["run_id"], sent["activity"]) == ("asks", "blocked")


def test_publishing_is_off_by_default(desk):
    done = clerkwork("publish", cwd=desk, env={"CLERKWORK_FLEET_TOKEN": "cwm_x"})
    assert (done.returncode, "No hub is named" in done.stderr) == (2, True)


def test_tokens_are_made_listed_and_revoked(tmp_path):
    token = clerkwork("hub", "token", "add", "laptop", cwd=tmp_path).stdout.strip()
    listed = clerkwork_json("hub", "token", "list", cwd=tmp_path)
    assert [(each["name"], each["role"]) for each in listed["tokens"]] == [("laptop", "machine")]
    assert token.startswith("cwm_") and token not in json.dumps(listed)
    codes = [clerkwork("hub", "token", "revoke", "laptop", cwd=tmp_path).returncode for _ in "12"]
    assert codes == [0, 2]


async def test_over_https_and_across_a_kill(tmp_path, store):
    cert, key = self_signed(tmp_path)
    folder = await machine(tmp_path / "laptop", 'machine = "laptop"\nagents = true', asks={})
    store.accept(snapshot("attic", time.time() - 7200, agent("old")))
    env = {
        "CLERKWORK_FLEET_TOKEN": store.add_token(Identity("machine", "laptop")),
        "CLERKWORK_FLEET_READER_TOKEN": store.add_token(Identity("reader", "ann")),
        "no_proxy": "*",
    }
    with running_hub(store, "--cert", cert, "--key", key) as url:
        untrusted = clerkwork("publish", "--hub", url, cwd=folder, env=env)
        assert (untrusted.returncode, "CERTIFICATE_VERIFY" in untrusted.stderr) == (1, True)
        env["SSL_CERT_FILE"] = str(cert)
        assert clerkwork("publish", "--hub", url, cwd=folder, env=env).returncode == 0
    with running_hub(store) as url:
        lines = clerkwork("fleet", "--hub", url, cwd=folder, env=env).stdout.splitlines()
    assert lines[0] == "2 machines, 1 stale. Agents: 1 blocked, 1 working."
    assert lines[3].split()[:2] == ["blocked", "laptop"] and lines[3].endswith("JIRA-12")
    assert lines[4].split()[:7] == ["working", "attic", "2", "h", "ago", "(stale)", "old"]


async def test_three_publishers_show_as_one_fleet_in_a_browser_over_https(tmp_path, store):
    from playwright.async_api import expect

    machines = {
        "a-server": ("agents = true", {"ended": {"weight": 1}}),
        "b-private": ("", {"MARKER": {}}),
        "<i>laptop": ("agents = true", {"asks": {}}),
    }
    store.accept(snapshot("attic", time.time() - 7200, agent("old")))
    cert, key = self_signed(tmp_path)
    with running_hub(store, "--cert", cert, "--key", key) as url, ExitStack() as publishers:
        for index, (name, (setting, runs)) in enumerate(machines.items()):
            table = f'hub = "{url}"\nmachine = "{name}"\ninterval = 1\n{setting}'
            folder = await machine(tmp_path / str(index), table, **runs)
            env = os.environ | {"CLERKWORK_FLEET_TOKEN": store.add_token(Identity("machine", name))}
            env |= {"SSL_CERT_FILE": str(cert), "no_proxy": "*"}
            publishers.enter_context(started("publish", "--watch", cwd=folder, env=env))
        async with browser_page(ignore_https_errors=True) as page:
            await page.goto(url)
            await expect(page.locator("main")).not_to_contain_text("link")
            await page.get_by_label("Token").fill(store.add_token(Identity("reader", "ann")))
            await page.get_by_role("button", name="Sign in").click()
            await expect(page.locator("#summary")).to_have_text("4 machines, 1 stale")
            assert [cookie["secure"] for cookie in await page.context.cookies()] == [True]
            rows, cards = page.locator("#agents tbody tr"), page.locator("#machines li")
            await expect(rows.locator(".mono")).to_have_text(["asks", "old", "ended"])
            await expect(rows).to_contain_text(["<i>laptop", "2 h ago · stale", "JIRA-12"])
            await expect(cards).to_contain_text(["1 blocked", "1 done", "not shared", "stale"])
            assert "MARKER" not in await page.content()

            async with cw.Clerk(folder / ".clerkwork" / "journal.db", [weigh]) as clerk:
                run = await clerk.get("asks")
                await run.answer((await run.state()).questions[0].id, "5")
                await run.result()
            await expect(rows.locator(".pill")).to_have_text(["working", "done", "done"])
            await cards.get_by_text("a-server").click()
            await expect(rows.locator(".mono")).to_have_text(["ended"])
