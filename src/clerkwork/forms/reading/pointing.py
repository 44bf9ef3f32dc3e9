"""From the words that a reader points at to a value, or to what must be said back."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from clerkwork.forms.languages import languages
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import Expression, expressions_in, is_converted
from clerkwork.forms.parsing.replies import read_value, shown
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.verdicts import folded, phrases, plain_verdict
from clerkwork.paths import ABSENT

Schema: TypeAlias = Mapping[str, Any]
Span: TypeAlias = tuple[int, int]

FIGURE: Schema = {"type": "number"}

_EDGE_MARKS = " \t\n.,;:!?\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_WORD = r"[^\W\d_][\w']*"
# A match may not begin or end inside a word, a code or a figure.
_BEFORE, _AFTER = r"(?<!\w)(?<!\w[-@])(?<!\d[.,:/])", r"(?!\w|[-@]\w|(?<=\d)[.,:/]\d|\.\w+@)"


class Found(NamedTuple):
    """Each reading is a value and its words. Unless it is `sure`, the person is asked."""

    readings: list[tuple[Any, str]]
    sure: bool
    span: Span | None = None
    # Whether the readings are the senses of a spoken expression, such as `next Friday`.
    spoken: bool = False

    @property
    def value(self) -> Any:
        return self.readings[0][0]


def spans_of(words: str, line: str, *, whole: bool = True) -> list[Span]:
    """Where the words stand in the line, in their own letter case or else in any."""
    if not (parts := words.strip(_EDGE_MARKS).split()):
        return []
    pattern = r"\s+".join(map(re.escape, parts)).replace("'", "['\N{RIGHT SINGLE QUOTATION MARK}]")
    pattern = f"{_BEFORE}{pattern}{_AFTER}" if whole else pattern
    # The `The` of `The Cooperage` is not the `the` of `the place`.
    found = list(re.finditer(pattern, line)) or re.finditer(pattern, line, re.IGNORECASE)
    return [match.span() for match in found]


def same_value(one: Any, other: Any, schema: Schema | None = None) -> bool:
    """Whether two JSON values mean the same: `450` and `"450.00"` do, where a number is meant."""
    if isinstance(one, bool) or isinstance(other, bool):
        return one is other
    if isinstance(one, str) and isinstance(other, str):
        if one.casefold().split() == other.casefold().split():
            return True
        if not (schema and is_converted(schema)):
            return False
        with suppress(Unusable):
            return bool(read_value(schema, one, _UTC) == read_value(schema, other, _UTC)) or (
                _same_number(one, other)
            )
    return bool(one == other) or _same_number(one, other)


_UTC = Locale("en-GB", timezone="UTC")


def _same_number(one: Any, other: Any) -> bool:
    with suppress(InvalidOperation):
        return Decimal(str(one)) == Decimal(str(other))
    return False


def digit_runs(text: str) -> set[str]:
    """Each without its leading zeros."""
    return {str(int(digits)) for digits in re.findall(r"\d{1,30}", text)}


def is_choice(schema: Schema) -> bool:
    return "enum" in schema or schema.get("type") == "boolean"


def takes_free_text(schema: Schema) -> bool:
    """Whether nearly any line would pass for a value of it."""
    if is_choice(schema) or is_converted(schema):
        return False
    if schema.get("type") == "array":
        return takes_free_text(schema.get("items") or {})
    return any(map(takes_free_text, schema["anyOf"])) if "anyOf" in schema else True


def pointed_at(line: str, schema: Schema, words: str, guess: Any, locale: Locale) -> Found | None:
    """The value that a reader found for one field. `guess` is its value, or `ABSENT`."""
    if words and not spans_of(words, line, whole=False):
        return None
    if is_choice(schema):
        return _choice(line, schema, words, guess, locale)
    if is_converted(schema):
        return _converted(line, schema, words, guess, locale)
    choices = schema.get("items", {}).get("enum") if schema.get("type") == "array" else None
    if choices and isinstance(guess, list) and all(item in choices for item in guess):
        return Found([(guess, ", ".join(map(shown, guess)))], sure=True)
    return _text(line, schema, words, locale)


def _read(schema: Schema, value: Any, locale: Locale) -> Any:
    with suppress(Unusable):
        return ABSENT if value is ABSENT or value is None else read_value(schema, value, locale)
    return ABSENT


def choices_named(line: str, schema: Schema) -> list[Any]:
    """The choices whose own words stand in the line, outside a longer choice's and not denied."""
    titles = {option["const"]: option["title"] for option in schema.get("oneOf", ())}
    found = [
        (span, choice)
        for choice in schema.get("enum", ())
        if not isinstance(choice, bool)
        for name in {shown(choice), shown(choice).replace("_", " "), titles.get(choice, "")}
        for span in spans_of(name, line)
        if not is_denied(line, span)
    ]
    outermost = (
        choice
        for span, choice in found
        if not any(o != span and o[0] <= span[0] and span[1] <= o[1] for o, _ in found)
    )
    return list(dict.fromkeys(outermost))


def _choice(line: str, schema: Schema, words: str, guess: Any, locale: Locale) -> Found | None:
    named = choices_named(words or line, schema)
    choices = schema.get("enum", (True, False))
    value = next((each for each in choices if same_value(each, guess)), ABSENT)
    if value is ABSENT and (value := _read(schema, words or ABSENT, locale)) is ABSENT:
        if len(named) != 1:
            return None
        value = named[0]
    denied = any(is_denied(line, span) for span in spans_of(shown(value), line))
    if isinstance(value, bool) or not (denied or (named and value not in named)):
        return Found([(value, shown(value))], sure=True)
    # The line names another choice, or rules this one out.
    doubted = (named or [value])[0]
    return Found([(doubted, shown(doubted))], sure=False)


def _converted(line: str, schema: Schema, words: str, guess: Any, locale: Locale) -> Found | None:
    guessed, expressions = _read(schema, guess, locale), expressions_in(line, schema, locale)

    def fits(expression: Expression) -> list[tuple[Any, str]]:
        return [each for each in expression.readings if same_value(each[0], guessed, schema)]

    if words:
        spans = spans_of(words, line) or spans_of(words, line, whole=False)
        touched = [e for e in expressions if any(e.start < b and a < e.end for a, b in spans)]
    else:
        touched = [expression for expression in expressions if fits(expression)]
    if len(touched) > 1:
        touched = [each for each in touched if fits(each)][:1] or touched
    readings = list({str(r[0]): r for each in touched for r in each.readings}.values())
    if not readings:
        return (
            Found([(guessed, shown(guessed))], False) if words and guessed is not ABSENT else None
        )
    first, span = touched[0], (touched[0].start, touched[0].end)
    if later := correction_of(first, expressions, line):
        return Found(later.readings or readings, False, (later.start, later.end))
    if all(each.sure for each in touched) and len(readings) == 1:
        return Found(readings, guess is ABSENT or guess is None or bool(fits(first)), span)
    if len(touched) == 1 and first.spoken:
        picked = readings if len(readings) == 1 and guess is ABSENT else fits(first)
        # `10:30` is too likely meant as it is written for a reader to move it by twelve hours.
        written = [value for value, _ in readings if is_as_written(value, line[slice(*span)], 9)]
        if picked and picked[0][0] in (written or [picked[0][0]]):
            return Found(picked[:1], True, span)
    return Found(readings, False, span, len(touched) == 1 and first.spoken)


def correction_of(first: Expression, others: list[Expression], line: str) -> Expression | None:
    """The `15` of `50, sorry I meant 15`. No other words stand between, so it is for the same field."""
    later = next((each for each in others if each.start >= first.end), None)
    if later is None:
        return None
    between = folded(line[first.end : later.start])
    for language in languages():
        is_all = not phrases(language, "correction", "filler", "no").sub("", between).strip()
        if is_all and phrases(language, "correction").search(between):
            return later
    return None


def is_as_written(value: Any, words: str, from_hour: int = 0) -> bool:
    """Whether a value is the time of day that these words give in figures."""
    clock = re.search(r"(\d\d?)(:\d\d)", words)
    if clock is None or int(clock[1]) < from_hour:
        return False
    return bool(re.search(rf"(^|T){int(clock[1]):02}{clock[2]}", str(value)))


def _text(line: str, schema: Schema, words: str, locale: Locale) -> Found | None:
    spans = spans_of(words, line) or spans_of(words, line, whole=False)
    if not spans or plain_verdict(words) in ("no", "withdraw"):
        return None
    span = next((each for each in spans if not is_denied(line, each)), spans[0])
    whole = whole_name(line, span)
    text = (
        line.strip() if words.strip() == line.strip() and _is_prose(line) else line[slice(*whole)]
    )
    try:
        value = read_value(schema, text, locale)
    except Ambiguous as doubt:
        return Found(doubt.readings, False, whole)
    except Unusable:
        return None
    is_whole = whole == span and not _goes_on(line, span)
    return Found([(value, text)], is_whole and not is_denied(line, span), whole)


def _goes_on(line: str, span: Span) -> bool:
    """Whether a name may be only one half of `Pizza and Pasta`."""
    after = re.match(rf" (?:and|und|y|et) ({_WORD})", line[span[1] : span[1] + 50])
    return bool(after and line[span[0]].isupper() and _is_name(after[1]))


def _is_prose(line: str) -> bool:
    """A whole sentence keeps its full stop, and a name does not."""
    return len(line.split()) > 3


def _is_one_of(entry: str, word: str) -> bool:
    return any(phrases(language, entry).search(folded(word)) for language in languages())


def is_denied(line: str, span: Span) -> bool:
    """Whether a word such as `not` comes just before."""
    before = re.search(
        r"([\w'\N{RIGHT SINGLE QUOTATION MARK}]+) (?:\w{1,4} )?$", line[: span[0]][-40:]
    )
    if before is None:
        return False
    *_, last = words = before[0].split()
    return any(_is_one_of("negation", w) and not _is_one_of("no", w) for w in {words[0], last})


def whole_name(line: str, span: Span) -> Span:
    """The span, grown over the rest of any word, code or name that it cuts."""
    start, end = span
    start -= len(re.search(r"(?:\w[-@.]?)*$", line[max(start - 80, 0) : start])[0])  # type: ignore[index]
    end += len(re.match(r"(?:[-@.]?\w)*", line[end : end + 80])[0])  # type: ignore[index]
    while grown := _name_before(line, start, end):
        start -= grown
    while grown := _name_after(line, start, end):
        end += grown
    return start, end


def _name_before(line: str, start: int, end: int) -> int:
    """How many characters before a name belong to it."""
    before = re.search(
        rf"(?<![\w'])({_WORD})(,? | (?:of|de|del|&) )$", line[max(start - 50, 0) : start]
    )
    if before is None:
        return 0
    word, first = before[1], line[start:end].split()[0]
    opens_sentence = not line[: start - len(before[0])].rstrip(" \"'(")[-1:].strip(".!?:\n")
    is_capital = _is_name(word) and first[0].isupper() and not opens_sentence
    is_bound = before[2] == " " and (
        _is_one_of("name_start", word) or _is_one_of("name_end", first)
    )
    return len(before[0]) if is_capital or is_bound or before[2] == " & " else 0


def _name_after(line: str, start: int, end: int) -> int:
    after = re.match(rf"( (?:of|de|del|&) | )({_WORD})", line[end : end + 50])
    if after is None:
        return 0
    word, last = after[2], line[start:end].split()[-1]
    is_capital = _is_name(word) and (last[0].isupper() or last.isdecimal())
    is_bound = after[1] == " " and (_is_one_of("name_end", word) or _is_one_of("name_start", last))
    return len(after[0]) if is_capital or is_bound or after[1] == " & " else 0


def without_preposition(words: str) -> str:
    """`Leeds`, from `near Leeds`."""
    first, _, rest = words.partition(" ")
    return rest if rest[:1].isupper() and _is_one_of("before_name", first) else words


def names_given(text: str) -> list[str]:
    """The `Bob` of `yes, to Bob`."""
    pairs = pairwise(re.findall(_WORD, text))
    return [word for before, word in pairs if _is_name(word) and _is_one_of("before_name", before)]


def _is_name(word: str) -> bool:
    return word[0].isupper() and not _is_one_of("not_a_name", word)
