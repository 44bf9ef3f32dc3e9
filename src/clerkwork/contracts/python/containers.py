"""Collections that behave otherwise than the plain ones, such as a `defaultdict` or a subclass."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from clerkwork.contracts.python.sets import StableFrozenSet, StableSet
from clerkwork.paths import SCALARS

PLAIN = frozenset({dict, list, tuple, set, frozenset, StableSet, StableFrozenSet})
_BASES: tuple[Any, ...] = (defaultdict, OrderedDict, dict, deque, list, tuple, str, int, float)


class Parts(NamedTuple):
    """All that such a value consists of."""

    cls: Any
    # A plain value, or None for a mapping that keeps its items in its attributes.
    content: Any
    # A `default_factory` or a `maxlen`.
    setting: Any
    attributes: dict[str, Any]


def base_of(cls: type) -> Any:
    return next((base for base in _BASES if issubclass(cls, base)), object)


def parts_of(value: Any) -> Parts:
    """None of the class's own methods is run, here or in `built`, since one might change an item."""
    base, setting = base_of(type(value)), None
    content: Any = None
    if issubclass(base, dict):
        content = dict(base.items(value))
        setting = value.default_factory if base is defaultdict else None
    elif base in (deque, list, tuple):
        content = list(base.__iter__(value))
        setting = value.maxlen if base is deque else None
    elif base is not object:
        content = base.__getnewargs__(value)[0]
    attributes = dict(getattr(value, "__dict__", None) or {})
    for owner in type(value).__mro__:
        slots = vars(owner).get("__slots__", ())
        for name in (slots,) if type(slots) is str else slots:
            if not name.startswith("__") and hasattr(value, name):
                attributes[name] = getattr(value, name)
    return Parts(type(value), content, setting, attributes)


def built(parts: Parts) -> Any:
    cls, content, setting, attributes = parts
    base = base_of(cls)
    value = base.__new__(cls, content) if base in (tuple, str, int, float) else base.__new__(cls)
    if base is defaultdict:
        base.__init__(value, setting)
    if issubclass(base, dict):
        for key, item in content.items():
            base.__setitem__(value, key, item)
    elif base is deque:
        base.__init__(value, content, setting)
    elif base is list:
        base.__init__(value, content)
    for name, item in attributes.items():
        object.__setattr__(value, name, item)
    return value


def restored(given: Any, validated: Any) -> Any:
    """Validation makes a plain `dict` of a `Counter` that is declared as one. This undoes that."""
    if given is validated or not isinstance(validated, dict | list | tuple | deque):
        return validated
    content: Any
    if isinstance(validated, dict) and isinstance(given, Mapping):
        content = {
            key: item if type(item) in SCALARS or key not in given else restored(given[key], item)
            for key, item in validated.items()
        }
    elif isinstance(validated, dict) or not isinstance(given, list | tuple | deque):
        return validated
    elif len(given) == len(validated):
        content = list(map(restored, given, validated))
    else:
        content = list(validated)
    model = given if isinstance(given, type(validated)) else validated
    if type(model) in PLAIN:
        return content if type(model) is not tuple else tuple(content)
    return built(parts_of(model)._replace(content=content))
