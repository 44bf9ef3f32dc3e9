"""Read OpenTelemetry exports in the GenAI and OpenInference conventions."""

import json
from collections.abc import Iterator
from typing import Any

from clerkwork.explain.traces.exchange import (
    TracedExchange,
    Unreadable,
    first,
    object_at,
    objects_in,
    text_at,
    well_formed,
)
from clerkwork.explain.traces.messages import MessageReader
from clerkwork.explain.traces.requests import read_tools

# The keys under which OTLP's JSON nests its spans and log records.
_LEVELS = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords")
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_HIDDEN = "__REDACTED__"
NO_CONTENT = (
    "no model call in it has its messages. Record them with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or with OpenInference hiding nothing"
)
_DROPPED = (
    "a span has lost some of its messages. Raise OTEL_ATTRIBUTE_COUNT_LIMIT, and record again"
)


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and first(value, "attributes", *_LEVELS) is not None


def read_spans(documents: list[dict[str, Any]]) -> list[TracedExchange]:
    """The model calls that had a reply, in the order in which they ended."""
    spans = sorted((span for document in documents for span in _spans_in(document)), key=_ended)
    found = [_genai(given) or _openinference(given) for given in map(_attributes, spans)]
    return [exchange for exchange in found if exchange]


def _spans_in(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not (levels := [level for level in _LEVELS if level in node]):
        yield node
    for level in levels:
        for inner in objects_in(node[level], level):
            yield from _spans_in(inner)


def _ended(span: dict[str, Any]) -> str:
    """Nanoseconds or an ISO time, either of which sorts as text."""
    return text_at(span, "endTimeUnixNano", "end_time", "timeUnixNano", "observedTimeUnixNano")


def _attributes(span: dict[str, Any]) -> dict[str, Any]:
    given = span.get("attributes")
    return given if isinstance(given, dict) else _pairs(given)


def _pairs(given: Any) -> dict[str, Any]:
    pairs = objects_in(given, "attributes")
    return {text_at(pair, "key"): _plain(object_at(pair, "value")) for pair in pairs}


def _plain(value: dict[str, Any]) -> Any:
    """OTLP's `AnyValue`, in which a whole number may be text."""
    if "kvlistValue" in value:
        return _pairs(object_at(value, "kvlistValue").get("values"))
    if "arrayValue" in value:
        return list(map(_plain, objects_in(object_at(value, "arrayValue").get("values"), "values")))
    if (digits := text_at(value, "intValue")).removeprefix("-").isdecimal() and len(digits) < 21:
        return int(digits)
    return next(iter(value.values()), None)


def _decoded(attributes: dict[str, Any], key: str) -> Any:
    if not isinstance(value := attributes.get(key), str):
        return value
    try:
        return well_formed(json.loads(value), value)
    except ValueError:
        raise Unreadable(
            f"a span's `{key}` is not whole JSON. If it was cut short, raise "
            "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, and record again"
        ) from None


def _genai(attributes: dict[str, Any]) -> TracedExchange | None:
    # An agent's span may repeat the messages of the calls within it.
    if attributes.get("gen_ai.operation.name", "chat") not in _MODEL_OPERATIONS:
        return None
    asked, replies = (_decoded(attributes, f"gen_ai.{way}.messages") for way in ("input", "output"))
    if not asked or not replies:
        return None
    reader = MessageReader()
    reader.read_content("instructions", _decoded(attributes, "gen_ai.system_instructions"))
    reader.read(asked, "gen_ai.input.messages")
    reader.read(objects_in(replies, "gen_ai.output.messages")[:1], "gen_ai.output.messages")
    if not any(message.text for message in reader.messages):
        return None
    return TracedExchange(
        reader.messages,
        read_tools(_decoded(attributes, "gen_ai.tool.definitions"), reader.skipped),
        _under(attributes, "gen_ai.request."),
        text_at(attributes, "gen_ai.request.model", "gen_ai.response.model"),
        text_at(attributes, "gen_ai.provider.name", "gen_ai.system"),
        text_at(attributes, "gen_ai.response.id"),
        reader.skipped,
    )


def _openinference(attributes: dict[str, Any]) -> TracedExchange | None:
    asked, replies = (_listed(attributes, f"llm.{way}_messages") for way in ("input", "output"))
    if replies and not asked and attributes.get("input.value") is None:
        raise Unreadable(_DROPPED)
    if not asked or not replies or _HIDDEN in attributes.values():
        return None
    reader = MessageReader()
    reader.read(list(map(_message, asked)), "llm.input_messages")
    reader.read(list(map(_message, replies)), "llm.output_messages")
    tools = [_decoded(tool, "tool.json_schema") for tool in _listed(attributes, "llm.tools")]
    parameters = _decoded(attributes, "llm.invocation_parameters")
    parameters = parameters if isinstance(parameters, dict) else {}
    return TracedExchange(
        reader.messages,
        read_tools(tools or parameters.get("tools"), reader.skipped),
        parameters,
        text_at(parameters, "model") or text_at(attributes, "llm.model_name"),
        text_at(attributes, "llm.provider", "llm.system"),
        _response_id(attributes),
        reader.skipped,
    )


def _response_id(attributes: dict[str, Any]) -> str:
    try:
        return text_at(_decoded(attributes, "output.value"), "id")
    except (Unreadable, AttributeError):
        return ""


def _message(fields: dict[str, Any]) -> dict[str, Any]:
    """One of OpenInference's flattened messages, as chat completions has it."""
    if "message.role" not in fields:
        raise Unreadable(_DROPPED)
    blocks = [_under(block, "message_content.") for block in _listed(fields, "message.contents")]
    calls = [
        _under(call, "tool_call.") | _under(call, "tool_call.function.")
        for call in _listed(fields, "message.tool_calls")
    ]
    content = fields.get("message.content") or [b for b in blocks if b.get("type") != "tool_use"]
    return _under(fields, "message.") | {"content": content, "tool_calls": calls}


def _under(attributes: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): v for key, v in attributes.items() if key.startswith(prefix)}


def _listed(attributes: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """The items of a list that was flattened into keys such as `name.0.field`."""
    items: dict[str, dict[str, Any]] = {}
    for key, value in _under(attributes, f"{name}.").items():
        number, _, field = key.partition(".")
        items.setdefault(number, {})[field] = value
    numbers = sorted(items, key=lambda number: (len(number), number))
    if name == "llm.input_messages" and numbers and numbers[0] not in ("0", "1"):
        raise Unreadable(_DROPPED)
    return [items[number] for number in numbers]
