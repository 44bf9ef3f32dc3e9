"""Run an ASGI app in the current event loop until a signal says to stop."""

import os
import socket
from collections.abc import Callable
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from clerkwork.errors import UsageError

# How long requests in flight get to finish, in seconds.
GRACE = 3


def listen(host: str, port: int) -> socket.socket:
    """Take the port first, so that a clash is told before anything starts. Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        plain = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "there is no such address"
        raise UsageError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --host or --port."
        ) from None
    # asyncio turns off Nagle's delay only on sockets that name their protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, plain.detach())


def url_of(listener: socket.socket, *, secure: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104
    host = f"[{host}]" if ":" in host else host
    return f"{'https' if secure else 'http'}://{host}:{port}"


class _Server(uvicorn.Server):
    on_start: Callable[[], None]
    on_stop: Callable[[], None]

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own raises the signal again on leaving, which would cut off calls in flight."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.on_stop()
        await super().shutdown(sockets)


async def serve(
    app: ASGIApp,
    listener: socket.socket,
    *,
    on_start: Callable[[], None] = lambda: None,
    on_stop: Callable[[], None] = lambda: None,
    certificate: Path | None = None,
    private_key: Path | None = None,
) -> None:
    """Returns after SIGTERM or Ctrl-C. `on_stop` should end the replies that never end."""
    config = uvicorn.Config(
        app,
        ws="none",
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
        log_config=None,
        # Sign-in and answer links carry their secret in the URL.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE,
        # Longer than clients keep an idle connection, so that they never write to a closed one.
        timeout_keep_alive=75,
    )
    try:
        if private_key and not certificate:
            raise OSError("there is a key, but no certificate")
        config.load()
    except OSError as error:
        raise UsageError(
            f"HTTPS cannot start: {error.strerror or error}. Give a certificate and its private "
            "key, both as PEM files."
        ) from None
    server = _Server(config)
    server.on_start, server.on_stop = on_start, on_stop
    await server.serve([listener])
