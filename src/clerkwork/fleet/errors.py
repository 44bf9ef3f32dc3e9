"""What can go wrong between a machine, the hub and a reader."""

from clerkwork.errors import ClerkworkError, UsageError


class HubError(ClerkworkError):
    """The hub cannot be reached, or refused. `status` is its HTTP status, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class SnapshotRefused(UsageError):
    """A snapshot breaks the rules. The message never quotes it, since it may hold anything."""
