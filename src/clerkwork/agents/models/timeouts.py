"""How long a provider may stay silent."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from clerkwork.agents.models.protocol import ModelTimedOut
from clerkwork.errors import ContractError

FIRST, NEXT = "first_event_timeout", "next_event_timeout"
DEFAULTS = {FIRST: 60.0, NEXT: 60.0}
LONGEST_DEFAULT = 600.0
# The run sets this one: how often the same request has timed out before.
SO_FAR = "earlier_timeouts"
WHOLE = "request_timeout"
OWN_SETTINGS = (FIRST, NEXT, WHOLE, SO_FAR)


def check_timeouts(settings: Mapping[str, Any]) -> None:
    for name in ("timeout", FIRST, NEXT, WHOLE):
        if isinstance(given := settings.get(name), str | timedelta):
            raise ContractError(
                f"The setting `{name}` is a number of seconds, such as 30, not {given!r}."
            )


def timeouts_in(settings: Mapping[str, Any]) -> dict[str, float]:
    """A default doubles with each timeout so far, so that a model that is only slow gets through."""
    whole, timed_out = settings.get("timeout"), settings.get(SO_FAR, 0)
    whole = whole if isinstance(whole, int | float) else None
    return {
        name: settings.get(name) or whole or min(default * 2 ** min(timed_out, 8), LONGEST_DEFAULT)
        for name, default in DEFAULTS.items()
    }


@asynccontextmanager
async def silence_limited(
    model: str, settings: Mapping[str, Any]
) -> AsyncIterator[Callable[[], None]]:
    """Gives a function to call at each sign of progress. That sets no timer, and so costs little."""
    loop, limits = asyncio.get_running_loop(), timeouts_in(settings)
    waiting_for, since = FIRST, loop.time()
    timer: asyncio.TimerHandle

    def progress() -> None:
        nonlocal waiting_for, since
        waiting_for, since = NEXT, loop.time()

    def check() -> None:
        nonlocal timer
        if deadline.expired():
            return
        if (left := since + limits[waiting_for] - loop.time()) <= 0:
            deadline.reschedule(0)
        else:
            timer = loop.call_later(min(left, limits[NEXT]), check)

    timer = loop.call_later(min(limits.values()), check)
    try:
        async with asyncio.timeout(settings.get(WHOLE)) as deadline:
            yield progress
    except TimeoutError:
        if not deadline.expired():
            raise
        if deadline.when():
            raise ModelTimedOut(
                f"The model {model!r} took longer than the setting `{WHOLE}` allows."
            ) from None
        when = "before it began to reply" if waiting_for == FIRST else "part way through its reply"
        raise ModelTimedOut(
            f"The model {model!r} was silent for {limits[waiting_for]:g} s {when}. "
            f"If it needs longer, raise the setting `{waiting_for}`."
        ) from None
    finally:
        timer.cancel()
