"""The `requestState` that a client hands back with its answers. It is signed, and holds no values."""

import hashlib
import hmac
import json
import time
from typing import Any, NamedTuple

from mcp import MCPError, types

from clerkwork.clerk.signing import sign, verified

KEY_PURPOSE = "mcp-request-state"
# In seconds. After that the run is still there, for the tool that goes on with one.
LIFE = 30 * 86400


class RequestState(NamedTuple):
    run: str
    round: int
    # The questions that the client was shown, which are all that it may answer.
    questions: list[str]


class StateSigner:
    """Binds a state to the caller, the tool and the arguments of the call that it came from."""

    def __init__(self, key: bytes, principal: str, tool: str, arguments: dict[str, Any]) -> None:
        call = json.dumps([principal, tool, arguments], sort_keys=True)
        self._key = hmac.digest(key, call.encode(), hashlib.sha256)

    def signed(self, state: RequestState) -> str:
        return sign(self._key, state, time.time() + LIFE)

    def checked(self, text: str) -> RequestState:
        if (state := verified(self._key, text, time.time())) is None:
            raise MCPError(
                types.INVALID_PARAMS,
                "This requestState has expired, or was not issued for this caller, tool and arguments. "
                "Send it back unchanged with the original call, or call again without it.",
            )
        return RequestState(*state)
