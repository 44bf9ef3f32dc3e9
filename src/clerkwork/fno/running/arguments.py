"""From what a caller gives to one converted value for each parameter."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractViolation, UsageError
from clerkwork.fno.datatypes import DATATYPES, untagged, value_of
from clerkwork.fno.model import Constant, Description, Parameter
from clerkwork.fno.rdf.vocabulary import RDF, SEQUENCE, identifier
from clerkwork.paths import ABSENT

MEMBER = re.compile(rf"(?:{re.escape(RDF)}|rdf:)?_([1-9][0-9]{{0,8}})")


def field_names(parameters: tuple[Parameter, ...]) -> list[str]:
    """A contract's name for each parameter: the end of its predicate, numbered if that is taken."""
    names: dict[str, None] = {}
    for parameter in parameters:
        name = stem = (
            "items" if parameter.predicate == SEQUENCE else identifier(parameter.predicate)
        )
        count = 1
        while name in names:
            name = f"{stem}_{(count := count + 1)}"
        names[name] = None
    return list(names)


def constant_for(parameter: Parameter, constant: Constant) -> Any:
    """A constant's text as the parameter's type or, where that has none, as its own."""
    datatype = None if parameter.is_list else DATATYPES.get(parameter.type)
    return datatype.convert(constant.text) if datatype else value_of(constant)


class Binder:
    """Checks and converts the arguments of one function."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._parameters = parameters = description.parameters
        self._predicates = [parameter.predicate for parameter in parameters]
        self._lists = [parameter.is_list for parameter in parameters]
        self._types = [None if p.is_list else DATATYPES.get(p.type) for p in parameters]
        self._exact = [datatype and datatype.exact for datatype in self._types]
        self._defaults = [constant_for(p, p.default) if p.default else ABSENT for p in parameters]
        self._overloads = description.overloads
        # With overloads, only what every one of them requires.
        self.required = [
            index
            for index, parameter in enumerate(parameters)
            if parameter.required and all(index in overload for overload in self._overloads)
        ]

    @cached_property
    def fields(self) -> list[str]:
        return field_names(self._parameters)

    def bind(self, arguments: Mapping[str, Any]) -> list[Any]:
        """Values by predicate, by the parameter's own IRI or by field name. Others are ignored."""
        try:
            values = [arguments.get(predicate, ABSENT) for predicate in self._predicates]
        except AttributeError:
            raise UsageError("The arguments are a mapping from predicate to value.") from None
        for index, value in enumerate(values):
            if value is ABSENT:
                values[index] = self._by_other_name(index, arguments)
        return self.fit(values)

    def _by_other_name(self, index: int, arguments: Mapping[str, Any]) -> Any:
        parameter = self._parameters[index]
        value = arguments.get(parameter.iri, arguments.get(self.fields[index], ABSENT))
        if value is not ABSENT or parameter.predicate != SEQUENCE:
            return value
        members = {int(m[1]): v for k, v in arguments.items() if (m := MEMBER.fullmatch(str(k)))}
        numbers = range(1, len(members) + 1)
        if gap := next((number for number in numbers if number not in members), None):
            problem = f"lacks rdf:_{gap}. Number its members from 1, without gaps"
            raise self._violation((index, "sequence", problem))
        return [members[number] for number in numbers] or ABSENT

    def fit(self, values: list[Any]) -> list[Any]:
        """Convert values in place, and insist on those that are required."""
        if [*map(type, values)] == self._exact and not self._overloads:
            return values
        if missing := self.missing(self.convert(values)):
            raise self._violation(*((index, "required", "is required") for index in missing))
        if self._overloads:
            self.overload(values)
        return values

    def missing(self, values: list[Any]) -> list[int]:
        return [index for index in self.required if values[index] is ABSENT]

    def convert(self, values: list[Any]) -> list[Any]:
        for index, exact in enumerate(self._exact):
            if type(values[index]) is not exact:
                values[index] = self.converted(index, values[index])
        return values

    def converted(self, index: int, value: Any) -> Any:
        datatype = self._types[index]
        try:
            if type(value) is not str:
                value = self._unpacked(index, untagged(value))
                if value is ABSENT:
                    return self._defaults[index]
            if datatype:
                return datatype.convert(value)
        except (ValueError, ArithmeticError, RecursionError):
            wanted = datatype.wanted if datatype else "a value that fits its own @type"
            raise self._violation((index, "type", f"must be {wanted}")) from None
        if self._lists[index] and type(value) is not list:
            return list(value) if isinstance(value, tuple) else [value]
        return value

    def items_converted(self, index: int, items: list[Any], to: Callable[[Any], Any]) -> list[Any]:
        try:
            return [to(item) for item in items]
        except (ValueError, ArithmeticError):
            raise self._violation((index, "type", "has an item of the wrong type")) from None

    def _unpacked(self, index: int, value: Any) -> Any:
        """To a scalar, a list is several values, and None is no value."""
        if self._types[index] and isinstance(value, list | tuple):
            if len(value) > 1:
                raise self._violation((index, "maxItems", f"takes one value, not {len(value)}"))
            value = value[0] if value else None
        return ABSENT if value is None and (self._types[index] or self._lists[index]) else value

    def overload(self, values: list[Any]) -> tuple[int, ...]:
        """The shortest parameter list that takes all the values and needs no more."""
        given = {i for i, value in enumerate(values) if value is not self._defaults[i]}
        for overload in sorted(self._overloads, key=len):
            needed = {index for index in overload if self._parameters[index].required}
            if needed <= given <= set(overload):
                return overload
        lists = " or ".join(f"({', '.join(self.fields[i] for i in o)})" for o in self._overloads)
        violation = Violation((), "overload", f"It takes {lists}.")
        raise ContractViolation(self._description.iri, [violation])

    def _violation(self, *problems: tuple[int, str, str]) -> ContractViolation:
        violations = [
            Violation(
                (self.fields[i],), keyword, f"`{self.fields[i]}` <{self._predicates[i]}> {text}."
            )
            for i, keyword, text in problems
        ]
        return ContractViolation(self._description.iri, violations)
