"""Passages that bear on a message: a protocol, and search over a folder."""

import logging
import os
import re
import threading
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, Protocol, Self

from clerkwork.agents.prompt.pieces import Piece
from clerkwork.agents.search.embeddings import Embeddings, as_embeddings
from clerkwork.agents.search.ranking import Entry, Ranking
from clerkwork.errors import UsageError
from clerkwork.functions.calling import CallContext
from clerkwork.text_files import read_text

SUFFIXES = (".md", ".markdown", ".txt", ".rst")
PASSAGE_LENGTH = 1200
# How many of a conversation's latest messages and replies go into a query, and how much of each.
_RECENT_LINES, _LINE_LENGTH = 4, 300

# A file's times of modification and change, and its size. A copy can keep all but the second.
_Stamp = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    # A file or URL, and the line at which the passage starts in it.
    source: str
    line: int = 1


class Query(str):
    """A text to search for: the `message`, and below it the `earlier` lines, newest first."""

    message: str
    earlier: tuple[str, ...]

    def __new__(cls, message: str, earlier: Iterable[str] = ()) -> Self:
        earlier = tuple(earlier)
        query = super().__new__(cls, "\n".join([message, *earlier]))
        query.message, query.earlier = message, earlier
        return query


def query_for(message: str, talk: Sequence[Piece]) -> Query:
    """`talk` is the conversation so far, as the model is shown it."""
    # After a handoff, the message itself is already part of it.
    said = (p for p in reversed(talk) if p.kind in ("message", "reply") and p.id != "message")
    lines = (piece.text for piece in said if piece.text.strip())
    return Query(message, [line[:_LINE_LENGTH] for line in islice(lines, _RECENT_LINES)])


class Retriever(Protocol):
    def search(
        self, query: Query, limit: int, call: CallContext[Any]
    ) -> Sequence[Passage] | Awaitable[Sequence[Passage]]:
        """At most `limit` passages, best first. `call.principal` says whose they may be."""


class Documents:
    """The text files under a folder, ranked by their words and, with `embeddings`, their meaning.

    The index follows edits to them. Names that start with `_` or `.` are ignored.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        name: str | None = None,
        embeddings: Embeddings | str | os.PathLike[str] | None = None,
    ) -> None:
        self.folder = Path(folder).resolve()
        if not self.folder.is_dir():
            raise UsageError(f"There is no folder of documents at {self.folder}.")
        self.embeddings = as_embeddings(embeddings)
        self._name = Path(name or self.folder.name)
        self._lock = threading.Lock()
        self._stamps: dict[str, _Stamp] = {}
        self._unreadable = set[str]()
        self._numbers = count()
        self._passages: dict[int, Passage] = {}
        self._numbers_in: dict[str, list[int]] = {}
        # Seen from the index, so that the two can move together.
        place = self.embeddings and os.path.relpath(self.folder, self.embeddings.index.parent)
        self._ranking = Ranking(f"documents {place}", self.embeddings)

    def search(self, query: str, limit: int, call: CallContext[Any] | None = None) -> list[Passage]:
        query = query if isinstance(query, Query) else Query(query)
        with self._lock:
            self._refresh()
            best = self._ranking.best(query.message, limit, context="\n".join(query.earlier))
            return [self._passages[number] for number in best]

    def texts_at(self, places: Iterable[tuple[str, int]]) -> set[str]:
        """The passages that start at these lines of these sources, as the files are now."""
        found = set[str]()
        with self._lock:
            self._refresh()
            for source, line in places:
                file = str(self.folder / source.removeprefix(f"{self._name.as_posix()}/"))
                passages = (self._passages[number] for number in self._numbers_in.get(file, ()))
                found.update(passage.text for passage in passages if passage.line == line)
        return found

    def _refresh(self) -> None:
        try:
            stamps = dict(_files(str(self.folder)))
        except OSError as error:
            problem = f"The folder of documents at {self.folder} cannot be read: {error.strerror}."
            raise UsageError(problem) from None
        changed = {file for file, _ in stamps.items() ^ self._stamps.items()}
        # What could not be read is tried again, since the cause may have passed.
        retried, self._unreadable = self._unreadable, set()
        for file in sorted(changed | retried):
            try:
                self._replace(file, split(_read(file)) if file in stamps else [])
            except UsageError as error:
                self._unreadable.add(file)
                if file in changed:
                    self._replace(file, [])
                    logging.getLogger("clerkwork").warning("A document is left out. %s", error)
        self._stamps = stamps

    def _replace(self, file: str, passages: list[tuple[int, str, str]]) -> None:
        path, stale, entries = Path(file), self._numbers_in.pop(file, []), {}
        source = (self._name / path.relative_to(self.folder)).as_posix()
        for number in stale:
            del self._passages[number]
        for line, heading, text in passages:
            self._passages[number := next(self._numbers)] = Passage(text, source, line)
            entries[number] = Entry(f"{path.stem} {heading} {text}")
        self._numbers_in[file] = list(entries)
        self._ranking.change(stale, entries)

    def files(self) -> list[Path]:
        return sorted(Path(file) for file, _ in _files(str(self.folder)))


def _files(folder: str) -> Iterator[tuple[str, _Stamp]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(("_", ".", "~$")):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    yield from _files(entry.path)
                elif entry.name.lower().endswith(SUFFIXES) and entry.is_file():
                    stat = entry.stat()
                    yield entry.path, (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
            except OSError:
                # Whoever reads it is told why that fails.
                yield entry.path, (0, 0, 0)


def _read(file: str) -> str:
    try:
        file.encode()
    except UnicodeEncodeError:
        raise UsageError(f"The name of {file!r} is not UTF-8. Rename it.") from None
    return read_text(Path(file))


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
