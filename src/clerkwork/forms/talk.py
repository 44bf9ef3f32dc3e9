"""Tell talk from a secret, where a line could be either."""

import re
from typing import Any

from clerkwork.forms.languages import languages
from clerkwork.forms.verdicts import QUESTION_MARKS, folded, has, phrases
from clerkwork.secrets.announced import is_everyday_word, secrets_announced
from clerkwork.secrets.matching import SHORTEST_TRACED_SECRET
from clerkwork.secrets.wrap import MASK, Secret, revealed

_QUOTES = "\"'`“”„‘’«»"  # noqa: RUF001
# No word of any language holds one of these.
_SIGN_OF_A_CODE = r"[\d#$%^&*_+=]|\w[@!?]\w|[a-z][A-Z]"
_SIGN_OF_A_SENTENCE = (
    r"(?i)[,:;?'’]|\.\.|\b(?:secs?|seconds?|mins?|minutes?|moment\w*|sekunde|segundo)\b"  # noqa: RUF001
)
_SHORTEST_DRAWN_PHRASE = 4


def is_small_talk(line: str) -> bool:
    """Whether a line holds nothing but words such as `sorry`, `ok` and `thanks`."""
    words, entries = folded(line), ("filler", "lead_in", "yes", "no")
    return any(not phrases(each, *entries).sub("", words).strip() for each in languages())


def is_conversation(line: str) -> bool:
    """Whether a line is plainly talk, and so is unlikely to be a password or a code."""
    words = line.split()
    if is_small_talk(line) or (len(words) > 2 and line.rstrip()[-1] in QUESTION_MARKS):
        return True
    # A passphrase is rarely this long, or made with such everyday words.
    is_plain = not any(map(str.isdecimal, line)) and len(words) > 4
    return is_plain and any(has(entry, line) for entry in ("filler", "negation", "not_a_name"))


def is_code(word: str) -> bool:
    return bool(re.search(_SIGN_OF_A_CODE, word))


def is_doubtful(line: str) -> bool:
    """Whether a line at a secret's question may be talk, or may hold more than the secret."""
    line = line.strip()
    if line[:1] + line[-1:] in ("", "{}", "[]"):
        return False
    if is_small_talk(line) or secrets_announced(line) or {line[0], line[-1]} <= set(_QUOTES):
        return True
    if len(words := line.split()) == 1:
        return not is_code(line) and line.endswith((*QUESTION_MARKS, "..", "…"))
    # A card number or a recovery code is typed in groups.
    if all(is_code(word) and not word.endswith((":", ",")) for word in words):
        return False
    return not _is_passphrase(line, words)


def _is_passphrase(line: str, words: list[str]) -> bool:
    """Words that make no sentence, such as `correct horse battery staple`."""
    if re.search(_SIGN_OF_A_SENTENCE, line) or any(map(is_everyday_word, words)):
        return False
    entries = ["filler", "lead_in", "reservation", "stop", "withdraw", "enquiry"]
    if len(words) < _SHORTEST_DRAWN_PHRASE:
        entries += ["yes", "no", "negation", "change"]
    return not any(phrases(each, *entries).search(folded(line)) for each in languages())


def sealed_line(reply: Any) -> Secret:
    """A line at a secret's question. Of a doubtful one, only what may be the secret is traced."""
    if not isinstance(line := revealed(reply), str) or not is_doubtful(line):
        return Secret(reply)
    words = [word.strip(f"{_QUOTES}.,;:()") for word in line.split()]
    parts = [*filter(is_code, words), *secrets_announced(line)]
    if parts or (len(words) > 2 and not any(map(is_everyday_word, words))):
        parts += [line.strip(), *(part.rstrip("!?") for part in parts)]
    return Secret(line, MASK, sorted({p for p in parts if len(p) >= SHORTEST_TRACED_SECRET}))
