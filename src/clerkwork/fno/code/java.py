"""Static Java methods that a document names. The JVM starts on the first call."""

import threading
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clerkwork.fno.code.trust import Trust, is_forbidden
from clerkwork.fno.errors import CodeNotAllowed, NoImplementation
from clerkwork.fno.model import Code
from clerkwork.fno.rdf.documents import path_of

_STARTING = threading.Lock()


def _holds(entry: Path, class_name: str) -> bool:
    file = f"{class_name.replace('.', '/')}.class"
    if not entry.is_file():
        return not file.startswith("/") and (entry / file).is_file()
    try:
        with zipfile.ZipFile(entry) as jar:
            return file in jar.namelist()
    except (zipfile.BadZipFile, OSError):
        return False


class JavaCode:
    def __init__(self, trust: Trust, classpath: list[Path]) -> None:
        self._trust = trust
        self._classpath = classpath
        self._loaders: dict[tuple[Path, ...], Any] = {}

    def locate(self, iri: str, code: Code) -> tuple[Path, ...]:
        """The class path to load from. This needs no JVM."""
        entries = [*self._classpath, *([code.folder] if code.folder else [])]
        place = (code.folder or Path()) / path_of(code.location)
        if code.location and self._trust.covers_path(place, code.folder) and place.exists():
            entries.insert(0, place.resolve())
        if not is_forbidden(code.container) and (
            self._trust.allows(code.container, code.method)
            or any(_holds(entry, code.container) for entry in entries)
        ):
            return tuple(entries)
        is_elsewhere = code.container.startswith(("java.", "javax.", "jdk.", "sun.")) or (
            code.location and place.exists() and not self._trust.covers_path(place, code.folder)
        )
        if is_elsewhere:
            raise self._refusal(iri, code)
        remap = f"map {code.location} to a file in `locations`, " if code.location else ""
        raise NoImplementation(
            iri,
            f"The class `{code.container}` is not in its document's folder or on the class path. "
            f"Add its JAR to `classpath`, {remap}or `bind` `{code.container}#{code.method}`.",
        )

    def _refusal(self, iri: str, code: Code) -> CodeNotAllowed:
        fix = "Use `bind`" if is_forbidden(code.container) else "Add it to `allow` or `classpath`"
        return CodeNotAllowed(
            iri,
            f"It names `{code.container}#{code.method}`, which is not code in its document's folder "
            f"and is not allowed. {fix} if you trust it.",
        )

    def load(self, iri: str, code: Code) -> tuple[Callable[..., Any], Callable[[], Any] | None]:
        """The method with its overloads, and the class's static `close()` if it has one."""
        entries = self.locate(iri, code)
        jpype = _started(iri)
        from clerkwork.fno.code.jvm import Overloads, class_loader, static_methods

        if entries not in self._loaders:
            self._loaders[entries] = class_loader(entries)
        loader = self._loaders[entries]
        try:
            # Unlike `Class.forName`, this runs no static initialiser.
            found = loader.loadClass(code.container)
            methods, closers = static_methods(found, code.method), static_methods(found, "close")
        except jpype.JException as error:
            raise NoImplementation(
                iri, f"`{code.container}` cannot be loaded: {error}. Check `classpath`."
            ) from None
        if not self._trust.allows(code.container, code.method) and any(
            owner.getClassLoader() != loader
            for owner in (found, *(method.getDeclaringClass() for method in methods))
        ):
            raise self._refusal(iri, code)
        if not methods:
            raise NoImplementation(
                iri,
                f"`{code.container}` has no public static method `{code.method}`. Fix the name.",
            )
        closers = [method for method in closers if not method.getParameterCount()]
        return Overloads(methods), Overloads(closers) if closers else None

    def close(self) -> None:
        while self._loaders:
            self._loaders.popitem()[1].close()


def _started(iri: str) -> Any:
    try:
        import jpype  # type: ignore[import-untyped,unused-ignore]
    except ImportError:
        raise NoImplementation(
            iri, "It is written in Java. Install `clerkwork[java]`, or `bind` a Python callable."
        ) from None
    with _STARTING:
        if not jpype.isJVMStarted():
            try:
                # Without -Xrs the JVM takes over SIGINT and SIGTERM, on which a worker stops cleanly.
                # Without -Xss it cuts this thread's stack to 1 MB, which Python can overflow.
                jpype.startJVM("-Xrs", "-Xss8m", interrupt=False)
            except (OSError, ValueError) as error:
                raise NoImplementation(
                    iri, f"Java cannot start: {error} Install a JDK, or set JAVA_HOME."
                ) from None
    return jpype
