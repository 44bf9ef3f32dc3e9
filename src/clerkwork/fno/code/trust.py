"""What a document may name: code in its own folder, and code that the caller allows."""

import os
from collections.abc import Iterable
from pathlib import Path

from clerkwork.errors import UsageError

Place = str | os.PathLike[str]

_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
# A broad entry such as `os` or `java.lang` must not hand a document the machine. `bind` can.
_NEVER = frozenset(
    (
        "os",
        "posix",
        "nt",
        "subprocess",
        "java.lang.Runtime",
        "java.lang.ProcessBuilder",
        "java.lang.System",
    )
)


def is_within(path: Path, folder: Path) -> bool:
    """Links are followed. Installed packages and hidden folders do not belong to a folder."""
    path = path.resolve()
    if path.is_relative_to(_STANDARD_LIBRARY):
        return False
    return path.is_relative_to(folder) and not any(
        part.startswith(".") or part in ("site-packages", "dist-packages")
        for part in path.relative_to(folder).parts
    )


def several(places: Place | Iterable[Place]) -> list[Place]:
    return [places] if isinstance(places, str | os.PathLike) else list(places)


class Trust:
    """An entry is a dotted name, which covers what is under it, or a path."""

    def __init__(self, entries: Iterable[Place]) -> None:
        self.names: list[str] = []
        self.paths: list[Path] = []
        for entry in entries:
            if isinstance(entry, os.PathLike) or entry == "." or "/" in entry or os.sep in entry:
                self.paths.append(Path(entry).resolve())
            elif all(part.replace("$", "_").isidentifier() for part in entry.split(".")):
                self.names.append(entry)
            else:
                raise UsageError(
                    f"Cannot allow {entry!r}. Give a module, package or class, such as `math`, "
                    "or a folder, such as `./lib`."
                )

    def covers_name(self, name: str) -> bool:
        return any(name == known or name.startswith(f"{known}.") for known in self.names)

    def allows(self, container: str, method: str) -> bool:
        return not is_forbidden(container) and self.covers_name(f"{container}.{method}")

    def roots(self, own_folder: Path | None) -> list[Path]:
        return [own_folder, *self.paths] if own_folder else self.paths

    def covers_path(self, path: Path, own_folder: Path | None) -> bool:
        return any(is_within(path, root) for root in self.roots(own_folder))


def is_forbidden(container: str) -> bool:
    return container in _NEVER
