"""The event loop that workflow code runs on.

It has no I/O and no clock of its own, and moves only when a step's outcome is delivered. So plain
`asyncio.gather`, `wait`, `TaskGroup` and `timeout` take the same course on every replay.
"""

import asyncio
import builtins
import contextvars
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import partial
from itertools import filterfalse
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, NoReturn, TypeVar

from clerkwork.errors import UsageError
from clerkwork.runs.replay import orphans
from clerkwork.runs.replay.held import OUTERMOST, forgotten_in

T = TypeVar("T")

# Code that swallows cancellation and waits again gets this many more, and is then dropped.
_CANCEL_ROUNDS = 100
_MOST_SPARED = 1000
PRINT = print


class Watch(NamedTuple):
    """What is put in place while watched code runs."""

    profile: Callable[..., None]
    print: Callable[..., None]


class Branch:
    """One task's place in the workflow. Ids count within it, so they never depend on timing."""

    __slots__ = ("_counts", "ordered", "prefix")

    def __init__(self, prefix: str = "", *, ordered: bool = True) -> None:
        self.prefix = prefix
        self._counts: dict[str, int] = {}
        self.ordered = ordered

    def upcoming(self) -> tuple[str, str]:
        """The id of its next step, and how those of its next task will begin."""
        step, task = (self._counts.get(series, 0) + 1 for series in ("", "b"))
        return f"{self.prefix}{step}", f"{self.prefix}b{task}."

    def next_id(self, series: str = "") -> str:
        self._counts[series] = count = self._counts.get(series, 0) + 1
        return f"{self.prefix}{series}{count}"


current_branch: contextvars.ContextVar[Branch] = contextvars.ContextVar("branch")


class Timer:
    """The handle of `call_later`."""

    def __init__(self, future: "asyncio.Future[Any]", when: float) -> None:
        self.cancel = future.cancel
        self.cancelled = future.cancelled
        self.when = lambda: when


class _Task(asyncio.Task[Any]):
    """Its hash is not its address, so a set of tasks has the same order on every replay."""

    def __init__(self, coro: Any, number: int, prefix: str, **options: Any) -> None:
        self._number = number
        self.prefix = prefix
        # The step, if that is all there is to the task.
        self.step = getattr(coro, "step", None)
        self._orphaned: set[str] = options["loop"].orphaned
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        frames, awaited = [], self.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await  # type: ignore[union-attr]
        self.get_loop().spare(frames)  # type: ignore[attr-defined]
        return super().cancel(msg)

    def add_done_callback(self, callback: Any, /, *, context: Any = None) -> None:
        self._orphaned.discard(self.prefix)
        if orphans.is_gathering(callback):
            callback = partial(_tell_gather, callback)
        super().add_done_callback(callback, context=context)

    def __await__(self) -> Generator[Any, None, Any]:
        self._orphaned.discard(self.prefix)
        return super().__await__()


def _tell_gather(callback: Callable[[Any], None], task: Any) -> None:
    if task.cancelled() or task.exception():
        task.get_loop().orphan(orphans.left_by_failure(callback))
    callback(task)


def is_outermost(frame: FrameType) -> bool:
    return frame.f_code.co_qualname in OUTERMOST


def place_in_code(frame: FrameType | None) -> str:
    """The line of the user's code that is running, and the library that it has called, if any."""
    library = ""
    while frame and frame.f_code is not WorkflowLoop.drain.__code__:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        file = frame.f_code.co_filename
        if package != "clerkwork" and package not in sys.stdlib_module_names:
            place = f"{Path(file).name}, line {frame.f_lineno}"
            if "-packages" not in file:
                return f"{place}, through {library}" if library else place
            library = f"`{package}` ({place})"
        frame = frame.f_back
    return library


def _inside_as_completed() -> bool:
    """`asyncio.as_completed` makes its tasks in the order of a set, which differs on replay."""
    frame = sys._getframe(2)
    while frame.f_globals["__name__"].startswith("asyncio") and frame.f_back:
        if frame.f_code.co_qualname.startswith(("as_completed", "_AsCompleted")):
            return True
        frame = frame.f_back
    return False


class WorkflowLoop(asyncio.AbstractEventLoop):
    def __init__(
        self,
        wake: Callable[[], None],
        start_timer: Callable[[float], "asyncio.Future[Any]"],
        seed: str,
    ) -> None:
        self._wake = wake
        self._start_timer = start_timer
        self._ready: deque[tuple[Callable[..., Any], Any, contextvars.Context]] = deque()
        self._tasks: list[asyncio.Task[Any]] = []
        self._prune_at = 64
        self._seed = seed
        self._tasks_made = 0
        self.draining = False
        self.watch: Watch | None = None
        # The first thing that the code was refused. It stands even if the error is caught.
        self.refusal: str | None = None
        # Where the code first dropped a coroutine without awaiting it.
        self.forgotten: str | None = None
        self._spared: deque[object] | None = None
        # The step prefixes of the tasks that go on while nobody waits for them.
        self.orphaned: set[str] = set()
        self.on_orphans: Callable[[list[Any]], None] | None = None

    def start(
        self, main: Coroutine[Any, Any, Any], context: contextvars.Context, prefix: str
    ) -> asyncio.Task[Any]:
        context.run(current_branch.set, Branch(prefix))
        self._tasks.append(task := asyncio.Task(main, loop=self, context=context))
        return task

    def drain(self) -> None:
        """Run until every task waits for a step. Call it outside any task of the real loop."""
        if not (ready := self._ready):
            return
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        self.draining = True
        if self.watch:
            self.start_watch(self.watch)
        try:
            while ready:
                callback, arguments, context = ready.popleft()
                try:  # noqa: SIM105 - this is the hottest loop there is
                    context.run(callback, *arguments)
                except SystemExit:
                    # The task holds it as its outcome. It ends the run, not the worker.
                    pass
        finally:
            self.draining = False
            asyncio._set_running_loop(outer)
            if self.watch:
                _stop_watch(self.watch)

    def start_watch(self, watch: Watch) -> None:
        self.watch = watch
        # A thread has room for one, and a real profiler comes first.
        if sys.getprofile() is None:
            sys.setprofile(watch.profile)
        if builtins.print is PRINT:
            builtins.print = watch.print

    def unwatched(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run our own code. The watch refuses it nothing, and would make it several times slower."""
        if not self.watch or sys.getprofile() is not (profile := self.watch.profile):
            return work(*arguments)
        sys.setprofile(None)
        try:
            return work(*arguments)
        finally:
            sys.setprofile(profile)

    def refuse(
        self, what: str, instead: str = "Move that into a `@cw.function` and use `ctx.call`."
    ) -> NoReturn:
        where = f" (at {place})" if (place := place_in_code(sys._getframe(1))) else ""
        self._refuse_with(f"A workflow is replayed, so it cannot {what}{where}. {instead}")

    def note_forgotten(self, name: str, frame: FrameType) -> None:
        self.forgotten = self.forgotten or f"for `{name}` before {place_in_code(frame)}"

    def spare(self, holder: object) -> None:
        """Keep the frames that an error unwinds, so that no coroutine of theirs seems forgotten."""
        if self._spared is None:
            self._spared = deque(maxlen=_MOST_SPARED)
        self._spared.append(holder)

    def refuse_forgotten(self) -> NoReturn:
        self._refuse_with(f"An `await` is missing {self.forgotten}, so that never ran.")

    def _refuse_with(self, message: str) -> NoReturn:
        self.refusal = self.refusal or message
        raise UsageError(message)

    def _refuse_io(self, *arguments: Any, **options: Any) -> NoReturn:
        self.refuse("use threads, sockets or processes")

    @property
    def is_finished(self) -> bool:
        return all(map(asyncio.Task.done, self._tasks))

    @property
    def is_cleaning_up(self) -> bool:
        """Whether a task has been cancelled, and has more to do about that."""
        return any(map(asyncio.Task.cancelling, filterfalse(asyncio.Task.done, self._tasks)))

    def cancel_tasks(self, main: asyncio.Task[Any]) -> None:
        """Cancel `main`, and then each task that it does not pass the cancellation on to."""
        others = [task for task in self._tasks if task is not main]
        main.cancel()
        self.drain()
        for task in others:
            if not task.cancelling():
                task.cancel()
                self.drain()

    def discard(self) -> None:
        """Unwind every task."""
        self.watch = None
        for _ in range(_CANCEL_ROUNDS):
            if not [task for task in self._tasks if task.cancel()]:
                break
            self.drain()
        self._tasks.clear()
        self.on_orphans = self._spared = None
        self._wake, self._start_timer = _NO_HANDLE.cancel, _no_timer

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., Any], *args: Any, context: contextvars.Context | None = None
    ) -> Any:
        self._ready.append(
            (callback, args, contextvars.copy_context() if context is None else context)
        )
        if not self.draining:
            self._wake()
        return _NO_HANDLE

    def call_later(  # type: ignore[override]
        self,
        delay: float,
        callback: Callable[..., Any],
        *args: Any,
        context: contextvars.Context | None = None,
    ) -> Any:
        future = self._start_timer(delay)
        future.add_done_callback(lambda _: future.cancelled() or callback(*args), context=context)
        return Timer(future, self.time() + delay)

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., Any],
        *args: Any,
        context: contextvars.Context | None = None,
    ) -> Any:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if found := forgotten_in(sys._getframe(1)):
            self.note_forgotten(*found)
        parent = current_branch.get()
        context = (options.get("context") or contextvars.copy_context()).copy()
        prefix = f"{parent.next_id('b')}."
        branch = Branch(prefix, ordered=parent.ordered and not _inside_as_completed())
        context.run(current_branch.set, branch)
        self._tasks_made += 1
        # The high bits keep the tasks of many runs apart in asyncio's own set of all tasks.
        number = zlib.crc32(self._seed.encode()) << 24 | self._tasks_made
        task = _Task(coro, number, prefix, loop=self, name=options.get("name"), context=context)
        if len(self._tasks) > self._prune_at:
            self._tasks = [other for other in self._tasks if not other.done()]
            self._prune_at = 2 * len(self._tasks) + 64
        self._tasks.append(task)
        return task

    def create_future(self) -> asyncio.Future[Any]:
        future: asyncio.Future[Any] = asyncio.Future(loop=self)
        if (caller := sys._getframe(1)).f_code is orphans.SHIELD:
            tasks = list(orphans.tasks_in(caller.f_locals["inner"]))
            self.orphaned.difference_update(t.prefix for t in tasks if isinstance(t, _Task))
            future.add_done_callback(lambda _: self.orphan(tasks if future.cancelled() else ()))
        return future

    def orphan(self, tasks: Iterable[asyncio.Task[Any]]) -> None:
        own = [task for task in tasks if isinstance(task, _Task)]
        if own and self.on_orphans:
            self.orphaned.update(task.prefix for task in own)
            # The result of a step that has ended is dropped just the same.
            self.on_orphans([task.step for task in own if task.step and task.done()])

    def time(self) -> float:
        return time.monotonic()

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self.draining

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A step that failed unnoticed is in the journal; logging it again could leak a secret."""

    run_in_executor = getaddrinfo = create_connection = create_unix_connection = _refuse_io  # type: ignore[assignment]
    sock_connect = subprocess_exec = subprocess_shell = add_reader = add_writer = _refuse_io  # type: ignore[assignment]


def _stop_watch(watch: Watch) -> None:
    if sys.getprofile() is watch.profile:
        sys.setprofile(None)
    if builtins.print is watch.print:
        builtins.print = PRINT


def _no_timer(delay: float) -> NoReturn:
    raise UsageError("The workflow has been put away, so it can start no timer.")


class _NoHandle:
    def cancel(self) -> None:
        """`asyncio.timeout(0)` cancels its handle, which by then has run."""


_NO_HANDLE = _NoHandle()
