"""An MCP server written with the SDK alone. As a program, it serves stdio.

It notes each effect as a line in the file that WAREHOUSE_LOG names.
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

from mcp import MCPError, types
from mcp.server.lowlevel.server import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

PIXEL = "iVBORw0KGgo="
HINTS = {
    "count": {"read_only_hint": True},
    "label": {"idempotent_hint": True},
    "broken": {"read_only_hint": True},
    "look_up": {"read_only_hint": True},
}
SCHEMAS = {
    "count": {"properties": {"item": {"type": "string"}}, "required": ["item"]},
    "ship": {
        "properties": {
            "boxes": {"type": "integer", "minimum": 1},
            "express": {"type": "boolean"},
            "code": {"type": "string"},
            "pin": {"type": "string"},
        },
        "required": ["boxes"],
    },
}
NAMES = [
    *("count", "label", "ship", "photo", "broken", "refuse", "slow", "die", "pid"),
    *("environment", "scrap", "look_up", "confirm", "meet", "stock.level"),
]
REASON = {"type": "object", "properties": {"reason": {"type": "string"}}, "required": ["reason"]}


def text(value, **fields):
    return types.CallToolResult(content=[types.TextContent(text=str(value))], **fields)


class Warehouse:
    def __init__(self):
        self.effects = []
        self.meeting = asyncio.Barrier(3)
        self.server = Server("warehouse", on_list_tools=self.list_tools, on_call_tool=self.call)

    async def list_tools(self, context, params):
        start = int(params.cursor) if params and params.cursor else 0
        tools = [
            types.Tool(
                name=name,
                description=f"The {name} tool.",
                input_schema={"type": "object", **SCHEMAS.get(name, {})},
                annotations=types.ToolAnnotations(**HINTS.get(name, {})),
            )
            for name in NAMES[start : start + 4]
        ]
        following = str(start + 4) if start + 4 < len(NAMES) else None
        return types.ListToolsResult(tools=tools, next_cursor=following)

    def note(self, effect):
        self.effects.append(effect)
        if path := os.environ.get("WAREHOUSE_LOG"):
            with open(path, "a") as log:  # noqa: PTH123
                print(effect, file=log)

    async def call(self, context, params):
        arguments = params.arguments or {}
        if arguments.get("wait"):
            await self.meeting.wait()
        if params.name in ("scrap", "look_up", "confirm"):
            return await self.asking(context, params, arguments.get("item"))
        self.note(params.name)
        match params.name:
            case "count":
                return text("7", structured_content={"item": arguments["item"], "count": 7})
            case "ship":
                return text(f"Shipped {arguments['boxes']}.")
            case "photo":
                image = types.ImageContent(data=PIXEL, mime_type="image/png")
                return types.CallToolResult(content=[types.TextContent(text="Shelf 4"), image])
            case "broken":
                return text("The shelf is locked.", is_error=True)
            case "refuse":
                raise MCPError(types.INTERNAL_ERROR, "The forklift is out.")
            case "slow":
                await asyncio.Event().wait()
            case "die":
                os._exit(1)
            case "pid":
                return text(os.getpid())
            case "environment":
                return text("", structured_content=dict(os.environ))
        return text(params.name)

    async def asking(self, context, params, item):
        message = f"Why is {item} wanted?"
        schema = {"type": "object", "properties": {}} if params.name == "confirm" else REASON
        if context.protocol_version != "2026-07-28":
            response = await context.session.elicit_form(message, schema, context.request_id)
        elif params.request_state is None:
            form = types.ElicitRequestFormParams(message=message, requested_schema=schema)
            return types.InputRequiredResult(
                input_requests={"why": types.ElicitRequest(params=form)}, request_state=f"s-{item}"
            )
        else:
            assert params.request_state == f"s-{item}"
            response = params.input_responses["why"]
        self.note(outcome := f"{item}: {response.action} {response.content}")
        return text(outcome)

    def sse_app(self):
        transport = SseServerTransport("/messages")

        async def app(scope, receive, send):
            if scope["method"] == "POST":
                return await transport.handle_post_message(scope, receive, send)
            async with transport.connect_sse(scope, receive, send) as streams:
                return await self.server.run(*streams, self.server.create_initialization_options())

        return app

    @asynccontextmanager
    async def app(self, *, handshake=False, token=None):
        """With `handshake`, a server that knows nothing of revision 2026-07-28."""
        sessions = StreamableHTTPSessionManager(self.server)

        async def app(scope, receive, send):
            headers = dict(scope["headers"])
            if token and headers.get(b"authorization") != f"Bearer {token}".encode():
                await Response(status_code=401)(scope, receive, send)
            elif handshake and headers.get(b"mcp-protocol-version") == b"2026-07-28":
                await Response(status_code=400)(scope, receive, send)
            else:
                await sessions.handle_request(scope, receive, send)

        async with sessions.run():
            yield app


def over_stdio(**settings):
    return {"command": sys.executable, "args": ["-P", __file__], **settings}


async def main():
    server = Warehouse().server
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
