"""Questions with a few ways on: which alternative, and what to do with a value that has no place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from clerkwork.contracts.declarations import is_satisfiable
from clerkwork.contracts.schema.shapes import Shape, type_of
from clerkwork.contracts.violations import meant_field
from clerkwork.forms.planning.alternatives import discriminator, labelled, options_in_words, tag_of
from clerkwork.forms.planning.planned import (
    Change,
    NameQuestion,
    OptionQuestion,
    Place,
    PlannedQuestion,
)
from clerkwork.forms.planning.state import PICKED, FormState
from clerkwork.forms.wording.messages import listed, say
from clerkwork.forms.wording.names import label, name_of
from clerkwork.forms.wording.notation import visible
from clerkwork.forms.wording.phrasing import description, sentences
from clerkwork.paths import ABSENT, Path

START_AGAIN = "start again"
_MOST_OFFERED = 50


def which_alternative(place: Place, value: Any) -> PlannedQuestion:
    shape, options = place.shape, labelled(place.shape)
    name, in_words = discriminator(shape), options_in_words(shape, place.locale)
    titled = [(choice, str(option.branch.get("title", ""))) for choice, option in options]
    names = [
        f"{words} ({title})" if " " in title and title != choice else words
        for words, (choice, title) in zip(in_words, titled, strict=True)
    ]
    is_tagged = name is not None and all(tag_of(o, name) == c for c, o in options)
    if is_tagged or all(choice == title for choice, title in titled):
        asks = place.say("ask.kind")
    else:
        asks = place.say("ask.way" if place.path else "ask.any_way")
    if value is not ABSENT and value != {}:
        asks = sentences(place.say("fault.alternative"), asks)
    rest = sentences(
        description(shape, place.label) if place.path else "",
        place.say("needs.choices", choices=_one_of(place, names)),
    )
    return OptionQuestion(
        place,
        "choose",
        f"{asks} {rest}",
        [(choice, partial(_picking, place, choice, option)) for choice, option in options],
        in_words,
        {title: choice for choice, title in titled if title},
        key=(name,) if is_tagged and name is not None else (),
        takes_whole=True,
    )


def _one_of(place: Place, names: list[str]) -> str:
    """Names that are lists themselves are parted by semicolons."""
    conjunction = listed(["", ""], place.locale, "and")
    if names[1:] and any(conjunction in name for name in names):
        return place.say("needs.last_choice", most="; ".join(names[:-1]), last=names[-1])
    return listed(names, place.locale)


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
    text = sentences(place.say("ask.whether"), description(place.shape, place.label))
    titles = [place.say("yes"), place.say("no")]
    return OptionQuestion(_quietly(place), "choose", text, options, titles, takes_whole=True)


def _quietly(place: Place) -> Place:
    """For a question that is itself about leaving out, so that it need not offer to skip."""
    return replace(place, exit=place.exit and replace(place.exit, offer=""), reason="")


def leave_out(place: Place, why: str) -> PlannedQuestion:
    change: Change = partial(FormState.without, path=place.path)
    text = sentences(why, place.say("repair.leave_out"))
    return OptionQuestion(_quietly(place), "correct", text, [("yes", change)], [place.say("yes")])


def stray_field(place: Place, owner: Shape, siblings: dict[str, Any]) -> PlannedQuestion:
    """A field that a closed object does not have."""
    outer, key, locale = place.path[:-1], str(place.path[-1]), place.locale
    code, whole = "fault.stray_in" if outer else "fault.stray", label(place.root, outer, locale)
    why = say(code, locale, key=visible(key[:100]), what=whole)
    meant = None if key in owner.names else meant_field(key, owner, siblings)
    if meant is None:
        return leave_out(place, why)
    options: list[tuple[Any, Change]] = [
        ("yes", partial(FormState.renaming, old=place.path, new=(*outer, meant))),
        ("no", partial(FormState.without, path=place.path)),
    ]
    name = name_of(owner, (meant,))
    text = sentences(why, place.say("repair.rename", name=place.say("label.name", name=name)))
    titles, aliases = [place.say("yes"), place.say("no")], {meant: "yes", name: "yes"}
    return OptionQuestion(_quietly(place), "correct", text, options, titles, aliases)


def not_an_object(place: Place) -> PlannedQuestion:
    return _start_again(place, place.say("fault.not_an_object"))


def _again(place: Place) -> list[tuple[Any, Change]]:
    return [(START_AGAIN, partial(FormState.reopening, path=place.path))] if place.path else []


def _start_again(place: Place, why: str) -> PlannedQuestion:
    text = sentences(why, place.say("repair.start_again"))
    titles, aliases = [place.say("repair.again")] if place.path else [], {"yes": START_AGAIN}
    return OptionQuestion(
        place, "choose", text, _again(place), titles, aliases, takes_whole=True, may_recur=True
    )


def too_many_items(place: Place, items: list[Any]) -> PlannedQuestion:
    most = place.shape.get("maxItems")
    options: list[tuple[Any, Change]] = [
        (f"keep the first {most}", partial(_keeping_first, place.path, most)),
        *_again(place),
    ]
    keep, again = place.say("repair.keep_first", count=most), place.say("repair.again")
    text = place.say("repair.too_many", given=len(items), most=most, keep=keep, again=again)
    return OptionQuestion(place, "choose", text, options, [keep, again], takes_whole=True)


def _keeping_first(path: Path, most: int, state: FormState) -> FormState:
    # Set apart from `setting`, which would count the items that stay as confirmed.
    kept = state.setting(path, state.at(path)[:most])
    return replace(kept, unconfirmed=state.unconfirmed)


def conflict(place: Place, value: Any) -> PlannedQuestion:
    """Each part of a list or object is valid, and yet the whole is not."""
    shape = place.shape
    if isinstance(value, list):
        return which_to_change(place, value, place.say("fault.entries"))
    if len(value) < shape.get("minProperties", 0):
        return _which_to_add(place, value)
    optional = [key for key in value if key not in shape.required][:_MOST_OFFERED]
    spare = [k for k in optional if shape.accepts({n: v for n, v in value.items() if n != k})]
    dropping: dict[str, Change] = {
        key: partial(FormState.without, path=(*place.path, key)) for key in optional
    }
    options: list[tuple[Any, Change]]
    inside = "_in" if place.path else ""
    is_crowded = len(value) > shape.get("maxProperties", len(value))
    if len(spare) == 2 and not is_crowded:
        titles = _titles(place, spare)
        only = place.say(f"fault.only_one{inside}", names=_named(place, titles, "and"))
        text = sentences(only, place.say("repair.keep_which"))
        options = [(spare[0], dropping[spare[1]]), (spare[1], dropping[spare[0]])]
    elif spare := (optional if is_crowded or (not spare and _is_overfull(shape, value)) else spare):
        titles = _titles(place, spare)
        which = place.say("repair.drop_which", names=_named(place, titles))
        text = sentences(place.say(f"fault.crowded{inside}"), which)
        options = [(key, dropping[key]) for key in spare]
    else:
        return which_to_change(place, value, place.say(f"fault.details{inside}"))
    return OptionQuestion(place, "choose", text, options, titles, takes_whole=True)


def _titles(place: Place, keys: Sequence[str]) -> list[str]:
    """Fields in words. An entry of a map keeps its key, as does a field that shares its title."""
    shape = place.shape
    names = [name_of(shape, (k,)) if k in shape.loose.names else visible(k[:100]) for k in keys]
    return distinct(names, keys)


def distinct(titles: Sequence[str], keys: Sequence[str]) -> list[str]:
    """The titles, with its key in place of each one that could mean another choice too."""
    counts = Counter(title.casefold() for title in titles)
    return [
        title if counts[title.casefold()] == 1 and (title == key or title not in keys) else key
        for title, key in zip(titles, keys, strict=True)
    ]


def _named(place: Place, titles: list[str], last: Literal["and", "or"] = "or") -> str:
    return listed((place.say("label.name", name=title) for title in titles), place.locale, last)


def _is_overfull(shape: Shape, value: dict[str, Any]) -> bool:
    """Whether the object would do with its required fields alone."""
    return shape.accepts({key: item for key, item in value.items() if key in shape.required})


def _which_to_add(place: Place, value: dict[str, Any]) -> PlannedQuestion:
    names = [name for name in _askable(place.shape) if name not in value]
    if not names:
        return NameQuestion(place, "missing", tuple(value))
    titles = _titles(place, names)
    text = place.say("repair.add_which", names=_named(place, titles))
    return OptionQuestion(place, "choose", text, _reopening(place, names), titles, takes_whole=True)


def which_to_change(place: Place, value: Any, why: str) -> PlannedQuestion:
    if isinstance(value, list):
        return _start_again(place, why)
    if not (names := list(dict.fromkeys([*_askable(place.shape), *value]))[:_MOST_OFFERED]):
        return _start_again(place, why) if place.path else NameQuestion(place, "missing")
    titles, options = _titles(place, names), _reopening(place, names) + _again(place)
    text = sentences(why, place.say("repair.change_which", names=_named(place, titles)))
    if place.path:
        titles.append(again := place.say("repair.again"))
        text = sentences(text, place.say("repair.or_again", again=again))
    return OptionQuestion(place, "choose", text, options, titles, takes_whole=True, may_recur=True)


def _askable(shape: Shape) -> list[str]:
    fields = {name: shape.child(name) for name in shape.names}
    return [n for n, field in fields.items() if is_satisfiable(field) and not field.get("readOnly")]


def _reopening(place: Place, names: list[str]) -> list[tuple[Any, Change]]:
    return [(name, partial(FormState.reopening, path=(*place.path, name))) for name in names]
