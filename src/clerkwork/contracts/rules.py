"""Relations between fields."""

import decimal
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, ClassVar

from clerkwork.contracts.values import jsonable
from clerkwork.contracts.violations import Violation
from clerkwork.errors import ContractError
from clerkwork.paths import ABSENT, Path, value_at

# Wide enough to add any floats exactly. Beyond that it rounds up, so a sum never slips through.
_EXACT = decimal.Context(
    prec=1000,
    rounding=decimal.ROUND_CEILING,
    Emax=decimal.MAX_EMAX,
    Emin=decimal.MIN_EMIN,
    traps=[],
)


# A decimal such as 1e999999999 takes gigabytes to write out.
LARGEST_EXPONENT = 4000


def is_given(value: Any) -> bool:
    return value is not None and value is not False


def exact(value: Any) -> Decimal | None:
    """A number as it was written, or None for what is no number."""
    if isinstance(value, bool) or not isinstance(value, int | float | str | Decimal):
        return None
    number = _EXACT.create_decimal(repr(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None


def total(terms: Iterable[Decimal]) -> Decimal:
    return reduce(_EXACT.add, terms, Decimal())


def as_json_number(number: Decimal) -> int | float | str:
    """A decimal as a JSON number, or as text where a number would round it."""
    if number == number.to_integral_value():
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else str(number)


@dataclass(frozen=True)
class Rule(ABC):
    """`fields` are dotted paths. A contract fills in `paths` and `defaults`, one for each field."""

    keyword: ClassVar[str]
    fewest_fields: ClassVar[int] = 2

    fields: tuple[str, ...]
    name: str | None = None
    paths: tuple[Path, ...] = field(default=(), compare=False, repr=False, kw_only=True)
    defaults: tuple[Any, ...] = field(default=(), compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not all(isinstance(each, str) and each for each in self.fields):
            raise ContractError(f"`{self.keyword}` takes the names of fields, each as a string.")
        if len(self.fields) < self.fewest_fields:
            raise ContractError(f"`{self.keyword}` needs at least {self.fewest_fields} field(s).")
        if len(set(self.fields)) < len(self.fields):
            raise ContractError(f"`{self.keyword}` names a field twice. Name each one once.")
        if not isinstance(self.name, str | None):
            raise ContractError(f"The name of a `{self.keyword}` rule must be text.")

    @cached_property
    def read(self) -> Callable[[Mapping[str, Any]], Iterable[Any]]:
        """Gives the value of each field, or None for one that is missing."""
        paths = self.paths
        if all(len(path) == 1 for path in paths):
            keys = [str(path[0]) for path in paths]
            return lambda values: map(values.get, keys)
        return lambda values: [value_at(values, path) for path in paths]

    def effective(self, values: Mapping[str, Any]) -> list[Any]:
        """The value of each field, or its default where it is missing."""
        return [value_at(values, p, d) for p, d in zip(self.paths, self.defaults, strict=True)]

    def given(self, values: Mapping[str, Any]) -> list[Path]:
        return [
            p for p, value in zip(self.paths, self.read(values), strict=True) if is_given(value)
        ]

    @abstractmethod
    def holds(self, values: Mapping[str, Any]) -> bool:
        """Whether values that satisfy the schema satisfy this rule too."""

    @abstractmethod
    def __str__(self) -> str:
        """The rule as a sentence."""

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        return [] if self.holds(values) else [self._broken(self.paths[-1], str(self))]

    def to_data(self) -> dict[str, Any]:
        """The rule as a contract file has it."""
        named = {} if self.name is None else {"name": self.name}
        return {self.keyword: list(self.fields), **self._settings(), **named}

    def _settings(self) -> dict[str, Any]:
        return {}

    def _broken(self, path: Path, message: str) -> Violation:
        return Violation(path, self.keyword, message, self.name, self)


@dataclass(frozen=True)
class Requires(Rule):
    keyword = "requires"
    when: Any = ABSENT

    def applies(self, trigger: Any) -> bool:
        if self.when is ABSENT:
            return trigger is not None and trigger is not False
        return bool(trigger == self.when) and (type(trigger) is bool) == (type(self.when) is bool)

    def holds(self, values: Mapping[str, Any]) -> bool:
        found = iter(self.read(values))
        return not self.applies(next(found)) or None not in found

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        if self.holds(values):
            return []
        return [
            self._broken(path, f"`{self.fields[0]}` requires `{name}`.")
            for name, path in zip(self.fields[1:], self.paths[1:], strict=True)
            if value_at(values, path) is None
        ]

    def __str__(self) -> str:
        state = "given" if self.when is ABSENT else repr(self.when)
        return f"When `{self.fields[0]}` is {state}, it requires {_quoted(self.fields[1:])}."

    def _settings(self) -> dict[str, Any]:
        return {} if self.when is ABSENT else {"when": self.when}


@dataclass(frozen=True)
class MutuallyExclusive(Rule):
    keyword = "mutually_exclusive"

    def holds(self, values: Mapping[str, Any]) -> bool:
        count = 0
        for value in self.read(values):
            if value is not None and value is not False:
                count += 1
        return count < 2

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        return [] if self.holds(values) else [self._broken(self.given(values)[0], str(self))]

    def __str__(self) -> str:
        return f"Only one of {_quoted(self.fields)} may be given."


@dataclass(frozen=True)
class AtLeastOne(Rule):
    keyword = "at_least_one"
    fewest_fields = 1

    def holds(self, values: Mapping[str, Any]) -> bool:
        return any(map(is_given, self.read(values)))

    def __str__(self) -> str:
        return f"At least one of {_quoted(self.fields)} must be given."


@dataclass(frozen=True)
class Ordered(Rule):
    keyword = "ordered"
    # Set by the contract where the fields are numbers, which decimals write as text.
    is_numeric: bool = field(default=False, compare=False, repr=False, kw_only=True)

    def disorder(self, values: Mapping[str, Any]) -> tuple[Path, Path] | None:
        """The first two fields that are the wrong way round."""
        known = zip(self.paths, self.effective(values), strict=True)
        for (early, one), (late, other) in pairwise(k for k in known if k[1] is not None):
            if self.is_after(one, other):
                return early, late
        return None

    def from_field(self, path: Path) -> "Ordered":
        """The same rule, with no regard for the fields before `path`."""
        start = self.paths.index(path)
        return replace(self, paths=self.paths[start:], defaults=self.defaults[start:])

    def is_after(self, one: Any, other: Any) -> bool:
        for rank in (exact,) if self.is_numeric else (_moment, _time_of_day):
            with suppress(TypeError, ValueError):
                return rank(one) > rank(other)  # type: ignore[operator]
        return str(one) > str(other)

    def holds(self, values: Mapping[str, Any]) -> bool:
        return self.disorder(values) is None

    def violations(self, values: Mapping[str, Any]) -> list[Violation]:
        pair = self.disorder(values)
        return [self._broken(pair[1], str(self))] if pair else []

    def __str__(self) -> str:
        return " ".join(f"`{a}` must not be after `{b}`." for a, b in pairwise(self.fields))


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text.upper() if isinstance(text, str) else text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time_of_day(text: str) -> time:
    moment = time.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass(frozen=True)
class SumAtMost(Rule):
    keyword = "sum_lte"
    fewest_fields = 1
    limit: Decimal = Decimal()

    def terms(self, values: Mapping[str, Any]) -> dict[Path, Decimal]:
        found = zip(self.paths, self.effective(values), strict=True)
        return {path: exact(value) or Decimal() for path, value in found}

    @cached_property
    def _headroom(self) -> float:
        """Modest numbers that add up to less than this fit, whatever floats round away."""
        defaults = total(max(exact(default) or Decimal(), Decimal()) for default in self.defaults)
        return float(self.limit - defaults) - 1e-3 if abs(self.limit) + defaults < 1e9 else -1e300

    def holds(self, values: Mapping[str, Any]) -> bool:
        rough = 0.0
        for term in self.read(values):
            if (type(term) is int or type(term) is float) and -1e9 < term < 1e9:
                rough += term
            elif term is not None:
                break
        else:
            if rough < self._headroom:
                return True
        return total(self.terms(values).values()) <= self.limit

    def __str__(self) -> str:
        return f"`{'` + `'.join(self.fields)}` must be at most {self.limit:f}."

    def _settings(self) -> dict[str, Any]:
        return {"limit": as_json_number(self.limit)}


@dataclass(frozen=True)
class Check(Rule):
    keyword = "check"
    fewest_fields = 1
    predicate: Callable[..., object] = bool
    question: str = ""
    # Set by the contract: turns the values into the types that the function declared.
    typed: Callable[[Any], Any] | None = field(
        default=None, compare=False, repr=False, kw_only=True
    )

    def holds(self, values: Mapping[str, Any]) -> bool:
        if self.typed is None:
            arguments = self.effective(values)
        else:
            typed = self.typed(values)
            arguments = [reduce(_member, path, typed) for path in self.paths]
        try:
            return bool(self.predicate(*arguments))
        except (ValueError, ArithmeticError, LookupError):
            return False
        except (TypeError, AttributeError) as error:
            if any(argument is None for argument in arguments):
                return True
            raise ContractError(
                f"The check of {_quoted(self.fields)} raised {type(error).__name__}. "
                "Its predicate takes the value of each field, in order."
            ) from error

    def __str__(self) -> str:
        return f"{_quoted(self.fields)} must pass a check: {self.question}"

    def _settings(self) -> dict[str, Any]:
        return {"question": self.question}


def _member(value: Any, key: str | int) -> Any:
    if isinstance(value, Mapping):
        return value.get(key)
    declared = getattr(type(value), "__pydantic_fields__", {})
    name = next((name for name, info in declared.items() if info.validation_alias == key), key)
    return getattr(value, str(name), None)


def _quoted(fields: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in fields)


def requires(field: str, *needed: str, when: Any = ABSENT, name: str | None = None) -> Rule:
    """When `field` is given, or equals `when`, each of `needed` must have a value."""
    if when is None:
        raise ContractError("`when=None` never applies, as null is not given. Use `at_least_one`.")
    return Requires((field, *needed), name, when if when is ABSENT else jsonable(when))


def mutually_exclusive(*fields: str, name: str | None = None) -> Rule:
    """At most one of `fields` is given."""
    return MutuallyExclusive(fields, name)


def at_least_one(*fields: str, name: str | None = None) -> Rule:
    """One or more of `fields` is given."""
    return AtLeastOne(fields, name)


def ordered(*fields: str, name: str | None = None) -> Rule:
    """None of `fields` is after the next. They are numbers, dates, times or text."""
    return Ordered(fields, name)


def sum_lte(*fields: str, limit: float | Decimal | str, name: str | None = None) -> Rule:
    """`fields` add up to `limit` at most. A missing field counts as its default, or else 0."""
    if (most := exact(limit)) is None or abs(most.adjusted()) > LARGEST_EXPONENT:
        raise ContractError(f"The limit of `sum_lte` must be a finite number, not {limit!r}.")
    return SumAtMost(fields, name, most)


def check(
    predicate: Callable[..., object],
    *names: str,
    question: str,
    fields: Iterable[str] = (),
    name: str | None = None,
) -> Rule:
    """`predicate`, given the value of each field in order, is true. If not, `question` is asked."""
    if not callable(predicate):
        raise ContractError('Write a check as `check(predicate, "field", question="...")`.')
    if not isinstance(question, str) or not question.strip():
        raise ContractError("A check needs a `question`: the words to ask when it fails.")
    names = (*names, *([fields] if isinstance(fields, str) else fields))
    rule = Check(names, name, predicate, question)
    try:
        # Some built-in callables have no signature.
        with suppress(ValueError):
            inspect.signature(predicate).bind(*names)
    except TypeError:
        raise ContractError(
            f"The predicate of a check must take one value for each of {_quoted(names)}."
        ) from None
    return rule


_MAKERS: dict[str, tuple[Callable[..., Rule], set[str]]] = {
    "requires": (requires, {"when"}),
    "mutually_exclusive": (mutually_exclusive, set()),
    "at_least_one": (at_least_one, set()),
    "ordered": (ordered, set()),
    "sum_lte": (sum_lte, {"limit"}),
}


def rule_from_data(data: Any) -> Rule:
    """Read a rule as files have it, such as `{"sum_lte": ["weight", "volume"], "limit": 6000}`."""
    if isinstance(data, Mapping) and Check.keyword in data:
        raise ContractError(
            "A `check` is Python, so a file cannot hold it. Add it with `overlaid`."
        )
    keywords = [key for key in data if key in _MAKERS] if isinstance(data, Mapping) else []
    if len(keywords) != 1 or not isinstance(data[keywords[0]], list | tuple):
        raise ContractError(
            f"A rule has one of {', '.join(_MAKERS)}, with a list of fields, "
            "such as `requires: [express, customs_code]`."
        )
    settings = dict(data)
    make, known = _MAKERS[keyword := keywords[0]]
    if not (fields := settings.pop(keyword)):
        raise ContractError(f"`{keyword}` names no fields. List them.")
    if unknown := settings.keys() - known - {"name"}:
        allowed = " and ".join(sorted({*known, "name"}))
        raise ContractError(f"`{keyword}` has no setting `{min(unknown)}`. It takes {allowed}.")
    if keyword == "sum_lte" and "limit" not in settings:
        raise ContractError("`sum_lte` needs a `limit`.")
    return make(*fields, **settings)


def rules_from_data(data: Any) -> list[Rule]:
    if not isinstance(data, list | tuple):
        raise ContractError("`rules` must be a list, with one entry for each rule.")
    return [each if isinstance(each, Rule) else rule_from_data(each) for each in data]
