"""Public names that load on first use, so that a program pays only for what it touches."""

import sys
from importlib import import_module
from typing import Any


def lazy(package: str, exports: dict[str, list[str]]) -> None:
    """Make `package` export these names, each from the module that its key names, relatively."""
    homes = {name: module for module, names in exports.items() for name in names}
    namespace = vars(sys.modules[package])

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f".{homes[name]}", package), name)
        return namespace[name]

    namespace.update(__getattr__=load, __all__=sorted(homes), __dir__=lambda: sorted(homes))
