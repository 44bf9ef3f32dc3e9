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
    "and holds for the rest of the conversation. Where two such texts disagree, the later is right."
)
_CONTEXT_TAG = re.compile(r"<(?=\s*/?\s*operator.context)", re.IGNORECASE)
_ACKNOWLEDGEMENT = Piece("", "reply", "OK.")


class UserTurn(NamedTuple):
    """A message from the person's side."""

    # Texts and attachments.
    parts: list[str | Piece]
    # How many of the parts are sure to be the same for the next message, if not all.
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
                _add_user_turns(messages, waiting, toolset.dialect)
                messages.append(calls.reply(piece))
                waiting = []
        elif piece.is_system:
            system.append(piece.shown)
        else:
            waiting.append(piece)
    _add_user_turns(messages, waiting, toolset.dialect)
    if prompt.has_inline_context:
        system.append(_CONTEXT_RULE)
        _keep_last_breakpoint(messages)
    return Outgoing("\n\n".join(system).strip(), messages)


def _add_user_turns(
    messages: list[Piece | UserTurn], pieces: list[Piece], dialect: Dialect
) -> None:
    if not pieces:
        return
    last = messages[-1] if messages else None
    if dialect.replies_to_results and isinstance(last, Piece) and last.kind == "result":
        messages.append(_ACKNOWLEDGEMENT)
    # A fact that changes is gone from the next prompt, so all that lasts goes before it.
    pieces = sorted(pieces, key=_may_change)
    if dialect.alternates:
        messages.append(_user_turn(pieces))
    else:
        apart = groupby(pieces, lambda piece: piece.inline or id(piece))
        messages += [_user_turn(list(group)) for _, group in apart]


def _may_change(piece: Piece) -> bool:
    return piece.kind == "fact"


def _user_turn(pieces: list[Piece]) -> UserTurn:
    parts: list[str | Piece] = []
    for inline, group in groupby(pieces, lambda piece: piece.inline):
        if inline:
            context = [_without_tags(piece.shown) for piece in group]
            parts.append("\n\n".join(["<operator_context>", *context, "</operator_context>"]))
            continue
        for piece in group:
            # Providers refuse an empty text, which a message of attachments alone would be.
            parts.append(_without_tags(piece.text) if piece.text.strip() else "(no text)")
            parts += [with_true_type(piece)] if piece.data else []
    return UserTurn(parts, len(parts) - 1 if _may_change(pieces[-1]) else None)


def _keep_last_breakpoint(messages: list[Piece | UserTurn]) -> None:
    """A request may have only a few."""
    turns = [(at, m) for at, m in enumerate(messages) if isinstance(m, UserTurn)]
    for at, turn in [(at, turn) for at, turn in turns if turn.lasting is not None][:-1]:
        messages[at] = UserTurn(turn.parts)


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
