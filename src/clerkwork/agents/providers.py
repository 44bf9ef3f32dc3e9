"""Any provider that pydantic-ai knows, behind Clerkwork's model protocol."""

import json
from collections.abc import Callable
from functools import cached_property

from pydantic_ai import exceptions, messages, models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from clerkwork.agents.model import Reply
from clerkwork.agents.pieces import SYSTEM_KINDS, Call, Piece, Prompt
from clerkwork.errors import ModelError


class ProviderModel:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def _model(self) -> models.Model:
        try:
            model = models.infer_model(self.name)
        except (exceptions.UserError, ImportError, ValueError) as error:
            cause = str(error).split(" or pass it via")[0].rstrip(".")
            raise ModelError(f"The model {self.name!r} cannot be used. {cause}.") from None
        if hasattr(client := getattr(model, "client", None), "max_retries"):
            client.max_retries = 0  # type: ignore[union-attr]
        return model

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
        settings: ModelSettings = prompt.settings  # type: ignore[assignment]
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
                        on_text(text)
                return _reply(stream.get())
        except exceptions.ModelConnectionError:
            raise ModelError(
                f"The model {self.name!r} cannot be reached. Check the network and its base URL."
            ) from None
        except exceptions.AgentRunError as error:
            raise ModelError(f"The model {self.name!r} gave no reply: {error}") from None


def _new_text(event: messages.ModelResponseStreamEvent) -> str:
    if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
        return event.part.content
    if isinstance(event, messages.PartDeltaEvent) and isinstance(
        event.delta, messages.TextPartDelta
    ):
        return event.delta.content_delta
    return ""


def _messages(prompt: Prompt) -> list[messages.ModelMessage]:
    system = "\n\n".join(piece.text for piece in prompt.pieces if piece.kind in SYSTEM_KINDS)
    head = [messages.ModelRequest([messages.SystemPromptPart(system)])] if system else []
    return [*head, *(_message(piece) for piece in prompt.pieces if piece.kind not in SYSTEM_KINDS)]


def _message(piece: Piece) -> messages.ModelMessage:
    if piece.kind == "message":
        return messages.ModelRequest([messages.UserPromptPart(piece.text)])
    if piece.kind == "result":
        name, call = piece.origin.function or "", piece.origin.call or ""
        return messages.ModelRequest([messages.ToolReturnPart(name, piece.text, call)])
    text = [messages.TextPart(piece.text)] if piece.text else []
    calls = [messages.ToolCallPart(call.name, call.arguments, call.id) for call in piece.calls]
    return messages.ModelResponse([*text, *calls])


def _reply(response: messages.ModelResponse) -> Reply:
    calls = tuple(
        Call(p.tool_name, _arguments(p.args), p.tool_call_id) for p in response.tool_calls
    )
    return Reply(
        response.text or "", calls, response.usage.input_tokens, response.usage.output_tokens
    )


def _arguments(raw: object) -> dict[str, object] | str:
    if not isinstance(raw, str):
        return raw if isinstance(raw, dict) else {}
    try:
        parsed = json.loads(raw or "{}")
    except ValueError:
        return raw
    return parsed if isinstance(parsed, dict) else raw
