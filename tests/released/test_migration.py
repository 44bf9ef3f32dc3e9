import asyncio
import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest
from support import released_shop as shop

import clerkwork as cw
from clerkwork.errors import JournalError
from clerkwork.journal.stores import lock_files, migrating
from clerkwork.journal.verifying import verify_journal


def migrate_and_die(journal, statements):
    """Kill this process once the migration has run so many statements."""
    real = migrating.migrate_from

    def doomed(tx, *rest):
        execute, left = tx.execute, iter(range(statements - 1))

        def counted(*arguments):
            count = execute(*arguments)
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return count

        tx.execute = counted
        real(tx, *rest)

    with pytest.MonkeyPatch.context() as patch:
        store = "postgres" if "://" in journal else "sqlite"
        patch.setattr(f"clerkwork.journal.stores.{store}.store.migrate_from", doomed)
        patch.setattr(migrating, "_PAGE", 60)
        asyncio.run(cw.Clerk(journal, worker=False).__aenter__())


def test_a_kill_after_any_statement_of_the_migration_leaves_format_1(released_journal):
    async def open_without_migrating():
        async with cw.Clerk(released_journal, shop.TARGETS, worker=False, migrate=False) as clerk:
            return await verify_journal(clerk.database), await clerk.check_replay()

    for statements in range(1, 100):
        with pytest.raises(JournalError, match="journal migrate"):
            asyncio.run(open_without_migrating())
        victim = multiprocessing.get_context("fork").Process(
            target=migrate_and_die, args=(released_journal, statements)
        )
        victim.start()
        victim.join()
        if victim.exitcode != -signal.SIGKILL:
            break
    verified, stalled = asyncio.run(open_without_migrating())
    assert (verified.runs, verified.problems, stalled) == (31, [], {})
    assert statements > 6


async def test_migrated_events_are_checked_too(released_journal):
    async with cw.Clerk(released_journal, shop.TARGETS, worker=False) as clerk:
        for sql in [
            "UPDATE events SET data = replace(data, '10.500', '90.500')",
            f"DELETE FROM events WHERE position = {1 << 32 | 3}",
        ]:
            await clerk.database.write(lambda tx, sql=sql: tx.execute(sql))
        assert (await clerk.check_replay()).keys() == {"ask", "value"}


async def test_no_journal_is_migrated_under_a_worker_that_lives(released_journal, run_sql):
    run_sql(f"UPDATE workers SET id = 'old', expires = {time.time() + 600}")
    held = "://" not in released_journal and lock_files.lock(Path(f"{released_journal}-worker-old"))
    with pytest.raises(JournalError, match="A worker of an earlier Clerkwork"):
        await cw.Clerk(released_journal, worker=False).__aenter__()
    held.close() if held else run_sql("UPDATE workers SET expires = 0")
    async with cw.Clerk(released_journal, worker=False) as clerk:
        assert len(await clerk.runs()) == 31
