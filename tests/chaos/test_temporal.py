import shutil

import pytest
from support import require
from support.servers import TemporalServer
from support.waiting import status_of

import clerkwork as cw

client = pytest.importorskip("temporalio.client")


async def test_timers_and_mail_wake_a_long_run_whose_history_starts_afresh(
    postgres_journal, monkeypatch
):
    @cw.workflow
    async def tally(ctx: cw.Context) -> int:
        await ctx.sleep(1.5)
        return sum([await ctx.ask("How many?", int) for _ in range(6)])

    require(shutil.which("temporal"), "the Temporal server")
    monkeypatch.setattr("clerkwork.temporal.dispatch.TURNS_A_HISTORY", 2)
    with TemporalServer() as temporal:
        # This one knows nothing of Temporal, like a process that died before it could signal.
        async with cw.Clerk(postgres_journal, [tally], worker=False) as web:
            run = await web.start(tally)
            async with cw.Clerk(postgres_journal, [tally], temporal=temporal.address):
                for number in range(6):
                    await run.answer((await status_of(run, "waiting")).questions[0], number)
                assert await run.result() == 15
        connection = await client.Client.connect(temporal.address)
        statuses = [listed.status.name async for listed in connection.list_workflows()]
    assert "CONTINUED_AS_NEW" in statuses
