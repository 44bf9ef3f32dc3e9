"""Runs that start by the clock."""

import json
import re
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from clerkwork.errors import UsageError
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.queries import lifecycle, settings
from clerkwork.journal.queries.conversations import find_run
from clerkwork.runs.privacy import wrapped_arguments
from clerkwork.runs.programs import Target, arguments_for, exact_arguments
from clerkwork.runs.starting import StartOptions, new_run
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.redact import Redact

# A worker looks at least this often, since another may have brought an edit.
_LONGEST_PAUSE = 60.0
# A line with this many times in the period of an edit is not counted through.
_MOST_MOVED = 1000


@dataclass(frozen=True)
class Schedule:
    """Starts `target` at each time of a cron expression, once however many workers there are.

    After downtime it fires once, for the latest time that was missed. An edit counts from when a
    worker starts with it.
    """

    name: str
    cron: str
    target: Target | str
    arguments: Any = None
    _: KW_ONLY
    timezone: str = "UTC"
    on_question: Literal["ask", "fail"] = "ask"
    priority: int = 0

    def __post_init__(self) -> None:
        from cronsim import CronSimError

        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z0-9._-]{1,40}", self.name):
            raise UsageError(
                f"A schedule's name is 1 to 40 letters, digits or `. _ -`, not {self.name!r}."
            )
        try:
            next(_times(self.cron, self.timezone, 0.0))
        except (CronSimError, StopIteration, AttributeError) as error:
            raise UsageError(
                f"The schedule `{self.name}` has the cron expression {self.cron!r}: "
                f"{str(error).lower() or 'it never fires'}. Write five fields, as in '0 9 * * MON-FRI'."
            ) from None
        except (KeyError, ValueError, OSError, TypeError):
            raise UsageError(
                f"The schedule `{self.name}` has the unknown time zone {self.timezone!r}. "
                "Use a name such as 'Europe/Brussels'."
            ) from None


def _times(cron: str, timezone: str, start: float, *, reverse: bool = False) -> Iterator[float]:
    from cronsim import CronSim

    moments = CronSim(cron, datetime.fromtimestamp(start, ZoneInfo(timezone)), reverse=reverse)
    return (moment.timestamp() for moment in moments)


class ScheduleState(NamedTuple):
    """What the journal keeps of a schedule. Which times have fired shows in the ids of its runs."""

    cron: str
    timezone: str
    # Times up to this one came before the timetable did.
    since: float
    # Takes its place while the clock is behind it. One of the two clocks was wrong.
    fallback: float | None = None
    # Times up to this one have fired already, as the earlier times that an edit moved here.
    moved_until: float | None = None

    def next_time(self, now: float) -> float:
        return next(_times(self.cron, self.timezone, now))

    def latest_time(self, now: float) -> float:
        return next(_times(self.cron, self.timezone, int(now) + 1, reverse=True))

    def seen_at(self, now: float) -> "ScheduleState":
        """Recover from a clock that was ahead, without trusting one that is behind."""
        behind = now < self.since and (self.fallback is None or now < self.fallback)
        return self._replace(fallback=now) if behind else self

    def due(self, now: float) -> float | None:
        """The time that should have fired by now, if there is one."""
        since = self.fallback if now < self.since and self.fallback is not None else self.since
        latest = self.latest_time(now)
        has_moved = self.moved_until is not None and self.since < latest <= self.moved_until
        return latest if latest > since and not has_moved else None

    def replacing(self, old: "ScheduleState", now: float) -> "ScheduleState":
        """An edit that only moves the times of a day, say, does not bring today's round again."""
        start, end = _period_of_edit(old, self, now)
        before, after = old._times_in(start, end), self._times_in(start, end)
        fired = sum(time <= max(now, old.moved_until or now) for time in before)
        is_a_move = len(before) == len(after) < _MOST_MOVED
        return self._replace(moved_until=after[fired - 1]) if fired and is_a_move else self

    def _times_in(self, start: float, end: float) -> list[float]:
        times = takewhile(lambda time: time < end, _times(self.cron, self.timezone, start - 1))
        return list(islice(times, _MOST_MOVED))


def _period_of_edit(old: ScheduleState, new: ScheduleState, now: float) -> tuple[float, float]:
    """The present hour, day, week, month or year, by the largest field that differs."""
    pairs = zip(old.cron.split()[-4:], new.cron.split()[-4:], strict=True)
    hour, day, month, weekday = (before != after for before, after in pairs)
    local = datetime.fromtimestamp(now, ZoneInfo(old.timezone))
    start = local.replace(minute=0, second=0, microsecond=0)
    midnight, length = start.replace(hour=0), timedelta(hours=1)
    if month:
        start = midnight.replace(month=1, day=1)
        length = start.replace(year=start.year + 1) - start
    elif day:
        start = midnight.replace(day=1)
        length = timedelta(monthrange(start.year, start.month)[1])
    elif weekday:
        start, length = midnight - timedelta(midnight.weekday()), timedelta(7)
    elif hour or old.timezone != new.timezone:
        start, length = midnight, timedelta(1)
    return start.timestamp(), (start + length).timestamp()


class ScheduleTimer:
    """Fires a schedule by the timetable of the worker that started last."""

    def __init__(
        self, database: Database, schedule: Schedule, target: Target, redact: Redact = None
    ) -> None:
        self._database = database
        self._schedule = schedule
        self._target = target
        values = arguments_for(target, schedule.arguments)
        for violation in target.contract.violations(values):
            if violation.keyword == "additionalProperties":
                raise UsageError(f"In the schedule `{schedule.name}`: {violation.message}")
        self._arguments = wrapped_arguments(target, values, KnownSecrets(redact=redact))
        self._details = {"exact": exact_arguments(target, schedule.arguments, self._arguments)}
        self._key = f"schedule:{schedule.name}"
        self._has_started = False
        # Between these two times there is nothing to do.
        self._looked = self._next = 0.0
        # Whatever is wrong with the options shows now, and not at night.
        self._new_run(None)

    def _new_run(self, run_id: str | None) -> lifecycle.NewRun:
        schedule = self._schedule
        options = StartOptions(
            id=run_id, on_question=schedule.on_question, priority=schedule.priority
        )
        reserved = {"$schedule": schedule.name}
        return new_run(
            self._database,
            self._target,
            self._arguments,
            options,
            details=self._details,
            reserved=reserved,
        )

    async def run_due(self) -> None:
        if not self._looked <= self._database.clock() < self._next:
            self._looked, self._next = await self._database.write(self._fire_if_due)
            self._has_started = True

    def _fire_if_due(self, tx: Transaction) -> tuple[float, float]:
        tx.lock(self._key)
        own = ScheduleState(self._schedule.cron, self._schedule.timezone, tx.now)
        stored = settings.get(tx, self._key)
        table = _read_timetable(stored, own).seen_at(tx.now) if stored else own
        if (due := table.due(tx.now)) is not None:
            run_id = f"{self._schedule.name}:{datetime.fromtimestamp(due, UTC):%Y%m%dT%H%M%SZ}"
            if not find_run(tx, run_id):
                lifecycle.create_all(tx, [self._new_run(run_id)])
        if not self._has_started and (table.cron, table.timezone) != (own.cron, own.timezone):
            has_fired = due is not None or table.moved_until is not None
            table = own.replacing(table, tx.now) if has_fired else own
        if (text := json.dumps(table._asdict())) != stored:
            settings.put(tx, self._key, text)
        return tx.now, min(table.next_time(tx.now), tx.now + _LONGEST_PAUSE)


def _read_timetable(stored: str, own: ScheduleState) -> ScheduleState:
    if isinstance(found := json.loads(stored), dict):
        return ScheduleState(**found)
    # Format 1 kept only the time that last fired or, with a fraction, when the schedule was new.
    edited = found == int(found) and own.latest_time(found) != found
    return own if edited else own._replace(since=found)
