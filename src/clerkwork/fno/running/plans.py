"""A composition, planned once. A plan never changes: each call has its own slots for values."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from clerkwork.errors import ClerkworkError
from clerkwork.fno.datatypes import DATATYPES
from clerkwork.fno.errors import (
    BadReference,
    Cycle,
    DescriptionError,
    MalformedPart,
    MissingPart,
    TooDeep,
)
from clerkwork.fno.model import Composition, Constant, Description, End, Parameter, position_of
from clerkwork.fno.running.arguments import Binder, constant_for
from clerkwork.fno.running.failures import redact_failure
from clerkwork.fno.running.native import Native
from clerkwork.paths import ABSENT

Routine: TypeAlias = "Native | Plan"
Gather: TypeAlias = Callable[[list[Any]], list[Any]]

_PENDING = object()


@dataclass(eq=False, slots=True)
class PlanStep:
    """`sources` has the slots that feed each parameter, and `needs` the steps that fill those.

    The result goes to `slot`. With several outputs, each also goes to one of the slots after it.
    """

    iri: str
    routine: Routine
    slot: int
    spread: list[str]
    is_conditional: bool
    sources: list[list[int]]
    needs: list[list["PlanStep"]]
    gather: Gather = field(init=False)

    def always_needs(self) -> list["PlanStep"]:
        """The steps that it needs whichever way a conditional goes."""
        return [
            step for steps in self.needs[: 1 if self.is_conditional else None] for step in steps
        ]


def _gatherer(sources: list[list[int]]) -> Gather:
    if all(len(slots) == 1 for slots in sources):
        singles = [slots[0] for slots in sources]
        return lambda slots: [slots[at] for at in singles]
    return lambda slots: [_collected(feeding, slots) for feeding in sources]


def _collected(feeding: list[int], slots: list[Any]) -> Any:
    if len(feeding) == 1:
        return slots[feeding[0]]
    return [slots[at] for at in feeding if slots[at] is not ABSENT] or ABSENT


class Plan:
    """Made in two moves, since a recursive plan is one of its own steps: created, then linked."""

    def __init__(self, description: Description, composition: Composition) -> None:
        self.description = description
        self.composition = composition
        self.binder = Binder(description)
        self.steps: dict[str, PlanStep] = {}
        # Why a step that is certain to be taken cannot run. Then none is taken.
        self.obstacle: DescriptionError | None = None
        # Why any step that it may take cannot run.
        self.problem: DescriptionError | None = None
        self.has_effects = False
        self._results = description.results
        self._blank: list[Any] = [ABSENT] * len(description.parameters)
        self._producers: dict[int, PlanStep] = {}
        self._outputs: list[list[int]] = [[] for _ in self._results]

    def link(self, find: Callable[[str], Routine]) -> None:
        for edge in self.composition.edges:
            for end in (edge.source, edge.target):
                if isinstance(end, End) and end.function != self.description.iri:
                    self._add_step(end.function, find)
            self._connect(edge.source, edge.target)
        for output, feeding in zip(self._results, self._outputs, strict=True):
            if output.required and not feeding:
                raise MissingPart(
                    self.description.iri,
                    f"Nothing is mapped to its output <{output.iri}>. Add that.",
                )
        for step in self.steps.values():
            step.gather = _gatherer(step.sources)
        self.is_lazy = any(step.is_conditional for step in self.steps.values())
        self._blank = self._blank[len(self.description.parameters) :]
        self._gather_outputs = _gatherer(self._outputs)
        self._schedule()

    def _add_step(self, iri: str, find: Callable[[str], Routine]) -> None:
        if iri not in self.steps:
            routine = find(iri)
            results, parameters = routine.description.results, routine.description.parameters
            spread = [output.predicate for output in results] if len(results) > 1 else []
            is_conditional = isinstance(routine, Native) and routine.is_conditional
            sources: list[list[int]] = [[] for _ in parameters]
            needs: list[list[PlanStep]] = [[] for _ in parameters]
            step = PlanStep(iri, routine, len(self._blank), spread, is_conditional, sources, needs)
            self.steps[iri] = step
            self._producers |= dict.fromkeys(range(step.slot, step.slot + 1 + len(spread)), step)
            self._blank += [_PENDING] * (1 + len(spread))

    def _port(self, end: End, *, as_output: bool) -> tuple[int, Parameter]:
        """The side of the edge decides between parameter and output: the specification mixes them."""
        step = self.steps.get(end.function)
        described = step.routine.description if step else self.description
        ports = described.results if as_output else described.parameters
        if (index := position_of(end.port, ports)) is None:
            kind, known = "output" if as_output else "parameter", ">, <".join(p.iri for p in ports)
            raise BadReference(
                self.description.iri,
                f"Its composition uses <{end.port}>, which is no {kind} of <{end.function}>. "
                + (f"Choose from <{known}>." if ports else "Remove that edge."),
            )
        return index, ports[index]

    def _connect(self, source: End | Constant, target: End) -> None:
        receiver = self.steps.get(target.function)
        index, port = self._port(target, as_output=receiver is None)
        slot = self._slot_of(source, port)
        feeding = receiver.sources[index] if receiver else self._outputs[index]
        if feeding and port.type in DATATYPES and not port.is_list:
            raise MalformedPart(
                self.description.iri,
                f"Several edges lead to <{port.iri}> of <{target.function}>, which takes one value. "
                "To use a function twice, give each use an alias with fnoc:applies.",
            )
        feeding.append(slot)
        if receiver and slot in self._producers:
            receiver.needs[index].append(self._producers[slot])

    def _slot_of(self, source: End | Constant, port: Parameter) -> int:
        if isinstance(source, End):
            step = self.steps.get(source.function)
            index, _ = self._port(source, as_output=step is not None)
            return step.slot + (index + 1 if step.spread else 0) if step else index
        try:
            self._blank.append(constant_for(port, source))
        except (ValueError, ArithmeticError):
            raise MalformedPart(
                self.description.iri,
                f"The constant for <{port.iri}> does not fit the type <{port.type}>. Fix it.",
            ) from None
        return len(self._blank) - 1

    def _schedule(self) -> None:
        needs = {step: [n for ns in step.needs for n in ns] for step in self.steps.values()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            loop = "> → <".join(step.iri for step in error.args[1])
            raise Cycle(
                self.description.iri,
                f"Its steps form a cycle: <{loop}>. Remove one of those edges.",
            ) from None
        wanted = [
            self._producers[s] for slots in self._outputs for s in slots if s in self._producers
        ]
        consumed = {step for steps in needs.values() for step in steps}
        ends = [step for step in order if step not in consumed]
        # A function without outputs exists for its side effects.
        roots = wanted if self._results else ends
        self.certain = _needed(roots, order, PlanStep.always_needs)
        self.possible = _needed(roots, order, needs.__getitem__)
        self._todo = self.certain[::-1]
        self._debug_todo = _needed(wanted + ends, order, PlanStep.always_needs)[::-1]

    def inherit_secrets(self) -> bool:
        """Make secret each parameter that feeds a secret. True if that changed any."""
        parameters = self.description.parameters
        feeding = {
            slot
            for step in self.steps.values()
            for parameter, slots in zip(
                step.routine.description.parameters, step.sources, strict=True
            )
            for slot in slots
            if parameter.secret and slot < len(parameters) and not parameters[slot].secret
        }
        if feeding:
            self.description = self.description.with_secrets(feeding)
        return bool(feeding)

    def begin(self, values: list[Any], debug: bool) -> tuple[list[Any], list[PlanStep]]:
        """Fresh slots, and the steps to take, last first."""
        if self.obstacle:
            raise self.obstacle.afresh()
        return values + self._blank, (self._debug_todo if debug else self._todo).copy()

    def result(self, slots: list[Any]) -> Any:
        values = self._gather_outputs(slots)
        if len(values) == 1:
            return None if values[0] is ABSENT else values[0]
        pairs = zip(self._results, values, strict=True)
        return {o.predicate: None if value is ABSENT else value for o, value in pairs} or None


def _needed(
    roots: list[PlanStep], order: list[PlanStep], needs: Callable[[PlanStep], list[PlanStep]]
) -> list[PlanStep]:
    needed = set(roots)
    for step in reversed(order):
        if step in needed:
            needed.update(needs(step))
    return [step for step in order if step in needed]


def _branch(step: PlanStep, slots: list[Any]) -> int:
    """The parameter of a conditional that its condition chooses."""
    condition = _collected(step.sources[0], slots)
    return 1 if step.routine.binder.fit([condition] + [None] * (len(step.sources) - 1))[0] else 2


def _is_due(step: PlanStep, slots: list[Any], todo: list[PlanStep]) -> bool:
    """False if the step is done, or has been put back behind steps that it waits for."""
    if slots[step.slot] is not _PENDING:
        return False
    waits = [need for need in step.always_needs() if slots[need.slot] is _PENDING]
    if step.is_conditional and not waits and (branch := _branch(step, slots)) < len(step.needs):
        waits = [need for need in step.needs[branch] if slots[need.slot] is _PENDING]
    if waits:
        todo += [step, *reversed(waits)]
    return not waits


def _chosen(step: PlanStep, slots: list[Any]) -> Any:
    branch = _branch(step, slots)
    value = _collected(step.sources[branch], slots) if branch < len(step.sources) else None
    return None if value is ABSENT else value


def walk(
    plan: Plan, values: list[Any], debug: bool, max_depth: int
) -> Generator[tuple[Routine, list[Any]], Any, Any]:
    """Yield each call that the plan needs, with unchecked values, and take its result.

    Nested plans go on a stack of our own, so depth does not depend on Python's limit. One is
    yielded only if it lacks a required value, for the driver to refuse or ask for.
    """
    callers: list[tuple[Plan, list[Any], list[PlanStep], PlanStep]] = []
    slots, todo = plan.begin(values, debug)
    while todo or callers:
        if not todo:
            result = plan.result(slots)
            plan, slots, todo, step = callers.pop()
        else:
            step = todo.pop()
            if plan.is_lazy and not _is_due(step, slots, todo):
                continue
            routine = step.routine
            if step.is_conditional:
                result = _chosen(step, slots)
            elif isinstance(routine, Native):
                result = yield routine, step.gather(slots)
            elif routine.binder.missing(values := routine.binder.convert(step.gather(slots))):
                result = yield routine, values
            else:
                callers.append((plan, slots, todo, step))
                if len(callers) >= max_depth:
                    raise TooDeep(
                        f"<{routine.description.iri}> passed the depth limit of {max_depth:,} "
                        "nested calls. Check that its recursion ends, or raise `max_depth`."
                    )
                plan = routine
                slots, todo = plan.begin(values, debug)
                continue
        slots[step.slot] = result
        if step.spread:
            slots[step.slot + 1 : step.slot + 1 + len(step.spread)] = map(result.get, step.spread)
    return plan.result(slots)


def execute(
    routine: Routine,
    values: list[Any],
    debug: bool,
    max_depth: int,
    call: Callable[[Any, list[Any]], Any] = Native.call,
) -> Any:
    """Run here and now, on values that have passed `routine.binder.fit`."""
    part, given, result = routine, values, None
    try:
        if isinstance(routine, Native):
            return call(routine, values)
        send = walk(routine, values, debug, max_depth).send
        while True:
            part, given = send(result)
            result = call(part, part.binder.fit(given))
    except StopIteration as done:
        return done.value
    except ClerkworkError as error:
        redact_failure(error, [(routine.description, values), (part.description, given)])
        raise
