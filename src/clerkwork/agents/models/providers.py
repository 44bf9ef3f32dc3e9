"""Any provider that pydantic-ai knows, behind Clerkwork's model protocol."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.tools import ToolDefinition
from pydantic_core import from_json, to_jsonable_python

from clerkwork.agents.models.protocol import ModelUnavailable, PromptTooLong, Reply
from clerkwork.agents.prompt.pieces import SYSTEM_KINDS, Call, Piece, Prompt
from clerkwork.errors import ModelError

ASSUMED_CONTEXT_WINDOW = 128_000

_PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelRequestTimeout,
    exceptions.ModelEmptyResponseError,
)
# What a provider may need back with each part of its reply, and with the whole.
_PART_STATE = ("id", "signature", "provider_name", "provider_details")
_RESPONSE_STATE = ("model_name", "provider_name", "canonical_system")


class ProviderModel:
    # A scripted or custom model lacks this.
    from_provider = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._made: models.Model | None = None
        # This imports the provider's SDK. If it fails, the first use tries again and says why.
        with suppress(ModelError):
            self._made = self._make()

    def _make(self) -> models.Model:
        try:
            return models.infer_model(self.name)
        except (exceptions.UserError, ImportError, ValueError) as error:
            cause = str(error).split(" or pass it via")[0].rstrip(".")
            cause += "" if cause.endswith("?") else "."
            raise ModelError(f"The model {self.name!r} cannot be used. {cause}") from None

    @property
    def _model(self) -> models.Model:
        # A client's connections belong to the event loop that opened them.
        loop = asyncio.get_running_loop()
        if self._made is None or self._loop not in (None, loop):
            self._made = self._make()
        self._loop = loop
        return self._made

    @property
    def context_window(self) -> int:
        return self._model.context_window or ASSUMED_CONTEXT_WINDOW

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        tools = [
            ToolDefinition(
                name=t.name,
                description=t.description,
                parameters_json_schema=t.schema,
                strict=False,
            )
            for t in prompt.tools
        ]
        # The run retries, so that the journal sees each attempt.
        settings: Any = prompt.settings | {"max_retries": 0}
        try:
            async with model_request_stream(
                self._model,
                _messages(prompt),
                model_settings=settings,
                model_request_parameters=models.ModelRequestParameters(function_tools=tools),
                instrument=False,
            ) as stream:
                async for event in stream:
                    if on_text and (text := _new_text(event)):
                        on_text(_valid(text))
                response = stream.get()
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._explained(error) from None
        if response.finish_reason == "content_filter":
            raise ModelError(f"The model {self.name!r} refused to reply, by its content filter.")
        if _broke_off(response):
            raise ModelUnavailable(f"The reply of the model {self.name!r} broke off part way.")
        return _reply(response)

    def _explained(self, error: Exception) -> ModelError:
        model, status = f"The model {self.name!r}", getattr(error, "status_code", None)
        if isinstance(error, exceptions.ModelConnectionError):
            if error.phase == "read":
                return ModelUnavailable(f"{model} broke off or timed out before it had replied.")
            return ModelUnavailable(
                f"{model} cannot be reached. Check the network and its base URL."
            )
        if isinstance(error, exceptions.ModelAuthenticationError):
            return ModelError(f"{model} refused the API key (HTTP {status}). Check that key.")
        message = f"{model} gave no reply{f' (HTTP {status})' if status else ''}: {_cause(error)}"
        if isinstance(error, exceptions.ModelContextWindowExceededError):
            return PromptTooLong(message)
        unsorted = type(error) is exceptions.ModelAPIError or status in (408, 409)
        if isinstance(error, _PASSING) or unsorted:
            return ModelUnavailable(message, getattr(error, "retry_after", None))
        return ModelError(message)


def _broke_off(response: messages.ModelResponse) -> bool:
    if response.finish_reason in (None, "error") or response.state != "complete":
        return True
    # pydantic-ai reads a chat stream that just ends as "stop". A whole one gives its reason or usage.
    gave_reason = "finish_reason" in (response.provider_details or {})
    return bool(response.usage.unmeasured_requests) and not gave_reason


def _cause(error: Exception) -> str:
    body = getattr(error, "body", None)
    inner = body.get("error", body) if isinstance(body, dict) else None
    said = inner.get("message") if isinstance(inner, dict) else None
    return " ".join(str(said or error).split())[:500]


def _valid(text: str) -> str:
    """JSON can carry half of a surrogate pair, and the journal cannot."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def _new_text(event: messages.ModelResponseStreamEvent) -> str:
    match event:
        case messages.PartStartEvent(part=messages.TextPart(content=text)):
            return text
        case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
            return text
    return ""


def _messages(prompt: Prompt) -> list[messages.ModelMessage]:
    system = "\n\n".join(piece.shown for piece in prompt.pieces if piece.kind in SYSTEM_KINDS)
    said: list[messages.ModelMessage] = []
    parts: list[messages.ModelRequestPart] = [messages.SystemPromptPart(system)] if system else []
    for piece in prompt.pieces:
        if piece.kind == "reply":
            said += (
                [messages.ModelRequest(parts), _response(piece)] if parts else [_response(piece)]
            )
            parts = []
        elif piece.kind not in SYSTEM_KINDS:
            parts.append(_request_part(piece))
    return [*said, messages.ModelRequest(parts)] if parts else said


def _request_part(piece: Piece) -> messages.ModelRequestPart:
    if piece.kind == "result":
        origin = piece.origin
        return messages.ToolReturnPart(origin.function or "", piece.text, origin.call or "")
    if piece.data:
        file = messages.BinaryContent(base64.b64decode(piece.data), media_type=piece.media_type)
        return messages.UserPromptPart([piece.text, file])
    # Providers refuse an empty text, which a message of attachments alone would be.
    return messages.UserPromptPart(piece.text if piece.text.strip() else "(no text)")


def _response(piece: Piece) -> messages.ModelResponse:
    """A reply's parts in their first order, with the thinking and signatures that came with them."""
    state: Any = piece.state or {"response": {}, "parts": []}
    text, calls = piece.text, list(piece.calls)
    parts: list[messages.ModelResponsePart] = []
    rest: list[Any] = [["text", len(text), {}], *(["call", None, {}] for _ in calls)]
    for kind, content, extra in [*state["parts"], *rest]:
        if kind == "thinking":
            parts.append(messages.ThinkingPart(content, **extra))
        elif kind == "text" and text:
            parts.append(messages.TextPart(text[:content], **extra))
            text = text[content:]
        elif kind == "call" and calls:
            call = calls.pop(0)
            parts.append(messages.ToolCallPart(call.name, call.arguments, call.id, **extra))
    return messages.ModelResponse(parts, **state["response"])


def _state(response: messages.ModelResponse) -> Any:
    def kept(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(source, name, None))}

    parts: list[tuple[str, Any, dict[str, Any]]] = []
    for part in response.parts:
        if isinstance(part, messages.ThinkingPart):
            parts.append(("thinking", _valid(part.content), kept(part, _PART_STATE)))
        elif isinstance(part, messages.TextPart):
            parts.append(("text", len(part.content), kept(part, _PART_STATE)))
        elif isinstance(part, messages.ToolCallPart):
            parts.append(("call", None, kept(part, _PART_STATE)))
    whole = kept(response, _RESPONSE_STATE)
    # Once Anthropic has dropped thinking from before the prompt changed, later requests must say so.
    if dropped := (response.provider_details or {}).get("input_transformations"):
        whole["provider_details"] = {"input_transformations": dropped}
    elif not any(kind == "thinking" or extra for kind, _, extra in parts):
        return None
    return to_jsonable_python({"response": whole, "parts": parts})


def _reply(response: messages.ModelResponse) -> Reply:
    text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
    calls = [Call(p.tool_name, _arguments(p.args), p.tool_call_id) for p in response.tool_calls]
    usage = response.usage
    return Reply(
        _valid(text),
        tuple(calls),
        usage.input_tokens,
        usage.output_tokens,
        cost=_cost(response),
        cut=response.finish_reason == "length",
        state=_state(response),
    )


def _cost(response: messages.ModelResponse) -> float | None:
    try:
        reported = response.usage.cost
        return float(response.cost().total_price if reported is None else reported)
    except (LookupError, ValueError):
        return None


def _arguments(raw: object) -> dict[str, Any] | str:
    if not isinstance(raw, str):
        return raw if isinstance(raw, dict) else {}
    try:
        parsed = from_json(_valid(raw).strip() or "{}", allow_inf_nan=False)
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else _valid(raw)
