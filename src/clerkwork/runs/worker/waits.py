"""What a run's steps are waiting for, and whether the wait is worth spending in memory."""

import asyncio
import heapq
from collections.abc import Callable, Hashable

from clerkwork.journal.queries.leases import WaitState
from clerkwork.runs.steps.base import Step

SHORT_WAIT = 1.0
# A long run stays for a while in proportion to its replay, so that waking it often is not quadratic.
LINGER_PER_EVENT, LINGER_FROM_EVENTS, LONGEST_LINGER = 0.005, 200, 30.0


def _nothing() -> None: ...


class Waits:
    def __init__(self, now: Callable[[], float], wake: Callable[[], None]) -> None:
        self._now = now
        self._wake = wake
        self._alarms: list[tuple[float, int, Step]] = []
        self._for_mail: dict[Hashable, list[Step]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._linger_until = 0.0

    def until(self, step: Step, when: float) -> bool:
        """True if `when` has come. If not, the step is advanced again when it does."""
        if self._now() >= when:
            return True
        heapq.heappush(self._alarms, (when, id(step), step))
        return False

    def for_mail(self, step: Step, key: Hashable) -> None:
        if step not in (waiting := self._for_mail.setdefault(key, [])):
            waiting.append(step)

    def mail_came(self, key: Hashable) -> list[Step]:
        return self._for_mail.pop(key, [])

    def take_due(self) -> list[Step]:
        """Take the steps whose time has come."""
        alarms, due = self._alarms, []
        while alarms and (alarms[0][2].ended or alarms[0][0] <= self._now()):
            due.append(heapq.heappop(alarms)[2])
        return due

    def due(self, deadline: float | None) -> float | None:
        if not self._alarms:
            return deadline
        return min(self._alarms[0][0], deadline or self._alarms[0][0])

    def active(self) -> None:
        """The run has done something, so its next wait starts afresh."""
        self._linger_until = 0.0

    def busy(self, deadline: float | None) -> None:
        """The run is at work, and must still be woken for its alarms and its deadline."""
        self._linger_until = 0.0
        if self._timer or self._alarms or deadline is not None:
            self.set_timer(self.due(deadline))

    def wait_state(
        self, due: float | None, events: int, *, for_child: bool, leaving: bool
    ) -> WaitState:
        now, phase = self._now(), "running" if for_child else "sleeping"
        if not self._linger_until:
            linger = events * LINGER_PER_EVENT if events > LINGER_FROM_EVENTS else 0
            self._linger_until = now + min(max(linger, SHORT_WAIT * for_child), LONGEST_LINGER)
        soon = due is not None and due - now < SHORT_WAIT
        if leaving or not (soon or now < self._linger_until):
            return WaitState(phase, due, release=True)
        self.set_timer(due if soon else min(self._linger_until, due or self._linger_until))
        return WaitState(phase, due, release=False)

    def close(self) -> None:
        self.set_timer(None)
        self._wake = _nothing
        self._alarms.clear()
        self._for_mail.clear()

    def set_timer(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if when is not None:
            self._timer = asyncio.get_running_loop().call_later(when - self._now(), self._wake)
