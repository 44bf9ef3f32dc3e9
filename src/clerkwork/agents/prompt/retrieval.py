"""Passages that bear on a message: a protocol, and full-text search over a folder."""

import os
import re
import sqlite3
import threading
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from clerkwork.errors import UsageError
from clerkwork.functions.calling import CallContext
from clerkwork.text_files import read_text

SUFFIXES = (".md", ".markdown", ".txt", ".rst")
PASSAGE_LENGTH = 1200
_MOST_TERMS = 64
_COMMON_ENGLISH = (
    "a an and are as at be but by can could did do does for from had has have hello hi how i if "
    "in is it its me my no not of on or our please s so t that the their there they this to was "
    "we were what when where which who why will with would you your"
)
_COMMON_WORDS = frozenset(_COMMON_ENGLISH.split())
# These scripts put no spaces between words, so each character is a token, searched for in pairs.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    # A file or URL, and the line at which the passage starts in it.
    source: str
    line: int = 1


class Retriever(Protocol):
    def search(
        self, query: str, limit: int, call: CallContext[Any]
    ) -> Sequence[Passage] | Awaitable[Sequence[Passage]]:
        """At most `limit` passages, best first. `call.principal` says whose they may be."""


class Documents:
    """The text files under a folder, ranked by BM25. The index follows edits to them."""

    def __init__(self, folder: str | os.PathLike[str], *, name: str | None = None) -> None:
        self.folder = Path(folder).resolve()
        if not self.folder.is_dir():
            raise UsageError(f"There is no folder of documents at {self.folder}.")
        self._name = Path(name or self.folder.name)
        self._lock = threading.Lock()
        self._stamps: dict[str, tuple[int, int]] = {}
        # For each file: the first line of each passage, and its row in the index.
        self._rows: dict[str, list[tuple[int, int]]] = {}
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(words, text UNINDEXED, file UNINDEXED, "
            "line UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def __del__(self) -> None:
        if index := getattr(self, "_index", None):
            index.close()

    def search(self, query: str, limit: int, call: CallContext[Any] | None = None) -> list[Passage]:
        if not (terms := _terms(query)):
            return []
        with self._lock:
            self._refresh()
            rows = self._index.execute(
                "SELECT text, file, line FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?",
                [" OR ".join(f'"{term}"' for term in terms), limit],
            ).fetchall()
        return [Passage(text, self._source(file), line) for text, file, line in rows]

    def texts_at(self, places: Iterable[tuple[str, int]]) -> set[str]:
        """The passages that start at these lines of these sources, as the files are now."""
        query, found = "SELECT text FROM passages WHERE rowid = ?", set[str]()
        with self._lock:
            self._refresh()
            for source, line in places:
                file = str(self.folder / source.removeprefix(f"{self._name.as_posix()}/"))
                rows = [row for at, row in self._rows.get(file, ()) if at == line]
                found.update(self._index.execute(query, [row]).fetchone()[0] for row in rows)
        return found

    def _source(self, file: str) -> str:
        return (self._name / Path(file).relative_to(self.folder)).as_posix()

    def _refresh(self) -> None:
        stamps = dict(_files(str(self.folder)))
        for file in sorted({file for file, _ in stamps.items() ^ self._stamps.items()}):
            passages = split(read_text(Path(file))) if file in stamps else []
            stale = [(row,) for _, row in self._rows.pop(file, ())]
            with self._index:
                self._index.executemany("DELETE FROM passages WHERE rowid = ?", stale)
                self._rows[file] = [(each[0], self._insert(file, *each)) for each in passages]
        self._stamps = stamps

    def _insert(self, file: str, line: int, heading: str, text: str) -> int:
        words = re.sub(_UNSPACED, r" \g<0> ", f"{Path(file).stem} {heading} {text}")
        query = "INSERT INTO passages VALUES (?, ?, ?, ?)"
        return self._index.execute(query, [words, text, file, line]).lastrowid or 0

    def files(self) -> list[Path]:
        return sorted(Path(file) for file, _ in _files(str(self.folder)))


def _files(folder: str) -> Iterator[tuple[str, tuple[int, int]]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith((".", "~$")):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            elif entry.name.lower().endswith(SUFFIXES) and entry.is_file():
                stat = entry.stat()
                yield entry.path, (stat.st_mtime_ns, stat.st_size)


def _terms(query: str) -> list[str]:
    terms = []
    for word in re.findall(rf"{_UNSPACED}+|(?:(?!{_UNSPACED})[^\W_])+", query[:10_000].lower()):
        if re.match(_UNSPACED, word):
            terms += [" ".join(word[at : at + 2]) for at in range(max(len(word) - 1, 1))]
        elif word not in _COMMON_WORDS:
            terms.append(word)
    return list(dict.fromkeys(terms))[:_MOST_TERMS]


def split(document: str) -> list[tuple[int, str, str]]:
    """Passages as (first line, heading, text). They break at headings, and else when full."""
    passages, start, line, heading = [], 0, 1, ""
    while start < len(document):
        end = _end_of_passage(document, start)
        text = document[start:end]
        if body := text.strip():
            heading = body.partition("\n")[0] if body.startswith("#") else heading
            passages.append((line + text[: text.index(body[0])].count("\n"), heading, body))
        start, line = end, line + text.count("\n")
    return passages


def _end_of_passage(document: str, start: int) -> int:
    text = document[start : start + PASSAGE_LENGTH]
    # A heading stays with the text below it, and with the headings above it.
    body = re.search(r"^[^#\s]|^[ \t]+\S", text, re.M)
    if body and (heading := re.compile(r"^#{1,6} ", re.M).search(text, body.end())):
        return start + heading.start()
    if len(text) == PASSAGE_LENGTH:
        for boundary in ("\n\n", "\n", ". ", " "):
            if (at := text.rfind(boundary, PASSAGE_LENGTH // 3)) > 0:
                return start + at + len(boundary)
    return start + len(text)
