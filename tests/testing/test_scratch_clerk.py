from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.waiting import until

import clerkwork as cw
from clerkwork.testing import ScratchClerk


@cw.function
def pay(invoice: int) -> str:
    raise AssertionError("the real payment ran")


@cw.workflow
async def settle(ctx: cw.Context) -> str:
    receipt = await ctx.call(pay, invoice=7)
    for _ in range(3):
        await ctx.sleep(timedelta(days=10))
    return receipt


@pytest.mark.parametrize("recorded", [True, False])
async def test_replaced_functions_a_staged_crash_and_a_moved_clock(recorded):
    payments = []
    fake = {pay: lambda invoice: payments.append(invoice) or "receipt"}
    async with ScratchClerk([settle], replace=fake) as clerk:
        clerk.crash_after("pay", recorded=recorded)
        run = await clerk.start(settle)
        for reply in [] if recorded else ["done", "receipt"]:
            await run.answer((await run.wait()).questions[0], reply)
        await clerk.advance(timedelta(days=29))
        assert (await run.state()).status == "sleeping"
        await clerk.advance(timedelta(days=2))
        assert await run.result() == "receipt"
        assert (payments, clerk.crashes) == ([7], 1)


async def test_a_schedule_fires_once_however_many_workers_there_are(journal):
    fired = []

    @cw.function
    async def report() -> None:
        fired.append(1)

    daily = [cw.Schedule("daily", "0 9 * * *", report, timezone="Asia/Tokyo")]
    async with cw.Clerk(journal, schedules=daily) as one, cw.Clerk(journal, schedules=daily) as two:
        later = one.database.clock() + 3 * 86400
        one.database.clock = two.database.clock = lambda: later
        await until(lambda: fired)
        (run,) = await one.runs(attributes={"$schedule": "daily"})
    moment = datetime.strptime(run.id, "daily:%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    assert moment.astimezone(ZoneInfo("Asia/Tokyo")).hour == 9
    assert 0 <= later - moment.timestamp() < 86400
    assert fired == [1]


@pytest.mark.parametrize(
    ("cron", "zone", "mentions"),
    [
        ("daily", "UTC", "five fields"),
        ("0 25 * * *", "UTC", "hour"),
        ("0 9 * * *", "Mars", "time zone"),
    ],
)
def test_a_bad_schedule_is_refused_when_declared(cron, zone, mentions):
    with pytest.raises(cw.ClerkworkError, match=mentions):
        cw.Schedule("s", cron, pay, timezone=zone)
