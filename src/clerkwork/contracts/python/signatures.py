"""A Python signature as a contract, and the way between its types and JSON."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NotRequired

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.schema.document import SchemaDocument
from clerkwork.contracts.schema.marked_fields import wrap_secrets
from clerkwork.contracts.schema.shapes import BY_PERSON, BY_RESULT, STATED_KEYWORD, Shape
from clerkwork.contracts.values import fields_of, jsonable
from clerkwork.contracts.violations import Violation, explained
from clerkwork.errors import CallFailed, ContractError, ContractViolation
from clerkwork.paths import ABSENT, Path, dotted, leaves, map_leaves
from clerkwork.secrets.wrap import MASK, Secret, revealed

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

_DOCSTRING_SECTIONS = re.compile(r"^\s*(Arg(ument)?s:|Param(eter)?s\b|[:@]param )", re.M)


@dataclasses.dataclass(frozen=True, repr=False)
class _Stated:
    mark: bool | str = True

    def __call__(self, *, by: Any) -> "_Stated":
        """Take the value from `"person"` alone, or from the result of one function alone."""
        if by == BY_PERSON:
            return _Stated(BY_PERSON)
        if not isinstance(getattr(by, "contract", None), Contract):
            raise ContractError(
                f'`Stated(by=...)` takes "person", or the function whose result gives the value, '
                f"not {by!r}."
            )
        return _Stated(BY_RESULT + by.name)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Callable[[Any], Any]) -> Any:
        return {**handler(schema), STATED_KEYWORD: self.mark}

    def __repr__(self) -> str:
        return "Stated"


Stated = _Stated()
"""Marks a value that a model may not make up: `Annotated[float, cw.Stated]`."""


class Codec:
    """Carries values of one Python type to JSON and back, or JSON values of one `schema`."""

    def __init__(self, annotation: Any = Any, *, schema: Mapping[str, Any] | None = None) -> None:
        self.annotation = annotation
        self._declared = schema
        # A dataclass checks nothing as it is built, so being one proves nothing.
        self._is_dataclass = isinstance(annotation, type) and dataclasses.is_dataclass(annotation)

    @cached_property
    def _adapter(self) -> "TypeAdapter[Any]":
        from pydantic import TypeAdapter

        from clerkwork.contracts.python.annotations import portable

        return TypeAdapter(portable(self.annotation))

    @cached_property
    def _validate_fields(self) -> Callable[..., Any]:
        from clerkwork.contracts.python.annotations import field_validator

        return field_validator(self.annotation)

    @cached_property
    def schema(self) -> dict[str, Any]:
        if self.annotation is Any:
            return dict(self._declared or {})
        from clerkwork.contracts.python.annotations import schema_of

        with _declaring(f"`{self.annotation}`"):
            return schema_of(self._adapter)

    @cached_property
    def _shape(self) -> Shape:
        document = SchemaDocument(self.schema)
        return Shape(document, [document.root])

    @property
    def holds_secrets(self) -> bool:
        return self._shape.holds_secrets

    def wrap_secrets(self, value: Any) -> Any:
        return wrap_secrets(self._shape.loose, value)

    def checked(self, value: Any) -> Any:
        """A result as its declared type. One that does not fit is the function's fault."""
        if self._is_dataclass and isinstance(value, self.annotation):
            _validated(self._validate_fields, getattr(value, "__dict__", None) or fields_of(value))
            return value
        if type(value) is self.annotation:
            return value
        if self.annotation is not Any:
            return _validated(self._adapter.validate_python, value)
        if self._declared and not self._shape.accepts(plain := revealed(jsonable(value))):
            errors = self._shape.document.validator(self._shape.document.root).iter_errors(plain)
            raise _breach(explained(next(errors), self._shape, plain))
        return value

    def dump(self, value: Any) -> Any:
        plain = jsonable(self.checked(value))
        return wrap_secrets(self._shape.loose, plain) if self._declared else plain

    def load(self, value: Any) -> Any:
        """Build a fresh typed value from JSON that may hold `Secret`s."""
        if self.annotation is Any:
            return map_leaves(value, _untyped_leaf)
        return _validated(self._adapter.validate_python, revealed(value))


def _validated(validate: Callable[..., Any], value: Any) -> Any:
    try:
        return validate(value, strict=False)
    except ValueError as error:
        raise _breach(_violations(typing.cast("ValidationError", error), ABSENT)) from None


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


def _violations(error: "ValidationError", values: Any, hidden: Any = None) -> list[Violation]:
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
def _declaring(what: str) -> Iterator[None]:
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


class Signature:
    """The contract of a callable. A parameter of type `context_type` is left out of it."""

    def __init__(
        self,
        body: Callable[..., Any],
        name: str,
        *,
        context_type: type,
        rules: Iterable[Rule] = (),
        version: str | None = None,
    ) -> None:
        from pydantic import ConfigDict, TypeAdapter
        from typing_extensions import TypedDict

        from clerkwork.contracts.python.annotations import schema_of

        self.parameters = inspect.signature(body).parameters
        self.context_parameter: str | None = None
        description, notes = _documented(inspect.getdoc(body) or "")
        with _declaring(f"`{name}`"):
            hints = typing.get_type_hints(body, include_extras=True)
            fields = self._fields(name, hints, context_type)
            arguments = typing.cast("Any", TypedDict)(name, fields)
            arguments.__pydantic_config__ = ConfigDict(extra="forbid")
            adapter: TypeAdapter[Any] = TypeAdapter(arguments)
            schema = schema_of(adapter)
        schema.pop("title", None)
        # A parameter's field goes by its alias, where it has one.
        self.field_names = dict(zip(fields, schema["properties"], strict=True))
        for key, field in self.field_names.items():
            if notes.get(key):
                schema["properties"][field].setdefault("description", notes[key])
        self._validate = adapter.validator.validate_python
        self.result = Codec(hints.get("return", Any))
        self.contract = Contract(
            name,
            schema,
            rules,
            version=version,
            description=description,
            outputs=self.result.schema,
            loader=self.load,
        )

    def _fields(self, name: str, hints: dict[str, Any], context_type: type) -> dict[str, Any]:
        from pydantic.fields import Field, FieldInfo

        from clerkwork.contracts.python.annotations import portable

        fields: dict[str, Any] = {}
        rebuilt: dict[Any, Any] = {}
        for key, parameter in self.parameters.items():
            _check_parameter(name, parameter, hints)
            hint, default = portable(hints[key], rebuilt), parameter.default
            if (typing.get_origin(hint) or hint) is context_type:
                self.context_parameter = key
            elif default is parameter.empty:
                fields[key] = hint
            else:
                info = default if isinstance(default, FieldInfo) else Field(default=default)
                field: Any = Annotated[hint, info]
                fields[key] = field if info.is_required() else NotRequired[field]
        return fields

    def load(self, values: dict[str, Any]) -> dict[str, Any]:
        """Turn valid JSON values into keyword arguments of the declared types."""
        try:
            # The schema has been strict already, and JSON has no dates or tuples to be strict about.
            arguments: dict[str, Any] = self._validate(values, strict=False)
        except ValueError as error:
            invalid = typing.cast("ValidationError", error)
            found = _violations(invalid, values, self.contract.wrap_secrets(values))
            raise ContractViolation(self.contract.name, found) from None
        return arguments


def _check_parameter(name: str, parameter: inspect.Parameter, hints: dict[str, Any]) -> None:
    key = parameter.name
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise ContractError(
            f"`{name}` takes any number of `{key}`, which cannot be asked for by name. "
            f"Declare one parameter instead, such as `{key}: list[str]` or `{key}: dict[str, str]`."
        )
    if key not in hints:
        raise ContractError(
            f"Parameter `{key}` of `{name}` has no type, so it cannot be asked for. "
            f"Annotate it, for example `{key}: str`."
        )


def _documented(docstring: str) -> tuple[str, dict[str, str]]:
    """A docstring's own text, and what it says of each parameter."""
    if not _DOCSTRING_SECTIONS.search(docstring):
        return docstring, {}
    import docstring_parser

    parsed = docstring_parser.parse(docstring)
    notes = {each.arg_name: " ".join((each.description or "").split()) for each in parsed.params}
    return (parsed.description or "").strip() if notes else docstring, notes
