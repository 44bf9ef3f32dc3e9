"""One way in which values break a contract."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clerkwork.paths import Path, dotted, value_at
from clerkwork.secrets.wrap import FIELD_NAME
from clerkwork.suggestions import nearest

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

    from clerkwork.contracts.schema.shapes import Shape

_UNKNOWN_FIELDS = ("additionalProperties", "unevaluatedProperties")
_QUOTES_VALID_VALUES = ("const", "enum", "not")


@dataclass(frozen=True, slots=True)
class Violation:
    """`keyword` is the JSON Schema keyword or the kind of rule; `message` never quotes a secret."""

    path: Path
    keyword: str
    message: str
    name: str | None = None
    rule: Any = None


def meant_field(key: str, shape: "Shape", value: Any) -> str | None:
    """The unfilled field of `shape` that `key` is probably a misspelling of."""
    free = {_folded(name): name for name in shape.names if name not in value}
    close = nearest(_folded(key[:100]), free, 0.72)
    return None if close is None else free[close]


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def nameable(shape: "Shape", path: Path, *, is_inner: bool = False) -> Path:
    """A path up to its first private key.

    That is a key of a secret object, unless the schema names it, or a key of a map of secrets that
    looks like data. Without `is_inner`, `shape` is that of the arguments, whose names are no data.
    """
    within = False
    for depth, key in enumerate(path):
        if not ((within := within or shape.is_secret) or shape.holds_secrets):
            break
        is_free = isinstance(key, str) and key not in shape.names
        shape = shape.child(key)
        is_data = (depth or is_inner) and shape.is_secret and not FIELD_NAME.fullmatch(str(key))
        if is_free and (within or is_data):
            return path[:depth]
    return path


def explained(error: "ValidationError", root: "Shape", values: Any) -> Iterator[Violation]:
    """A validator's error as violations, each at the leaf that it is about."""
    for violation in _explained(error, root, values):
        if (path := nameable(root.loose, violation.path)) == violation.path:
            yield violation
        else:
            yield Violation(
                path, violation.keyword, f"`{dotted(path)}` has an entry that is not allowed."
            )


def _explained(error: "ValidationError", root: "Shape", values: Any) -> Iterator[Violation]:
    path: Path = tuple(error.instance_path)
    detail: Any = error.kind
    if detail.name == "required":
        path = (*path, detail.property)
        yield Violation(path, "required", f"`{dotted(path)}` is required.")
    elif root.loose.at(path).is_secret and detail.name in (*_QUOTES_VALID_VALUES, *_UNKNOWN_FIELDS):
        yield Violation(path, detail.name, f"`{dotted(path)}` is not a value that is allowed.")
    elif detail.name in _UNKNOWN_FIELDS:
        for key in detail.unexpected:
            meant = meant_field(key, root.at(path).loose, value_at(values, path, {}))
            advice = f" Did you mean `{meant}`?" if meant else ""
            message = f"`{dotted((*path, key[:100]))}` is not a field.{advice}"
            yield Violation((*path, key), detail.name, message)
    elif branch := _meant_branch(getattr(detail, "context", ()), len(path)):
        for inner in branch:
            yield from _explained(inner, root, values)
    else:
        keyword = getattr(detail, "keyword", detail.name)
        yield Violation(path, keyword, f"`{dotted(path) or 'input'}`: {error.message}.")


def _meant_branch(branches: Any, depth: int) -> list["ValidationError"]:
    """The errors of the one alternative whose type and discriminator the value has."""

    def rules_out(error: "ValidationError") -> bool:
        below = len(error.instance_path) - depth
        detail: Any = error.kind
        is_tag = detail.name == "const" or (detail.name == "enum" and len(detail.options) == 1)
        return (below == 0 and detail.name == "type") or (below == 1 and is_tag)

    left = [errors for errors in branches if not any(map(rules_out, errors))]
    return left[0] if len(left) == 1 else []
