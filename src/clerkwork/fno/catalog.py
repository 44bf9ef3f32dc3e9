"""`Catalog`: the functions that some documents describe."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from clerkwork.fno.code.implementations import Implementations
from clerkwork.fno.errors import DescriptionError, FunctionNotFound, UnusableFunctionWarning
from clerkwork.fno.model import Description, with_parts
from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES, identifier
from clerkwork.fno.running import plans
from clerkwork.fno.running.arguments import field_names
from clerkwork.fno.running.linking import Linker, renamed
from clerkwork.suggestions import suggestion

if TYPE_CHECKING:
    from clerkwork.fno.executions import Execution
    from clerkwork.fno.functions import Adapter
    from clerkwork.functions.function import Function

DEFAULT_DEPTH = 5000


class Catalog:
    """Made by `fno.load`. Iterating gives IRIs, and indexing an ordinary `Function`."""

    def __init__(
        self,
        found: Iterable[Description | DescriptionError],
        implementations: Implementations,
        max_depth: int = DEFAULT_DEPTH,
    ) -> None:
        self._descriptions: dict[str, Description] = {}
        self._faults: dict[str, DescriptionError] = {}
        for item in found:
            if isinstance(item, Description):
                self._descriptions[item.iri] = implementations.adopted(item)
            else:
                self._faults[item.iri] = item
        self._implementations = implementations
        self._linker = Linker(self._descriptions, self._faults, implementations)
        self._routines = self._linker.routines
        self._max_depth = max_depth

    def __iter__(self) -> Iterator[str]:
        return iter(self._descriptions)

    def __len__(self) -> int:
        return len(self._descriptions)

    def __contains__(self, iri: object) -> bool:
        return iri in self._descriptions

    def __repr__(self) -> str:
        return f"<catalog of {len(self)} functions>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close each implementation that was used."""
        self._implementations.close()

    # Calling

    def execute(self, iri: str, arguments: Mapping[str, Any] = {}, *, debug: bool = False) -> Any:
        """Call a function with arguments by predicate, parameter IRI or field name.

        Several outputs come as a dict by predicate. `debug` also takes the steps of a composition
        that no output needs.
        """
        routine = self._routines.get(iri) or self._linker.routine(iri)
        return plans.execute(routine, routine.binder.bind(arguments), debug, self._max_depth)

    def record(
        self, iri: str, arguments: Mapping[str, Any] = {}, *, debug: bool = False
    ) -> "Execution":
        """`execute`, keeping the values and times of the call and its steps."""
        from clerkwork.fno.executions import recorded

        routine = self._linker.inspected(iri)
        values = routine.binder.bind(arguments)
        return recorded(self.description(iri), routine, values, debug, self._max_depth)

    def __getitem__(self, iri: str) -> "Function":
        """This imports its Python implementations, which may say that some values are secret."""
        routine = self._linker.inspected(iri)
        return self._adapter.function(self.description(iri), routine)

    def functions(self) -> list["Function"]:
        """Every function that can run here, less the aliases that only name a step."""
        steps = {
            edge.target.function
            for description in self._descriptions.values()
            if description.composition
            for edge in description.composition.edges
        }
        found = []
        for iri, description in self._descriptions.items():
            if not (description.application and iri in steps) and not self.problem(iri):
                try:
                    found.append(self[iri])
                except DescriptionError as error:
                    warnings.warn(f"Left out {error}", UnusableFunctionWarning, stacklevel=2)
        return found

    @cached_property
    def _adapter(self) -> "Adapter":
        from clerkwork.fno.functions import Adapter

        return Adapter(self._descriptions, self.name_of, self._max_depth)

    # Looking

    def description(self, iri: str) -> Description:
        """The function as it runs: an alias or partial application has its parameters filled in."""
        found, stated = self._linker.routine(iri).description, self._descriptions.get(iri)
        return renamed(found, stated) if stated and found.iri != iri else found

    @property
    def descriptions(self) -> Mapping[str, Description]:
        """Each function as its documents state it."""
        return self._descriptions

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(map(identifier, self._descriptions))

    def name_of(self, iri: str) -> str:
        """The end of the IRI, with a digest of the whole if another function ends the same way."""
        name = identifier(iri)
        if self._name_counts[name] > (iri in self._descriptions):
            return f"{name}_{hashlib.sha256(iri.encode()).hexdigest()[:6]}"
        return name

    def find(self, name: str) -> str:
        """The IRI for a function's name, for the end of its IRI, or for `grel:NAME`."""
        if name.startswith("grel:"):
            return GREL_NAMESPACES[0] + name.removeprefix("grel:")
        known = [*self._descriptions, *self._faults]
        found = [iri for iri in known if name in (iri, identifier(iri), self.name_of(iri))]
        if len(found) > 1:
            raise FunctionNotFound(f"`{name}` may be <{'> or <'.join(found)}>. Give the whole IRI.")
        if not found and ":" not in name:
            fix = suggestion(name, [self.name_of(iri) for iri in known], "Load its document too.")
            raise FunctionNotFound(f"No document describes a function `{name}`. {fix}")
        return found[0] if found else name

    def problem(self, iri: str) -> DescriptionError | None:
        """Why a function cannot run here, if it cannot. This loads no code."""
        try:
            return self._linker.routine(iri).problem
        except DescriptionError as error:
            return error

    def check(self) -> list[DescriptionError]:
        """Every reason why some function cannot run here, each once."""
        problems = [*self._faults.values(), *filter(None, map(self.problem, self._descriptions))]
        return list({problem.args: problem for problem in problems}.values())

    def summary(self, iri: str) -> dict[str, Any]:
        """A function as JSON, for a listing."""
        problem = self.problem(iri)
        function = self.description(iri) if iri in self._routines else self._descriptions[iri]
        required = self._routines[iri].binder.required if iri in self._routines else None
        fields = field_names(function.parameters)
        return {
            "iri": iri,
            "name": self.name_of(iri),
            "description": function.description,
            "parameters": [
                {
                    "field": fields[index],
                    "predicate": parameter.predicate,
                    "type": parameter.type,
                    "required": parameter.required if required is None else index in required,
                }
                for index, parameter in enumerate(function.parameters)
            ],
            "outputs": [{"predicate": o.predicate, "type": o.type} for o in function.results],
            "problem": problem and str(problem),
        }

    # Writing

    def to_rdf(self, *iris: str, format: str = "turtle") -> str:
        """A document that loads as this catalog does or, given IRIs, as those functions do."""
        from clerkwork.fno.rdf.writing import model_to_rdf

        chosen = [self._descriptions.get(iri) or self.description(iri) for iri in iris or self]
        return model_to_rdf(with_parts(chosen, self._descriptions), format)

    def to_mermaid(self, iri: str) -> str:
        """A flowchart of a function: its parameters, steps and outputs."""
        from clerkwork.fno.diagrams import flowchart

        return flowchart(self._linker.routine(iri))
