"""Described functions as plain data. A reader of any other format can build these too."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from clerkwork.fno.errors import DescriptionError
from clerkwork.fno.rdf.vocabulary import ANY, LIST, RDF, SEQUENCE, STRING

JAVA, PYTHON = "java", "python"


@dataclass(frozen=True, slots=True)
class Constant:
    """A value as a document writes it."""

    text: str
    type: str = STRING


@dataclass(frozen=True, slots=True)
class Parameter:
    """An input or an output. A `thrown` output stands for an exception, not for a result."""

    iri: str
    predicate: str
    name: str = ""
    type: str = ANY
    required: bool = True
    description: str = ""
    secret: bool = False
    thrown: bool = False
    default: Constant | None = None

    @property
    def is_list(self) -> bool:
        return self.predicate == SEQUENCE or self.type in (LIST, RDF + "Seq", RDF + "list")


@dataclass(frozen=True, slots=True)
class Placement:
    """How code takes a parameter. A list that is `spread` becomes one argument for each item."""

    parameter: str
    position: int | None = None
    keyword: str | None = None
    default: Constant | None = None
    spread: bool = False


@dataclass(frozen=True, slots=True)
class Code:
    """A `method` of a Java class or Python module, the `container`.

    `language` is `JAVA`, `PYTHON` or the IRI of some other kind of implementation. `folder` is that
    of the documents which name the code, if they share one.
    """

    language: str
    container: str
    method: str
    location: str = ""
    placements: tuple[Placement, ...] = ()
    folder: Path | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class End:
    """A parameter or output of a step, or of the composed function itself."""

    function: str
    port: str
    is_output: bool = False


@dataclass(frozen=True, slots=True)
class Edge:
    source: End | Constant
    target: End


@dataclass(frozen=True, slots=True)
class Composition:
    edges: tuple[Edge, ...]


@dataclass(frozen=True, slots=True)
class Application:
    """Another function, with some parameters fixed. With none, it is an alias.

    `bindings` must name parameters. `statements` are whatever else was said of the application:
    those whose predicate is a parameter's bind it too.
    """

    target: str
    bindings: tuple[tuple[str, Constant], ...] = ()
    statements: tuple[tuple[str, Constant], ...] = ()


Realisation: TypeAlias = Code | Composition | Application | DescriptionError


@dataclass(frozen=True, slots=True)
class Description:
    """A function. An application takes its parameters and outputs from its target.

    With several parameter lists, `parameters` holds them all, and each of `overloads` the
    positions of one. `realisations` are in order of preference; an error stands for a broken one.
    """

    iri: str
    name: str = ""
    description: str = ""
    parameters: tuple[Parameter, ...] = ()
    outputs: tuple[Parameter, ...] = ()
    realisations: tuple[Realisation, ...] = ()
    overloads: tuple[tuple[int, ...], ...] = ()
    idempotent: bool = False

    @property
    def results(self) -> tuple[Parameter, ...]:
        return tuple(output for output in self.outputs if not output.thrown)

    @property
    def code(self) -> list[Code]:
        return [way for way in self.realisations if isinstance(way, Code)]

    @property
    def application(self) -> Application | None:
        first = self.realisations[0] if self.realisations else None
        return first if isinstance(first, Application) else None

    @property
    def composition(self) -> Composition | None:
        return next((way for way in self.realisations if isinstance(way, Composition)), None)

    @property
    def uses(self) -> list[str]:
        """The IRIs of the functions that it is made of."""
        if self.application:
            return [self.application.target]
        edges = self.composition.edges if self.composition else ()
        ends = (end for edge in edges for end in (edge.source, edge.target) if isinstance(end, End))
        return list(dict.fromkeys(end.function for end in ends if end.function != self.iri))

    def with_secrets(self, positions: Container[int]) -> "Description":
        marked = (
            replace(parameter, secret=True) if index in positions else parameter
            for index, parameter in enumerate(self.parameters)
        )
        return replace(self, parameters=tuple(marked))


def with_parts(
    chosen: Iterable[Description], known: Mapping[str, Description]
) -> list[Description]:
    """Some functions, and all the known ones that they are made of."""
    found = list(chosen)
    seen = {description.iri for description in found}
    for description in found:
        new = [iri for iri in description.uses if iri in known and iri not in seen]
        seen.update(new)
        found += [known[iri] for iri in new]
    return found


def position_of(name: str, among: tuple[Parameter, ...]) -> int | None:
    """Find a parameter or output by its own IRI or else by its predicate."""
    names = [parameter.iri for parameter in among] + [parameter.predicate for parameter in among]
    return names.index(name) % len(among) if name in names else None
