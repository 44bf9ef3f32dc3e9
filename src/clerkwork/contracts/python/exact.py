"""A value's exact form: text that holds what its JSON does not, such as classes and time zones.

It is JSON in which each list begins with a tag. Reading it imports nothing and runs no validator:
a class is looked for among those that the program has already loaded. This module imports pydantic.
"""

import dataclasses
import enum
import json
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time, tzinfo
from decimal import Decimal
from functools import cached_property, lru_cache, reduce
from operator import or_
from types import MappingProxyType
from typing import Any
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

from pydantic import BaseModel, PydanticUserError, TypeAdapter

from clerkwork.contracts.python.containers import PLAIN, Parts, base_of, built, parts_of
from clerkwork.contracts.python.declared import Traits, checked_fields, field_types, is_record
from clerkwork.contracts.python.sets import in_order, stable
from clerkwork.contracts.values import MAX_DEPTH, attributes_of, jsonable
from clerkwork.errors import UsageError
from clerkwork.paths import SCALARS, leaves
from clerkwork.secrets.wrap import MASK, Secret, revealed

_COLLECTIONS: dict[str, Any] = {c.__name__: c for c in (list, tuple, set, frozenset)}
# The flag of a class that was not compiled.
_HEAP_TYPE = 1 << 9
# A class that is local to a function can be found in no module.
_packed_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


class Unpackable(Exception):
    """The value holds an object that nothing here could build again."""


class Outdated(Exception):
    """The program's classes no longer fit a recorded value."""


def pack(value: Any, plain: Any, declared: Traits) -> str | Secret:
    """The exact form of a value whose JSON is `plain`. What `plain` hides, it hides too."""
    packer = _Packer()
    names = [] if declared.has_union else list(map(_name, declared.classes))
    text = json.dumps([packer.pack(value, 0), names], ensure_ascii=False, separators=(",", ":"))
    shown = {leaf for _, leaf in leaves(plain) if type(leaf) is not Secret}
    is_open = packer.texts <= shown and all(type(leaf) is not Secret for _, leaf in leaves(plain))
    return text if is_open and not packer.has_secret else Secret(text, MASK)


def unpack(exact: str | Secret, declared: Traits) -> Any:
    packed, names = json.loads(revealed(exact))
    return _Unpacker(declared, names).unpack(packed)


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


@lru_cache(1024)
def _adapter(cls: Any, field: str = "") -> TypeAdapter[Any]:
    try:
        return TypeAdapter(field_types(cls)[field] if field else cls)
    except PydanticUserError:
        raise Unpackable from None


class _Packer:
    def __init__(self) -> None:
        # The texts and whole numbers that it has written.
        self.texts = set[str | int]()
        self.has_secret = False

    def pack(self, value: Any, depth: int) -> Any:
        kind, depth = type(value), depth + 1
        if kind in SCALARS:
            if kind is str or kind is int:
                self.texts.add(value)
            return value
        if depth > 2 * MAX_DEPTH:
            raise Unpackable
        if isinstance(value, enum.Enum):
            return ["enum", self._class(kind), _Packer().pack(value.value, depth), value.name]
        if is_record(kind):
            return self._record(value, depth)
        if kind is dict:
            return self._mapping(value, depth)
        if kind is MappingProxyType:
            return ["proxy", self._mapping(value, depth)]
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return ["named", self._class(kind), *(self.pack(item, depth) for item in value)]
        if kind in PLAIN:
            tag = next(tag for tag, plain in _COLLECTIONS.items() if isinstance(value, plain))
            items = in_order(value) if "set" in tag else value
            return [tag, *(self.pack(item, depth) for item in items)]
        if isinstance(value, Mapping | list | tuple | deque | set | frozenset):
            return self._special(value, depth)
        return self._leaf(value, depth)

    def _class(self, cls: type) -> str:
        _packed_classes[name := _name(cls)] = cls
        return name

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> Any:
        if all(type(key) is str for key in value):
            return {key: self.pack(item, depth) for key, item in value.items()}
        keys = _Packer()
        return ["dict", *([keys.pack(k, depth), self.pack(v, depth)] for k, v in value.items())]

    def _special(self, value: Any, depth: int) -> Any:
        """One that cannot be built again is refused, since its JSON would behave otherwise."""
        cls, content, setting, attributes = parts_of(value)
        if callable(setting) and not isinstance(setting, type):
            raise UsageError(
                "A `defaultdict` cannot be stored unless its factory is a class, such as `list` or "
                "`int`. Give it one, or use `dict(value)`."
            )
        setting = self._class(setting) if isinstance(setting, type) else setting
        packed = ["special", self._class(cls), self.pack(content, depth), setting]
        with suppress(Unpackable, TypeError):
            # A set's order could not be kept stable, and a compiled class hides what it holds.
            if content is not None or (attributes and isinstance(value, Mapping)):
                base_of(cls).__new__(cls)
                return [*packed, self.pack(attributes, depth)]
        is_set = isinstance(value, set | frozenset)
        plain = "dict" if isinstance(value, Mapping) else "set" if is_set else "list"
        raise UsageError(f"A `{cls.__name__}` cannot be stored as it is. Use `{plain}(value)`.")

    def _record(self, record: Any, depth: int) -> Any:
        fields = {name: self._field(record, name, depth) for name in attributes_of(record)}
        if not isinstance(record, BaseModel):
            own = {
                name: item
                for name, item in getattr(record, "__dict__", {}).items()
                if name not in fields
                and not isinstance(getattr(type(record), name, None), cached_property)
            }
            return ["dataclass", self._class(type(record)), fields, self.pack(own, depth)]
        private = {}
        for name, item in (record.__pydantic_private__ or {}).items():
            # One that cannot be stored, such as a client, is made again as the model is.
            with suppress(Unpackable):
                if item is not record.__private_attributes__[name].default:
                    private[name] = self.pack(item, depth)
        given, extra = sorted(record.model_fields_set), self.pack(record.model_extra, depth)
        return ["model", self._class(type(record)), fields, given, extra, private]

    def _field(self, record: Any, name: str, depth: int) -> Any:
        try:
            return self.pack(getattr(record, name), depth)
        except Unpackable:
            # The field's annotation may say how its type is written and read.
            dumped = _adapter(record.__class__, name).dump_python(getattr(record, name))
            return ["field", self.pack(dumped, depth)]

    def _leaf(self, value: Any, depth: int) -> Any:
        if isinstance(value, datetime | time):
            tag = "time" if isinstance(value, time) else "datetime"
            return [tag, value.isoformat(), _zone_key(value.tzinfo), value.fold]
        if type(value) is Decimal:
            return ["decimal", str(value)]
        if isinstance(value, Decimal):
            return ["decimal", Decimal.__str__(value), self._class(type(value))]
        if isinstance(value, str | int | float):
            with suppress(UsageError):
                if type(value).__flags__ & _HEAP_TYPE:
                    return self._special(value, depth)
            return self.pack(jsonable(value), 0)
        _adapter(value.__class__)
        try:
            plain = jsonable(value)
        except UsageError:
            raise Unpackable from None
        self.has_secret |= type(plain) is Secret
        return ["value", self._class(type(value)), revealed(plain)]


class _Unpacker:
    def __init__(self, declared: Traits, declared_then: list[str]) -> None:
        self._declared = declared.classes
        self._classes = {_name(cls): cls for cls in declared.classes}
        if len(declared_then) == len(declared.classes) and not declared.has_union:
            # With no choice of class anywhere, a new name in an old one's place is a renaming.
            self._classes = dict(zip(declared_then, declared.classes, strict=True)) | self._classes

    def unpack(self, packed: Any) -> Any:
        match packed:
            case dict():
                return {key: self.unpack(item) for key, item in packed.items()}
            case ["model", name, fields, given, extra, private]:
                cls = self._class(name, lambda cls: issubclass(cls, BaseModel))
                return self._model(cls, fields, given, self.unpack(extra) or {}, private)
            case ["dataclass", name, fields, own]:
                return self._dataclass(self._class(name, dataclasses.is_dataclass), fields, own)
            case ["enum", name, value, *member]:
                cls = self._class(name, lambda cls: issubclass(cls, enum.Enum))
                return _enum_member(cls, self.unpack(value), *member)
            case ["named", name, *items]:
                cls = self._class(name, lambda cls: issubclass(cls, tuple))
                return cls._make(map(self.unpack, items))
            case ["datetime", text, zone, fold]:
                return _in_zone(datetime.fromisoformat(text).replace(fold=fold), zone)
            case ["time", text, zone, fold]:
                clock = time.fromisoformat(text).replace(fold=fold)
                return clock.replace(tzinfo=ZoneInfo(zone)) if zone else clock
            case ["decimal", text]:
                return Decimal(text)
            case ["decimal", text, name]:
                return Decimal.__new__(self._class(name, lambda c: issubclass(c, Decimal)), text)
            case ["value", name, plain]:
                return _adapter(self._class(name, bool)).validate_python(plain, strict=False)
            case ["special", name, content, setting, attributes]:
                return self._special(name, self.unpack(content), setting, self.unpack(attributes))
            case ["proxy", mapping]:
                return MappingProxyType(self.unpack(mapping))
            case ["dict", *pairs]:
                return {self.unpack(key): self.unpack(item) for key, item in pairs}
            case [tag, *items]:
                collection = _COLLECTIONS[tag](map(self.unpack, items))
                return stable(collection) if "set" in tag else collection
        return packed

    def _special(self, name: str, content: Any, setting: Any, attributes: dict[str, Any]) -> Any:
        cls = self._class(name, lambda cls: base_of(cls) is not object or issubclass(cls, Mapping))
        setting = self._class(setting, callable) if type(setting) is str else setting
        return built(Parts(cls, content, setting, attributes))

    def _class(self, name: str, is_right: Callable[[type], bool]) -> Any:
        if name not in self._classes:
            found = (cls for cls in self._candidates(name) if isinstance(cls, type))
            self._classes[name] = next(found, type(None))
        if (cls := self._classes[name]) is type(None) or not is_right(cls):
            raise Outdated(f"It holds a `{name.partition(':')[2]}`, and there is no such class.")
        return cls

    def _candidates(self, name: str) -> Iterator[Any]:
        module, _, path = name.partition(":")
        family = [*self._declared, *_subclasses(self._declared)]
        yield from (cls for cls in family if _name(cls) == name)
        # The class may have moved, as it does when a script becomes a module.
        if len(moved := {c for c in family if c.__name__ == path.rpartition(".")[2]}) == 1:
            yield from moved
        yield _packed_classes.get(name)
        yield reduce(_member, path.split("."), sys.modules.get(module))

    def _fields(self, cls: Any, packed: dict[str, Any], declared: Mapping[str, Any]) -> Any:
        if gone := packed.keys() - declared.keys():
            raise Outdated(f"`{cls.__name__}` no longer has the field `{min(gone)}`.")
        fields = {}
        for name, item in packed.items():
            if type(item) is list and item[0] == "field":
                fields[name] = _adapter(cls, name).validate_python(self.unpack(item[1]))
            else:
                fields[name] = self.unpack(item)
        return checked_fields(cls, fields)

    def _model(self, cls: Any, packed: Any, given: Any, extra: Any, private: Any) -> Any:
        if cls.model_config.get("extra") != "allow" and extra:
            raise Outdated(f"`{cls.__name__}` no longer takes the field `{min(extra)}`.")
        fields = self._fields(cls, packed, cls.model_fields)
        for name, field in cls.model_fields.items():
            if field.is_required() and name not in fields:
                raise _lacking(cls, name)
        model = cls.model_construct(_fields_set=set(given), **fields, **extra)
        # `model_post_init` has just run again, and may have changed them.
        vars(model).update(fields)
        if model.__pydantic_private__ is not None:
            model.__pydantic_private__.update(self.unpack(private))
        return model

    def _dataclass(self, cls: Any, packed: Any, own: Any) -> Any:
        declared = {field.name: field for field in dataclasses.fields(cls)}
        fields = self._fields(cls, packed, declared)
        for name, field in declared.items():
            if name in fields:
                continue
            if field.default_factory is not dataclasses.MISSING:
                fields[name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                fields[name] = field.default
            else:
                raise _lacking(cls, name)
        record = cls.__new__(cls)
        for name, item in (fields | self.unpack(own)).items():
            object.__setattr__(record, name, item)
        return record


def _enum_member(cls: Any, value: Any, name: str | None = None) -> Any:
    """By its name, which outlasts a renumbering. Flags have several."""
    names = name.split("|") if name else []
    if names and all(each in cls.__members__ for each in names):
        return reduce(or_, (cls[each] for each in names))
    if names and isinstance(value, int):
        # Its number may have gone to another member.
        raise Outdated(f"`{cls.__name__}` no longer has the member `{name}`. Keep it as an alias.")
    return cls(value)


def _lacking(cls: type, name: str) -> Outdated:
    return Outdated(f"`{cls.__name__}` now needs the field `{name}`. Give that a default.")


def _subclasses(classes: list[type]) -> Iterator[type]:
    for cls in classes:
        yield from cls.__subclasses__()
        yield from _subclasses(cls.__subclasses__())


def _member(owner: Any, name: str) -> Any:
    """Not `getattr`, by which a module can import another."""
    return getattr(owner, "__dict__", {}).get(name)


def _zone_key(zone: tzinfo | None) -> str | None:
    """None where an offset says it all, as it does in pytz, whose zones never change theirs."""
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    if zone is None or zone.utcoffset(None) is not None or hasattr(zone, "localize"):
        return None
    # dateutil knows the file that it read, and its local zone is the system's.
    is_local = type(zone).__name__ == "tzlocal" and "TZ" not in os.environ
    file = os.path.realpath("/etc/localtime" if is_local else getattr(zone, "_filename", ""))
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(file.rpartition("zoneinfo/")[2]).key
    raise UsageError(
        f"A time in a `{type(zone).__name__}` zone cannot be stored with that zone's rules. "
        "Convert it with `astimezone`, to UTC or a `ZoneInfo`."
    )


def _in_zone(moment: datetime, key: str | None) -> datetime:
    if key is None:
        return moment
    local = moment.replace(tzinfo=ZoneInfo(key))
    # If the zone's rules have changed since, the instant stands.
    return local if local.utcoffset() == moment.utcoffset() else moment.astimezone(local.tzinfo)


def is_same(one: Any, other: Any) -> bool:
    """Whether two values are equal in every way that their exact forms would show."""
    try:
        return repr(_Packer().pack(one, 0)) == repr(_Packer().pack(other, 0))
    except (Unpackable, UsageError):
        return False
