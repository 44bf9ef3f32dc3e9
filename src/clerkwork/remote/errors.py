"""What goes wrong with a remote function, before and during a call."""

from typing import TypeAlias

from clerkwork.errors import CallFailed, UsageError

Key: TypeAlias = tuple[str, ...]


class RemoteSetupError(UsageError):
    """A server or API is set up wrongly, or cannot be opened. `key` leads to the setting."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"`{'.'.join(key)}`: {problem}")
        self.key = key
        self.problem = problem


class RemoteError(CallFailed):
    """The other side refused a call or was never reached, so the outcome is not in doubt."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float = 0,
        may_have_acted: bool = False,
    ) -> None:
        super().__init__(message, "RemoteError")
        self.retryable = retryable
        self.retry_after = retry_after
        # It took the request before it failed. An agent, unlike an API, undoes nothing then.
        self.may_have_acted = may_have_acted
