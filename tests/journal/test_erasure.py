import asyncio
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bytes_under, clerkwork
from support.waiting import status_of

import clerkwork as cw
from clerkwork.errors import Conflict
from clerkwork.journal.privacy.erasure import parse_retention


@cw.function
async def echo(text: str) -> str:
    return text


@cw.workflow
async def inner(ctx: cw.Context, text: str) -> str:
    return await ctx.call(echo, text=text) + await ctx.call(echo)


@cw.workflow
async def outer(ctx: cw.Context, text: str) -> str:
    return await ctx.call(inner, text=text)


@cw.workflow
async def leaves_a_child(ctx: cw.Context, text: str) -> str:
    return (await ctx.start(inner, {"text": text})).id


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("0", ("delete", True, False)),
        (None, ("keep", True, False)),
        ("default", ("keep", True, False)),
        ("1", ("keep", True, True)),
        *((raw, ("keep", False, True)) for raw in ["00", " 0", "-0", "0.0", "", "0\n", "1\n", "٠"]),
    ],
)
def test_the_stored_value(raw, expected):
    parsed = parse_retention(raw)
    assert (parsed.mode, parsed.well_formed, parsed.unsupported, parsed.raw) == (*expected, raw)


@given(st.text("0-+. \n1٠"))
def test_only_exactly_zero_deletes(raw):
    assert (parse_retention(raw).mode == "delete") == (raw == "0")


@pytest.mark.parametrize("argument", [False, 0.0, "0", 1, None])
async def test_any_other_argument_is_refused(tmp_path, argument):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        with pytest.raises(cw.ClerkworkError, match="retention"):
            await clerk.start(echo, retention=argument)


async def test_the_data_is_gone_before_the_result_returns(journal, tmp_path):
    async with cw.Clerk(journal, [outer]) as clerk:
        run = await clerk.start(
            outer, {"text": "PRIVATE-a"}, id="r", retention=0, attributes={"k": "v"}
        )
        await run.answer((await run.wait()).questions[0], "PRIVATE-b")
        assert await run.result() == "PRIVATE-aPRIVATE-b"
        assert b"PRIVATE" not in bytes_under(tmp_path)
        assert (await run.wait()).result == "PRIVATE-aPRIVATE-b"
    async with cw.Clerk(journal, [outer]) as clerk:
        child, root = await clerk.runs(status="completed")
        assert root.attributes == {"k": "v", "$retention": "0"}
        for erased in (child, root):
            assert "PRIVATE" not in str(await erased.events())
            with pytest.raises(cw.RunExpired):
                await erased.result()
        await clerk.start(outer, {"text": "PRIVATE-a"}, id="r")
        with pytest.raises(Conflict):
            await clerk.start(outer, {"text": "other"}, id="r")


async def test_erasure_waits_for_the_last_child(journal):
    async with cw.Clerk(journal, [leaves_a_child]) as clerk:
        run = await clerk.start(leaves_a_child, {"text": "x"}, retention=0)
        child = await clerk.get(await run.result())
        assert not (await status_of(child, "waiting")).expired
        await child.cancel()
        assert [found.summary.expired for found in await clerk.runs()] == [True, True]


@pytest.mark.parametrize("by_retention", [True, False])
async def test_no_byte_is_left_among_kept_runs_that_share_its_pages(tmp_path, by_retention):
    chance = random.Random(3)

    @cw.workflow
    async def chatter(ctx: cw.Context, word: str, sizes: list[int]) -> None:
        for size in sizes:
            await ctx.call(echo, text=word * size)

    async def one(clerk, private):
        sizes = [chance.choice([1, 5, 30, 100, 900]) for _ in range(chance.randrange(1, 12))]
        values = {"word": "PRIVATE" if private else "public.", "sizes": sizes}
        terms = {"retention": 0} if by_retention else {"principal": cw.Principal("p")}
        await (await clerk.start(chatter, values, **(terms if private else {}))).result()

    async with cw.Clerk(tmp_path / "runs.db", [chatter]) as clerk:
        for _ in range(6):
            await asyncio.gather(*(one(clerk, chance.random() < 0.5) for _ in range(100)))
            await clerk.forget(principal="p")
            assert bytes_under(tmp_path).count(b"PRIVATE") == 0


async def test_another_programs_reader_holds_up_only_the_result_that_must_be_erased(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [echo]) as clerk:
        with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as backup:
            backup.execute("BEGIN").execute("SELECT count(*) FROM runs")
            run = await clerk.start(echo, {"text": "PRIVATE"}, retention=0)
            result = asyncio.create_task(run.result())
            await status_of(run, "completed")
            assert await (await clerk.start(echo, {"text": "other"})).result() == "other"
            assert not result.done()
        assert await result == "PRIVATE"
        assert b"PRIVATE" not in bytes_under(tmp_path)


async def test_a_start_with_retention_is_not_the_same_as_a_kept_run(journal):
    async with cw.Clerk(journal, [echo]) as clerk:
        await (kept := await clerk.start(echo, {"text": "x"}, id="r")).result()
        with pytest.raises(Conflict):
            await clerk.start(echo, {"text": "x"}, id="r", retention=0)
        await kept.fork()
        assert await clerk.forget("r") == 2


def test_a_crash_before_the_checkpoint_cannot_skip_it(tmp_path):
    program = """
import os, clerkwork as cw
from clerkwork.journal.stores.sqlite.store import SQLite
SQLite._scrub = lambda self: os.kill(os.getpid(), 9)
@cw.function
def echo(text: str) -> str: return text
cw.run(echo, {"text": "PRIVATE"}, journal="runs.db", retention=0)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -9
    assert b"PRIVATE" in bytes_under(tmp_path)

    async def reopen():
        async with cw.Clerk(tmp_path / "runs.db", worker=False) as clerk:
            assert (await (await clerk.runs())[0].wait()).expired
            assert b"PRIVATE" not in bytes_under(tmp_path)

    asyncio.run(reopen())


async def test_prune_and_forget(journal, tmp_path):
    async def erased():
        return {run.id for run in await clerk.runs(children=False) if run.summary.expired}

    def command(*words):
        return asyncio.to_thread(clerkwork, *words, "--journal", journal, cwd=tmp_path)

    async with cw.Clerk(journal, [outer, echo]) as clerk:
        await (await clerk.start(echo, {"text": "PRIVATE"}, id="old")).wait()
        for name, terms in [
            ("one", {}),
            ("talk", {"conversation": "c"}),
            ("own", {"principal": cw.Principal("p")}),
        ]:
            await (await clerk.start(outer, {"text": "PRIVATE"}, id=name, **terms)).wait()
        assert "erased: 0" in (await command("prune", "--older-than", "30d")).stdout
        assert await clerk.prune(0) == 1
        assert await erased() == {"old"}
        assert await clerk.forget("one") == 2
        assert await clerk.forget(conversation="c") == 2
        assert await erased() == {"old", "one", "talk"}
        assert "erased: 2" in (await command("forget", "--principal", "p")).stdout
        assert await clerk.runs(status="waiting") == []
        assert b"PRIVATE" not in bytes_under(tmp_path)
