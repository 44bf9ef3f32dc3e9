"""From descriptions to routines that can run."""

import threading
from contextlib import suppress
from dataclasses import replace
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
from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES
from clerkwork.fno.running import callers
from clerkwork.fno.running.native import Native
from clerkwork.fno.running.plans import Plan, Routine
from clerkwork.suggestions import nearest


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
        self._unlinkable: dict[str, DescriptionError] = {}
        # Those whose Python code has been imported, each with the error if that failed.
        self._inspected: dict[Routine, DescriptionError | None] = {}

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
        """This loads no code."""
        with self._lock:
            if iri not in self.routines and iri not in self._unlinkable:
                if not self.described(iri):
                    close = nearest(iri, self._descriptions, 0.8)
                    fix = f"Did you mean <{close}>?" if close else "Load its document too."
                    raise FunctionNotFound(f"No document describes the function <{iri}>. {fix}")
                self._link(iri)
            if error := self._unlinkable.get(iri):
                raise error.afresh()
            return self.routines[iri]

    def inspected(self, iri: str) -> Routine:
        """The routine, once it is known which values are secret. That takes importing its Python."""
        routine = self.routine(iri)
        found = callers.reachable(routine, self._inspected)
        # Outside the lock, since a module may use this catalog while it is imported.
        errors: dict[Routine, DescriptionError | None] = {
            native: _inspect(native) for native in found if isinstance(native, Native)
        }
        plans = [plan for plan in found if isinstance(plan, Plan)]
        with self._lock:
            callers.inherit_secrets(plans)
            for plan in callers.inherited(plans, callers.possible, lambda r: r.has_effects):
                plan.has_effects = True
            failed = callers.inherited(
                plans, callers.possible, lambda r: errors.get(r) or self._inspected.get(r)
            )
            self._inspected |= errors | {plan: failed.get(plan) for plan in plans}
        if error := self._inspected[routine]:
            raise error.afresh()
        return routine

    def _link(self, iri: str) -> None:
        """Make the routine and those it needs. What fails is kept too, so nothing is linked twice."""
        made: dict[str, Routine] = {}
        plans: list[Plan] = []
        errors: dict[Routine, DescriptionError] = {}

        def step(name: str) -> Routine:
            if not self.described(name):
                raise BadReference(
                    plan.description.iri,
                    f"Its composition uses <{name}>, which no document describes. "
                    "Load that function too, or fix the IRI.",
                )
            return self._created(name, made, plans)

        with suppress(DescriptionError):
            self._created(iri, made, plans)
        for plan in plans:
            try:
                plan.link(step)
            except DescriptionError as error:
                errors[plan] = error
        failed = callers.inherited(plans, callers.every, errors.get)
        while endless := _endless([plan for plan in plans if plan not in failed]):
            errors |= endless
            failed = callers.inherited(plans, callers.every, errors.get)
        _inherit([plan for plan in plans if plan not in failed])
        for name, routine in made.items():
            if isinstance(routine, Plan) and routine in failed:
                self._unlinkable[name] = failed[routine]
            else:
                self.routines[name] = routine

    def _created(self, iri: str, made: dict[str, Routine], plans: list[Plan]) -> Routine:
        """Follow applications to a known or real function, then create what lies between."""
        chain: dict[str, Description] = {}
        try:
            routine = self._applied(iri, chain, made, plans)
            for description in reversed(chain.values()):
                partial = _partial(description, routine.description)
                if self._implementations.is_bound(description.iri):
                    signature = renamed((partial or routine).description, description)
                    routine = self._implementations.native(signature)
                elif partial:
                    plans.append(routine := partial)
                made[description.iri] = routine
        except DescriptionError as error:
            self._unlinkable |= {name: error for name in (iri, *chain) if name not in made}
            raise
        return routine

    def _applied(
        self, iri: str, chain: dict[str, Description], made: dict[str, Routine], plans: list[Plan]
    ) -> Routine:
        """The routine at the end of some applications, which are added to `chain`."""
        while not (routine := self.routines.get(iri) or made.get(iri)):
            if error := self._unlinkable.get(iri):
                raise error.afresh()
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
        return routine


def _inspect(native: Native) -> DescriptionError | None:
    try:
        if native.may_be_function:
            native.adopt(native.target)
    except DescriptionError as error:
        return error
    return None


def _inherit(plans: list[Plan]) -> None:
    """Give new plans what is known of their steps without loading code."""
    obstacles = callers.inherited(plans, callers.certain, lambda routine: routine.obstacle)
    problems = callers.inherited(plans, callers.possible, lambda routine: routine.problem)
    for plan in plans:
        plan.obstacle, plan.problem = obstacles.get(plan), problems.get(plan)
    callers.inherit_secrets(plans)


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


def _endless(plans: list[Plan]) -> dict[Routine, DescriptionError]:
    """The plans in some cycle of calls that no conditional guards."""
    calls: dict[Routine, list[Routine]] = {
        plan: [step.routine for step in plan.certain] for plan in plans
    }
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        loop = [plan.description.iri for plan in error.args[1]]
        cycle = Cycle(
            loop[0],
            f"Its recursion is a cycle that would pass any depth limit: <{'> → <'.join(loop)}>. "
            "Put the recursive step in a branch of grel:controls_if.",
        )
        return dict.fromkeys(error.args[1], cycle)
    return {}
