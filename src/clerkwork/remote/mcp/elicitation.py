"""A server's elicitation as a question of the run, and the answer as its response."""

from typing import Any, TypeAlias

from clerkwork.contracts.contract import Contract
from clerkwork.functions.calling import CallContext, InputNeeded
from clerkwork.remote.credentials import Credentials

# The parameters of `elicitation/create`, and its result, as JSON.
Request: TypeAlias = dict[str, Any]
Response: TypeAlias = dict[str, Any]

# The format of a yes or no that a server wants from a person: an approval in all but name.
CONSENT = "consent"
_GO_AHEAD = "go_ahead"


class Replies:
    """What the person has answered for one call, each answer to be used once.

    An attempt that comes straight from a question `resumes` the exchange with that answer. Any
    other starts over, and reuses earlier answers where the server asks the very same again.
    """

    def __init__(self, tool: str, call: CallContext, credentials: Credentials) -> None:
        self._tool = tool
        self._attempt = call.attempt
        self._credentials = credentials
        last = call.answers[-1:]
        self.resumes = bool(last) and last[0].state["attempt"] == call.attempt - 1
        self.exchange = last[0].state["exchange"] if self.resumes else None
        self._unused = list(last if self.resumes else call.answers)

    def response_to(self, request: Request, exchange: Any = None) -> Response:
        """Raises `InputNeeded` if the person has yet to answer. `exchange` comes back with it."""
        request = self._credentials.scrub(request)
        for answer in self._unused:
            if answer.state["request"] == request:
                self._unused.remove(answer)
                return _response(request, answer.values)
        state = {"attempt": self._attempt, "request": request, "exchange": exchange}
        raise InputNeeded(Contract(self._tool, _schema(self._tool, request)), state=state)


def request_of(params: Any) -> Request:
    """Only what the person is shown, so that the same question compares equal."""
    if params.mode == "url":
        return {"message": params.message, "url": params.url}
    return {"message": params.message, "schema": params.requested_schema}


def _fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = request.get("schema", {}).get("properties") or {}
    return fields


def _schema(tool: str, request: Request) -> dict[str, Any]:
    message = f"`{tool}` asks: {request['message']}"
    if "url" in request:
        message += f" Open {request['url']} and come back when you are done there."
    fields = _fields(request) or {_GO_AHEAD: {"type": "boolean"}}
    required = request.get("schema", {}).get("required")
    properties = {}
    for name, field in fields.items():
        if field.get("description", "") in message:
            field = {key: value for key, value in field.items() if key != "description"}
        if field.get("type") == "boolean":
            properties[name] = field | {"format": CONSENT}
        else:
            properties[name] = field if required else {"anyOf": [field, {"type": "null"}]}
    # A form with nothing required would accept on the person's behalf, so each field is asked.
    required = required or list(fields)
    return {
        "type": "object",
        "description": message,
        "properties": properties,
        "required": required,
    }


def _response(request: Request, values: dict[str, Any] | None) -> Response:
    if values is None or not (_fields(request) or values[_GO_AHEAD]):
        return {"action": "decline"}
    if "url" in request:
        return {"action": "accept"}
    given = {name: values[name] for name in _fields(request) if values.get(name) is not None}
    return {"action": "accept", "content": given}
