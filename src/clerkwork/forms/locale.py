"""What is known of how a person writes, and of where and when they do."""

from dataclasses import dataclass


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


UNKNOWN = Locale()
