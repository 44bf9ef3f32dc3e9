"""Find the secrets and the stated fields in values, at any depth and whatever their state."""

from collections.abc import Iterator
from typing import Any

from clerkwork.contracts.schema.shapes import STATED_KEYWORD, Shape
from clerkwork.contracts.violations import meant_field, nameable
from clerkwork.paths import Path
from clerkwork.secrets.wrap import Secret, revealed


def wrap_secrets(shape: Shape, value: Any) -> Any:
    """Wrap each secret. Next to secrets, so is a stray value, which may be one out of place."""
    if value is None or not shape.holds_secrets:
        return value
    if shape.is_secret:
        is_wrapped = type(value) is Secret and value.shown is None
        return value if is_wrapped else Secret(revealed(value))
    if type(value) is dict:
        if any(nameable(shape, (key,), is_inner=True) != (key,) for key in value):
            # A key cannot be sealed alone, so its mapping is.
            return Secret(revealed(value))
        return {key: wrapped_in(shape, key, item) for key, item in value.items()}
    if type(value) is list:
        return [wrapped_in(shape, index, item) for index, item in enumerate(value)]
    is_meant = type(value) is Secret or _takes_scalars(shape)
    return value if is_meant else Secret(revealed(value))


def wrapped_in(shape: Shape, key: str | int, value: Any) -> Any:
    """Wrap the secrets in the value of one field or item of `shape`."""
    child = shape.child(key)
    is_stray = key not in shape.names and not any(
        root and "not" not in root for root in child.roots
    )
    if is_stray and shape.holds_secrets and value is not None and type(value) is not Secret:
        return Secret(revealed(value))
    return wrap_secrets(child, value)


def wrapped_at(shape: Shape, path: Path, value: Any) -> Any:
    """Wrap the secrets in a value that belongs at `path`, which is not the top."""
    for key in path[:-1]:
        shape = shape.child(key)
        if shape.is_secret:
            return Secret(revealed(value))
    return wrapped_in(shape, path[-1], value)


def is_private(shape: Shape, path: Path) -> bool:
    """Whether `path` is a secret, a list or map of secrets, or a part of one."""
    for key in path:
        shape = shape.child(key)
        if not shape.holds_secrets:
            return False
        if shape.is_secret:
            return True
    return bool(path) and _is_all_secret(shape)


def has_private_keys(shape: Shape, path: Path, value: Any) -> bool:
    """Whether the value at `path` is a mapping with keys that nothing may quote."""
    if not shape.holds_secrets or not isinstance(value, dict):
        return False
    return any(nameable(shape, (*path, key)) == path for key in value)


def _takes_scalars(shape: Shape) -> bool:
    return bool(Shape(shape.document, shape.roots).types - {"array", "object", "null"})


def without_secrets(shape: Shape, value: Any) -> Any:
    if not shape.holds_secrets:
        return value
    if type(value) is dict:
        return {
            key: without_secrets(shape.child(key), item)
            for key, item in value.items()
            if not _is_all_secret(shape.child(key))
            and not shape.child(_meant(shape, key, value)).is_secret
        }
    if type(value) is list:
        items = [(shape.child(index), item) for index, item in enumerate(value)]
        return [without_secrets(child, item) for child, item in items if not child.is_secret]
    return value


def _is_all_secret(shape: Shape) -> bool:
    return shape.is_secret or shape.child(0).is_secret


def _meant(shape: Shape, key: str, value: dict[str, Any]) -> str:
    """A form offers to rename a misspelt field, so it counts as the field that was meant."""
    return (
        key not in shape.names and shape.child(key).is_forbidden and meant_field(key, shape, value)
    ) or key


def stated_paths(shape: Shape, value: Any, path: Path = ()) -> Iterator[Path]:
    if not shape.holds_stated:
        return
    if any(shape.all_of(STATED_KEYWORD)):
        yield path
    elif type(value) is dict:
        for key, item in value.items():
            yield from stated_paths(shape.child(_meant(shape, key, value)), item, (*path, key))
    elif type(value) is list:
        for index, item in enumerate(value):
            yield from stated_paths(shape.child(index), item, (*path, index))


def stated_by(shape: Shape, path: Path) -> str | None:
    """Who alone may state the value at a place, if its mark or that of a place around it says."""
    for key in path:
        shape = shape.child(key)
        for mark in shape.all_of(STATED_KEYWORD):
            if isinstance(mark, str):
                return mark
    return None
