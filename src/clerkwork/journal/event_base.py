"""What all events share: how a class is declared, and how its fields are stored."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, dataclass_transform

# Fields whose stored key is another.
_STORED_KEYS = {"prefix": "briefing"}
# How each field that is not JSON as it is gets into `data`.
_COMPOUND = {
    "opens": "data['kind'], data['name'], data['arguments'] = value",
    "error": "data['error'] = value._asdict()",
    "question": "data['question'] = value.to_json()",
}


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def event_class(cls: Any) -> Any:
    # Generating methods is slow, so all classes share those of `Event`. So is making up a docstring.
    cls.__doc__ = cls.__doc__ or cls.__name__
    cls = dataclass(cls, slots=True, kw_only=True, eq=False, repr=False)
    cls.stored_fields = [
        (f.name, _STORED_KEYS.get(f.name, f.name), MISSING if f.name in cls.required else f.default)
        for f in fields(cls)
        if f.name not in ("seq", "at", "stored")
    ]
    cls.field_names = {key: name for name, key, _ in cls.stored_fields}
    return cls


@event_class
class Event:
    """One entry in a run's journal. `seq` counts from 1, and `at` is Unix time."""

    type: ClassVar[str]
    # Keys that are stored even where they hold their default. An event without one is damaged.
    required: ClassVar[tuple[str, ...]] = ()
    # For each field but those below: its name, its stored key, and the value that is not stored.
    stored_fields: ClassVar[list[tuple[str, str, Any]]]
    # The name of the field that each stored key holds.
    field_names: ClassVar[dict[str, str]]

    seq: int = 0
    at: float = 0.0
    # What it was decoded from, if it was.
    stored: dict[str, Any] | None = field(default=None, init=False)

    def _shown(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Event) or type(other) is not type(self):
            return NotImplemented
        return self._shown() == other._shown()

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self._shown().items())
        return f"{type(self).__name__}({listed})"

    @property
    def data(self) -> dict[str, Any]:
        """Its fields as the journal stores them."""
        cls: Any = type(self)
        return _data_maker(cls)(self) if self.stored is None else self.stored

    def to_json(self) -> dict[str, Any]:
        return {"seq": self.seq, "type": self.type, "at": self.at, "data": self.data}


@cache
def _data_maker(cls: type[Event]) -> Callable[[Event], dict[str, Any]]:
    """Compiled, as a dataclass's methods are, since a loop over the fields takes thrice as long."""
    lines = ["def make(event):", "  data = {}"]
    for name, key, _ in cls.stored_fields:
        lines.append(f"  if (value := event.{name}) is not omitted_{name}:")
        lines.append("    " + _COMPOUND.get(name, f"data[{key!r}] = value"))
    scope = {f"omitted_{name}": omitted for name, _, omitted in cls.stored_fields}
    exec("\n".join([*lines, "  return data"]), scope)  # noqa: S102 - it holds only our own names
    make: Callable[[Event], dict[str, Any]] = scope["make"]
    return make
