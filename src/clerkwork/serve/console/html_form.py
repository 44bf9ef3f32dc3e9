"""A whole contract as a form on a page. It unfolds as alternatives are picked and items added."""

from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import quote

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.marked_fields import is_private
from clerkwork.contracts.schema.shapes import COMPOSITES, Shape
from clerkwork.forms.form import Form
from clerkwork.forms.parsing.replies import Unusable, as_json, interpret
from clerkwork.forms.planning.alternatives import labelled
from clerkwork.forms.planning.planned import can_be_typed
from clerkwork.forms.planning.reply_schemas import reply_schema
from clerkwork.forms.question import Question
from clerkwork.forms.wording.phrasing import description, name_of
from clerkwork.paths import ABSENT, Path
from clerkwork.serve.console.controls import Control, Posted, control_of, secret_control

DEEPEST = 12
MOST_ITEMS = 100


@dataclass
class FormPart:
    """An `input`, a `group` of parts, or an `offer`: an optional group that is not opened yet."""

    kind: Literal["input", "group", "offer"]
    name: str
    label: str
    required: bool
    description: str = ""
    # An input's own, or that by which a group picks its alternative.
    control: Control | None = None
    parts: list["FormPart"] = field(default_factory=list)
    value: Any = ABSENT
    note: str = ""


class HtmlForm:
    def __init__(self, contract: Contract, posted: Posted) -> None:
        self._contract = contract
        self._posted = posted
        self._by_path: dict[Path, FormPart] = {}
        # Whether something was typed that cannot be read. Its part's note says why.
        self.unreadable = False
        self.top = self._part(contract.shape, (), "", required=True)
        self.values: dict[str, Any] = {} if self.top.value is ABSENT else self.top.value

    def add_follow_ups(self) -> None:
        """Note beside each field what the run would ask, beyond what is plainly still to fill."""
        for question in Form(self._contract, self.values).questions:
            if question.kind != "missing":
                paths = (question.path[:length] for length in range(len(question.path), -1, -1))
                part = next(self._by_path[path] for path in paths if path in self._by_path)
                part.note = part.note or question.text

    def _part(self, whole: Shape, path: Path, label: str, *, required: bool) -> FormPart:
        shape = whole.present
        name = ".".join(["v", *(quote(str(key), safe="").replace(".", "%2E") for key in path)])
        part = FormPart("group", name, label, required, description(whole, label))
        self._by_path[path] = part
        if path and (len(path) > DEEPEST or not _has_parts(shape)):
            self._fill_input(part, whole, path)
        elif required or f"{name}:open" in self._posted:
            self._fill_group(part, shape, path)
        else:
            part.kind = "offer"
        return part

    def _fill_input(self, part: FormPart, shape: Shape, path: Path) -> None:
        secret = is_private(self._contract.shape.loose, path)
        part.kind = "input"
        part.control = (
            secret_control(part.name)
            if secret
            else control_of(shape, part.name, required=part.required)
        )
        if (reply := part.control.reply(self._posted)) is None or part.control.choices:
            part.value = ABSENT if reply is None else reply
            return
        try:
            part.value = _read(shape, reply, secret)
        except Unusable as trouble:
            part.note, self.unreadable = str(trouble), True

    def _fill_group(self, part: FormPart, shape: Shape, path: Path) -> None:
        options = labelled(shape)
        if len(options) > 1 and any(option.branch.loose.names for _, option in options):
            part.control = Control(f"{part.name}:which", "select", tuple(tag for tag, _ in options))
            if (picked := part.control.reply(self._posted)) is not None:
                shape = next(option.present for tag, option in options if tag == picked)
            elif not shape.names and path:
                return
        if shape.types - {"null"} == {"array"} and _has_parts(shape):
            self._fill_list(part, shape, path)
        elif shape.names or not path:
            self._fill_object(part, shape, path)
        else:
            only = FormPart("input", part.name, "Value", required=True)
            self._fill_input(only, shape, path)
            part.parts, part.value = [only], only.value

    def _fill_object(self, part: FormPart, shape: Shape, path: Path) -> None:
        part.value = {}
        for key in shape.names:
            child, required = shape.child(key), key in shape.required
            if child.is_forbidden or child.get("readOnly"):
                continue
            if len(child.choices or ()) == 1 and (required or child.default is not ABSENT):
                (part.value[key],) = child.choices or ()
                continue
            label = name_of(shape, (key,))
            inner = self._part(child, (*path, key), label[0].upper() + label[1:], required=required)
            part.parts.append(inner)
            if inner.value is not ABSENT:
                part.value[key] = inner.value

    def _fill_list(self, part: FormPart, shape: Shape, path: Path) -> None:
        for index in range(min(shape.get("maxItems", MOST_ITEMS), MOST_ITEMS)):
            required = index < max(shape.get("minItems", 0), 1)
            item = self._part(
                shape.child(index), (*path, index), f"Item {index + 1}", required=required
            )
            part.parts.append(item)
            if item.kind == "offer":
                break
        part.value = [item.value for item in part.parts if item.value not in (ABSENT, {})] or ABSENT


def _read(shape: Shape, text: str, secret: bool) -> Any:
    if can_be_typed(shape):
        return interpret(Question("missing", "", schema=reply_schema(shape), secret=secret), text)
    if (value := as_json(text)) is ABSENT:
        raise Unusable("I need JSON here.")
    return value


def _has_parts(shape: Shape) -> bool:
    if shape.types - {"null"} == {"array"}:
        item = shape.child(0).present
        return item.types - {"null"} <= COMPOSITES and bool(item.loose.names)
    return "object" in shape.types and bool(shape.loose.names)
