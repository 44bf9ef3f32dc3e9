"""The real JavaScript clients of the AI SDK and of AG-UI, driven under node."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from support.npm import npm_packages

PACKAGES = ["ai6@npm:ai@6.0.357", "ai7@npm:ai@7.1.24", "@ag-ui/client@1.0.5", "zod@4.7.2"]


@contextmanager
def node():
    """One process can hold any number of clients, and takes one command at a time."""
    home = npm_packages("frontends-6.0.357-7.1.24-1.0.5", PACKAGES)
    command = ["node", Path(__file__).with_suffix(".mjs"), home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


class JsClient:
    """Its commands are in `frontends.mjs`. Each returns once the client is at rest."""

    def __init__(self, process):
        self._process = process
        self._number = None
        self.state = {}

    @classmethod
    async def open(cls, process, kind, **options):
        client = cls(process)
        client._number = await client._call(kind, options)
        return client

    def __getattr__(self, command):
        return partial(self._call, command)

    async def _call(self, command, *args):
        order = {"client": self._number, "command": command, "args": args}
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdin.flush()
        self.state = json.loads(await asyncio.to_thread(self._process.stdout.readline))
        assert "thrown" not in self.state, self.state["thrown"]
        assert not self.state["warnings"]
        return self.state.get("result")

    @property
    def parts(self):
        """Those of `useChat`'s last message."""
        return [p for p in self.state["messages"][-1]["parts"] if p["type"] != "step-start"]

    @property
    def texts(self):
        """Each text on the screen, with its role."""
        return [
            (message["role"], part["text"])
            for message in self.state["messages"]
            for part in message.get("parts", [{"type": "text", "text": message.get("content")}])
            if part["type"] == "text"
        ]


@asynccontextmanager
async def use_chat(url, headers=None, id="chat-1", sdk=6):
    """`url` is that of the route, which ends in `/ai-sdk`."""
    with node() as process:
        yield await JsClient.open(process, "useChat", url=url, headers=headers, id=id, sdk=sdk)
