"""Send a request, and tell from what came back whether it took effect."""

import asyncio
import time
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json

from clerkwork.errors import OutcomeUnknown
from clerkwork.remote.content import LARGEST_REPLY, file_result
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import RemoteError
from clerkwork.remote.openapi.operations import is_json

if TYPE_CHECKING:
    from httpx2 import URL, AsyncClient, Response

MOST_REDIRECTS = 5
LONGEST_ERROR = 2000
_ACCEPT = {"Accept": "application/json, */*;q=0.5", "User-Agent": "clerkwork"}
_NO_REPLY_FROM_BEHIND_A_GATEWAY = (502, 504)


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: dict[str, Any]


class Http:
    def __init__(self, timeout: float, credentials: Credentials) -> None:
        self._timeout = timeout
        self._credentials = credentials
        self._client: AsyncClient | None = None

    async def result(self, request: Request) -> Any:
        response, data = await self._exchange(request, LARGEST_REPLY)
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not data or response.is_redirect:
            location = response.headers.get("location")
            return {"status": response.status_code} | ({"location": location} if location else {})
        if is_json(media_type) or not media_type:
            with suppress(ValueError):
                return from_json(_text(response, data).removeprefix("\ufeff"), allow_inf_nan=False)
        textual = media_type.startswith("text/") or media_type.endswith(("xml", "yaml", "json"))
        if textual or not media_type:
            return _text(response, data)
        return file_result(data, media_type, _shown(response.url))

    async def download(self, url: str, limit: int) -> bytes:
        return (await self._exchange(Request("GET", url, {}, {}), limit))[1]

    async def _exchange(self, request: Request, limit: int) -> tuple["Response", bytes]:
        import httpx2

        try:
            async with (
                asyncio.timeout(self._timeout + 0.1),
                aclosing(await self._send(request)) as response,
            ):
                data = await _read(response, limit)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            cause = str(error).rstrip(".") or "it timed out"
            raise RemoteError(f"The service cannot be reached: {cause}.", retryable=True) from None
        except (httpx2.InvalidURL, httpx2.LocalProtocolError) as error:
            raise RemoteError(f"The request cannot be sent: {error}.") from None
        except TimeoutError:
            raise OutcomeUnknown(f"No whole reply came in {self._timeout:g} seconds.") from None
        except httpx2.HTTPError as error:
            raise OutcomeUnknown(f"The reply was cut off ({type(error).__name__}).") from None
        self._check(request, response, data)
        return response, data

    async def _send(self, request: Request) -> "Response":
        """Follows redirects within the service's own origin, and no others."""
        import httpx2

        if self._client is None:
            timeout = httpx2.Timeout(None, connect=self._timeout)
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
            self._client = httpx2.AsyncClient(timeout=timeout, limits=limits)
            self._credentials.guard_logs()
        url = httpx2.URL(request.url)
        for _ in range(MOST_REDIRECTS + 1):
            # Built here and not by the client, whose cookies would pass from one run to another.
            headers = httpx2.Headers(_ACCEPT)
            headers.update(request.headers)
            outgoing = httpx2.Request(request.method, url, headers=headers, **request.body)
            outgoing.extensions["timeout"] = self._client.timeout.as_dict()
            response = await self._client.send(outgoing, stream=True)
            following = response.next_request
            if not following or _is_done(request, response) or origin(following.url) != origin(url):
                break
            await response.aclose()
            url = following.url
        else:
            raise RemoteError(f"The service redirected more than {MOST_REDIRECTS} times.")
        return response

    def _check(self, request: Request, response: "Response", data: bytes) -> None:
        status = response.status_code
        if response.is_success or status == 304 or _is_done(request, response):
            return
        if response.next_request:
            raise RemoteError(
                f"The service redirects to {_shown(response.next_request.url)}, which is another "
                "host, port or scheme, so it was not followed. If the service has moved, set `url`."
            )
        # Masked before it is cut, so that no part of a credential is left at the cut.
        detail = self._credentials.scrub(_text(response, data)).strip()[:LONGEST_ERROR]
        message = f"The service answered {status} {response.reason_phrase}. {detail}".strip()
        if status in _NO_REPLY_FROM_BEHIND_A_GATEWAY:
            raise OutcomeUnknown(message)
        retryable = status in (408, 429) or status >= 500
        acted, wait = status >= 500 and status != 503, _retry_after(response)
        raise RemoteError(message, retryable=retryable, retry_after=wait, may_have_acted=acted)

    async def aclose(self) -> None:
        if self._client:
            self._credentials.release_logs()
            await self._client.aclose()


def _is_done(request: Request, response: "Response") -> bool:
    """After a change, 302 and 303 point to its result: following one could only hide a success."""
    return request.method not in ("GET", "HEAD") and response.status_code in (302, 303)


async def _read(response: "Response", limit: int) -> bytes:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            raise RemoteError(
                f"The service took the call and answered {response.status_code}, but with more "
                f"than {limit >> 20} MiB, so the reply is lost. Ask for less.",
                may_have_acted=True,
            )
    return bytes(data)


def _text(response: "Response", data: bytes) -> str:
    return data.decode(response.encoding or "utf-8", "replace")


def origin(url: "URL") -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _shown(url: "URL") -> str:
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


def _retry_after(response: "Response") -> float:
    text = response.headers.get("retry-after", "").strip()
    try:
        return (
            float(text)
            if text.isdecimal()
            else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
