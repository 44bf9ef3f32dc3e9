"""Yes, no and withdrawal, by the phrases in each language's catalogue.

A line is tried against every language, since people do not always answer in the one they were
asked in. It counts as plain only if it is made of one language's phrases and nothing else.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, TypeAlias

from clerkwork.forms.languages import catalogue, languages

Verdict: TypeAlias = Literal["yes", "no", "withdraw"]

_LONGEST_PLAIN_LINE = 200
QUESTION_MARKS = "?\N{FULLWIDTH QUESTION MARK}\N{INVERTED QUESTION MARK}\N{ARABIC QUESTION MARK}"
_SENTENCE = re.compile(rf"(?:[^.!\n{QUESTION_MARKS}]|(?<=\d)\.(?=\d))+[.!{QUESTION_MARKS}]*")
_CLAUSE_BREAK = re.compile(r"[,;:\N{EN DASH}\N{EM DASH}](?!\d)| - ")


def folded(text: str) -> str:
    """Its words in lower case, without apostrophes, each with a space on both sides."""
    text = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}`]", "", unicodedata.normalize("NFC", text))
    # A symbol is a word too, so that a yes beside one is not plain.
    words = re.findall(r"\w+|[^\w\s.,;:!?\"()*\N{INVERTED EXCLAMATION MARK}-]", text.casefold())
    return f" {' '.join(words)} "


@cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    each = {folded(phrase).strip() for text in phrases for phrase in text.split(",")} - {""}
    longest_first = sorted(each, key=len, reverse=True)
    return re.compile(f"(?<= )(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'})(?= )")


def phrases(language: str, *entries: str) -> re.Pattern[str]:
    """Matches any phrase of these entries in a folded text."""
    known = catalogue(language, "verdicts")
    return _pattern(tuple(known.get(entry, "") for entry in entries))


def _is_made_of(words: str, language: str, needed: Iterable[str], *others: str) -> bool:
    found = phrases(language, *needed, *others)
    if found.sub("", words).strip():
        return False
    return any(phrases(language, *needed).match(words, m.start()) for m in found.finditer(words))


def _opens_enquiry(words: str, language: str) -> bool:
    opens = phrases(language, "enquiry").match(words, 1)
    return bool(opens) and not phrases(language, "yes").match(words, 1)


def plain_verdict(line: str, *, in_chat: bool = True) -> Verdict | None:
    """What a line says, if it says nothing else."""
    if len(line) > _LONGEST_PLAIN_LINE:
        return None
    words, giving_up = folded(line), ("withdraw", "stop") if in_chat else ("withdraw",)
    for language in languages():
        if _opens_enquiry(words, language):
            return None
        if _is_made_of(words, language, ["yes"], "filler"):
            return None if any(mark in line for mark in QUESTION_MARKS) else "yes"
        if _is_made_of(words, language, ["no"], "filler", "lead_in"):
            return "no"
        if _is_made_of(words, language, giving_up, "filler", "lead_in", "no"):
            return "withdraw"
    return None


def agreement(reply: Any) -> bool | None:
    """True for a plain yes, False for a plain no, and None for anything else."""
    if isinstance(reply, str):
        return {"yes": True, "no": False}.get(plain_verdict(reply) or "")
    return reply if isinstance(reply, bool) else None


def clauses(line: str) -> Iterator[tuple[str, bool]]:
    """Each clause, and whether it is part of a question or a request for information."""
    for sentence in _SENTENCE.findall(line):
        parts = [part for part in _CLAUSE_BREAK.split(sentence) if part.strip()]
        asking = False
        for place, part in enumerate(parts, 1):
            if not asking and (start := _enquiry_in(part)) is not None:
                asking = True
                if start:
                    yield part[:start], False
                part = part[start:]
            is_last = place == len(parts)
            yield part, asking or (is_last and any(mark in part for mark in QUESTION_MARKS))


def _enquiry_in(clause: str) -> int | None:
    """Where a request for information begins: at the start, or after `and` or a plain yes."""
    starts = [match.start() for match in re.finditer(r"(?<![\w'])\w", clause[:_LONGEST_PLAIN_LINE])]
    for before, start in zip([0, *starts], starts, strict=False):
        word, rest = folded(clause[before:start]), folded(clause[start : start + 40])
        for language in languages():
            if not _opens_enquiry(rest, language):
                continue
            if start == starts[0]:
                return 0
            if phrases(language, "conjunction").search(word):
                return 0 if before == starts[0] else before
            if plain_verdict(clause[:start]):
                return start
    return None


def is_enquiry(line: str) -> bool:
    return any(asking for _, asking in clauses(line))


def opening(line: str, verdict: Verdict, *, in_chat: bool = True) -> str:
    """The clauses with which a line begins by plainly saying this, if it does."""
    said = ""
    for clause, asking in clauses(line[:_LONGEST_PLAIN_LINE]):
        said += f"{clause}, "
        if not asking and plain_verdict(said, in_chat=in_chat) == verdict:
            return " ".join(said.removesuffix(", ").split())
    return ""


def has(entry: str, text: str) -> bool:
    """Whether a text holds a phrase of this entry, outside an idiom such as `no problem`."""
    words = folded(text)
    for each in languages():
        words = phrases(each, "idiom").sub("", words)
    return any(phrases(each, entry).search(words) for each in _likely_languages(words))


def _likely_languages(words: str) -> list[str]:
    """Those with the most known phrases in it: `si` is a yes in Spanish, and a condition in French."""
    counts = {
        each: len(phrases(each, *catalogue(each, "verdicts")).findall(words))
        for each in languages()
    }
    return [each for each, count in counts.items() if count == max(counts.values())]


def only_asks(line: str) -> bool:
    """Whether a line asks for information, and for nothing to be changed or stopped."""
    is_question = all(asking for _, asking in clauses(line))
    return is_question and not any(has(entry, line) for entry in ("change", "stop", "withdraw"))


def is_yes_and_enquiry(line: str) -> bool:
    """As in `Yes. Where is the office?`, but not `Yes. Can you send it to my office?`"""
    stated = " ".join(clause for clause, asking in clauses(line) if not asking)
    asked = (clause for clause, asking in clauses(line) if asking)
    return plain_verdict(stated) == "yes" and all(has("information", clause) for clause in asked)


def qualification_of_yes(stated: str) -> list[str]:
    """The words that no catalogue knows in `yes, by card` or `yes to alice`."""
    before = ""
    for clause, _ in clauses(stated[:_LONGEST_PLAIN_LINE]):
        words = folded(clause)
        for language in languages():
            for found in phrases(language, "qualifier").finditer(words):
                if plain_verdict(before + words[: found.start()]) == "yes":
                    every_phrase = phrases(language, *catalogue(language, "verdicts"))
                    return every_phrase.sub("", words[found.start() - 1 :]).split()
        before += words
    return []


def only_acknowledges(line: str) -> bool:
    words = folded(line[:_LONGEST_PLAIN_LINE])
    return any(_is_made_of(words, each, ["acknowledgement"], "filler") for each in languages())
