"""Questions with a few ways on: which alternative, and what to do with a value that has no place."""

from dataclasses import replace
from functools import partial
from typing import Any

from clerkwork.contracts.declarations import is_satisfiable
from clerkwork.contracts.schema.shapes import Shape, type_of
from clerkwork.contracts.violations import meant_field
from clerkwork.forms.parsing.replies import shown
from clerkwork.forms.planning.alternatives import discriminator, labelled, tag_of
from clerkwork.forms.planning.planned import (
    Change,
    NameQuestion,
    OptionQuestion,
    Place,
    PlannedQuestion,
)
from clerkwork.forms.planning.state import PICKED, FormState
from clerkwork.forms.wording.phrasing import description, label, listed, name_of, sentences
from clerkwork.paths import ABSENT, Path

START_AGAIN = "start again"
_MOST_OFFERED = 50


def which_alternative(place: Place, value: Any) -> PlannedQuestion:
    shape, options = place.shape, labelled(place.shape)
    name = discriminator(shape)
    titles = {repr(c): str(o.branch.get("title", "")) for c, o in options}
    names = [
        f"{shown(choice)} ({title})"
        if " " in (title := titles[repr(choice)]) and title != choice
        else shown(choice)
        for choice, _ in options
    ]
    is_tagged = name is not None and all(tag_of(o, name) == c for c, o in options)
    if is_tagged or all(choice == titles[repr(choice)] for choice, _ in options):
        asks = f"which kind is {place.label}?"
    else:
        asks = (
            f"how would you like to give {place.label}?" if place.path else "which can you give me?"
        )
    joined = (
        "; ".join(names[:-1]) + f"; or {names[-1]}"
        if any(" and " in n for n in names)
        else listed(names)
    )
    wrong = (
        "" if value is ABSENT or value == {} else f"I can't tell what is meant for {place.label}."
    )
    rest = sentences(description(shape, place.label) if place.path else "", f"It can be {joined}.")
    return OptionQuestion(
        place,
        "choose",
        f"{sentences(wrong, asks) if wrong else asks} {rest}",
        [(choice, partial(_picking, place, choice, option)) for choice, option in options],
        {title: choice for choice, _ in options if (title := titles[repr(choice)])},
        key=(name,) if is_tagged and name is not None else (),
        takes_whole=True,
    )


def _picking(place: Place, choice: Any, option: Shape, state: FormState) -> FormState:
    path, name = place.path, discriminator(place.shape)
    picked = [*state.note(path, PICKED, ()), choice]
    if state.at(path) is not ABSENT and type_of(state.at(path)) not in option.types:
        state = state.reopening(path)
    if name is not None and tag_of(option, name) is not ABSENT:
        state = state.setting((*path, name), tag_of(option, name))
    return state.noting(path, PICKED, picked)


def whether_given(place: Place) -> PlannedQuestion:
    """An object that may be null. Asking comes first, or a linked list would have no end."""
    options: list[tuple[Any, Change]] = [
        ("yes", partial(FormState.reopening, path=place.path)),
        ("no", partial(FormState.setting, path=place.path, value=None)),
    ]
    text = sentences(
        f"would you like to give {place.label}?", description(place.shape, place.label)
    )
    return OptionQuestion(_quietly(place), "choose", text, options, takes_whole=True)


def _quietly(place: Place) -> Place:
    """For a question that is itself about leaving out, so that it need not offer to skip."""
    return replace(place, exit=place.exit and replace(place.exit, offer=""), reason="")


def leave_out(place: Place, why: str) -> PlannedQuestion:
    change: Change = partial(FormState.without, path=place.path)
    return OptionQuestion(
        _quietly(place), "correct", f"{why} Shall I leave it out?", [("yes", change)]
    )


def stray_field(place: Place, owner: Shape, siblings: dict[str, Any]) -> PlannedQuestion:
    """A field that a closed object does not have."""
    *outer, key = place.path
    inside = f" in {label(place.root, tuple(outer))}" if outer else ""
    why = f"I have no place for {str(key)[:100]}{inside}."
    meant = None if key in owner.names else meant_field(str(key), owner, siblings)
    if meant is None:
        return leave_out(place, why)
    options: list[tuple[Any, Change]] = [
        ("yes", partial(FormState.renaming, old=place.path, new=(*outer, meant))),
        ("no", partial(FormState.without, path=place.path)),
    ]
    text = f"{why} Did you mean {meant}? If not, I will leave it out."
    return OptionQuestion(_quietly(place), "correct", text, options, {meant: "yes"})


def not_an_object(place: Place) -> PlannedQuestion:
    text = f"I can't use what I have for {place.label}, which is made up of several details."
    options: list[tuple[Any, Change]] = [
        (START_AGAIN, partial(FormState.reopening, path=place.path))
    ]
    text += " Shall we start it again?"
    return OptionQuestion(place, "choose", text, options, {"yes": START_AGAIN}, takes_whole=True)


def too_many_items(place: Place, items: list[Any]) -> PlannedQuestion:
    most = place.shape.get("maxItems")
    keep_first = f"keep the first {most}"
    options: list[tuple[Any, Change]] = [
        (keep_first, partial(_keeping_first, place.path, most)),
        (START_AGAIN, partial(FormState.reopening, path=place.path)),
    ]
    text = f"I have {len(items)} for {place.label}, and can take {most}."
    text += f" Shall I {keep_first}, or {START_AGAIN}?"
    return OptionQuestion(place, "choose", text, options, takes_whole=True)


def _keeping_first(path: Path, most: int, state: FormState) -> FormState:
    # Set apart from `setting`, which would count the items that stay as confirmed.
    kept = state.setting(path, state.at(path)[:most])
    return replace(kept, unconfirmed=state.unconfirmed)


def conflict(place: Place, value: Any) -> PlannedQuestion:
    """Each part of a list or object is valid, and yet the whole is not."""
    shape = place.shape
    if isinstance(value, list):
        return which_to_change(place, value, f"The entries of {place.label} don't go together.")
    if len(value) < shape.get("minProperties", 0):
        return _which_to_add(place, value)
    optional = [key for key in value if key not in shape.required][:_MOST_OFFERED]
    spare = [k for k in optional if shape.accepts({n: v for n, v in value.items() if n != k})]
    dropping = {key: partial(FormState.without, path=(*place.path, key)) for key in optional}
    inside = f" in {place.label}" if place.path else ""
    if len(spare) == 2 and len(value) <= shape.get("maxProperties", len(value)):
        text = f"I can use only one of {listed(spare, 'and')}{inside}. Which shall I keep?"
        options = list(zip(spare, map(dropping.get, reversed(spare)), strict=True))
        return OptionQuestion(place, "choose", text, options, takes_whole=True)  # type: ignore[arg-type]
    is_crowded = len(value) > shape.get("maxProperties", len(value))
    if spare := (optional if is_crowded or (not spare and _is_overfull(shape, value)) else spare):
        text = (
            f"I can't take all of this together{inside}. Which shall I leave out: {listed(spare)}?"
        )
        return OptionQuestion(
            place, "choose", text, [(k, dropping[k]) for k in spare], takes_whole=True
        )
    return which_to_change(place, value, f"The details{inside} don't go together.")


def _is_overfull(shape: Shape, value: dict[str, Any]) -> bool:
    """Whether the object would do with its required fields alone."""
    return shape.accepts({key: item for key, item in value.items() if key in shape.required})


def _which_to_add(place: Place, value: dict[str, Any]) -> PlannedQuestion:
    names = [name for name in _askable(place.shape) if name not in value]
    if not names:
        return NameQuestion(place, "missing", tuple(value))
    text = f"I need more for {place.label}. Which can you give me: {listed(names)}?"
    return _reopening_one(place, names, text, [])


def which_to_change(place: Place, value: Any, why: str) -> PlannedQuestion:
    again: list[tuple[Any, Change]] = []
    if place.path:
        again = [(START_AGAIN, partial(FormState.reopening, path=place.path))]
    if isinstance(value, list):
        text = f"{why} Shall we start it again?"
        return OptionQuestion(place, "choose", text, again, {"yes": START_AGAIN}, takes_whole=True)
    names = list(dict.fromkeys([*_askable(place.shape), *value]))[:_MOST_OFFERED]
    text = f"{why} Which would you like to change: {listed(names or [START_AGAIN])}?"
    text += f" Or say {START_AGAIN}." if names and again else ""
    if not names and not again:
        return NameQuestion(place, "missing")
    return _reopening_one(place, names, text, again)


def _askable(shape: Shape) -> list[str]:
    fields = {name: shape.child(name) for name in shape.names}
    return [n for n, field in fields.items() if is_satisfiable(field) and not field.get("readOnly")]


def _reopening_one(
    place: Place, names: list[str], text: str, more: list[tuple[Any, Change]]
) -> PlannedQuestion:
    options: list[tuple[Any, Change]] = [
        (name, partial(FormState.reopening, path=(*place.path, name))) for name in names
    ]
    titles = {name_of(place.root, (*place.path, name)): name for name in names}
    return OptionQuestion(place, "choose", text, options + more, titles, takes_whole=True)
