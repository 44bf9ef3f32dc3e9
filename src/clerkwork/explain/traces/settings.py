"""A traced request's model, tools and parameters, as a replay takes them."""

import math
import os
import re
from typing import Any

from clerkwork.agents.prompt.pieces import Tool
from clerkwork.explain.search.criteria import arguments_of
from clerkwork.explain.traces.exchange import TracedExchange, first, object_at, text_at

_NUMBERS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed")},
    **{name: name for name in ("presence_penalty", "frequency_penalty")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
}
# These change an answer, and mean something to one API alone.
_PARTICULAR = ("response_format", "text", "output_config", "thinking", "logit_bias", "extra_body")
_CHAT_PROVIDERS = ("openai-chat:", "ollama:", "vllm:")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object"}


def replay_name(exchange: TracedExchange) -> str | None:
    """`provider:name`, only where that sends the trace to those who have seen it or were chosen."""
    name, provider = exchange.model, exchange.provider.lower()
    if name.startswith("claude-") and provider in ("", "anthropic"):
        return f"anthropic:{name}"
    is_theirs = re.match(r"gpt-(?!oss)|o\d", name) or (name and os.environ.get("OPENAI_BASE_URL"))
    return f"openai-chat:{name}" if is_theirs and provider in ("", "openai") else None


def settings_of(exchange: TracedExchange, replayer: str) -> tuple[dict[str, Any], list[str]]:
    """The settings, and the names of the parameters that are not among them though they matter."""
    given = exchange.parameters
    settings: dict[str, Any] = {
        # Providers refuse 60.0 where they want a whole number.
        ours: int(value) if value == int(value) else value
        for name, value in given.items()
        if (ours := _NUMBERS.get(name)) and type(value) in (int, float) and abs(value) < math.inf
    }
    if stops := first(given, "stop", "stop_sequences"):
        settings["stop_sequences"] = stops if isinstance(stops, list) else [stops]
    if effort := text_at(given, "reasoning_effort") or object_at(given, "reasoning").get("effort"):
        settings["openai_reasoning_effort"] = effort
    if choice := _tool_choice(given.get("tool_choice")):
        settings["tool_choice"] = choice
    lost = [name for name in _PARTICULAR if given.get(name)]
    if "response_format" in lost and replayer.startswith(_CHAT_PROVIDERS):
        settings["extra_body"] = {"response_format": given["response_format"]}
        lost.remove("response_format")
    return settings, lost


def _tool_choice(given: Any) -> str | list[str] | None:
    if isinstance(given, dict):
        if name := text_at(given | object_at(given, "function"), "name"):
            return [name]
        given = given.get("type")
    return {"none": "none", "required": "required", "any": "required"}.get(str(given))


def undeclared_tools(exchange: TracedExchange) -> list[Tool]:
    """Saved messages hold no definitions, so these are made from the calls."""
    fields: dict[str, dict[str, Any]] = {}
    for call in () if exchange.tools else (c for m in exchange.messages for c in m.calls):
        fields.setdefault(call.name, {}).update(arguments_of(call))
    return [
        Tool(name, "", {"type": "object", "properties": {k: _schema(v) for k, v in given.items()}})
        for name, given in fields.items()
    ]


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0]) if value else {}}
    return {"type": _TYPES[type(value)]} if type(value) in _TYPES else {}
