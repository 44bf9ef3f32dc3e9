"""Values as a person reads them."""

import json
import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.rules import exact
from clerkwork.contracts.schema.shapes import Shape, same
from clerkwork.forms.locale import Locale
from clerkwork.forms.wording.messages import conventions, is_english, language_of, say
from clerkwork.forms.wording.phrasing import choice_titles, name_of
from clerkwork.paths import Path
from clerkwork.secrets.wrap import MASK, Secret

_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")
_DURATION = re.compile(
    "P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"
    )
)
# Beyond this many digits, a number is easier to read with its exponent.
_MOST_DIGITS = 40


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


def in_quotes(text: str) -> str:
    return visible(json.dumps(text, ensure_ascii=False))


def visible(text: str) -> str:
    """Spell out invisible characters, which could make a text read as something else."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def number(value: float | Decimal | str, locale: Locale) -> str:
    """With the language's decimal mark. Digits are not grouped, since `1.500` has two readings."""
    digits = Decimal(str(value))
    text = f"{digits:f}" if abs(digits.adjusted()) < _MOST_DIGITS else str(value)
    if "." in text and not isinstance(value, str):
        text = text if "e" in text.lower() else text.rstrip("0").rstrip(".")
    if "." not in text or is_english(language := language_of(locale)):
        return text
    return text.replace(".", conventions(language).number_symbols["latn"]["decimal"])


def moment(shape: Shape, text: str, locale: Locale) -> str:
    """A date, time or duration in words. Empty for any other text."""
    kind = str(shape.loose.get("format")).removesuffix("-local")
    with suppress(ValueError):
        if kind == "date":
            return _day(date.fromisoformat(text), locale)
        if kind == "time":
            return _clock(time.fromisoformat(text.upper()))
        if kind == "date-time":
            when = datetime.fromisoformat(text.upper())
            return say("value.moment", locale, day=_day(when, locale), time=_clock(when.timetz()))
    return _duration(text, locale) if kind.endswith("duration") else ""


def _day(day: date, locale: Locale) -> str:
    from babel.dates import format_date

    return format_date(day, "full", conventions(language_of(locale)))


def _clock(at: time) -> str:
    clock = at.replace(tzinfo=None).isoformat("auto" if at.second or at.microsecond else "minutes")
    return f"{clock} {at.tzname()}" if at.tzinfo else clock


def _duration(text: str, locale: Locale) -> str:
    from babel.units import format_unit

    if not (found := _DURATION.fullmatch(text)):
        return ""
    language = conventions(language_of(locale))
    return " ".join(
        format_unit(Decimal(amount), f"duration-{unit}", format="0.#########", locale=language)
        for unit, amount in zip(_UNITS, found.groups(), strict=True)
        if amount
    )
