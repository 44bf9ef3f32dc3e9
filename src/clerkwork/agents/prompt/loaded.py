"""The skills that a conversation has loaded, and the functions that its model has found."""

from collections.abc import Sequence
from typing import Any, NamedTuple

# Past this many, the older half are put away together, since each change costs a provider's cache.
MOST_FOUND = 60


class Found(NamedTuple):
    """The result of a search for functions."""

    names: Sequence[str] = ()
    # Better matches than those, which were in view before.
    known: Sequence[str] = ()
    # Whether yet others match and, if none does, the catalogue's commonest words.
    more: bool = False
    words: Sequence[str] = ()

    def to_data(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value or key == "names"}

    @property
    def text(self) -> str:
        """What the model is told. Like all of a transcript's wording, it is part of the format."""
        lines = [f"You can now call: {', '.join(self.names)}" if self.names else "Nothing matches."]
        if self.known:
            lines.append(f"These match better, and were found before: {', '.join(self.known)}")
        if self.more:
            lines.append(
                "More match. If none fits, repeat the search for them, or use other words."
            )
        else:
            lines.append(
                "No more match. If none fits, try other words."
                if self.names
                else "Try other words."
            )
        if self.words:
            lines.append(f"The functions' commonest words are: {', '.join(self.words)}")
        return "\n".join(lines)


class Loaded(NamedTuple):
    skills: frozenset[str] = frozenset()
    # Oldest first.
    found: tuple[str, ...] = ()

    def with_all(self, additions: list["Loaded"]) -> "Loaded":
        skills, found = self
        for added in additions:
            skills |= added.skills
            found = tuple(dict.fromkeys(found + added.found))
            if len(found) > MOST_FOUND:
                found = tuple(dict.fromkeys(found[-MOST_FOUND // 2 :] + added.found))
        return Loaded(skills, found) if additions else self

    def to_data(self) -> dict[str, list[str]]:
        data = {"skills": sorted(self.skills), "found": list(self.found)}
        return {key: names for key, names in data.items() if names}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Loaded":
        return cls(frozenset(data.get("skills", ())), tuple(data.get("found", ())))
