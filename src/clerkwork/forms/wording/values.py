"""Whole values as a person reads them, for approving or confirming them."""

from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import exact
from clerkwork.contracts.schema.shapes import Shape, same
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.names import name_of
from clerkwork.forms.wording.notation import in_quotes, moment, number
from clerkwork.forms.wording.phrasing import choice_titles
from clerkwork.paths import Path
from clerkwork.secrets.wrap import MASK, Secret


def describe_values(
    contract: Contract, values: dict[str, Any], locale: Locale
) -> list[tuple[Path, str, str]]:
    """The path, title and value of every argument, in the contract's order, with secrets masked."""
    root, wrapped = contract.shape, contract.wrap_secrets(values)
    return [
        ((key,), _title(root, key), in_words(root.at((key,)), wrapped[key], locale))
        for key in sorted(wrapped, key=lambda key: contract.position((key,)))
    ]


def in_words(shape: Shape, value: Any, locale: Locale, *, is_inner: bool = False) -> str:
    """A whole value. Text is quoted, so that no part of it can pass for another value."""
    if type(value) is Secret:
        return MASK if value.shown is None else in_quotes(value.shown)
    if value is None or value == [] or value == {}:
        return say("value.none" if value is None else "value.empty", locale)
    if isinstance(value, dict | list):
        text = _parts(shape, value, locale)
        return f"({text})" if is_inner else text
    if isinstance(value, bool):
        return say("yes" if value else "no", locale)
    if not isinstance(value, str) or (shape.is_decimal and exact(value) is not None):
        text = number(value, locale)
    else:
        text = moment(shape, value, locale) or in_quotes(value)
    title = next((title for choice, title in choice_titles(shape) if same(choice, value)), "")
    return f"{text} ({title})" if title else text


def has_groups(value: Any) -> bool:
    """Whether it is, or holds, named fields or lists within a list, which no sentence can hold."""
    if isinstance(value, list):
        return any(isinstance(item, dict | list) and item for item in value)
    return isinstance(value, dict) and bool(value)


def outline(shape: Shape, value: Any, locale: Locale) -> list[str]:
    """The lines of a value that `has_groups`: fields after dashes, and items after numbers."""
    lines = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        inner, is_item = shape.at((key,)), isinstance(key, int)
        is_flat = isinstance(item, dict) and not any(map(has_groups, item.values()))
        below = (
            outline(inner, item, locale) if has_groups(item) and not (is_item and is_flat) else []
        )
        text = "" if below else in_words(inner, item, locale)
        if is_item:
            lines += indented(f"{key + 1}. {text}", below)
        else:
            named = say("value.named", locale, name=_title(shape, str(key)), value=text)
            lines += indented(f"- {named}", below)
    return lines


def indented(heading: str, lines: list[str]) -> list[str]:
    return [heading.rstrip(), *(f"  {line}" for line in lines)]


def _parts(shape: Shape, value: dict[str, Any] | list[Any], locale: Locale) -> str:
    if isinstance(value, list):
        items = [in_words(shape.at((n,)), v, locale, is_inner=True) for n, v in enumerate(value)]
        # A comma would run into the one in `2,5` or in a date.
        return ("; " if any("," in item for item in items) else ", ").join(items)
    return "; ".join(
        say(
            "value.named",
            locale,
            name=_title(shape, key),
            value=in_words(shape.at((key,)), item, locale, is_inner=True),
        )
        for key, item in value.items()
    )


def _title(owner: Shape, key: str) -> str:
    """A key that the schema does not declare is data, and is shown exactly."""
    return name_of(owner, (key,)) if key in owner.loose.names else in_quotes(key)
