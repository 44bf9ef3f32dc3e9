import asyncio
import json
import shutil
import signal
import subprocess

import pytest
from support import command_line, require
from support.chaos import Bank, kill_at_random
from support.cluster import weather_a_storm
from support.servers import PostgresServer, TemporalServer, postgres_programs
from support.waiting import questions_of, until

import clerkwork as cw
from clerkwork.journal.privacy.sealing import new_key

SLOW = """
import pathlib, time
import clerkwork as cw

@cw.function
def slow() -> str:
    with open("effects.log", "a") as log:
        print("slow", file=log)
    while not pathlib.Path("release").exists():
        time.sleep(0.01)
    return "from the first worker"
"""


async def test_random_kills_lose_nothing_and_repeat_nothing(tmp_path, journal):
    counts = await kill_at_random(tmp_path, journal, kills=24, seed=1)
    assert counts["acknowledged"] > 0


@pytest.fixture
async def mid_call(tmp_path, journal):
    """A worker process with a short lease, in the middle of a call that it must not repeat."""
    bank = Bank(tmp_path)
    (bank.folder / "functions" / "slow.py").write_text(SLOW)
    words = command_line("worker", "--journal", journal, "--lease", "2")

    @cw.function
    def slow() -> str:
        return "from the second worker"

    with subprocess.Popen(words, cwd=bank.folder) as process:
        try:
            async with cw.Clerk(journal, [slow], worker=False) as web:
                await web.start(slow, id="r")
            await until(lambda: bank.lines("effects.log"))
            async with cw.Clerk(journal, [slow]) as clerk:
                yield process, await clerk.get("r"), bank.folder / "release"
        finally:
            process.kill()


async def test_a_long_call_keeps_its_lease_and_sigterm_lets_it_finish(mid_call):
    process, run, release = mid_call
    process.terminate()
    await asyncio.sleep(3)
    release.touch()
    assert (await run.wait()).result == "from the first worker"
    assert await asyncio.to_thread(process.wait) == 0


async def test_writes_from_a_worker_that_lost_its_lease_are_refused(mid_call):
    process, run, release = mid_call
    process.send_signal(signal.SIGSTOP)
    try:
        # On SQLite a process that is frozen inside a commit holds up every writer until it thaws.
        (question,) = await asyncio.wait_for(questions_of(run), 20)
    finally:
        release.touch()
        process.send_signal(signal.SIGCONT)
    process.terminate()
    await asyncio.to_thread(process.wait)
    assert (await run.state()).questions == [question]
    assert question.kind == "in-doubt"
    assert "from the first worker" not in str(await run.events())


@pytest.fixture
def own_postgres(monkeypatch):
    require(postgres_programs(), "PostgreSQL")
    pytest.importorskip("psycopg")
    monkeypatch.setenv("CLERKWORK_KEY", new_key())
    with PostgresServer() as server:
        yield server


async def test_four_workers_weather_kills_a_freeze_and_a_database_crash(tmp_path, own_postgres):
    await weather_a_storm(tmp_path, own_postgres, own_postgres.url, 400, kills=2)


@pytest.mark.timeout(400)
async def test_the_same_on_temporal_whose_history_holds_only_ids(tmp_path, own_postgres):
    require(shutil.which("temporal"), "the Temporal server")
    client = pytest.importorskip("temporalio.client")
    with TemporalServer() as temporal:
        options = ("--temporal", temporal.address)
        await weather_a_storm(tmp_path, own_postgres, own_postgres.url, 60, *options, kills=1)
        connection = await client.Client.connect(temporal.address)
        payloads = set()
        async for listed in connection.list_workflows():
            async for event in connection.get_workflow_handle(listed.id).fetch_history_events():
                for attributes in (
                    field for _, field in event.ListFields() if hasattr(field, "ListFields")
                ):
                    for _, value in attributes.ListFields():
                        payloads |= {
                            json.loads(p.data or "null") for p in getattr(value, "payloads", ())
                        }
    assert {p for p in payloads if not isinstance(p, float | None)} == {f"t{n}" for n in range(60)}
