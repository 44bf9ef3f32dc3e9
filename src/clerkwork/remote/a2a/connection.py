"""The SDK's client over our own HTTP, which knows how far each request got."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import httpx2
from a2a import types
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.client.errors import A2AClientError
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import ParseError

from clerkwork.errors import OutcomeUnknown
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import RemoteError
from clerkwork.remote.openapi.http import LONGEST_ERROR, Http, Request, origin

LONGEST_DESCRIPTION = 4000
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
# These say that something went wrong on the way, and not that the request was refused.
_NOT_REFUSALS = (A2AClientError, errors.InternalError, errors.InvalidAgentResponseError)


class _Transport(httpx2.AsyncBaseTransport):
    """Credentials are added here and masked here, so the SDK can neither log nor trace one."""

    def __init__(self, http: Http, headers: dict[str, str], credentials: Credentials) -> None:
        self._http = http
        self._headers = headers
        self._credentials = credentials

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        passed_on = {
            k: v for k, v in request.headers.items() if k in ("a2a-version", "content-type")
        }
        body = {"content": await request.aread()}
        reply = await self._http.result(
            Request(request.method, str(request.url), passed_on | self._headers, body)
        )
        return httpx2.Response(200, json=self._credentials.scrub(reply))


class AgentConnection:
    def __init__(self, card: types.AgentCard, web: httpx2.AsyncClient) -> None:
        self._card = card
        self._web = web
        config = ClientConfig(
            streaming=False, httpx_client=web, supported_protocol_bindings=_BINDINGS
        )
        self._client: Client = ClientFactory(config).create(card)

    @classmethod
    async def open(
        cls, url: str, headers: dict[str, str], http: Http, credentials: Credentials
    ) -> Self:
        """`url` is the agent's base address, or that of its card."""
        home = httpx2.URL(url)
        if not home.path.endswith(".json"):
            home = home.copy_with(path=home.path.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
        described = await http.result(Request("GET", str(home), headers, {}))
        transport = _Transport(http, headers, credentials)
        try:
            card = parse_agent_card(described)
            _keep_interfaces_at(home, card)
            return cls(card, httpx2.AsyncClient(transport=transport, trust_env=False))
        except (ParseError, ValueError, httpx2.InvalidURL):
            raise RemoteError("What is there is no card of A2A 1.0 or 0.3. Check `url`.") from None

    @property
    def description(self) -> str:
        card = self._card
        skills = (s for s in card.skills if s.description != card.description)
        lines = [card.description, *(f"{skill.name}: {skill.description}" for skill in skills)]
        return "\n".join(lines).strip()[:LONGEST_DESCRIPTION]

    async def send(self, message: types.Message, *, wait: bool) -> types.Task | types.Message:
        how = types.SendMessageConfiguration(return_immediately=not wait)
        request = types.SendMessageRequest(message=message, configuration=how)
        with _as_our_errors():
            (reply,) = [each async for each in self._client.send_message(request)]
        return reply.task if reply.HasField("task") else reply.message

    async def get(self, task_id: str) -> types.Task:
        with _as_our_errors():
            return await self._client.get_task(types.GetTaskRequest(id=task_id))

    async def cancel(self, task_id: str) -> types.Task:
        with _as_our_errors():
            return await self._client.cancel_task(types.CancelTaskRequest(id=task_id))

    async def aclose(self) -> None:
        await self._web.aclose()


def _keep_interfaces_at(home: httpx2.URL, card: types.AgentCard) -> None:
    """A card cannot send our messages and credentials to a host that nobody configured."""
    spoken = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
    if not spoken:
        raise RemoteError(f"It offers neither {' nor '.join(_BINDINGS)}.")
    if not (own := [each for each in spoken if origin(httpx2.URL(each.url)) == origin(home)]):
        raise RemoteError(
            f"It sends requests to {spoken[0].url:.200}, which is another host, port or scheme. "
            "If you trust that one, make it the `url`."
        )
    del card.supported_interfaces[:]
    card.supported_interfaces.extend(own)


@contextmanager
def _as_our_errors() -> Iterator[None]:
    """`RemoteError` means that the request had no effect, and `OutcomeUnknown` that it may have."""
    try:
        yield
    except RemoteError as error:
        if error.may_have_acted:
            raise OutcomeUnknown(str(error)) from None
        raise
    except _NOT_REFUSALS as error:
        raise OutcomeUnknown(
            f"The agent gave no usable reply: {error!s:.{LONGEST_ERROR}}"
        ) from None
    except errors.A2AError as error:
        raise RemoteError(f"The agent refused: {error!s:.{LONGEST_ERROR}}") from None
    except (ParseError, ValueError, LookupError, TypeError, AttributeError):
        raise OutcomeUnknown("The agent's reply is neither a task nor a message.") from None
