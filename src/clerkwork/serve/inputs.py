"""The kind of input that a value needs. Web forms and MCP's elicitation each draw it their way."""

from typing import Any, Literal, NamedTuple, TypeAlias

from clerkwork.contracts.schema.shapes import COMPOSITES, NUMBERS, Shape
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.planning.alternatives import is_leaf
from clerkwork.forms.question import Question
from clerkwork.forms.wording.phrasing import choice_titles, is_only_decimal, scalar_options
from clerkwork.journal.encoding import dumps

# `choices` is any number of the choices, `list` holds plain values, and `mixed` is one plain value
# that may be of several types.
InputKind: TypeAlias = Literal[
    "boolean", "choice", "choices", "integer", "number", "string", "mixed", "list", "json"
]


class Input(NamedTuple):
    kind: InputKind
    shape: Shape
    # Each choice with its words. For `mixed`, those among its alternatives.
    options: tuple[tuple[Any, str], ...] = ()

    @property
    def formats(self) -> set[str]:
        return set(self.shape.loose.all_of("format")) if self.kind == "string" else set()


def input_for(question: Question) -> Input:
    found = input_of(Shape.of(question.schema))
    if question.choices and found.kind != "choices":
        kind: InputKind = "boolean" if found.kind == "boolean" else "choice"
        return Input(kind, found.shape, _options(found.shape, question.choices))
    return found


def input_of(whole: Shape) -> Input:
    shape = whole.present
    types = shape.types - {"null"}
    if types == {"boolean"}:
        return Input("boolean", shape, _options(shape, shape.choices or (True, False)))
    if options := _options(shape, shape.choices):
        return Input("choice", shape, options)
    if types == {"array"} and not shape.is_tuple and is_leaf(item := shape.child(0).present):
        options = _options(item, item.choices)
        return Input("choices" if options else "list", shape, options)
    if types and types <= COMPOSITES:
        return Input("json", shape)
    alternatives = scalar_options(shape) if shape.alternatives else []
    if options := _options(shape, tuple(c for each in alternatives for c in each.choices or ())):
        return Input("mixed", shape, options)
    if is_only_decimal(shape) or (types and types <= NUMBERS):
        return Input("integer" if types == {"integer"} else "number", shape)
    return Input("string" if types == {"string"} else "mixed", shape)


def _options(shape: Shape, choices: tuple[Any, ...] | None) -> tuple[tuple[Any, str], ...]:
    titles = {dumps(choice): title for choice, title in choice_titles(shape)}
    return tuple((c, titles.get(dumps(c)) or shown(c)) for c in choices or () if c is not None)
