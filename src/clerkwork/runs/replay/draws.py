"""The values of `ctx.now`, `ctx.random` and `ctx.uuid`, each of which must stay with its own use.

They are numbered in the order that they are drawn. So each is recorded with a digest of the
statements that drew it, which shows when a deploy has moved one into another's place.
"""

import sys
import zlib
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from clerkwork.journal.events import ValueNoted
from clerkwork.runs.replay.bytecode import statement_at
from clerkwork.runs.replay.history import RunHistory
from clerkwork.runs.replay.loop import Branch, is_outermost

_SERIES = ("now", "random", "uuid")


class Site(NamedTuple):
    """Digests of the statements' words in order, of the same words sorted, and of their targets."""

    text: int
    words: int
    targets: int


class Draws:
    """Made when a history first needs it."""

    def __init__(self, history: RunHistory, disagree: Callable[[str], object]) -> None:
        self._history = history
        self._disagree = disagree
        # The recorded values that the code has not drawn again yet.
        self._left = {
            key: series
            for key in history.noted
            if key.startswith(history.step_prefix) and (series := _series_of(key))
        }
        # For each series, the sites on the record by their words and by their targets.
        self._marks: dict[tuple[str, int], set[Site]] = {}
        for key, series in self._left.items():
            if site := self._site_of(key):
                for mark in filter(None, (site.words, site.targets)):
                    self._marks.setdefault((series, mark), set()).add(site)
        # A value that was noted under code which does not fit would make that code fit next time.
        self._held_back: list[Callable[[], object]] | None = []

    def _site_of(self, key: str) -> Site | None:
        site = self._history.sites.get(key)
        return Site(*site) if site else None

    def draw(
        self,
        series: str,
        branch: Branch,
        make: Callable[[], Any],
        record: Callable[[ValueNoted], object],
    ) -> Any:
        key, noted, site = branch.next_id(series), self._history.noted, _site(sys._getframe(1))
        if self._held_back is not None:
            self._compare(series, key, site, branch)
        if key not in noted:
            noted[key] = make()
            event = ValueNoted(key=key, value=noted[key], site=list(site))
            if self._held_back is None:
                record(event)
            else:
                self._held_back.append(lambda: record(event))
        return noted[key]

    def _compare(self, series: str, key: str, site: Site, branch: Branch) -> None:
        if not self._left.pop(key, None) and not key.endswith(f"{series}1"):
            step, task = branch.upcoming()
            unclaimed = self._history.unclaimed
            if step in unclaimed or any(id.startswith(task) for id in unclaimed):
                self._disagree(f"the code calls `ctx.{series}()` more often before step {step}")
        if (before := self._site_of(key)) and before.text != site.text:
            # A statement that is on the record elsewhere has moved. Any other has been edited.
            marks = (site.words, site.targets if site.targets != before.targets else 0)
            alike = {other for mark in marks for other in self._marks.get((series, mark), ())}
            if alike - {before} or (alike and self._is_shared(before)):
                self._disagree(f"the code calls `ctx.{series}()` in another order")

    def _is_shared(self, site: Site) -> bool:
        """Whether one statement drew several values, as for two fields of a model."""
        return list(self._history.sites.values()).count(list(site)) > 1

    def check_all_drawn(self) -> None:
        for series in self._left.values():
            self._disagree(f"the code calls `ctx.{series}()` less often than it did")

    def release(self) -> None:
        """The code fits the journal, and what it draws from now on is new."""
        held_back, self._held_back = self._held_back or [], None
        for record in held_back:
            record()
        # Without this cycle a run is freed at once.
        del self._disagree


def _series_of(key: str) -> str | None:
    name = key.rpartition(".")[2].rstrip("0123456789")
    return name if name in _SERIES and not key.startswith("patch:") else None


def _site(frame: FrameType | None) -> Site:
    places = []
    while frame and not is_outermost(frame):
        if not frame.f_globals.get("__name__", "").startswith(("clerkwork.", "asyncio.")):
            places.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return _digests(tuple(places))


@lru_cache(1024)
def _digests(places: tuple[tuple[CodeType, int], ...]) -> Site:
    statements = [statement_at(code, offset) for code, offset in places]
    words = [word for each, _ in statements for word in each]
    targets = [word for _, each in statements for word in each]
    # Helpers that are tasks of their own differ in nothing else.
    outermost = [code.co_name for code, _ in places[-1:]]
    parts = (words + outermost, sorted(words) + outermost, sorted(targets))
    return Site(*(zlib.crc32(ascii(part).encode()) if part else 0 for part in parts))
