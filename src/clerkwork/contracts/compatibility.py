"""What changed between two contracts, and whether callers of the old one still work."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from typing import Any, Literal, TypeAlias

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import (
    AtLeastOne,
    MutuallyExclusive,
    Requires,
    Rule,
    SumAtMost,
)
from clerkwork.contracts.schema.document import Node, as_node
from clerkwork.contracts.schema.shapes import (
    LOWER_BOUNDS,
    STATED_KEYWORD,
    UPPER_BOUNDS,
    Shape,
    same,
)
from clerkwork.paths import ABSENT

Bump: TypeAlias = Literal["none", "patch", "minor", "major"]

BUMPS: tuple[Bump, ...] = ("none", "patch", "minor", "major")
# Constraints that are compared as a whole: one that changes may reject anything.
_OPAQUE = (
    *("pattern", "format", "uniqueItems", "contains", "minContains", "maxContains", "not"),
    *("propertyNames", "patternProperties", "unevaluatedItems", "dependentRequired"),
    *("dependentSchemas", "dependencies"),
)
_WORDING = ("title", "description", "examples", "deprecated")
_ANY_OTHER_KEY = "\0"


@dataclass(frozen=True)
class Change:
    """`bump` is the least change of version that it calls for."""

    bump: Bump
    where: str
    text: str

    @property
    def is_breaking(self) -> bool:
        return self.bump == "major"


@dataclass(frozen=True)
class Verdict:
    """The changes to one function, and the version that they call for."""

    name: str
    changes: list[Change]
    old_version: str | None = None
    new_version: str | None = None

    @property
    def bump(self) -> Bump:
        return bump_for(self.changes)

    @property
    def least_version(self) -> str | None:
        """Known only where the old version is of the form 1.2.3."""
        if (numbers := _numbers(self.old_version)) is None or self.bump == "none":
            return self.old_version if numbers else None
        place = 3 - BUMPS.index(self.bump)
        return ".".join(map(str, [*numbers[:place], numbers[place] + 1, 0, 0][:3]))

    @property
    def is_bumped(self) -> bool:
        least, declared = _numbers(self.least_version), _numbers(self.new_version)
        return least is not None and declared is not None and declared >= least


def verdicts(old: Mapping[str, Contract], new: Mapping[str, Contract]) -> list[Verdict]:
    """One for each function that changed. Two lone contracts are compared whatever their names."""
    if len(old) == len(new) == 1:
        old = dict(zip(new, old.values(), strict=True))
    found = []
    for name in {**old, **new}:
        if name not in new:
            found.append(Verdict(name, [Change("major", "function", "was removed")]))
        elif name not in old:
            found.append(Verdict(name, [Change("minor", "function", "was added")]))
        elif changed := changes(old[name], new[name]):
            found.append(Verdict(name, changed, old[name].version, new[name].version))
    return found


def changes(old: Contract, new: Contract) -> list[Change]:
    found = []
    if old.name != new.name:
        found.append(Change("major", "name", f"changed from {old.name} to {new.name}"))
    if old.description != new.description:
        found.append(Change("patch", "description", "changed"))
    found += _under("inputs", _Comparison(is_input=True).of(old.shape, new.shape))
    shapes = [Shape.of(contract.outputs or {}) for contract in (old, new)]
    found += _under("outputs", _Comparison(is_input=False).of(*shapes))
    found += _rule_changes(old, new)
    # A constraint that was replaced both narrows and widens. Its worse side counts.
    breaking = {(change.where, change.text) for change in found if change.is_breaking}
    return [c for c in found if c.is_breaking or (c.where, c.text) not in breaking]


def bump_for(found: list[Change]) -> Bump:
    return max((change.bump for change in found), key=BUMPS.index, default="none")


def _numbers(version: str | None) -> list[int] | None:
    match = re.fullmatch(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?", version or "")
    return [int(number or 0) for number in match.groups()] if match else None


def _under(name: str, found: list[Change]) -> list[Change]:
    return [replace(c, where=f"{name}.{c.where}" if c.where else name) for c in found]


class _Comparison:
    """Inputs break callers by accepting less, and outputs by allowing more."""

    def __init__(self, *, is_input: bool) -> None:
        self._is_input = is_input
        self._known: dict[tuple[Shape, Shape], list[Change]] = {}

    def _narrowed(self, text: str, where: str = "") -> Change:
        return Change("major" if self._is_input else "minor", where, text)

    def _widened(self, text: str, where: str = "") -> Change:
        return Change("minor" if self._is_input else "major", where, text)

    def of(self, old: Shape, new: Shape) -> list[Change]:
        if (old, new) not in self._known:
            # A recursive schema meets itself here, and has nothing more to add.
            self._known[old, new] = []
            self._known[old, new] = list(dict.fromkeys(self._compare(old, new)))
        return self._known[old, new]

    def _compare(self, old: Shape, new: Shape) -> Iterator[Change]:
        yield from self._marks(old, new)
        if lost := _type_names(old.types - new.types, new.types):
            yield self._narrowed(f"can no longer be {lost}")
        if gained := _type_names(new.types - old.types, old.types):
            yield self._widened(f"can now be {gained}")
        shared = old.types & new.types - {"null"}
        if old.choices is not None or new.choices is not None:
            yield from self._choices(old, new)
        elif shared and (old.alternatives or new.alternatives):
            yield from self._alternatives(old, new, shared)
        elif shared and (old.roots or new.roots):
            yield from self._bounds(old, new)
            yield from self._opaque(old, new)
            if "object" in shared:
                yield from self._fields(old, new)
            if "array" in shared:
                yield from self._items(old, new)

    def _marks(self, old: Shape, new: Shape) -> Iterator[Change]:
        if any(old.get(keyword) != new.get(keyword) for keyword in _WORDING):
            yield Change("patch", "", "its wording changed")
        if not same(before := old.get("default"), after := new.get("default")):
            bump: Bump = "major" if self._is_input and before is not None else "minor"
            how = (
                "" if old.is_secret or new.is_secret else f" from {_json(before)} to {_json(after)}"
            )
            yield Change(bump, "", f"its default changed{how}")
        if old.is_secret != new.is_secret:
            # Models lose sight of a new secret, and see what no longer is one.
            yield Change("major", "", f"is {'now' if new.is_secret else 'no longer'} a secret")
        for keyword, name in ((STATED_KEYWORD, "stated"), ("readOnly", "read-only")):
            if bool(old.get(keyword)) != bool(new.get(keyword)):
                is_lost = self._is_input and keyword == "readOnly" and new.get(keyword)
                text = f"is {'now' if new.get(keyword) else 'no longer'} {name}"
                yield Change("major" if is_lost else "minor", "", text)
            elif old.get(keyword) and old.get(keyword) != new.get(keyword):
                yield Change("minor", "", "the source that must state it changed")

    def _choices(self, old: Shape, new: Shape) -> Iterator[Change]:
        if old.choices is None:
            yield self._narrowed("is now limited to a list of values")
        elif lost := [c for c in old.choices if c is not None and not new.accepts(c)]:
            yield self._narrowed(f"can no longer be {', '.join(map(_json, lost))}")
        if new.choices is None:
            yield self._widened("is no longer limited to a list of values")
        elif gained := [c for c in new.choices if c is not None and not old.accepts(c)]:
            yield self._widened(f"can now be {', '.join(map(_json, gained))}")

    def _alternatives(self, old: Shape, new: Shape, shared: frozenset[str]) -> Iterator[Change]:
        olds, news = ([o for o in s.alternatives or [s] if o.types & shared] for s in (old, new))
        found = list(self._paired(olds, news))
        yield from found
        # `oneOf` refuses a value that fits twice, so there even a wider alternative can break.
        is_altered = not old.get("oneOf") or any(change.bump != "patch" for change in found)
        overlaps = not all(_are_apart(*pair) for pair in combinations(new.alternatives, 2))
        if (
            self._is_input
            and new.get("oneOf")
            and overlaps
            and (is_altered or new.types != old.types)
        ):
            yield Change("major", "", "a value may now fit several alternatives of its `oneOf`")

    def _paired(self, olds: list[Shape], news: list[Shape]) -> Iterator[Change]:
        """Each alternative that has to survive is compared with its closest counterpart."""
        lost, gained = ("removed", "added") if self._is_input else ("added", "removed")
        matched: set[Shape] = set()
        for kept in olds if self._is_input else news:
            pairs = [(kept, o) for o in news] if self._is_input else [(o, kept) for o in olds]
            if pairs := [pair for pair in pairs if not _are_apart(*pair)]:
                pair = min(pairs, key=self._distance)
                matched |= set(pair)
                yield from (c for c in self.of(*pair) if c.where or not c.text.endswith(" be null"))
            else:
                yield Change("major", "", f"an alternative was {lost}")
        if not matched.issuperset(news if self._is_input else olds):
            yield Change("minor", "", f"an alternative was {gained}")

    def _distance(self, pair: tuple[Shape, Shape]) -> tuple[int, int]:
        return sum(change.is_breaking for change in self.of(*pair)), len(self.of(*pair))

    def _bounds(self, old: Shape, new: Shape) -> Iterator[Change]:
        for keyword in (*LOWER_BOUNDS, *UPPER_BOUNDS, "multipleOf"):
            nothing = 0 if keyword in LOWER_BOUNDS[2:] else None
            before, after = old.get(keyword, nothing), new.get(keyword, nothing)
            if before == after:
                continue
            text = f"{keyword} changed from {_json(before)} to {_json(after)}"
            if before is None or after is None:
                is_tighter = before is None and not _is_implied(keyword, after, old)
            elif keyword == "multipleOf":
                is_tighter = bool(_remainder(before, after))
                if is_tighter and _remainder(after, before):
                    yield self._widened(text)
            else:
                is_tighter = (after > before) == (keyword in LOWER_BOUNDS)
            if after is not None or not _is_implied(keyword, before, new):
                yield self._narrowed(text) if is_tighter else self._widened(text)

    def _opaque(self, old: Shape, new: Shape) -> Iterator[Change]:
        for keyword in (*_OPAQUE, "if"):
            before, after = _constraints(old, keyword), _constraints(new, keyword)
            how = "changed" if before and after else "was removed" if before else "was added"
            if after - before:
                yield self._narrowed(f"`{keyword}` {how}")
            if before - after:
                yield self._widened(f"`{keyword}` {how}")

    def _fields(self, old: Shape, new: Shape) -> Iterator[Change]:
        for name in {**old.names, **new.names}:
            was_required, is_required = name in old.required, name in new.required
            if name not in new.names:
                yield Change("major", name, "was removed")
            elif name not in old.names:
                bump: Bump = "major" if self._is_input and is_required else "minor"
                yield Change(
                    bump, name, f"was added, as {'required' if is_required else 'optional'}"
                )
            else:
                if is_required and not was_required:
                    yield self._narrowed("is now required", name)
                elif was_required and not is_required:
                    yield self._widened("is now optional", name)
                yield from _under(name, self.of(old.child(name), new.child(name)))
        before, after = old.child(_ANY_OTHER_KEY), new.child(_ANY_OTHER_KEY)
        if after.is_forbidden and not before.is_forbidden:
            yield self._narrowed("no longer takes other fields")
        elif before.is_forbidden and not after.is_forbidden:
            yield Change("minor", "", "now takes other fields")
        else:
            yield from _under("*", self.of(before, after))

    def _items(self, old: Shape, new: Shape) -> Iterator[Change]:
        tuples = [s.get("prefixItems") or s.get("items") for s in (old, new) if s.is_tuple]
        count = max(map(len, tuples), default=0)
        for index in range(count + 1):
            found = self.of(old.child(index), new.child(index))
            yield from _under("*" if index == count else str(index), found)


def _json(value: Any) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _type_names(types: frozenset[str], others: frozenset[str]) -> str:
    names = types - {"integer"} if "number" in types else types
    fraction = "a fraction" if "integer" in others else "number"
    return " or ".join(sorted(fraction if name == "number" else name for name in names))


def _remainder(number: float, divisor: float) -> Any:
    return Fraction(str(number)) % Fraction(str(divisor))


def _is_implied(keyword: str, bound: float, other: Shape) -> bool:
    """Whether `other` keeps to a bound through that bound's exclusive or inclusive twin."""
    twins = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
    twins |= {exclusive: inclusive for inclusive, exclusive in twins.items()}
    if keyword not in twins or (twin := other.get(twins[keyword])) is None:
        return False
    if twin == bound:
        return not keyword.startswith("exclusive")
    return bool((twin > bound) == (keyword in LOWER_BOUNDS))


def _are_apart(one: Shape, other: Shape) -> bool:
    """Whether it is plain that no value fits both."""
    if not one.types & other.types:
        return True
    for listing, taking in ((one, other), (other, one)):
        if (listed := listing.listed) is not None:
            return not any(taking.branch.accepts(value) for value in listed)
    if any(
        b.child(name).is_forbidden for a, b in ((one, other), (other, one)) for name in a.required
    ):
        return True
    tags = (name for name in one.required if name in other.required and one.child(name).listed)
    return any(_are_apart(one.child(name), other.child(name)) for name in tags)


def _constraints(shape: Shape, keyword: str) -> set[str]:
    """Each use of a keyword, with all that it refers to, as text that can be compared."""
    found = set()
    for part in shape.parts:
        if part.get(keyword, False) is not False or (keyword in part and keyword != "uniqueItems"):
            keys = ("if", "then", "else") if keyword == "if" else (keyword,)
            said: Node = {key: part.get(key) for key in keys}
            targets = map(shape.document.target, shape.document.reachable(as_node(said)))
            found.add(json.dumps([said, *filter(None, targets)], sort_keys=True))
    return found


def _rule_changes(old: Contract, new: Contract) -> Iterator[Change]:
    before = {str(rule): rule for rule in old.rules}
    after = {str(rule): rule for rule in new.rules}
    for text, rule in after.items():
        if text not in before:
            is_safe = any(_implies(each, rule) for each in old.rules) or _spares(rule, old.fields)
            yield Change("minor" if is_safe else "major", "rules", f"added: {text}")
        elif rule.name != before[text].name:
            yield Change("patch", "rules", f"renamed: {text}")
    yield from (
        Change("minor", "rules", f"removed: {text}") for text in before if text not in after
    )


def _implies(old: Rule, new: Rule) -> bool:
    if isinstance(old, SumAtMost) and isinstance(new, SumAtMost):
        return set(old.paths) == set(new.paths) and old.limit <= new.limit
    if isinstance(old, Requires) and isinstance(new, Requires):
        is_narrower = same(old.when, new.when) or (old.when is ABSENT and new.when is not False)
        return is_narrower and old.paths[0] == new.paths[0] and set(new.paths) <= set(old.paths)
    if isinstance(old, MutuallyExclusive) and isinstance(new, MutuallyExclusive):
        return set(new.paths) <= set(old.paths)
    is_same_kind = isinstance(old, AtLeastOne) and isinstance(new, AtLeastOne)
    return is_same_kind and set(old.paths) <= set(new.paths)


def _spares(rule: Rule, old_fields: Mapping[str, Any]) -> bool:
    """Whether only a call that gives one of the new fields can break the rule."""
    known = [path[0] in old_fields for path in rule.paths]
    if isinstance(rule, Requires):
        return not known[0]
    return isinstance(rule, MutuallyExclusive) and sum(known) < 2
