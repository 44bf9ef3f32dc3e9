"""A whole contract as a form on a page. It unfolds as kinds are picked and items added.

The values are read from the controls that the page showed, and from nothing else.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import quote

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.marked_fields import is_private
from clerkwork.contracts.schema.shapes import Shape, same
from clerkwork.forms.parsing.replies import Ambiguous, Unusable, shown
from clerkwork.forms.planning.alternatives import is_leaf, is_nullable, meant_by
from clerkwork.forms.question import Question
from clerkwork.forms.wording.names import name_of
from clerkwork.forms.wording.phrasing import description
from clerkwork.paths import ABSENT, Path
from clerkwork.serve.console.controls import Control, Posted, control_of, secret_control
from clerkwork.serve.console.form_values import kinds_of, read_control
from clerkwork.serve.inputs import input_of

DEEPEST = 12
MOST_ITEMS = 100
# The field that names every control on the page, and the tick box that offers JSON for each part.
SHOWN, EXACT = "shown", "exact"


class PartPlace(NamedTuple):
    """Where a part stands. `name` begins the names of its controls."""

    shape: Shape
    name: str
    path: Path
    required: bool
    # What the defaults, its own or those of the groups around it, put here.
    default: Any = ABSENT

    @property
    def has_default(self) -> bool:
        return self.default is not ABSENT and self.default is not None

    @property
    def falls_back(self) -> bool:
        """Whether leaving it out would give it a value all the same."""
        return self.shape.default is not ABSENT and self.shape.default is not None

    @property
    def always_has_a_value(self) -> bool:
        return (self.required or self.falls_back) and not is_nullable(self.shape)

    def when_empty(self, is_list: bool = False) -> Any:
        """What an empty part stands for. `ABSENT` leaves it out, and a run asks if it must.

        `is_list` says that its tick boxes show a list with nothing in it.
        """
        if not (self.required or self.falls_back or (is_list and self.has_default)):
            return ABSENT
        empties: list[Any] = [[]] if is_list or self.falls_back else []
        empties += [None] if is_nullable(self.shape) else []
        empties += ["", {}] if self.falls_back and not self.shape.is_decimal else []
        return next(filter(self.shape.accepts, empties), ABSENT)


@dataclass
class FormPart:
    """One `control`, or a group of `parts`."""

    place: PartPlace
    label: str
    description: str = ""
    control: Control | None = None
    parts: list["FormPart"] = field(default_factory=list)
    # The tick box that adds it, if it can be left out, and that which turns it into JSON.
    adder: Control | None = None
    as_json: Control | None = None
    # The pickers of a group's kind. A kind may have kinds of its own.
    pickers: list[Control] = field(default_factory=list)
    # What its text could mean, if that is not clear.
    readings: Control | None = None
    value: Any = ABSENT
    note: str = ""
    is_unreadable: bool = False

    @property
    def is_closed(self) -> bool:
        return self.adder is not None and not self.adder.held


class HtmlForm:
    def __init__(self, contract: Contract, posted: Posted) -> None:
        self._root = contract.shape
        # Python fills in its own defaults, and a rule would take one that is sent as given.
        self._leaves_defaults = bool(contract.loader or contract.rules)
        self._posted = posted
        self._was_shown = set(posted.all(SHOWN))
        self._by_path: dict[Path, FormPart] = {}
        self.controls: list[Control] = []
        # Whether something was typed that cannot be read. Its part's note says why.
        self.unreadable = False
        # Whether it now has controls that were not on the page that sent it.
        self.unfolded = False
        self.is_exact = EXACT in posted
        self.top = self._part(PartPlace(contract.shape, "v", (), required=True), "")
        self.values: dict[str, Any] = self.top.value if isinstance(self.top.value, dict) else {}

    def note(self, question: Question) -> None:
        """Put what a run would ask beside the nearest part."""
        paths = (question.path[:length] for length in range(len(question.path), -1, -1))
        part = next(self._by_path[path] for path in paths if path in self._by_path)
        # A kind that is yet to be picked speaks for itself.
        if not (question.kind == "choose" and part.pickers and part.value is ABSENT):
            part.note = part.note or question.bare_text

    def _show(self, control: Control, initial: Any) -> Control:
        """The control as it was posted or, if it is new on the page, with its first value."""
        if control.name in self._was_shown or control.name in self._posted:
            control = control.as_posted(self._posted)
        else:
            control = control.showing(ABSENT if control.secret else initial)
            self.unfolded |= bool(self._was_shown)
        self.controls.append(control)
        return control

    def _tick(self, name: str, initial: bool) -> Control:
        return self._show(Control(name, "tick", ((True, ""),)), initial)

    def _part(self, place: PartPlace, label: str, adder: Control | None = None) -> FormPart:
        part = FormPart(place, label, description(place.shape, label), adder=adder)
        if not part.is_closed:
            self._by_path[place.path] = part
            part.as_json = self._tick(f"{place.name}:json", False) if self.is_exact else None
            if part.as_json and part.as_json.held:
                self._fill_json(part, place)
            else:
                self._fill(part, place)
        return part

    def _fill(self, part: FormPart, place: PartPlace, shared: PartPlace | None = None) -> None:
        """`shared` is where the fields stand that all kinds have, once a kind is picked."""
        shape = place.shape.present
        if place.path and (len(place.path) > DEEPEST or is_leaf(shape)):
            self._fill_control(part, place)
        elif kinds := kinds_of(shape):
            self._fill_kinds(part, place, kinds, shared or place)
        elif ("object" in shape.types and shape.names) or not place.path:
            self._fill_fields(part, place, shared or place)
        elif "array" in shape.types and (shape.holds_secrets or input_of(shape).kind == "json"):
            self._fill_items(part, place)
        else:
            self._fill_control(part, place)

    # One control

    def _fill_control(self, part: FormPart, place: PartPlace) -> None:
        input = input_of(place.shape)
        if is_private(self._root.loose, place.path) or place.shape.holds_secrets:
            control = secret_control(place.name)
        elif (
            isinstance(place.default, bool) and len(input.options) == 2 and place.always_has_a_value
        ):
            part.control = self._tick(place.name, place.default)
            part.value = bool(part.control.held)
            return
        else:
            can_be_empty = not place.always_has_a_value
            control = control_of(input, place.name, place.default, can_be_empty=can_be_empty)
        self._read(part, place, self._show(control, place.default))

    def _fill_json(self, part: FormPart, place: PartPlace) -> None:
        name = f"{place.name}:text"
        if is_private(self._root.loose, place.path) or place.shape.holds_secrets:
            control, so_far = replace(secret_control(name), hint="As JSON."), ABSENT
        else:
            control, so_far = Control(name, "json", hint="As JSON."), self._value_so_far(place)
        self._read(part, place, self._show(control, so_far), is_json=True)

    def _value_so_far(self, place: PartPlace) -> Any:
        """What a part's usual controls hold, at the moment when JSON takes their place."""
        if f"{place.name}:text" in self._posted:
            return ABSENT
        before = len(self.controls), self.unreadable, dict(self._by_path)
        self._fill(usual := FormPart(place, ""), place)
        del self.controls[before[0] :]
        _, self.unreadable, self._by_path = before
        return usual.value

    def _read(
        self, part: FormPart, place: PartPlace, control: Control, is_json: bool = False
    ) -> None:
        part.control = control
        if control.secret and not control.text:
            # Its default cannot be shown, and is left for the run to fill in.
            return
        if place.has_default and control.held == control.showing(place.default).held:
            part.value = place.default
            return
        try:
            part.value = read_control(control, place.shape, self._posted.text("zone"), is_json)
        except Ambiguous as doubt:
            self._ask_which(part, control, doubt)
            return
        except Unusable as trouble:
            self._refuse(part, str(trouble))
            return
        if part.value is ABSENT:
            self._leave_empty(part, place, is_list=control.widget == "checkbox")

    def _ask_which(self, part: FormPart, control: Control, doubt: Ambiguous) -> None:
        """`1.500` has two readings. A pick holds only for the text that it was made for."""
        name = f"{control.name}:{zlib.crc32(control.text.encode(errors='replace')):x}"
        part.readings = self._show(Control(name, "radio", tuple(doubt.readings)), ABSENT)
        if (picked := part.readings.reply()) is None:
            self._refuse(part, "Pick what you mean, or write it in another way.")
        else:
            part.value = picked

    def _leave_empty(self, part: FormPart, place: PartPlace, *, is_list: bool = False) -> None:
        part.value = place.when_empty(is_list)
        if part.value is ABSENT and place.falls_back:
            usual = (
                ""
                if place.shape.holds_secrets
                else f" Its default is {shown(place.shape.default)}."
            )
            self._refuse(part, f"This cannot be empty.{usual}")

    def _refuse(self, part: FormPart, why: str) -> None:
        part.note, part.is_unreadable, self.unreadable = why, True, True

    # Groups

    def _fill_kinds(
        self, part: FormPart, place: PartPlace, kinds: list[tuple[str, Shape]], shared: PartPlace
    ) -> None:
        meant = meant_by(place.shape.present, place.default) if place.has_default else None
        fitting = (n for n, (_, kind) in enumerate(kinds) if kind.accepts(place.default))
        usual = next((n for n, (_, kind) in enumerate(kinds) if kind is meant), None)
        usual = next(fitting, None) if usual is None and place.has_default else usual
        options = tuple((number, words) for number, (words, _) in enumerate(kinds))
        part.pickers.append(self._show(Control(f"{place.name}:kind", "select", options), usual))
        if (picked := part.pickers[-1].reply()) is not None:
            # Each kind has controls of its own, so that no value passes from one to another.
            default = place.default if picked == usual else ABSENT
            kind = PartPlace(kinds[picked][1], f"{place.name}~{picked}", place.path, True, default)
            if len(only := kind.shape.choices or ()) == 1:
                (part.value,) = only
            else:
                self._fill(part, kind, shared)
        elif place.shape.present.names and place.required:
            self._fill_fields(part, place, shared)
        else:
            self._leave_empty(part, place)

    def _fill_fields(self, part: FormPart, place: PartPlace, shared: PartPlace) -> None:
        shape, done = place.shape.present, set[str]()
        part.value = {}
        # A condition that the values meet may bring more fields.
        while keys := [key for key in shape.names if key not in done]:
            for key in keys:
                home = shared if key in shared.shape.present.names else place
                value = self._field(part, shape, key, home.name, place)
                part.value |= {} if value is ABSENT else {key: value}
            done.update(keys)
            shape = shape.under_conditions(part.value)

    def _field(self, group: FormPart, owner: Shape, key: str, prefix: str, outer: PartPlace) -> Any:
        shape, required = owner.child(key), key in owner.required
        if shape.is_forbidden or shape.get("readOnly"):
            return ABSENT
        if len(only := shape.choices or ()) == 1 and (
            required or shape.default is not ABSENT or group.pickers
        ):
            return only[0]
        given = outer.default if isinstance(outer.default, dict) else {}
        name = f"{prefix}.{quote(key, safe='').replace('.', '%2E').replace('~', '%7E')}"
        place = PartPlace(shape, name, (*outer.path, key), required, given.get(key, shape.default))
        is_optional_group = not place.always_has_a_value and _is_plain_object(shape.present)
        adder = self._tick(f"{name}:open", place.has_default) if is_optional_group else None
        label = name_of(owner, (key,))
        group.parts.append(part := self._part(place, label[0].upper() + label[1:], adder))
        if part.is_closed:
            return place.when_empty()
        is_untouched = not required and key not in given and same(part.value, shape.default)
        may_go_unsaid = part.value is False or (self._leaves_defaults and not outer.path)
        return ABSENT if is_untouched and may_go_unsaid else part.value

    def _fill_items(self, part: FormPart, place: PartPlace) -> None:
        """An item keeps its number while others are added and taken away."""
        shape, items = place.shape.present, list[FormPart]()
        given = place.default if isinstance(place.default, list) else []
        least, most = shape.get("minItems", 0), min(shape.get("maxItems", MOST_ITEMS), MOST_ITEMS)
        # Deeper lists start empty, since a schema that holds itself would unfold without end.
        at_first = max(
            least, len(given) if place.has_default else place.required and len(place.path) < 3
        )
        posted = [n for n in range(most) if f"{place.name}.{n}:open" in self._posted]
        for number in range(min(max(at_first, max(posted, default=-1) + 1) + 1, most)):
            name, default = f"{place.name}.{number}", next(iter(given[number:]), ABSENT)
            child = shape.child(len(items))
            if child.is_forbidden:
                break
            is_fixed = shape.is_tuple and number < least
            adder = None if is_fixed else self._tick(f"{name}:open", number < at_first)
            item = PartPlace(child, name, (*place.path, len(items)), True, default)
            part.parts.append(self._part(item, f"Item {number + 1}", adder))
            items += [] if part.parts[-1].is_closed else part.parts[-1:]
        if not (values := [item.value for item in items if item.value is not ABSENT]):
            self._leave_empty(part, place, is_list=not items)
            return
        part.value = values
        for empty in items:
            if empty.value is ABSENT and not empty.note:
                self._refuse(
                    empty, "Fill this in, or untick it." if empty.adder else "Fill this in."
                )


def _is_plain_object(shape: Shape) -> bool:
    """Lists and unions need no tick box: they are left out while nothing is added or picked."""
    is_object = "object" in shape.types and bool(shape.names) and not is_leaf(shape)
    return is_object and not kinds_of(shape)
