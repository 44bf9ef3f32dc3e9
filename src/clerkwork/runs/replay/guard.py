"""Catch a workflow that reaches the world other than through `ctx`, which replay would repeat.

Python's audit events show effects. Clocks, random numbers and connections that are already open
raise none, so a profile function looks for those where that is worth its cost: during replay, and
in code that names a clock. This catches slips. It is no sandbox.
"""

import asyncio
import gc
import io
import os
import random
import re
import signal
import sys
import threading
import time
from datetime import date
from functools import cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from clerkwork.contracts.python.signatures import underlying
from clerkwork.functions.function import PLAIN_CALL
from clerkwork.runs.replay.forgotten import watch_for_dropped_coroutines
from clerkwork.runs.replay.loop import PRINT, Watch, WorkflowLoop, is_outermost

_EFFECTS_BY_KIND = {
    "use the network": "socket.bind socket.connect socket.sendto socket.sendmsg socket.getaddrinfo "
    "socket.gethostbyname socket.gethostbyaddr http.client.send smtplib.send ftplib.sendcmd "
    "imaplib.send poplib.putline",
    "start a thread": "_thread.start_new_thread _thread.start_joinable_thread",
    "start or signal a process": "subprocess.Popen os.system os.exec os.fork os.forkpty "
    "os.posix_spawn os.spawn os.startfile os.kill os.killpg",
    "open a database": "sqlite3.connect",
    "change files": "open os.remove os.rename os.mkdir os.rmdir os.link os.symlink os.truncate "
    "os.chmod os.chown os.utime os.setxattr os.removexattr",
    "call a function directly": PLAIN_CALL,
}
_EFFECTS = {event: kind for kind, events in _EFFECTS_BY_KIND.items() for event in events.split()}
_WRITING = os.O_WRONLY | os.O_RDWR

# Whatever these do is allowed: imports, logs, traces, metrics, debuggers and finalizers.
_OBSERVERS = (
    *("importlib.", "logging.", "warnings.", "weakref.", "loguru.", "structlog.", "logfire."),
    *("opentelemetry.sdk.", "opentelemetry.exporter.", "sentry_sdk.", "prometheus_client."),
    *("bdb.", "coverage.", "debugpy.", "pydevd", "_pydev", "_frozen_importlib"),
)

# Our own functions that raise an event for their caller.
_PASSING_ON = ("__call__", "start_new_thread", "_checked_print")

_CLOCKS = {"now", "utcnow", "today", "time", "monotonic", "perf_counter"}
_CLOCKS |= {"time_ns", "monotonic_ns", "perf_counter_ns"}
# These read the clock unless they are given a time, as they are by the standard library.
_CLOCKS_BY_DEFAULT = {"strftime", "localtime", "gmtime", "ctime", "asctime"}
_RANDOM = {"random", "getrandbits", "seed", "urandom"}
# Methods, with the modules of the classes on which they are effects.
_EFFECTIVE = {"send": "socket", "sendall": "socket", "write": "_ssl", "put": "_queue"}
_EFFECTIVE |= {"execute": "sqlite3", "executemany": "sqlite3", "executescript": "sqlite3"}
_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_WRITES = {"write", "writelines", "truncate", "writerow", "writerows", "dump", "tofile"}
_WRITES |= {"writev", "pwrite", "pwritev", "sendfile", "write_byte"}
# A profile function is not shown the file that is passed to the functions of these modules.
_BLIND_WRITERS = ("posix", "nt", "_pickle", "marshal", "mmap", "array", "numpy")
_WATCHED = _CLOCKS | _CLOCKS_BY_DEFAULT | _RANDOM | _EFFECTIVE.keys() | _WRITES
_WATCHED |= {"validate_python"}
_OPEN_FILE = "write to an open file"
_CLOCK_REFUSAL = ("read the clock", "Use `ctx.now()`, or a function through `ctx.call`.")
_FULL_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d(?!\d)")
_TELLING_NAMES = (_CLOCKS - {"now"}) | {"random", "secrets", "uuid1", "uuid4", "uuid7"}
_TELLING_NAMES |= _WRITES
_SHARED_GENERATOR = random.random.__self__  # type: ignore[attr-defined]


def protect(loop: WorkflowLoop, *, watch: bool) -> None:
    """Call this from a workflow's code as it begins. With `watch`, look for clocks too."""
    _add_hook()
    if watch:
        loop.start_watch(Watch(_on_call, _checked_print))


@cache
def _add_hook() -> None:
    sys.addaudithook(_on_audit)
    watch_for_dropped_coroutines()
    if sys.version_info < (3, 12):
        # Python 3.11 raises no audit event for a new thread.
        start = threading._start_new_thread  # type: ignore[attr-defined]

        def start_new_thread(*arguments: Any) -> Any:
            _on_audit("_thread.start_new_thread", arguments)
            return start(*arguments)

        threading._start_new_thread = start_new_thread  # type: ignore[attr-defined]


def _on_audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EFFECTS or type(loop := asyncio._get_running_loop()) is not WorkflowLoop:
        return
    if (event == "open" and not arguments[2] & _WRITING) or not _is_workflows_own(sys._getframe(1)):
        return
    if event == PLAIN_CALL:
        loop.refuse(
            f"call `{arguments[0]}` directly", f"Use `await ctx.call({arguments[0]}, ...)`."
        )
    loop.refuse(_EFFECTS[event])


def _on_call(frame: FrameType, event: str, called: Any) -> None:
    if event != "c_call" or called.__name__ not in _WATCHED:
        return
    name, owner, loop = called.__name__, called.__self__, asyncio._get_running_loop()
    refusal: tuple[str, ...]
    if name in _WRITES and _writes_to_disk(owner):
        is_refused, refusal = True, (_OPEN_FILE,)
    elif name == "validate_python":
        is_refused, refusal = _defaults_to_the_clock(frame), _CLOCK_REFUSAL
    elif name in _EFFECTIVE:
        is_refused = type(owner).__module__ == _EFFECTIVE[name]
        refusal = ("use an open connection or a running thread",)
    elif name in _WRITES:
        return
    elif name not in _RANDOM:
        is_refused = _is_a_clock(owner)
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        is_refused &= name in _CLOCKS or package not in sys.stdlib_module_names
        is_refused, refusal = is_refused and not _parses_a_full_date(frame), _CLOCK_REFUSAL
    else:
        is_unseeded = frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None
        is_refused = owner is _SHARED_GENERATOR or is_unseeded or called is os.urandom
        refusal = ("make a random value", "Use `ctx.random()`, `ctx.uuid()` or `ctx.call`.")
    if is_refused and type(loop) is WorkflowLoop and _is_workflows_own(frame):
        loop.refuse(*refusal)


def _is_a_clock(owner: Any) -> bool:
    return owner is time or (isinstance(owner, type) and issubclass(owner, date))


def _defaults_to_the_clock(frame: FrameType) -> bool:
    """pydantic calls a `default_factory` from compiled code, where no profile function sees it."""
    if frame.f_code.co_qualname != "BaseModel.__init__":
        return False
    given = frame.f_locals["data"].keys()
    for name, field in type(frame.f_locals["self"]).__pydantic_fields__.items():
        make = underlying(field.default_factory) if field.default_factory else None
        is_clock = _is_a_clock(getattr(make, "__self__", None))
        if is_clock and given.isdisjoint((name, field.alias)):
            return True
    return False


def _checked_print(*values: Any, file: Any = None, **options: Any) -> None:
    """Takes the place of `print` while watched code runs, since only a caller sees its `file`."""
    loop = asyncio._get_running_loop()
    if type(loop) is WorkflowLoop and _writes_to_disk(file) and _is_workflows_own(sys._getframe(1)):
        loop.refuse(_OPEN_FILE)
    PRINT(*values, file=file, **options)


def _writes_to_disk(owner: Any) -> bool:
    if isinstance(owner, _FILES):
        return _is_on_disk(owner)
    if type(owner).__module__ in ("_csv", "_pickle"):
        # Such a writer keeps its file's `write` method.
        files = (getattr(part, "__self__", None) for part in gc.get_referents(owner))
        return any(isinstance(file, _FILES) and _is_on_disk(file) for file in files)
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return module in _BLIND_WRITERS


def _is_on_disk(file: Any) -> bool:
    """Standard output may be a file too, and printing is allowed."""
    streams = (sys.stdout, sys.stderr)
    if any(file is each or file is getattr(each, "buffer", None) for each in streams):
        return False
    try:
        return bool(file.fileno() > 2)
    except (OSError, ValueError):
        return False


def _parses_a_full_date(frame: FrameType) -> bool:
    """dateutil reads the clock for every text, and uses it only for the parts that one lacks."""
    is_dateutil = frame.f_globals.get("__name__") == "dateutil.parser._parser"
    text = frame.f_locals.get("timestr") if is_dateutil else None
    return isinstance(text, str) and bool(_FULL_DATE.match(text))


def _is_workflows_own(frame: FrameType | None) -> bool:
    """Whether the workflow's code is behind this, with no observer and no part of ours between."""
    passed = set[CodeType]()
    while frame:
        module, code = f"{frame.f_globals.get('__name__')}.", frame.f_code
        if module.startswith(_OBSERVERS) or code.co_name == "__del__":
            return False
        if module.startswith("clerkwork.") and code.co_name not in _PASSING_ON:
            return is_outermost(frame) and passed.isdisjoint(_interrupting_code())
        passed.add(code)
        frame = frame.f_back
    return False


def _interrupting_code() -> list[CodeType | None]:
    """Python runs signal handlers and the collector's callbacks on top of whatever is running."""
    handlers = (*gc.callbacks, *map(signal.getsignal, signal.valid_signals()))
    return [getattr(underlying(each), "__code__", None) for each in handlers if callable(each)]


def may_be_unstable(code: CodeType) -> bool:
    """Whether code names a clock, a source of random values, or a way to write to a file."""
    names = {*code.co_names, *code.co_freevars}
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    is_telling = not names.isdisjoint(_TELLING_NAMES) or {"datetime", "now"} <= names
    is_telling |= "print" in names and any(type(c) is tuple and "file" in c for c in code.co_consts)
    return is_telling or any(map(may_be_unstable, inner))
