"""A `Function`, or any callable, as a description."""

import inspect
import sys
import typing
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any
from urllib.parse import quote

from clerkwork.errors import ContractError
from clerkwork.fno.datatypes import TYPE_OF_CLASS
from clerkwork.fno.model import PYTHON, Code, Description, Parameter, Placement, with_parts
from clerkwork.fno.rdf.vocabulary import ANY, LIST, STRING, XSD
from clerkwork.fno.rdf.writing import model_to_rdf
from clerkwork.fno.running.native import hints_of, is_function
from clerkwork.functions.importing import RENAMED_PREFIX

_JSON_TYPES = {
    "integer": XSD + "integer",
    "number": XSD + "double",
    "boolean": XSD + "boolean",
    "string": STRING,
    "array": LIST,
}
_FORMATS = {
    "date": "date",
    "date-time": "dateTime",
    "time": "time",
    "uri": "anyURI",
    "decimal": "decimal",
}


def describe(*targets: Any, base: str | None = None, format: str = "turtle") -> str:
    """An FnO document for functions or plain callables. Each IRI is `base` and the name.

    One that can be imported by name is mapped to its code, so the document runs as it is.
    """
    catalogs = {id(t.stated): t.stated for t in targets if hasattr(t, "described")}
    stated = {iri: found for catalog in catalogs.values() for iri, found in catalog.items()}
    chosen = (
        t.stated.get(t.iri, t.described) if hasattr(t, "described") else description_of(t, base)
        for t in targets
    )
    return model_to_rdf(with_parts({d.iri: d for d in chosen}.values(), stated), format)


def registered(target: Any) -> tuple[Description, str]:
    """A description that runs once `target` is bound to the key."""
    description = description_of(target, is_bound=True)
    key = next((f"{code.container}#{code.method}" for code in description.code), description.iri)
    return description, key


def description_of(target: Any, base: str | None = None, *, is_bound: bool = False) -> Description:
    if isinstance(described := getattr(target, "described", None), Description):
        return replace(described, realisations=()) if is_bound else described
    has_contract = hasattr(target, "contract")
    if not has_contract and not callable(target):
        raise ContractError(f"A `{type(target).__name__}` cannot be described. Give a function.")
    name = target.name if has_contract else getattr(target, "__name__", type(target).__name__)
    module = _module_of(target)
    iri = (base or f"urn:clerkwork:{quote(module)}:".replace("::", ":")) + quote(name)
    parameters, placements = (_from_contract if has_contract else _from_signature)(iri, target)
    method = getattr(target, "__qualname__", name)
    code = Code(PYTHON, module, method, placements=placements)
    is_mapped = is_bound or (_is_importable(target) and (is_function(target) or not has_contract))
    return Description(
        iri,
        name,
        target.contract.description if has_contract else inspect.getdoc(target) or "",
        parameters,
        (*_results(iri, target), *_exceptions(iri, target)),
        (code,) if is_mapped else (),
        idempotent=getattr(target, "idempotent", False),
    )


def _module_of(target: Any) -> str:
    name = getattr(target, "__module__", "") if hasattr(target, "__qualname__") else ""
    file = getattr(sys.modules.get(name), "__file__", None)
    if file and (name == "__main__" or name.startswith(RENAMED_PREFIX)):
        return Path(file).stem
    return name.lstrip("_") if name and name.lstrip("_") in sys.stdlib_module_names else name or ""


def _is_importable(target: Any) -> bool:
    found: Any = sys.modules.get(getattr(target, "__module__", ""))
    for name in getattr(target, "__qualname__", "<none>").split("."):
        found = None if name.startswith("_") else getattr(found, name, None)
    return bool(found == target)


def _port(iri: str, name: str, role: str, type: str, **more: Any) -> Parameter:
    predicate = f"{iri}/{'' if role == 'parameter' else 'returns/'}{quote(name, safe='')}"
    return Parameter(f"{predicate}/{role}", predicate, name, type, **more)


Inputs = tuple[tuple[Parameter, ...], tuple[Placement, ...]]


def _from_contract(iri: str, target: Any) -> Inputs:
    contract, parameters, placements = target.contract, [], []
    for name, schema in contract.fields.items():
        secret = name in contract.secret_fields
        parameter = _port(
            iri,
            name,
            "parameter",
            _type_of_schema(schema),
            required=name in contract.schema.get("required", ()),
            description=schema.get("description", "") if isinstance(schema, Mapping) else "",
            secret=secret,
        )
        parameters.append(parameter)
        placements.append(Placement(parameter.iri, keyword=name))
    return tuple(parameters), tuple(placements)


def _type_of_schema(schema: Any) -> str:
    if not isinstance(schema, Mapping):
        return ANY
    if (format := str(schema.get("format")).removesuffix("-local")) in _FORMATS:
        return XSD + _FORMATS[format]
    if isinstance(kind := schema.get("type"), str):
        return _JSON_TYPES.get(kind, ANY)
    options = [{"type": k} for k in kind] if kind else schema.get("anyOf", ())
    types = {_type_of_schema(option) for option in options if option != {"type": "null"}}
    return types.pop() if len(types) == 1 else ANY


def _type_of_hint(hint: Any) -> str:
    origin, options = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (UnionType, typing.Union, typing.Literal):
        kinds = map(type, options) if origin is typing.Literal else options
        types = {_type_of_hint(kind) for kind in kinds if kind is not NoneType}
        return types.pop() if len(types) == 1 else ANY
    return LIST if origin in (list, tuple, Sequence) else TYPE_OF_CLASS.get(origin, ANY)


def _from_signature(iri: str, target: Any) -> Inputs:
    try:
        declared = list(inspect.signature(target).parameters.values())
    except ValueError:
        raise ContractError(f"`{target}` has no signature. Wrap it in a `def`.") from None
    if declared and declared[0].name == "self":
        raise ContractError(
            f"`{getattr(target, '__qualname__', target)}` needs an instance. "
            "Make it static, or give the method of an instance."
        )
    hints, parameters, placements = hints_of(target), [], []
    for declaration in (d for d in declared if d.kind is not d.VAR_KEYWORD):
        name, hint = declaration.name, hints.get(declaration.name)
        spread = declaration.kind is declaration.VAR_POSITIONAL
        secret = any(hasattr(kind, "get_secret_value") for kind in (hint, *typing.get_args(hint)))
        parameter = _port(
            iri,
            name,
            "parameter",
            LIST if spread else _type_of_hint(hint),
            required=declaration.default is declaration.empty and not spread,
            secret=secret,
        )
        parameters.append(parameter)
        if declaration.kind is declaration.KEYWORD_ONLY:
            placements.append(Placement(parameter.iri, keyword=name))
        else:
            placements.append(Placement(parameter.iri, len(parameters) - 1, spread=spread))
    return tuple(parameters), tuple(placements)


def _results(iri: str, target: Any) -> list[Parameter]:
    if hasattr(target, "contract"):
        schema = target.contract.outputs or {}
        kind = None if schema.get("type") == "null" else _type_of_schema(schema)
    else:
        hint = hints_of(target).get("return")
        kind = None if hint in (NoneType, typing.NoReturn) else _type_of_hint(hint)
    return [_port(iri, "result", "output", kind)] if kind else []


def _exceptions(iri: str, target: Any) -> list[Parameter]:
    """Python declares its exceptions in the docstring, in any of the usual styles."""
    from docstring_parser import parse

    comment = inspect.getdoc(target) if hasattr(target, "__qualname__") else None
    raised = {r.type_name: r.description or "" for r in parse(comment or "").raises if r.type_name}
    return [
        _port(iri, name, "output", STRING, required=False, description=why, thrown=True)
        for name, why in raised.items()
    ]
