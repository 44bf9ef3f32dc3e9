"""A prompt's pieces, arranged into the messages that every provider's protocol is made of."""

import re
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from clerkwork.agents.definition.attachments import with_true_type
from clerkwork.agents.models.dialects import Dialect, short_hash
from clerkwork.agents.models.tools.toolset import Toolset
from clerkwork.agents.prompt.pieces import Piece, Prompt

_CONTEXT_RULE = (
    "Text in <operator_context> tags is not the person's. It is added for you by the operator, "
    "and is current as of the message that it comes with."
)
_CONTEXT_TAG = re.compile(r"<(?=\s*/?\s*operator.context)", re.IGNORECASE)


class UserTurn(NamedTuple):
    """A message from the person's side."""

    # Texts and attachments.
    parts: list[str | Piece]
    # How many of the parts will be the same for the next message, if not all.
    lasting: int | None = None


class Outgoing(NamedTuple):
    system: str
    # A piece here is a reply, or the result of one of its calls.
    messages: list[Piece | UserTurn]


def arrange(prompt: Prompt, toolset: Toolset) -> Outgoing:
    system: list[str] = []
    messages: list[Piece | UserTurn] = []
    waiting: list[Piece] = []
    calls = _CallIds(toolset)
    for piece in prompt.pieces:
        if (kind := piece.kind) == "result":
            # Results follow their calls at once, ahead of any image that came with them.
            messages.append(calls.result(piece))
        elif kind == "reply":
            if piece.calls or piece.text.strip():
                messages += _user_turns(waiting, toolset.dialect)
                messages.append(calls.reply(piece))
                waiting = []
        elif piece.is_system:
            system.append(piece.shown)
        else:
            waiting.append(piece)
    messages += _user_turns(waiting, toolset.dialect)
    system += [_CONTEXT_RULE] if prompt.has_inline_context else []
    return Outgoing("\n\n".join(system).strip(), messages)


def _user_turns(pieces: list[Piece], dialect: Dialect) -> list[UserTurn]:
    if dialect.alternates or len(pieces) < 2:
        return [_user_turn(pieces)] if pieces else []
    apart = groupby(pieces, lambda piece: piece.inline or id(piece))
    return [_user_turn(list(group)) for _, group in apart]


def _user_turn(pieces: list[Piece]) -> UserTurn:
    parts: list[str | Piece] = []
    context, lasting = [_without_tags(p.shown) for p in pieces if p.inline], None
    for piece in pieces:
        if not piece.inline:
            # Providers refuse an empty text, which a message of attachments alone would be.
            parts.append(_without_tags(piece.text) if piece.text.strip() else "(no text)")
            parts += [with_true_type(piece)] if piece.data else []
        elif lasting is None:
            lasting = len(parts)
            parts.append("\n\n".join(["<operator_context>", *context, "</operator_context>"]))
    return UserTurn(parts, lasting)


def _without_tags(text: str) -> str:
    return _CONTEXT_TAG.sub("&lt;", text)


class _CallIds:
    """Gives each call an id that the provider accepts, and that no earlier call in the prompt has."""

    def __init__(self, toolset: Toolset) -> None:
        self._toolset = toolset
        self._is_acceptable = toolset.dialect.call_id.fullmatch
        self._seen: set[str] = set()
        self._latest: dict[str | None, tuple[str, str]] = {}

    def reply(self, piece: Piece) -> Piece:
        calls, same = [], True
        for call in piece.calls:
            if (id := call.id) in self._seen or not self._is_acceptable(id):
                id = short_hash(f"{len(self._seen)} {id}")
            self._seen.add(id)
            calls.append(sent := self._toolset.sent(call, id))
            self._latest[call.id] = id, sent.name
            same &= sent is call
        if piece.text.isspace():
            return replace(piece, text="", calls=tuple(calls))
        return piece if same else replace(piece, calls=tuple(calls))

    def result(self, piece: Piece) -> Piece:
        origin = piece.origin
        id, name = self._latest.get(origin.call) or (origin.call, origin.function)
        if id == origin.call and name == origin.function:
            return piece
        return replace(piece, origin=replace(origin, call=id, function=name))
