"""Talk to a hub. Its replies are not trusted, so errors are worded here, by status."""

from collections.abc import Mapping
from typing import Any

import httpx2

from clerkwork.fleet.errors import HubError
from clerkwork.fleet.settings import MACHINE_VARIABLE, READER_VARIABLE, TOKEN_VARIABLE
from clerkwork.fleet.snapshot import Snapshot

TIMEOUT = 10.0
MAX_VIEW_BYTES = 64 * 2**20

_OTHER_NAME = "Or else the hub needs --allow-host for the name in this address."
_PUBLISHING = {
    400: "It does not accept this snapshot. Check that it runs this version of Clerkwork.",
    401: f"It does not know the token, or has revoked it. Check {TOKEN_VARIABLE}.",
    403: f"The token is not this machine's. Set {MACHINE_VARIABLE} to the name that the token was "
    f"made for. {_OTHER_NAME}",
    409: "It holds a newer snapshot of this machine. Check the clock, and that no other machine "
    "has this name.",
}
_READING = {
    401: f"It does not know the token, or has revoked it. Check {READER_VARIABLE}.",
    403: f"Only a reader's token can see the fleet. Check {READER_VARIABLE}. {_OTHER_NAME}",
}


def send(hub: str, token: str, snapshot: Snapshot) -> None:
    _request(hub, token, "POST", "/api/snapshots", _PUBLISHING, content=snapshot.encode())


def fetch(hub: str, token: str, query: Mapping[str, str | int]) -> bytes:
    return _request(hub, token, "GET", "/api/fleet", _READING, params=query)


def _request(
    hub: str, token: str, method: str, path: str, refusals: Mapping[int, str], **request: Any
) -> bytes:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    # Plain HTTP is for loopback, and a proxy from the environment would carry it further.
    secure = hub.startswith("https:")
    try:
        with (
            httpx2.Client(timeout=TIMEOUT, trust_env=secure, follow_redirects=False) as client,
            client.stream(method, hub + path, headers=headers, **request) as reply,
        ):
            if (status := reply.status_code) != 200:
                advice = refusals.get(status, "Check that this is the address of `clerkwork hub`.")
                raise HubError(f"The hub {hub} answered {status}. {advice}", status)
            return _body(reply) if method == "GET" else b""
    # The last three come from certificates and proxies that the environment names.
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
        cause = str(error) or type(error).__name__
        raise HubError(
            f"The hub {hub} cannot be reached: {cause}. Check that `clerkwork hub` runs there."
        ) from None


def _body(reply: httpx2.Response) -> bytes:
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        if len(body) > MAX_VIEW_BYTES:
            raise HubError(f"The hub sent over {MAX_VIEW_BYTES >> 20} MiB. Lower --limit.")
    return bytes(body)
