"""What a plan takes on from its steps. Facts travel up each edge once, however deep plans nest."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import TypeAlias, TypeVar

from clerkwork.fno.running.plans import Plan, PlanStep, Routine

T = TypeVar("T")
Steps: TypeAlias = Callable[[Plan], Iterable[PlanStep]]


def certain(plan: Plan) -> Iterable[PlanStep]:
    return plan.certain


def possible(plan: Plan) -> Iterable[PlanStep]:
    return plan.possible


def every(plan: Plan) -> Iterable[PlanStep]:
    return plan.steps.values()


def reachable(root: Routine, known: Container[Routine] = ()) -> list[Routine]:
    """A routine and all that it may call, short of what is `known` already."""
    found = [] if root in known else [root]
    seen = set(found)
    for routine in found:
        for step in every(routine) if isinstance(routine, Plan) else ():
            if step.routine not in seen and step.routine not in known:
                seen.add(step.routine)
                found.append(step.routine)
    return found


def _callers(plans: list[Plan], steps: Steps) -> dict[Routine, list[Plan]]:
    callers = defaultdict(list)
    for plan in plans:
        for routine in dict.fromkeys(step.routine for step in steps(plan)):
            callers[routine].append(plan)
    return callers


def inherited(
    plans: list[Plan], steps: Steps, fact_of: Callable[[Routine], T | None]
) -> dict[Plan, T]:
    """For each plan that has one, its own fact or else that of the nearest routine below it."""
    callers = _callers(plans, steps)
    found = {routine: fact for routine in (*plans, *callers) if (fact := fact_of(routine))}
    queue = list(found)
    for routine in queue:
        for caller in callers.get(routine, ()):
            if caller not in found:
                found[caller] = found[routine]
                queue.append(caller)
    return {plan: found[plan] for plan in plans if plan in found}


def inherit_secrets(plans: list[Plan]) -> None:
    callers, queue = _callers(plans, every), list(plans)
    while queue:
        if (plan := queue.pop()).inherit_secrets():
            queue += callers.get(plan, ())
