"""A run and its calls, as the journal recorded them, as `fno:Execution`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from clerkwork.errors import CallFailed, ClerkworkError, UsageError
from clerkwork.fno.catalog import Catalog
from clerkwork.fno.datatypes import untagged
from clerkwork.fno.describing import description_of
from clerkwork.fno.executions import Execution
from clerkwork.fno.model import Description, Parameter
from clerkwork.fno.running import plans
from clerkwork.fno.running.arguments import field_names
from clerkwork.journal.events import (
    CallExpanded,
    Event,
    RunCancelled,
    RunCompleted,
    RunEnded,
    RunFailed,
    RunStarted,
    StepCompleted,
    StepEnded,
    StepFailed,
)
from clerkwork.journal.step_record import step_records
from clerkwork.paths import ABSENT


def describe_run(
    run_id: str,
    events: Iterable[Event],
    functions: Iterable[Any] = (),
    *,
    base: str | None = None,
    format: str = "turtle",
) -> str:
    """A run and its calls as executions. `events` come from `await run.events()`, which masks secrets.

    `functions` give the IRIs and types: the run's functions and workflows, or a catalog. A call of
    any other is described from its arguments.
    """
    known = _by_name(functions, base)
    iri = f"urn:clerkwork:run:{quote(run_id)}"
    recorded = list(events)
    if not recorded or not isinstance(started := recorded[0], RunStarted):
        raise UsageError(f"The events of run {run_id} lack its start. Give all of `run.events()`.")
    whole = _Recorded(started.name, started.at, started.arguments)
    whole.end(next((event for event in recorded if isinstance(event, RunEnded)), None))
    parts: dict[str | None, _Recorded] = {}
    for id, step in step_records(recorded).items():
        if step.kind in ("call", "child", "start"):
            parts[id] = _Recorded(step.name, step.events[0].at, step.values)
            parts[id].end(step.outcome)
    # A run of one function makes one call, which is the run itself.
    first = next(iter(parts), None)
    if first in parts and parts[first].name == whole.name:
        whole.arguments = parts.pop(first).arguments
    execution = whole.execution(iri, known)
    execution.steps = [
        call.execution(f"{iri}/{quote(str(id))}", known) for id, call in parts.items()
    ]
    return execution.to_rdf(format)


def _by_name(functions: Any, base: str | None) -> dict[str, Description]:
    targets = functions.functions() if isinstance(functions, Catalog) else list(functions)
    known: dict[str, Description] = {}
    seen: set[plans.Routine] = set()
    for target in targets:
        if hasattr(target, "constituents"):
            known |= target.constituents(seen)
    return known | {target.name: description_of(target, base) for target in targets}


@dataclass
class _Recorded:
    """What a journal says of one call."""

    name: str
    started: float
    arguments: Any = None
    ended: float | None = None
    outcome: Any = ABSENT
    error: ClerkworkError | None = None

    def end(self, ending: RunEnded | StepEnded | None) -> None:
        match ending:
            case CallExpanded():
                # Only its values were settled here. Its parts follow as calls of their own.
                pass
            case RunCompleted(result=result) | StepCompleted(result=result):
                self.ended, self.outcome = ending.at, result
            case RunFailed(error=error) | RunCancelled(error=error) | StepFailed(error=error):
                self.ended = ending.at
                self.error = CallFailed(error.message or "It was cancelled.", error.type)

    def execution(self, iri: str, known: Mapping[str, Description]) -> Execution:
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        function = known.get(self.name) or _guessed(self.name, arguments)
        names = field_names(function.parameters)
        values = [
            _literal(arguments.get(name, arguments.get(parameter.name, ABSENT)))
            for name, parameter in zip(names, function.parameters, strict=True)
        ]
        outcome = _literal(self.outcome)
        return Execution(function, values, self.started, iri, self.ended, outcome, self.error)


def _literal(value: Any) -> Any:
    """A journal also holds values that were refused, and tags whose value is masked."""
    try:
        return untagged(value)
    except (ValueError, ArithmeticError):
        return value


def _guessed(name: str, arguments: Iterable[str]) -> Description:
    iri = f"urn:clerkwork:{quote(name)}"
    ports = [Parameter("", f"{iri}/{quote(key, safe='')}", key) for key in arguments]
    return Description(iri, name, "", tuple(ports), (Parameter("", f"{iri}/returns/result"),))
