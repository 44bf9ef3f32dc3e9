"""Run functions that are described in the Function Ontology (https://fno.io/spec/)."""

from typing import TYPE_CHECKING, Any

from clerkwork.fno.errors import (
    BadReference,
    CodeNotAllowed,
    Cycle,
    DescriptionError,
    DocumentError,
    DocumentNotFound,
    FnoWarning,
    FunctionNotFound,
    ImplementationFailed,
    MalformedPart,
    MissingPart,
    NoImplementation,
    TooDeep,
    UnknownParameter,
    UnknownTarget,
    UnusableFunctionWarning,
)

__all__ = [
    "BadReference",
    "Catalog",
    "CodeNotAllowed",
    "Cycle",
    "DescriptionError",
    "DocumentError",
    "DocumentNotFound",
    "FnoWarning",
    "FunctionNotFound",
    "ImplementationFailed",
    "MalformedPart",
    "MissingPart",
    "NoImplementation",
    "TooDeep",
    "UnknownParameter",
    "UnknownTarget",
    "UnusableFunctionWarning",
    "describe",
    "describe_run",
    "load",
]

# These load on first use, so that a folder without documents pays nothing for them.
_HOMES = {
    "Catalog": "catalog",
    "load": "loading",
    "describe": "describing",
    "describe_run": "executions",
}

if TYPE_CHECKING:
    from clerkwork.fno.catalog import Catalog
    from clerkwork.fno.describing import describe
    from clerkwork.fno.executions import describe_run
    from clerkwork.fno.loading import load
else:

    def __getattr__(name: str) -> Any:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
