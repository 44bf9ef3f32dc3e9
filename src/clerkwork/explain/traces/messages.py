"""Read messages as providers and frameworks write them.

The formats differ in little but their words for a role, a call and a result, and frameworks pass on
a provider's blocks among their own. So one reader knows all the words.
"""

import json
import re
from dataclasses import replace
from typing import Any

from clerkwork.agents.models.tools.toolset import as_object
from clerkwork.agents.prompt.pieces import Call
from clerkwork.explain.traces.exchange import (
    Role,
    TracedMessage,
    Unreadable,
    first,
    object_at,
    objects_in,
    text_at,
)
from clerkwork.paths import leaves

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "instructions"),
    **dict.fromkeys(("user", "human", "request"), "message"),
    **dict.fromkeys(("assistant", "ai", "aimessagechunk", "model", "response"), "reply"),
    **dict.fromkeys(("tool", "function"), "result"),
}
_TEXTS = {"text", "input_text", "output_text", "refusal"}
_CALLS = {"tool_use", "tool_call", "tool-call", "function_call"}
_RESULTS = {"tool_result", "tool_call_response", "tool-return", "function_call_output"}
_THINKING = {"thinking", "redacted_thinking", "reasoning"}
_HOLDERS = {"user-prompt", "search_result", "document"}
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_SENDABLE = ("image/", "application/pdf")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return bool(_role_name(value := _unwrapped(value)) in _ROLES or "role" in value) or (
        _kind(value) in _CALLS | _RESULTS | _THINKING
    )


class MessageReader:
    def __init__(self) -> None:
        self.messages: list[TracedMessage] = []
        self.skipped: set[str] = set()
        # What the latest reply says of its model, in the frameworks that record that.
        self.model = self.provider = ""

    def read(self, items: Any, what: str) -> None:
        for number, item in enumerate(objects_in(items, what), 1):
            try:
                self._read_item(_unwrapped(item))
            except Unreadable as problem:
                raise Unreadable(f"in item {number} of `{what}`, {problem}") from None

    def read_content(self, role: Role, content: Any) -> None:
        for block in content if isinstance(content, list) else [content]:
            if isinstance(block, dict):
                self._read_block(role, block)
            elif isinstance(block, str):
                self._add(TracedMessage(role, block))
            elif block is not None:
                raise Unreadable("the content is neither text nor a list of blocks")

    def _read_item(self, item: dict[str, Any]) -> None:
        if not (name := _role_name(item)):
            if not _kind(item):
                raise Unreadable("there is no `role`")
            # The Responses API lists calls and results beside the messages.
            self._read_block("reply", item)
            return
        if not (role := _ROLES.get(name)):
            raise Unreadable("the role is none of system, developer, user, assistant and tool")
        if role == "result" and "parts" not in item:
            self._add_result(text_at(item, "tool_call_id"), item.get("content"))
            return
        start = len(self.messages)
        self.read_content(role, first(item, "parts", "content", "refusal"))
        if role == "reply":
            self._read_calls(item)
            about = item | object_at(item, "response_metadata")
            self.model = text_at(about, "model_name") or self.model
            self.provider = text_at(about, "provider_name", "model_provider") or self.provider
        elif role != "result":
            self.messages[start:] = _joined(self.messages[start:])

    def _read_calls(self, reply: dict[str, Any]) -> None:
        for key in ("tool_calls", "invalid_tool_calls"):
            for call in objects_in(reply.get(key), key):
                self._add_call(call | object_at(call, "function"))
        if older := object_at(reply, "function_call"):
            self._add_call(older)

    def _read_block(self, role: Role, block: dict[str, Any]) -> None:
        kind, source = _kind(block), object_at(block, "source")
        if kind in _TEXTS or (not kind and "text" in block):
            self._add(TracedMessage(role, text_at(block, "text", "content", "refusal")))
        elif kind in _CALLS:
            self._add_call(block)
        elif kind in _RESULTS or (kind == "retry-prompt" and block.get("tool_name")):
            id = text_at(block, "tool_use_id", "tool_call_id", "call_id", "id")
            self._add_result(id, first(block, "content", "output", "response", "result"))
        elif kind in ("system-prompt", "retry-prompt"):
            role = "instructions" if kind == "system-prompt" else "message"
            self._add(TracedMessage(role, _as_text(block.get("content"))))
        elif role != "reply" and (file := _attachment(block)):
            self._add(file)
        elif kind in _HOLDERS and (inner := (block | source).get("content")) is not None:
            self.read_content(role, inner)
        elif kind == "document" and source.get("type") == "text":
            self._add(TracedMessage(role, text_at(source, "data")))
        else:
            self.skipped.add("thinking" if kind in _THINKING else kind[:40] or "untyped")

    def _add_call(self, call: dict[str, Any]) -> None:
        if not (name := text_at(call, "name", "tool_name")):
            raise Unreadable("a tool call has no name")
        arguments = as_object(first(call, "arguments", "args", "input"))
        id = text_at(call, "call_id", "tool_call_id", "id")
        self._add(TracedMessage("reply", calls=(Call(name, arguments, id),)))

    def _add_result(self, id: str, content: Any) -> None:
        inner = MessageReader()
        if isinstance(content, list) and any(map(_is_block, content)):
            inner.read_content("result", content)
            content = "\n\n".join(m.text for m in inner.messages if m.role == "result")
        self.messages.append(TracedMessage("result", _as_text(content), call=id))
        self.messages += [m for m in inner.messages if m.role == "attachment"]
        self.skipped |= inner.skipped

    def _add(self, message: TracedMessage) -> None:
        """A reply is one message, however many blocks or items it came in."""
        if not (message.text or message.calls):
            return
        if message.role == "reply" and self.messages and self.messages[-1].role == "reply":
            last = self.messages.pop()
            # LangChain and OpenInference list a call twice: as a block, and beside the content.
            known = {call.id for call in last.calls if call.id}
            calls = last.calls + tuple(call for call in message.calls if call.id not in known)
            message = replace(last, text=last.text + message.text, calls=calls)
        self.messages.append(message)


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """LangChain's `dumps` and `messages_to_dict` each put a message inside another object."""
    return object_at(item, "kwargs", "data") or item


def _role_name(item: dict[str, Any]) -> str:
    named = text_at(item, "kind", "type").strip().lower()
    return text_at(item, "role").strip().lower() or (named if named in _ROLES else "")


def _kind(block: dict[str, Any]) -> str:
    return text_at(block, "part_kind", "type", "kind").strip().lower()


def _is_block(value: Any) -> bool:
    """A function's result may be a list of its own records, which also have a `type`."""
    if not isinstance(value, dict):
        return False
    if _kind(value) in _TEXTS:
        return "text" in value
    return (_kind(value) in _HOLDERS and "source" in value) or bool(_attachment(value))


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _attachment(block: dict[str, Any]) -> TracedMessage | None:
    """An image or PDF whose bytes are in the trace. One that has only an address is not fetched."""
    fields = block | object_at(block, "source")
    kind = text_at(fields, "media_type", "mime_type")
    data = text_at(fields, "data", "base64", "content")
    for _, leaf in leaves(block):
        if isinstance(leaf, str) and (url := _DATA_URL.match(leaf)):
            kind, data = url[1], leaf[url.end() :]
    if not (data and kind.startswith(_SENDABLE)):
        return None
    # Pydantic writes the alphabet for URLs.
    data = data.replace("-", "+").replace("_", "/")
    return TracedMessage("attachment", f"Attached: {kind}", media_type=kind, data=data)


def _joined(messages: list[TracedMessage]) -> list[TracedMessage]:
    """The texts of one message's blocks, as paragraphs."""
    joined: list[TracedMessage] = []
    for message in messages:
        is_text = message.role in ("instructions", "message")
        if is_text and joined and joined[-1].role == message.role:
            message = replace(message, text=f"{joined.pop().text}\n\n{message.text}")
        joined.append(message)
    return joined
