from datetime import UTC, datetime

import pytest

import clerkwork as cw
from clerkwork.journal.queries import settings
from clerkwork.runs.schedules import ScheduleState, ScheduleTimer


@cw.function
def payroll() -> None: ...


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture
async def clerk(journal):
    async with cw.Clerk(journal, [payroll], worker=False) as clerk:
        yield clerk


def worker(clerk, cron, timezone="UTC"):
    """A function that lets a new worker look at these times, and gives the times that fired."""
    schedule = cw.Schedule("pay", cron, payroll, timezone=timezone)
    timer = ScheduleTimer(clerk.database, schedule, payroll)

    async def look(*times):
        before = {run.id for run in await clerk.runs()}
        for time in times:
            clerk.database.clock = lambda time=time: at(time)
            await timer.run_due()
        return sorted(run.id[4:-3] for run in await clerk.runs() if run.id not in before)

    return look


@pytest.mark.parametrize(
    ("cron", "zone", "following"),
    [
        ("0 3 1 * *", "UTC", "20300401T0300"),
        ("0 2 10 * *", "UTC", "20300410T0200"),
        ("0 2 1 * *", "America/New_York", "20300401T0600"),
    ],
)
async def test_an_edit_fires_no_time_that_has_passed(clerk, cron, zone, following):
    assert await worker(clerk, "0 2 1 * *")("2030-02-28", "2030-03-01 02:00") == ["20300301T0200"]
    edited = worker(clerk, cron, zone)
    assert await edited("2030-03-15", "2030-03-16") == []
    assert await worker(clerk, cron, zone)("2030-03-17") == []
    assert await edited("2030-04-11") == [following]


@pytest.mark.parametrize(
    ("before", "edits", "until", "fired"),
    [
        ("0 2 * * *", ["0 14 * * *"], ["03-01 14:00", "03-02 14:00"], ["20300302T1400"]),
        ("0 2 * * *", ["0 14 * * *", "0 15 * * *"], ["03-01 14:00", "03-01 15:00"], []),
        ("0 2 * * *", ["30 2 * * *"], ["03-01 02:30", "03-02 02:30"], ["20300302T0230"]),
        ("0 2 * * FRI", ["0 2 * * SUN"], ["03-03 02:00", "03-10 02:00"], ["20300310T0200"]),
        ("0 2 1 * *", ["0 2 20 * *"], ["03-20 02:00", "04-20 02:00"], ["20300420T0200"]),
        ("0 2 1 3 *", ["0 2 1 4 *"], ["04-01 02:00"], []),
        ("0 2 * * *", ["0 2,14 * * *"], ["03-01 14:00"], ["20300301T1400"]),
        ("0 2,12 * * *", ["0 3,13 * * *"], ["03-01 03:00", "03-01 13:00"], ["20300301T1300"]),
    ],
)
async def test_a_time_that_has_fired_does_not_fire_again_where_it_is_moved_to(
    clerk, before, edits, until, fired
):
    assert await worker(clerk, before)("2030-02-28 23:00", "2030-03-01 02:00") == ["20300301T0200"]
    for cron in edits:
        assert await (look := worker(clerk, cron))("2030-03-01 02:10") == []
    assert await look(*(f"2030-{time}" for time in until)) == fired


async def test_a_time_that_was_missed_before_an_edit_fires_once(clerk):
    await worker(clerk, "0 2 1 * *")("2030-02-28")
    assert await worker(clerk, "0 1 1 * *")("2030-03-02", "2030-03-03") == ["20300301T0200"]


async def test_in_a_rolling_deploy_every_worker_follows_the_newest_line(clerk):
    old, new = worker(clerk, "0 2 * * *"), worker(clerk, "0 3 * * *")
    await old("2030-03-01 00:00")
    await new("2030-03-01 01:00")
    assert await old("2030-03-01 02:00") + await new("2030-03-01 02:00") == []
    assert await old("2030-03-01 03:00") + await new("2030-03-01 03:00") == ["20300301T0300"]


@pytest.mark.parametrize("before", [[], ["2030-03-01"]])
async def test_it_recovers_from_a_clock_that_was_far_ahead(clerk, before):
    look = worker(clerk, "0 2 * * *")
    await look(*before, "2031-03-01 12:00", "2031-03-02 12:00")
    fired = await look("2030-03-01 01:00", "2030-03-01 02:00", "2030-03-02 02:00")
    assert fired == ["20300301T0200", "20300302T0200"]


async def test_a_clock_that_was_behind_fires_nothing_again(clerk):
    look = worker(clerk, "0 2 * * *")
    assert await look("2030-03-01 12:00", "1970-01-02", "2030-03-01 13:00") == []
    times = ["2030-03-02 02:00", "2030-03-02 01:50", "2030-03-02 02:00"]
    assert await look(*times) == ["20300302T0200"]


@pytest.mark.parametrize(("cron", "fired"), [("0 2 1 * *", ["20300401T0200"]), ("0 3 1 * *", [])])
async def test_what_format_1_kept_of_a_schedule_carries_over(clerk, cron, fired):
    await clerk.database.write(settings.put, "schedule:pay", str(at("2030-03-01 02:00")))
    assert await worker(clerk, cron)("2030-04-15") == fired


@pytest.mark.parametrize("cron", ["30 2 * * *", "0 3 * * *", "*/20 * * * *", "15 1-3 * * *"])
@pytest.mark.parametrize("day", ["2030-03-30", "2030-10-26"])
def test_looking_back_finds_the_times_that_looking_ahead_does_as_the_clocks_change(cron, day):
    table = ScheduleState(cron, "Europe/Brussels", at(day))
    moments = [at(day) + 300 * step for step in range(600)]
    ahead = {time for now in moments if (time := table.next_time(now)) <= moments[-1]}
    assert {table.due(now) for now in moments} - {None} == ahead
