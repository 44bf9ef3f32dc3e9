"""Import a user's Python file."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from clerkwork.errors import UsageError

RENAMED_PREFIX = "clerkwork_folder_"


def import_file(path: Path) -> ModuleType:
    """Import a file once, under its own name if that is free, so that its neighbours share it."""
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    for folder in (root, path.parent):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if _origin(name) == str(path):
        return importlib.import_module(name)
    name = RENAMED_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise UsageError("This is not a Python file.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_failure(error: BaseException) -> str:
    """Words for whatever importing a user's code raised. Only Ctrl-C is raised again."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, SystemExit):
        return (
            f"It exits when it is imported, with {error!r}. "
            'Put code that runs as a script under `if __name__ == "__main__":`'
        )
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _origin(name: str) -> str | None:
    try:
        spec = (
            importlib.util.find_spec(name) if all(map(str.isidentifier, name.split("."))) else None
        )
    except (ImportError, ValueError):
        return None
    return spec.origin if spec else None
