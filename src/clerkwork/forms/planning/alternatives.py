"""The branches of a `oneOf` or `anyOf`: what each is called, and which one a value means."""

import re
from collections import Counter
from typing import Any

from clerkwork.contracts.declarations import is_satisfiable
from clerkwork.contracts.schema.shapes import COMPOSITES, TYPES, Shape, per_shape, same, type_of
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.wording.messages import listed, say
from clerkwork.forms.wording.names import words
from clerkwork.forms.wording.notation import written
from clerkwork.forms.wording.phrasing import kind_in_words, kinds_of, per_shape_and_language
from clerkwork.paths import ABSENT


@per_shape
def is_leaf(shape: Shape) -> bool:
    """Whether one typed value answers for the whole shape."""
    return shape.choices is not None or not shape.types & COMPOSITES or is_untyped(shape)


def is_untyped(shape: Shape) -> bool:
    return shape.own_types == shape.types == TYPES and not shape.alternatives


def is_nullable(shape: Shape) -> bool:
    """Whether the schema says that null will do, as opposed to saying nothing."""
    return "null" in shape.types and not is_untyped(shape) and shape.accepts(None)


@per_shape
def options_of(shape: Shape) -> list[Shape]:
    """The branches that some value other than null can take, with unions in unions opened."""
    found = []
    for option in shape.alternatives:
        if option.types - {"null"} and is_satisfiable(option):
            is_union = (
                option.branch.alternatives and not option.branch.names and not is_leaf(option)
            )
            found += options_of(option) if is_union else [option]
    return found


def tag_of(option: Shape, name: str) -> Any:
    choices = option.child(name).choices if name in option.names else None
    return choices[0] if choices and len(choices) == 1 else ABSENT


@per_shape
def discriminator(shape: Shape) -> str | None:
    """The field that best tells the branches apart, by a value that each one fixes."""
    options = options_of(shape)
    tags = {(name, repr(tag_of(option, name))) for option in options for name in option.names}
    counts = Counter(name for name, tag in sorted(tags) if tag != repr(ABSENT))
    declared = shape.get("discriminator")
    if isinstance(declared, dict) and declared.get("propertyName") in counts:
        return str(declared["propertyName"])
    return counts.most_common(1)[0][0] if counts else None


@per_shape
def labelled(shape: Shape) -> list[tuple[Any, Shape]]:
    """Each branch with the reply that chooses it: its discriminator, title, fields or type.

    Snapshots hold these, so they are the same in every language.
    """
    return list(zip(_labels(shape, UNKNOWN), options_of(shape), strict=True))


@per_shape_and_language
def options_in_words(shape: Shape, locale: Locale) -> list[str]:
    """What a person sees for each of `labelled`. A title that is a class's name is spelled out."""
    found = [
        words(name)
        if name == _title(option) and re.fullmatch(r"\w*([a-z][A-Z]|_)\w*", name)
        else written(name, locale)
        for name, option in zip(_labels(shape, locale), options_of(shape), strict=True)
    ]
    is_distinct = len(set(found)) == len(found)
    return found if is_distinct else [written(name, locale) for name, _ in labelled(shape)]


def _labels(shape: Shape, locale: Locale) -> list[Any]:
    options, tagged_by = options_of(shape), discriminator(shape)
    namers = (
        lambda option: tag_of(option, tagged_by) if tagged_by else ABSENT,
        _title,
        lambda option: _contents(option, locale),
    )
    labels: list[Any] = [ABSENT] * len(options)
    for namer in namers:
        names = [
            namer(o) if label is ABSENT else label for o, label in zip(options, labels, strict=True)
        ]
        counts = Counter(map(repr, names))
        labels = [
            name if counts[repr(name)] == 1 else label
            for name, label in zip(names, labels, strict=True)
        ]
    return [
        f"{_contents(option, locale)} ({number})" if label is ABSENT else label
        for number, (label, option) in enumerate(zip(labels, options, strict=True), 1)
    ]


def _title(option: Shape) -> Any:
    return " ".join(str(option.branch.get("title", "")).split()) or ABSENT


def _contents(option: Shape, locale: Locale) -> str:
    if option.choices and len(option.choices) <= 3:
        return listed((written(choice, locale) for choice in option.choices), locale)
    if names := option.branch.required or tuple(option.branch.names)[:3]:
        return listed(map(words, names), locale, "and")
    if kinds_of(option) != ["array"]:
        return kind_in_words(option, locale)
    return say("kind.list_of", locale, items=_items(option.child(0), locale, is_outer=True))


def _items(item: Shape, locale: Locale, *, is_outer: bool) -> str:
    kinds = kinds_of(item) if len(item.types) < 3 else []
    if kinds == ["array"] and is_outer:
        return say("items.lists_of", locale, items=_items(item.child(0), locale, is_outer=False))
    return listed([say(f"items.{kind}", locale) for kind in kinds or ["object"]], locale)


def fits_several(shape: Shape, value: Any) -> bool:
    """Whether an object is wrong because it has the fields of more than one branch of a `oneOf`."""
    if not isinstance(value, dict) or not shape.get("oneOf"):
        return False
    return sum(bool(o.branch.required) and o.branch.accepts(value) for o in options_of(shape)) > 1


def meant_by(shape: Shape, value: Any) -> Shape | None:
    """The branch that a value was meant for, where that is clear."""
    options = options_of(shape)
    if len(options) == 1 or value is ABSENT:
        return options[0] if len(options) == 1 else None
    options = [option for option in options if type_of(value) in option.types]
    if isinstance(value, dict) and (name := discriminator(shape)) is not None and name in value:
        tagged = [option for option in options if same(tag_of(option, name), value[name])]
        options = tagged or [option for option in options if tag_of(option, name) is ABSENT]
    if len(options) <= 1:
        return options[0] if options else None
    scores = [_evidence(option, value) for option in options]
    best = max(scores)
    is_clear = best[0] or (best[1] and scores.count(best) == 1) or type_of(value) not in COMPOSITES
    return options[scores.index(best)] if is_clear else None


def _evidence(option: Shape, value: Any) -> tuple[bool, int]:
    if isinstance(value, dict):
        signs = sum(key in option.branch.loose.names for key in value)
    else:
        items = value[:20] if isinstance(value, list) else []
        signs = sum(type_of(item) in option.child(n).types for n, item in enumerate(items))
    return option.branch.accepts(value), signs


def settled(shape: Shape, value: Any) -> Shape:
    """The shape under the alternatives and conditions that a value has taken."""
    shape = shape.under_conditions(value) if value is not ABSENT else shape
    option = meant_by(shape, value) if shape.alternatives else None
    return shape if option is None else settled(option, value)
