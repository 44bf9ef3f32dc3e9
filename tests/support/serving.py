"""`clerkwork serve` in a process of its own, on a folder with the code of `counter.py`."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import httpx2
import uvicorn

from clerkwork.serve.http.server import listen, url_of
from support import command_line


class Server:
    def __init__(self, folder, env=None):
        self.folder = Path(folder)
        self.port = 0
        self._env = {**os.environ, **(env or {})}
        shutil.copy(Path(__file__).with_name("counter.py"), self.folder / "functions")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        with self.process:
            self.process.kill()

    def start(self):
        """Returns once it listens. A restart takes the same port."""
        with (self.folder / "stderr.txt").open("a") as errors:
            self.process = subprocess.Popen(
                command_line("serve", "--port", self.port),
                cwd=self.folder,
                env=self._env,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.greeting = self.process.stdout.readline()
        found = re.search(r"(http://127\.0\.0\.1:(\d+))\S*", self.greeting)
        assert found, self.errors
        self.link, self.url, self.port = found[0], found[1], int(found[2])
        return self

    def stop(self):
        self.process.terminate()
        self.process.communicate()
        return self.process.returncode

    @property
    def errors(self):
        return (self.folder / "stderr.txt").read_text()


@asynccontextmanager
async def listening(app, port=0):
    """Serve an ASGI app from this event loop, and give its URL."""
    with listen("127.0.0.1", port) as listener:
        config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=0.1)
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext
        url, task = url_of(listener), asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            await until(lambda: server.started or task.done())
            server.should_exit = True
            await task


def client_of(app, **headers):
    """A client that calls the app directly, and reads each reply to its end."""
    transport = httpx2.ASGITransport(app)
    return httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=headers)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def events_of(response):
    """Server-sent events as dicts of `id`, `event` and `data`."""
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        if line and not line.startswith(":"):
            fields[name] = json.loads(value) if name == "data" else value
        elif fields:
            yield fields
            fields = {}
