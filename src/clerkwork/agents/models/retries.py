"""When a model is tried again. Agents, readers and `why` all follow this."""

import asyncio
import random

from clerkwork.agents.models.protocol import Model, ModelUnavailable, Reply
from clerkwork.agents.prompt.pieces import Prompt

FIRST_BACKOFF, LONGEST_BACKOFF = 0.4, 45.0
# Once the quick retries and the fallbacks are spent, the backoff goes on from this many doublings.
FIRST_OUTAGE_STEP = 2


def wait_before_retry(error: Exception, retries: int) -> float | None:
    """Seconds until the next attempt, after so many earlier retries. None if it would not help."""
    if not isinstance(error, ModelUnavailable):
        return None
    return backoff(retries) if error.retry_after is None else error.retry_after


async def reply_with_retries(model: Model, prompt: Prompt, retries: int) -> Reply:
    """For a call that is no step of a run, and so waits in memory."""
    for so_far in range(retries):
        try:
            return await model.reply(prompt, None)
        except ModelUnavailable as error:
            await asyncio.sleep(wait_before_retry(error, so_far) or 0)
    return await model.reply(prompt, None)


def backoff(retries: int) -> float:
    """With jitter, so that the runs that an outage has parked do not all return together."""
    seconds = min(FIRST_BACKOFF * 2.0 ** min(retries, 16), LONGEST_BACKOFF)
    return seconds * random.SystemRandom().uniform(0.75, 1.25)
