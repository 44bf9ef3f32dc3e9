"""Turn a violation into the question that a good clerk would ask."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import MutuallyExclusive, Requires, SumAtMost
from clerkwork.contracts.values import Path, value_at
from clerkwork.contracts.violations import Violation
from clerkwork.forms.question import Kind, Question

_BOUNDS = {"maximum": "the most", "minimum": "the least"}


def question_for(contract: Contract, violation: Violation, values: Mapping[str, Any]) -> Question:
    path, rule = violation.path[:1], violation.rule
    if isinstance(rule, Requires):
        text = f"Since you chose {_label(rule.fields[:1])}, what is the {_label(path)}?"
        return _about(contract, "follow-up", path, text)
    if isinstance(rule, MutuallyExclusive):
        given = [str(each[0]) for each in rule.given(values)]
        text = f"I can use only one of {_listed(given, 'and')}. Which shall I keep?"
        return Question("choose", text, path, {"type": "string", "enum": given}, tuple(given))
    if isinstance(rule, SumAtMost):
        return _lower(contract, rule, values)
    if violation.keyword == "required":
        return _about(contract, "missing", path, f"What is the {_label(path)}?")
    if violation.keyword == "additionalProperties":
        text = f"I have no place for {path[0]}. Shall I leave it out?"
        return Question("correct", text, path, {"type": "boolean"})
    if violation.keyword in _BOUNDS:
        bound = _figure(contract.fields[str(path[0])][violation.keyword])
        text = f"{bound} is {_BOUNDS[violation.keyword]} I can take for the {_label(path)}."
        return _about(contract, "correct", path, f"{text} What should it be?")
    return _about(contract, "correct", path, f"That {_label(path)} won't do. What should it be?")


def confirmation(contract: Contract, path: Path, values: Mapping[str, Any]) -> Question:
    value = value_at(values, path)
    text = f"I have {value} as the {_label(path)}, but not from you. Is it right? Say yes, or give"
    return _about(contract, "confirm", path, f"{text} the {_label(path)}.")


def _lower(contract: Contract, rule: SumAtMost, values: Mapping[str, Any]) -> Question:
    terms = {str(path[0]): term for path, term in rule.terms(values).items()}
    total = sum(terms.values(), Decimal())
    room = {field: term - (total - rule.limit) for field, term in terms.items()}
    able = [f for f in rule.fields if room[f] >= contract.fields[f].get("minimum", room[f])]
    field = (able or rule.fields)[-1]
    text = (
        f"The {_listed((_label((f,)) for f in rule.fields), 'and')} come to {_figure(total)}, and "
        f"the limit is {_figure(rule.limit)}. Could the {_label((field,))} be lower, "
        f"{_figure(room[field])} at most?"
    )
    return _about(contract, "lower", (field,), text)


def _about(contract: Contract, kind: Kind, path: Path, text: str) -> Question:
    schema = contract.fields[str(path[0])]
    choices = tuple(schema.get("enum", ()))
    if choices:
        text += f" It can be {_listed(map(str, choices), 'or')}."
    return Question(kind, text, path, schema, choices, path[0] in contract.secret_fields)


def _label(path: Path) -> str:
    return " ".join(map(str, path)).replace("_", " ")


def _listed(words: Iterable[str], last: str) -> str:
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


def _figure(number: float | Decimal) -> str:
    return f"{Decimal(str(number)).normalize():f}"
