"""Python types as JSON Schema. This module imports pydantic, so others import it on first use."""

import operator
import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Annotated, Any

import typing_extensions
from pydantic import AfterValidator, BeforeValidator, Secret, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from clerkwork.contracts.schema.document import SchemaDocument
from clerkwork.contracts.schema.shapes import Shape, marks_secret
from clerkwork.paths import ABSENT, Path, value_at

# What a union's other members say about a value that was never meant for them.
_NOISE = ("missing", "literal_error", "extra_forbidden")


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def json_or_python_schema(self, schema: Any) -> JsonSchemaValue:
        """pydantic marks a `SecretStr` in its schema, and not a `Secret[T]`."""
        described = super().json_or_python_schema(schema)
        writer = schema.get("serialization", {}).get("function")
        return described | {"writeOnly": True} if writer is _secret_writer() else described

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        return super().decimal_schema(schema) | {"format": "decimal"}

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        return _zoned("date-time", schema)

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        return _zoned("time", schema)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        # JSON Schema's own `duration` has neither fractions nor a sign.
        return {"type": "string", "format": "iso8601-duration"}

    def encode_default(self, dft: Any) -> Any:
        # A set's order differs from process to process, and contracts are hashed.
        encoded = super().encode_default(dft)
        return sorted(encoded, key=repr) if isinstance(dft, set | frozenset) else encoded


@cache
def _secret_writer() -> Any:
    """What tells the core schema of any `Secret[T]` from others."""
    schema: Any = TypeAdapter(Secret[int]).core_schema
    return schema["serialization"]["function"]


def _zoned(format: str, schema: Any) -> JsonSchemaValue:
    """JSON Schema's times all have a zone, and Python's need not."""
    aware, naive = ({"type": "string", "format": f} for f in (format, f"{format}-local"))
    if (zone := schema.get("tz_constraint")) is None:
        return {"anyOf": [aware, naive]}
    return naive if zone == "naive" else aware


def schema_of(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    schema = adapter.json_schema(schema_generator=_Generator)
    document = SchemaDocument(schema)
    if not any(map(marks_secret, document.nodes)):
        return schema
    # pydantic writes a secret default as stars, or in the clear if it was given as plain text.
    for node in document.nodes:
        if node.get("default") is not None and Shape(document, [node]).holds_secrets:
            del node["default"]
    return document.root


def portable(
    annotation: Any, seen: dict[Any, Any] | None = None, *, validators: bool = True
) -> Any:
    """The annotation with each `typing.TypedDict` rebuilt, as pydantic needs on Python 3.11.

    Without `validators` it keeps only its types and their bounds.
    """
    seen = {} if seen is None else seen

    def inner(hint: Any) -> Any:
        return portable(hint, seen, validators=validators)

    if typing_extensions.is_typeddict(annotation) and (
        not validators or type(annotation).__module__ == "typing"
    ):
        if annotation not in seen:
            make: Any = typing_extensions.TypedDict
            seen[annotation] = rebuilt = make(annotation.__name__, hints := hints_of(annotation))
            rebuilt.__doc__ = annotation.__doc__
            rebuilt.__required_keys__ = annotation.__required_keys__
            rebuilt.__optional_keys__ = annotation.__optional_keys__
            rebuilt.__annotations__ = {key: inner(hint) for key, hint in hints.items()}
            if config := getattr(annotation, "__pydantic_config__", None):
                rebuilt.__pydantic_config__ = config
        return seen[annotation]
    if isinstance(annotation, type) and _validates_instances(annotation):
        return Annotated[annotation, _AsBuilt(annotation)]
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated and not validators:
        return _with_bounds(inner(arguments[0]), arguments[1:])
    changed = tuple(map(inner, arguments))
    if all(map(operator.is_, arguments, changed)):
        return annotation
    if origin is types.UnionType:
        return reduce(operator.or_, changed)
    return (Annotated if origin is Annotated else origin)[changed if changed[1:] else changed[0]]


def _validates_instances(cls: type) -> bool:
    decorators = getattr(cls, "__pydantic_decorators__", None)
    again = getattr(cls, "model_config", {}).get("revalidate_instances", "never")
    return bool(decorators and (decorators.model_validators or again != "never"))


@dataclass(frozen=True)
class _AsBuilt:
    """Lets an instance pass. pydantic would run its model validators again, which may change it."""

    cls: type

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_wrap_validator_function(self._validate, handler(source))

    def _validate(self, value: Any, validate: Any) -> Any:
        return value if isinstance(value, self.cls) else validate(value)


def hints_of(cls: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError:
        if typing.is_typeddict(cls) and type(cls).__module__ == "typing":
            raise
        # Only pydantic can find the types that are local to a function.
        return dict.fromkeys(cls.__annotations__, Any)


def _with_bounds(hint: Any, metadata: tuple[Any, ...]) -> Any:
    kept = [each for each in metadata if not isinstance(each, AfterValidator | BeforeValidator)]
    if any(hasattr(each, "__get_pydantic_core_schema__") for each in kept):
        # It takes validation over, so nothing says what it gives.
        return Any
    return Annotated[hint, *kept] if kept else hint


def problems(error: ValidationError, values: Any) -> Iterator[tuple[Path, str, str]]:
    """The path, kind and message of each problem, without the names of union members."""
    found = error.errors(include_input=False, include_url=False, include_context=False)
    if values is not ABSENT:
        found = _of_meant_members(found, values) or found
    telling = [e for e in found if e["type"] not in _NOISE and not e["type"].endswith("_type")]
    for each in telling or found:
        path: Path = each["loc"]
        if values is not ABSENT:
            is_missing = each["type"] == "missing"
            path = (*_place(path[:-1], values), *path[-1:]) if is_missing else _place(path, values)
        message = each["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
        yield path, each["type"], message.rstrip(".")


def _place(location: Path, values: Any) -> Path:
    """An error's location, without the names of union members."""
    path: Path = ()
    for key in location:
        if value_at(values, (*path, key), ABSENT) is not ABSENT:
            path = (*path, key)
    return path


def _of_meant_members(errors: list[ErrorDetails], values: Any) -> list[ErrorDetails]:
    """Without the errors of union members whose tag the value does not have."""
    unfit = [error["loc"] for error in errors if error["type"] in ("literal_error", "enum")]
    # The location of a tag ends in its member's name, and then in its own key.
    others = {at[:-1] for at in unfit if _place(at, values) == (*_place(at[:-2], values), at[-1])}
    return [
        e for e in errors if others.isdisjoint(e["loc"][:n] for n in range(1, len(e["loc"]) + 1))
    ]
