"""Split a line into tokens, and know what a language's phrases can mean."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from clerkwork.errors import UsageError
from clerkwork.forms.languages import catalogue

if TYPE_CHECKING:
    import babel

_LETTER = r"[^\W\d_]"
# Quotation marks, and a hyphen between letters, only part one token from the next.
_TOKEN = re.compile(
    rf"\d+|(?:{_LETTER}|[\u0300-\u036f])+|(?<!{_LETTER})-|-(?!{_LETTER})|[^\s'\"-]|\n"
)
_ALIKE = {
    ord(each): plain
    for plain, marks in {
        "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
        "'": "`\u00b4\u2018\u2019",
        '"': "\u201c\u201d\u201e\u00ab\u00bb",
        " ": "\t\r\u00a0\u2009\u202f\u200b\u200e\u200f\ufeff",
    }.items()
    for each in marks
}
# The tables whose keys are values, each with the form of a key and an example.
_KEYS = {
    **dict.fromkeys(("scale", "loose_number", "named_length"), ("[1-9][0-9]{0,15}", "12")),
    **dict.fromkeys(
        ("days_away", "weeks_away", "months_away", "years_away"), ("-?[0-9]{1,2}", "-1")
    ),
    "month": ("[1-9]|1[0-2]", "1 for January"),
    "weekday": ("[1-7]", "1 for Monday"),
    "fraction": (r"[0-9]\.[0-9]{1,4}", '"0.5"'),
    "daypart": ("[0-9]{1,2}-[0-9]{1,2}", "12-20"),
    "named_hour": ("1?[0-9]|2[0-3]", "12"),
    "hour_prefix": ("-?[0-5]?[0-9]", "-30"),
}


class Token(NamedTuple):
    start: int
    end: int
    text: str
    # In small letters, with no accents.
    word: str


@dataclass(frozen=True, slots=True)
class Vocabulary:
    language: str
    # Each phrase's meanings: a kind, such as `month`, and for some kinds a value, such as 3.
    phrases: Mapping[tuple[str, ...], list[tuple[str, Any]]]
    # How long the longest phrase is that begins with a word.
    reach: Mapping[str, int]
    settings: Mapping[str, Any]
    spellings: Mapping[str, str]
    street_endings: tuple[str, ...]
    half_suffixes: tuple[str, ...]


def plain(line: str) -> str:
    """The line with one kind of digit, dash, quotation mark and space. Its length is the same."""
    line = line.translate(_ALIKE)
    return line if line.isascii() else re.sub(r"\d", lambda digit: str(int(digit[0])), line)


def tokens_in(line: str) -> list[Token]:
    return [Token(*each.span(), each[0], _folded(each[0])) for each in _TOKEN.finditer(line)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    if not text[0].isalpha() or text in ("º", "ª"):
        return text
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in letters if not unicodedata.combining(each))


@lru_cache(maxsize=64)
def conventions(tag: str) -> "babel.Locale | None":
    """What Unicode's CLDR knows of a language tag."""
    import babel

    for each in (tag, tag.partition("-")[0]):
        try:
            return babel.Locale.parse(each.replace("-", "_"))
        except (ValueError, babel.UnknownLocaleError):
            continue
    return None


_built: dict[str, tuple[Mapping[str, Any], Vocabulary]] = {}


def vocabulary(language: str) -> Vocabulary:
    entries = catalogue(language, "values")
    if language not in _built or _built[language][0] is not entries:
        _built[language] = entries, _build(language, entries)
    return _built[language][1]


def _build(language: str, entries: Mapping[str, Any]) -> Vocabulary:
    symbols = tomllib.loads(Path(__file__).with_name("symbols.toml").read_text("utf-8"))
    phrases: dict[tuple[str, ...], list[tuple[str, Any]]] = {}
    for source in (symbols, entries if "month" in entries else _calendar(language) | dict(entries)):
        for kind, value, listed in _entries(source):
            for phrase in _phrases(listed):
                phrases.setdefault(phrase, []).append((kind, value))
    return Vocabulary(
        language,
        phrases,
        {phrase[0]: len(phrase) for phrase in sorted(phrases, key=len)},
        entries.get("settings", {}),
        entries.get("spellings", {}),
        tuple(each[0] for each in _phrases(entries.get("street_ending", ""))),
        tuple(each[0] for each in _phrases(entries.get("half_suffix", ""))),
    )


def check_entries(entries: Mapping[str, Any]) -> None:
    """Refuse the keys and settings of a user's catalogue that the grammar could not use."""
    for table, (pattern, example) in _KEYS.items():
        for key in entries.get(table, ()):
            if not re.fullmatch(pattern, key):
                raise UsageError(f"`{key}` is no key of `{table}`. Write one such as {example}.")
    english = catalogue("en", "values")["settings"]
    for name, value in entries.get("settings", {}).items():
        if name not in english:
            raise UsageError(f"There is no setting `{name}`. They are {', '.join(english)}.")
        if type(value) is not type(english[name]):
            kind = "true or false" if isinstance(english[name], bool) else "a list of numbers"
            raise UsageError(f"The setting `{name}` must be {kind}.")


def _entries(source: Mapping[str, Any]) -> Iterator[tuple[str, Any, str]]:
    for kind, entry in source.items():
        if isinstance(entry, str):
            yield kind, True, entry
        elif kind not in ("settings", "spellings"):
            for key, listed in entry.items():
                yield kind, int(key) if key.removeprefix("-").isdecimal() else key, listed


def _phrases(listed: str) -> list[tuple[str, ...]]:
    split = (tokens_in(plain(each.strip())) for each in listed.split(","))
    return [tuple(token.word for token in tokens) for tokens in split if tokens]


def _calendar(language: str) -> dict[str, Any]:
    """The names of months and weekdays, for a language whose catalogue does not list them."""
    if (known := conventions(language)) is None:
        return {}
    months, days = known.months["format"], known.days["format"]
    return {
        "month": {
            str(n): f"{name}, {months['abbreviated'][n].rstrip('.')}"
            for n, name in months["wide"].items()
        },
        "weekday": {str(n + 1): name for n, name in days["wide"].items()},
    }
