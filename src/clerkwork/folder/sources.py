"""The contracts in a contract file, a Python file or a whole folder."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from clerkwork.contracts.contract import Contract
from clerkwork.errors import NotFound


async def contracts_at(path: Path) -> dict[str, Contract]:
    """By name. Python files are imported, and what they print goes to stderr."""
    if not path.exists():
        raise NotFound(f"There is no file or folder {path}.")
    if path.is_file() and path.suffix != ".py":
        contract = Contract.load(path)
        return {contract.name: contract}

    from clerkwork.folder.code import targets_in
    from clerkwork.folder.contract_files import contracts_in
    from clerkwork.folder.loading import open_folder

    path = path.resolve()
    with _imports_forgotten(), redirect_stdout(sys.stderr):
        if path.is_file():
            return {t.name: t.contract for t in targets_in(path) if t.kind != "agent"}
        async with open_folder(path) as folder:
            found = {t.name: t.contract for t in folder.targets if t.kind != "agent"}
    # As a function, a contract file has no outputs. As a declaration, it may.
    for declared in contracts_in(path / "functions" if (path / "functions").is_dir() else path):
        if declared.name not in found or found[declared.name].outputs is None:
            found[declared.name] = declared
    return found


@contextmanager
def _imports_forgotten() -> Iterator[None]:
    """Two versions of a folder have modules of the same names, and must not share them."""
    search_path, known = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = [Path(entry) for entry in sys.path if entry not in search_path]
        sys.path[:] = search_path
        for name in sys.modules.keys() - known:
            file = getattr(sys.modules[name], "__file__", None)
            is_installed = file and "site-packages" in Path(file).parts
            if file and not is_installed and any(Path(file).is_relative_to(each) for each in added):
                del sys.modules[name]
