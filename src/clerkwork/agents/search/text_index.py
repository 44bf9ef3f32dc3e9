"""Full-text search in memory, by SQLite's FTS5."""

import re
import sqlite3

_MOST_TERMS = 64
_COMMON_ENGLISH = (
    "a an and are as at be but by can could did do does for from had has have hello hi how i if "
    "in is it its me my no not of on or our please s so t that the their there they this to was "
    "we were what when where which who why will with would you your"
)
COMMON_WORDS = frozenset(_COMMON_ENGLISH.split())
# These scripts put no spaces between words, so each character is a token, searched for in pairs.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


class TextIndex:
    """Texts by number. Its owner lets one thread in at a time."""

    def __init__(self) -> None:
        self._index = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self._index.execute(
            "CREATE VIRTUAL TABLE texts USING "
            "fts5(words, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def __del__(self) -> None:
        if index := getattr(self, "_index", None):
            index.close()

    def change(self, removed: list[int], added: dict[int, str]) -> None:
        rows = [(number, re.sub(_UNSPACED, r" \g<0> ", text)) for number, text in added.items()]
        with self._index:
            self._index.execute("BEGIN")
            self._index.executemany("DELETE FROM texts WHERE rowid = ?", zip(removed))
            self._index.executemany("INSERT INTO texts (rowid, words) VALUES (?, ?)", rows)

    def scores(self, query: str, limit: int) -> dict[int, float]:
        """BM25 scores of the best texts that share a word with the query. Higher is better."""
        if not (terms := _terms(query)):
            return {}
        return dict(
            self._index.execute(
                "SELECT rowid, -rank FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT ?",
                [" OR ".join(f'"{term}"' for term in terms), limit],
            )
        )


def _terms(query: str) -> list[str]:
    terms = []
    for word in re.findall(rf"{_UNSPACED}+|(?:(?!{_UNSPACED})[^\W_])+", query[:10_000].lower()):
        if re.match(_UNSPACED, word):
            terms += [" ".join(word[at : at + 2]) for at in range(max(len(word) - 1, 1))]
        elif word not in COMMON_WORDS:
            terms.append(word)
    return list(dict.fromkeys(terms))[:_MOST_TERMS]
