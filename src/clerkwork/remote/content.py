"""Results that are more than JSON or text: `{"content": [BLOCK, ...]}`, in MCP's own spelling."""

import base64
from typing import Any

# The most that one reply may hold, in bytes.
LARGEST_REPLY = 16 * 1024 * 1024
# How a Clerkwork server marks a call that has not finished, and the tool that goes on with one.
UNFINISHED_META_KEY = "clerkwork/unfinished"
CONTINUE_TOOL_NAME = "clerkwork_continue"
_NOT_TEXT = ("image", "audio", "resource", "resource_link")


def file_result(data: bytes, media_type: str, uri: str) -> dict[str, Any]:
    encoded, kind = base64.b64encode(data).decode(), media_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"content": [{"type": kind, "data": encoded, "mimeType": media_type}]}
    resource = {"uri": uri, "mimeType": media_type, "blob": encoded}
    return {"content": [{"type": "resource", "resource": resource}]}


def has_blocks(result: Any) -> bool:
    return (
        isinstance(result, dict)
        and result.keys() <= {"content", "structuredContent"}
        and isinstance(blocks := result.get("content"), list)
        and any(isinstance(block, dict) and block.get("type") in _NOT_TEXT for block in blocks)
    )
