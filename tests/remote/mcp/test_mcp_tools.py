import asyncio
import logging
import os
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from support import bytes_under
from support.serving import listening
from support.warehouse import NAMES, PIXEL, Warehouse, over_stdio

import clerkwork as cw
from clerkwork.remote import RemoteError, RemoteSetupError, mcp_functions
from clerkwork.remote.mcp import open_calls

both_revisions = pytest.mark.parametrize("handshake", [False, True], ids=["2026", "2025"])


@asynccontextmanager
async def served(warehouse, port=0, **options):
    async with warehouse.app(**options) as app, listening(app, port) as url:
        yield url


@asynccontextmanager
async def clerk_with(tmp_path, **settings):
    async with (
        mcp_functions("warehouse", **settings) as functions,
        cw.Clerk(tmp_path / "runs.db", functions) as clerk,
    ):
        yield clerk


async def finish(clerk, name, arguments=None):
    return await (await clerk.start(name, arguments)).wait()


@both_revisions
async def test_tools_and_their_results(tmp_path, handshake):
    warehouse = Warehouse()
    async with (
        served(warehouse, handshake=handshake) as url,
        clerk_with(tmp_path, url=url) as clerk,
    ):
        assert list(clerk.targets) == [name.replace(".", "_") for name in NAMES]
        idempotent = {name for name, function in clerk.targets.items() if function.idempotent}
        assert idempotent == {"count", "label", "broken", "look_up"}
        assert {function.policy.ask for function in clerk.targets.values()} == {"model"}

        assert (await finish(clerk, "count", {"item": "a"})).result == {"item": "a", "count": 7}
        assert (await finish(clerk, "stock_level")).result == "stock.level"
        assert (await finish(clerk, "photo")).result == {
            "content": [
                {"type": "text", "text": "Shelf 4"},
                {"type": "image", "data": PIXEL, "mimeType": "image/png"},
            ]
        }
        assert (await finish(clerk, "count")).questions[0].path == ("item",)

        state = await finish(clerk, "broken")
        assert (state.status, state.error) == ("failed", "The shelf is locked.")
        assert warehouse.effects.count("broken") == 1
        assert "The forklift is out." in (await finish(clerk, "refuse")).error


@both_revisions
async def test_a_timeout_leaves_the_call_in_doubt(tmp_path, handshake):
    warehouse = Warehouse()
    async with (
        served(warehouse, handshake=handshake) as url,
        clerk_with(tmp_path, url=url, timeout=0.3) as clerk,
    ):
        (question,) = (await finish(clerk, "slow")).questions
        assert question.kind == "in-doubt"
        assert "0.3 seconds" in question.text


@both_revisions
async def test_each_run_gets_its_own_elicitation(tmp_path, handshake):
    async with (
        served(Warehouse(), handshake=handshake) as url,
        clerk_with(tmp_path, url=url) as clerk,
    ):
        items = ["bolts", "nuts", "rope", "tape"]
        runs = await asyncio.gather(*(clerk.start("scrap", {"item": item}) for item in items))
        for item, run in reversed(list(zip(items, runs, strict=True))):
            (question,) = (await run.wait()).questions
            assert f"Why is {item} wanted?" in question.text
            if item == "rope":
                await run.decline(question)
                assert await run.result() == "rope: decline None"
            else:
                await run.answer(question, f"old {item}")
                assert await run.result() == f"{item}: accept {{'reason': 'old {item}'}}"


@both_revisions
@pytest.mark.parametrize(("reply", "outcome"), [("yes", "accept {}"), ("no", "decline None")])
async def test_an_empty_form_is_never_accepted_unasked(tmp_path, handshake, reply, outcome):
    async with (
        served(Warehouse(), handshake=handshake) as url,
        clerk_with(tmp_path, url=url) as clerk,
    ):
        run = await clerk.start("confirm", {"item": "rope"})
        await run.answer((await run.wait()).questions[0], reply)
        assert await run.result() == f"rope: {outcome}"


@pytest.mark.parametrize(
    ("handshake", "tool", "in_doubt"),
    [(False, "scrap", False), (True, "scrap", True), (True, "look_up", False)],
)
async def test_a_restart_during_an_elicitation(tmp_path, handshake, tool, in_doubt):
    warehouse = Warehouse()
    async with served(warehouse, handshake=handshake) as url:
        async with clerk_with(tmp_path, url=url) as clerk:
            (question,) = (await (await clerk.start(tool, {"item": "a"}, id="r")).wait()).questions
        async with clerk_with(tmp_path, url=url) as clerk:
            run = await clerk.get("r")
            await run.answer(question, "rust")
            if in_doubt:
                (doubt,) = (await run.wait()).questions
                assert doubt.kind == "in-doubt"
                await run.answer(doubt, "retry")
            assert (await run.wait()).result == "a: accept {'reason': 'rust'}"
    assert sum("accept" in effect for effect in warehouse.effects) == 1


@both_revisions
async def test_calls_run_side_by_side(tmp_path, handshake):
    async with (
        served(Warehouse(), handshake=handshake) as url,
        clerk_with(tmp_path, url=url) as clerk,
    ):
        await finish(clerk, "meet")
        states = await asyncio.gather(*(finish(clerk, "meet", {"wait": True}) for _ in range(3)))
        assert [state.result for state in states] == ["meet"] * 3


@both_revisions
async def test_an_http_server_that_goes_and_comes_back(tmp_path, handshake):
    async with served(Warehouse(), handshake=handshake) as url:
        functions = await (opened := mcp_functions("w", url=url, only=["ship"])).__aenter__()
    try:
        with pytest.raises(RemoteError, match="cannot be reached"):
            await functions[0](boxes=1)
        async with served(warehouse := Warehouse(), int(url.split(":")[2]), handshake=handshake):
            assert await functions[0](boxes=2) == "Shipped 2."
        assert warehouse.effects == ["ship"]
    finally:
        await opened.__aexit__(None, None, None)


def answering_calls_with(reply, called):
    """A bare server of an older revision, with one tool."""
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    results = {
        "initialize": hello | {"serverInfo": {"name": "bank", "version": "1"}},
        "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
    }

    async def app(scope, receive, send):
        message = await Request(scope, receive).json() if scope["method"] == "POST" else {}
        response = Response(status_code=400 if "id" in message else 202)
        if result := results.get(message.get("method")):
            response = JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})
        elif message.get("method") == "tools/call":
            response = reply(message["id"])
            called.set()
        await response(scope, receive, send)

    return app


def error(code, message):
    body = {"jsonrpc": "2.0", "error": {"code": code, "message": message}}
    return lambda id: JSONResponse(body | {"id": id})


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: Response("id: 1\nretry: 300\ndata:\n\n", media_type="text/event-stream"),
        lambda _: Response("Done", media_type="text/html"),
        lambda _: Response(status_code=202),
        error(-32000, "Connection closed"),
        error(-32001, "Request timed out"),
    ],
    ids=["resumable stream", "page", "accepted", "shutting down", "proxy timeout"],
)
async def test_a_call_that_was_taken_and_not_answered_is_in_doubt(reply):
    async with AsyncExitStack() as server:
        app = answering_calls_with(reply, called := asyncio.Event())
        url = await server.enter_async_context(listening(app))
        async with mcp_functions("bank", url=url) as (pay,):
            paying = asyncio.create_task(pay())
            await called.wait()
            await server.aclose()
            with pytest.raises(cw.OutcomeUnknown):
                await paying


async def test_the_libraries_log_no_credential_and_no_traceback(caplog):
    for logger in ("httpx2", "mcp.client"):
        caplog.set_level(logging.DEBUG, logger)
    async with served(Warehouse()) as url, mcp_functions("w", url=f"{url}/?key=open-sesame"):
        assert "key=********" in caplog.text
    script = Path(__file__).with_name("strict_server.py")
    args = ["-c", 'echo Starting; exec "$0" "$1"', sys.executable, str(script)]
    async with mcp_functions("w", command="sh", args=args) as (hello,):
        assert await hello() == "hello"
    assert "open-sesame" not in caplog.text and "Traceback" not in caplog.text


async def test_a_question_that_could_be_anyones_reaches_no_wrong_run(tmp_path, monkeypatch):
    monkeypatch.setattr(open_calls, "FIRST_TURN", 0)
    async with served(Warehouse(), handshake=True) as url, clerk_with(tmp_path, url=url) as clerk:
        items = ["bolts", "nuts", "rope"]
        calls = (finish(clerk, "scrap", {"item": item, "wait": True}) for item in items)
        states = await asyncio.gather(*calls)
    for item, state in zip(items, states, strict=True):
        assert (
            (item in state.questions[0].text) if state.questions else "cannot tell" in state.error
        )


async def test_a_server_that_quits_unless_it_is_greeted_first():
    script = Path(__file__).with_name("strict_server.py")
    async with mcp_functions("w", command=sys.executable, args=[str(script)]) as (hello,):
        assert await hello() == "hello"


async def test_the_older_sse_transport():
    async with (
        listening(Warehouse().sse_app()) as url,
        mcp_functions("w", url=url, transport="sse", only=["ship"]) as (ship,),
    ):
        assert await ship(boxes=4) == "Shipped 4."


async def test_a_token_from_the_environment(tmp_path, monkeypatch):
    headers = {"Authorization": "Bearer ${WAREHOUSE}"}
    async with served(Warehouse(), token="open-sesame") as url:
        monkeypatch.setenv("WAREHOUSE", "open-sesame")
        async with clerk_with(tmp_path, url=url, headers=headers) as clerk:
            assert (await finish(clerk, "label")).result == "label"
        monkeypatch.setenv("WAREHOUSE", "wrong")
        with pytest.raises(RemoteSetupError, match=r"`mcp\.warehouse`.*HTTP 401.*`headers`"):
            await clerk_with(tmp_path, url=url, headers=headers).__aenter__()


async def test_a_child_process(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-children")
    monkeypatch.setenv("SHELF_TOKEN", "shelf-secret-9")
    monkeypatch.setenv("LEVEL", "debug")
    log = tmp_path / "effects"
    env = {"GIVEN": "${SHELF_TOKEN}", "LEVEL": "${LEVEL}", "WAREHOUSE_LOG": str(log), "N": 3}
    async with clerk_with(tmp_path, **over_stdio(env=env)) as clerk:
        seen = (await finish(clerk, "environment")).result
        basics = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
        assert seen.keys() - basics == env.keys()
        assert (seen["GIVEN"], seen["LEVEL"], seen["N"]) == ("********", "debug", "3")

        assert (await finish(clerk, "die")).questions[0].kind == "in-doubt"
        assert log.read_text().split().count("die") == 1

        # One that ended between calls leaves nothing in doubt.
        first = int((await finish(clerk, "pid")).result)
        os.kill(first, signal.SIGKILL)
        while is_running(first):
            await asyncio.sleep(0.01)
        await finish(clerk, "ship")
        last = int((await finish(clerk, "pid")).result)
        assert last != first
    assert not is_running(last)
    assert b"shelf-secret-9" not in bytes_under(tmp_path)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "no-such-program"}, "`no-such-program` cannot be started: No such file"),
        ({"command": "false"}, "`false` ended before it answered"),
        ({"command": "sh", "args": ["-c", "cat >&2"], "start_timeout": 0.2}, "in 0.2 seconds"),
    ],
)
async def test_a_server_that_does_not_start(settings, message):
    with pytest.raises(RemoteSetupError, match=message):
        await mcp_functions("w", **settings).__aenter__()
