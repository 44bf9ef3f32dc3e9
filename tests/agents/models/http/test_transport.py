"""The HTTP transport, against sockets on loopback."""

import asyncio
import datetime
import gzip
import ssl
from contextlib import asynccontextmanager

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.providers import ANTHROPIC, Turn, anthropic_messages, server_sent

from clerkwork.agents.models.http.transport import StreamingTransport
from clerkwork.agents.models.resolving import resolve_model
from clerkwork.agents.prompt.pieces import Piece, Prompt

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n"


@asynccontextmanager
async def answering(response, *, closes=False, tls=None):
    """Gives its port, and the heads of the requests on each connection."""
    connections = []

    async def serve(reader, writer):
        connections.append(heads := [])
        try:
            while not (heads and closes):
                heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
                writer.write(response)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], connections


@pytest.fixture
def client():
    return httpx2.AsyncClient(transport=StreamingTransport())


@pytest.mark.parametrize(
    ("response", "closes", "connections"),
    [
        (CHUNKED + b"0\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Hints\r\nA: b\r\n\r\n" + OK + b"Content-Length: 5\r\n\r\nhello", False, 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", False, 2),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", True, 2),
    ],
)
async def test_each_framing_of_a_body(client, response, closes, connections):
    async with answering(response, closes=closes) as (port, made):
        for _ in range(2):
            assert (await client.post(f"http://127.0.0.1:{port}", content="x")).text == "hello"
    assert len(made) == connections


@pytest.mark.parametrize(
    "response", [CHUNKED, OK + b"Content-Length: 9\r\n\r\nhello", OK, b"", b"No."]
)
async def test_a_response_that_is_not_whole_is_an_error(client, response):
    async with answering(response, closes=True) as (port, _):
        with pytest.raises(httpx2.TransportError):
            await client.post(f"http://127.0.0.1:{port}", content="x")


async def test_a_connection_that_was_left_part_way_is_not_used_again(client):
    async with answering(CHUNKED) as (port, made):
        for _ in range(2):
            async with client.stream("POST", f"http://127.0.0.1:{port}", content="x") as response:
                assert await anext(response.aiter_bytes()) == b"hello"
    assert len(made) == 2


async def test_a_header_cannot_hold_a_line_break(client):
    async with answering(OK) as (port, made):
        with pytest.raises(httpx2.LocalProtocolError):
            await client.post(f"http://127.0.0.1:{port}", headers={"A": "b\r\nC: d"})
    assert made == []


async def test_a_proxy_in_the_environment_is_used(client, monkeypatch):
    whole = CHUNKED + b"0\r\n\r\n"
    async with answering(whole) as (proxy, through), answering(whole) as (port, direct):
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy}")
        monkeypatch.setenv("no_proxy", "")
        assert (await client.post(f"http://127.0.0.1:{port}/a", content="x")).text == "hello"
    assert (through[0][0].split()[1], direct) == (b"http://127.0.0.1:%d/a" % port, [])


async def test_a_certificate_must_be_trusted_and_name_the_host(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (file := tmp_path / "own.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)

    async def post(host):
        client = httpx2.AsyncClient(transport=StreamingTransport())
        return (await client.post(f"https://{host}:{port}", content="x")).text

    async with answering(CHUNKED + b"0\r\n\r\n", tls=tls) as (port, _):
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await post("localhost")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert await post("localhost") == "hello"
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await post("127.0.0.1")


async def test_a_compressed_stream_is_joined_like_any_other(monkeypatch):
    turn = Turn("One two three.", [("f", '{"a": 1}')], "Hmm, so.", by_word=True)
    body = gzip.compress("".join(server_sent(*e) for e in anthropic_messages(turn, "m")).encode())
    head = (
        b"Content-Type: text/event-stream\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n"
    )
    async with answering(OK + head % len(body) + body) as (port, _):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
        prompt, heard = Prompt([Piece("message", "message", "Hi")]), []
        reply = await resolve_model(ANTHROPIC).reply(prompt, heard.append)
    assert (heard, reply.text) == (["One ", "two ", "three."], turn.text)
    assert (reply.calls[0].arguments, reply.state["parts"][0][1]) == ({"a": 1}, "Hmm, so.")


async def test_a_kept_connection_that_the_server_has_closed_is_replaced(client):
    async with answering(CHUNKED + b"0\r\n\r\n", closes=True) as (port, made):
        for _ in range(20):
            assert (await client.post(f"http://127.0.0.1:{port}", content="x")).text == "hello"
    assert len(made) == 20
