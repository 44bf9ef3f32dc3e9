"""The way between a Python type and JSON. pydantic is imported on first use."""

import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from clerkwork.contracts.python.containers import restored
from clerkwork.contracts.python.sets import with_stable_sets
from clerkwork.contracts.schema.marked_fields import wrap_secrets
from clerkwork.contracts.schema.shapes import Shape
from clerkwork.contracts.values import is_json, jsonable
from clerkwork.contracts.violations import Violation, explained
from clerkwork.errors import CallFailed, ContractError, UsageError
from clerkwork.paths import ABSENT, SCALARS, Path, dotted, leaves, map_leaves
from clerkwork.secrets.wrap import MASK, Secret, revealed

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

    from clerkwork.contracts.python.declared import Traits

# A value's exact form (see `exact.py`), or `WHOLE`, or None where the JSON is all that is known.
Exact: TypeAlias = str | Secret | None
# The JSON gave the very same value back when it was recorded, and must still do so.
WHOLE = ""


class Kept(NamedTuple):
    """A value as it is recorded: JSON for everyone, and what code needs beyond that."""

    plain: Any
    exact: Exact = None


class Codec:
    """Carries values of one Python type to JSON and back, or JSON values of one `schema`."""

    def __init__(self, annotation: Any = Any, *, schema: Mapping[str, Any] | None = None) -> None:
        self.annotation = annotation
        self._declared = schema

    @cached_property
    def adapter(self) -> "TypeAdapter[Any]":
        from pydantic import TypeAdapter

        from clerkwork.contracts.python.annotations import portable

        return TypeAdapter(portable(self.annotation))

    @cached_property
    def traits(self) -> "Traits":
        from clerkwork.contracts.python.declared import traits_of

        return traits_of(self.adapter)

    @cached_property
    def _check_type(self) -> Callable[..., Any]:
        from clerkwork.contracts.python.declared import checker

        return checker(self.annotation)

    @cached_property
    def _check_records(self) -> Callable[[Any], None]:
        from clerkwork.contracts.python.declared import check_records

        return check_records

    @cached_property
    def schema(self) -> dict[str, Any]:
        if self.annotation is Any:
            return dict(self._declared or {})
        from clerkwork.contracts.python.annotations import schema_of

        with declaring(f"`{self.annotation}`"):
            return schema_of(self.adapter)

    @cached_property
    def _shape(self) -> Shape:
        return Shape.of(self.schema)

    @property
    def holds_secrets(self) -> bool:
        return self._shape.holds_secrets

    def wrap_secrets(self, value: Any) -> Any:
        return wrap_secrets(self._shape.loose, value)

    # From Python

    def checked(self, value: Any) -> Any:
        """A result as its declared type. One that does not fit is the function's fault."""
        if self.annotation is Any:
            if self._declared and not self._shape.accepts(plain := revealed(jsonable(value))):
                document = self._shape.document
                errors = document.validator(document.root).iter_errors(plain)
                raise _breach(explained(next(errors), self._shape, plain))
            return value
        if type(value) is not self.annotation or (type(value) is Decimal and not value.is_finite()):
            value = _validated(self._validate, value)
        if type(value) not in SCALARS and self.traits.classes:
            # Being a model proves nothing: it may have been changed since, or never validated.
            _validated(self._check_records, value)
        return value

    def _validate(self, value: Any) -> Any:
        return self.adapter.validator.validate_python(value, strict=False)

    def dump(self, value: Any) -> Any:
        plain = jsonable(self.checked(value))
        return self.wrap_secrets(plain) if self._declared else plain

    def keep(self, value: Any) -> Kept:
        """A result in a form from which `load` builds the same value again."""
        if self._declared:
            return Kept(self.dump(value))
        if type(value) is self.annotation and type(value) in SCALARS:
            return Kept(jsonable(value))
        was_json, checked = is_json(value), self.checked(value)
        plain = jsonable(value := checked if was_json else restored(value, checked))
        is_plain = (was_json and self.traits.keeps_json) or is_json(value)
        if is_plain and (self.annotation is Any or not self.traits.runs_code):
            return Kept(plain, WHOLE if self.traits.has_fields else None)
        return Kept(plain, self._exact(value, plain))

    def _exact(self, value: Any, plain: Any) -> Exact:
        is_certain = not (
            self.traits.runs_code or self.traits.has_union or self.traits.has_numbered_enum
        )
        if is_certain and self._survives(value, plain):
            return WHOLE
        exact = self.pinned(value, plain)
        if type(exact) is not str and not is_certain and self._survives(value, plain):
            # That spares a key for sealing it.
            return WHOLE
        if exact is None and jsonable(self.load(plain)) != plain:
            raise CallFailed("It would not be the same when read back from JSON.")
        return exact

    def _survives(self, value: Any, plain: Any) -> bool:
        from clerkwork.contracts.python.exact import is_same

        with suppress(Exception):
            return is_same(self.load(plain), value)
        return False

    def pinned(self, value: Any, plain: Any) -> Exact:
        """The exact form of a value of this type, if it has one. `plain` says what is secret."""
        from clerkwork.contracts.python.exact import Unpackable, pack

        with suppress(Unpackable, CallFailed):
            exact = pack(value, plain, self.traits)
            if jsonable(self.unpacked(exact)) == jsonable(value):
                return exact
        return None

    def pinned_input(self, value: Any, source: Any) -> Exact:
        """The exact form of what validation made of some JSON, so that it need not run again."""
        with suppress(CallFailed, UsageError):
            self.load(source, exact := self.pinned(value, [source, jsonable(value)]))
            return exact
        return None

    # To Python

    def load(self, value: Any, exact: Exact = None) -> Any:
        """Build a fresh typed value from JSON that may hold `Secret`s. Raises `CallFailed`."""
        if exact:
            kept = self.unpacked(exact)
            return self.stable(restored(kept, _validated(self._check_type, kept)))
        if self.annotation is Any:
            return map_leaves(value, _untyped_leaf)
        if type(value) is self.annotation and type(value) in SCALARS:
            return value
        loaded = _validated(self._validate, plain := revealed(value))
        if exact == WHOLE and (lost := _first_lost(plain, revealed(jsonable(loaded)))) is not None:
            raise CallFailed(f"`{dotted(lost) or 'result'}` would be dropped or changed.")
        return self.stable(loaded)

    def accept(self, value: Any, exact: Exact) -> Any:
        """Validate what was sent with no type in mind: as it was sent if that fits, or as JSON."""
        if exact:
            with suppress(CallFailed):
                return restored(sent := self.unpacked(exact), _validated(self._validate, sent))
        return self.load(value)

    def unpacked(self, exact: str | Secret) -> Any:
        from clerkwork.contracts.python.exact import Outdated, unpack

        try:
            return _validated(lambda text: unpack(text, self.traits), exact)
        except (Outdated, LookupError, TypeError) as error:
            raise CallFailed(str(error)) from None

    def stable(self, value: Any) -> Any:
        return with_stable_sets(value) if self.traits.has_sets else value


UNTYPED = Codec()


def codec_for(annotation: Any) -> Codec:
    """Building one costs more than a step does, so they are shared."""
    try:
        # Unions that differ only in order are equal, and do not load alike.
        return _shared_codec(annotation, repr(annotation))
    except TypeError:
        return Codec(annotation)


@lru_cache(1024)
def _shared_codec(annotation: Any, written: str) -> Codec:
    return Codec(annotation)


def _first_lost(recorded: Any, loaded: Any, path: Path = ()) -> Path | None:
    """The first place of a recorded value that the loaded one lacks, or holds something else in."""
    if recorded == loaded:
        return None
    parts: Iterable[tuple[Any, Any, Any]]
    if type(recorded) is type(loaded) is dict:
        parts = ((key, item, loaded.get(key, ABSENT)) for key, item in recorded.items())
    elif type(recorded) is type(loaded) is list and len(recorded) == len(loaded):
        parts = zip(range(len(loaded)), recorded, loaded, strict=True)
    else:
        # A number that has become a decimal has lost nothing.
        return None if str(recorded) == loaded else path
    lost = (_first_lost(before, now, (*path, key)) for key, before, now in parts)
    return next((place for place in lost if place is not None), None)


def _validated(validate: Callable[[Any], Any], value: Any) -> Any:
    try:
        return validate(value)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise CallFailed(f"The result does not fit its declared type. {error}.") from None
        raise _breach(violations_of(typing.cast("ValidationError", error), ABSENT)) from None


def _breach(violations: Iterable[Violation]) -> CallFailed:
    problems = " ".join(v.message.replace("`input`", "`result`") for v in violations)
    return CallFailed(f"The result does not fit its declared type. {problems}")


def _untyped_leaf(leaf: Any) -> Any:
    if type(leaf) is not Secret:
        return leaf
    if leaf.shown is not None or type(leaf.value) is not str:
        return leaf.value
    from pydantic import SecretStr

    return SecretStr(leaf.value)


def violations_of(error: "ValidationError", values: Any, hidden: Any = None) -> list[Violation]:
    """A validator's own message may quote what it saw, so each secret in `hidden` is masked."""
    from clerkwork.contracts.python.annotations import problems

    secrets = [leaf for _, leaf in leaves(hidden) if type(leaf) is Secret]
    texts = {str(text).strip() for _, text in leaves(revealed(secrets))} - {""}
    forms = sorted(texts | {repr(text)[1:-1] for text in texts}, key=len, reverse=True)
    quoted = "|".join(
        re.escape(f) if len(f) > 3 else rf"(?<!\w){re.escape(f)}(?!\w)" for f in forms
    )
    found: dict[Path, Violation] = {}
    for path, kind, message in problems(error, values):
        safe = re.sub(quoted, MASK, message, flags=re.I) if quoted else message
        found.setdefault(path, Violation(path, kind, f"`{dotted(path) or 'input'}`: {safe}."))
    return list(found.values())


@contextmanager
def declaring(what: str) -> Iterator[None]:
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError
    from pydantic_core import SchemaError

    try:
        yield
    except (NameError, SyntaxError, PydanticUndefinedAnnotation) as error:
        raise ContractError(
            f"A type of {what} cannot be found: {str(error).splitlines()[0]}. "
            "Define or import it at the top of the module."
        ) from None
    except SchemaError as error:
        raise ContractError(f"A constraint of {what} cannot be used. {error}") from None
    except PydanticUserError as error:
        raise ContractError(
            f"A type of {what} has no JSON form. {error.message.split('. ')[0].rstrip('.')}. "
            "Use JSON types, dates, decimals, enums, dataclasses or pydantic models, "
            "and pass other objects through `cw.CallContext`."
        ) from None
