import asyncio
import re
import sqlite3
from contextlib import closing

import pytest
from pydantic import SecretStr
from support import clerkwork
from support.servers import PASSWORD
from support.waiting import until

import clerkwork as cw
from clerkwork.agents import Reply
from clerkwork.errors import JournalError, SealError
from clerkwork.journal.privacy.sealing import new_key

psycopg = pytest.importorskip("psycopg")


@cw.function
async def double(n: int) -> int:
    return 2 * n


async def test_workers_that_start_together_migrate_once(postgres_journal, tmp_path):
    with pytest.raises(JournalError, match="journal migrate"):
        await cw.Clerk(postgres_journal, migrate=False).__aenter__()
    clerks = await asyncio.gather(
        *(cw.Clerk(postgres_journal, [double]).__aenter__() for _ in range(4))
    )
    assert await (await clerks[0].start(double, {"n": 1})).result() == 2
    await asyncio.gather(*(clerk.__aexit__() for clerk in clerks))
    assert (
        clerkwork("journal", "migrate", "--journal", postgres_journal, cwd=tmp_path).returncode == 0
    )


async def test_both_dialects_have_the_same_columns_and_indexes(
    postgres_journal, postgres_server, tmp_path
):
    async with cw.Clerk(postgres_journal), cw.Clerk(tmp_path / "runs.db"):
        pass
    with closing(sqlite3.connect(tmp_path / "runs.db")) as lite:
        ours = lite.execute(
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_xinfo(m.name) c UNION "
            "SELECT tbl_name, name FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
        ).fetchall()
    with psycopg.connect(postgres_server.url) as connection:
        theirs = connection.execute(
            "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = %(s)s "
            "UNION SELECT tablename, indexname FROM pg_indexes WHERE schemaname = %(s)s "
            "AND indexname !~ '_p?key$'",
            {"s": postgres_journal.rpartition("=")[2]},
        ).fetchall()
    assert {row for row in theirs if row[0] != "receipts"} == set(ours)


async def test_polling_alone_is_enough_behind_a_pooler(postgres_journal):
    pooled = f"{postgres_journal}&pooler=transaction"
    async with cw.Clerk(pooled, [double]), cw.Clerk(pooled, [double], worker=False) as web:
        run = await web.start(double)
        await run.answer((await run.wait()).questions[0], "4")
        assert await run.result() == 8


async def test_broadcasts_of_any_size_cross_connections(postgres_journal):
    heard, sent = [], ['é😀"' * 5000, {"n": 1}]
    async with cw.Clerk(postgres_journal) as one, cw.Clerk(postgres_journal) as two:
        with two.database.listening("ping", heard.append):
            await until(lambda: one.database.broadcast("ping", 0) or heard)
        with two.database.listening("topic", (received := []).append):
            for message in sent:
                one.database.broadcast("topic", message)
            await until(lambda: received == sent)


@pytest.mark.parametrize("held", [True, False])
async def test_a_commit_whose_reply_is_lost_takes_effect_once(postgres_journal, monkeypatch, held):
    real, armed = psycopg.Connection.commit, []

    def commit(connection):
        if armed and armed.pop():
            (real if held else psycopg.Connection.rollback)(connection)
            raise psycopg.OperationalError("the connection dropped")
        real(connection)

    async with cw.Clerk(postgres_journal, [double], worker=False) as clerk:
        run = await clerk.start(double)
        monkeypatch.setattr(psycopg.Connection, "commit", commit)
        armed.append(True)
        await run.set_attributes({"written": "once"})
        assert [event.type for event in await run.events()] == ["run.started", "attributes.set"]
    assert not armed


async def test_a_step_whose_reply_is_lost_is_recorded_once(postgres_journal, monkeypatch):
    real, lost = psycopg.AsyncRawCursor.execute, []

    async def execute(cursor, *arguments):
        lost.append(await real(cursor, *arguments))
        raise psycopg.OperationalError("the connection dropped")

    monkeypatch.setattr(psycopg.AsyncRawCursor, "execute", execute)

    @cw.workflow
    async def twice(ctx: cw.Context) -> int:
        return await ctx.call(double, n=await ctx.call(double, n=1))

    async with cw.Clerk(postgres_journal, [twice]) as clerk:
        run = await clerk.start(twice)
        assert await run.result() == 4
        assert len(await run.events()) == 6
    assert lost


async def test_a_different_or_missing_key_is_refused_at_the_door(postgres_journal, monkeypatch):
    async with cw.Clerk(postgres_journal):
        pass
    for key in (new_key(), ""):
        monkeypatch.setenv("CLERKWORK_KEY", key)
        with pytest.raises(SealError, match="CLERKWORK_KEY"):
            await cw.Clerk(postgres_journal).__aenter__()


async def test_without_any_key_no_secret_is_stored_or_lost(postgres_journal, monkeypatch):
    minted = []

    @cw.function
    async def mint(seed: SecretStr | None = None) -> SecretStr:
        minted.append(1)
        return SecretStr("token")

    monkeypatch.delenv("CLERKWORK_KEY")
    async with cw.Clerk(postgres_journal, [mint]) as clerk:
        with pytest.raises(SealError):
            await clerk.start(mint, {"seed": "s"})
        state = await (await clerk.start(mint)).wait()
    assert (state.stalled, minted) == (True, [])


def test_a_password_appears_in_no_message(postgres_server, tmp_path):
    url = postgres_server.url
    for broken in [
        url.replace(PASSWORD, PASSWORD + "-wrong"),
        url.replace(PASSWORD, f"x%zz{PASSWORD}"),
        url.replace(PASSWORD, f"x/{PASSWORD}").replace("clerk:", "127.0.0.1:"),
        re.sub(r"postgres$", "absent", url),
        url + "?nonsense=1",
        url.replace("postgresql", "mysql"),
    ]:
        done = clerkwork("runs", "--journal", broken, cwd=tmp_path)
        assert done.returncode in (1, 2)
        assert PASSWORD not in done.stderr
        assert len(done.stderr.splitlines()) == 1, done.stderr


async def test_a_reply_streams_to_another_process_before_it_is_whole(postgres_journal):
    seen = asyncio.Event()

    class Scripted:
        name = "scripted"

        async def reply(self, prompt, on_text):
            words = ""
            while not seen.is_set():
                words += "word "
                on_text("word ")
                await asyncio.sleep(0.02)
            return Reply(words)

    agent = cw.Agent("desk", model=Scripted())
    async with (
        cw.Clerk(postgres_journal, [agent], worker=False) as web,
        cw.Clerk(postgres_journal, [agent]),
    ):
        run, text = await web.start(agent, "Hello"), ""
        async for event in run.stream():
            if event.type == "text":
                text += event.text
                seen.set()
        assert text == await run.result()


async def test_a_password_in_an_output_schema_needs_the_key_before_the_call(
    postgres_journal, monkeypatch
):
    minted = []
    contract = cw.Contract(
        "mint", {"type": "object"}, outputs={"type": "string", "format": "password"}
    )
    mint = cw.Function(contract, lambda values, call: minted.append(1) or "token")
    monkeypatch.delenv("CLERKWORK_KEY")
    async with cw.Clerk(postgres_journal, [mint]) as clerk:
        state = await (await clerk.start(mint)).wait()
    assert (state.stalled, minted) == (True, [])
