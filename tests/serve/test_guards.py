import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.serving import client_of, listening

import clerkwork as cw
from clerkwork.clerk.signing import sign, verified
from clerkwork.serve.app import GeneratedToken, create_app
from clerkwork.serve.http.signin import local_path

START = {"target": "refund"}


async def test_every_route_needs_the_token(app):
    from clerkwork.serve.console.site import routers

    paths = {(m.upper(), path) for path, item in app.openapi()["paths"].items() for m in item}
    paths |= {(m, r.path) for router in routers() for r in router.routes for m in r.methods}
    paths |= {("GET", "/openapi.json"), ("POST", "/mcp"), ("GET", "/nowhere")}
    for header in ["", "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"]:
        async with client_of(app, authorization=header) as client:
            for method, path in paths:
                response = await client.request(method, re.sub(r"\{.*?\}", "x", path))
                assert response.status_code == 401, (header, method, path)


async def test_an_app_without_a_token_is_refused(clerk, monkeypatch):
    monkeypatch.setenv("CLERKWORK_TOKEN", " ")
    with pytest.raises(cw.ClerkworkError, match="CLERKWORK_TOKEN"):
        create_app(clerk)


async def test_signing_in_names_the_operator_and_leads_back(app, start, clerk):
    state = await start("refund", {"order": "A-17", "amount": "80"}, id="r")
    async with client_of(app, accept="text/html", origin="http://localhost") as browser:
        page = await browser.get("/runs?status=waiting")
        assert page.status_code == 401 and 'value="/runs?status=waiting"' in page.text
        assert (await browser.post("/sign-in", data={"token": "wrong"})).status_code == 401
        entered = await browser.post(
            "/sign-in", data={"token": " sesame\n", "name": "Ana", "after": "/runs"}
        )
        assert entered.headers["location"] == "/runs"
        assert (
            "HttpOnly" in entered.headers["set-cookie"]
            and "sesame" not in entered.headers["set-cookie"]
        )
        await browser.post(
            "/runs/r/answers", data={"question": state["questions"][0]["id"], "verdict": "yes"}
        )
        await browser.post("/sign-out")
        assert (await browser.get("/runs")).status_code == 401
    events = await (await clerk.get("r")).events()
    assert [e.data["by"] for e in events if e.type == "question.answered"] == ["operator:Ana"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("a", "a", 200),
        ("a", "b", 401),
        (GeneratedToken("a"), GeneratedToken("b"), 200),
        (GeneratedToken("a"), "b", 401),
    ],
)
async def test_a_session_outlives_a_restart_but_not_a_new_token(clerk, first, second, status):
    async with client_of(create_app(clerk, token=first)) as before:
        await before.get("/sign-in?token=a")
    async with client_of(create_app(clerk, token=second)) as after:
        after.cookies = before.cookies
        assert (await after.get("/runs")).status_code == status


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("LOCALHOST:8000", 200),
        ("127.0.0.1:1", 200),
        ("[::1]:8000", 200),
        ("desk.example", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("", 403),
    ],
)
async def test_host(clerk, host, status):
    app = create_app(clerk, token="t", hosts=["Desk.example"])
    async with client_of(app, authorization="Bearer t", host=host) as client:
        assert (await client.get("/api/health")).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://localhost"}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://localhost:3000", "sec-fetch-site": "same-site"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({}, 403),
    ],
)
async def test_a_session_posts_only_from_our_own_pages(app, clerk, headers, status):
    async with client_of(app) as browser:
        await browser.get("/sign-in?token=sesame")
        assert (await browser.post("/api/runs", json=START, headers=headers)).status_code == status
    assert len(await clerk.runs()) == (status == 200)


async def test_every_reply_carries_the_policy(api):
    for path in ["/", "/api/health", "/nowhere", "/static/base.css", "/answer/x"]:
        headers = (await api.get(path)).headers
        assert headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["content-security-policy"]
        assert (headers["cache-control"] == "no-store") != path.startswith("/static")


@pytest.mark.parametrize("zeros", [0, 20])
async def test_a_large_body_is_refused_before_it_is_sent(app, zeros):
    async with listening(app) as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
        writer.write(
            b"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer sesame\r\n"
            b"Content-Length: %s5000000\r\n\r\n" % (b"0" * zeros)
        )
        assert b" 413 " in await reader.readline()
        writer.close()


async def test_a_body_of_unstated_length_is_read_only_up_to_the_limit(api):
    given = 0

    async def endless():
        nonlocal given
        while True:
            given += 1
            yield b" " * 2**20

    async def in_two():
        yield b'{"target": '
        yield b'"refund"}'

    assert ((await api.post("/api/runs", content=endless())).status_code, given) == (413, 5)
    small = await api.post(
        "/api/runs", content=in_two(), headers={"content-type": "application/json"}
    )
    assert small.json()["name"] == "refund"


@given(st.text(), st.integers(0, 200), st.characters())
def test_a_note_verifies_only_unchanged_and_in_time(value, place, character):
    note = sign(b"key", [value], 100)
    assert verified(b"key", note, 99) == [value]
    assert verified(b"key", note, 100) is verified(b"other", note, 99) is None
    changed = note[:place] + character + note[place + 1 :]
    assert changed == note or verified(b"key", changed, 99) is None


@given(st.text("/\\\t\n\r a.:@é"))
def test_a_form_leads_only_to_this_server(path):
    assert re.fullmatch(r"/([\w.:%][\w/.:%]*)?", local_path(path), re.ASCII)
