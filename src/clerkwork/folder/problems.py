"""What is wrong with a folder, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clerkwork.errors import ClerkworkError, UsageError


class FolderError(UsageError):
    """A problem in a file. A `warning` need not stop anything from working."""

    def __init__(
        self, file: Path, line: int | None, problem: str, *, warning: bool = False
    ) -> None:
        place = f"{file}, line {line}" if line else str(file)
        # A reader from another layer may have named the file already.
        super().__init__(problem if problem.startswith(str(file)) else f"{place}: {problem}")
        self.file = file
        self.line = line
        self.warning = warning


class Problems:
    """Collects problems, so that one reading of a folder finds them all."""

    def __init__(self) -> None:
        self.found: list[FolderError] = []

    def add(self, file: Path, line: int | None, problem: str, *, warning: bool = False) -> None:
        self.keep(FolderError(file, line, problem, warning=warning))

    def keep(self, error: FolderError) -> None:
        if str(error) not in map(str, self.found):
            self.found.append(error)

    @contextmanager
    def at(self, file: Path, line: int | None = None) -> Iterator[None]:
        """Note any refusal in the block, and go on after it."""
        try:
            yield
        except FolderError as error:
            self.keep(error)
        except ClerkworkError as error:
            self.add(file, line, str(error))
        except OSError as error:
            self.add(file, line, f"{error.filename!r:.80} cannot be read: {error.strerror}.")
        except RecursionError:
            self.add(file, line, "This is nested too deeply. Flatten it.")
        except ValueError as error:
            self.add(file, line, f"This cannot be read: {error}.")

    def raise_first(self) -> None:
        if errors := [error for error in self.found if not error.warning]:
            if len(errors) > 1:
                raise UsageError(f"{errors[0]} `clerkwork check` lists all {len(errors)} problems.")
            raise errors[0]
