"""The `mcpServers` JSON that desktop clients and editors share."""

import json
import re
from pathlib import Path
from typing import Any

from clerkwork.errors import UsageError
from clerkwork.remote.errors import Key, RemoteSetupError
from clerkwork.text_files import read_text

# Each client adds keys of its own, which mean nothing here.
_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers")
# Editors allow comments and trailing commas. Strings are matched so that they are skipped.
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")


def servers_in(path: Path, key: Key) -> dict[str, dict[str, Any]]:
    """Each enabled server of the file, as the keys of an `[mcp.NAME]` table."""
    try:
        text = read_text(path)
        for noise in (_COMMENT, _LAST_COMMA):
            text = noise.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        document = json.loads(text)
    except UsageError as error:
        raise RemoteSetupError(key, str(error)) from None
    except (ValueError, RecursionError) as error:
        raise RemoteSetupError(key, f"{path} is not valid JSON: {error}.") from None
    found = isinstance(document, dict) and document.get("mcpServers", document.get("servers"))
    if not isinstance(found, dict) or not all(isinstance(each, dict) for each in found.values()):
        raise RemoteSetupError(key, f'{path} must hold {{"mcpServers": {{"NAME": {{...}}}}}}.')
    return {name: _table(entry) for name, entry in found.items() if not entry.get("disabled")}


def _table(entry: dict[str, Any]) -> dict[str, Any]:
    table = {key: entry[key] for key in _SHARED_KEYS if entry.get(key) is not None}
    return table | ({"transport": "sse"} if entry.get("type") == "sse" else {})
