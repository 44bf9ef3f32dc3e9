"""GREL's maths functions. Whole numbers are exact at any size."""

import math
import random
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from clerkwork.fno.datatypes import to_decimal, to_integer
from clerkwork.fno.grel.registry import builtin

LARGEST_FACTORIAL = 20_000

_OF_FLOATS: dict[str, Callable[[float], float]] = {
    **{
        name: getattr(math, name)
        for name in (
            "exp",
            "acos",
            "asin",
            "cos",
            "cosh",
            "sin",
            "sinh",
            "tan",
            "tanh",
            "degrees",
            "radians",
        )
    },
    "ln": math.log,
    "log": math.log10,
}


def _of_float(function: Callable[[float], float]) -> Callable[[Any], float]:
    return lambda number: function(float(number))


for _name, _function in _OF_FLOATS.items():
    builtin(f"math_{_name}", "number >number")(_of_float(_function))

builtin("math_floor", "number >number")(lambda number: math.floor(number))
builtin("math_ceil", "number >number")(lambda number: math.ceil(number))
builtin("math_round", "number >number")(
    lambda number: math.floor(Fraction(number) + Fraction(1, 2))
)
builtin("math_abs", "number >number")(lambda number: abs(number))
builtin("math_even", "number >number")(lambda number: (whole := math.ceil(number)) + whole % 2)
builtin("math_odd", "number >number")(lambda number: math.ceil(number) | 1)
builtin("math_min", "number number2 >number")(lambda first, second: min(first, second))
builtin("math_max", "number number2 >number")(lambda first, second: max(first, second))
builtin("math_pow", "number exponent >number")(lambda base, power: math.pow(base, power))
builtin("math_atan2", "number number2 >number")(lambda y, x: math.atan2(y, x))
builtin("math_mod", "integer integer2 >integer")(lambda number, divisor: number % divisor)
builtin("math_gcd", "integer integer2 >integer")(lambda first, second: math.gcd(first, second))
builtin("math_lcm", "integer integer2 >integer")(lambda first, second: math.lcm(first, second))


def exactly(number: Any) -> Decimal:
    """A float as the decimal that it prints as."""
    return Decimal(repr(number) if isinstance(number, float) else number)


@builtin("string_toNumber", "value >number")
def to_number(value: Any) -> Any:
    try:
        number = to_decimal(value)
    except ValueError:
        raise ValueError("The value is not a number.") from None
    return int(number) if isinstance(value, str) and number.as_tuple().exponent == 0 else number


@builtin("math_atan", "number number2 >number")
def atan(y: Any, x: Any = None) -> float:
    """The published description has a second parameter list, which is that of atan2."""
    return math.atan(y) if x is None else math.atan2(y, x)


@builtin("math_quotient", "number number2 >number")
def quotient(dividend: Any, divisor: Any) -> int:
    return math.trunc(Fraction(exactly(dividend)) / Fraction(exactly(divisor)))


@builtin("math_randomNumber", "integer integer2 >integer")
def random_number(low: int, high: int) -> int:
    """From `low` up to, but without, `high`."""
    return low if low == high else random.SystemRandom().randrange(low, high)


def _modest(number: int) -> int:
    if number > LARGEST_FACTORIAL:
        raise ValueError(f"Factorials go up to that of {LARGEST_FACTORIAL:,}.")
    return number


@builtin("math_fact", "integer >integer")
def factorial(number: int) -> int:
    return 0 if number < 0 else math.factorial(_modest(number))


@builtin("math_factn", "integer integer2 >integer")
def stepped_factorial(number: int, step: int) -> int:
    if step < 1:
        raise ValueError("The step is a whole number from 1 up.")
    _modest(number // step)
    return 0 if number < 0 else math.prod(range(number, 0, -step))


@builtin("math_combin", "integer integer2 >integer")
def combinations(count: int, chosen: int) -> int:
    _modest(min(chosen, count - chosen))
    return math.comb(count, chosen)


@builtin("math_multinomial", "array >integer")
def multinomial(items: list[Any]) -> int:
    sizes = [to_integer(item) for item in items]
    return math.factorial(_modest(sum(sizes))) // math.prod(map(math.factorial, sizes))
