"""The Temporal workflow that stands for one run. It knows the run's id and nothing else."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, SIGNAL = "clerkwork-run", "clerkwork-advance", "wake"
# What the activity answers in place of a number of seconds to wait.
ENDED, UNTIL_WOKEN = -1.0, -2.0
HEARTBEAT_TIMEOUT = timedelta(seconds=10)
# A turn adds about ten events, and Temporal warns at 10,240.
TURNS_A_HISTORY = 200
_LONGEST_WAIT = 365 * 86400.0


@workflow.defn(name=WORKFLOW, sandboxed=False)
class Dispatch:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        for _ in range(TURNS_A_HISTORY):
            self._woken = False
            wait: float = await workflow.execute_activity(
                ACTIVITY,
                run_id,
                result_type=float,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
            )
            if wait == ENDED:
                return
            with suppress(asyncio.TimeoutError):
                timeout = None if wait == UNTIL_WOKEN else min(max(wait, 0.001), _LONGEST_WAIT)
                await workflow.wait_condition(lambda: self._woken, timeout=timeout)
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(run_id)
