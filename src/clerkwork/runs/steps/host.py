"""What a step may ask of the run that it belongs to."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.reading.protocol import Reader
from clerkwork.functions.calling import Principal
from clerkwork.journal.database import Database, Transaction
from clerkwork.journal.events import Event, Failure
from clerkwork.journal.queries.tables import RunRow
from clerkwork.runs.middleware import CallMiddleware
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.steps.calling.running import RunningCalls
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.redact import Redact

if TYPE_CHECKING:
    import asyncio

    from clerkwork.journal.events import StepCompleted
    from clerkwork.runs.guards.lookup import RunGuard
    from clerkwork.runs.programs import Target
    from clerkwork.runs.replay.replayer import Replay
    from clerkwork.runs.steps.base import Step

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E", bound=Event)


@dataclass
class RunSettings:
    """What a `Clerk` gives every run that it executes."""

    deps: Any = None
    redact: Redact = None
    # For runs that name no language or time zone, and those that no agent reads for.
    locale: Locale = UNKNOWN
    reader: Reader | None = None
    middleware: Sequence[CallMiddleware] = ()
    running: RunningCalls = field(default_factory=RunningCalls)


class StepHost(Protocol):
    id: str
    row: RunRow
    principal: Principal | None
    history: RunHistory
    secrets: KnownSecrets
    settings: RunSettings
    # For passing on what is never stored. Reads and writes go through `read` and `write`.
    database: Database
    now: Callable[[], float]
    # True once the run has been let go, and in a dry replay.
    closed: bool
    # Those of its own agents, and all of them. A child run has None until it has looked above it.
    own_guards: "tuple[RunGuard, ...]"
    guards: "tuple[RunGuard, ...] | None"

    @property
    def replaying(self) -> bool:
        """Whether the run has been further than this before."""

    @property
    def replay(self) -> "Replay":
        """The code as it runs."""

    @property
    def last_seq(self) -> int:
        """The last event that is known to be durable."""

    # For workflow code

    def request(self, step: "Step") -> "asyncio.Future[StepCompleted]": ...

    def schedule(self, step: "Step") -> None:
        """Advance a step in the run's next turn."""

    def is_current(self) -> bool:
        """Whether the caller is this run's own workflow code."""

    def noted(self, key: str, make: Callable[[], T]) -> T:
        """A JSON value that is made once and then read back on every replay."""

    # Writing

    def record(self, event: E) -> E:
        """Journal an event with the next commit."""

    def step_ended(self, step: "Step") -> None: ...

    def in_commit(self, effect: Callable[[Transaction], object]) -> None:
        """Change the journal's tables in the same commit as the events recorded so far."""

    def describe(self, error: BaseException) -> Failure:
        """An exception as it may be stored."""

    async def learn_secrets(self, began: float = 0) -> None:
        """Catch up with what other workers have sealed, before screening what outside code gave.

        `began` is when that code did, by `time.monotonic`.
        """

    def check_can_seal(self) -> None:
        """Raise `SealError` if a secret could not be stored now."""

    # Waiting

    def wait_until(self, step: "Step", when: float) -> bool:
        """True if `when` has come. If not, the step is advanced again when it does."""

    def wait_for_mail(self, step: "Step", key: Hashable) -> None: ...

    # Working

    def launch(self, step: "Step", work: Callable[[], Awaitable[None]]) -> None:
        """Do a step's real work in a task, once all that has been recorded is durable."""

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]: ...

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T: ...

    async def write(
        self, change: Callable[Concatenate[Transaction, P], T], *a: P.args, **k: P.kwargs
    ) -> T: ...

    async def programs(self) -> "list[Target]":
        """The code of this run, and then that of each run above it."""

    async def target_of(self, row: RunRow) -> "Target":
        """A run's code. Raises `RunStalled` if this worker lacks it."""

    # Children

    def is_listed(self, target: "Target") -> bool:
        """Whether any worker with this code can find the target by its name."""

    def remember_child(self, run_id: str, target: "Target") -> None: ...
