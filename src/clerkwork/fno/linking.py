"""From descriptions to routines that can run. Nothing here loads an implementation."""

import threading
from dataclasses import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

from clerkwork.fno.code.implementations import Implementations
from clerkwork.fno.errors import (
    BadReference,
    Cycle,
    DescriptionError,
    FunctionNotFound,
    UnknownParameter,
    UnknownTarget,
)
from clerkwork.fno.model import Application, Composition, Description, Edge, End, position_of
from clerkwork.fno.plans import Plan, Routine
from clerkwork.fno.vocabulary import GREL_NAMESPACES


class Linker:
    """Safe to share between threads. A routine is published only once it is whole."""

    def __init__(
        self,
        descriptions: dict[str, Description],
        faults: dict[str, DescriptionError],
        implementations: Implementations,
    ) -> None:
        self._descriptions = descriptions
        self._faults = faults
        self._implementations = implementations
        self._lock = threading.Lock()
        self.routines: dict[str, Routine] = {}

    def described(self, iri: str) -> Description | None:
        """What the documents say, or else the built-in description of a GREL function."""
        if iri in self._descriptions:
            return self._descriptions[iri]
        if fault := self._faults.get(iri):
            raise fault.afresh()
        if iri.startswith(GREL_NAMESPACES):
            from clerkwork.fno import grel

            return grel.described(iri)
        return None

    def routine(self, iri: str) -> Routine:
        with self._lock:
            if iri not in self.routines:
                if not self.described(iri):
                    close = get_close_matches(iri, self._descriptions, n=1, cutoff=0.8)
                    fix = f"Did you mean <{close[0]}>?" if close else "Load its document too."
                    raise FunctionNotFound(f"No document describes the function <{iri}>. {fix}")
                self.routines |= self._linked(iri)
            return self.routines[iri]

    def _linked(self, iri: str) -> dict[str, Routine]:
        """The routine, and those it needs that are new."""
        made: dict[str, Routine] = {}
        plans: list[Plan] = []

        def step(name: str) -> Routine:
            if not self.described(name):
                raise BadReference(
                    plan.description.iri,
                    f"Its composition uses <{name}>, which no document describes. "
                    "Load that function too, or fix the IRI.",
                )
            return self._created(name, made, plans)

        self._created(iri, made, plans)
        for plan in plans:
            plan.link(step)
        for plan in _callees_first(plans):
            plan.obstacle = next(filter(None, (s.routine.obstacle for s in plan.certain)), None)
        while sum(plan.inherit_secrets() for plan in reversed(plans)):
            pass
        return made

    def _created(self, iri: str, made: dict[str, Routine], plans: list[Plan]) -> Routine:
        """Follow applications to a known or real function, then create what lies between."""
        chain: dict[str, Description] = {}
        while not (routine := self.routines.get(iri) or made.get(iri)):
            if iri in chain:
                loop = "> → <".join([*chain, iri])
                raise Cycle(iri, f"These aliases form a cycle: <{loop}>. Point one at a function.")
            if not (description := self.described(iri)):
                raise UnknownTarget(
                    next(reversed(chain)),
                    f"It applies <{iri}>, which no document describes. "
                    "Load that function too, or fix the IRI.",
                )
            if description.application:
                chain[iri], iri = description, description.application.target
            elif description.composition and not self._implementations.can_run(description):
                plans.append(plan := Plan(description, description.composition))
                made[iri] = plan
            else:
                made[iri] = self._implementations.native(description)
        for description in reversed(chain.values()):
            if self._implementations.is_bound(description.iri):
                signature = _partial(description, routine.description) or routine
                routine = self._implementations.native(renamed(signature.description, description))
            elif partial := _partial(description, routine.description):
                plans.append(routine := partial)
            made[description.iri] = routine
        return routine


def renamed(target: Description, alias: Description) -> Description:
    comment = alias.description or target.description
    return replace(
        target, iri=alias.iri, name=alias.name, description=comment, realisations=alias.realisations
    )


def _partial(description: Description, target: Description) -> Plan | None:
    """A partial application is a composition of one step. None if it binds nothing."""
    iri, application = description.iri, description.application or Application(target.iri)
    step, parameters = application.target, target.parameters
    stated = [s for s in application.statements if position_of(s[0], parameters) is not None]
    edges, bound = [], set()
    for name, constant in (*application.bindings, *stated):
        if (index := position_of(name, parameters)) is None:
            known = ">, <".join(parameter.iri for parameter in parameters)
            raise UnknownParameter(
                iri, f"It binds <{name}>, which is no parameter of <{step}>. Choose from <{known}>."
            )
        bound.add(index)
        edges.append(Edge(constant, End(step, parameters[index].iri)))
    if not bound:
        return None
    free = [index for index in range(len(parameters)) if index not in bound]
    left = tuple(parameters[index] for index in free)
    overloads = tuple(
        tuple(free.index(index) for index in overload if index in free)
        for overload in target.overloads
        if bound <= set(overload)
    )
    edges += [Edge(End(iri, p.iri), End(step, p.iri)) for p in left]
    edges += [Edge(End(step, o.iri, True), End(iri, o.iri, True)) for o in target.results]
    signature = replace(renamed(target, description), parameters=left, overloads=overloads)
    return Plan(signature, Composition(tuple(edges)))


def _callees_first(plans: list[Plan]) -> list[Plan]:
    """Only a call that no conditional guards counts, so a cycle is a recursion without end."""
    calls = {
        plan: [s.routine for s in plan.certain if isinstance(s.routine, Plan)] for plan in plans
    }
    try:
        return [plan for plan in TopologicalSorter(calls).static_order() if plan in calls]
    except CycleError as error:
        loop = [plan.description.iri for plan in error.args[1]]
        raise Cycle(
            loop[0],
            f"Its recursion is a cycle that would pass any depth limit: <{'> → <'.join(loop)}>. "
            "Put the recursive step in a branch of grel:controls_if.",
        ) from None
