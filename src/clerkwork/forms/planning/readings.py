"""`Do you mean...?`: put the readings of a reply to the person, and tell which one they pick.

A reading is a value and its words.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clerkwork.contracts.schema.shapes import Shape, same
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.replies import Unusable, interpret, shown
from clerkwork.forms.planning.planned import Place, PlannedQuestion, ValueQuestion
from clerkwork.forms.planning.reply_schemas import choice_schema
from clerkwork.forms.question import Question
from clerkwork.forms.verdicts import agreement
from clerkwork.forms.wording.messages import listed
from clerkwork.forms.wording.notation import shortened
from clerkwork.forms.wording.phrasing import scalar_options, sentences
from clerkwork.forms.wording.values import in_words
from clerkwork.paths import ABSENT, leaves

AS_TEXT = "text"
_CODE = re.compile(r"(?=.*[\d@])\S+")


def holds_free_text(prompt: PlannedQuestion, value: Any) -> bool:
    """Whether a value could be a remark: it has text that is neither a choice nor one code."""
    return isinstance(prompt, ValueQuestion) and any(
        isinstance(leaf, str)
        and not _CODE.fullmatch(leaf)
        and not _is_listed(prompt.place.shape.at(path), leaf)
        for path, leaf in leaves(value)
    )


def _is_listed(shape: Shape, text: str) -> bool:
    return any(text in (option.choices or ()) for option in (shape, *scalar_options(shape)))


def in_full(place: Place, value: Any) -> str:
    return shortened(in_words(place.shape, value, place.locale), place.locale)


def command_or_text(place: Place, command: str) -> list[list[Any]]:
    return [
        [command, place.say("confirm.command", command=command)],
        [AS_TEXT, place.say("confirm.as_typed")],
    ]


def which_reading(prompt: PlannedQuestion, readings: Sequence[Any], *, named: bool) -> Question:
    """The place is `named` where the words may have been meant for another."""
    place, choices = prompt.place, [value for value, _ in readings]

    def asking(words: str) -> str:
        if named:
            return place.say("confirm.text", value=words)
        return place.say("confirm.reading", readings=words)

    if len(readings) > 1:
        numbered = _is_numbered(readings)
        names = [
            f"({n}) {words}" if numbered else words for n, (_, words) in enumerate(readings, 1)
        ]
        text, how = asking(listed(names, place.locale)), ""
    elif holds_free_text(prompt, choices[0]):
        # The place is named, or a yes could be meant for what the words themselves say.
        text, how = (
            place.say("confirm.text", value=in_full(place, choices[0])),
            place.say("how.text"),
        )
        choices = ["yes", "no"]
    else:
        text, how = asking(readings[0][1]), place.say("how.reading")
    return replace(
        prompt.question,
        kind="choose",
        text=sentences(text, how),
        schema=choice_schema(choices),
        choices=tuple(choices),
        can_skip=False,
        how=how,
    )


def _is_numbered(readings: Sequence[Any]) -> bool:
    return len(readings) > 1 and not any(words in ("1", "2") for _, words in readings)


def picked_reading(prompt: PlannedQuestion, reply: Any, readings: Sequence[Any]) -> Any:
    """The reading that a reply picks, or `ABSENT`. A remark made twice is no yes to it."""
    if len(readings) == 1 and holds_free_text(prompt, readings[0][0]):
        return readings[0][0] if agreement(reply) else ABSENT
    for position, (value, words) in enumerate(readings, 1):
        names = [shown(value), words, *([str(position)] if _is_numbered(readings) else [])]
        if same(reply, value) or shown(reply).strip(" ().") in names:
            return value
    if len(readings) == 1:
        return readings[0][0] if agreement(reply) else ABSENT
    return _named(reply, readings, prompt.place.locale)


def _named(reply: Any, readings: Sequence[Any], locale: Locale) -> Any:
    if isinstance(reply, str) and not any(map(str.isdigit, reply)):
        with suppress(Unusable):
            words = [words for _, words in readings]
            chosen = interpret(Question("choose", "", choices=tuple(words)), reply, locale)
            return readings[words.index(chosen)][0]
    return ABSENT
