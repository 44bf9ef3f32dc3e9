"""Read a reply that names one of several choices, or gives its place in the list."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from clerkwork.contracts.schema.shapes import NUMBERS, type_of
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.converted import read_converted
from clerkwork.forms.parsing.expressions import is_ordinal
from clerkwork.forms.parsing.grammar.field import Field
from clerkwork.forms.parsing.json_text import folded, shown
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.verdicts import agreement
from clerkwork.forms.wording.messages import say
from clerkwork.forms.wording.notation import written

_FIGURE = re.compile(r"(?<![^\W_])[0-9]+(?:[.,][0-9]+)*")


def read_choice(
    text: str, choices: Sequence[Any], titles: Mapping[str, Any], locale: Locale
) -> Any:
    named = [(shown(choice), choice) for choice in choices] + list(titles.items())
    named += [(json.dumps(choice), choice) for choice in choices if not isinstance(choice, str)]
    names = {folded(name) for name, _ in named}
    named += [(written(choice, locale), choice) for choice in choices if type(choice) is bool]
    agrees = agreement(text)
    is_verdict = agrees is not None and {"yes", "no"} <= names
    for spelling in (str, str.casefold, folded, _without_stops):
        wanted = spelling(shown(agrees) if is_verdict and spelling is folded else text)
        found = {repr(each): each for name, each in named if spelling(name) == wanted}
        # Among countries, "no" may be a refusal and not Norway.
        may_refuse = spelling is not str and wanted == "no" and "NO" in choices and not is_verdict
        if len(found) == 1 and not may_refuse:
            return found.popitem()[1]
        if found:
            raise _which_of(found.values(), locale)
    return _read_number(text, choices, named, locale)


def _without_stops(text: str) -> str:
    """`Dr. Weber` is `Dr Weber`, and `1.5` is not `15`."""
    return folded(re.sub(r"(?<=[^\W\d])\.(?= |$)", "", text))


def _read_number(
    text: str, choices: Sequence[Any], named: Sequence[tuple[str, Any]], locale: Locale
) -> Any:
    """A number is a choice's own, as in "3 days", or its place. Where those differ, it asks."""
    bare = re.sub(r"^[#(]|(?<=[0-9])[.)]$| one$", "", text.rstrip("!"), flags=re.I)
    number = None
    with suppress(Unusable):
        number = read_converted(bare, Field("number"), locale)
    if number is None or not re.fullmatch(r"[-+\w\s.,']+", bare):
        raise Unusable(say("reply.no_such_choice", locale))
    is_place = text[0] in "#(" or is_ordinal(bare, locale)
    equal = [each for each in choices if type_of(each) in NUMBERS and each == number]
    if equal and not is_place:
        return equal[0]
    own = [each for name, each in named if str(number) in _FIGURE.findall(name)]
    placed = [choices[number - 1]] if type(number) is int and 1 <= number <= len(choices) else []
    meant = list({repr(each): each for each in own + placed}.values())
    if not meant:
        raise Unusable(say("reply.no_such_choice", locale))
    # Among numbers, a number is more likely a wrong value than a place.
    is_among_numbers = any(_FIGURE.match(name.lstrip("-$€£")) for name, _ in named)
    if len(meant) > 1 or not placed or (is_among_numbers and not own and not is_place):
        raise _which_of(meant, locale)
    return meant[0]


def _which_of(choices: Iterable[Any], locale: Locale) -> Ambiguous:
    readings = [(each, written(each, locale)) for each in choices]
    return Ambiguous(readings, say("reply.exactly", locale))
