"""Read a request to a provider, with or without its response, or a framework's saved messages."""

from typing import Any

from clerkwork.agents.prompt.pieces import Tool
from clerkwork.explain.traces.exchange import (
    TracedExchange,
    Unreadable,
    first,
    object_at,
    objects_in,
    text_at,
)
from clerkwork.explain.traces.messages import MessageReader

_CONTENT = ("messages", "input", "system", "instructions", "tools", "functions", "output")


def is_request(value: Any) -> bool:
    return (
        isinstance(value, dict) and first(_body(value, "request"), "messages", "input") is not None
    )


def read_request(document: dict[str, Any]) -> list[TracedExchange]:
    request = _body(document, "request")
    response = _body(document, "response") if "response" in document else {}
    key = "messages" if request.get("messages") is not None else "input"
    said = request[key]
    said = [{"role": "user", "content": said}] if isinstance(said, str) else objects_in(said, key)
    return [
        _exchange(request, key, said[:end], instructions, response if end == len(said) else {})
        for end, instructions in _spells(said)
    ]


def _spells(said: list[dict[str, Any]]) -> list[tuple[int, Any]]:
    """Pydantic AI saves instructions with each request. Where they change, another prompt begins."""
    spells, current = [], None
    for place, message in enumerate(said):
        if message.get("kind") == "request" and (given := message.get("instructions")):
            if given != current and place and said[place - 1].get("kind") == "response":
                spells.append((place, current))
            current = given
    return [*spells, (len(said), current)]


def _exchange(
    request: dict[str, Any], key: str, said: list[Any], instructions: Any, response: dict[str, Any]
) -> TracedExchange:
    reader = MessageReader()
    reader.read_content("instructions", first(request, "system", "instructions") or instructions)
    reader.read(said, key)
    if choices := objects_in(response.get("choices"), "choices"):
        reader.read([choices[0].get("message")], "choices")
    elif "role" in response:
        reader.read([response], "response")
    else:
        reader.read(response.get("output"), "output")
    if "model" not in request:
        # A framework that takes a call as the answer saves a last result, which no model saw.
        while reader.messages and reader.messages[-1].role == "result":
            reader.messages.pop()
    return TracedExchange(
        reader.messages,
        read_tools(first(request, "tools", "functions"), reader.skipped),
        {name: value for name, value in request.items() if name not in _CONTENT},
        text_at(request, "model") or reader.model,
        reader.provider,
        text_at(response, "id"),
        reader.skipped,
    )


def read_tools(given: Any, skipped: set[str]) -> list[Tool]:
    """A provider's own tools, such as web search, are left out: a replay runs nothing."""
    tools = []
    for entry in objects_in(given, "tools"):
        tool = entry | object_at(entry, "function")
        name, kind = text_at(tool, "name"), text_at(entry, "type")
        if name and kind in ("", "function", "custom"):
            schema = object_at(tool, "parameters", "input_schema") or {"type": "object"}
            tools.append(Tool(name, text_at(tool, "description"), schema))
        elif kind:
            skipped.add(kind[:40])
        else:
            raise Unreadable("one of the `tools` has no name")
    return tools


def _body(document: dict[str, Any], key: str) -> dict[str, Any]:
    """A log may keep a request beside its response, and either beside its headers."""
    inner = object_at(document, key) or document
    return object_at(inner, "body") or inner
