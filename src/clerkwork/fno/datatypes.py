"""XSD datatypes: from text or JSON to Python values, to JSON Schema, and back to text."""

import base64
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from clerkwork.fno.model import Constant
from clerkwork.fno.rdf.vocabulary import STRING, XSD, expanded

# Reading digits takes quadratic time.
MOST_DIGITS = 100_000

_DECIMAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?"
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ZONE = r"(Z|[+-][0-9]{2}:[0-9]{2})?"
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_NOT_FINITE = {"inf": "INF", "-inf": "-INF", "nan": "NaN"}


class Datatype(NamedTuple):
    """`convert` raises ValueError. A value whose class is `exact` needs no conversion."""

    convert: Callable[[Any], Any]
    exact: type | None
    schema: Mapping[str, Any]
    wanted: str


def _matched(pattern: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value := value.strip()):
        raise ValueError
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def to_integer(value: Any) -> int:
    if type(value) is str and len(value) < 20 and value.isascii() and value.isdigit():
        return int(value)
    if _is_number(value):
        if value != int(value):
            raise ValueError
        return int(value)
    # Through Decimal, since `int` refuses more than 4,300 digits. To many, 1.000 is a thousand.
    return int(Decimal(_matched(rf"[+-]?[0-9]{{1,{MOST_DIGITS}}}(\.(?!000$)0*)?", value)))


def to_decimal(value: Any) -> Any:
    return value if _is_number(value) else Decimal(_matched(_DECIMAL, value))


def to_double(value: Any) -> float:
    return float(value if _is_number(value) else _matched(rf"{_DECIMAL}|[+-]?INF|NaN", value))


def to_boolean(value: Any) -> bool:
    if (truth := _TRUTHS.get(lexical(value).strip().lower())) is None:
        raise ValueError
    return truth


def to_date(value: Any) -> date:
    if isinstance(value, datetime):
        if value.time() != time():
            raise ValueError
        return value.date()
    if isinstance(value, date):
        return value
    return date.fromisoformat(_matched(_DAY + _ZONE, value)[:10])


def to_datetime(value: Any) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    text = _matched(rf"{_DAY}([T ]{_CLOCK}{_ZONE})?", value)
    if text[11:19] == "24:00:00":
        return datetime.fromisoformat(f"{text[:11]}00{text[13:]}") + timedelta(days=1)
    return datetime.fromisoformat(text)


def to_time(value: Any) -> time:
    return value if isinstance(value, time) else time.fromisoformat(_matched(_CLOCK + _ZONE, value))


def to_duration(value: Any) -> timedelta:
    from pydantic_core import SchemaValidator

    if not isinstance(value, timedelta):
        value = _matched(r"-?P([0-9]+D)?(T[0-9HMS.]+)?", value)
    duration: timedelta = SchemaValidator({"type": "timedelta"}).validate_python(value)
    return duration


def _binary(decode: Callable[[str], bytes]) -> Callable[[Any], bytes]:
    return lambda value: (
        value if isinstance(value, bytes) else decode("".join(lexical(value).split()))
    )


def lexical(value: Any) -> str:
    """A scalar as XSD writes it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | Decimal):
        return format(Decimal(value), "f")
    if isinstance(value, float):
        return _NOT_FINITE.get(repr(value), repr(value))
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        seconds = Decimal(value // timedelta(microseconds=1)) / 1_000_000
        return f"{'-' * (seconds < 0)}PT{abs(seconds):f}S"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping | list | tuple | set):
        raise ValueError
    return str(value.get_secret_value() if hasattr(value, "get_secret_value") else value)


def _bounded(low: int | None, high: int | None) -> Datatype:
    def convert(value: Any) -> int:
        number = to_integer(value)
        if (low is not None and number < low) or (high is not None and number > high):
            raise ValueError
        return number

    bounds = {key: n for key, n in (("minimum", low), ("maximum", high)) if n is not None}
    span = ("" if low is None else f" from {low}") + ("" if high is None else f" up to {high}")
    return Datatype(convert, None, {"type": "integer", **bounds}, f"a whole number{span}")


def _text(format: str) -> dict[str, str]:
    return {"type": "string", "format": format}


def _zoned(format: str) -> dict[str, Any]:
    return {"anyOf": [_text(format), _text(f"{format}-local")]}


_SIZES = {"byte": 8, "short": 16, "int": 32, "long": 64}
_TEXT = Datatype(lexical, str, {"type": "string"}, "text")
_DOUBLE = Datatype(to_double, float, {"type": "number"}, "a number such as 1.5")
_MOMENT = Datatype(
    to_datetime, datetime, _zoned("date-time"), "a time such as 2030-01-31T09:00:00Z"
)
_DURATION = Datatype(to_duration, timedelta, _text("duration"), "a duration such as P1DT2H")
_DECIMAL_SCHEMA = {"anyOf": [{"type": "number"}, {"type": "string"}], "format": "decimal"}
_BY_NAME = {
    "integer": Datatype(to_integer, int, {"type": "integer"}, "a whole number"),
    **{name: _bounded(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _SIZES.items()},
    **{f"unsigned{name.title()}": _bounded(0, 2**bits - 1) for name, bits in _SIZES.items()},
    "nonNegativeInteger": _bounded(0, None),
    "positiveInteger": _bounded(1, None),
    "nonPositiveInteger": _bounded(None, 0),
    "negativeInteger": _bounded(None, -1),
    "decimal": Datatype(to_decimal, Decimal, _DECIMAL_SCHEMA, "a number such as 1.5"),
    "double": _DOUBLE,
    "float": _DOUBLE,
    "boolean": Datatype(to_boolean, bool, {"type": "boolean"}, "true or false"),
    **dict.fromkeys(("string", "normalizedString", "token", "language", "anyURI"), _TEXT),
    "date": Datatype(to_date, date, _text("date"), "a date such as 2030-01-31"),
    "dateTime": _MOMENT,
    "dateTimeStamp": _MOMENT,
    "time": Datatype(to_time, time, _zoned("time"), "a time of day such as 09:30:00"),
    "dayTimeDuration": _DURATION,
    "hexBinary": Datatype(_binary(bytes.fromhex), bytes, {"type": "string"}, "hexadecimal digits"),
    "base64Binary": Datatype(
        _binary(lambda text: base64.b64decode(text, validate=True)),
        bytes,
        {"type": "string"},
        "Base64 text",
    ),
}
DATATYPES = {XSD + name: datatype for name, datatype in _BY_NAME.items()}

# Subclasses come before their bases.
TYPE_OF_CLASS: dict[type, str] = {
    bool: XSD + "boolean",
    int: XSD + "integer",
    float: XSD + "double",
    Decimal: XSD + "decimal",
    str: STRING,
    datetime: XSD + "dateTime",
    date: XSD + "date",
    time: XSD + "time",
    timedelta: XSD + "dayTimeDuration",
    bytes: XSD + "base64Binary",
}


def constant_of(value: Any) -> Constant | None:
    """A scalar with the datatype of its class."""
    found = next((iri for kind, iri in TYPE_OF_CLASS.items() if isinstance(value, kind)), None)
    return Constant(lexical(value), found) if found else None


def value_of(constant: Constant) -> Any:
    datatype = DATATYPES.get(constant.type)
    return datatype.convert(constant.text) if datatype else constant.text


def untagged(value: Any) -> Any:
    """Read each `{"@type", "@value"}` in a value as the literal that it stands for."""
    if type(value) is list:
        return [untagged(item) for item in value]
    if type(value) is not dict:
        return value
    if "@value" in value and value.keys() <= {"@value", "@type", "@language"}:
        datatype = DATATYPES.get(expanded(str(value.get("@type"))))
        return datatype.convert(value["@value"]) if datatype else value["@value"]
    return {key: untagged(item) for key, item in value.items()}


def tagged(value: Any) -> Any:
    """Write each scalar that JSON would change as `{"@type", "@value"}`."""
    if isinstance(value, list | tuple):
        return [tagged(item) for item in value]
    if isinstance(value, dict):
        return {key: tagged(item) for key, item in value.items()}
    if (
        isinstance(value, str)
        or (isinstance(value, int) and value.bit_length() < 10_000)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    constant = constant_of(value)
    return {"@type": constant.type, "@value": constant.text} if constant else value
