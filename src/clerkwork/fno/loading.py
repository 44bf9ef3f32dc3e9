"""`load`: from sources to a catalog."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from clerkwork.fno.catalog import DEFAULT_DEPTH, Catalog
from clerkwork.fno.code.implementations import Implementations
from clerkwork.fno.code.trust import Place
from clerkwork.fno.errors import (
    DescriptionError,
    FnoWarning,
    UnknownParameter,
    UnknownTarget,
    UnusableFunctionWarning,
)
from clerkwork.fno.model import Description
from clerkwork.fno.rdf.documents import Graph, Source
from clerkwork.fno.rdf.reading import DescriptionReader
from clerkwork.fno.running.native import Target


def load(
    *sources: Source | Description | Target,
    bind: Mapping[str, Target] | None = None,
    allow: Place | Iterable[Place] = (),
    classpath: Place | Iterable[Place] = (),
    locations: Mapping[str, Place] | None = None,
    max_depth: int = DEFAULT_DEPTH,
    strict: bool = False,
) -> Catalog:
    """Read documents as one graph. This fetches only the URLs given, and runs no code.

    A source is a file, folder, URL, package resource or text; a `Description` from a reader of some
    other format; or a callable, which is described and bound. `bind` gives callables by function IRI
    or `Class#method`. `allow` adds the modules, classes and folders that documents may name.
    `locations` replaces the locations that they give. `strict` raises the first of `check()`.
    """
    reader = DescriptionReader(
        Graph(s for s in sources if not (callable(s) or isinstance(s, Description)))
    )
    found = [*reader.read(), *(source for source in sources if isinstance(source, Description))]
    bound: dict[str, Any] = {}
    for target in filter(callable, sources):
        from clerkwork.fno.describing import registered

        description, key = registered(target)
        found.append(description)
        bound[key] = target
    implementations = Implementations(bound | dict(bind or {}), allow, classpath, locations or {})
    catalog = Catalog(found, implementations, max_depth)
    if reader.deprecated:
        message = (
            f"The lib: vocabulary is deprecated, and {len(reader.deprecated)} functions use it, "
            f"such as <{reader.deprecated[0]}>. Replace lib:providedBy with an fno:Mapping."
        )
        warnings.warn(message, FnoWarning, stacklevel=2)
    if strict and (problems := catalog.check()):
        raise problems[0]
    if faults := _faults(found, catalog):
        more = f" `check` lists {len(faults) - 1} more." if len(faults) > 1 else ""
        warnings.warn(f"{faults[0]}{more}", UnusableFunctionWarning, stacklevel=2)
    return catalog


def _faults(
    found: list[Description | DescriptionError], catalog: Catalog
) -> list[DescriptionError]:
    """What is malformed. A function that merely has no implementation here is no fault."""
    faults = []
    for item in found:
        if isinstance(item, DescriptionError):
            faults.append(item)
        elif item.application and (item.application.bindings or item.application.statements):
            problem = catalog.problem(item.iri)
            faults += [problem] if isinstance(problem, UnknownTarget | UnknownParameter) else []
        else:
            faults += [way for way in item.realisations if isinstance(way, DescriptionError)]
    return faults
