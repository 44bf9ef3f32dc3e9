"""MCP tools, OpenAPI operations and other agents as functions."""

from clerkwork.remote.errors import RemoteError, RemoteSetupError
from clerkwork.remote.sources import a2a_functions, mcp_functions, openapi_functions

__all__ = ["RemoteError", "RemoteSetupError", "a2a_functions", "mcp_functions", "openapi_functions"]
