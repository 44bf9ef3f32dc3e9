"""The skills that a conversation has loaded, and the functions that its model has found."""

from typing import Any, NamedTuple

# Past this many, the older half are put away together, since each change costs a provider's cache.
MOST_FOUND = 60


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
