"""The two ways in which a reply falls short."""

from collections.abc import Sequence
from typing import Any


class Unusable(Exception):
    """The reply cannot be used. The message tells the person why, and never quotes the reply."""


class Ambiguous(Unusable):
    """The reply is not certain. Each of `readings` is a JSON value, and that value in words."""

    def __init__(self, readings: Sequence[tuple[Any, str]], advice: str) -> None:
        super().__init__(advice)
        self.readings = list(readings)
