"""A worker that takes a run when Temporal hands it one, and claims none by itself."""

import asyncio
import logging
import os
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity, common, worker
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from clerkwork.errors import ClerkworkError, JournalUnavailable, NotFound, UsageError
from clerkwork.journal.outbox import signals
from clerkwork.journal.queries import settings
from clerkwork.journal.queries.tables import get_run
from clerkwork.runs.worker.worker import ROUND, Worker
from clerkwork.temporal import dispatch

_SIGNALS_AT_ONCE = 50
_HEARTBEAT = 2.0
# The pause before asking again after a run that a worker outside Temporal holds.
_HELD_ELSEWHERE = 5.0


class TemporalWorker(Worker):
    """Connection settings beyond the address, such as TLS, come from Temporal's own variables."""

    takes_at_start = False

    def __init__(self, address: str, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._address = address

    async def start(self) -> None:
        if self.database.sealer.can_make_key:
            raise UsageError("Temporal needs the journal in PostgreSQL. Give a postgresql:// URL.")
        self._client = await _connect(self._address)
        journal = await self.database.write(settings.put_once, "journal-id", os.urandom(6).hex())
        self._prefix = f"clerkwork-{journal}"
        self._queue = os.environ.get("TEMPORAL_TASK_QUEUE", self._prefix)
        self._temporal = worker.Worker(
            self._client,
            task_queue=self._queue,
            workflows=[dispatch.Dispatch],
            activities=[self.advance],
            max_concurrent_activities=self._concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=_HEARTBEAT),
            graceful_shutdown_timeout=timedelta(days=1),
            # A parked run must hold no memory here either.
            max_cached_workflows=0,
            identity="clerkwork",
        )
        await super().start()
        self._polling = asyncio.create_task(self._temporal.run())

    async def stop(self) -> None:
        self.draining = True
        self.time_moved()
        try:
            await self._temporal.shutdown()
            await self._polling
        finally:
            await super().stop()

    async def _find_work(self, wait: float) -> float:
        """Relay the outbox. A crash before the mark below only repeats a signal."""
        runs = await self.database.read(signals.unsignalled, self._scope, _SIGNALS_AT_ONCE)
        if not runs or self.draining:
            return ROUND
        try:
            await asyncio.gather(*(self._signal(run_id, priority) for run_id, _, priority in runs))
        except RPCError as error:
            logging.getLogger("clerkwork").warning("Temporal is out of reach: %s", error.message)
            return 1.0
        await self.database.write(signals.signalled, runs)
        return 0.0

    async def _signal(self, run_id: str, priority: int) -> None:
        await self._client.start_workflow(
            dispatch.WORKFLOW,
            run_id,
            id=f"{self._prefix}-{run_id}",
            task_queue=self._queue,
            start_signal=dispatch.SIGNAL,
            # Temporal has five levels, of which 1 is first and 3 the default.
            priority=common.Priority(priority_key=3 - max(-2, min(priority, 2))),
            rpc_timeout=timedelta(seconds=10),
        )

    @activity.defn(name=dispatch.ACTIVITY)
    async def advance(self, run_id: str) -> float:
        """Hold a run until it ends or parks. Returns how long Temporal should wait."""
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            return await self._advance(run_id, by_force=activity.info().attempt > 1)
        except NotFound:
            return dispatch.ENDED
        except ClerkworkError as error:
            # The message could quote the run's data, and Temporal would store it.
            raise ApplicationError(type(error).__name__) from None
        finally:
            heartbeats.cancel()

    async def _advance(self, run_id: str, *, by_force: bool) -> float:
        run = await self.database.read(get_run, run_id)
        if not run.ending and (self.draining or run.needs not in self.targets):
            raise UsageError("Another worker must take this run.")
        if not run.ending and not self.holds(run.number):
            mine = self._heartbeat.id
            if taken := await self.database.write(signals.take, run_id, mine, by_force=by_force):
                self._arriving += 1
                await asyncio.shield(self._resume(taken))
        while release := self.release_of(run.number):
            await release
        run = await self.database.read(get_run, run_id)
        if run.ending:
            return dispatch.ENDED
        if run.worker:
            return _HELD_ELSEWHERE
        # A run that is due at 0 is in the outbox, which will signal it.
        return max(run.due - self.database.clock(), 0.0) if run.due else dispatch.UNTIL_WOKEN


async def _send_heartbeats() -> None:
    with suppress(asyncio.CancelledError):
        while True:
            await asyncio.sleep(_HEARTBEAT)
            activity.heartbeat()


async def _connect(address: str) -> Client:
    from temporalio.envconfig import ClientConfig

    config = ClientConfig.load_client_connect_config()
    config["target_host"] = address
    try:
        return await Client.connect(**config)
    except (RuntimeError, ValueError):
        raise JournalUnavailable(
            f"Temporal cannot be reached at {address}. Check the cluster, and give HOST:PORT."
        ) from None
