import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clerkwork.fleet.settings import MACHINE_VARIABLE, READER_VARIABLE, TOKEN_VARIABLE


@pytest.fixture(autouse=True)
def no_fleet_from_outside(monkeypatch):
    for name in (MACHINE_VARIABLE, READER_VARIABLE, TOKEN_VARIABLE):
        monkeypatch.delenv(name, raising=False)


class Wire(ThreadingHTTPServer):
    """Stands where a hub would, and keeps every request as it arrived."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Tap)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heads, self.bodies = [], []
        self.status, self.reply = 200, b"{}"
        self.answering = threading.Event()
        self.answering.set()


class Tap(BaseHTTPRequestHandler):
    def do_POST(self):
        wire = self.server
        wire.heads.append(f"{self.requestline}\n{self.headers}")
        wire.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        wire.answering.wait()
        self.send_response(wire.status)
        self.send_header("Location", f"{wire.url}/elsewhere")
        self.send_header("Content-Length", str(len(wire.reply)))
        self.end_headers()
        self.wfile.write(wire.reply)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def wire():
    with Wire() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()
