"""One attempt at a tool: its rounds, its result, and what a failure says about its outcome."""

import asyncio
from functools import partial
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from clerkwork.errors import ClerkworkError, OutcomeUnknown
from clerkwork.remote.content import UNFINISHED_META_KEY
from clerkwork.remote.errors import RemoteError
from clerkwork.remote.mcp.connection import HttpStatus, McpConnection
from clerkwork.remote.mcp.elicitation import Replies, request_of

# A server that sends back only its state is still working, and is asked again after this pause.
POLL_PAUSE = 0.1
# The SDK's words for a call that was taken and not answered. Their codes serve for refusals too.
_NO_ANSWER = (
    "SSE stream failed",
    "Unexpected content type",
    "server answered a request with 202",
    "Connection closed",
)


class SessionLost(RemoteError):
    """The server no longer knows the session, so it did not take the call."""


async def call_tool(
    tool: str,
    values: dict[str, Any],
    key: str,
    replies: Replies,
    connection: McpConnection,
    timeout: float,
) -> Any:
    send = partial(connection.session.call_tool, tool, values)
    try:
        if connection.session.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return _value(await connection.open_calls.call(key, tool, send, replies, timeout))
        async with asyncio.timeout(timeout):
            return _value(await _in_rounds(send, replies))
    except TimeoutError:
        raise OutcomeUnknown(f"The server did not answer in {timeout:g} seconds.") from None
    except ValidationError:
        raise OutcomeUnknown("The server's reply is not a valid tool result.") from None
    except SessionNotFoundError:
        connection.alive = False
        raise SessionLost("The server has ended the session.", retryable=True) from None
    except MCPError as error:
        raise _failure(error, resumed=replies.resumes) from None


async def _in_rounds(send: Any, replies: Replies) -> types.CallToolResult:
    """On revision 2026-07-28 the whole exchange is JSON, so it is journalled with the question."""
    exchange = replies.exchange or {"state": None, "requests": {}, "responses": {}}
    while True:
        responses = exchange["responses"]
        for name, request in exchange["requests"].items():
            if name not in responses:
                responses[name] = replies.response_to(request, exchange)
        result: types.CallToolResult | types.InputRequiredResult = await send(
            input_responses=responses or None,
            request_state=exchange["state"],
            allow_input_required=True,
        )
        if isinstance(result, types.CallToolResult):
            return result
        wanted = result.input_requests or {}
        if not all(isinstance(request, types.ElicitRequest) for request in wanted.values()):
            raise RemoteError("The server wants sampling or roots, which are not offered.")
        requests = {name: request_of(request.params) for name, request in wanted.items()}
        exchange = {"state": result.request_state, "requests": requests, "responses": {}}
        if not requests:
            await asyncio.sleep(POLL_PAUSE)


def _failure(error: MCPError, *, resumed: bool) -> ClerkworkError:
    cause = error.__cause__
    if isinstance(cause, HttpStatus) and cause.status not in (502, 504):
        return RemoteError(f"The server refused. {cause}", retryable=cause.status in (429, 503))
    # A stream that broke during the call and could not be resumed has the same cause.
    unsent = error.message.startswith("HTTP request failed")
    if unsent and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return RemoteError("The server cannot be reached.", retryable=True)
    if isinstance(error, ConnectionClosedError):
        return OutcomeUnknown("The connection to the server ended during the call.")
    if error.code in (types.PARSE_ERROR, types.REQUEST_TIMEOUT) or error.message.startswith(
        _NO_ANSWER
    ):
        return OutcomeUnknown(f"The server gave no answer that could be read: {error.message}")
    if resumed and error.code == types.INVALID_PARAMS:
        return OutcomeUnknown(f"The server would not go on from its question: {error.message}")
    return RemoteError(f"The server refused: {error.message} (code {error.code})")


def _value(result: types.CallToolResult) -> Any:
    """Structured content, else text, or `{"content": [...]}` when there is more than text."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise RemoteError("\n".join(texts) or "The tool failed and gave no reason.")
    if (result.meta or {}).get(UNFINISHED_META_KEY):
        raise OutcomeUnknown(" ".join(texts).partition("\n")[0])
    structured = result.structured_content
    if len(texts) == len(result.content):
        return "\n".join(texts) if structured is None else structured
    blocks = [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]
    value = {"content": blocks}
    return value if structured in (None, value) else value | {"structuredContent": structured}
