"""The question that a good clerk asks when values are each fine, and break a rule together."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, Literal

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.declarations import can_be_given
from clerkwork.contracts.rules import (
    AtLeastOne,
    Check,
    MutuallyExclusive,
    Ordered,
    Requires,
    Rule,
    SumAtMost,
    as_json_number,
    exact,
    total,
)
from clerkwork.contracts.schema.shapes import type_of
from clerkwork.contracts.violations import Violation
from clerkwork.forms.locale import Locale
from clerkwork.forms.planning import repairs
from clerkwork.forms.planning.alternatives import settled
from clerkwork.forms.planning.planned import (
    Change,
    Exit,
    OptionQuestion,
    Place,
    PlannedQuestion,
    ValueQuestion,
    can_be_typed,
)
from clerkwork.forms.planning.state import KEPT, FormState
from clerkwork.forms.wording.messages import is_english, language_of, listed, say
from clerkwork.forms.wording.names import bare_label, label, name_of
from clerkwork.forms.wording.notation import mentioned, number
from clerkwork.forms.wording.phrasing import sentences
from clerkwork.paths import ABSENT, Path, dotted, value_at, with_value

# The kinds of violation whose message is the function's own. Any other is in pydantic's English.
_OWN_WORDS = ("value_error", "assertion_error")


class Relations:
    def __init__(self, contract: Contract, state: FormState, locale: Locale) -> None:
        self._contract = contract
        self._root = contract.shape
        self._state = state
        self._locale = locale

    def prompt(self, rule: Rule) -> PlannedQuestion:
        """For any rule but `requires`, whose fields a survey asks for."""
        askers: dict[type, Callable[[Any], PlannedQuestion]] = {
            MutuallyExclusive: self._which_to_keep,
            AtLeastOne: self._which_to_give,
            SumAtMost: self._lower,
            Ordered: self._reorder,
            Check: self._check,
        }
        return askers[type(rule)](rule)

    def place(self, path: Path) -> Place:
        shape = self._root
        for depth, key in enumerate(path):
            shape = settled(shape, self._state.at(path[:depth]))
            shape = (
                shape.child(key) if isinstance(key, int) or key in shape.names else shape.at((key,))
            )
        can_go = bool(path) and self._state.at(path) is not ABSENT and self._is_optional(path)
        way_out = Exit(partial(FormState.without, path=path), self._say("how.leave_out"))
        return Place(self._root, path, shape, self._locale, way_out if can_go else None)

    def _is_optional(self, path: Path) -> bool:
        return self._root.accepts(self._state.without(path).values) and not any(
            path in rule.paths[1:] and rule.applies(value_at(self._state.values, rule.paths[0]))
            for rule in self._contract.rules
            if isinstance(rule, Requires)
        )

    def _label(self, path: Path) -> str:
        return label(self._root, path, self._locale)

    def _say(self, code: str, **values: Any) -> str:
        return say(code, self._locale, **values)

    def _names(self, paths: Iterable[Path], last: Literal["and", "or"] = "or") -> str:
        return listed((bare_label(self._root, p, self._locale) for p in paths), self._locale, last)

    def _mention(self, path: Path, value: Any) -> str:
        return mentioned(self._root.at(path), value, self._locale)

    def reason(self, rule: Requires) -> str:
        """Why the fields of a `requires` are needed, as a clause."""
        path = rule.paths[0]
        value = self._state.at(path)
        if value is True:
            return self._say("since.chosen", what=self._names([path]))
        if rule.when is ABSENT or self.place(path).is_secret:
            return self._say("since.given", what=self._label(path))
        return self._say("since.equals", what=self._label(path), value=self._mention(path, value))

    def refusal(self, violation: Violation) -> PlannedQuestion:
        """For a value that the function's own validators refuse."""
        place, value = self.place(violation.path), self._state.at(violation.path)
        reason = violation.message.partition("`: ")[2].replace("Input should", "it should")
        is_readable = violation.keyword in _OWN_WORDS or is_english(language_of(self._locale))
        why = place.say("fault.refused_because" if is_readable else "fault.refused", reason=reason)
        if place.path and can_be_typed(place.shape):
            opening = sentences(why, place.say("ask.again", count=1))
            return ValueQuestion(place, "correct", opening=opening)
        place = replace(place, shape=settled(place.shape, value))
        return repairs.which_to_change(place, value if type_of(value) == "object" else [], why)

    # Given or not

    def _which_to_keep(self, rule: MutuallyExclusive) -> PlannedQuestion:
        given = rule.given(self._state.values)
        outcomes = {path: self._dropping(p for p in given if p != path) for path in given}
        able = [path for path in given if self._stays_dropped(*outcomes[path])] or given
        parts = [self._say("fault.only_one", names=self._names(given, "and"))]
        if len(able) < len(given):
            parts.append(self._say("rule.depend", names=self._names(able)))
        for path in able:
            if also := [p for p in outcomes[path][1] if p not in given]:
                name, names = self._names([path]), self._names(also, "and")
                parts.append(self._say("rule.also_drops", name=name, names=names))
        asks = "repair.keep_which" if len(able) > 1 else "repair.keep_one"
        text = sentences(*parts, self._say(asks, name=self._names(able)))
        changes = {path: partial(self._drop, outcomes[path][1]) for path in able}
        return self._which_field(given[0], text, changes)

    def _which_field(self, at: Path, text: str, changes: Mapping[Path, Change]) -> PlannedQuestion:
        """A choice among fields, each known by its dotted path, its label or its own name."""
        keys = list(map(dotted, changes))
        names = repairs.distinct([name_of(self._root, path) for path in changes], keys)
        titles = [
            name if len(path) == 1 else self._names([path])
            for name, path in zip(names, changes, strict=True)
        ]
        aliases = dict(zip(names, keys, strict=True)) | ({} if keys[1:] else {"yes": keys[0]})
        place = Place(self._root, at, self._root, self._locale)
        options = list(zip(keys, changes.values(), strict=True))
        return OptionQuestion(
            place, "choose", text, options, repairs.distinct(titles, keys), aliases
        )

    def _dropping(self, paths: Iterable[Path]) -> tuple[FormState, list[Path]]:
        """Drop `paths`, and each field that would only have them asked for again."""
        dropped = list(paths)
        for path in dropped:
            for rule in self._contract.rules:
                is_needed = isinstance(rule, Requires) and path in rule.paths[1:]
                if is_needed and not rule.holds(self._drop([path], self._state).values):
                    dropped += [rule.paths[0]] if rule.paths[0] not in dropped else []
        return self._drop(dropped, self._state), dropped

    def _drop(self, paths: list[Path], state: FormState) -> FormState:
        for path in paths:
            shape, gone = self._root.at(path), state.without(path)
            # A default would bring the field back, where the function is concerned.
            if not self._root.accepts(gone.values) or shape.default not in (ABSENT, None, False):
                blanks = [blank for blank in (None, False) if shape.accepts(blank)]
                gone = state.setting(path, blanks[0]) if blanks else gone
            state = gone
        return state

    def _stays_dropped(self, state: FormState, dropped: list[Path]) -> bool:
        return self._root.accepts(state.values) and not any(
            isinstance(rule, AtLeastOne) and set(rule.paths) <= set(dropped)
            for rule in self._contract.rules
        )

    def _which_to_give(self, rule: AtLeastOne) -> PlannedQuestion:
        possible = [path for path in rule.paths if can_be_given(self._root.at(path))]
        free = [p for p in possible if not self._clashes(p)] or possible
        names = self._names(free)
        text = self._say(
            "rule.at_least_one" if free[1:] else "rule.needs_one", name=names, names=names
        )
        return self._which_field(free[0], text, {p: partial(self._giving, p) for p in free})

    def _clashes(self, path: Path) -> bool:
        values = with_value(self._state.values, path, True)
        return any(
            isinstance(r, MutuallyExclusive) and not r.holds(values) for r in self._contract.rules
        )

    def _giving(self, path: Path, state: FormState) -> FormState:
        is_flag = self._root.at(path).types - {"null"} == {"boolean"}
        return state.setting(path, True) if is_flag else state.reopening(path)

    # Amounts and order

    def _would_do(self, path: Path, value: Any) -> bool:
        """Whether a value at `path` would break no sum or order that holds now."""
        values = with_value(self._state.values, path, value)
        rules = [r for r in self._contract.rules if isinstance(r, SumAtMost | Ordered)]
        return all(rule.holds(values) or not rule.holds(self._state.values) for rule in rules)

    def _ceiling(self, path: Path, room: Decimal) -> Decimal | None:
        """The highest valid value that is at most `room`, if there is one."""
        shape = self.place(path).shape.numeric
        if shape.choices is not None:
            return max(
                (n for c in shape.choices if (n := exact(c)) is not None and n <= room),
                default=None,
            )
        if shape.step is not None:
            steps = (room / shape.step).to_integral_value(rounding="ROUND_FLOOR")
            room = steps * shape.step
        return room if shape.accepts(as_json_number(room)) or shape.accepts(float(room)) else None

    def _lower(self, rule: SumAtMost) -> PlannedQuestion:
        terms = rule.terms(self._state.values)
        excess = total([*terms.values(), -rule.limit])
        rooms = {p: self._ceiling(p, total([term, -excess])) for p, term in terms.items()}
        able = {path: room for path, room in rooms.items() if room is not None}
        # Going below zero is for fields that say they can, or for when nothing else would do.
        usual = {
            p: room for p, room in able.items() if room >= 0 or self._root.at(p).least is not None
        }
        calm = {p: room for p, room in usual.items() if self._would_do(p, as_json_number(room))}
        if able := calm or usual or ({} if rule.limit >= 0 else able):
            return self._lowering(rule, *able.popitem(), "")
        floors = {p: min(term, self._root.at(p).least or Decimal()) for p, term in terms.items()}
        high = [path for path, term in terms.items() if term > floors[path]] or list(terms)
        shares = {p: total([rule.limit, *(-floors[q] for q in terms if q != p)]) for p in high}
        path = ([p for p in high if terms[p] > shares[p]] or high)[-1]
        most = self._ceiling(path, shares[path]) if terms[path] > shares[path] else None
        return self._lowering(rule, path, most, self._say("rule.lower_others"))

    def _lowering(
        self, rule: SumAtMost, path: Path, most: Decimal | None, caveat: str
    ) -> PlannedQuestion:
        place, locale = self.place(path), self._locale
        terms = {
            "names": listed(map(self._label, rule.paths), locale, "and"),
            "count": len(rule.paths),
            "limit": number(rule.limit, locale),
        }
        asks = place.say("rule.lower")
        if any(self.place(each).is_secret for each in rule.paths):
            text = sentences(self._say("rule.secret_sum", **terms), asks)
            return ValueQuestion(place, "lower", opening=text)
        now = rule.terms(self._state.values)
        text = sentences(
            self._say("rule.sum", total=number(total(now.values()), locale), **terms),
            asks if most is None else place.say("rule.lower_to", most=number(most, locale)),
            caveat,
        )
        bound = now[path] if most is None else most
        limit = as_json_number(bound)
        keyword = "exclusiveMaximum" if most is None else "maximum"
        limits: dict[str, Any] = {keyword: float(limit) if type(limit) is str else limit}
        if choices := place.shape.choices:
            fitting = [
                c for c in choices if (n := exact(c)) is not None and n <= bound and n < now[path]
            ]
            limits = limits | {"enum": fitting} if fitting else {}
        return ValueQuestion(place, "lower", opening=text, limits=limits)

    def _reorder(self, rule: Ordered) -> PlannedQuestion:
        early, late = rule.disorder(self._state.values) or rule.paths[:2]
        known = dict(zip(rule.paths, rule.effective(self._state.values), strict=True))
        # Raising it above a sum's limit or a later field would only have it lowered again.
        raised = with_value(self._state.values, late, known[early])
        rules = [r for r in self._contract.rules if late in r.paths]
        caps: list[Rule] = [r for r in rules if isinstance(r, SumAtMost)]
        caps += [r.from_field(late) for r in rules if isinstance(r, Ordered)]
        higher = [v for v in self._near(late, known[early]) if not rule.is_after(known[early], v)]
        lower = [v for v in self._near(early, known[late]) if not rule.is_after(v, known[late])]
        can_rise, can_fall = bool(higher) and all(r.holds(raised) for r in caps), bool(lower)
        is_late = (can_rise or not can_fall) and not self._state.note(late, KEPT)
        path, other = (late, early) if is_late else (early, late)
        codes = ("rule.below", "rule.above") if rule.is_numeric else ("rule.before", "rule.after")
        is_plain = not self.place(other).is_secret
        beside = self._label(other)
        if is_plain:
            beside = self._say(
                "rule.with_value", other=beside, value=self._mention(other, known[other])
            )
        text = sentences(
            self._say(codes[not is_late], what=self._label(path), other=beside),
            self._say("ask.again", count=1),
        )
        bound = exact(known[other]) if rule.is_numeric and is_plain else None
        limits: dict[str, Any] = {}
        if bound is not None:
            limits["minimum" if is_late else "maximum"] = float(bound)
        if is_plain and (fitting := higher if is_late else lower):
            limits["enum" if self.place(path).shape.choices else "examples"] = fitting
        return ValueQuestion(self._turning(path, other), "correct", opening=text, limits=limits)

    def _near(self, path: Path, value: Any) -> list[Any]:
        """The choices at `path`, or else its valid values that are closest to `value`."""
        shape = self.place(path).shape
        if shape.choices is not None:
            return [choice for choice in shape.choices if choice is not None]
        if shape.accepts(value):
            return [value]
        if (amount := exact(value)) is None or (step := shape.numeric.step) is None:
            return []
        around = (as_json_number(to(amount / step) * step) for to in (math.floor, math.ceil))
        return list(filter(shape.accepts, around))

    def _turning(self, path: Path, other: Path) -> Place:
        """A place where skipping keeps the value, and turns to another field of the rule."""

        def turn(state: FormState) -> FormState:
            return state.noting(path, KEPT).noting(other, KEPT, False)

        offer = self._say("how.change_other", other=self._label(other))
        return replace(self.place(path), exit=Exit(turn, offer))

    def _check(self, rule: Check) -> PlannedQuestion:
        paths = rule.paths[::-1]
        path = next((p for p in paths if not self._state.note(p, KEPT)), paths[0])
        other = paths[(paths.index(path) + 1) % len(paths)]
        place = self.place(path) if other == path else self._turning(path, other)
        value = self._state.at(path)
        if can_be_typed(place.shape):
            which = place.say("ask.give") if other != path or "?" not in rule.question else ""
            kind: Any = "follow-up" if value is ABSENT else "correct"
            return ValueQuestion(place, kind, opening=sentences(rule.question, which))
        place = replace(place, shape=settled(place.shape, value))
        return repairs.which_to_change(
            place, value if isinstance(value, dict) else [], rule.question
        )
