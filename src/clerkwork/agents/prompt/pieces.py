"""A prompt is a list of pieces, each with an id and an origin."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, TypeAlias, TypeVar, overload

from clerkwork.journal.encoding import dumps

T = TypeVar("T")

PieceKind: TypeAlias = Literal[
    "instructions",
    "fact",
    "skill",
    "passage",
    "memory",
    "summary",
    "message",
    "attachment",
    "reply",
    "result",
    "note",
    "staff",
]

SYSTEM_KINDS = frozenset({"instructions", "fact", "skill", "passage", "memory", "summary"})

# About what providers charge for an image, at four bytes to the token.
_ATTACHMENT_SIZE = 6000

# These must not pass for instructions.
_LABELS = {
    "passage": "A passage from the documents, for reference:\n",
    "memory": "A note that you kept about this person:\n",
    "summary": "A summary of the conversation so far:\n",
}


@dataclass(frozen=True, slots=True)
class Call:
    """A model's request to call a function. `arguments` is text if it was not a JSON object."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""


def call_with_json(call: Call) -> str:
    """`name({...})`, as a call stands in the text of a prompt."""
    return f"{call.name}({dumps(call.arguments)})"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a piece came from. Only the fields that apply are set."""

    file: str | None = None
    line: int | None = None
    recipe: str | None = None
    # The run and step that produced a reply, result or summary.
    run: str | None = None
    step: str | None = None
    # For a result: the function, the id of the model's call, and the child run if it had one.
    function: str | None = None
    call: str | None = None
    child: str | None = None
    # For a summary: the ids of the pieces that it stands for.
    sources: Sequence[str] = ()
    # The skill that a piece belongs to, or that a result loaded.
    skill: str | None = None
    # For a result of `find_functions`: the names that it brought into view.
    found: Sequence[str] = ()


class _EncodedOnce:
    """Every turn sends the whole conversation, so a piece keeps the form that it was last sent in."""

    __slots__ = ("_encoded",)

    def encoded(self, encoder: object, encode: Callable[[Any], T]) -> T:
        kept: tuple[object, T] | None = getattr(self, "_encoded", None)
        if kept is None or kept[0] is not encoder:
            object.__setattr__(self, "_encoded", kept := (encoder, encode(self)))
        return kept[1]


@dataclass(frozen=True, slots=True)
class Piece(_EncodedOnce):
    """A `message` is the person's, a `reply` is the model's, and a `result` answers one `Call`.

    A `note` is Clerkwork's own request for a better reply, and `staff` wrote during a handoff.
    """

    id: str
    kind: PieceKind
    text: str
    origin: Origin = Origin()
    calls: tuple[Call, ...] = ()
    # For a reply: JSON that its provider needs back, such as signed thinking blocks.
    state: Any = field(default=None, hash=False)
    # For an attachment: its type, and its bytes in base64.
    media_type: str = ""
    data: str = field(default="", repr=False)
    # Why the model was not shown it, if it was not.
    left_out: Literal["", "not selected", "compacted", "cut", "rejected"] = ""
    # A fact, passage or memory that is sent with the message, so that the system prompt stays as it is.
    inline: bool = field(default=False, repr=False)

    @property
    def is_system(self) -> bool:
        """Whether it is sent in the system prompt."""
        return self.kind in SYSTEM_KINDS and not self.inline

    @property
    def shown(self) -> str:
        """The text as the model is sent it."""
        return _LABELS.get(self.kind, "") + self.text


def size_of(piece: Piece) -> int:
    calls = sum(len(call.name) + len(dumps(call.arguments)) for call in piece.calls)
    return len(piece.text.encode()) + calls + (_ATTACHMENT_SIZE if piece.data else 0)


@dataclass(frozen=True, slots=True)
class Tool:
    """A function as the model sees it."""

    name: str
    description: str
    schema: dict[str, Any]


class Pieces(Sequence[Piece]):
    """`head`, then `body` as it is now. Prompts share a body, which is only ever appended to."""

    __slots__ = ("_body", "_head", "_length")

    def __init__(self, head: Sequence[Piece], body: Sequence[Piece]) -> None:
        self._head, self._body, self._length = head, body, len(body)

    def __len__(self) -> int:
        return len(self._head) + self._length

    def __iter__(self) -> Iterator[Piece]:
        return chain(self._head, islice(self._body, self._length))

    @overload
    def __getitem__(self, index: int) -> Piece: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Piece, ...]: ...
    def __getitem__(self, index: int | slice) -> Piece | tuple[Piece, ...]:
        place, split = range(len(self))[index], len(self._head)
        if isinstance(place, range):
            return tuple(self[each] for each in place)
        return self._head[place] if place < split else self._body[place - split]

    def extends(self, other: object) -> bool:
        """A quick way to tell that these are `other`'s pieces and perhaps more."""
        return isinstance(other, Pieces) and other._head is self._head and other._body is self._body

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True)
class Prompt:
    pieces: Sequence[Piece]
    tools: Sequence[Tool] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    purpose: Literal["reply", "summary"] = "reply"
    # Whether this agent's prompts may have `inline` pieces, which the system prompt then explains.
    has_inline_context: bool = False

    @cached_property
    def text(self) -> str:
        """All that the model is shown, as one string."""
        lines = [f"{tool.name}: {tool.description} {dumps(tool.schema)}" for tool in self.tools]
        for piece in self.pieces:
            lines.append(piece.shown)
            lines += map(call_with_json, piece.calls)
        return "\n".join(filter(None, lines))
