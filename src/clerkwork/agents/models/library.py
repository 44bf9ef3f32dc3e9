"""A request through pydantic-ai, and its response as a `Reply`."""

import base64
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_jsonable_python

from clerkwork.agents.definition.built_in import FIND_FUNCTIONS
from clerkwork.agents.models.http.server_events import Listener, listener, refuse_whole_document
from clerkwork.agents.models.outgoing import Outgoing, UserTurn
from clerkwork.agents.models.protocol import PromptRejected, Reply, TokenChoice
from clerkwork.agents.models.thinking import ThinkingFilter
from clerkwork.agents.models.tools.toolset import Toolset, as_object
from clerkwork.agents.prompt.pieces import Call, Piece

# What a provider may need back with each part of its reply, and with the whole.
_PART_STATE = ("id", "signature", "provider_name", "provider_details")
_RESPONSE_STATE = ("model_name", "provider_name", "canonical_system")


class LibraryRequest:
    def __init__(self, model: models.Model) -> None:
        self._model = model
        self._stream: models.StreamedResponse | None = None

    @property
    def so_far(self) -> messages.ModelResponse | None:
        return self._stream.get() if self._stream else None

    async def request(
        self,
        outgoing: Outgoing,
        toolset: Toolset,
        settings: dict[str, Any],
        on_text: Callable[[str], None] | None,
        on_progress: Callable[[], None],
    ) -> messages.ModelResponse:
        # The run retries, so that the journal sees each attempt.
        can_retry = "max_retries" not in getattr(self._model, "unsupported_settings", ())
        once: Any = settings | {"max_retries": 0} if can_retry else settings
        if getattr(getattr(self._model, "client", None), "max_retries", None) == 0:
            # With the setting, pydantic-ai would copy the client for this request.
            once = {key: value for key, value in settings.items() if key != "max_retries"}
        hearing = Listener(on_progress, on_text or (lambda _: None))
        if toolset.dialect.thinks_in_text:
            hearing.on_text = ThinkingFilter(on_text)
        additions = _additions(outgoing, toolset, self._model)
        added = {name for names in additions.values() for name in names}
        token = listener.set(hearing)
        try:
            async with model_request_stream(
                self._model,
                _messages(outgoing, additions, cached=bool(settings.get("cache"))),
                model_settings=once,
                model_request_parameters=parameters_for(toolset, added),
                instrument=False,
            ) as self._stream:
                async for event in self._stream:
                    on_progress()
                    if not hearing.has_heard and (text := _new_text(event)):
                        hearing.on_text(text)
                response = self._stream.get()
        except exceptions.UnexpectedModelBehavior:
            refuse_whole_document(self._model.model_name, hearing.other_type)
            raise
        finally:
            listener.reset(token)
        if not response.parts:
            refuse_whole_document(self._model.model_name, hearing.other_type)
        return _without_tagged_thinking(response) if toolset.dialect.thinks_in_text else response


def _additions(outgoing: Outgoing, toolset: Toolset, model: models.Model) -> dict[int, list[str]]:
    """Found functions, by the place of the result after which they join the conversation.

    A provider that can take them there leaves them out of the tools that its cache begins with.
    """
    unplaced = {tool.name for tool in toolset.shown}
    if FIND_FUNCTIONS not in unplaced or not model.tool_addition_mode:
        return {}
    additions: dict[int, list[str]] = {}
    names: list[str] = []
    for at, message in enumerate(outgoing.messages):
        if isinstance(message, UserTurn) or message.kind != "result":
            names = []
            continue
        names += [name for name in map(toolset.name_for, message.origin.found) if name in unplaced]
        unplaced.difference_update(names)
        if names:
            # The results of one reply stay together.
            additions.pop(at - 1, None)
            additions[at] = names
    return additions


def parameters_for(toolset: Toolset, added: Collection[str] = ()) -> models.ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=t.name,
            description=t.description,
            parameters_json_schema=t.schema,
            strict=False,
            defer_loading=t.name in added,
        )
        for t in toolset.shown
    ]
    return models.ModelRequestParameters(function_tools=tools, revealed_tool_names=set(added))


def valid(text: str) -> str:
    """JSON can carry half of a surrogate pair, and the journal cannot."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _new_text(event: messages.ModelResponseStreamEvent) -> str:
    match event:
        case messages.PartStartEvent(part=messages.TextPart(content=text)):
            return text
        case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
            return text
    return ""


def _without_tagged_thinking(response: messages.ModelResponse) -> messages.ModelResponse:
    for part in response.parts:
        if isinstance(part, messages.TextPart):
            text = ThinkingFilter(None)
            text(part.content)
            part.content = text.finish()[1]
    return response


# To the library


def _messages(
    outgoing: Outgoing, additions: dict[int, list[str]], *, cached: bool
) -> list[messages.ModelMessage]:
    said: list[messages.ModelMessage] = []
    parts: list[messages.ModelRequestPart] = []
    parts += [messages.SystemPromptPart(outgoing.system)] if outgoing.system else []
    for at, message in enumerate(outgoing.messages):
        if isinstance(message, UserTurn):
            parts.append(_user_part(message, marks_cache=cached))
        elif message.kind == "result":
            origin = message.origin
            parts.append(
                messages.ToolReturnPart(origin.function or "", message.text, origin.call or "")
            )
            if at in additions:
                parts.append(
                    messages.ToolAvailabilityDeltaPart(
                        tools_added=additions[at], tool_call_id=origin.call
                    )
                )
        else:
            said += [messages.ModelRequest(parts)] if parts else []
            said.append(message.encoded(_response, _response))
            parts = []
    return [*said, messages.ModelRequest(parts)] if parts else said


def _user_part(turn: UserTurn, *, marks_cache: bool) -> messages.UserPromptPart:
    content: list[Any] = [part if isinstance(part, str) else _file(part) for part in turn.parts]
    if marks_cache and turn.lasting is not None:
        # The next message's prompt may be the same as this one only as far as here.
        content.insert(turn.lasting, messages.CachePoint())
    return messages.UserPromptPart(content[0] if len(content) == 1 else content)


def _file(piece: Piece) -> messages.BinaryContent:
    try:
        return messages.BinaryContent(base64.b64decode(piece.data), media_type=piece.media_type)
    except ValueError:
        raise PromptRejected("The data of an attachment is not base64.") from None


def _response(piece: Piece) -> messages.ModelResponse:
    """A reply's parts in their first order, with the thinking and signatures that came with them."""
    state: Any = piece.state or {"response": {}, "parts": []}
    text, calls = piece.text, list(piece.calls)
    parts: list[messages.ModelResponsePart] = []
    rest: list[Any] = [["text", len(text), {}], *(["call", None, {}] for _ in calls)]
    for kind, content, extra in [*state["parts"], *rest]:
        if kind == "thinking":
            parts.append(messages.ThinkingPart(content, **extra))
        elif kind == "text":
            # Anthropic refuses a block of text that is blank.
            parts += [messages.TextPart(text[:content], **extra)] if text[:content].strip() else []
            text = text[content:]
        elif kind == "call" and calls:
            call = calls.pop(0)
            parts.append(messages.ToolCallPart(call.name, call.arguments, call.id, **extra))
    return messages.ModelResponse(parts, **state["response"])


# From the library


def reply_in(response: messages.ModelResponse, toolset: Toolset) -> Reply:
    text = "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
    made = [
        Call(valid(part.tool_name), _arguments(part.args), part.tool_call_id)
        for part in response.tool_calls
    ]
    usage = response.usage
    return Reply(
        valid(text),
        tuple([own for call in made for own in toolset.received(call)]),
        usage.input_tokens,
        usage.output_tokens,
        cost=_cost(response),
        cut=response.finish_reason == "length",
        state=_state(response),
        cached_tokens=usage.cache_read_tokens,
        cached_cost=_cached_cost(response),
        cache_write_tokens=usage.cache_write_tokens,
        model=response.model_name or "",
        logprobs=_logprobs(response),
    )


def _logprobs(response: messages.ModelResponse) -> tuple[TokenChoice, ...]:
    """Chat completions gives them for the whole reply, and Responses for each part."""
    for details in (response.provider_details, *(p.provider_details for p in response.parts)):
        if details and isinstance(given := details.get("logprobs"), list):
            return tuple(map(_token_choice, given))
    return ()


def _token_choice(given: dict[str, Any]) -> TokenChoice:
    options = [*(given.get("top_logprobs") or ()), given]
    known = {each["token"]: each["logprob"] for each in options if each.get("logprob") is not None}
    return TokenChoice(given["token"], known)


def _arguments(raw: Any) -> dict[str, Any] | str:
    return as_object(valid(raw) if isinstance(raw, str) else raw)


def _state(response: messages.ModelResponse) -> Any:
    def kept(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(source, name, None))}

    parts: list[tuple[str, Any, dict[str, Any]]] = []
    for at, part in enumerate(response.parts):
        if isinstance(part, messages.ThinkingPart):
            parts.append(("thinking", valid(part.content), kept(part, _PART_STATE)))
        elif isinstance(part, messages.TextPart):
            parts.append(("text", len(part.content), kept(part, _PART_STATE)))
        # The run keeps a repeated call once, and each call must go back with its own state.
        elif isinstance(part, messages.ToolCallPart) and part not in response.parts[:at]:
            parts.append(("call", None, kept(part, _PART_STATE)))
    whole = kept(response, _RESPONSE_STATE)
    # Once Anthropic has dropped thinking from before the prompt changed, later requests must say so.
    if dropped := (response.provider_details or {}).get("input_transformations"):
        whole["provider_details"] = {"input_transformations": dropped}
    elif not any(kind == "thinking" or extra for kind, _, extra in parts):
        return None
    return to_jsonable_python({"response": whole, "parts": parts})


def _cost(response: messages.ModelResponse) -> float | None:
    try:
        reported = response.usage.cost
        return float(response.cost().total_price if reported is None else reported)
    except (LookupError, ValueError):
        return None


def _cached_cost(response: messages.ModelResponse) -> float:
    if not (cached := response.usage.cache_read_tokens):
        return 0.0
    alone = RequestUsage(input_tokens=cached, cache_read_tokens=cached)
    return _cost(replace(response, usage=alone)) or 0.0
