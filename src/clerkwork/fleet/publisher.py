"""The ways to publish. `settings` is the `[fleet]` table; nothing heavy loads while it is off."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from clerkwork.fleet.settings import Settings

if TYPE_CHECKING:
    from clerkwork.fleet.snapshot import Snapshot
    from clerkwork.journal.database import Database


async def preview(database: "Database", settings: Mapping[str, Any] | None) -> "Snapshot":
    """What `publish` would send now. Nothing leaves."""
    from clerkwork.fleet.collecting import SnapshotCollector

    return await SnapshotCollector(database, Settings.read(settings)).snapshot()


async def publish(
    database: "Database", settings: Mapping[str, Any] | None, *, token: str | None = None
) -> "Snapshot":
    """Send one snapshot, and return it once the hub has it."""
    from clerkwork.fleet.reporting import Reporter

    return await Reporter(database, Settings.read(settings), token).report()


@asynccontextmanager
async def publishing(
    database: "Database", settings: Mapping[str, Any] | None, *, token: str | None = None
) -> AsyncIterator[None]:
    """Publish in the background while the block runs, if the settings name a hub.

    Wrong settings raise at once. Any later trouble is logged, and never reaches a run.
    """
    checked = Settings.read(settings)
    if checked.hub is None:
        yield
        return
    from clerkwork.fleet.reporting import Reporter

    async with Reporter(database, checked, token).in_background():
        yield
