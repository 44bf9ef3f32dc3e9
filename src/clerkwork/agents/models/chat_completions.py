"""The chat completions protocol, which most servers speak, over the SDK's raw response.

pydantic-ai knows what each model makes of each setting, and what each server's errors mean. It is
asked about those, once for each set of tools and settings, and has no part in a turn otherwise.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

import httpx2
import openai
from pydantic_ai import messages, models
from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_core import to_json

from clerkwork.agents.models.chat_messages import MessageEncoder, StreamedReply
from clerkwork.agents.models.http.server_events import EventSplitter, refuse_whole_document
from clerkwork.agents.models.library import parameters_for
from clerkwork.agents.models.outgoing import Outgoing
from clerkwork.agents.models.thinking import OPENED_BY_TEMPLATE, TAGS, ThinkingFilter
from clerkwork.agents.models.tools.toolset import Toolset

_KEPT_TEMPLATES = 16
# A connection is used again only if its body is read to the end, which some servers never send.
_LONGEST_DRAIN = 1.0


def speaks_plainly(model: models.Model) -> bool:
    """Azure, OpenRouter and the other subclasses add to the protocol, and stay with pydantic-ai."""
    if type(model) not in (OpenAIChatModel, OllamaModel) or model.system == "azure":
        return False
    return type(getattr(model, "client", None)) is openai.AsyncOpenAI


@dataclass
class _Template:
    """A request without its messages."""

    toolset: Toolset
    settings: dict[str, Any]
    # The JSON body, up to the first message.
    opening: bytes
    options: Any
    marks_cache: bool
    # A request that the SDK made and the server accepted, less what belonged to its body.
    head: httpx2.Request | None = None


class ChatCompletions:
    """`http` is the SDK's HTTP client, if we made both. Then its headers never change."""

    def __init__(self, model: Any, http: httpx2.AsyncClient | None = None) -> None:
        self._model: OpenAIChatModel = model
        self._http = http
        self._encoder = MessageEncoder(model)
        self._templates: list[_Template] = []
        self._opens_thinking = bool(OPENED_BY_TEMPLATE.search(model.model_name))

    async def request(
        self,
        outgoing: Outgoing,
        toolset: Toolset,
        settings: dict[str, Any],
        on_text: Callable[[str], None] | None,
        on_progress: Callable[[], None],
    ) -> messages.ModelResponse:
        template = await self._template(toolset, settings)
        said = self._encoder.encode(outgoing, marks_cache=template.marks_cache)
        tags = self._model.profile.get("thinking_tags", TAGS)
        text = ThinkingFilter(on_text, tags, opened=self._opens_thinking)
        reply = StreamedReply(self._model, text, on_progress)
        try:
            await self._send(b"".join([template.opening, said, b"]}"]), template, reply)
        except (openai.OpenAIError, httpx2.TransportError) as error:
            await self._dry_run(toolset, settings, error)
        response = reply.response()
        self._opens_thinking |= text.closed_only
        return response

    async def _post(self, body: bytes, template: _Template) -> httpx2.Response:
        """The SDK takes a seventh of a turn to work out the same URL and headers again."""
        if self._http and (head := template.head):
            return await self._post_like(head, body, self._http)
        response = await self._model.client.post(
            "/chat/completions",
            cast_to=httpx2.Response,
            content=body,
            options=template.options,
            stream=True,
        )
        # A cookie, such as a load balancer's, may expire, so each request looks those up itself.
        if self._http and not response.history and "cookie" not in response.request.headers:
            sent = response.request
            headers = [pair for pair in sent.headers.raw if pair[0].lower() != b"content-length"]
            template.head = httpx2.Request(
                "GET", sent.url, headers=headers, extensions=sent.extensions
            )
        return response

    async def _post_like(
        self, head: httpx2.Request, body: bytes, http: httpx2.AsyncClient
    ) -> httpx2.Response:
        request = httpx2.Request(
            "POST", head.url, headers=head.headers, content=body, extensions=head.extensions
        )
        if http.cookies:
            http.cookies.set_cookie_header(request)
        try:
            response = await http.send(request, stream=True)
            if response.is_success:
                return response
            await response.aread()
        except httpx2.TimeoutException as error:
            raise openai.APITimeoutError(request) from error
        except httpx2.RequestError as error:
            raise openai.APIConnectionError(request=request) from error
        raise self._model.client._make_status_error_from_response(response)

    async def _send(self, body: bytes, template: _Template, reply: StreamedReply) -> None:
        response = await self._post(body, template)
        splitter, loop = EventSplitter(), asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as draining:
                async for received in response.aiter_bytes():
                    reply.read(splitter.feed(received))
                    if reply.is_done and draining.when() is None:
                        draining.reschedule(loop.time() + _LONGEST_DRAIN)
            reply.read(splitter.finish())
        except (httpx2.TransportError, TimeoutError):
            if not reply.is_done:
                raise
        finally:
            await response.aclose()
        if not reply.has_begun:
            refuse_whole_document(self._model.model_name, response.headers.get("content-type", ""))
        if reply.error:
            said = reply.error.get("message") if isinstance(reply.error, dict) else reply.error
            raise openai.APIError(str(said), response.request, body=reply.error)

    async def _template(self, toolset: Toolset, settings: dict[str, Any]) -> _Template:
        for template in self._templates:
            if template.toolset is toolset and template.settings == settings:
                return template
        given = await self._dry_run(toolset, settings, _DryRunEnded())
        given = {k: v for k, v in given.items() if not isinstance(v, openai.Omit | openai.NotGiven)}
        options = {"headers": given.pop("extra_headers", {}), "max_retries": 0}
        options |= {"timeout": given.pop("timeout")} if "timeout" in given else {}
        extra = given.pop("extra_body", None) or {}
        body = {key: value for key, value in (given | dict(extra)).items() if key != "messages"}
        opening = to_json(body)[:-1] + b',"messages":['
        template = _Template(toolset, settings, opening, options, "prompt_cache_options" in body)
        self._templates = [template, *self._templates[: _KEPT_TEMPLATES - 1]]
        return template

    async def _dry_run(self, toolset: Toolset, settings: Any, outcome: Exception) -> dict[str, Any]:
        """Go through a request that is never sent, and that ends with `outcome`.

        It gives the SDK's arguments, or raises an error of the SDK's as pydantic-ai sorts it.
        """
        stand_in = _Unconnected(self._model, outcome)
        said: Any = [messages.ModelRequest.user_text_prompt(".")]
        plain = settings | {"max_retries": None}
        with suppress(_DryRunEnded):
            async with stand_in.request_stream(said, plain, parameters_for(toolset)):
                pass
        return stand_in.arguments


class _DryRunEnded(Exception):
    pass


class _Unconnected(OpenAIChatModel):
    """A model's copy, whose client notes what it is asked to send."""

    def __init__(self, model: OpenAIChatModel, outcome: Exception) -> None:
        vars(self).update(vars(model))
        self.arguments: dict[str, Any] = {}
        self._outcome = outcome

    @property
    def client(self) -> Any:
        chat = SimpleNamespace(completions=SimpleNamespace(create=self._create))
        return SimpleNamespace(chat=chat, base_url=self._provider.base_url)

    async def _create(self, **arguments: Any) -> NoReturn:
        self.arguments = arguments
        raise self._outcome
