"""Where a value came from: the person, a function's result, or nobody."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from clerkwork.contracts.schema.shapes import BY_PERSON, BY_RESULT
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.expressions import expressions_in, is_converted
from clerkwork.forms.reading.pointing import (
    FIGURE,
    Schema,
    choices_named,
    correction_of,
    digit_runs,
    is_as_written,
    is_denied,
    same_value,
    spans_of,
    whole_name,
)
from clerkwork.forms.verdicts import has
from clerkwork.paths import Path, leaves

# Older lines are not searched, so a value from them is asked about.
_MOST_LINES_SEARCHED = 200


class Source(NamedTuple):
    kind: Literal["person", "result", "model", "default", "code", "guard"]
    # The person's words, or the function whose result it is.
    detail: str = ""


FROM_MODEL = Source("model")


class Said(NamedTuple):
    """A line of the person's: a message, or a reply to a question."""

    text: str
    at: float
    is_message: bool = True


class Replied(NamedTuple):
    """What the agent said. It is no evidence, unless the person agrees to it."""

    text: str
    at: float


class Given(NamedTuple):
    """A value that the person gave or confirmed for a field. With no name, it is for any field."""

    name: str
    value: Any


class Returned(NamedTuple):
    function: str
    arguments: Any
    result: Any


Item: TypeAlias = Said | Replied | Given | Returned


class Claim(NamedTuple):
    """One value of a call, whose source is wanted."""

    path: Path
    value: Any
    schema: Schema
    # `person` or `result:NAME`, if only that source counts.
    by: str | None = None

    @property
    def name(self) -> str:
        return name_in(self.path)

    @property
    def may_be_the_persons(self) -> bool:
        return self.by in (None, BY_PERSON)


def name_in(path: Path) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def parts_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Like `leaves`, but an empty list or mapping is a value too."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, (*path, key))
    else:
        yield path, value


def _is_anonymous(value: Any) -> bool:
    """A flag, a null or an empty list says nothing apart from the name of its field."""
    return value is None or isinstance(value, bool | list | dict) or value == ""


def words_for(
    value: Any, schema: Schema, text: str, locale: Locale = UNKNOWN, *, alone: bool = True
) -> str | None:
    """The words of a text that are exactly this value. `alone` leaves out a house number and the like."""
    if _is_anonymous(value):
        return None
    if isinstance(value, int | float) or is_converted(schema):
        schema = schema if is_converted(schema) else FIGURE
        for found in (expressions := expressions_in(text, schema, locale)):
            words = text[found.start : found.end]
            is_exact = found.sure or (
                found.spoken and (len(found.readings) == 1 or is_as_written(value, words))
            )
            fits = any(same_value(each, value, schema) for each, _ in found.readings)
            stands = fits and is_exact and found.free_standing
            if (fits and not alone) or (stands and not correction_of(found, expressions, text)):
                return words
        return None
    if "enum" in schema:
        return str(value) if value in choices_named(text, schema) else None
    for span in spans_of(str(value), text):
        if whole_name(text, span) == span and not is_denied(text, span):
            return text[slice(*span)]
    return None


def stands_in(value: Any, texts: Sequence[str]) -> bool:
    """Whether each part of a value is in one of the texts, word for word."""
    parts = (part for _, part in leaves(value) if part is not None)
    return all(any(words_for(part, {}, text, alone=False) for text in texts) for part in parts)


def _figures(value: Any) -> set[str]:
    """The digits in a value, and its numbers that are spelled out."""
    if not isinstance(value, str):
        return set() if _is_anonymous(value) else {_digits(value)}
    spelled = (
        found.readings[0][0]
        for found in expressions_in(value[:2000], FIGURE, UNKNOWN)
        if found.readings and not re.search(r"\d", value[found.start : found.end])
    )
    return {*map(_digits, spelled), *digit_runs(value)}


def _digits(number: Any) -> str:
    return str(number).removesuffix(".0")


class Evidence:
    def __init__(self, locale: Locale = UNKNOWN) -> None:
        self._locale = locale
        self.lines: list[Said] = []
        self.replies: list[Replied] = []
        self._given: list[Given] = []
        self._results: list[Returned] = []
        self._vouching: dict[int, bool] = {}

    def add(self, items: Iterable[Item]) -> None:
        kept: dict[type, list[Any]] = {
            Said: self.lines,
            Replied: self.replies,
            Given: self._given,
            Returned: self._results,
        }
        for item in items:
            kept[type(item)].append(item)
        # A run that waited may have taken a reply after a later run's message.
        self.lines.sort(key=lambda said: said.at)
        self._vouching.clear()

    def locale_at(self, at: float) -> Locale:
        known = self._locale
        return Locale(known.language, known.guessed, known.timezone, at)

    def on_record(self, claim: Claim) -> Source | None:
        """A source that takes no reading: an earlier answer, or a whole field of a result."""
        if claim.may_be_the_persons and any(_is_given(claim, given) for given in self._given):
            return Source("person")
        return None if claim.by == BY_PERSON else self._in_results(claim, len(self._results))

    def in_words(self, claim: Claim, *, alone: bool = True) -> Source | None:
        """An exact match in the person's lines."""
        for said in (
            reversed(self.lines[-_MOST_LINES_SEARCHED:]) if claim.may_be_the_persons else ()
        ):
            locale = self.locale_at(said.at)
            if words := words_for(claim.value, claim.schema, said.text, locale, alone=alone):
                return Source("person", words)
            if alone and _corrects(said.text, claim, locale):
                break
        return None

    def proposal(self) -> tuple[Replied, Said] | None:
        """The agent's last message and the person's next line, if that message ends in a question."""
        said = next((line for line in reversed(self.lines) if line.is_message), None)
        earlier = [reply for reply in self.replies if said and reply.at <= said.at]
        if not said or not earlier:
            return None
        reply = max(earlier, key=lambda reply: reply.at)
        is_next = not any(reply.at < line.at < said.at for line in self.lines)
        return (reply, said) if is_next and reply.text.rstrip(" \n*_\"')").endswith("?") else None

    def _in_results(self, claim: Claim, before: int) -> Source | None:
        for index in reversed(range(before)):
            returned = self._results[index]
            if claim.by not in (None, BY_RESULT + returned.function):
                continue
            fields = list(parts_of(returned.result))
            if claim.by:
                # A price is the result's own `price` if it has one, and not its `days`.
                fields = [each for each in fields if name_in(each[0]) == claim.name] or fields
            found = any(
                _is_given(claim, Given(name_in(path), v), any_name=True) for path, v in fields
            )
            if found and self._vouches(index, claim.value):
                return Source("result", returned.function)
        return None

    def _vouches(self, index: int, value: Any) -> bool:
        """A result does not vouch for what it merely repeats, or works out from made-up figures."""
        arguments = list(leaves(self._results[index].arguments))
        if any(
            same_value(own, value) and not self._was_stated(p, own, index) for p, own in arguments
        ):
            return False
        if not _figures(value):
            return True
        if index not in self._vouching:
            with_figures = ((path, own) for path, own in arguments if _figures(own))
            self._vouching[index] = all(self._was_stated(*each, index) for each in with_figures)
        return self._vouching[index]

    def _was_stated(self, path: Path, value: Any, before: int) -> bool:
        """Of an earlier call's argument, which no reader has looked for."""
        claim = Claim(path, value, _guessed_schema(value))
        if any(_is_given(claim, given, any_name=True) for given in self._given):
            return True
        if self._in_results(claim, before) or self.in_words(claim, alone=False):
            return True
        said = set[str]().union(
            *(_figures(line.text) for line in self.lines[-_MOST_LINES_SEARCHED:])
        )
        return bool(figures := _figures(value)) and figures <= said


def _corrects(line: str, claim: Claim, locale: Locale) -> bool:
    """Whether a line such as `Sorry, I meant 13` may take back an earlier value of this kind."""
    return (
        is_converted(claim.schema)
        and has("correction", line)
        and any(each.free_standing for each in expressions_in(line, claim.schema, locale))
    )


def _is_given(claim: Claim, given: Given, *, any_name: bool = False) -> bool:
    if not same_value(claim.value, given.value, claim.schema):
        return False
    if _is_anonymous(claim.value):
        return given.name == claim.name
    return any_name or given.name in ("", claim.name)


def _guessed_schema(value: Any) -> Schema:
    is_date = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return {"type": "string", "format": "date"} if is_date else {}
