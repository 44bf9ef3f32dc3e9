"""The messages of a chat completions request, and the chunks of its reply."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import exceptions, messages
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.usage import RequestUsage
from pydantic_core import from_json, to_json

from clerkwork.agents.models.http.server_events import data_of
from clerkwork.agents.models.library import valid
from clerkwork.agents.models.outgoing import Outgoing, UserTurn
from clerkwork.agents.models.thinking import TAGS, ThinkingFilter
from clerkwork.agents.prompt.pieces import Piece
from clerkwork.journal.encoding import dumps

_THINKING_FIELDS = ("reasoning", "reasoning_content")
_CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# Servers have words of their own. Any other, such as vLLM's `abort`, ends no whole reply.
_FINISHES: dict[str, messages.FinishReason] = {
    **dict.fromkeys(("stop", "stop_sequence", "eos", "eos_token", "end_turn"), "stop"),
    **dict.fromkeys(("complete", "completed"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "token_limit"), "length"),
    # vLLM cuts off a model that goes round in circles, which no wait would mend.
    "repetition": "length",
    "content_filter": "content_filter",
}
# A server of open models reads text such as `<|im_start|>` as its template's own token, with which
# a person or a result could forge a turn. An invisible joiner after the first character stops that.
_JOINER = "\u200d"
_TEMPLATE_TOKEN = re.compile(
    r"<(?=[|｜][^\s<>]{1,65}>|\w{1,32}\|>|\[\w+▁|seed:[be]os>"  # noqa: RUF001
    r"|(?:start|end)_of_turn>|(?:reserved|extra_id|SPECIAL)_\d+>)"
    r"|\[(?=\|\w+\|\]|e~\[|/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_RESULTS|TOOL_CALLS)\])"
    r"|\](?=~b\]|~!b\[)"
)
_JOINED = re.compile(rf"(?<=[<\[\]])(?:{_JOINER}|\\u200[dD])")


class MessageEncoder:
    def __init__(self, model: OpenAIChatModel) -> None:
        self._profile = profile = model.profile
        self._model_name = model.model_name
        self._provider = model.system
        self._breaks_tokens = profile.get("may_tokenize_special_tokens_in_content", False)

    def encode(self, outgoing: Outgoing, *, marks_cache: bool) -> bytes:
        """The messages with commas between them. A reply or a result is encoded only once."""
        encoded = []
        if outgoing.system:
            role = self._profile.get("openai_system_prompt_role") or "system"
            encoded.append(to_json({"role": role, "content": self._safe(outgoing.system)}))
            encoded[-1] = _marked(encoded[-1]) if marks_cache else encoded[-1]
        for message in outgoing.messages:
            if isinstance(message, UserTurn):
                if marks_cache and encoded and message.lasting is not None:
                    encoded[-1] = _marked(encoded[-1])
                encoded.append(to_json({"role": "user", "content": self._content(message)}))
            else:
                encoded.append(message.encoded(self, self._piece))
        return b",".join(encoded)

    def _safe(self, text: str) -> str:
        return _TEMPLATE_TOKEN.sub(rf"\g<0>{_JOINER}", text) if self._breaks_tokens else text

    def _content(self, turn: UserTurn) -> Any:
        if len(texts := [p for p in turn.parts if isinstance(p, str)]) == len(turn.parts):
            return self._safe("\n\n".join(texts))
        return [
            {"type": "text", "text": self._safe(part)}
            if isinstance(part, str)
            else self._file(part)
            for part in turn.parts
        ]

    def _file(self, piece: Piece) -> dict[str, Any]:
        address = f"data:{piece.media_type};base64,{piece.data}"
        if piece.media_type.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": address}}
        if not self._profile.get("openai_chat_supports_document_input", True):
            raise exceptions.ModelRequestRejectedError(self._model_name, "It takes no PDFs.")
        return {"type": "file", "file": {"file_data": address, "filename": "document.pdf"}}

    def _piece(self, piece: Piece) -> bytes:
        if piece.kind == "result":
            id = piece.origin.call
            return to_json({"role": "tool", "tool_call_id": id, "content": self._safe(piece.text)})
        state: Any = piece.state or {"response": {}, "parts": []}
        # One provider's thinking and signatures mean nothing to another.
        parts = state["parts"] if state["response"].get("provider_name") == self._provider else []
        message = {"role": "assistant", "content": self._safe(piece.text) or None}
        message |= self._thinking(piece, [part[1:] for part in parts if part[0] == "thinking"])
        if not piece.calls:
            return to_json(message)
        calls = [
            {"id": call.id, "type": "function"}
            | {"function": {"name": call.name, "arguments": self._safe(dumps(call.arguments))}}
            for call in piece.calls
        ]
        details = [part[2].get("provider_details", {}) for part in parts if part[0] == "call"]
        for call, extra in zip(calls, details, strict=False):
            call |= {key: extra[key] for key in extra.keys() & {"extra_content"}}
        return to_json(message | {"tool_calls": calls})

    def _thinking(self, piece: Piece, thoughts: list[Any]) -> dict[str, Any]:
        """It goes back the way that it came, unless the model's profile says otherwise."""
        how = self._profile.get("openai_chat_send_back_thinking_parts", "auto")
        own_field = self._profile.get("openai_chat_thinking_field")
        text = self._safe("\n\n".join([thought for thought, _ in thoughts]))
        if how == "field":
            return {own_field: text} if own_field and (text or piece.calls) else {}
        if not text or not how:
            return {}
        if how == "auto" and (came_in := thoughts[0][1].get("id")) in (
            own_field or "",
            *_THINKING_FIELDS,
        ):
            return {came_in: text}
        opening, closing = self._profile.get("thinking_tags", TAGS)
        return {"content": f"{opening}\n{text}\n{closing}\n\n{self._safe(piece.text)}".rstrip()}


def _marked(encoded: bytes) -> bytes:
    """OpenAI's newer models cache a prompt only as far as its end, or as far as such a mark."""
    message = from_json(encoded)
    if not isinstance(text := message["content"], str):
        return encoded
    return to_json(message | {"content": [{"type": "text", "text": text} | _CACHE_MARK]})


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    details: dict[str, Any] | None = None

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(from_json("".join(self.arguments)), dict)
        except ValueError:
            return False


class StreamedReply:
    def __init__(
        self, model: OpenAIChatModel, text: ThinkingFilter, on_progress: Callable[[], None]
    ) -> None:
        self.error: Any = None
        self.is_done = False
        self._model = model
        self._text = text
        self._on_progress = on_progress
        self._fields = (model.profile.get("openai_chat_thinking_field"), *_THINKING_FIELDS)
        self._thinking: dict[str, list[str]] = {}
        self._calls: list[_PartialCall] = []
        self._at_index: dict[Any, _PartialCall] = {}
        self._name = model.model_name
        self._finish = ""
        self._has_spoken = False
        self._logprobs: list[dict[str, Any]] = []
        self._usage: dict[str, Any] | None = None

    @property
    def has_begun(self) -> bool:
        return bool(self._finish or self.is_done or self.error or self._has_spoken or self._calls)

    def read(self, events: list[bytes]) -> None:
        spoke = False
        for event in events:
            data = data_of(event)
            try:
                chunk = from_json(data)
            except ValueError:
                chunk = self._odd_chunk(data)
            for choice in chunk.get("choices") or ():
                delta = choice.get("delta") or {}
                if text := delta.get("content"):
                    self._text(text if type(text) is str else _text_in(text))
                    spoke = True
                if len(delta) > 1 or not text:
                    self._take_others(delta)
                if logprobs := choice.get("logprobs"):
                    self._logprobs += logprobs.get("content") or ()
                if (finish := choice.get("finish_reason")) and finish != "null":
                    self._finish = self._finish or str(finish).lower()
                break
            self._name = chunk.get("model") or self._name
            self._usage = chunk.get("usage") or self._usage
            self.error = self.error or chunk.get("error")
        if spoke:
            self._has_spoken = True
            self._on_progress()

    def _odd_chunk(self, data: bytes) -> Any:
        if data.strip() in (b"", b"[DONE]"):
            self.is_done |= bool(data.strip())
            return {}
        try:
            # This one takes half of a surrogate pair, which the next chunk may complete.
            return json.loads(data)
        except ValueError:
            return {"error": {"message": "Its stream held something that is not JSON."}}

    def _take_others(self, delta: dict[str, Any]) -> None:
        for name in self._fields:
            if name and (thought := delta.get(name)) and isinstance(thought, str):
                self._thinking.setdefault(name, []).append(thought)
                self._text.thinks_elsewhere()
                self._on_progress()
                break
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)
            self._on_progress()
        if delta.get("refusal"):
            self._finish = "content_filter"

    def _take_call(self, fragment: dict[str, Any]) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments")
        call = self._at_index.get(index)
        # Some servers give every call the same index, and some repeat the name in each fragment.
        if call is None or (name and call.name and _begins_another(call, id, name, arguments)):
            self._calls.append(call := _PartialCall())
            self._at_index[index] = call
        call.id = call.id or id or ""
        call.name += name if name and name != call.name else ""
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments))
        if extra := fragment.get("extra_content"):
            call.details = {"extra_content": extra}

    def response(self) -> messages.ModelResponse:
        model, (tagged, text) = self._model, self._text.finish()
        thoughts = {name: "".join(each) for name, each in self._thinking.items()}
        parts: list[Any] = [
            messages.ThinkingPart(thought, id=name, provider_name=model.system)
            for name, thought in (thoughts | {"content": tagged}).items()
            if thought
        ]
        parts += [messages.TextPart(_unjoined(text))] if text else []
        for call in self._calls:
            part = messages.ToolCallPart(call.name, _unjoined("".join(call.arguments)), call.id)
            if call.details:
                part.provider_name, part.provider_details = model.system, call.details
            parts.append(part)
        finish = self._finish or ("stop" if self._usage and self.is_done else "")
        return messages.ModelResponse(
            parts,
            usage=self._counted(),
            model_name=self._name,
            provider_name=model.system,
            provider_url=model.base_url,
            provider_details={"finish_reason": self._finish, "logprobs": self._logprobs},
            finish_reason=_FINISHES.get(finish),
        )

    def _counted(self) -> RequestUsage:
        if not (usage := self._usage):
            return RequestUsage(unmeasured_requests=1)
        # Some servers count thinking only in the total.
        beyond_prompt = (usage.get("total_tokens") or 0) - (usage.get("prompt_tokens") or 0)
        usage["completion_tokens"] = max(usage.get("completion_tokens") or 0, beyond_prompt)
        return RequestUsage.extract(
            {"model": self._name, "usage": usage},
            provider=self._model.system,
            provider_url=self._model.base_url,
            provider_fallback="openai",
            api_flavor="chat",
        )


def _begins_another(call: _PartialCall, id: str | None, name: str, arguments: Any) -> bool:
    if id and call.id and id != call.id:
        return call.is_whole or not call.arguments
    # Without an id to tell them apart, a bare repeat of the name is the same call.
    return call.is_whole and bool(arguments or name != call.name or not id)


def _text_in(parts: Any) -> str:
    return "".join(part if isinstance(part, str) else part.get("text", "") for part in parts)


def _unjoined(text: str) -> str:
    return valid(_JOINED.sub("", text) if _JOINER in text or "\\u200" in text else text)
