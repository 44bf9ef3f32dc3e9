"""One server with 1,000 open streams on loopback: its memory, and what it adds to a token's time.

Each stream is a customer of its own, in the middle of a reply from a scripted model. A token holds the
time at which it was due, so time that it spent waiting for the event loop counts. The clients share
the machine with the server, and the journal is SQLite at full durability.
"""

import asyncio
import gc
import importlib
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from measuring import row

STREAMS = int(os.environ.get("STREAMS", 1000))
SECONDS = 2
# The share of the streams that get tokens, and how many each gets in a second.
LOADS = [(0.1, 40), (1.0, 5), (1.0, 40)]
TOKEN = re.compile(rb"<(\d) (\d+\.\d+)>")
LAST_TOKEN = "<end>"


class Model:
    """Once every stream is open, it goes through the loads one after the other."""

    name = "scripted"

    def __init__(self):
        self.listeners = []
        self.all_open, self.finished = asyncio.Event(), asyncio.Event()

    async def reply(self, prompt, on_text=None):
        from clerkwork.agents.models.protocol import Reply

        said = []
        self.listeners.append(lambda text: (said.append(text), on_text(text)))
        if len(self.listeners) == STREAMS:
            self.all_open.set()
        await self.finished.wait()
        return Reply("".join(said))

    async def speak(self):
        await self.all_open.wait()
        costs = []
        for load, (share, rate) in enumerate(LOADS):
            await asyncio.sleep(0.5 if load else 1.5)
            writing = self.listeners[: int(STREAMS * share)]
            tokens = len(writing) * rate * SECONDS
            began, used = time.monotonic(), time.process_time()
            for number in range(tokens):
                due = began + SECONDS * number / tokens
                if (early := due - time.monotonic()) > 0:
                    await asyncio.sleep(early)
                writing[number % len(writing)](f"<{load} {due:.6f}>")
            await asyncio.sleep(0.2)
            costs.append((time.process_time() - used) / tokens)
        for write in self.listeners:
            write(LAST_TOKEN)
        self.finished.set()
        return costs


async def serve(journal):
    import clerkwork as cw
    from clerkwork.serve import create_app
    from clerkwork.serve.http import server

    # A real server has a provider's library in memory too.
    importlib.import_module("pydantic_ai.models.openai")
    model = Model()
    async with cw.Clerk(journal, [cw.Agent("desk", model=model)]) as clerk:
        app = create_app(clerk, authenticate=lambda r: cw.Principal(r.headers["x-user"]))
        gc.freeze()
        speaking = asyncio.create_task(model.speak())
        with server.listen("127.0.0.1", 0) as listener:
            port = listener.getsockname()[1]
            await server.serve(app, listener, on_start=lambda: print(port, flush=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps([peak, await speaking]))


def request(line, user, body=None):
    content = json.dumps(body).encode() if body else b""
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nX-User: {user}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content


def use_chat(id):
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
    return [request("POST /api/agents/desk/ai-sdk", id, {"id": id, "messages": [message]})]


def ag_ui(id):
    message = {"id": "1", "role": "user", "content": "Hello"}
    body = {"threadId": id, "runId": "1", "messages": [message]}
    return [request("POST /api/agents/desk/ag-ui", id, body)]


def conversation(id):
    send = request(f"POST /api/conversations/{id}/messages?wait=0", id, {"text": "Hello"})
    return [send, request(f"GET /api/conversations/{id}/events", id)]


# What opens each kind of stream, and what ends it.
FACES = {
    "A conversation's events": (conversation, b"event: completed"),
    "`useChat`": (use_chat, b"[DONE]"),
    "AG-UI": (ag_ui, b"RUN_FINISHED"),
}


class Reader(asyncio.Protocol):
    """A bare client, so that the server gets most of the machine."""

    def __init__(self, last, delays):
        self.last, self.delays, self.rest = last, delays, b""
        self.ended = asyncio.get_running_loop().create_future()

    def data_received(self, data):
        now = time.monotonic()
        whole, _, self.rest = (self.rest + data).rpartition(b"\n\n")
        if self.delays:
            # After the last token, the whole reply comes once more.
            tokens, is_over, _ = whole.partition(LAST_TOKEN.encode())
            for load, due in TOKEN.findall(tokens):
                self.delays[int(load)].append((now - float(due)) * 1000)
            self.delays = None if is_over else self.delays
        if self.last in whole:
            self.ended.set_result(None)


async def read_streams(port, opening, last):
    loop, delays, readers = asyncio.get_running_loop(), [[] for _ in LOADS], []
    for number in range(STREAMS):
        transport, reader = await loop.create_connection(
            lambda: Reader(last, delays), "127.0.0.1", port
        )
        transport.write(b"".join(opening(f"c-{number}")))
        readers.append((transport, reader))
    async with asyncio.timeout(120):
        await asyncio.gather(*(reader.ended for _, reader in readers))
    for transport, _ in readers:
        transport.close()
    return delays


def measure(name, opening, last):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "serve", f"{folder}/runs.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                delays = asyncio.run(read_streams(int(server.stdout.readline()), opening, last))
            finally:
                server.terminate()
            peak, costs = json.loads(server.stdout.readline())
    row(f"{name}: peak memory with {STREAMS:,} open", f"{peak / 1e6:.0f} MB", "under 300 MB")
    for (share, rate), times, cost in zip(LOADS, delays, costs, strict=True):
        writing = int(STREAMS * share)
        assert len(times) == writing * rate * SECONDS, "A token was lost, or sent twice."
        median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[-1]
        row(
            f"{name}: added to a token while {writing:,} of them get {rate} a second",
            f"median {median:.1f} ms, 99th percentile {p99:.1f} ms, {cost * 1e6:.0f} µs of processor",
            "under 20 ms",
        )


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * STREAMS), most_files))
    if sys.argv[1:2] == ["serve"]:
        asyncio.run(serve(sys.argv[2]))
    else:
        print("| Work | Measured | Target |\n|---|---|---|")
        for name, (opening, last) in FACES.items():
            measure(name, opening, last)
