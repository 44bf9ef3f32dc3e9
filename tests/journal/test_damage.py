import asyncio
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from pydantic import SecretStr
from support import bytes_under, clerkwork

import clerkwork as cw
from clerkwork.errors import JournalError, NotFound
from clerkwork.journal.verifying import verify_journal

paid = []


@cw.function(idempotent=True)
def quote() -> int:
    return 1234567


@cw.function
def pay(amount: int, pin: SecretStr) -> None:
    paid.append(amount)


@cw.workflow
async def order(ctx: cw.Context, pin: SecretStr) -> None:
    await ctx.call(pay, amount=await ctx.call(quote), pin=pin)
    await ctx.call(pay, amount=await ctx.ask("Tip?", int), pin=pin)


async def park(journal):
    """Two runs of seven events each, which wait for a tip."""
    async with cw.Clerk(journal, [order]) as clerk:
        for id in ("hurt", "whole"):
            await (await clerk.start(order, {"pin": "hunter-22"}, id=id)).wait()
    paid.clear()


async def change(journal, sql):
    async with cw.Clerk(journal, worker=False) as clerk:
        assert await clerk.database.write(lambda tx: tx.execute(sql))


async def tip_both(journal):
    """The error of the first run, once the second has been seen to finish."""
    async with cw.Clerk(journal, [order]) as clerk:
        states = []
        for id, tip in [("hurt", 1), ("whole", 2)]:
            run = await clerk.get(id)
            await run.answer((await run.state()).questions[0], tip)
            states.append(await run.wait())
        assert (states[0].stalled, states[1].status, paid) == (True, "completed", [2])
        (problem,) = (await verify_journal(clerk.database)).problems
        assert problem.removeprefix("Run hurt: ") in states[0].error
        assert await clerk.forget("hurt") == 1
        assert (await verify_journal(clerk.database)).problems == []
        assert (await (await clerk.get("hurt")).events())[-1].type == "run.cancelled"
    return states[0].error


def event(seq):
    return f"WHERE position = {1 << 32 | seq}"


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (f"UPDATE events SET data = replace(data, '123', '923') {event(3)}", "3 of the run is dam"),
        (f"UPDATE events SET at = at + 1 {event(2)}", "2 of the run is damaged"),
        (f"UPDATE events SET type = 'step.failed' {event(5)}", "5 of the run is damaged"),
        (f"UPDATE events SET sealed = NULL {event(1)}", "1 of the run is damaged"),
        *((f"DELETE FROM events {event(n)}", f"{n} of the run is missing") for n in (1, 4, 7)),
        (f"DELETE FROM events WHERE position < {2 << 32}", "1 of the run is missing"),
    ],
)
async def test_damage_stalls_that_run_alone_and_it_can_still_be_erased(journal, sql, words):
    await park(journal)
    await change(journal, sql)
    assert words in await tip_both(journal)


async def test_any_flipped_bit_of_a_stored_result_is_noticed(tmp_path):
    await park(journal := tmp_path / "runs.db")
    whole, chance = journal.read_bytes(), random.Random(1)
    with closing(sqlite3.connect(journal)) as stored:
        (data,) = stored.execute(f"SELECT data FROM events {event(3)}").fetchone()
    start = whole.rindex(data.encode())
    for bit in range(8):
        flipped = bytearray(whole)
        flipped[start + chance.randrange(-22, len(data))] ^= 1 << bit
        journal.write_bytes(flipped)
        paid.clear()
        assert "Event 3 of the run is damaged" in await tip_both(journal)


async def test_a_message_that_goes_missing_while_its_run_is_held_stalls_it(journal):
    go_on = asyncio.Event()

    @cw.function
    async def slow() -> None:
        paid.append("began")
        await go_on.wait()

    @cw.workflow
    async def listen(ctx: cw.Context) -> int:
        await ctx.call(slow)
        return await ctx.receive("n")

    def send_and_lose(tx):
        tx.execute("UPDATE runs SET mail = 3")

    async with cw.Clerk(journal, [listen]) as clerk:
        run = await clerk.start(listen)
        while len(await run.events()) < 2:
            await asyncio.sleep(0.01)
        await clerk.database.write(send_and_lose)
        go_on.set()
        assert "Event 3 of the run is missing" in (await run.wait()).error


async def test_a_message_that_a_renewal_left_unread_is_missed_too(journal):
    @cw.workflow
    async def listen(ctx: cw.Context, again: bool = True) -> None:
        await ctx.receive("wake")
        if again:
            await ctx.renew({"again": False})

    async with cw.Clerk(journal, [listen]) as clerk:
        run = await clerk.start(listen, {"again": True})
        await run.wait(through_sleep=0)
        await run.send("later")
        await run.send("wake")
        await run.wait(through_sleep=0)
        assert await clerk.check_replay() == {}
    await change(journal, f"DELETE FROM events {event(3)} AND type = 'message.received'")
    async with cw.Clerk(journal, [listen], worker=False) as clerk:
        assert "Event 3 of the run is missing" in (await clerk.check_replay())[run.id]


async def test_verify_checks_a_whole_journal(tmp_path):
    await park(journal := tmp_path / "runs.db")
    done = clerkwork("verify", "runs.db", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "The journal's 2 runs and 14 events are whole.\n")
    await change(journal, f"DELETE FROM events {event(7)}")
    await change(journal, "DELETE FROM runs WHERE id = 'whole'")
    done = clerkwork("verify", "--journal", journal, cwd=tmp_path)
    assert done.returncode == 1
    assert "Run hurt: Event 7 of the run is missing" in done.stdout
    assert "Run number 2 has events" in done.stdout


async def test_an_emptied_journal_is_refused_but_a_new_or_deleted_one_is_not(tmp_path):
    (journal := tmp_path / "runs.db").touch()
    await park(journal)
    for left in (b"", b"\n"):
        journal.write_bytes(left)
        with pytest.raises(JournalError, match="has been emptied"):
            await park(journal)
        assert journal.read_bytes() == left
    journal.unlink()
    await park(journal)


async def test_a_clerk_that_only_looks_creates_no_journal(journal, tmp_path):
    for _ in range(2):
        with pytest.raises(NotFound, match="There is no journal"):
            await cw.Clerk(journal, create=False).__aenter__()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("words", ["runs", "answer r yes", "check --replay"])
def test_commands_refuse_a_misspelt_journal(desk, words):
    done = clerkwork(*words.split(), "--journal", "typo.db", cwd=desk)
    assert "There is no journal" in done.stderr
    assert not list(desk.rglob("*.db"))


def test_a_folder_without_a_journal_has_no_runs(desk):
    assert clerkwork("runs", cwd=desk).stdout == "No runs.\n"
    assert not list(desk.rglob("*.db"))


async def test_erasing_without_room_leaves_a_journal_that_opens_and_finishes_later(tmp_path):
    program = """
import asyncio, os, resource, clerkwork as cw
@cw.function
def note(text: str) -> None: ...
async def main():
    async with cw.Clerk("runs.db", [note]) as clerk:
        await (await clerk.start(note, {"text": "private"}, id="old")).wait()
        for _ in range(10): await (await clerk.start(note, {"text": "z" * 100_000})).wait()
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("runs.db") // 2, -1))
    async with cw.Clerk("runs.db", [note]) as clerk:
        print(*await asyncio.gather(clerk.forget("old"), return_exceptions=True))
    async with cw.Clerk("runs.db", [note]) as clerk:
        assert (await (await clerk.get("old")).state()).expired
asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Free twice the file's size" in done.stdout
    async with cw.Clerk(tmp_path / "runs.db", worker=False) as clerk:
        await clerk.database.wait_until_erased()
        assert b"private" not in bytes_under(tmp_path)
