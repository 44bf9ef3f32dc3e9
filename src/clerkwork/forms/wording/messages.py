"""Messages by their codes, in the language that questions are put in."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from clerkwork.forms.languages import catalogue, messages
from clerkwork.forms.locale import Locale

if TYPE_CHECKING:
    import babel

ENGLISH = "en"


def say(code: str, locale: Locale, **values: Any) -> str:
    """The message with this code. Where it has plural forms, `count` picks among them."""
    language = locale.wording
    if (template := messages(language).get(code)) is None:
        language, template = ENGLISH, messages(ENGLISH)[code]
    if not isinstance(template, str):
        template = template.get(_plural_form(values["count"], language), template["other"])
    return template.format_map(values)


def language_of(locale: Locale) -> str:
    """The tag that messages are written in: English, where the locale's has no catalogue."""
    return locale.wording if catalogue(locale.wording, "messages") else ENGLISH


def is_english(language: str) -> bool:
    """English is worded without Babel, whose import takes as long as a hundred questions."""
    return language.partition("-")[0] == ENGLISH


@cache
def conventions(language: str) -> "babel.Locale":
    """How a language writes numbers, dates and lists. An unknown region counts for nothing."""
    import babel

    try:
        return babel.Locale.parse(language, sep="-")
    except (ValueError, babel.UnknownLocaleError):
        return conventions(language.rpartition("-")[0] or ENGLISH)


def _plural_form(count: Any, language: str) -> str:
    if is_english(language):
        return "one" if count == 1 else "other"
    return conventions(language).plural_form(count)


def listed(words: Iterable[str], locale: Locale, last: Literal["and", "or"] = "or") -> str:
    """Such as `a, b or c`."""
    *most, final = words
    if not most:
        return final
    if is_english(language := language_of(locale)):
        return f"{', '.join(most)} {last} {final}"
    from babel.lists import format_list

    return format_list([*most, final], "or" if last == "or" else "standard", conventions(language))
