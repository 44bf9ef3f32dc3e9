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
# A reply that skips, even where the text `/skip` could be the answer.
SKIP = {"command": "/skip"}
# The format of a text that answers another agent's question, and so may well be a plain yes or no.
RELAYED = "relayed-answer"
# Few questions have these, so their JSON holds them only where they are set.
_OPTIONAL = ("remind_at", "reminders", "escalate_at", "escalated_from")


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
    # Set where `text` also asks the upcoming questions, as it does in a chat: this one's part.
    own_text: str = ""
    # When it was first asked, in Unix time.
    asked: float | None = None
    # The call that it belongs to, in words.
    about: str = ""
    # For someone else's approval: whom the run is for, and where each argument came from.
    principal: str | None = None
    sources: dict[str, str] | None = None
    # Whether the text offers `/skip`.
    can_skip: bool = False
    # The tag of the language that the text is in.
    language: str = "en"
    # The closing sentences of the text, which say what to type.
    how: str = ""
    # For an approval: when its audience is reminded, and the number of the latest reminder.
    remind_at: tuple[float, ...] = ()
    reminders: int = 0
    # When it passes to another role, and the role that left it unanswered.
    escalate_at: float | None = None
    escalated_from: str | None = None

    @property
    def field_text(self) -> str:
        """The text for a form that shows each upcoming question beside its own input."""
        return self.own_text or self.text

    @property
    def bare_text(self) -> str:
        """The same for a page that has buttons, and so need not say what to type."""
        return self.field_text.removesuffix(self.how).rstrip()

    def again(self, reason: str) -> "Question":
        """The same question, after a reply that could not be used."""
        return replace(self, text=f"{reason} {self.text}")

    def to_json(self) -> dict[str, Any]:
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        reminding = {"remind_at": list(self.remind_at)} if self.remind_at else {}
        return {name: value for name, value in values if value or name not in _OPTIONAL} | {
            **reminding,
            "path": list(self.path),
            "choices": list(self.choices),
            "upcoming": [question.to_json() for question in self.upcoming],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Question":
        tuples: dict[str, Any] = {
            "path": tuple(data["path"]),
            "choices": tuple(data["choices"]),
            "remind_at": tuple(data.get("remind_at", ())),
            "upcoming": tuple(map(cls.from_json, data["upcoming"])),
        }
        # Journal format 1 holds the offer in the text alone.
        older: dict[str, Any] = {"can_skip": "Say /skip" in (data.get("own_text") or data["text"])}
        return cls(**(older | data | tuples))
