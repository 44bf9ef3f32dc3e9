import asyncio
import json
import re
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import SecretStr
from support import clerkwork, clerkwork_json
from support.waiting import status_of

import clerkwork as cw
from clerkwork.errors import JournalError, SealError
from clerkwork.journal.export import RecordChanged, export, verify
from clerkwork.journal.privacy.sealing import new_key

FIXTURES = Path(__file__).parent / "fixtures"


@cw.function
async def unlock(pin: SecretStr, door: int) -> str:
    return f"{door}:{pin.get_secret_value() == 'hunter-22'}"


def tamper(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(sql)


async def park(journal):
    async with cw.Clerk(journal, [unlock]) as clerk:
        await (
            await clerk.start(unlock, {"pin": "hunter-22"}, id="r", attributes={"k": "v"})
        ).wait()


async def finish(journal):
    async with cw.Clerk(journal, [unlock]) as clerk:
        run = await clerk.get("r")
        await run.answer((await run.wait()).questions[0], "3")
        return await run.wait()


def test_a_format_1_journal_with_a_parked_run_resumes(desk):
    tamper(desk / "old.db", (FIXTURES / "format-1.sql").read_text())
    env = {"CLERKWORK_JOURNAL": "old.db", "CLERKWORK_KEY": "A" * 43 + "="}
    for reply in ["1500", "HS-42", "api_key"]:
        state = clerkwork_json("answer", "parked", reply, cwd=desk, env=env)
    assert (state["result"]["price"], state["attributes"]) == ("37800.00", {"team": "eu"})


async def test_a_newer_journal_is_refused(tmp_path):
    await park(tmp_path / "runs.db")
    tamper(tmp_path / "runs.db", "PRAGMA user_version = 99")
    with pytest.raises(JournalError, match=r"format 99.*Upgrade"):
        await finish(tmp_path / "runs.db")


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE events SET data = 'cos\nsystem\n(S''touch pwned''\ntR.' WHERE type = 'run.started'",
        "UPDATE events SET data = '{}' WHERE type = 'question.asked'",
        "UPDATE events SET data = replace(data, 'unlock', 'os.system') WHERE type = 'step.started'",
        "UPDATE events SET sealed = substr(sealed, 1, 30) WHERE sealed IS NOT NULL",
    ],
)
async def test_a_tampered_row_runs_no_code(tmp_path, change):
    await park(tmp_path / "runs.db")
    tamper(tmp_path / "runs.db", change)
    state = await finish(tmp_path / "runs.db")
    assert state.stalled, state


async def test_a_locked_database_delays_a_write_and_loses_nothing(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [unlock]) as clerk:
        with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            starting = asyncio.create_task(clerk.start(unlock, {"pin": "hunter-22", "door": 1}))
            await asyncio.sleep(0.3)
            assert not starting.done()
        assert await (await starting).result() == "1:True"


def test_a_full_disk_refuses_new_work_and_keeps_a_result_until_there_is_room(tmp_path):
    program = """
import asyncio, os, resource, clerkwork as cw
calls = []
def limit(size): resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
@cw.function
async def pay() -> str:
    calls.append(1)
    limit(os.path.getsize("runs.db-wal"))
    return "paid" * 10_000
async def main():
    async with cw.Clerk("runs.db", [pay]) as clerk:
        run = await clerk.start(pay)
        while not calls: await asyncio.sleep(0.01)
        (refusal,) = await asyncio.gather(clerk.start(pay), return_exceptions=True)
        assert isinstance(refusal, cw.ClerkworkError), refusal
        limit(resource.RLIM_INFINITY)
        assert (await run.result(), calls, len(await clerk.runs())) == ("paid" * 10_000, [1], 1)
asyncio.run(main())
"""
    assert resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


async def test_verify_names_the_first_changed_event(tmp_path):
    await park(journal := tmp_path / "runs.db")
    await finish(journal)
    record = clerkwork("export", "r", "--journal", journal, cwd=tmp_path).stdout
    assert "hunter-22" not in record
    for text, code, words in [
        (record.replace("\n", "\r\n\r\n"), 0, "unchanged"),
        (record.replace('"reply": "3"', '"reply": "4"'), 1, "Event 4 (question.answered)"),
    ]:
        (tmp_path / "record.jsonl").write_text(text)
        done = clerkwork("verify", "record.jsonl", cwd=tmp_path)
        assert (done.returncode, words in done.stdout + done.stderr) == (code, True)


async def test_dropping_any_line_of_a_record_is_noticed(journal):
    await park(journal)
    async with cw.Clerk(journal, worker=False) as clerk:
        lines = list(map(json.dumps, await clerk.database.read(export, "r")))
    assert verify(lines)[0] == 3
    for index in range(len(lines)):
        with pytest.raises(RecordChanged):
            verify(lines[:index] + lines[index + 1 :])


async def test_rotating_a_key_file(tmp_path):
    await park(journal := tmp_path / "runs.db")
    key_file = tmp_path / "runs.db.key"
    old = key_file.read_text().strip()
    assert clerkwork("key", "rotate", "--journal", journal, cwd=tmp_path).returncode == 0
    key_file.write_text(key_file.read_text().replace(old, ""))
    assert (await finish(journal)).result == "3:True"


async def test_rotating_the_key_in_the_environment(journal, tmp_path, monkeypatch):
    old, new = new_key(), new_key()
    monkeypatch.setenv("CLERKWORK_KEY", old)
    await park(journal)
    both = {"CLERKWORK_KEY": f"{new},{old}"}
    assert clerkwork("key", "rotate", "--journal", journal, cwd=tmp_path, env=both).returncode == 0
    with pytest.raises(SealError):
        await park(journal)
    monkeypatch.setenv("CLERKWORK_KEY", new)
    assert (await finish(journal)).result == "3:True"


async def test_a_journal_moves_to_postgres_with_its_parked_runs(tmp_path, postgres_journal):
    await park(tmp_path / "runs.db")
    copy = ("journal", "copy", tmp_path / "runs.db", postgres_journal)
    assert "verified 1 runs" in clerkwork(*copy, cwd=tmp_path).stdout
    assert "already has runs" in clerkwork(*copy, cwd=tmp_path).stderr
    state = await finish(postgres_journal)
    assert (state.result, state.attributes) == ("3:True", {"k": "v"})
    async with cw.Clerk(postgres_journal, [unlock]) as clerk:
        await status_of(await clerk.start(unlock), "waiting")


async def test_the_oldest_journal_migrates_to_the_schema_of_a_new_one(tmp_path):
    async def schema(name):
        async with cw.Clerk(tmp_path / name, worker=False) as clerk:
            query = "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"
            found = await clerk.database.read(lambda tx: tx.rows(query))
        return {name: re.sub(r"--.*", "", sql).split() for name, sql in found}

    tamper(tmp_path / "old.db", (FIXTURES / "format-1.sql").read_text())
    assert await schema("old.db") == await schema("new.db")
