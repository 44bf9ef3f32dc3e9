"""Read a reply that lists several values."""

import csv
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from clerkwork.contracts.schema.shapes import NUMBERS
from clerkwork.forms.languages import catalogue, languages
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.grammar.field import fields_of
from clerkwork.forms.parsing.json_text import as_json, folded
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.wording.messages import listed, say
from clerkwork.forms.wording.notation import written

ReadEntry: TypeAlias = Callable[[str], Any]

_BULLET = re.compile(
    r"(?:[-*+\u2013\u2014]|\(?[0-9]{1,3}[.)]) +(?=\S)|[\u2022\u00b7\u25e6] *(?=\S)"
)
_TIGHT_BULLET = re.compile(r"[-*](?=[^\W\d_]{3})")
_SIGN_OR_POINT = re.compile(r"(?:[-\u2013\u2014]|(?P<whole>[0-9]{1,3}\.)) +(?=[^\w\s]|\d)")
_COMMAS_IN_DIGITS = re.compile(r"-?[0-9.]+(?:,-?[0-9.]+)+")


def read_list(
    text: str, items: Mapping[str, Any], read: ReadEntry, secret: bool, locale: Locale
) -> list[Any]:
    if text.startswith("[") and isinstance(value := as_json(text), list):
        return value
    if secret:
        return _read_entries(_pieces(text, locale), read, locale)
    if folded(text) in _listed("nothing"):
        if not (entry := _readings(text, read)):
            return []
        readings = [
            ([], say("reading.empty_list", locale)),
            (entry[:1], say("reading.one_entry", locale, text=text)),
        ]
        raise Ambiguous(readings, say("reply.empty_list", locale))
    if inside := re.fullmatch(r"\[([^\[\]]*)\]", text):
        is_python = re.fullmatch(r"\s*'[^'\"]*'(\s*,\s*'[^'\"]*')*\s*", inside[1])
        text = inside[1].replace("'", '"') if is_python else inside[1]
    elif items.get("type") in NUMBERS and "enum" not in items:
        _refuse_lone_number(text, read, locale)
    # The "and" between quoted entries.
    text = re.sub(
        rf'(?<="),? (?:{"|".join(map(re.escape, _listed("last_entry")))}) (?=")', ", ", text
    )
    if {field.kind for field in fields_of(items)} & {"date", "moment"}:
        return _read_dates(text, items, read, locale)
    pieces = _pieces(text, locale)
    if "\n" in text and fields_of(items) and any(map(_SIGN_OR_POINT.match, pieces)):
        return _read_marked_figures(pieces, read, locale)
    return _read_any(_splits(text, pieces, items), read, locale)


def _listed(kind: str) -> list[str]:
    entries = (catalogue(language, "values").get(kind, "") for language in languages())
    return [word.strip() for entry in entries for word in entry.split(",") if word.strip()]


def _readings(text: str, read: ReadEntry) -> list[Any]:
    try:
        return [read(text)]
    except Unusable as trouble:
        return [value for value, _ in trouble.readings] if isinstance(trouble, Ambiguous) else []


def _refuse_lone_number(text: str, read: ReadEntry, locale: Locale) -> None:
    """`1,500`, `4,5` and `100 200` may each be two numbers, or one."""
    pieces = re.split("[, ]", text, maxsplit=100)
    if len(pieces) < 2 or not all(re.fullmatch(r"-?[0-9.]+", piece) for piece in pieces):
        return
    try:
        apart = [read(piece) for piece in pieces]
    except Unusable:
        return
    if alone := _readings(text, read):
        readings = [
            ([n], say("reading.one_number", locale, number=written(n, locale))) for n in alone
        ]
        readings.append((apart, listed((written(n, locale) for n in apart), locale, "and")))
        raise Ambiguous(readings, say("reply.part_numbers", locale))
    if any(re.fullmatch("0[0-9]{2}", piece) for piece in pieces):
        raise Unusable(say("reply.part_numbers", locale))


def _pieces(text: str, locale: Locale) -> list[str]:
    """Split at line ends or, failing those, at semicolons or commas outside quotes."""
    if len(lines := text.splitlines()) > 1:
        pieces = [line.strip().rstrip(",;") for line in lines]
    else:
        bare = re.sub(r'"[^"]*"', "", text)
        delimiter = ";" if ";" in bare else ","
        if ", " in bare and delimiter == ",":
            # Beside a comma and a space, a comma between digits may belong to its number.
            text = re.sub(r"(?<=[0-9]),(?=[0-9])", "\0", text.replace("\0", ""))
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            raise Unusable(say("reply.cannot_split", locale)) from None
        pieces = [cell.replace("\0", ",").strip() for cell in cells]
    return [piece for piece in pieces if piece]


def _read_dates(text: str, items: Mapping[str, Any], read: ReadEntry, locale: Locale) -> list[Any]:
    pieces: list[str] = []
    for piece in _pieces(text, locale):
        # The commas in `Monday, Jan 5, 2027` part nothing.
        may_go_on = pieces and "\n" not in text and not re.match(r"[0-9]{4}-", piece)
        if may_go_on and _readings(both := f"{pieces[-1]}, {piece}", read):
            pieces[-1] = both
        else:
            pieces.append(piece)
    splits = _splits(text, pieces, items)
    dates = _read_any(splits, read, locale)
    # In "3 May and 4 May 2029", the year may be that of both.
    has_year = {bool(re.search("[0-9]{4}", piece)) for piece in splits[0]}
    if len(has_year) > 1 and len({each[:4] for each in dates}) > 1:
        raise Ambiguous([(dates, " / ".join(dates))], say("reply.part_entries", locale))
    return dates


def _read_marked_figures(lines: list[str], read: ReadEntry, locale: Locale) -> list[Any]:
    """The dash of `- 3` may be a bullet or a minus, and `1. 5` may be a first entry or 1.5."""
    stripped = list(map(_without_bullet, lines))
    joined = [
        (mark["whole"] or "-") + bare if (mark := _SIGN_OR_POINT.match(line)) else bare
        for line, bare in zip(lines, stripped, strict=True)
    ]
    marks = [line.removesuffix(bare).strip() for line, bare in zip(lines, stripped, strict=True)]
    is_numbered = marks == [f"{place}." for place in range(1, len(lines) + 1)]
    is_bulleted = len(set(marks)) == 1 and not marks[0].endswith(".")
    return _read_any([stripped, joined], read, locale, is_sure=is_numbered or is_bulleted)


def _without_bullet(piece: str) -> str:
    return piece[bullet.end() :] if (bullet := _BULLET.match(piece)) else piece


def _splits(text: str, pieces: list[str], items: Mapping[str, Any]) -> list[list[str]]:
    """Each list of entries that the pieces can stand for, the likeliest first."""
    bullets = [_BULLET.match(piece) for piece in pieces]
    stripped = list(map(_without_bullet, pieces))
    is_text = not fields_of(items)
    if "\n" in text and pieces:
        if all(map(_TIGHT_BULLET.match, pieces)):
            return [[piece[1:] for piece in pieces], pieces]
        if not any(bullets):
            return _around_and(pieces, at_commas=False)
        # "1. Mai" and "2. Mai" are dates, and no numbered list.
        return (
            [stripped]
            if all(bullets) and (is_text or not text[0].isdigit())
            else [stripped, pieces]
        )
    if not pieces or '"' in text:
        return [pieces]
    splits = [stripped, pieces] if is_text and all(bullets) else [pieces]
    if ";" not in text and any(map(_COMMAS_IN_DIGITS.fullmatch, pieces)):
        splits.insert(0, [part.strip() for part in text.split(",") if part.strip()])
    return [each for split in splits for each in _around_and(split, at_commas=";" not in text)]


def _around_and(pieces: list[str], *, at_commas: bool) -> list[list[str]]:
    """The "and" of "Ann, Bob and Cy" parts two entries, and that of "fish and chips" does not."""
    *others, last = pieces
    words = last.split(" ")
    conjunctions = _listed("last_entry")
    if others and len(words) > 1 and words[0] in conjunctions:
        # A short one may be a word of another language, as in "x axis, y axis".
        return [[*others, " ".join(words[1:])], *([] if len(words[0]) > 2 else [pieces])]
    places = [n for n, word in enumerate(words[1:-1], 1) if word in conjunctions and at_commas]
    parted = [[*others, " ".join(words[:n]), " ".join(words[n + 1 :])] for n in places[-2:]]
    return [*parted, pieces]


def _read_any(
    splits: list[list[str]], read: ReadEntry, locale: Locale, *, is_sure: bool = True
) -> list[Any]:
    """The one list that the splits come to. Where several can be read, it asks."""
    distinct = list(dict.fromkeys(map(tuple, splits)))
    if len(distinct) == 1:
        return _read_entries(list(distinct[0]), read, locale)
    lists: list[list[Any]] = []
    for split in distinct:
        with suppress(Unusable):
            try:
                lists.append(_read_entries(list(split), read, locale))
            except Ambiguous as doubt:
                lists += [value for value, _ in doubt.readings]
                is_sure = False
    lists = [each for index, each in enumerate(lists) if each not in lists[:index]]
    if not lists:
        return _read_entries(splits[0], read, locale)
    if len(lists) == 1 and is_sure:
        return lists[0]
    readings = [(each, " / ".join(written(v, locale) for v in each)) for each in lists]
    raise Ambiguous(readings, say("reply.part_entries", locale))


def _read_entries(pieces: list[str], read: ReadEntry, locale: Locale) -> list[Any]:
    values: list[Any] = []
    doubt: tuple[int, Ambiguous] | None = None
    for index, piece in enumerate(pieces):
        try:
            values.append(read(piece))
        except Unusable as trouble:
            if doubt or not isinstance(trouble, Ambiguous):
                unclear = say("reply.entry", locale, number=index + 1, reason=trouble)
                raise Unusable(unclear) from None
            doubt = index, trouble
    if doubt is None:
        return values
    index, ambiguous = doubt
    readings = [
        (
            [*values[:index], value, *values[index:]],
            say("reading.entry", locale, reading=words, number=index + 1),
        )
        for value, words in ambiguous.readings
    ]
    raise Ambiguous(readings, str(ambiguous))
