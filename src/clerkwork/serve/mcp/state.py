"""The `requestState` that a client hands back with its answers. It is signed, and holds no values."""

import hashlib
import hmac
import json
from typing import Any, NamedTuple

from mcp import MCPError, types

KEY_PURPOSE = "mcp-request-state"


class RequestState(NamedTuple):
    run: str
    round: int
    # The questions that the client was shown, which are all that it may answer.
    questions: list[str]


class StateSeal:
    """Binds a state to the caller, the tool and the arguments of the call that it came from."""

    def __init__(self, key: bytes, principal: str, tool: str, arguments: dict[str, Any]) -> None:
        call = json.dumps([principal, tool, arguments], sort_keys=True)
        self._key = hmac.digest(key, call.encode(), hashlib.sha256)

    def _signature(self, body: str) -> str:
        return hmac.digest(self._key, body.encode(errors="replace"), hashlib.sha256).hex()

    def sealed(self, state: RequestState) -> str:
        body = "~".join([state.run, str(state.round), *state.questions])
        return f"{body}~{self._signature(body)}"

    def opened(self, text: str) -> RequestState:
        body, _, signature = text.rpartition("~")
        if not (signature.isascii() and hmac.compare_digest(signature, self._signature(body))):
            raise MCPError(
                types.INVALID_PARAMS,
                "This requestState was not issued for this caller, tool and arguments. "
                "Send it back unchanged with the original call, or call again without it.",
            )
        run, round, *questions = body.split("~")
        return RequestState(run, int(round), questions)
