"""The beginning of a prompt, stored once in a conversation or run tree, under its content's hash.

A model's step names a stored list, and that list names the pieces and tools.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from clerkwork.agents.prompt.pieces import Origin, Piece, Pieces, Prompt, Tool
from clerkwork.errors import RunExpired
from clerkwork.journal.database import Transaction
from clerkwork.journal.queries import records
from clerkwork.journal.queries.conversations import erased_in
from clerkwork.journal.queries.tables import RunRow

_ORIGIN_FIELDS = ("file", "line", "recipe", "run", "skill")


def digest(value: Any) -> str:
    return hashlib.sha256(to_json(value, serialize_unknown=True)).hexdigest()[:16]


def recordable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as JSON, less the headers, which are where credentials go."""
    kept = {key: value for key, value in settings.items() if key != "extra_headers"}
    return dict(to_jsonable_python(kept, serialize_unknown=True))


@dataclass(frozen=True)
class PromptPrefix:
    """All of a prompt but the conversation."""

    pieces: Sequence[Piece] = ()
    omitted: Sequence[Piece] = ()
    tools: Sequence[Tool] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    # Whether the agent has sources that may differ for each message, whose pieces are `inline`.
    varies: bool = False

    def prompt(self, talk: Sequence[Piece]) -> Prompt:
        """What varies goes after the earlier messages, so that a provider's cache can serve them."""
        head = self.pieces
        if self.varies and talk and talk[0].id != "message":
            own = next((at for at in range(len(talk) - 1, 0, -1) if talk[at].id == "message"), 0)
            fixed, inline = ([p for p in head if p.inline is late] for late in (False, True))
            head, talk = [*fixed, *talk[:own], *inline], talk[own:]
        return Prompt(Pieces(head, talk), self.tools, self.settings, has_inline_context=self.varies)

    @cached_property
    def _items(self) -> dict[str, Any]:
        """What is to be stored, by key. The last item lists the others."""
        groups = {
            "pieces": [_stored(piece) for piece in self.pieces],
            "omitted": [_stored(piece) for piece in self.omitted],
            "tools": [[tool.name, tool.description, tool.schema] for tool in self.tools],
        }
        keyed = {name: {digest(item): item for item in group} for name, group in groups.items()}
        contents: dict[str, Any] = {name: list(group) for name, group in keyed.items()}
        contents["settings"] = recordable(self.settings)
        if self.varies:
            contents["inline"] = [at for at, piece in enumerate(self.pieces) if piece.inline]
        return keyed["pieces"] | keyed["omitted"] | keyed["tools"] | {digest(contents): contents}

    @cached_property
    def key(self) -> str:
        return next(reversed(self._items))

    @cached_property
    def size(self) -> int:
        return sum(len(piece.text.encode()) for piece in self.pieces) + len(to_json(self.tools))

    def store(self, tx: Transaction, run: RunRow) -> None:
        scope, owner = store_scope(run), run.root
        stored = records.get(tx, scope, self.key)
        # What an erased run stored is gone, even where a later list names it.
        if stored is not None and not erased_in(tx, run):
            return
        for key, item in self._items.items():
            if records.get(tx, scope, key) is None:
                records.put(tx, owner, scope, key, item)


def store_scope(run: RunRow) -> str:
    """A run that is to be erased keeps to itself, so that no other depends on it."""
    shared = run.conversation and not run.transient
    return f"conversation:{run.conversation}" if shared else f"tree:{run.root}"


def _stored(piece: Piece) -> list[Any]:
    origin = {key: value for key in _ORIGIN_FIELDS if (value := getattr(piece.origin, key))}
    return [piece.id, piece.kind, piece.text, origin]


class PrefixReader:
    """Reads briefings back. Those that share a piece share it in memory too."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._read: dict[tuple[str, str], Any] = {}

    def _item(self, scope: str, key: str) -> Any:
        if (scope, key) not in self._read:
            self._read[scope, key] = records.get(self._tx, scope, key)
        if (item := self._read[scope, key]) is None:
            raise RunExpired("Part of what the model saw was erased with an earlier run.")
        return item

    def prefix(self, scope: str, key: str) -> PromptPrefix:
        contents = self._item(scope, key)

        def pieces(group: str, **more: Any) -> list[Piece]:
            items = (self._item(scope, key) for key in contents[group])
            return [Piece(id, kind, text, Origin(**at), **more) for id, kind, text, at in items]

        tools = [Tool(*self._item(scope, key)) for key in contents["tools"]]
        omitted = pieces("omitted", left_out="not selected")
        shown = pieces("pieces")
        for at in contents.get("inline", ()):
            shown[at] = replace(shown[at], inline=True)
        return PromptPrefix(shown, omitted, tools, contents["settings"], "inline" in contents)
