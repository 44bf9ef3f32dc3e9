"""Look for one value that fits, as proof that a question has an answer."""

import math
from collections.abc import Iterator
from typing import Any

from clerkwork.contracts.schema import regexes
from clerkwork.contracts.schema.shapes import NUMBERS, Shape, per_shape
from clerkwork.forms.wording.phrasing import examples, scalar_options
from clerkwork.paths import ABSENT

_LONGEST = 5000
_MOST_STEPS = 60
# A text of each format.
_TEXTS = (
    *("2027-01-05", "2027-01-05T14:30:00Z", "2027-01-05T14:30:00", "14:30:00Z", "14:30:00", "PT1H"),
    *("name@example.com", "https://example.com/", "192.0.2.1", "2001:db8::1", "/items", "1"),
    "123e4567-e89b-42d3-a456-426614174000",
)


@per_shape
def has_witness(shape: Shape) -> bool:
    """Whether a valid value other than null is known, for a plain value or a list of them."""
    return any(value is not None and shape.accepts(value) for value in _candidates(shape))


def _candidates(shape: Shape) -> Iterator[Any]:
    yield from _plain_values(shape)
    if "array" in shape.types:
        item, count = shape.present.child(0), min(shape.present.get("minItems", 1), _LONGEST)
        items = list({repr(v): v for v in _plain_values(item) if item.accepts(v)}.values())
        yield from (items[:count], items[:1] * count, items)


def _plain_values(shape: Shape) -> Iterator[Any]:
    yield from shape.choices or ()
    yield from examples(shape)
    if shape.default is not ABSENT:
        yield shape.default
    yield from (True, False)
    for option in scalar_options(shape):
        if option.types & NUMBERS:
            yield from _numbers(option)
        if "string" in option.types:
            length = min(option.get("minLength", 1), _LONGEST)
            yield from (*_TEXTS, "a" * length, "b" * length)
            for pattern in option.all_of("pattern"):
                yield from regexes.samples(pattern, length)


def _numbers(shape: Shape) -> Iterator[float]:
    keywords = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
    bounds = [b for keyword in keywords if (b := shape.get(keyword)) is not None and abs(b) < 1e300]
    step = shape.get("multipleOf", 1)
    for start in (0, *bounds):
        nearest = math.floor(start / step) if abs(start) < 1e300 * min(step, 1) else 0
        yield from (round((nearest + n) * step, 12) for n in range(-_MOST_STEPS, _MOST_STEPS))
    if bounds:
        yield from (*bounds, (min(bounds) + max(bounds)) / 2)
