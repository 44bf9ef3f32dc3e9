"""The places of a call that a line can fill, and what a reader is shown of a question."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.schema.marked_fields import is_private
from clerkwork.contracts.schema.shapes import Shape
from clerkwork.forms.form import Form
from clerkwork.forms.parsing.expressions import is_converted, with_name
from clerkwork.forms.parsing.grammar.field import NEARBY_KEYWORD
from clerkwork.forms.planning.planned import can_be_typed
from clerkwork.forms.planning.reply_schemas import reply_schema
from clerkwork.forms.planning.units import units_nearby
from clerkwork.forms.question import Question
from clerkwork.forms.reading.pointing import Schema
from clerkwork.forms.wording.names import name_of
from clerkwork.paths import Path

# A reading stays small. The fields that are being asked for come first.
MOST_FIELDS = 40
_DEEPEST = 4
# Shown in place of a question whose own words may quote a value that a model proposed.
_NEUTRAL_TEXTS = {
    "approve": "May I go ahead?",
    "confirm": "I have a value for {name}. Is it right?",
    "": "What should {name} be?",
}


def field_schema(contract: Contract, path: Path) -> Schema | None:
    """The schema of a reply that gives this place, if it is no secret and a line could."""
    shape = contract.shape.at(path)
    if is_private(contract.shape.loose, path) or shape.holds_secrets or not can_be_typed(shape):
        return None
    return _named(reply_schema(shape), contract, path)


def _named(schema: Schema, contract: Contract, path: Path) -> Schema:
    """The field's own name may tell its unit, as `weight_kg` does."""
    title, key = name_of(contract.shape, path), str(path[-1]) if path else ""
    is_told = key.replace("_", " ").casefold() in title.casefold()
    return with_name({**schema, "title": title}, "" if is_told else key)


def fields_of(form: Form) -> dict[Path, Schema]:
    contract, fields = form.contract, dict[Path, Schema]()
    for question in form.questions:
        about_a_value = question.kind == "confirm" or form.says_back(question.path)
        schema = field_schema(contract, question.path) if about_a_value else question.schema
        if schema is not None and not question.secret:
            fields[question.path] = (
                schema if about_a_value else _named(schema, contract, question.path)
            )
    for path in islice(_places(contract.shape, form.values, ()), MOST_FIELDS):
        if path not in fields and (schema := field_schema(contract, path)) is not None:
            fields[path] = schema
    return {
        path: with_units(schema, contract, form.values, path)
        for path, schema in islice(fields.items(), MOST_FIELDS)
    }


def with_units(schema: Schema, contract: Contract, values: Mapping[str, Any], path: Path) -> Schema:
    return {**schema, **units_nearby(contract, values, path)} if is_converted(schema) else schema


def shown_to_reader(schema: Schema) -> dict[str, Any]:
    return {keyword: value for keyword, value in schema.items() if keyword != NEARBY_KEYWORD}


def _places(shape: Shape, value: Any, path: Path) -> Iterator[Path]:
    if path and can_be_typed(shape):
        yield path
    elif len(path) < _DEEPEST and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _places(shape.present.child(index), item, (*path, index))
    elif len(path) < _DEEPEST and isinstance(value, dict):
        for name in shape.present.names:
            if not (child := shape.present.child(name)).get("readOnly"):
                yield from _places(child, value.get(name), (*path, name))


def for_a_reader(question: Question, schema: Schema | None, says_back: bool) -> Question:
    """The question without any value of the call."""
    kind = "confirm" if says_back else question.kind
    name = (schema or {}).get("title", "it")
    neutral = _NEUTRAL_TEXTS.get(kind, _NEUTRAL_TEXTS[""]).format(name=name)
    text = question.field_text if kind == "missing" else neutral
    return Question(kind, text, question.path, shown_to_reader(schema or {"type": "boolean"}))
