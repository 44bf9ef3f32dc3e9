"""Which code runs a function: what the caller bound, what a document names, or built-in GREL."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clerkwork.errors import UsageError
from clerkwork.fno.code.java import JavaCode
from clerkwork.fno.code.python import PythonCode
from clerkwork.fno.code.trust import Place, Trust, several
from clerkwork.fno.errors import DescriptionError, MalformedPart, NoImplementation
from clerkwork.fno.model import JAVA, PYTHON, Code, Description, Placement
from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES
from clerkwork.fno.running.native import Native, Target

if TYPE_CHECKING:
    from clerkwork.fno.grel.registry import Builtin


class Implementations:
    def __init__(
        self,
        bind: Mapping[str, Target],
        allow: Place | Iterable[Place],
        classpath: Place | Iterable[Place],
        locations: Mapping[str, Place],
    ) -> None:
        if wrong := [key for key, target in bind.items() if not callable(target)]:
            raise UsageError(f"What is bound to {wrong[0]} is not callable. Bind a function.")
        self._bound = dict(bind)
        self._locations = {name: os.path.abspath(to) for name, to in locations.items()}  # noqa: PTH100
        trust = Trust([*several(allow), *map(Path, self._locations.values())])
        self._java = JavaCode(trust, [Path(entry).resolve() for entry in several(classpath)])
        self._finders: dict[str, JavaCode | PythonCode] = {
            JAVA: self._java,
            PYTHON: PythonCode(trust),
        }
        self._lock = threading.RLock()
        self._natives: list[Native] = []
        self._closers: list[Callable[[], Any]] = []
        self._closed = False
        self._with_own_close: set[str] = set()

    def adopted(self, description: Description) -> Description:
        """The description, with the locations that the caller has remapped."""
        # A `close` that a document describes is somebody's function, not a hook to call unasked.
        self._with_own_close.update(
            _home(code) for code in description.code if code.method == "close"
        )
        if not self._locations:
            return description
        ways = (
            replace(way, location=self._locations.get(way.location, way.location))
            if isinstance(way, Code)
            else way
            for way in description.realisations
        )
        return replace(description, realisations=tuple(ways))

    def is_bound(self, iri: str) -> bool:
        return iri in self._bound

    def can_run(self, description: Description) -> bool:
        """Whether it is bound, or mapped to code that is here."""
        if not self.is_bound(description.iri) and not description.code:
            return False
        try:
            self._chosen(description)
        except DescriptionError:
            return False
        return True

    def native(self, description: Description) -> Native:
        """A routine even for a function that cannot run: only a call of it fails."""
        try:
            native = self._chosen(description)
        except DescriptionError as error:
            native = Native(description, lambda: self._chosen(description).target)
            native.obstacle = error
        self._natives.append(native)
        return native

    def _chosen(self, description: Description) -> Native:
        iri, codes = description.iri, description.code
        if iri in self._bound:
            defaults = (
                Placement(p.parameter, default=p.default) for c in codes for p in c.placements
            )
            return self._of_bound(description, iri, tuple(p for p in defaults if p.default))
        for code in codes:
            if (key := f"{code.container}#{code.method}") in self._bound:
                return self._of_bound(description, key, code.placements)
        errors = [way for way in description.realisations if isinstance(way, DescriptionError)]
        for code in codes:
            try:
                return self._of_code(description, code)
            except DescriptionError as error:
                errors.append(error)
        if not description.composition and (builtin := _builtin_for(iri)):
            return self._of_builtin(description, builtin, ())
        if errors:
            raise errors[0].afresh()
        raise NoImplementation(
            iri, "It has no implementation. Add an fno:Mapping or a composition, or `bind` its IRI."
        )

    def _of_bound(
        self, description: Description, key: str, placements: tuple[Placement, ...]
    ) -> Native:
        target: Any = self._bound[key]
        hooks = [self._bound.get(f"{code.container}#close") for code in description.code]
        if self._with_own_close.intersection(code.container for code in description.code):
            hooks = []
        if not isinstance(target, type):
            hooks.append(getattr(target, "close", None))
        find = partial(self._loaded, lambda: (target, *hooks))
        native = Native(description, find, placements)
        native.adopt(target)
        return native

    def _of_code(self, description: Description, code: Code) -> Native:
        iri, placements = description.iri, code.placements
        if not (finder := self._finders.get(code.language)):
            raise NoImplementation(
                iri,
                f"Its implementation is a <{code.language}>, and only Python and Java are supported. "
                "Map it to one of those, or `bind` its IRI.",
            )
        if code.language == JAVA:
            is_remapped = code.location in self._locations.values()
            if not is_remapped and (builtin := _builtin_for(iri, code)):
                return self._of_builtin(description, builtin, placements)
            placements = tuple(replace(placement, keyword=None) for placement in placements)
        try:
            finder.locate(iri, code)
        # `resolve` reports a loop of links as a RuntimeError.
        except (OSError, ValueError, RuntimeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise MalformedPart(
                iri, f"Its implementation cannot be looked up: {cause}. Fix its name or location."
            ) from None
        keep = 1 if _home(code) in self._with_own_close else 2
        find = partial(self._loaded, lambda: finder.load(iri, code)[:keep])
        return Native(description, find, placements, may_be_function=code.language == PYTHON)

    def _of_builtin(
        self, description: Description, builtin: "Builtin", placements: tuple[Placement, ...]
    ) -> Native:
        return Native(
            builtin.corrected(description),
            partial(self._loaded, lambda: (builtin.target,)),
            tuple(replace(placement, keyword=None) for placement in placements),
            is_conditional=builtin.name == "controls_if" and len(description.parameters) in (2, 3),
        )

    def _loaded(self, load: Callable[[], tuple[Any, ...]]) -> Target:
        """`load` gives a callable, then any hooks that close it."""
        with self._lock:
            if self._closed:
                raise UsageError("This catalog is closed. Load its documents again.")
            target, *hooks = load()
            for hook in hooks:
                if callable(hook) and hook not in self._closers:
                    self._closers.append(hook)
        found: Target = target
        return found

    def close(self) -> None:
        """Every hook runs once, the latest first, even if another raises."""
        with self._lock, ExitStack() as stack:
            self._closed = True
            for native in self._natives:
                native.forget()
            stack.callback(self._java.close)
            for hook in self._closers:
                stack.callback(hook)
            self._closers = []


def _home(code: Code) -> str:
    return code.container or Path(code.location).stem


def _builtin_for(iri: str, code: Code | None = None) -> "Builtin | None":
    is_grel_class = code is not None and code.container.startswith("io.fno.grel.")
    if not is_grel_class and not iri.startswith(GREL_NAMESPACES):
        return None
    from clerkwork.fno import grel

    if code and is_grel_class:
        return grel.by_method(code.container, code.method)
    return grel.by_iri(iri)
