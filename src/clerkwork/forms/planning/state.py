"""All that a form knows, and the trail by which an answer is taken back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from clerkwork.paths import ABSENT, Path, value_at, with_value, without_value

# Kinds of note. Each records something that the person said, which the values do not show yet.
PICKED = "picked"  # the alternatives that were chosen
COUNT = "count"  # how long a list is to be
WANTED = "wanted"  # to be asked for, though it is optional
CONTAINED = "contained"  # the item that is to satisfy its list's `contains`
KEPT = "kept"  # to stay as it is, where a rule can be met through another field


@dataclass(frozen=True, slots=True)
class FormState:
    values: dict[str, Any]
    unconfirmed: tuple[Path, ...] = ()
    notes: Mapping[Path, Mapping[str, Any]] = field(default_factory=dict)

    def at(self, path: Path) -> Any:
        return value_at(self.values, path, ABSENT)

    def note(self, path: Path, kind: str, default: Any = None) -> Any:
        return self.notes[path].get(kind, default) if path in self.notes else default

    def noting(self, path: Path, kind: str, value: Any = True) -> "FormState":
        return replace(self, notes={**self.notes, path: {**self.notes.get(path, {}), kind: value}})

    def setting(self, path: Path, value: Any) -> "FormState":
        """A value from the person, which settles all that was open at and below its path."""
        return replace(self._settled(path), values=with_value(self.values, path, value))

    def vouching(self, path: Path) -> "FormState":
        return replace(self, unconfirmed=tuple(p for p in self.unconfirmed if p != path))

    def without(self, path: Path) -> "FormState":
        state = replace(self._settled(path), values=without_value(self.values, path))
        if not isinstance(index := path[-1], int):
            return state

        def moved(old: Path) -> Path:
            depth = len(path) - 1
            place = old[depth] if is_within(old, path[:-1]) and old[depth:] else None
            is_later = isinstance(place, int) and place > index
            return (*old[:depth], int(old[depth]) - 1, *old[depth + 1 :]) if is_later else old

        notes = {moved(p): note for p, note in state.notes.items()}
        state = FormState(state.values, tuple(map(moved, state.unconfirmed)), notes)
        count = state.note(path[:-1], COUNT)
        return state.noting(path[:-1], COUNT, count - 1) if count else state

    def reopening(self, path: Path) -> "FormState":
        """Have a value asked for afresh. An item keeps its place in its list."""
        cleared = self.setting(path, None) if isinstance(path[-1], int) else self.without(path)
        return cleared.noting(path, WANTED)

    def renaming(self, old: Path, new: Path) -> "FormState":
        moved = [(*new, *p[len(old) :]) for p in self.unconfirmed if is_within(p, old)]
        state = self.without(old).setting(new, self.at(old))
        return replace(state, unconfirmed=(*state.unconfirmed, *moved))

    def _settled(self, path: Path) -> "FormState":
        unconfirmed = tuple(p for p in self.unconfirmed if not is_within(p, path))
        notes = {p: note for p, note in self.notes.items() if not is_within(p, path)}
        return FormState(self.values, unconfirmed, notes)

    def extras(self) -> dict[str, Any]:
        """All but the values, as JSON."""
        return {
            "confirm": [list(path) for path in self.unconfirmed],
            "notes": [[list(path), dict(note)] for path, note in self.notes.items()],
        }

    @classmethod
    def of(cls, values: dict[str, Any], extras: Mapping[str, Any]) -> "FormState":
        notes = {tuple(path): note for path, note in extras.get("notes", ())}
        return cls(values, tuple(map(tuple, extras.get("confirm", ()))), notes)


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def step_back(now: FormState, before: FormState) -> dict[str, Any]:
    """What turns `now` into `before`, as JSON. A change is `[path, value]`, or `[path]` to remove."""
    extras = now.extras()
    changed = {key: value for key, value in before.extras().items() if value != extras[key]}
    return {"changes": list(_changes(now.values, before.values, ())), **changed}


def stepped_back(now: FormState, step: Mapping[str, Any]) -> FormState:
    values = now.values
    for path, *value in step["changes"]:
        values = (
            with_value(values, tuple(path), *value) if value else without_value(values, tuple(path))
        )
    return FormState.of(values, now.extras() | dict(step))


def _changes(now: Any, before: Any, path: Path) -> Iterator[list[Any]]:
    # Values are copied only along the path of a change, so all else is the same object.
    if now is before:
        return
    if type(now) is type(before) is dict:
        yield from ([[*path, key]] for key in now if key not in before)
        for key, old in before.items():
            yield from _changes(now.get(key, ABSENT), old, (*path, key))
    elif type(now) is type(before) is list and len(now) >= len(before):
        yield from ([[*path, index]] for index in reversed(range(len(before), len(now))))
        for index, old in enumerate(before):
            yield from _changes(now[index], old, (*path, index))
    else:
        yield [list(path), before]
