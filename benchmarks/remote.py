"""A journalled tool call against the MCP SDK's own server, and the import of a large spec.

Both servers offer the same functions to the official client over stdio, in alternating blocks.
The journal is in the system's temporary folder, or in the folder given as the first argument.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from mcp import Client, StdioServerParameters

import clerkwork as cw
from clerkwork.folder.layout import create_folder

BLOCKS, CALLS = 10, 60
ADDING = """
import clerkwork as cw

@cw.function
async def add(a: int, b: int) -> int:
    return a + b
"""
PLAIN_SERVER = """
from mcp.server.mcpserver import MCPServer
from functions.adding import add
from functions.shipping import quote_shipping

server = MCPServer("plain", log_level="ERROR")
server.add_tool(add.__wrapped__)
server.add_tool(quote_shipping.__wrapped__)
server.run()
"""
# A typical function, and the worst case: one that leaves the SDK's server nothing to do.
TOOLS = {
    "quote_shipping": ({"mode": "air", "weight": 10}, {"price": "42.00", "currency": "EUR"}),
    "add": ({"a": 2, "b": 3}, {"result": 5}),
}
# In a new process, so that the time includes importing what it takes.
IMPORT_SPEC = """
import asyncio, sys, time
began = time.perf_counter()
from clerkwork.remote import openapi_functions

async def main():
    async with openapi_functions("api", spec=sys.argv[1]) as functions:
        assert len(functions) == int(sys.argv[2])
        assert all(f.contract.model_schema and not f.contract.is_valid({}) for f in functions)
        print(time.perf_counter() - began)

asyncio.run(main())
"""


def client(mode, *arguments):
    # The client would check only the SDK's results, since only that server declares a schema.
    server = StdioServerParameters(command=sys.executable, args=list(map(str, arguments)))
    return Client(server, mode=mode, validate_tool_results=False)


async def block(client, tool):
    (arguments, expected), times = TOOLS[tool], []
    for _ in range(CALLS):
        began = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        times.append(time.perf_counter() - began)
        assert result.structured_content == expected
    return times


async def tool_call(folder, mode):
    create_folder(folder)
    (folder / "functions" / "adding.py").write_text(ADDING)
    (folder / "plain.py").write_text(PLAIN_SERVER)
    async with (
        client(mode, "-m", "clerkwork", "mcp", "--dir", folder) as journalled,
        client(mode, folder / "plain.py") as plain,
    ):
        assert journalled.protocol_version == plain.protocol_version
        for tool in TOOLS:
            ours, theirs = [], []
            for _ in range(BLOCKS):
                ours += await block(journalled, tool)
                theirs += await block(plain, tool)
            ours, theirs = (statistics.median(times[CALLS:]) * 1000 for times in (ours, theirs))
            work = f"`{tool}` over MCP stdio, journalled, on {plain.protocol_version}"
            measured = f"{ours / theirs:.2f}× ({ours:.2f} ms against {theirs:.2f} ms)"
            print(f"| {work} | {measured} | at most 1.5× the SDK's server |")
    await check_journal(folder)


async def check_journal(folder):
    async with cw.Clerk(folder / ".clerkwork" / "journal.db", worker=False) as clerk:
        assert len(await clerk.runs(status="completed")) == len(TOOLS) * BLOCKS * CALLS


def spec(operations):
    """Five operations for each resource, with twelve fields each and schemas that they share."""

    def reference(name):
        return {"$ref": f"#/components/schemas/{name}"}

    def fields(count):
        kinds = [{"type": "string", "maxLength": 80}, {"type": "integer", "nullable": True}]
        return {f"field{n}": kinds[n % 2] | {"description": f"Field {n}."} for n in range(count)}

    def operation(name, resource, *, body=False):
        content = {"application/json": {"schema": reference(resource)}}
        query = [{"name": k, "in": "query", "schema": v} for k, v in fields(3).items()]
        return {
            "operationId": f"{name}{resource}",
            "summary": f"{name.title()} a {resource}.",
            "parameters": [] if body else query,
            "responses": {"200": {"description": "Done.", "content": content}},
        } | ({"requestBody": {"required": True, "content": content}} if body else {})

    schemas = {"Address": {"type": "object", "properties": fields(6)}}
    paths = {}
    for name in (f"Thing{n}" for n in range(operations // 5)):
        properties = fields(11) | {"address": reference("Address")}
        schemas[name] = {"type": "object", "required": ["field0"], "properties": properties}
        paths[f"/{{shop}}/{name}"] = {
            "get": operation("list", name),
            "post": operation("create", name, body=True),
        }
        paths[f"/{{shop}}/{name}/{{id}}"] = {
            "get": operation("get", name),
            "put": operation("replace", name, body=True),
            "delete": operation("delete", name),
        }
    servers = [{"url": "http://127.0.0.1"}]
    whole = {"openapi": "3.0.3", "servers": servers, "paths": paths}
    return json.loads(json.dumps(whole | {"components": {"schemas": schemas}}))


def spec_import(folder, operations, suffix, target):
    document, path = spec(operations), folder / f"spec.{suffix}"
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    path.write_text(
        json.dumps(document) if suffix == "json" else yaml.dump(document, Dumper=dumper)
    )
    command = [sys.executable, "-c", IMPORT_SPEC, str(path), str(operations)]
    seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(3))
    print(f"| A spec of {operations:,} operations, {suffix.upper()} | {seconds:.2f} s | {target} |")


def main():
    print("| Work | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        for mode in ("auto", "legacy"):
            asyncio.run(tool_call(Path(scratch) / mode, mode))
        spec_import(Path(scratch), 500, "json", "1 s")
        spec_import(Path(scratch), 500, "yaml", "1 s")
        spec_import(Path(scratch), 5000, "yaml", "at most 10 times that")


if __name__ == "__main__":
    main()
