"""Any provider that pydantic-ai knows, behind Clerkwork's model protocol."""

import asyncio
import logging
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_ai import exceptions, messages, models
from pydantic_ai.settings import ModelSettings

from clerkwork.agents.models import timeouts
from clerkwork.agents.models.dialects import dialect_of
from clerkwork.agents.models.library import LibraryRequest, reply_in, valid
from clerkwork.agents.models.outgoing import arrange
from clerkwork.agents.models.own_clients import named_model
from clerkwork.agents.models.protocol import (
    KeyRefused,
    ModelFailure,
    ModelUnavailable,
    PromptRejected,
    PromptTooLong,
    Reply,
    RequestTooLarge,
    UnexplainedError,
    UnusableReply,
)
from clerkwork.agents.models.tools.toolset import Toolset
from clerkwork.agents.prompt.omissions import is_the_trouble
from clerkwork.agents.prompt.pieces import Prompt, Tool
from clerkwork.errors import ModelError
from clerkwork.suggestions import nearest

ASSUMED_CONTEXT_WINDOW = 128_000

_KEPT_TOOLSETS = 16
_PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelRequestTimeout,
    exceptions.ModelEmptyResponseError,
)
# Refusals under a status that usually means something else: llama.cpp's 500 for an image, and
# OpenRouter's 404 for one and its 403 for moderation.
_BAD_CONTENT = re.compile(
    r"image input is not supported|failed to load image|support (image|file) input|was flagged",
    re.IGNORECASE,
)
# The same for size: OpenAI's 429 and OpenRouter's 402.
_NO_ROOM = re.compile(r"request too large for|prompt tokens limit exceeded", re.IGNORECASE)
# llama.cpp's 500. Its requests share one context, so others may be what has filled it.
_SHARED_CONTEXT_FULL = "Context size has been exceeded"
# A gateway passes on the words of whichever provider is behind it.
_TOO_LONG = re.compile(
    r"(prompt|input|message|string|text)s? (is |are )?too long|too many tokens"
    r"|context[ _](length|window|size)|maximum (allowed )?(prompt|input) length"
    r"|exceeds the maximum number of tokens|reduce the length of the messages|model token limit",
    re.IGNORECASE,
)
# A busy server may well take a short prompt and turn away a long one.
_BUSY = re.compile(
    r"rate.?limit|too many|quota|exhausted|overload|capacity|busy|\bper (min|hour|day)|throttl"
    rf"|{_SHARED_CONTEXT_FULL}",
    re.IGNORECASE,
)
# OpenAI's 401 quotes the key's first and last characters.
_QUOTED_KEY = re.compile(r"(API key(?: provided)?): *\S+", re.IGNORECASE)


class ProviderModel:
    """Takes `"provider:name"`, or a pydantic-ai model with a client of its own."""

    def __init__(self, source: str | models.Model) -> None:
        self._source = source
        # An object's name has no colon, or `why` would replay it through some other client.
        self.name = source if isinstance(source, str) else source.model_id.replace(":", "/")
        # A scripted or custom model lacks this. pydantic-ai has scripted ones of its own.
        self.from_provider = getattr(source, "system", source) not in ("test", "function")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._made: models.Model | None = None
        self._chat: Any = None
        self._toolsets: list[Toolset] = []
        # This imports the provider's SDK. If it fails, the first use tries again and says why.
        with suppress(ModelError):
            self._make()

    def _make(self) -> models.Model:
        source = self._source
        model, http = named_model(source) if isinstance(source, str) else (source, None)
        self._made = model
        if "pydantic_ai.models.openai" in sys.modules:
            from clerkwork.agents.models.chat_completions import ChatCompletions, speaks_plainly

            self._chat = ChatCompletions(model, http) if speaks_plainly(model) else None
        return model

    @property
    def _model(self) -> models.Model:
        # A client's connections belong to the event loop that opened them.
        loop = asyncio.get_running_loop()
        model = self._made if self._made and self._loop in (None, loop) else self._make()
        self._loop = loop
        return model

    @property
    def context_window(self) -> int:
        return self._model.context_window or ASSUMED_CONTEXT_WINDOW

    @property
    def served_as(self) -> tuple[str, str]:
        """The provider's name, and its own name for the model."""
        return self._model.system, self._model.model_name

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        model = self._model
        toolset, library = self._toolset(prompt.tools), LibraryRequest(model)
        given = {**(model.settings or {}), **prompt.settings}
        settings = _settings_to_send(given, prompt, toolset)
        heard = on_text and (lambda text: on_text(text if text.isascii() else valid(text)))
        try:
            async with timeouts.silence_limited(self.name, given) as on_progress:
                response: messages.ModelResponse = await (self._chat or library).request(
                    arrange(prompt, toolset), toolset, settings, heard, on_progress
                )
        except (exceptions.AgentRunError, exceptions.UserError, ModelFailure) as error:
            failure = error if isinstance(error, ModelFailure) else self._explained(error, prompt)
            failure.spent = reply_in(so_far, toolset) if (so_far := library.so_far) else None
            raise failure from None
        reply = reply_in(response, toolset)
        if ending := self._bad_ending(response):
            ending.spent = reply
            raise ending
        return reply

    def _toolset(self, tools: Sequence[Tool]) -> Toolset:
        given = list(tools)
        for toolset in self._toolsets:
            if toolset.given == given:
                return toolset
        toolset = Toolset(given, dialect_of(*self.served_as))
        self._toolsets = [toolset, *self._toolsets[: _KEPT_TOOLSETS - 1]]
        return toolset

    def _bad_ending(self, response: messages.ModelResponse) -> ModelFailure | None:
        model, reason = (
            f"The model {self.name!r}",
            (response.provider_details or {}).get("finish_reason"),
        )
        if response.finish_reason == "content_filter":
            return PromptRejected(f"{model} refused to reply, by its content filter.")
        if reason == "model_context_window_exceeded":
            return PromptTooLong(f"{model} filled its context window before it had replied.")
        if not self.from_provider:
            return None
        # pydantic-ai reads a chat stream that just ends as "stop". A whole one gives more than that.
        just_ended = response.usage.unmeasured_requests and not reason
        if response.finish_reason in (None, "error") or response.state != "complete" or just_ended:
            why = f", with the finish reason {reason!r:.40}" if reason else ""
            return ModelUnavailable(
                f"The reply of the model {self.name!r} broke off part way{why}."
            )
        return None

    def _explained(self, error: Exception, prompt: Prompt) -> ModelFailure:
        model, status = f"The model {self.name!r}", getattr(error, "status_code", None)
        if isinstance(error, exceptions.ModelConnectionError):
            if error.phase == "read":
                return ModelUnavailable(f"{model} broke off or timed out before it had replied.")
            return ModelUnavailable(
                f"{model} cannot be reached. Check the network and its base URL."
            )
        if isinstance(error, exceptions.ModelAuthenticationError) and status != 403:
            return KeyRefused(f"{model} refused the API key (HTTP {status}). Check that key.")
        message = f"{model} gave no reply{f' (HTTP {status})' if status else ''}: {_cause(error)}"
        if status == 413:
            return RequestTooLarge(message)
        if isinstance(error, exceptions.ModelContextWindowExceededError) or _NO_ROOM.search(
            message
        ):
            return PromptTooLong(message)
        if _SHARED_CONTEXT_FULL in message and is_the_trouble(prompt.pieces, "too long"):
            return PromptTooLong(message)
        if _BAD_CONTENT.search(message):
            return PromptRejected(message)
        # Groq answers with HTTP 400 when its model has written a call that it cannot parse.
        if "tool_use_failed" in str(getattr(error, "body", "")):
            return UnusableReply(message)
        if isinstance(error, exceptions.ModelAuthenticationError | exceptions.ModelNotFoundError):
            return ModelFailure(message)
        unsorted = type(error) is exceptions.ModelAPIError or status in (408, 409)
        if isinstance(error, _PASSING) or unsorted:
            wait = getattr(error, "retry_after", None)
            is_unexplained = status in (429, 500) and not wait and not _BUSY.search(_cause(error))
            return (UnexplainedError if is_unexplained else ModelUnavailable)(message, wait)
        refusals = exceptions.ModelRequestRejectedError | exceptions.ContentFilterError
        is_rejection = isinstance(error, refusals) or status in (400, 415, 422)
        if not is_rejection:
            return ModelFailure(message)
        return PromptTooLong(message) if _TOO_LONG.search(message) else PromptRejected(message)


def _settings_to_send(given: dict[str, Any], prompt: Prompt, toolset: Toolset) -> dict[str, Any]:
    # Writing to a cache costs extra, and nothing ever repeats a request for a summary.
    settings: dict[str, Any] = {"cache": prompt.purpose == "reply"}
    settings |= {key: value for key, value in given.items() if key not in timeouts.OWN_SETTINGS}
    for name in given:
        _warn_once_if_misspelt(name)
    if isinstance(chosen := settings.get("tool_choice"), list):
        settings["tool_choice"] = [toolset.name_for(name) for name in chosen]
    return settings


@lru_cache(256)
def _warn_once_if_misspelt(name: str) -> None:
    """Each provider adds settings under its own prefix, so a name that is only unknown passes."""
    known = [*ModelSettings.__annotations__, *timeouts.OWN_SETTINGS]
    if name in known or any(name.endswith(f"_{each}") for each in known):
        return
    if close := nearest(name, known, 0.85):
        warning = "The setting `%s` is not known, and has no effect. Did you mean `%s`?"
        logging.getLogger("clerkwork").warning(warning, name, close)


def _cause(error: Exception) -> str:
    body = getattr(error, "body", None)
    inner = body.get("error", body) if isinstance(body, dict) else None
    said = inner.get("message") if isinstance(inner, dict) else None
    return _QUOTED_KEY.sub(r"\1", " ".join(str(said or error).split())[:500])
