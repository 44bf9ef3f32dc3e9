"""An HTTP/1.1 transport for httpx, on asyncio and httptools.

A reply comes as a hundred chunks or more. httpx's own transport parses each in Python, which costs
as much as all the rest of a turn. Requests through a proxy still go by that transport.
"""

import asyncio
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import httptools
import httpx2

# As long as httpx keeps one. Servers commonly close theirs soon after.
IDLE_SECONDS = 5.0
_LONGEST_HEAD = 2**20
_HEADER = re.compile(rb"[\w!#$%&'*+.^`|~-]+: [^\0\r\n]*")


class StreamingTransport(httpx2.AsyncBaseTransport):
    """It times only the connecting. `timeouts.silence_limited` times the rest."""

    def __init__(self) -> None:
        self._idle: dict[tuple[str, bytes], list[_Connection]] = {}
        self._proxied: dict[tuple[str, bytes], bool] = {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    @cached_property
    def _through_proxy(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if (origin := (url.scheme, url.netloc)) not in self._proxied:
            named = urllib.request.getproxies().keys() & {url.scheme, "all"}
            bypassed = urllib.request.proxy_bypass(url.netloc.decode())
            self._proxied[origin] = bool(named) and not bypassed
        if self._proxied[origin]:
            return await self._through_proxy.send(request, stream=True)
        message = _head_of(request) + await request.aread()
        idle = self._idle.setdefault(origin, [])
        if idle:
            # A server may close a kept connection just as it is used, as llama.cpp does.
            with suppress(httpx2.ReadError):
                return await idle.pop().exchange(message)
        return await (await self._connect(request, idle)).exchange(message)

    async def _connect(self, request: httpx2.Request, idle: list["_Connection"]) -> "_Connection":
        url, secure = request.url, request.url.scheme == "https"
        if url.scheme not in ("http", "https"):
            raise httpx2.UnsupportedProtocol("A base URL begins with http:// or https://.")
        try:
            async with asyncio.timeout(request.extensions.get("timeout", {}).get("connect")):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(idle),
                    url.raw_host.decode(),
                    url.port or (443 if secure else 80),
                    ssl=self._tls if secure else None,
                    happy_eyeballs_delay=0.25,
                )
        except TimeoutError:
            raise httpx2.ConnectTimeout("The server did not take the connection.") from None
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from error
        return connection


def _head_of(request: httpx2.Request) -> bytes:
    headers = [b"%s: %s" % header for header in request.headers.raw]
    if not all(map(_HEADER.fullmatch, headers)):
        raise httpx2.LocalProtocolError("A header, or the API key, holds a line break.")
    first = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    return b"\r\n".join([first, *headers, b"", b""])


class _Connection(asyncio.Protocol):
    """Carries one exchange at a time, and waits in `idle` between them."""

    def __init__(self, idle: list["_Connection"]) -> None:
        self._idle = idle
        self._body: _Body | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    async def exchange(self, message: bytes) -> httpx2.Response:
        if self._expiry:
            self._expiry.cancel()
        if self._transport.is_closing():
            raise httpx2.ReadError("The server closed the connection.")
        self._body = body = _Body(self)
        self._transport.write(message)
        try:
            while not body.status:
                await body.more()
        except BaseException:
            self.close()
            raise
        return httpx2.Response(body.status, headers=body.headers, stream=body)

    def data_received(self, data: bytes) -> None:
        if self._body:
            self._body.feed(data)
        else:
            self.close()

    def eof_received(self) -> None:
        self._leave_the_pool()

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave_the_pool()
        if self._body:
            self._body.lost(exc)

    def release(self, *, reusable: bool) -> None:
        self._body = None
        if (
            reusable
            and not self._transport.is_closing()
            and not self._transport.get_write_buffer_size()
        ):
            self._idle.append(self)
            self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.close)
        else:
            self.close()

    def close(self) -> None:
        self._leave_the_pool()
        self._transport.abort()

    def _leave_the_pool(self) -> None:
        if self in self._idle:
            self._idle.remove(self)


class _Body(httpx2.AsyncByteStream):
    """One response. The methods named `on_...` are the parser's."""

    def __init__(self, connection: _Connection) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._connection: _Connection | None = connection
        self._received: list[bytes] = []
        self.on_body = self._received.append
        self._parser: Any = httptools.HttpResponseParser(self)
        self._news = asyncio.Event()
        self._head_size = 0
        self._is_whole = self._reusable = False
        self._error: Exception | None = None

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._reusable = status, self._parser.should_keep_alive()
        else:
            self.headers.clear()

    def on_message_complete(self) -> None:
        self._is_whole = bool(self.status)

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._error, self._reusable = httpx2.RemoteProtocolError("That is not HTTP."), False
        self._head_size += 0 if self.status else len(data)
        if self._head_size > _LONGEST_HEAD:
            self._error = httpx2.RemoteProtocolError("The response's headers have no end.")
        self._news.set()

    def lost(self, error: Exception | None) -> None:
        framed = {b"content-length", b"transfer-encoding"} & {n.lower() for n, _ in self.headers}
        self._is_whole |= bool(self.status) and not framed and error is None
        self._error = httpx2.ReadError("The server closed the connection part way.")
        self._news.set()

    async def more(self) -> None:
        if self._error:
            raise self._error
        self._news.clear()
        await self._news.wait()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._received or not self._is_whole:
            if self._received:
                received = b"".join(self._received)
                self._received.clear()
                yield received
            else:
                await self.more()

    async def aclose(self) -> None:
        if connection := self._connection:
            self._connection = self._parser = None
            connection.release(reusable=self._is_whole and self._reusable)
