"""Values and calls across the border with Java. Import this once the JVM has started."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import jpype  # type: ignore[import-untyped,unused-ignore]

from clerkwork.fno.datatypes import DATATYPES, lexical, to_boolean, to_datetime, to_decimal
from clerkwork.fno.rdf.vocabulary import XSD

_java: Callable[[str], Any] = cache(jpype.JClass)
_STATIC = 8
_BOXES = {"int": "Integer", "char": "Character"}


def class_loader(entries: Iterable[Path]) -> Any:
    urls = [_java("java.io.File")(str(entry)).toURI().toURL() for entry in entries]
    parent = _java("java.lang.ClassLoader").getSystemClassLoader()
    return _java("java.net.URLClassLoader")(_java("java.net.URL")[:](urls), parent)


def static_methods(owner: Any, name: str) -> list[Any]:
    found = (m for m in owner.getMethods() if m.getName() == name and m.getModifiers() & _STATIC)
    return sorted(found, key=str)


def _boxed(box: str, xsd: str, primitive: Any) -> Callable[[Any], Any]:
    convert = DATATYPES[XSD + xsd].convert
    return lambda value: _java(f"java.lang.{box}")(primitive(convert(value)))


def _parsed(name: str, convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: _java(name).parse(convert(value).isoformat())


def _zoned(value: Any) -> datetime:
    moment = to_datetime(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _instant(value: Any) -> Any:
    return _java("java.time.OffsetDateTime").parse(_zoned(value).isoformat()).toInstant()


def _character(value: Any) -> Any:
    if len(character := lexical(value)) != 1:
        raise ValueError
    return _java("java.lang.Character")(jpype.JChar(character))


_INTEGER, _DATE, _TIME = (DATATYPES[XSD + name].convert for name in ("integer", "date", "time"))

# For each Java class: the Python class that suits it, and how to make one. Earlier is preferred.
_TO_JAVA: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "java.lang.Boolean": (bool, lambda value: _java("java.lang.Boolean")(to_boolean(value))),
    "java.lang.Long": (int, _boxed("Long", "long", jpype.JLong)),
    "java.lang.Integer": (int, _boxed("Integer", "int", jpype.JInt)),
    "java.math.BigInteger": (int, lambda v: _java("java.math.BigInteger")(lexical(_INTEGER(v)))),
    "java.lang.Short": (int, _boxed("Short", "short", jpype.JShort)),
    "java.lang.Byte": (int, _boxed("Byte", "byte", jpype.JByte)),
    "java.lang.Double": (float, _boxed("Double", "double", jpype.JDouble)),
    "java.lang.Float": (float, _boxed("Float", "float", jpype.JFloat)),
    "java.math.BigDecimal": (
        Decimal,
        lambda v: _java("java.math.BigDecimal")(lexical(to_decimal(v))),
    ),
    "java.lang.String": (str, lambda value: jpype.JString(lexical(value))),
    "java.lang.Character": (str, _character),
    "java.time.Instant": (datetime, _instant),
    "java.time.OffsetDateTime": (datetime, _parsed("java.time.OffsetDateTime", _zoned)),
    "java.time.ZonedDateTime": (datetime, _parsed("java.time.ZonedDateTime", _zoned)),
    "java.util.Date": (datetime, lambda value: _java("java.util.Date").from_(_instant(value))),
    "java.time.LocalDateTime": (
        datetime,
        _parsed(
            "java.time.LocalDateTime", lambda v: _zoned(v).astimezone(UTC).replace(tzinfo=None)
        ),
    ),
    "java.time.LocalDate": (date, _parsed("java.time.LocalDate", _DATE)),
    "java.time.LocalTime": (time, _parsed("java.time.LocalTime", _TIME)),
}
_RANKS = {name: rank for rank, name in enumerate(_TO_JAVA)}


def _class_name(kind: Any) -> str:
    name = str(kind.getTypeName())
    return name if "." in name or "[" in name else f"java.lang.{_BOXES.get(name, name.title())}"


def to_java(value: Any, kind: Any = None) -> Any:
    """A value as the reflected type `kind`. Raises ValueError if it does not fit."""
    is_class = isinstance(kind, _java("java.lang.Class"))
    if value is None:
        if is_class and kind.isPrimitive():
            raise ValueError
        return None
    if is_class and kind.isArray():
        return _array(value, kind.getComponentType())
    if kind is not None and (known := _TO_JAVA.get(_class_name(kind))):
        return known[1](value)
    is_generic = isinstance(kind, _java("java.lang.reflect.ParameterizedType"))
    inner = list(kind.getActualTypeArguments()) if is_generic else [None]
    wanted = kind.getRawType() if is_generic else kind if is_class else None
    made = _natural(value, inner, wanted)
    if wanted is not None and not wanted.isInstance(made):
        raise ValueError
    return made


def _array(items: Any, component: Any) -> Any:
    if isinstance(items, bytes) and component.getName() == "byte":
        return jpype.JByte[:](items)
    if not isinstance(items, list):
        raise ValueError
    arrays = _java("java.lang.reflect.Array")
    array = arrays.newInstance(component, jpype.JInt(len(items)))
    for index, item in enumerate(items):
        arrays.set(array, index, to_java(item, component))
    return array


def _natural(value: Any, inner: list[Any], wanted: Any) -> Any:
    """The Java value closest to a Python one, where the type leaves the choice open."""
    if isinstance(value, list | tuple):
        is_set = wanted is not None and wanted.getName() == "java.util.Set"
        items = _java("java.util.LinkedHashSet" if is_set else "java.util.ArrayList")()
        for item in value:
            items.add(to_java(item, inner[0]))
        return items
    if isinstance(value, dict):
        entries = _java("java.util.LinkedHashMap")()
        for key, item in value.items():
            entries.put(to_java(key, inner[0]), to_java(item, inner[-1]))
        return entries
    if type(value) is int and value.bit_length() > 63:
        return _TO_JAVA["java.math.BigInteger"][1](value)
    return next((make(value) for kind, make in _TO_JAVA.values() if type(value) is kind), value)


def _from_text(read: Callable[[str], Any]) -> Callable[[Any], Any]:
    return lambda value: read(str(value.toString()))


_MOMENT = _from_text(lambda text: datetime.fromisoformat(text.partition("[")[0]))
_FROM_JAVA: dict[str, Callable[[Any], Any]] = {
    "java.lang.String": str,
    "java.lang.Boolean": lambda value: bool(value.booleanValue()),
    **dict.fromkeys(
        ("java.lang.Long", "java.lang.Integer", "java.lang.Short", "java.lang.Byte"), int
    ),
    **dict.fromkeys(("java.lang.Double", "java.lang.Float"), _from_text(float)),
    **dict.fromkeys(("java.lang.Character", "java.lang.Enum"), _from_text(str)),
    "java.math.BigInteger": _from_text(_INTEGER),
    "java.math.BigDecimal": _from_text(Decimal),
    **{
        f"java.time.{n}": _MOMENT
        for n in ("Instant", "OffsetDateTime", "ZonedDateTime", "LocalDateTime")
    },
    "java.time.LocalDate": _from_text(date.fromisoformat),
    "java.time.LocalTime": _from_text(time.fromisoformat),
    "java.util.Date": lambda value: _MOMENT(
        _java("java.time.Instant").ofEpochMilli(value.getTime())
    ),
    "java.util.Optional": lambda value: from_java(value.orElse(None)),
    "java.util.Map": lambda value: {from_java(k): from_java(v) for k, v in value.items()},
    "java.util.Collection": lambda value: [from_java(item) for item in value],
}


def from_java(value: Any) -> Any:
    """A Python value where there is one. Any other object stays Java's, to pass to another method."""
    if isinstance(value, jpype.JByte[:]):
        return bytes(value)
    if isinstance(value, jpype.JArray):
        get = _java("java.lang.reflect.Array").get
        return [from_java(get(value, index)) for index in range(len(value))]
    found = (read for name, read in _FROM_JAVA.items() if isinstance(value, _java(name)))
    return read(value) if (read := next(found, None)) else value


def _misfit(value: Any, kind: Any) -> int:
    """Lower for a type that suits the value better."""
    name = _class_name(kind)
    if name not in _TO_JAVA:
        return 50
    if type(value) is _TO_JAVA[name][0]:
        return _RANKS[name]
    return (200 if _TO_JAVA[name][0] in (str, bool) else 100) + _RANKS[name]


class Overloads:
    """Calls the method that suits the values best, of those that can take them."""

    def __init__(self, methods: list[Any]) -> None:
        self._methods = methods
        self._ranked: dict[tuple[type, ...], list[tuple[Any, list[Any]]]] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Overloads) and self._methods == other._methods

    def _candidates(self, values: tuple[Any, ...]) -> list[tuple[Any, list[Any]]]:
        def misfit(candidate: tuple[Any, list[Any]]) -> tuple[int, bool, int]:
            method, kinds = candidate
            return (
                abs(len(kinds) - len(values)),
                method.isVarArgs(),
                sum(map(_misfit, values, kinds)),
            )

        every = [(method, list(method.getGenericParameterTypes())) for method in self._methods]
        return sorted(
            (c for c in every if len(c[1]) >= len(values) or c[0].isVarArgs()), key=misfit
        )

    def __call__(self, *values: Any) -> Any:
        classes = tuple(map(type, values))
        if classes not in self._ranked:
            self._ranked[classes] = self._candidates(values)
        for method, kinds in self._ranked[classes]:
            given = [*values, *[None] * (len(kinds) - len(values) - method.isVarArgs())]
            rest = given[len(kinds) - 1 :]
            if method.isVarArgs() and not (len(rest) == 1 and isinstance(rest[0], list)):
                given[len(kinds) - 1 :] = [rest]
            try:
                arguments = _java("java.lang.Object")[:](list(map(to_java, given, kinds)))
            except (ValueError, ArithmeticError, TypeError):
                continue
            try:
                return from_java(method.invoke(None, arguments))
            except _java("java.lang.reflect.InvocationTargetException") as error:
                raise error.getCause() from None
        signatures = "; ".join(str(method.toGenericString()) for method in self._methods)
        raise TypeError(f"The values do not fit {signatures}.")
