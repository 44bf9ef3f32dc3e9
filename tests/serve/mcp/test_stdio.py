"""`clerkwork mcp` as a real process, with the official client."""

import json
import os
import signal
import subprocess

import tomli_w
from mcp import Client, StdioServerParameters, types
from support import bytes_under, clerkwork_json, command_line
from support.mcp_person import SHIPPING_FORMS, Person
from support.serving import listening
from support.shipping import INPUT
from support.warehouse import PIXEL, Warehouse, over_stdio

from clerkwork.clerk.service import RunService
from clerkwork.remote import mcp_functions
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.server import mcp_server

NOISY = """
import os, subprocess, sys
import clerkwork as cw

print("importing")
os.write(1, b"importing, raw\\n")

@cw.function
def noisy() -> int:
    print("calling", end="")
    sys.__stdout__.write("unflushed")
    subprocess.run(["sh", "-c", "echo child; cat"])
    return os.getpid()
"""


def client_of(folder, person=None, mode="auto"):
    program, *words = command_line("mcp", "--dir", folder)
    server = StdioServerParameters(command=program, args=words)
    return Client(server, mode=mode, elicitation_callback=person)


async def test_six_questions_in_three_forms(desk, mode):
    person = Person(*SHIPPING_FORMS)
    async with client_of(desk, person, mode) as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        result = await client.call_tool("quote_shipping", INPUT)
    assert result.structured_content == {"price": "37800.00", "currency": "EUR"}
    assert person.fields == [list(form) for form in SHIPPING_FORMS]
    assert "k-123" not in repr(person.shown) and b"k-123" not in bytes_under(desk)


async def test_a_kill_between_two_replies(desk):
    (desk / "functions" / "noisy.py").write_text(NOISY)

    async def reply(client, asked, content):
        accepted = types.ElicitResult(action="accept", content=content)
        return await client.session.call_tool(
            "quote_shipping",
            INPUT,
            request_state=asked and asked.request_state,
            input_responses=asked and dict.fromkeys(asked.input_requests, accepted),
            allow_input_required=True,
        )

    first, *rest = SHIPPING_FORMS
    async with client_of(desk, Person()) as client:
        pid = (await client.call_tool("noisy")).structured_content["result"]
        asked = await reply(client, await reply(client, None, None), first)
        os.kill(pid, signal.SIGKILL)
    async with client_of(desk, Person()) as client:
        for content in rest:
            asked = await reply(client, asked, content)
    assert asked.structured_content["price"] == "37800.00"
    runs = [(run["name"], run["status"]) for run in clerkwork_json("runs", cwd=desk)["runs"]]
    assert runs == [("quote_shipping", "completed"), ("noisy", "completed")]


def test_stdout_holds_nothing_but_the_protocol(desk):
    (desk / "functions" / "noisy.py").write_text(NOISY)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command_line("mcp"), cwd=desk, text=True, **pipes) as server:

        def ask(id, method, params):
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            print("not json", json.dumps(message), sep="\r\n", file=server.stdin, flush=True)
            while (reply := json.loads(server.stdout.readline()))["id"] != id:
                assert "error" in reply
            return reply["result"]

        ask(1, "initialize", hello)
        assert ask(2, "tools/call", {"name": "noisy"})["structuredContent"]["result"] == server.pid
        server.terminate()
        assert server.wait() == 0
        assert server.stdout.read() == ""
        printed = server.stderr.read()
    assert all(word in printed for word in ("importing, raw", "calling", "child", "unflushed"))
    assert "Traceback" not in printed


async def test_a_model_cannot_give_a_server_the_consent_that_it_wants(clerk):
    warehouse = Warehouse()
    async with (
        warehouse.app() as app,
        listening(app) as url,
        mcp_functions("w", url=url, only=["confirm"]) as (confirm,),
    ):
        clerk.targets["confirm"] = confirm
        async with Client(mcp_server(RunService(clerk), lambda _: Caller())) as client:
            run = (await client.call_tool("confirm")).structured_content["run"]
            call = {"run": run, "answers": {"go_ahead": True}}
            refused = await client.call_tool("clerkwork_continue", call)
    assert "Only the user can answer" in refused.content[0].text and warehouse.effects == []


async def test_a_gateway_adds_questions_approvals_and_a_journal(tmp_path):
    ship = {"approval": True, "rules": [{"requires": ["express", "code"]}]}
    log = tmp_path / "effects"
    server = over_stdio(env={"WAREHOUSE_LOG": str(log)}, functions={"ship": ship})
    (tmp_path / "agent.toml").write_text(tomli_w.dumps({"mcp": {"warehouse": server}}))
    person = Person({"boxes": 3}, {"code": "X1"}, {"approve": True}, {"reason": "rust"})
    async with client_of(tmp_path, person) as client:
        shipped = await client.call_tool("ship", {"express": True})
        assert shipped.content[0].text == "Shipped 3."
        scrapped = await client.call_tool("scrap", {"item": "rope"})
        assert scrapped.content[0].text == "rope: accept {'reason': 'rust'}"
        assert "Why is rope wanted?" in person.shown[-1].message
        assert (await client.call_tool("photo")).content[1].data == PIXEL
        assert (await client.call_tool("broken")).is_error
    assert log.read_text().splitlines().count("ship") == 1
    names = [run["name"] for run in clerkwork_json("runs", cwd=tmp_path)["runs"]]
    assert names == ["broken", "photo", "scrap", "ship"]
