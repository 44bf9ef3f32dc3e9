"""Someone who enters a given value into a console form, and valid values for them to enter."""

import json

from clerkwork.contracts.schema.shapes import type_of
from clerkwork.paths import ABSENT
from clerkwork.serve.console.controls import Posted
from clerkwork.serve.console.form_values import kinds_of
from clerkwork.serve.console.html_form import HtmlForm
from support.person import FORMATS, attempt

TEXTS = ["word", "Li, Ann", "/skip", "007", "true", '"quoted"', "two\n  lines\n", "1.500", "é ß 字"]
RARE_TEXTS = ["", " padded "]
NUMBERS = [0, 1, 7, 1500, -3, 1.5, 1.234, 0.001]


def sample(shape, chance, depth=0):
    """A value that fits, if one is found in a few tries."""
    for _ in range(8):
        if shape.accepts(value := _guess(shape, chance, depth)):
            break
    return value


def _guess(shape, chance, depth):
    if shape.choices:
        return chance.choice(shape.choices)
    if shape.alternatives:
        return _guess(chance.choice(shape.alternatives), chance, depth)
    kinds = sorted(shape.types)
    kind = chance.choice(kinds) if kinds and depth < 8 else "null"
    if kind == "object":
        return {
            key: sample(shape.child(key), chance, depth + 1)
            for key in shape.names
            if not shape.child(key).get("readOnly")
            and (
                key in shape.required
                or chance.random() < min(0.5, 4 / len(shape.names)) / (depth + 1)
            )
        } or ({"key": sample(shape.child("key"), chance, depth + 1)} if not shape.names else {})
    if kind == "array":
        length = shape.get("minItems", chance.choice([0, 1, 1, 1, 2, 2, 3]))
        return [sample(shape.child(n), chance, depth + 1) for n in range(length)]
    if kind == "string" and shape.get("format") == "decimal":
        return chance.choice(["12.50", "0.10"])
    if kind == "string" and shape.get("format") not in FORMATS and not shape.get("pattern"):
        local = {"date-time-local": "2027-01-05T14:30:00"}.get(shape.get("format"))
        return local or chance.choice(RARE_TEXTS if chance.random() < 0.05 else TEXTS)
    if kind in ("number", "integer") and chance.random() < 0.7:
        return chance.choice(NUMBERS)
    keywords = ("pattern", "format", "minimum", "maximum", "minLength", "maxLength")
    schema = {key: shape.get(key) for key in keywords if shape.get(key) is not None}
    return None if kind == "null" else attempt(schema | {"type": kind}, chance)


class FormFiller:
    """Holds a page's fields as a browser does, and sends them after each change."""

    def __init__(self, contract):
        self.contract, self.fields, self.used_json = contract, {}, False
        self.send()

    def send(self):
        pairs = [(name, value) for name, values in self.fields.items() for value in values]
        self.form = HtmlForm(self.contract, Posted([*pairs, ("zone", "UTC")]))
        exact = {"exact": ["true"]} if self.form.is_exact else {}
        self.fields = {control.name: list(control.held) for control in self.form.controls}
        self.fields |= {"shown": list(self.fields), **exact}
        return self.form

    def type(self, name, text):
        assert name in self.fields, name
        self.fields[name] = [] if text is None else [text]
        self.send()

    def enter(self, values):
        """Each round does what the page allows so far."""
        for _ in range(30):
            before = dict(self.fields)
            self._enter(self.form.top, values)
            if before == self.fields:
                return self.send()
            self.send()
        raise AssertionError("The form does not settle.")

    def _enter(self, part, value):
        if part.adder:
            self.fields[part.adder.name] = [] if value is ABSENT else ["true"]
        if part.is_closed:
            return
        if value is ABSENT:
            self.fields |= {each.name: [] for each in [part.control, *part.pickers] if each}
            for inner in part.parts:
                self._enter(inner, ABSENT)
            return
        if _needs_json(part, value):
            self.used_json, self.fields["exact"] = True, ["true"]
            if part.as_json and part.as_json.held:
                self.fields[part.control.name] = [json.dumps(value)]
            elif part.as_json:
                self.fields[part.as_json.name] = ["true"]
            return
        shape = part.place.shape.present
        for picker in part.pickers:
            kinds = [kind for _, kind in kinds_of(shape)]
            fitting = [n for n, kind in enumerate(kinds) if kind.accepts(value)]
            best = max(
                fitting,
                key=lambda n: isinstance(value, dict) and len(value.keys() & kinds[n].names),
            )
            self.fields[picker.name], shape = [str(best)], kinds[best].present
            if list(picker.held) != [str(best)]:
                return
        if part.control:
            self.fields[part.control.name] = _typed(part.control, value)
        if part.readings:
            meant = [json.dumps(value, separators=(",", ":")), json.dumps(str(value))]
            self.fields[part.readings.name] = [
                sent for sent, _ in part.readings.values if sent in meant
            ]
        for number, inner in enumerate(part.parts):
            if isinstance(value, list):
                self._enter(inner, value[number] if number < len(value) else ABSENT)
            else:
                usual = inner.place.shape.default if inner.place.falls_back else ABSENT
                wanted = value.get(inner.place.path[-1], usual)
                if wanted is not inner.place.default or wanted is ABSENT:
                    self._enter(inner, wanted)


def _typed(control, value):
    if control.widget == "tick":
        return ["true"] * value
    if control.is_picked:
        chosen = value if control.widget == "checkbox" else [value]
        return [sent for sent, _ in control.values if json.loads(sent) in chosen]
    if control.widget == "datetime-local":
        return [value.removesuffix("Z")]
    if control.widget == "lines":
        return ["\n".join(map(_text, value))]
    return [json.dumps(value) if control.widget == "json" else _text(value)]


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _needs_json(part, value):
    """The values that the manual says take the tick box `As JSON`."""
    if part.as_json and part.as_json.held:
        return True
    widget, shape = part.control and part.control.widget, part.place.shape.present
    if widget == "json":
        return False
    if value is None or value == [] or _is_odd_text(value):
        return True
    if widget == "datetime-local":
        return part.control.zoned and not value.endswith("Z")
    if widget == "checkbox":
        ticked, usual = [c for c, _ in part.control.options if c in value], part.place.default
        is_as_usual = part.place.has_default and sorted(usual, key=repr) == sorted(ticked, key=repr)
        return value != (usual if is_as_usual else ticked)
    if widget == "lines":
        return any("\n" in _text(item) or _is_odd_item(shape.child(0), item) for item in value)
    if widget and not part.control.is_picked and not part.pickers:
        return _is_odd_item(shape, value) or (widget == "password" and "\n" in _text(value))
    return (
        isinstance(value, dict)
        and bool(shape.names)
        and not value.keys() <= shape.loose.names.keys()
    )


def _is_odd_text(value):
    return (
        isinstance(value, str)
        and "\n" not in value.strip()
        and (value != value.strip() or not value)
    )


def _is_odd_item(shape, value):
    """Where several types will do, text that spells another of them."""
    if value is None or _is_odd_text(value):
        return True
    try:
        return (
            isinstance(value, str)
            and len(shape.types - {"null"}) > 1
            and type_of(json.loads(value)) in shape.types
            and not shape.is_decimal
        )
    except ValueError:
        return False
