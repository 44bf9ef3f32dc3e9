"""Walk the values beside the schema: fill in what needs no asking, and prompt for the rest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.declarations import is_satisfiable
from clerkwork.contracts.schema.shapes import Shape, same, type_of
from clerkwork.contracts.values import MAX_DEPTH, jsonable
from clerkwork.errors import ContractError
from clerkwork.forms.locale import Locale
from clerkwork.forms.planning import repairs
from clerkwork.forms.planning.alternatives import (
    fits_several,
    is_leaf,
    is_nullable,
    labelled,
    meant_by,
)
from clerkwork.forms.planning.planned import (
    CountQuestion,
    Exit,
    Place,
    PlannedQuestion,
    ValueQuestion,
    can_be_typed,
)
from clerkwork.forms.planning.secret_maps import SecretMapQuestion, is_secret_map
from clerkwork.forms.planning.state import CONTAINED, COUNT, PICKED, WANTED, FormState
from clerkwork.forms.question import Kind
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.names import label
from clerkwork.paths import ABSENT, Path, dotted, leaves

# The rest wait until these are answered.
MOST_PROMPTS = 200


class FieldWalk:
    """`demands` holds each path that a rule needs a value at, with the reason."""

    def __init__(
        self,
        contract: Contract,
        state: FormState,
        locale: Locale,
        demands: Mapping[Path, str] | None = None,
    ) -> None:
        self._contract = contract
        self._root = contract.shape
        self._locale = locale
        self._demands = demands or {}
        self.state = state
        self.prompts: list[PlannedQuestion] = []
        wanted = [path for path, note in state.notes.items() if WANTED in note or PICKED in note]
        self._wanted = _with_ancestors([*wanted, *self._demands])
        self._demanded = _with_ancestors(list(self._demands))
        self._open = _with_ancestors([*state.notes, *self._demands])
        values = self._visit(Place(self._root, (), self._root, locale), state.values)
        self.state = replace(self.state, values=values)

    def _visit(self, place: Place, value: Any) -> Any:
        """The value at a place, with what could be filled in. `ABSENT` while it must be asked for."""
        path, shape = place.path, place.shape
        if value is None and path in self._wanted:
            return None if (filled := self._visit(place, ABSENT)) is ABSENT else filled
        if value is not ABSENT and path not in self._open and shape.accepts(value):
            return value
        if len(self.prompts) >= MOST_PROMPTS:
            return value
        if not is_satisfiable(shape) or len(path) > MAX_DEPTH:
            return self._impossible(place, value)
        if is_secret_map(place, value):
            if value is ABSENT or not shape.accepts(value):
                self.prompts.append(SecretMapQuestion(place, self._kind(place, value)))
            return value
        if path and is_leaf(shape):
            return self._leaf(place, value)
        if (
            value is ABSENT
            and path not in self._wanted
            and shape.present.required
            and is_nullable(shape)
        ):
            self.prompts.append(repairs.whether_given(place))
            return value
        if shape.alternatives:
            return self._alternative(place, value)
        kind = type_of(value) if value is not ABSENT and type_of(value) in shape.types else None
        plain = shape.types - {"null", "array", "object"}
        if path and plain and kind not in ("array", "object"):
            return self._leaf(place, value)
        if not path or kind == "object" or (kind != "array" and "object" in shape.types):
            return self._object(place, value)
        return self._list(place, value)

    def _impossible(self, place: Place, value: Any) -> Any:
        if place.exit is None:
            where = dotted(_culprit(place.shape, place.path)) or "its input"
            raise ContractError(
                f"No value can satisfy `{where}` of `{self._contract.name}`, so it cannot be "
                "asked for. Correct its schema."
            )
        if value is not ABSENT:
            self.prompts.append(repairs.leave_out(place, place.say("fault.impossible")))
        return value

    def _kind(self, place: Place, value: Any) -> Kind:
        return "correct" if value is not ABSENT else "follow-up" if place.reason else "missing"

    def _leaf(self, place: Place, value: Any) -> Any:
        choices = place.shape.choices
        if value is ABSENT and choices is not None and len(choices) == 1:
            return jsonable(choices[0])
        if value is ABSENT and place.shape.types == {"null"}:
            return None
        if value is ABSENT or not place.shape.accepts(value):
            self.prompts.append(ValueQuestion(place, self._kind(place, value), value))
        return value

    def _alternative(self, place: Place, value: Any) -> Any:
        picked = self.state.note(place.path, PICKED, ())
        chosen = (o for name, o in labelled(place.shape) if any(same(name, p) for p in picked))
        if fits_several(place.shape, value):
            self.state = self.state.noting(place.path, PICKED, [])
            return self._object(place, value, is_decided=True)
        if option := next(chosen, None) or meant_by(place.shape, value):
            if value is None and place.shape.accepts(None):
                return None
            return self._visit(replace(place, shape=option), value)
        if value is ABSENT and not labelled(place.shape):
            return None
        if value is ABSENT or not place.shape.accepts(value):
            self.prompts.append(repairs.which_alternative(place, value))
        return value

    # Objects

    def _object(self, place: Place, value: Any, *, is_decided: bool = False) -> Any:
        asked = len(self.prompts)
        if value is not ABSENT and not isinstance(value, dict):
            if place.shape.accepts(value):
                return value
            # What was given is dropped only where questions follow, so never in silence.
            filled = self._object(place, ABSENT)
            if len(self.prompts) > asked or value is None:
                return filled
            self.prompts.append(repairs.not_an_object(place))
            return value
        fields = {} if value is ABSENT else value
        shape = place.shape.under_conditions(fields)
        if not is_satisfiable(shape):
            shape = place.shape
        elif shape.alternatives and not is_decided:
            return self._alternative(replace(place, shape=shape), fields)
        filled = self._fields(replace(place, shape=shape), fields)
        if len(self.prompts) > asked or len(self.prompts) >= MOST_PROMPTS or shape.accepts(filled):
            return filled
        if filled is not fields:
            return self._object(place, filled)
        self.prompts.append(repairs.conflict(replace(place, shape=shape), filled))
        return filled

    def _fields(self, place: Place, fields: dict[str, Any]) -> dict[str, Any]:
        shape, filled = place.shape, fields
        names = shape.inner("propertyNames")
        strays = {k for k in fields if shape.child(k).is_forbidden or not names.accepts(k)}
        for key in [key for key in fields if key in strays][:MOST_PROMPTS]:
            stray = self._place(place, key, False, fields)
            self.prompts.append(repairs.stray_field(stray, shape, fields))
        dependencies = shape.dependencies(fields)
        wanted = [p[-1] for p in self._wanted if p[:-1] == place.path and p and type(p[-1]) is str]
        for key in dict.fromkeys([*shape.names, *dependencies, *fields, *wanted]):
            is_needed = key in shape.required or key in dependencies
            if key in strays or not (is_needed or key in fields or key in wanted):
                continue
            old = fields.get(key, ABSENT)
            if (
                old is not ABSENT
                and (*place.path, key) not in self._open
                and shape.child(key).accepts(old)
            ):
                continue
            inner = self._place(place, key, is_needed, fields)
            if key in dependencies and key not in shape.required:
                given = label(self._root, (*place.path, dependencies[key]), self._locale)
                inner = replace(inner, reason=say("since.given", self._locale, what=given))
            if old is not ABSENT and inner.shape.get("readOnly") is True:
                self.prompts.append(repairs.leave_out(inner, inner.say("fault.read_only")))
            elif (new := self._visit(inner, old)) is not old:
                filled = {**filled, key: new}
        return filled

    def _place(self, outer: Place, key: Any, is_needed: bool, siblings: Any) -> Place:
        path, shape = (*outer.path, key), outer.shape.child(key)
        is_demanded = path in self._demanded
        way_out = None
        if not is_needed and not is_demanded:
            way_out = Exit(
                partial(FormState.without, path=path), say("how.leave_out", self._locale)
            )
        elif not is_demanded and is_nullable(shape):
            emptying = partial(FormState.setting, path=path, value=None)
            way_out = Exit(emptying, say("how.leave_empty", self._locale))
        elif outer.exit and not is_demanded and next(leaves(siblings), None) is None:
            # Nothing has gone into the whole yet, so skipping its first part skips it all.
            way_out = replace(outer.exit, offer=outer.say("how.leave_out_whole"))
        reason = next(
            (why for p, why in self._demands.items() if p[: len(path)] == path), outer.reason
        )
        return Place(
            self._root, path, shape, self._locale, way_out, reason, takes_null=not is_demanded
        )

    # Lists

    def _list(self, place: Place, value: Any) -> Any:
        shape, least = place.shape, place.shape.get("minItems", 0)
        is_plain, kind = can_be_typed(shape), self._kind(place, value)
        if value is not ABSENT and not isinstance(value, list) and shape.accepts(value):
            return value
        if value is ABSENT and (shape.get("maxItems") == 0 or not is_satisfiable(shape.child(0))):
            return []
        if is_plain and not (
            isinstance(value, list) and least <= len(value) <= shape.get("maxItems", len(value))
        ):
            self.prompts.append(ValueQuestion(place, kind, value))
            return value
        if not isinstance(value, list) and not (value is ABSENT and shape.is_tuple and least):
            self.prompts.append(CountQuestion(place, kind))
            return value
        items = [] if value is ABSENT else value
        if len(items) > shape.get("maxItems", len(items)):
            self.prompts.append(repairs.too_many_items(place, items))
            return items
        asked = len(self.prompts)
        items = self._items(place, items, max(least, self.state.note(place.path, COUNT, 0)))
        if len(self.prompts) > asked or len(self.prompts) >= MOST_PROMPTS or shape.accepts(items):
            return items
        if is_plain:
            self.prompts.append(ValueQuestion(place, "correct", items))
            return items
        return self._list_as_a_whole(place, items)

    def _items(self, place: Place, items: list[Any], count: int) -> list[Any]:
        shape, filled = place.shape, items
        is_needed = len(items) <= shape.get("minItems", 0) or shape.is_tuple
        for index in range(max(count, len(items))):
            old, path = items[index] if index < len(items) else ABSENT, (*place.path, index)
            if old is not ABSENT and path not in self._open and shape.child(index).accepts(old):
                continue
            is_surplus = not is_satisfiable(shape.child(index))
            inner = self._place(place, index, is_needed and not is_surplus, items)
            if self.state.note(path, CONTAINED):
                inner = replace(inner, shape=inner.shape.joined(*shape.all_of("contains")))
            if (new := self._visit(inner, old)) is ABSENT or len(self.prompts) >= MOST_PROMPTS:
                break
            if new is not old:
                filled = list(items) if filled is items else filled
                filled[index : index + 1] = [new]
        return filled

    def _list_as_a_whole(self, place: Place, items: list[Any]) -> list[Any]:
        shape, last = place.shape, (*place.path, len(items))
        if shape.get("uniqueItems") and (twin := _first_repeat(items)) is not None:
            inner = self._place(place, twin, False, items)
            why = inner.say("fault.repeat")
            self.prompts.append(
                repairs.leave_out(inner, why)
                if len(items) > shape.get("minItems", 0)
                else repairs.which_to_change(replace(inner, exit=None), items[twin], why)
            )
            return items
        held = sum(map(shape.inner("contains").accepts, items))
        is_short = shape.all_of("contains") and held < shape.get("minContains", 1)
        if is_short and len(items) < shape.get("maxItems", MAX_DEPTH + len(items)):
            self.state = self.state.noting(last, CONTAINED)
            return self._items(place, items, len(items) + 1)
        self.prompts.append(repairs.conflict(place, items))
        return items


def _culprit(shape: Shape, path: Path) -> Path:
    """The innermost required field that nothing satisfies. A type that holds itself has none."""
    seen = {shape}
    while name := next((n for n in shape.required if not is_satisfiable(shape.child(n))), None):
        if (shape := shape.child(name)) in seen:
            break
        seen.add(shape)
        path = (*path, name)
    return path


def _with_ancestors(paths: list[Path]) -> dict[Path, None]:
    return {path[:depth]: None for path in paths for depth in range(len(path) + 1)}


def _first_repeat(items: list[Any]) -> int | None:
    seen: dict[str, int] = {}
    for index, item in enumerate(items):
        if seen.setdefault(repr(sorted(leaves(item), key=repr)), index) != index:
            return index
    return None
