"""A question for a person."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeAlias

from clerkwork.paths import Path

Kind: TypeAlias = Literal[
    "missing", "correct", "follow-up", "lower", "choose", "confirm", "approve", "in-doubt"
]

PERSON = "person"
OPERATOR = "operator"
ROLE_PREFIX = "role:"


@dataclass(frozen=True, slots=True)
class Question:
    """`schema` describes the reply. The fields from `id` on are set inside a run."""

    kind: Kind
    text: str
    path: Path = ()
    schema: dict[str, Any] = field(default_factory=dict)
    choices: tuple[Any, ...] = ()
    secret: bool = False
    id: str = ""
    run: str = ""
    function: str = ""
    # "person", "operator" or "role:NAME"
    audience: str = PERSON
    # What an approval or an in-doubt question is about, with secrets masked.
    arguments: dict[str, Any] | None = None
    deadline: float | None = None
    # The form's other open questions, which `Run.answer(..., also=)` can answer in the same go.
    upcoming: tuple["Question", ...] = ()

    def again(self, reason: str) -> "Question":
        """The same question, after a reply that could not be used."""
        return replace(self, text=f"{reason} {self.text}")

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "path": list(self.path),
            "choices": list(self.choices),
            "upcoming": [question.to_json() for question in self.upcoming],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Question":
        tuples: dict[str, Any] = {
            "path": tuple(data["path"]),
            "choices": tuple(data["choices"]),
            "upcoming": tuple(map(cls.from_json, data["upcoming"])),
        }
        return cls(**(data | tuples))
