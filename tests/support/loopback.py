"""An ASGI app on a real loopback port, served by the test's own event loop."""

import asyncio
import socket
from contextlib import asynccontextmanager, contextmanager

import uvicorn


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield


@asynccontextmanager
async def on_loopback(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=0)
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield address
        finally:
            while not (server.started or serving.done()):
                await asyncio.sleep(0.01)
            server.should_exit = True
            await serving
