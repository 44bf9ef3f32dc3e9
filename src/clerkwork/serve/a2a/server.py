"""The agent card, and the SDK's JSON-RPC binding over one caller's tasks."""

import logging
from importlib.metadata import version

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import ServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import PROTOCOL_VERSION_0_3, PROTOCOL_VERSION_1_0, VERSION_HEADER
from starlette.requests import Request
from starlette.responses import Response

from clerkwork.errors import NotAllowed, NotFound
from clerkwork.functions.calling import Operator, Principal
from clerkwork.runs.programs import Target
from clerkwork.serve.a2a.handler import TaskHandler
from clerkwork.serve.a2a.parts import INPUT_MODES, OUTPUT_MODES
from clerkwork.serve.a2a.tasks import CallersTasks
from clerkwork.serve.http.pages import base_url
from clerkwork.serve.http.parameters import service_of
from clerkwork.serve.http.replies import json_reply

DEFAULT_PRINCIPAL = "a2a"


def _without_requests(record: logging.LogRecord) -> bool:
    """The SDK logs each body, and quotes a malformed one. Either may hold a secret."""
    record.exc_info = None
    if str(record.msg).startswith("Request Error"):
        record.msg, record.args = "An A2A request was refused.", ()
    return record.levelno > logging.DEBUG


for _name in ("a2a.server.routes.jsonrpc_dispatcher", "a2a.compat.v0_3.jsonrpc_adapter"):
    logging.getLogger(_name).addFilter(_without_requests)


class _VersionOnly(ServerCallContextBuilder):
    """The SDK's own builder would copy every header, and the token with them."""

    def build(self, request: Request) -> ServerCallContext:
        given = request.headers.get(VERSION_HEADER) or request.query_params.get(VERSION_HEADER)
        return ServerCallContext(state={"headers": {VERSION_HEADER: given}})


def _caller(request: Request) -> Principal:
    """Another agent is never the operator, whoever holds the token."""
    who: Principal = request.user
    if not isinstance(who, Operator):
        return who
    is_named = who.id != Operator().id
    return Principal(f"{DEFAULT_PRINCIPAL}:{who.id}"[:256] if is_named else DEFAULT_PRINCIPAL)


async def _main_agent(request: Request) -> Target:
    service = service_of(request)
    if agents := await service.agents(_caller(request)):
        return agents[0]
    if any(target.kind == "agent" for target in service.clerk.targets.values()):
        raise NotAllowed(f"{_caller(request).id} is not allowed the action `start` on any agent.")
    raise NotFound("This server has no agent, so it does not speak A2A.")


async def dispatch(request: Request) -> Response:
    agent = await _main_agent(request)
    tasks = CallersTasks(service_of(request), _caller(request), agent.name, base_url(request))
    dispatcher = JsonRpcDispatcher(TaskHandler(tasks), _VersionOnly(), enable_v0_3_compat=True)
    return await dispatcher.handle_requests(request)


async def card(request: Request) -> Response:
    """It names the agent alone: its functions and instructions are nobody else's business."""
    agent, url = await _main_agent(request), f"{base_url(request)}/a2a"
    name, description = agent.name, agent.contract.description
    described = types.AgentCard(
        name=name,
        description=description,
        version=version("clerkwork"),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each)
            for each in (PROTOCOL_VERSION_1_0, PROTOCOL_VERSION_0_3)
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=INPUT_MODES,
        default_output_modes=OUTPUT_MODES,
        skills=[types.AgentSkill(id=name, name=name, description=description, tags=[name])],
    )
    # An app's own `authenticate` may want anything, so the card tells only of what was seen to work.
    if request.headers.get("authorization", "").lower().startswith("bearer "):
        described.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        described.security_requirements.add().schemes["token"].SetInParent()
    return json_reply(agent_card_to_dict(described))
