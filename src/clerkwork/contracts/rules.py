"""Relations between fields."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from clerkwork.contracts.violations import Violation


def is_given(value: Any) -> bool:
    return value is not None and value is not False


@dataclass(frozen=True)
class Rule(ABC):
    fields: tuple[str, ...]
    name: str | None

    @abstractmethod
    def violation(self, values: Mapping[str, Any]) -> Violation | None:
        """Check values in which missing fields already hold their defaults."""

    def _broken(self, field: str, keyword: str, message: str) -> Violation:
        return Violation((field,), keyword, message, self.name, self)


@dataclass(frozen=True)
class Requires(Rule):
    def violation(self, values: Mapping[str, Any]) -> Violation | None:
        trigger, *needed = self.fields
        if is_given(values.get(trigger)):
            for field in needed:
                if values.get(field) is None:
                    return self._broken(field, "requires", f"`{trigger}` requires `{field}`.")
        return None


@dataclass(frozen=True)
class MutuallyExclusive(Rule):
    def given(self, values: Mapping[str, Any]) -> list[str]:
        return [field for field in self.fields if is_given(values.get(field))]

    def violation(self, values: Mapping[str, Any]) -> Violation | None:
        if len(given := self.given(values)) < 2:
            return None
        message = f"Only one of `{'`, `'.join(given)}` may be given."
        return self._broken(given[0], "mutually_exclusive", message)


@dataclass(frozen=True)
class SumAtMost(Rule):
    limit: Decimal

    def terms(self, values: Mapping[str, Any]) -> dict[str, Decimal]:
        return {field: Decimal(str(values.get(field) or 0)) for field in self.fields}

    def violation(self, values: Mapping[str, Any]) -> Violation | None:
        if sum(self.terms(values).values()) <= self.limit:
            return None
        message = f"`{'` + `'.join(self.fields)}` must be at most {self.limit}."
        return self._broken(self.fields[-1], "sum_lte", message)


def requires(field: str, *needed: str, name: str | None = None) -> Rule:
    """When `field` is given, each of `needed` must have a value."""
    return Requires((field, *needed), name)


def mutually_exclusive(*fields: str, name: str | None = None) -> Rule:
    """At most one of `fields` is given."""
    return MutuallyExclusive(fields, name)


def sum_lte(*fields: str, limit: float | Decimal, name: str | None = None) -> Rule:
    """`fields` add up to `limit` at most."""
    return SumAtMost(fields, name, Decimal(str(limit)))
