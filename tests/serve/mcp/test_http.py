"""Streamable HTTP, through the app that `clerkwork serve` mounts."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from support import bytes_under
from support.mcp_person import SHIPPING_FORMS, Person
from support.serving import Server, listening
from support.shipping import INPUT

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.remote import mcp_functions
from clerkwork.serve.app import create_app
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.http import open_mcp

VAULT = """
from pydantic import SecretStr
import clerkwork as cw

@cw.function
def unlock(password: SecretStr) -> int:
    return len(password.get_secret_value())

@cw.function(approval=True)
def empty() -> None: ...
"""


async def identify(request):
    return Caller(cw.Principal(request.headers["x-user"]))


@asynccontextmanager
async def client_at(url, headers, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def test_a_run_acts_for_its_caller(clerk, mode):
    person = Person({"weight": 10})
    async with (
        open_mcp(RunService(clerk), identify) as app,
        listening(app) as url,
        client_at(url, {"x-user": "ana"}, mode=mode, elicitation_callback=person) as client,
    ):
        result = await client.call_tool("quote_shipping", {"mode": "air"})
    assert result.structured_content["price"] == "42.00"
    (run,) = await clerk.runs(principal="ana")
    answers = [event.data for event in await run.events() if event.type == "question.answered"]
    assert [answer["by"] for answer in answers] == ["ana"]


async def test_the_apps_policy_holds_as_it_does_for_the_api(clerk, mode, paid):
    def allow(who, action):
        if action.name == "answer":
            return action.question.kind != "approve"
        return action.name != "inspect"

    app = create_app(clerk, authenticate=lambda _: cw.Principal("ana"), allow=allow)
    person = Person({"amount": 5}, {"approve": True})
    async with (
        listening(app) as url,
        client_at(f"{url}/mcp", {}, mode=mode, elicitation_callback=person) as client,
    ):
        assert "waits for the operator" in (await client.call_tool("pay")).content[0].text
        failed = await client.call_tool("explode")
    assert (person.fields, paid) == ([["amount"]], [])
    assert failed.is_error and "no more stock" not in failed.content[0].text


async def test_a_session_belongs_to_whoever_opened_it(clerk):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    accept = {"accept": "application/json, text/event-stream"}
    async with (
        open_mcp(RunService(clerk), identify) as app,
        listening(app) as url,
        httpx2.AsyncClient(headers=accept) as http,
    ):
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        opened = await http.post(url, json=message, headers={"x-user": "ana"})
        session = {"mcp-session-id": opened.headers["mcp-session-id"]}
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        for user, status in [("bo", 404), ("ana", 200)]:
            response = await http.post(url, json=ping, headers=session | {"x-user": user})
            assert response.status_code == status


async def test_another_clerk_does_not_take_a_waiting_call_for_a_result(clerk):
    async with (
        open_mcp(RunService(clerk), identify) as app,
        listening(app) as url,
        mcp_functions("desk", url=url, headers={"x-user": "ana"}) as functions,
    ):
        named = {function.name: function for function in functions}
        assert named.keys() == clerk.targets.keys()
        with pytest.raises(cw.OutcomeUnknown, match="is waiting"):
            await named["refund"](amount=5)


async def test_clerkwork_serve(desk):
    (desk / "functions" / "vault.py").write_text(VAULT)
    bearer = {"authorization": "Bearer sesame-sesame-sesame"}

    async def browser(context, params):
        async with httpx2.AsyncClient(timeout=60) as http:
            assert (await http.get(params.url)).status_code == 401
            http.headers.update(bearer)
            assert "password" in (await http.get(params.url)).text
            run = params.url.replace("/runs/", "/api/runs/")
            (question,) = (await http.get(run)).json()["questions"]
            await http.post(
                f"{run}/answers", json={"question": question["id"], "reply": "hunter22"}
            )
        return types.ElicitResult(action="accept")

    with Server(desk, {"CLERKWORK_TOKEN": "sesame-sesame-sesame"}) as server:
        url = f"{server.url}/mcp"
        for mode in ("auto", "legacy"):
            person = Person(*SHIPPING_FORMS)
            async with client_at(url, bearer, mode=mode, elicitation_callback=person) as client:
                result = await client.call_tool("quote_shipping", INPUT)
                assert result.structured_content["price"] == "37800.00"
            async with client_at(url, bearer, mode=mode, elicitation_callback=browser) as client:
                assert (await client.call_tool("unlock")).structured_content == {"result": 8}
        async with client_at(url, bearer) as client:
            # The token is the operator's, and the model that holds it still cannot approve.
            run = (await client.call_tool("empty")).structured_content["run"]
            call = {"run": run, "answers": {"approve": True}}
            assert (await client.call_tool("clerkwork_continue", call)).is_error
        async with client_at(url, bearer, mode="legacy") as client:
            await client.list_tools()
            server.process.terminate()
            assert await asyncio.to_thread(server.process.wait) == 0
        assert "Traceback" not in server.errors
    assert b"hunter22" not in bytes_under(desk)
