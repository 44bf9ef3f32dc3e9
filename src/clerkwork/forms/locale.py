"""What is known of how a person writes, and of where and when they do."""

import re
from dataclasses import dataclass

from clerkwork.errors import UsageError

_TAG = re.compile(r"([a-z]{2,3})(-[a-z]{4})?(-[a-z]{2}|-[0-9]{3})?", re.I | re.A)


@dataclass(frozen=True, slots=True)
class Locale:
    # A tag that was given, such as `de` or `en-GB`. It settles figures and dates with two readings.
    language: str | None = None
    # A reader's guess. It words the questions, and settles nothing.
    guessed: str | None = None
    # An IANA name. Without one, a relative date is said back.
    timezone: str | None = None
    # When the words were written, in Unix time. None is the present.
    now: float | None = None

    @property
    def wording(self) -> str:
        """The language that questions are put in."""
        return self.language or self.guessed or "en"

    @classmethod
    def given(cls, language: str | None, timezone: str | None) -> "Locale":
        """The locale that a user names. Raises `UsageError` for an unknown tag or zone."""
        return cls(
            None if language is None else checked_tag(language),
            timezone=None if timezone is None else _checked_zone(timezone),
        )


UNKNOWN = Locale()


def checked_tag(tag: str) -> str:
    """A language tag in its usual spelling: `de_at` gives `de-AT`."""
    found = _TAG.fullmatch(tag.replace("_", "-")) if isinstance(tag, str) else None
    if not found or not _is_language(found[1].lower()):
        raise UsageError(f"{tag!r} is not a language. Give a tag, such as `de` or `en-GB`.")
    language, script, region = found.groups("")
    return language.lower() + script.title() + region.upper()


def _is_language(code: str) -> bool:
    if code == "en":
        return True
    from babel.localedata import exists

    return exists(code)


def _checked_zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name).key
    except (LookupError, OSError, TypeError, ValueError):
        raise UsageError(
            f"{name!r} is not a time zone. Give an IANA name, such as `Europe/Berlin` or `UTC`."
        ) from None
