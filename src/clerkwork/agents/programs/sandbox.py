"""Run a program in pydantic-monty, from one wait for its calls to the next.

That stretch is a *round*. Each has a process of its own, so nothing runs while the calls do.
Between rounds the interpreter is kept in memory and never stored: another worker rebuilds it, by
running the program again on the recorded outcomes.
"""

import asyncio
import builtins
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary
from zoneinfo import ZoneInfo

import pydantic_monty as monty

from clerkwork.agents.definition.limits import Limits
from clerkwork.agents.programs.plain_values import NotPlain, PlainValues
from clerkwork.agents.programs.rounds import Outcome, ProgramFailed, Round

MOST_PRINTED, MOST_AT_ONCE = 20_000, 16
_LONGEST_ERROR, _PRINTED_WITH_ERROR = 1000, 4000
# Rounds that have passed once get this many times the limits, since this machine may be slower.
_SECONDS_AGAIN, _MEMORY_AGAIN = 10, 2
# Each call or reading of the clock stops the interpreter, and its own time does not run meanwhile.
_STOPS_A_CALL, _OTHER_STOPS = 5, 10_000

# Monty starts an outside call where it is written. As coroutines, calls start only when awaited.
_PRELUDE = "async def _awaited(name, values):\n    return await _make_call(name, values)\n"
_WRAPPER = """
def {alias}(*positional, **values):
    if positional:
        raise TypeError("{alias}() takes its arguments by keyword")
    _note_call("{alias}")
    return _awaited("{alias}", values)
"""
# In Monty 1.7, `[id for id in ids]` at the top level gives the built-in, unless a global hides it.
_LOOP_VARIABLES = re.compile(r"\bfor\b([\w\s,*()\[\]]{1,200}?)\bin\b")
_AS_GLOBAL = "try:\n    {name} = {name}\nexcept NameError:\n    pass\n"
# What Monty calls the second piece of code that a session is given.
_PROGRAM_FILE = "<python-input-1>"

_places: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


class Setting(NamedTuple):
    # The functions that it may call, by their names in Python.
    functions: Mapping[str, str]
    seed: str
    timezone: str
    limits: Limits


class Interpreter:
    def __init__(self, code: str, setting: Setting) -> None:
        self._code = code
        self._setting = setting
        self._values = PlainValues()
        self._printed = ""
        self._now = 0.0
        self._seconds = setting.limits.program_seconds
        self._paused: bytes | None = None
        # Monty's ids of the calls that the latest round waits for.
        self._awaited: list[int] = []
        self._unawaited = Counter[str]()
        self._last_failed = ""

    async def catch_up(self, rounds: Sequence[tuple[Round, Sequence[Outcome]]]) -> None:
        """Go through the recorded rounds, each on the outcomes of the one before it."""
        limits, began = self._setting.limits, monotonic()
        # A program's allowance of time starts afresh each time that it is resumed.
        seconds = limits.program_seconds * (_SECONDS_AGAIN + len(rounds))
        async with self._session(seconds, _MEMORY_AGAIN) as session:
            stop = None
            for recorded, outcomes in rounds:
                self._now = recorded.at
                stop = await (self._resume(stop, outcomes) if stop else self._start(session))
                stop, again = await self._until_it_waits(stop)
                if again.calls != recorded.calls:
                    raise ProgramFailed("It did not make the same calls as before.")
            self._paused = await session.dump()
        self._seconds += monotonic() - began

    async def next_round(self, outcomes: Sequence[Outcome], now: float) -> Round:
        self._now = now
        async with self._session(self._seconds) as session:
            if self._paused is None:
                stop = await self._start(session)
            else:
                stop = await session.load_snapshot(self._paused, print_callback=self._print)
                stop = await self._resume(stop, outcomes)
            _, reached = await self._until_it_waits(stop)
            self._paused = await session.dump() if reached.calls else None
        return reached

    @asynccontextmanager
    async def _session(self, seconds: float, memory: int = 1) -> AsyncIterator[Any]:
        setting = self._setting
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": seconds,
            "max_memory": setting.limits.program_memory * memory * 2**20,
            "max_suspensions": setting.limits.program_calls * _STOPS_A_CALL + _OTHER_STOPS,
        }
        policy: monty.OSPolicy = {
            "datetime": "call_host",
            "sleep": "call_host",
            "timezone": setting.timezone,
            "random_start": {"seed": setting.seed},
        }
        places = _places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(MOST_AT_ONCE))
        try:
            async with (
                places,
                _pool(seconds) as pool,
                pool.checkout(limits=limits, os_policy=policy) as session,
            ):
                yield session
        except monty.MontyError as error:
            raise self._failure(self._described(error)) from None
        except NotPlain as error:
            raise self._failure(f"Its result cannot be given to you. {error}") from None

    async def _start(self, session: monty.AsyncMontySession) -> monty.AsyncSnapshot:
        wrappers = (_WRAPPER.format(alias=alias) for alias in self._setting.functions)
        looped = set(re.findall(r"\b[a-z]+\b", " ".join(_LOOP_VARIABLES.findall(self._code))))
        hidden = (_AS_GLOBAL.format(name=name) for name in sorted(looped & set(dir(builtins))))
        await session.feed_run("".join([_PRELUDE, *hidden, *wrappers]))
        return await session.feed_start(self._code, print_callback=self._print)

    async def _resume(self, stop: Any, outcomes: Sequence[Outcome]) -> monty.AsyncSnapshot:
        answers: dict[int, Any] = {}
        for id, outcome in zip(self._awaited, outcomes, strict=True):
            failure = outcome.error and _raising("RuntimeError", outcome.error)
            answers[id] = failure or {"return_value": outcome.result}
        self._last_failed = next((each.function for each in outcomes if each.error), "")
        resumed: monty.AsyncSnapshot = await stop.resume(answers)
        return resumed

    async def _until_it_waits(self, stop: monty.AsyncSnapshot) -> tuple[Any, Round]:
        calls: dict[int, dict[str, Any]] = {}
        while not isinstance(stop, monty.MontyComplete | monty.AsyncFutureSnapshot):
            if isinstance(stop, monty.AsyncNameLookupSnapshot):
                stop = await stop.resume()
            elif not stop.is_os_function:
                stop = await stop.resume(self._answer_call(stop, calls))
            elif answer := self._answer_os(stop):
                stop = await stop.resume(answer)
            else:
                stop = await stop.resume_not_handled()
        if isinstance(stop, monty.AsyncFutureSnapshot):
            # A task that a failed `gather` left behind may have asked for a call that nobody awaits.
            self._awaited = sorted(calls.keys() & stop.pending_call_ids)
            if not self._awaited:
                raise self._failure("It waits for something that will never happen.")
            return stop, Round(self._now, [calls[id] for id in self._awaited])
        self._check_all_awaited([call["name"] for call in calls.values()], stop.output)
        return stop, Round(self._now, [], self._values.convert(stop.output), self._printed)

    def _answer_call(
        self, stop: monty.AsyncFunctionSnapshot, calls: dict[int, dict[str, Any]]
    ) -> Any:
        functions = self._setting.functions
        match stop.function_name, stop.args:
            case "_note_call", (str(alias),) if alias in functions:
                self._unawaited[functions[alias]] += 1
                return {"return_value": None}
            case "_make_call", (str(alias), dict(values)) if alias in functions:
                name = functions[alias]
                self._unawaited[name] -= 1
                try:
                    calls[stop.call_id] = {"name": name, "arguments": self._values.convert(values)}
                except NotPlain as error:
                    self._last_failed = name
                    return _raising("TypeError", f"`{alias}` was not called. {error}")
                return {"future": ...}
        return _raising("NameError", f"name '{stop.function_name}' is not defined")

    def _answer_os(self, stop: monty.AsyncFunctionSnapshot) -> Any:
        """The clock stands at the round's time. Files and the environment get no answer."""
        local = datetime.fromtimestamp(self._now, UTC).astimezone(ZoneInfo(self._setting.timezone))
        match stop.function_name, stop.args:
            case "time.time", _:
                return {"return_value": self._now}
            case "date.today", _:
                return {"return_value": local.date()}
            case "datetime.now", (zone,):
                now = local.astimezone(zone) if zone else local.replace(tzinfo=None)
                return {"return_value": now}
            case "time.sleep" | "asyncio.sleep", _:
                return _raising("RuntimeError", "A program cannot sleep.")
        return None

    def _print(self, stream: str, text: str) -> None:
        if len(self._printed) <= MOST_PRINTED:
            self._printed += text[: MOST_PRINTED + 1 - len(self._printed)]
            self._printed += "\n[The rest was cut.]" * (len(self._printed) > MOST_PRINTED)

    # What the model is told

    def _check_all_awaited(self, left_behind: list[str], result: Any) -> None:
        """The model would take a call that it wrote for one that was made."""
        if name := next(iter([*+self._unawaited, *left_behind]), None):
            problem = f"A call of `{name}` was not awaited to its end, so it was not made."
            raise self._failure(f"{self._place_of(name)}{problem}")
        if isinstance(result, str) and result.startswith("<coroutine "):
            raise self._failure("Its last expression is a coroutine. Put `await` before it.")

    def _described(self, error: monty.MontyError) -> str:
        limits, text = self._setting.limits, str(error)[:_LONGEST_ERROR]
        is_killed = isinstance(error, monty.MontyCrashedError) and error.timed_out
        if is_killed or text.startswith("TimeoutError: feed time limit"):
            return f"It passed the time limit: {limits.program_seconds:g} seconds of computing."
        if text.startswith("MemoryError: memory limit"):
            text = f"MemoryError: it passed the memory limit of {limits.program_memory} MB."
        if not isinstance(error, monty.MontySyntaxError | monty.MontyRuntimeError):
            return text
        text = f"SyntaxError: {text}" if isinstance(error, monty.MontySyntaxError) else text
        frames = error.traceback()
        if own := [frame for frame in frames if frame.filename == _PROGRAM_FILE]:
            source = (own[-1].source_line or "").strip()[:_LONGEST_ERROR]
            return f"On line {own[-1].line}: {text}\n    {source}".rstrip()
        return f"{self._place_of(self._last_failed) if frames else ''}{text}"

    def _place_of(self, function: str) -> str:
        """A call that is a task of its own has no frame in the program, so its name is looked for."""
        aliases = [alias for alias, name in self._setting.functions.items() if name == function]
        lines = [
            str(number)
            for number, line in enumerate(self._code.split("\n"), 1)
            if any(re.search(rf"\b{alias}\b", line) for alias in aliases)
        ]
        return f"On line {' or '.join(lines[:5])}: " if lines else ""

    def _failure(self, problem: str) -> ProgramFailed:
        printed = self._printed[-_PRINTED_WITH_ERROR:].rstrip()
        return ProgramFailed(f"{problem}\nIt printed:\n{printed}" if printed else problem)


def _pool(seconds: float) -> monty.AsyncMonty:
    """Where Monty can count processor time, a busy machine does not use up a program's."""
    clock: Any = "cpu" if sys.platform == "linux" else "wall"
    return monty.AsyncMonty(
        min_processes=0, max_processes=1, execution_clock=clock, request_timeout=60 + 20 * seconds
    )


def _raising(kind: monty.ExcType, message: str) -> monty.ExternalExceptionData:
    return {"exc_type": kind, "message": message}
