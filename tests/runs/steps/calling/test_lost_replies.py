"""Real clients against a server on loopback that misbehaves in one way at a time."""

import asyncio
import socket
import struct
import subprocess
import threading
import urllib.request
from contextlib import suppress

import httpx2
import pytest

import clerkwork as cw
from clerkwork.runs.steps.calling.lost_replies import may_have_happened

REPLIES = {
    "closes": b"",
    "breaks off": b"HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\nhalf",
    "504": b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n",
    "402": b"HTTP/1.1 402 Payment Required\r\nContent-Length: 0\r\n\r\n",
}


def with_urllib(url, timeout):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, None, timeout).read()


def with_httpx(url, timeout):
    httpx2.get(url, timeout=timeout, trust_env=False, verify=False).raise_for_status()


def with_async_httpx(url, timeout):
    async def get():
        async with httpx2.AsyncClient(timeout=timeout, trust_env=False, verify=False) as client:
            (await client.get(url)).raise_for_status()

    asyncio.run(get())


def with_requests(url, timeout):
    with pytest.importorskip("requests").Session() as session:
        session.trust_env = False
        session.get(url, timeout=timeout).raise_for_status()


def error_of(client, trouble):
    def serve():
        with server.accept()[0] as connection, suppress(OSError):
            connection.recv(9999)
            if trouble == "resets":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.sendall(REPLIES.get(trouble, b""))

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if trouble != "refuses":
            server.listen()
        if trouble not in ("refuses", "is silent"):
            threading.Thread(target=serve).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        with pytest.raises(Exception) as raised:
            client(url, 0.2 if trouble == "is silent" else 20)
    return raised.value


@pytest.mark.parametrize("client", [with_urllib, with_httpx, with_async_httpx, with_requests])
@pytest.mark.parametrize("trouble", ["is silent", "resets", "refuses", *REPLIES])
def test_only_a_request_that_may_have_arrived_is_in_doubt(client, trouble):
    assert may_have_happened(error_of(client, trouble)) is (trouble not in ("refuses", "402"))


def while_handling(first, second, *, wraps=False):
    second.__context__, second.__cause__ = first, first if wraps else None
    return second


@pytest.mark.parametrize(
    ("error", "doubt"),
    [
        (while_handling(TimeoutError(), ValueError("The bank is slow."), wraps=True), True),
        (while_handling(TimeoutError(), ConnectionRefusedError()), True),
        (while_handling(ConnectionRefusedError(), TimeoutError()), True),
        (while_handling(TimeoutError(), httpx2.ConnectTimeout(""), wraps=True), False),
        (while_handling(socket.gaierror(), ConnectionError(), wraps=True), False),
        (ExceptionGroup("", [ConnectionRefusedError(), BrokenPipeError()]), True),
        (ExceptionGroup("", [ConnectionRefusedError(), KeyError()]), False),
        (while_handling(cw.OutcomeUnknown(), RuntimeError(), wraps=True), True),
        (subprocess.TimeoutExpired("lp", 1), True),
        (socket.gaierror(), False),
        (ValueError("The timeout must be positive."), False),
    ],
)
def test_wrapped_and_earlier_errors_count(error, doubt):
    assert may_have_happened(error) is doubt


def test_a_database_that_goes_away_is_in_doubt_and_one_that_says_no_is_not(postgres_server):
    import psycopg

    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        with pytest.raises(psycopg.Error) as refusal:
            connection.execute("SELECT 1 / 0")
        with socket.socket(fileno=socket.dup(connection.fileno())) as wire:
            wire.shutdown(socket.SHUT_RD)
        with pytest.raises(psycopg.Error) as lost:
            connection.execute("SELECT pg_sleep(0.1)")
    assert (may_have_happened(refusal.value), may_have_happened(lost.value)) == (False, True)
