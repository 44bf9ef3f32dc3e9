"""The MCP server, whatever carries it. Each call of a tool is a run."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any, TypeAlias

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from opentelemetry import trace

from clerkwork.clerk.run import Run
from clerkwork.clerk.service import RunService
from clerkwork.errors import ClerkworkError, ContractViolation, NotFound
from clerkwork.remote.overlays import function_name
from clerkwork.serve.mcp import catalog
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.request import McpRequest, takes_forms
from clerkwork.serve.mcp.results import refusal
from clerkwork.serve.mcp.state import KEY_PURPOSE, StateSigner
from clerkwork.suggestions import suggestion

Context: TypeAlias = ServerRequestContext[Any]
Outcome: TypeAlias = types.CallToolResult | types.InputRequiredResult


def mcp_server(service: RunService, caller_of: Callable[[Context], Caller]) -> Server[Any]:
    tools = _Tools(service, caller_of)
    server: Server[Any] = Server(
        "clerkwork",
        version=version("clerkwork"),
        instructions=catalog.INSTRUCTIONS,
        on_list_tools=tools.list_tools,
        on_call_tool=tools.call_tool,
        get_tool_input_schema=tools.input_schema,
    )
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        # Nobody collects spans, and the SDK's only middleware would make one for each message.
        server.middleware.clear()
    return server


class _Tools:
    def __init__(self, service: RunService, caller_of: Callable[[Context], Caller]) -> None:
        self._service = service
        self._clerk = clerk = service.clerk
        self._caller_of = caller_of
        self._targets = {function_name(name): target for name, target in clerk.targets.items()}

    def input_schema(self, name: str) -> dict[str, Any] | None:
        return self._targets[name].contract.model_schema if name in self._targets else None

    async def list_tools(self, context: Context, params: Any) -> types.ListToolsResult:
        caller = self._caller_of(context)
        allowed = {t.name for t in await self._service.targets(caller.user, caller.principal)}
        tools = [
            catalog.tool_for(name, target)
            for name, target in self._targets.items()
            if target.name in allowed
        ]
        return types.ListToolsResult(tools=[*tools, catalog.CONTINUE_TOOL])

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Outcome:
        if params.name not in self._targets and params.name != catalog.CONTINUE.name:
            names = [tool.name for tool in (await self.list_tools(context, None)).tools]
            hint = suggestion(params.name[:200], names, most=20)
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name!r:.80}. {hint}")
        try:
            return await self._call(context, self._caller_of(context), params)
        except ClerkworkError as error:
            return refusal(str(error))

    async def _call(
        self, context: Context, caller: Caller, params: types.CallToolRequestParams
    ) -> Outcome:
        arguments, rounds = params.arguments or {}, 0

        def signer() -> StateSigner:
            key = self._clerk.database.sealer.derive(KEY_PURPOSE)
            return StateSigner(key, caller.principal.id, params.name, arguments)

        request_for = partial(McpRequest, self._service, context, caller)
        if params.request_state is not None:
            run_id, rounds, shown = signer().checked(params.request_state)
            mcp_request = request_for(await self._own_run(caller, run_id))
            await mcp_request.progress.skip_the_past()
            responses = params.input_responses or {}
            await mcp_request.take({id: each for id, each in responses.items() if id in shown})
        elif params.name == catalog.CONTINUE.name:
            mcp_request = await self._continued(context, caller, arguments)
        else:
            mcp_request = request_for(await self._started(context, caller, params.name, arguments))
        async with mcp_request.progress.notifying():
            outcome = await mcp_request.outcome(rounds)
        if isinstance(outcome, types.CallToolResult):
            return outcome
        state, requests = outcome
        return types.InputRequiredResult(
            input_requests={id: types.ElicitRequest(params=each) for id, each in requests.items()},
            request_state=signer().signed(state),
        )

    async def _started(
        self, context: Context, caller: Caller, name: str, arguments: dict[str, Any]
    ) -> Run:
        target, conversation = self._targets[name], None
        if catalog.takes_conversation(target):
            arguments = dict(arguments)
            conversation = arguments.pop(catalog.CONVERSATION, None)
            # An id that a model made up would be made up again, and join two strangers' chats.
            if not (
                conversation and await self._clerk.runs(conversation=str(conversation), limit=1)
            ):
                conversation = f"c-{secrets.token_hex(8)}"
        return await self._service.start(
            caller.user,
            target.name,
            arguments,
            principal=caller.principal,
            conversation=conversation,
            # The client's model chose the arguments. A message to an agent stands for the person's.
            from_model=target.kind != "agent" and takes_forms(context),
        )

    async def _continued(
        self, context: Context, caller: Caller, given: dict[str, Any]
    ) -> McpRequest:
        given = {key: value for key, value in given.items() if value is not None}
        if violations := catalog.CONTINUE.violations(given):
            raise ContractViolation(catalog.CONTINUE.name, violations)
        mcp_request = McpRequest(
            self._service, context, caller, await self._own_run(caller, given["run"])
        )
        await mcp_request.progress.skip_the_past()
        if given.get("cancel"):
            await mcp_request.cancel("The MCP client cancelled it.")
        elif given.get("answers"):
            await mcp_request.take_from_model(given.get("question"), given["answers"])
        return mcp_request

    async def _own_run(self, caller: Caller, run_id: str) -> Run:
        """Someone else's run is told apart from no run by nothing, and neither is a run's child."""
        with suppress(NotFound):
            run = await self._clerk.get(run_id)
            if run.id == run.root and (await run.state()).principal == caller.principal.id:
                return await self._service.run(caller.user, "read", run.id)
        raise NotFound(f"You have no run {run_id!r:.80}.")
