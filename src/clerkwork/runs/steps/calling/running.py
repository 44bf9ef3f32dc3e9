"""The calls under a concurrency limit whose code is really running in this process."""

from collections.abc import Iterator
from contextlib import contextmanager


class RunningCalls:
    """A call goes on after a timeout or a cancel if it blocks a thread. Threads may use this."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[str, str]] = {}

    @contextmanager
    def including(self, run_id: str, step: str) -> Iterator[None]:
        self._entries[entry := object()] = (run_id, step)
        try:
            yield
        finally:
            del self._entries[entry]

    def __contains__(self, run_and_step: tuple[str, str]) -> bool:
        return run_and_step in self._entries.copy().values()
