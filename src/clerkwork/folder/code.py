"""Import the Python files in a folder's `functions/`."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path

from clerkwork.errors import ClerkworkError, UsageError
from clerkwork.functions.function import Function
from clerkwork.runs.programs import Program, Target


def targets_in(path: Path) -> list[Target]:
    """The functions, workflows and agents that a file defines or imports."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        names = _imported(path)
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}"
        raise UsageError(
            f"{where}: syntax error: {error.msg}. Fix the file, then try again."
        ) from None
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else str(path)
        kind = "" if isinstance(error, ClerkworkError) else f"{type(error).__name__}: "
        raise UsageError(f"{where}: {kind}{error}") from None
    return [v for k, v in names.items() if isinstance(v, Function | Program) and k[0] != "_"]


def _imported(path: Path) -> dict[str, object]:
    """Import a file once, under its own name if that is free, so that its neighbours share it."""
    name = path.stem
    found = sys.modules[name].__spec__ if name in sys.modules else None
    if name.isidentifier() and not found:
        found = importlib.util.find_spec(name)
    if not found or found.origin != str(path):
        name = f"clerkwork_folder_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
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
    return vars(sys.modules[name])
