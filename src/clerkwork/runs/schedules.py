"""Runs that start by the clock."""

import re
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from clerkwork.errors import UsageError
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.queries import lifecycle, settings
from clerkwork.runs.programs import Target, arguments_for
from clerkwork.runs.starting import StartOptions, new_run


@dataclass(frozen=True)
class Schedule:
    """Starts `target` at each time of a cron expression, once however many workers there are.

    After downtime it fires once, for the latest time that was missed.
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
            self.next_time(0.0)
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

    def next_time(self, after: float, *, reverse: bool = False) -> float:
        from cronsim import CronSim

        start = datetime.fromtimestamp(after, ZoneInfo(self.timezone))
        return next(CronSim(self.cron, start, reverse=reverse)).timestamp()


class ScheduleTimer:
    """One worker's view of a schedule. The journal remembers when it last fired."""

    def __init__(self, database: Database, schedule: Schedule, target: Target) -> None:
        self._database = database
        self._schedule = schedule
        self._target = target
        self._arguments = arguments_for(target, schedule.arguments)
        self._next = 0.0
        # Whatever is wrong with the options shows now, and not at night.
        self._new_run(None)

    def _new_run(self, run_id: str | None) -> lifecycle.NewRun:
        schedule = self._schedule
        options = StartOptions(
            id=run_id, on_question=schedule.on_question, priority=schedule.priority
        )
        reserved = {"$schedule": schedule.name}
        return new_run(self._database, self._target, self._arguments, options, reserved=reserved)

    async def run_due(self) -> None:
        if self._database.clock() >= self._next:
            self._next = await self._database.write(self._fire_if_due)

    def _fire_if_due(self, tx: Transaction) -> float:
        schedule, key = self._schedule, f"schedule:{self._schedule.name}"
        tx.lock(key)
        due = schedule.next_time(float(settings.put_once(tx, key, str(tx.now))))
        if due > tx.now:
            return due
        latest = max(due, schedule.next_time(int(tx.now) + 1, reverse=True))
        run_id = f"{schedule.name}:{datetime.fromtimestamp(latest, UTC):%Y%m%dT%H%M%SZ}"
        lifecycle.create_all(tx, [self._new_run(run_id)])
        settings.put(tx, key, str(latest))
        return schedule.next_time(latest)
