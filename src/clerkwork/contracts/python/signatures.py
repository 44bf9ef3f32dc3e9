"""A Python signature as a contract."""

import copy
import dataclasses
import functools
import inspect
import re
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, NotRequired, Self
from uuid import UUID

from clerkwork.contracts.contract import Contract, Loader, SomeValues
from clerkwork.contracts.python.codec import Codec, Exact, declaring, violations_of
from clerkwork.contracts.python.containers import restored
from clerkwork.contracts.rules import Rule
from clerkwork.contracts.schema.shapes import BY_PERSON, BY_RESULT, STATED_KEYWORD
from clerkwork.contracts.values import is_json
from clerkwork.errors import ContractError, ContractViolation
from clerkwork.paths import ABSENT, SCALARS
from clerkwork.secrets.wrap import Secret, revealed

if TYPE_CHECKING:
    from pydantic import ValidationError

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
        from pydantic import ConfigDict, SecretStr
        from typing_extensions import TypedDict

        from clerkwork.contracts.python.annotations import schema_of

        self.parameters = _free_parameters(body)
        self.context_parameter: str | None = None
        description, notes = _documented(_docstring(body))
        with declaring(f"`{name}`"):
            hints = typing.get_type_hints(underlying(body), include_extras=True)
            fields = self._fields(name, hints, context_type)
            arguments = typing.cast("Any", TypedDict)(name, fields)
            arguments.__pydantic_config__ = ConfigDict(extra="forbid")
            self.arguments = Codec(arguments)
            schema = schema_of(self.arguments.adapter)
        schema.pop("title", None)
        # A parameter's field goes by its alias, where it has one.
        self.field_names = dict(zip(fields, schema["properties"], strict=True))
        for key, field in self.field_names.items():
            if notes.get(key):
                schema["properties"][field].setdefault("description", notes[key])
        self._validate = self.arguments.adapter.validator.validate_python
        # A parameter of just one of these types, or None, gets the same value back from its JSON.
        self._lossless = {
            field: cls
            for key, field in self.field_names.items()
            for cls in (date, Decimal, UUID, SecretStr)
            if hints[key] in (cls, cls | None)
        }
        self._hints = fields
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
        from clerkwork.contracts.python.unions import tagged

        fields: dict[str, Any] = {}
        rebuilt: dict[Any, Any] = {}
        for key, parameter in self.parameters.items():
            _check_parameter(name, parameter, hints)
            hint, default = portable(tagged(hints[key]), rebuilt), parameter.default
            if (typing.get_origin(hint) or hint) is context_type:
                self.context_parameter = key
            elif default is parameter.empty:
                fields[key] = hint
            else:
                info = default if isinstance(default, FieldInfo) else Field(default=default)
                field: Any = Annotated[hint, info]
                fields[key] = field if info.is_required() else NotRequired[field]
        return fields

    @functools.cached_property
    def _validate_some(self) -> Callable[..., Any]:
        from typing_extensions import TypedDict

        arguments = typing.cast("Any", TypedDict)(self.contract.name, self._hints, total=False)
        return Codec(arguments).adapter.validate_python

    def load(self, values: dict[str, Any]) -> dict[str, Any]:
        """Turn valid JSON values into keyword arguments of the declared types."""
        validate = self._validate_some if type(values) is SomeValues else self._validate
        try:
            # The schema has been strict already, and JSON has no dates or tuples to be strict about.
            arguments: dict[str, Any] = validate(values, strict=False)
        except ValueError as error:
            raise self._violation(error, values) from None
        return arguments

    def beyond_json(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The Python arguments that might not come back from their JSON as they are."""
        lossless = self._lossless
        return {
            key: value
            for key, value in given.items()
            if (cls := type(value)) not in SCALARS
            and cls is not lossless.get(key)
            and not is_json(value)
        }

    def exact(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> Exact:
        """The exact form of the arguments that are more than their JSON `values`."""
        more = {key: value for key, value in self.beyond_json(given).items() if key in values}
        return self.arguments.pinned(more, values) if more else None

    def loader(self, values: Mapping[str, Any], exact: str | Secret) -> Loader:
        """Like `load`, but a value that nobody has corrected since arrives as it was given.

        Raises `CallFailed` if the classes no longer fit the exact form.
        """
        given, ready = revealed(values), [self.arguments.unpacked(exact)]

        def load(values: dict[str, Any]) -> dict[str, Any]:
            fresh = (ready.pop() if ready else self.arguments.unpacked(exact)).items()
            kept = {key: value for key, value in fresh if values.get(key, ABSENT) == given[key]}
            while kept:
                try:
                    validated = self._validate(values | kept, strict=False)
                    arguments: dict[str, Any] = restored(kept, validated)
                    return arguments
                except ValueError as error:
                    # A value of another type may still fit as JSON, as a UUID fits `str`.
                    unfit = {e["loc"][0] for e in typing.cast("ValidationError", error).errors()}
                    if unfit.isdisjoint(kept):
                        raise self._violation(error, values) from None
                    kept = {key: value for key, value in kept.items() if key not in unfit}
            return self.load(values)

        return load

    def _violation(self, error: ValueError, values: dict[str, Any]) -> ContractViolation:
        invalid = typing.cast("ValidationError", error)
        found = violations_of(invalid, values, self.contract.wrap_secrets(values))
        return ContractViolation(self.contract.name, found)


class FromSignature:
    """A function or workflow whose arguments are loaded as its signature declares them."""

    contract: Contract
    _signature: Signature
    _load: Loader

    def exact(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> Exact:
        return self._signature.exact(given, values)

    def given(self, values: Mapping[str, Any], exact: Exact) -> Self:
        if not exact:
            return self
        changed = copy.copy(self)
        changed._load = self._signature.loader(values, exact)
        changed.contract = self.contract.loading_with(changed._load)
        return changed


def underlying(body: Any) -> Any:
    """The `def` behind a partial or a callable object."""
    while isinstance(body, functools.partial):
        body = body.func
    if inspect.isroutine(body) or inspect.isclass(body):
        return body
    call = type(body).__call__
    # A wrapper object, such as a cache or another `cw.Function`, carries its target's annotations.
    return body if hasattr(body, "__wrapped__") or not inspect.isfunction(call) else call


def name_of(body: Any) -> str | None:
    while isinstance(body, functools.partial) and not hasattr(body, "__name__"):
        body = body.func
    return getattr(body, "__name__", type(body).__name__) if callable(body) else None


def _free_parameters(body: Any) -> dict[str, inspect.Parameter]:
    """What a partial has fixed is nobody else's to choose."""
    fixed = body.keywords if isinstance(body, functools.partial) else {}
    return {key: p for key, p in inspect.signature(body).parameters.items() if key not in fixed}


def _docstring(body: Any) -> str:
    while isinstance(body, functools.partial) and "__doc__" not in vars(body):
        body = body.func
    with suppress(AttributeError):
        if underlying(body) is type(body).__call__ and body.__call__.__doc__:
            body = body.__call__
    return inspect.getdoc(body) or ""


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
