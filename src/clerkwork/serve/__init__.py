"""The HTTP faces: the API, the console, the MCP server and the fleet hub."""

from typing import TYPE_CHECKING

from clerkwork._exports import lazy

# Loaded on first use, so that `clerkwork mcp` does not import FastAPI.
_EXPORTS = {
    ".clerk.access": ["Action", "default_policy"],
    ".clerk.links": ["answer_link"],
    "app": ["create_app"],
    "http.links": ["list_grants", "revoke"],
}

if TYPE_CHECKING:
    from clerkwork.clerk.access import Action as Action
    from clerkwork.clerk.access import default_policy as default_policy
    from clerkwork.clerk.links import answer_link as answer_link
    from clerkwork.serve.app import create_app as create_app
    from clerkwork.serve.http.links import list_grants as list_grants
    from clerkwork.serve.http.links import revoke as revoke
else:
    lazy(__name__, _EXPORTS)
