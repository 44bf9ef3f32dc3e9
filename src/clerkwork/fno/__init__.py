"""Run functions that are described in the Function Ontology (https://fno.io/spec/)."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

_EXPORTS = {
    "catalog": ["Catalog"],
    "describing": ["describe"],
    "errors": [
        "BadReference",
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
    ],
    "run_executions": ["describe_run"],
    "loading": ["load"],
}

if TYPE_CHECKING:
    from clerkwork.fno.catalog import Catalog as Catalog
    from clerkwork.fno.describing import describe as describe
    from clerkwork.fno.errors import BadReference as BadReference
    from clerkwork.fno.errors import CodeNotAllowed as CodeNotAllowed
    from clerkwork.fno.errors import Cycle as Cycle
    from clerkwork.fno.errors import DescriptionError as DescriptionError
    from clerkwork.fno.errors import DocumentError as DocumentError
    from clerkwork.fno.errors import DocumentNotFound as DocumentNotFound
    from clerkwork.fno.errors import FnoWarning as FnoWarning
    from clerkwork.fno.errors import FunctionNotFound as FunctionNotFound
    from clerkwork.fno.errors import ImplementationFailed as ImplementationFailed
    from clerkwork.fno.errors import MalformedPart as MalformedPart
    from clerkwork.fno.errors import MissingPart as MissingPart
    from clerkwork.fno.errors import NoImplementation as NoImplementation
    from clerkwork.fno.errors import TooDeep as TooDeep
    from clerkwork.fno.errors import UnknownParameter as UnknownParameter
    from clerkwork.fno.errors import UnknownTarget as UnknownTarget
    from clerkwork.fno.errors import UnusableFunctionWarning as UnusableFunctionWarning
    from clerkwork.fno.loading import load as load
    from clerkwork.fno.run_executions import describe_run as describe_run
else:
    lazy(__name__, _EXPORTS)
