"""A contract as a page of Markdown, in the words that its questions use."""

import json
import re
from collections.abc import Iterator

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.shapes import STATED_KEYWORD, Shape
from clerkwork.forms.locale import UNKNOWN
from clerkwork.forms.planning.alternatives import is_leaf, is_untyped, labelled
from clerkwork.forms.wording import phrasing
from clerkwork.forms.wording.messages import listed
from clerkwork.forms.wording.notation import written
from clerkwork.paths import ABSENT

_HEADINGS = ("Field", "Type", "Required", "Default", "Description")
_MOST_ROWS = 1000


def markdown(contract: Contract) -> str:
    title = " ".join(filter(None, (contract.name, contract.version)))
    blocks = [f"# {_text(title)}", *map(_text, re.split(r"\n\s*\n", contract.description))]
    blocks += ["## Inputs", _table(contract.shape) or "None."]
    if contract.rules:
        lines = (f"- {_text(f'{r.name}: {r}' if r.name else str(r))}" for r in contract.rules)
        blocks += ["## Rules", "\n".join(lines)]
    if contract.outputs:
        shape = Shape.of(contract.outputs)
        blocks += ["## Output", _table(shape) or phrasing.sentences(f"{_text(_type(shape))}.")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    """Text on one line, in which tags and images stay text."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    return "".join(p if n % 2 else re.sub(r"([\\<\[`])", r"\\\1", p) for n, p in enumerate(pieces))


def _table(shape: Shape) -> str:
    rows = [row for _, row in zip(range(_MOST_ROWS), _rows(shape, "", "", ()), strict=False)]
    if not rows:
        return ""
    lines = [_HEADINGS, ["---"] * len(_HEADINGS), *rows]
    cells = ([_text(cell).replace("|", r"\|") for cell in line] for line in lines)
    more = f"\n\nOnly the first {_MOST_ROWS} fields are shown." if len(rows) == _MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) + more


def _rows(shape: Shape, prefix: str, case: str, inside: tuple[Shape, ...]) -> Iterator[list[str]]:
    """A row for each field at any depth. `case` names the alternative that they belong to."""
    shape = shape.present
    if shape in inside or is_leaf(shape):
        return
    inside = (*inside, shape)
    if "array" in shape.types and not shape.alternatives:
        yield from _rows(shape.child(0), f"{prefix.rstrip('.')}[].", case, inside)
    for name in shape.names:
        if not (
            case
            and len(inside) > 1
            and name in inside[-2].names
            and shape in inside[-2].alternatives
        ):
            yield _row(shape, name, prefix, case)
            yield from _rows(shape.child(name), f"{prefix}{name}.", case, inside)
    for choice, option in labelled(shape):
        yield from _rows(option, prefix, f" (for {written(choice, UNKNOWN)})", inside)


def _row(owner: Shape, name: str, prefix: str, case: str) -> list[str]:
    field = owner.child(name)
    has_default = field.default is not ABSENT and field.default is not None and not field.is_secret
    marks = {
        "Secret.": field.is_secret,
        "Must come from the person or a result.": field.get(STATED_KEYWORD),
        "Read-only.": field.get("readOnly"),
        "Deprecated.": field.get("deprecated"),
    }
    about = field.present.get("description") or field.get("title") or ""
    return [
        f"`{prefix}{name.replace('`', '')}`",
        _type(field),
        ("yes" if name in owner.required else "no") + case,
        json.dumps(field.default, ensure_ascii=False) if has_default else "",
        " ".join([str(about), *(mark for mark, is_set in marks.items() if is_set)]),
    ]


def _type(shape: Shape) -> str:
    if is_untyped(shape):
        return "anything"
    if shape.choices and not shape.is_secret:
        return listed((written(choice, UNKNOWN) for choice in shape.choices), UNKNOWN)
    expected = "" if shape.is_secret or not is_leaf(shape) else phrasing.expectation(shape, UNKNOWN)
    kind = phrasing.kind_in_words(shape, UNKNOWN)
    if kind == "a list" and is_leaf(item := shape.present.child(0)):
        kind = f"a list, each {_type(item)}"
    elif kind == "text" and expected and not expected.startswith("a"):
        expected = f"text: {expected}"
    if (pattern := shape.present.get("pattern")) and not expected:
        expected = f"text that matches `{pattern}`"
    return (expected or kind) + (", or null" if shape.types > {"null"} else "")
