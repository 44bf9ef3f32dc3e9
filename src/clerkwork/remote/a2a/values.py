"""JSON in the protocol's data parts, for both directions. There, every number is a double."""

from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Value

from clerkwork.paths import leaves

# In a message's metadata: the id of the question that it asks or answers.
QUESTION_KEY = "clerkwork/question"
_LARGEST_EXACT = 2**53 - 1


def to_value(data: Any) -> Value:
    return ParseDict(data, Value())


def from_value(value: Value) -> Any:
    return _with_whole_numbers(MessageToDict(value))


def _with_whole_numbers(data: Any) -> Any:
    """An order number that was sent as 17 must not arrive as 17.0."""
    if isinstance(data, dict):
        return {key: _with_whole_numbers(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_with_whole_numbers(item) for item in data]
    is_whole = isinstance(data, float) and data.is_integer() and abs(data) <= _LARGEST_EXACT
    return int(data) if is_whole else data


def is_exact(data: Any) -> bool:
    """Whether a double can tell each number in it from the next whole one."""
    numbers = (leaf for _, leaf in leaves(data) if isinstance(leaf, int | float))
    return all(abs(number) <= _LARGEST_EXACT for number in numbers)
