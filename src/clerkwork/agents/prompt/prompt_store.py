"""The beginning of a prompt, stored once in a conversation or run tree, under its content's hash.

A model's step names a stored list, and that list names the pieces and tools.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from clerkwork.agents.prompt.carried import Carried, interleaved
from clerkwork.agents.prompt.pieces import Origin, Piece, Pieces, Prompt, Tool, size_of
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
    # The `inline` pieces that earlier messages came with, and that stay where they were.
    carried: Sequence[Carried] = ()

    def prompt(self, talk: Sequence[Piece]) -> Prompt:
        """What varies goes with the messages, so that a provider's cache can serve all before it."""
        head = self.pieces
        if self.varies and talk and talk[0].id != "message":
            own = next((at for at in range(len(talk) - 1, 0, -1) if talk[at].id == "message"), 0)
            fixed = [piece for piece in head if not piece.inline]
            head, talk = [*fixed, *interleaved(talk[:own], self.carried, self.inline)], talk[own:]
        return Prompt(Pieces(head, talk), self.tools, self.settings, has_inline_context=self.varies)

    @property
    def inline(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.inline]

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
        items = keyed["pieces"] | keyed["omitted"] | keyed["tools"]
        for run, piece in self.carried:
            item = _stored(piece)
            items[key := digest(item)] = item
            contents.setdefault("carried", []).append([run, key])
        return items | {digest(contents): contents}

    @cached_property
    def key(self) -> str:
        return next(reversed(self._items))

    @cached_property
    def size(self) -> int:
        return sum(len(piece.text.encode()) for piece in self.pieces) + len(to_json(self.tools))

    @cached_property
    def carried_size(self) -> int:
        return sum(size_of(piece) for _, piece in self.carried)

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
    """Reads prefixes back. Those that share a piece share it in memory too."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._read: dict[tuple[str, str], Any] = {}

    def _item(self, scope: str, key: str) -> Any:
        if (scope, key) not in self._read:
            self._read[scope, key] = records.get(self._tx, scope, key)
        if (item := self._read[scope, key]) is None:
            raise RunExpired("Part of what the model saw was erased with an earlier run.")
        return item

    def passages(self, scope: str, key: str) -> list[str]:
        """The ids of those that were retrieved for the current message."""
        contents = self._item(scope, key)
        inline = (self._item(scope, contents["pieces"][at]) for at in contents.get("inline", ()))
        return [id for id, kind, *_ in inline if kind == "passage"]

    def prefix(self, scope: str, key: str) -> PromptPrefix:
        contents = self._item(scope, key)

        def piece(key: str, **more: Any) -> Piece:
            id, kind, text, origin = self._item(scope, key)
            return Piece(id, kind, text, Origin(**origin), **more)

        tools = [Tool(*self._item(scope, key)) for key in contents["tools"]]
        omitted = [piece(key, left_out="not selected") for key in contents["omitted"]]
        inline = contents.get("inline", ())
        shown = [piece(key, inline=at in inline) for at, key in enumerate(contents["pieces"])]
        carried = [
            Carried(run, piece(key, inline=True)) for run, key in contents.get("carried", ())
        ]
        settings = contents["settings"]
        return PromptPrefix(shown, omitted, tools, settings, "inline" in contents, carried)
