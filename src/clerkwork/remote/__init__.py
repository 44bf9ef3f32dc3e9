"""MCP tools and OpenAPI operations as functions."""

from clerkwork.remote.errors import RemoteError, RemoteSetupError
from clerkwork.remote.sources import mcp_functions, openapi_functions

__all__ = ["RemoteError", "RemoteSetupError", "mcp_functions", "openapi_functions"]
