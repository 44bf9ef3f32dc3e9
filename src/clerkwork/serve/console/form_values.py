"""What the controls of a form mean as JSON values, and what a run would ask about those values."""

from collections.abc import Iterator
from typing import Any

from clerkwork.contracts.contract import Contract, Loader, SomeValues
from clerkwork.contracts.rules import Check, Rule
from clerkwork.contracts.schema.shapes import Shape, per_shape
from clerkwork.forms.form import Form
from clerkwork.forms.parsing.replies import Ambiguous, Unusable, as_json, interpret, shown
from clerkwork.forms.planning.alternatives import labelled
from clerkwork.forms.planning.reply_schemas import reply_schema
from clerkwork.forms.question import Question
from clerkwork.forms.wording.phrasing import kind_in_words, scalar_options
from clerkwork.paths import ABSENT
from clerkwork.serve.console.controls import Control
from clerkwork.serve.inputs import input_of

_TYPES = {
    name: {"type": name} for name in ("string", "number", "integer", "boolean", "array", "object")
}


@per_shape
def kinds_of(shape: Shape) -> list[tuple[str, Shape]]:
    """The alternatives that a person has to choose among, each with its words. Else none."""
    kinds = [(shown(label), option) for label, option in labelled(shape)]
    if shape.names and not any(option.branch.loose.all_of("properties") for _, option in kinds):
        # The alternatives only say which fields go together.
        kinds = []
    elif not kinds:
        types = shape.types - ({"integer"} if "number" in shape.types else set())
        options = [shape.joined(schema) for name, schema in _TYPES.items() if name in types]
        kinds = [(kind_in_words(option), option) for option in options]
    return kinds if len(kinds) > 1 else []


def read_control(control: Control, shape: Shape, zone: str, is_json: bool) -> Any:
    """The value in a control, or `ABSENT` if it is empty. Raises `Unusable`."""
    if (reply := control.reply(zone)) is None:
        return ABSENT
    if control.is_picked:
        return reply
    input = input_of(shape)
    if is_json or input.kind == "json":
        if (value := as_json(reply)) is ABSENT:
            raise Unusable("This has to be JSON.")
        return value
    item = input.shape.child(0)
    if input.kind == "list" and input_of(item).kind not in ("integer", "number"):
        return [_read_text(item, line) for line in reply.split("\n") if line.strip()]
    return _read_text(shape, reply, control.secret)


def _read_text(shape: Shape, typed: str, secret: bool = False) -> Any:
    # Spaces around one line are a slip. Several lines are a document, whose own spacing matters.
    text, input = typed if secret or "\n" in typed.strip() else typed.strip(), input_of(shape)
    for choice, words in input.options:
        if text.casefold() in (shown(choice).casefold(), words.casefold()) and not secret:
            return text if any(text == other for other, _ in input.options) else choice
    if input.kind == "string" and (not input.formats or shape.accepts(text)):
        return text
    fits_as_text = input.kind == "mixed" and _takes_any_text(shape) and shape.accepts(text)
    try:
        value = interpret(Question("missing", "", schema=reply_schema(shape), secret=secret), text)
    except Unusable as trouble:
        if isinstance(trouble, Ambiguous) or not fits_as_text:
            raise
        return text
    return text if fits_as_text and not shape.accepts(value) else value


def _takes_any_text(shape: Shape) -> bool:
    """A decimal's schema also takes text, which has to be a number all the same."""
    return any(
        "string" in o.types and not o.get("format") and not o.choices for o in scalar_options(shape)
    )


def follow_ups(contract: Contract, values: dict[str, Any]) -> Iterator[Question]:
    """What a run would ask, beyond what is plainly still to fill."""
    asked = Form(contract, values).questions
    yield from (question for question in asked if question.kind != "missing")
    # A form comes to its rules last. Those that do not depend on an open field need not wait.
    unsettled = {question.path[0] for question in asked if question.path}
    given = {key: value for key, value in values.items() if key not in unsettled}
    rules = [
        rule
        for rule in contract.rules
        if (fields := {path[0] for path in rule.paths}) & given.keys() and not fields & unsettled
    ]
    if rules:
        required = [key for key in contract.shape.required if key not in unsettled]
        schema = contract.schema | {"required": required}
        rest = Contract(contract.name, schema, rules, loader=_typed(contract, rules))
        yield from (q for q in Form(rest, given).questions if q.kind != "missing")


def _typed(contract: Contract, rules: list[Rule]) -> Loader | None:
    """A check takes values of the types that the function declares."""
    if (load := contract.loader) and any(isinstance(rule, Check) for rule in rules):
        return lambda values: load(SomeValues(values))
    return None
