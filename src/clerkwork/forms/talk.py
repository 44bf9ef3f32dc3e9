"""Tell talk from a secret, where a line could be either."""

from clerkwork.forms.languages import languages
from clerkwork.forms.verdicts import QUESTION_MARKS, folded, has, phrases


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
