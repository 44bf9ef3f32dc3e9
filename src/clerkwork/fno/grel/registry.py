"""Which callable stands behind each GREL IRI, and the parameters that are published for it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from clerkwork.fno.model import Description, Parameter
from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES, LIST, XSD, end_of

F = TypeVar("F", bound=Callable[..., Any])

# Our short name: the published resource, its predicate, and the type that the function really takes.
_PORTS = {
    "array": "param_a p_array_a List",
    "from": "p_int_i_from param_int_i_from integer",
    "to": "p_int_i_opt_to param_int_i_opt_to integer",
    "separator": "param_string_sep p_string_sep string",
    "any-separator": "param_opt_sep p_opt_sep string",
    "booleans": "bool_array_b param_rep_b List",
    "boolean": "param_b bool_b boolean",
    "if-true": "param_true any_true any",
    "if-false": "param_false any_false any",
    "text": "valueParam valueParameter string",
    "text2": "valueParam2 valueParameter2 string",
    "value": "param_any_e p_any_e any",
    "values": "param_any_rep_e p_any_rep_e any",
    "format": "string_opt_format param_opt_format string",
    "part": "param_string_sub string_sub string",
    "find": "param_find p_string_find string",
    "replacement": "param_replace p_string_replace string",
    "regex": "param_regex p_string_regex string",
    "integer": "param_int_i p_int_i integer",
    "integer2": "param_int_i2 p_int_i2 integer",
    "integers": "param_int_rep_i p_rep_i List",
    "fragment": "param_fragment p_fragment string",
    "omit": "param_bool_opt_b p_bool_opt_b boolean",
    "mode": "modeParam modeParameter string",
    "encoding": "param_string_encoding p_string_encoding string",
    "target": "param_string_encoder_target p_string_encoder_target string",
    "source": "param_string_encoder_source p_string_encoder_source string",
    "pattern": "param_string_pattern p_string_pattern string",
    "moment": "param_datetime_d p_datetime_d dateTime",
    "moment2": "param_datetime_d2 p_datetime_d2 dateTime",
    "time-unit": "param_string_timeunit p_string_timeunit string",
    "date": "param_date_d p_date_d dateTime",
    "unit": "param_string_unit p_string_unit string",
    "number": "param_dec_n p_dec_n decimal",
    "number2": "param_dec_n2 param_n2 decimal",
    "exponent": "param_dec_n_exp p_any_exp decimal",
    "field": "param_string_field p_string_field string",
    ">array": "output_array o_array List",
    ">text": "stringOut stringOutput string",
    ">integer": "output_number o_number integer",
    ">number": "output_decimal o_decimal decimal",
    ">boolean": "output_bool o_bool boolean",
    ">value": "output_any o_any any",
    ">date": "output_date o_date dateTime",
    ">moment": "output_datetime o_datetime dateTime",
}


def _port(namespace: str, name: str, required: bool = True) -> Parameter:
    resource, predicate, kind = _PORTS[name].split()
    type = LIST if kind == "List" else XSD + kind
    return Parameter(namespace + resource, namespace + predicate, name.lstrip(">"), type, required)


@dataclass(frozen=True)
class Builtin:
    name: str
    target: Callable[..., Any]
    ports: list[str]

    def parameters(self, namespace: str) -> tuple[Parameter, ...]:
        declared = inspect.signature(self.target).parameters.values()
        required = [p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in declared]
        return tuple(
            _port(namespace, *pair) for pair in zip(self.ports[:-1], required, strict=False)
        )

    def corrected(self, description: Description) -> Description:
        """Published documents call instants dates, lists text, and optional parameters required."""
        ours = {end_of(parameter.predicate): parameter for parameter in self.parameters("")}
        parameters = tuple(
            replace(stated, type=real.type, required=stated.required and real.required)
            if (real := ours.get(end_of(stated.predicate)))
            else stated
            for stated in description.parameters
        )
        return replace(description, parameters=parameters, idempotent=True)


_BUILTINS: dict[str, Builtin] = {}


def builtin(names: str, ports: str) -> Callable[[F], F]:
    """Register under each name, as `class_method` or the end of an IRI. The last port is the output."""

    def register(target: F) -> F:
        found = Builtin(names.split()[0], target, ports.split())
        _BUILTINS.update(dict.fromkeys(names.lower().split(), found))
        return target

    return register


def by_iri(iri: str) -> Builtin | None:
    return _BUILTINS.get(iri.partition("#")[2].lower()) if iri.startswith(GREL_NAMESPACES) else None


def by_method(class_name: str, method: str) -> Builtin | None:
    group = class_name.rpartition(".")[2].removesuffix("Functions")
    return _BUILTINS.get(f"{group}_{method}".lower())


def described(iri: str) -> Description | None:
    if not (found := by_iri(iri)):
        return None
    namespace = iri.partition("#")[0] + "#"
    outputs = (_port(namespace, found.ports[-1]),)
    comment = f"The GREL function {found.name.rpartition('_')[2]}."
    return Description(iri, end_of(iri), comment, found.parameters(namespace), outputs)
