"""Python callables that a document names."""

import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from clerkwork.errors import ClerkworkError
from clerkwork.fno.code.trust import Trust, is_forbidden
from clerkwork.fno.errors import CodeNotAllowed, NoImplementation
from clerkwork.fno.model import Code
from clerkwork.fno.rdf.documents import path_of
from clerkwork.functions.importing import import_failure, import_file


class PythonCode:
    def __init__(self, trust: Trust) -> None:
        self._trust = trust

    def locate(self, iri: str, code: Code) -> Path | None:
        """The file to import, or None for an allowed module. This runs nothing."""
        if any(not part.isidentifier() or part[0] == "_" for part in code.method.split(".")):
            raise CodeNotAllowed(iri, f"`{code.method}` is not a public name. Name a function.")
        if code.location:
            return self._file(iri, code)
        parts = code.container.split(".")
        roots = self._trust.roots(code.folder) if all(map(str.isidentifier, parts)) else []
        for root in roots:
            for file in (
                root.joinpath(*parts, "__init__.py"),
                root.joinpath(*parts).with_suffix(".py"),
            ):
                if file.is_file() and self._trust.covers_path(file, code.folder):
                    return file
        if not self._trust.allows(code.container, code.method):
            raise self._refusal(iri, f"{code.container}.{code.method}", code.container)
        return None

    def _file(self, iri: str, code: Code) -> Path:
        file = (code.folder or Path()) / path_of(code.location)
        if not self._trust.covers_path(file, code.folder):
            raise CodeNotAllowed(
                iri,
                f"It names {code.location}, which is outside its document's folder and not allowed. "
                "Move the file there, or add its folder to `allow`.",
            )
        if not file.is_file() or file.suffix != ".py":
            raise NoImplementation(iri, f"There is no Python file {file}. Fix its fnoi:file.")
        return file

    def _refusal(self, iri: str, name: str, module: str) -> CodeNotAllowed:
        fix = "Use `bind`" if is_forbidden(module) else f"Add `{module}` to `allow`, or use `bind`,"
        return CodeNotAllowed(
            iri,
            f"It names `{name}`, which is not code in its document's folder and is not allowed. "
            f"{fix} if you trust it.",
        )

    def load(self, iri: str, code: Code) -> tuple[Callable[..., Any], Callable[[], Any] | None]:
        """The callable, and its module's `close` if that needs no arguments."""
        module = self._imported(iri, code, self.locate(iri, code))
        found: Any = module
        for name in code.method.split("."):
            found = getattr(found, name, None)
            if found is None:
                raise NoImplementation(
                    iri,
                    f"`{code.container or code.location}` has no `{code.method}`. Fix the name.",
                )
            self._refuse_borrowed(iri, code, module, name, found)
        if not callable(found):
            raise NoImplementation(iri, f"`{code.method}` is not callable. Name a function.")
        close = vars(module).get("close")
        if inspect.isfunction(close) and close.__module__ == module.__name__:
            return found, None if inspect.signature(close).parameters else close
        return found, None

    def _imported(self, iri: str, code: Code, file: Path | None) -> ModuleType:
        try:
            return import_file(file.resolve()) if file else importlib.import_module(code.container)
        except ClerkworkError:
            raise
        except BaseException as error:
            raise NoImplementation(
                iri,
                f"`{file or code.container}` cannot be imported. {import_failure(error)}. "
                "Fix or install it.",
            ) from error

    def _refuse_borrowed(
        self, iri: str, code: Code, module: ModuleType, name: str, found: Any
    ) -> None:
        """`from os import system` in a trusted file does not make `system` that file's code."""
        is_module = isinstance(found, ModuleType)
        home = found.__name__ if is_module else getattr(found, "__module__", None) or ""
        file = getattr(sys.modules.get(home), "__file__", None)
        is_own = (
            home.lstrip("_") == module.__name__.lstrip("_")
            or self._trust.covers_name(home)
            or (not is_module and name in getattr(module, "__all__", ()))
            or f"{code.container}.{code.method}" in self._trust.names
            or (file and self._trust.covers_path(Path(file), code.folder))
        )
        if not is_own or is_forbidden(home):
            raise self._refusal(iri, f"{code.container or code.location}.{code.method}", home)
