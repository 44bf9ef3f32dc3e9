"""What a line at an open question comes to, with a reader's help or without."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from clerkwork.forms.languages import languages
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import expressions_in, is_converted
from clerkwork.forms.parsing.replies import interpret, read_value, shown
from clerkwork.forms.parsing.unusable import Ambiguous, Unusable
from clerkwork.forms.question import PERSON, RELAYED, Question
from clerkwork.forms.reading.pointing import (
    FIGURE,
    Found,
    Schema,
    choices_named,
    digit_runs,
    names_given,
    pointed_at,
    same_value,
    spans_of,
    takes_free_text,
)
from clerkwork.forms.reading.protocol import Reading
from clerkwork.forms.verdicts import (
    Verdict,
    clauses,
    folded,
    has,
    is_enquiry,
    is_yes_and_enquiry,
    opening,
    plain_verdict,
    qualification_of_yes,
)
from clerkwork.paths import ABSENT, Path, dotted, leaves, value_at

# A line that is longer is a paste rather than a reply. It goes to the agent unread.
LONGEST_LINE = 4000
_COMMAND = re.compile(r"/(back|undo|skip|decline)", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d[\d:.+-]*")
_DAY: Schema = {"type": "string", "format": "date"}
# Such as `the` and `his`.
_LONGEST_SMALL_WORD = 3
_CODE_LIKE = re.compile(r"(?=\S*[\d@])[^\s?]+")


@dataclass(frozen=True)
class OpenQuestion:
    question: Question
    # The reply schema of each place that a line may fill or correct.
    fields: Mapping[Path, Schema]
    # The call's values so far.
    values: Mapping[str, Any]
    locale: Locale
    # Whether the question says something back, to be agreed to.
    says_back: bool = False
    # Places that are not the person's to set.
    locked: frozenset[Path] = frozenset()

    @property
    def takes_a_yes(self) -> bool:
        return self.says_back or self.question.kind in ("approve", "confirm")

    @property
    def is_yes_or_no(self) -> bool:
        return self.takes_a_yes or self.question.schema.get("type") == "boolean"


@dataclass
class Understanding:
    """If it holds nothing else, the line was no answer."""

    values: dict[Path, Any] = field(default_factory=dict)
    # What is to be said back: for each place, its readings.
    doubts: dict[Path, list[tuple[Any, str]]] = field(default_factory=dict)
    verdict: Verdict | None = None
    aside: bool = False
    language: str | None = None

    def __bool__(self) -> bool:
        return bool(self.values or self.doubts or self.verdict)

    def add(self, path: Path, found: Found) -> None:
        if found.sure:
            self.values[path] = found.value
        else:
            self.doubts[path] = found.readings

    def in_doubt(self) -> "Understanding":
        """For a line that may have been meant for something else. Each value is said back."""
        doubts = {path: [(value, shown(value))] for path, value in self.values.items()}
        return replace(self, values={}, doubts=self.doubts | doubts, verdict=None)


def needs_reading(question: Question, reply: Any, locale: Locale, *, in_chat: bool) -> bool:
    """Whether a reply is the person's own words, which a form cannot take as they are."""
    if not isinstance(reply, str) or question.audience != PERSON:
        return False
    is_free = in_chat or question.kind in ("approve", "confirm")
    return is_free and not _is_exact(question, reply, locale)


def gives_up(question: Question, line: str, *, in_chat: bool) -> bool:
    """Whether a line begins by plainly giving up, and is no answer to this question."""
    if not opening(line, "withdraw", in_chat=in_chat):
        return False
    if question.secret:
        # A password may begin with any words, and must not reach a model.
        said = " ".join(clause for clause, asking in clauses(line) if not asking)
        return plain_verdict(said, in_chat=in_chat and not is_enquiry(line)) == "withdraw"
    return not any(folded(shown(choice)) == folded(line) for choice in question.choices)


def _is_exact(question: Question, line: str, locale: Locale) -> bool:
    """Whether a line is one typed value, a command, or a plain yes or no, which a form can take."""
    line = line.strip()
    if question.secret or not line or _COMMAND.fullmatch(line):
        return True
    wants_a_yes = question.kind in ("approve", "confirm", "choose")
    wants_a_yes |= question.schema.get("format") == RELAYED
    if wants_a_yes and plain_verdict(line) in ("yes", "no"):
        return True
    if takes_free_text(question.schema):
        return bool(_CODE_LIKE.fullmatch(line)) and not line.endswith((".", "!", ","))
    try:
        interpret(question, line, locale)
    except Unusable as trouble:
        return isinstance(trouble, Ambiguous)
    return True


def without_reading(asked: OpenQuestion, line: str) -> Understanding | None:
    """What a line comes to that needs no reader, though a form could not take it as it is."""
    if (verdict := plain_verdict(line)) or len(line) > LONGEST_LINE:
        return Understanding(verdict=verdict)
    path, line = asked.question.path, line.strip()
    if (schema := asked.fields.get(path)) is None:
        return None
    if takes_free_text(schema):
        code = line.rstrip(".!,")
        if not _CODE_LIKE.fullmatch(code):
            return None
        # A lone figure after `Do you mean Ann?` may be meant for the next question.
        found = Found([(code, code)], not (asked.says_back and code.isdecimal()))
    else:
        try:
            found = Found([(read_value(schema, line, asked.locale), line)], sure=True)
        except Ambiguous as doubt:
            found = Found(doubt.readings, sure=False)
        except Unusable:
            return None
    (understanding := Understanding()).add(path, found)
    return understanding


def without_reader(asked: OpenQuestion, line: str) -> Understanding:
    """Nothing here runs: it is refused, said back, or left to the agent."""
    if opening(line, "withdraw"):
        return Understanding(verdict="withdraw")
    refuses = bool(asked.takes_a_yes and opening(line, "no"))
    if asked.question.kind == "approve":
        return Understanding(verdict="no" if refuses else None)
    path = asked.question.path
    schema = asked.fields.get(path)
    if schema is None or is_enquiry(line) or (has("change", line) and not asked.takes_a_yes):
        return Understanding()
    readings = _candidates(line, schema, asked.locale)
    if takes_free_text(schema) and (refuses or (asked.takes_a_yes and opening(line, "yes"))):
        readings = []
    if readings:
        return Understanding(doubts={path: readings})
    return Understanding(verdict="no" if refuses else None)


def _candidates(line: str, schema: Schema, locale: Locale) -> list[tuple[Any, str]]:
    if is_converted(schema):
        found = expressions_in(line, schema, locale)
        return found[0].readings if len(found) == 1 else []
    if "enum" in schema:
        named = choices_named(line, schema)
        return [(named[0], shown(named[0]))] if len(named) == 1 else []
    try:
        return [(read_value(schema, line, locale), line.strip())] if takes_free_text(schema) else []
    except Unusable:
        return []


def with_reading(asked: OpenQuestion, line: str, reading: Reading) -> Understanding:
    """Hold a reading to the person's words."""
    understanding = Understanding(aside=bool(reading.aside), language=known_language(reading))
    for path, found in _found(asked, line, reading).items():
        current = value_at(asked.values, path, ABSENT)
        is_new = not any(
            same_value(value, current, asked.fields[path]) for value, _ in found.readings
        )
        if is_new or (found.sure and path == asked.question.path):
            understanding.add(path, found)
    if asked.locked & {*understanding.values, *understanding.doubts}:
        return Understanding()
    verdict = checked_verdict(line, reading, asked.values, asked.locale, asked.question.about)
    if verdict == "withdraw":
        return replace(understanding, values={}, doubts={}, verdict=verdict)
    if understanding.values and _is_held_back(line, understanding):
        return replace(understanding.in_doubt(), aside=True)
    if not asked.is_yes_or_no:
        return understanding
    path, known = asked.question.path, [asked.values, *understanding.values.values()]
    if understanding.values.get(path) is True and _casts_doubt(line, known, asked.locale):
        del understanding.values[path]
        return replace(understanding, aside=True)
    return _with_verdict(asked, understanding, verdict, is_enquiry(line))


def _is_held_back(line: str, understanding: Understanding) -> bool:
    """Whether the rest of a line gives up, or sets a condition. A text value may hold any words."""
    for value in understanding.values.values():
        for start, end in spans_of(value, line)[:1] if isinstance(value, str) else ():
            line = f"{line[:start]} {line[end:]}"
    stated = [clause for clause, asking in clauses(line) if not asking]
    gives_up = any(plain_verdict(clause) == "withdraw" for clause in stated)
    opens_with_stop = any(has("stop", word) for word in line.split()[:1])
    # The agent has yet to read the `do not send it` of `40, but do not send it`.
    objects = understanding.aside and has("negation", ", ".join(stated))
    return gives_up or opens_with_stop or objects or has("condition", ", ".join(stated))


def _with_verdict(
    asked: OpenQuestion, understanding: Understanding, verdict: Verdict | None, asks: bool
) -> Understanding:
    path = asked.question.path
    changes = {
        place: value
        for place, value in understanding.values.items()
        if not same_value(value, value_at(asked.values, place, ABSENT), asked.fields[place])
    }
    if not asked.takes_a_yes:
        return replace(understanding, verdict=None if path in understanding.values else verdict)
    if not (changes or understanding.doubts):
        return replace(understanding, verdict=verdict, aside=understanding.aside or asks)
    # A yes with a change is no yes.
    if verdict == "yes" and asked.question.kind == "confirm" and path in changes:
        understanding.doubts[path] = [(understanding.values.pop(path), shown(changes[path]))]
    return understanding


def _found(asked: OpenQuestion, line: str, reading: Reading) -> dict[Path, Found]:
    """The field that was asked for comes first, and no words give two fields unasked."""
    found: dict[Path, Found] = {}
    for path in sorted(asked.fields, key=lambda path: path != asked.question.path):
        words, guess = reading.words.get(dotted(path)), reading.values.get(dotted(path), ABSENT)
        if not words and guess is ABSENT:
            continue
        this = pointed_at(line, asked.fields[path], str(words or ""), guess, asked.locale)
        if this is None:
            continue
        taken = this.span is not None and any(this.span == other.span for other in found.values())
        if not taken or line.count(line[slice(*this.span or (0, 0))]) > 1:
            found[path] = this
        elif has("both", line):
            found[path] = this._replace(sure=False)
    return _moved_to_asked(asked, line, found)


def _moved_to_asked(asked: OpenQuestion, line: str, found: dict[Path, Found]) -> dict[Path, Found]:
    """`800 kilos` is the weight that was asked for, though a reader filed it under the volume."""
    path = asked.question.path
    if path in found or not is_converted(schema := asked.fields.get(path, {})):
        return found
    for other, doubted in found.items():
        if not doubted.sure and doubted.span and is_converted(asked.fields[other]):
            moved = pointed_at(line, schema, line[slice(*doubted.span)], ABSENT, asked.locale)
            if moved and moved.sure:
                return {path: moved} | {key: each for key, each in found.items() if key != other}
    return found


def known_language(reading: Reading) -> str | None:
    language = str(reading.language or "").casefold().partition("-")[0]
    return language if language in languages() else None


def checked_verdict(
    line: str, reading: Reading, values: Any, locale: Locale, about: str = ""
) -> Verdict | None:
    """A reader's verdict, unless the line itself speaks against it."""
    # Where the call is to cancel an order, `Yes, cancel it` asks for nothing else.
    if (verb := folded(about).split()[:1]) and opening(line, "yes") and has("change", verb[0]):
        line = re.sub(rf"(?i)\b{re.escape(verb[0])}\b", "do", line)
    agrees = bool(opening(line, "yes")) and not _casts_doubt(line, values, locale, about)
    if reading.verdict == "yes":
        if opening(line, "no"):
            return "no"
        return None if _casts_doubt(line, values, locale, about) else "yes"
    if reading.verdict in ("no", "withdraw") and agrees:
        # Small models take `Yes. What is their number?` for a no.
        return "yes" if is_yes_and_enquiry(line) else None
    return reading.verdict if reading.verdict in ("no", "withdraw") else None


def _casts_doubt(line: str, values: Any, locale: Locale, about: str = "") -> bool:
    """Whether a line only asks, or holds a no, a condition, or any new detail."""
    if has("negation", line) or has("change", line) or opening(line, "withdraw"):
        return True
    stated = ", ".join(clause for clause, asking in clauses(line) if not asking)
    if not stated:
        return True
    known = " ".join(str(leaf) for _, leaf in leaves(values))
    if has("reservation", stated) or has("condition", stated):
        return True
    if any(not spans_of(name, known, whole=False) for name in names_given(stated)):
        return True
    if any(plain_verdict(clause) == "withdraw" for clause in stated.split(",")):
        return True
    details = (word for word in qualification_of_yes(stated) if len(word) > _LONGEST_SMALL_WORD)
    if any(word not in f"{known} {about}".casefold() for word in details):
        return True
    return _has_new_date(stated, known, locale) or _has_new_figure(stated, known, locale)


def _has_new_date(stated: str, known: str, locale: Locale) -> bool:
    return any(
        found.free_standing
        and not any(day in known for day, _ in found.readings)
        and stated[found.start : found.end].casefold() not in known.casefold()
        for found in expressions_in(stated, _DAY, locale)
    )


def _has_new_figure(stated: str, known: str, locale: Locale) -> bool:
    """The 3 of a known `2030-03-20` may be repeated in a date, but not as in `Get 3`."""
    if not digit_runs(stated) <= digit_runs(known):
        return True
    undated = _DATE_OR_TIME.sub("", known)
    figures = {str(v) for e in expressions_in(undated, FIGURE, locale) for v, _ in e.readings}
    figures |= digit_runs(undated)
    return any(
        found.free_standing and all(str(value) not in figures for value, _ in found.readings)
        for found in expressions_in(stated, FIGURE, locale)
    )
