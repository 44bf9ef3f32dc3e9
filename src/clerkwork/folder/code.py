"""Import the Python files in a folder's `functions/`."""

import traceback
from pathlib import Path
from typing import Any

from clerkwork.errors import ClerkworkError
from clerkwork.folder.problems import FolderError
from clerkwork.functions.function import Function
from clerkwork.functions.importing import import_failure, import_file
from clerkwork.runs.guards.definition import Guard
from clerkwork.runs.programs import Program, Target


def targets_in(path: Path) -> list[Target]:
    """The functions, workflows and agents that a file defines or imports."""
    names = names_in(path)
    return [v for k, v in names.items() if isinstance(v, Function | Program) and k[0] != "_"]


def guards_in(path: Path) -> list[Guard]:
    return [each for each in names_in(path).values() if isinstance(each, Guard)]


def names_in(path: Path) -> dict[str, Any]:
    """Import a file, which may import its neighbours."""
    try:
        return vars(import_file(path))
    except SyntaxError as error:
        problem = f"syntax error: {error.msg}. Fix the file, then try again."
        raise FolderError(Path(error.filename or path), error.lineno, problem) from None
    except BaseException as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        problem = str(error) if isinstance(error, ClerkworkError) else import_failure(error)
        if isinstance(error, KeyError) and frames and "environ" in (frames[-1].line or ""):
            problem = f"The variable {error.args[0]} is not set. Set it, or add it to .env."
        raise FolderError(path, frames[-1].lineno if frames else None, problem) from None


def place_of(target: Target, otherwise: Path) -> tuple[Path, int | None]:
    """The file and line at which a target is written."""
    code = getattr(getattr(target, "__wrapped__", None), "__code__", None)
    return (Path(code.co_filename), code.co_firstlineno) if code else (otherwise, None)
