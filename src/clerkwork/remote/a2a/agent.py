"""An `[a2a.NAME]` table as one function. The SDK is imported only when the agent is opened."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from clerkwork.errors import MissingExtra, OutcomeUnknown
from clerkwork.functions.calling import CallContext
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import Key, RemoteError, RemoteSetupError
from clerkwork.remote.openapi.http import Http
from clerkwork.remote.overlays import Offer
from clerkwork.remote.settings import AgentSettings

if TYPE_CHECKING:
    from clerkwork.remote.a2a.connection import AgentConnection

_SCHEMA = {
    "type": "object",
    "properties": {
        "message": {
            "type": "string",
            "minLength": 1,
            "description": "The whole request. The agent knows nothing of earlier ones.",
        }
    },
    "required": ["message"],
    "additionalProperties": False,
}


class RemoteAgent:
    def __init__(self, settings: AgentSettings, key: Key) -> None:
        self._key = key
        self._timeout = settings.timeout
        self._credentials = Credentials()
        self._url = self._credentials.url(settings.url, (*key, "url"))
        self._headers = self._credentials.headers(settings.headers, (*key, "headers"))
        self._http = Http(settings.timeout, self._credentials)
        self._connection: AgentConnection | None = None

    async def offers(self) -> list[Offer]:
        if find_spec("a2a") is None:
            raise MissingExtra("a2a", "A remote agent")
        from clerkwork.remote.a2a.connection import AgentConnection

        scrub = self._credentials.scrub
        try:
            self._connection = await AgentConnection.open(
                self._url, self._headers, self._http, self._credentials
            )
        except (RemoteError, OutcomeUnknown) as error:
            problem = f"The agent's card cannot be used. {scrub(str(error))}"
            raise RemoteSetupError(self._key, problem) from None
        return [self._offer(scrub(self._connection.description))]

    def offers_at_hand(self) -> list[Offer]:
        """Only its description has to come from the agent."""
        return [self._offer("")]

    def _offer(self, description: str) -> Offer:
        return Offer(self._key[-1], description, False, lambda: (_SCHEMA, self._call), self._cancel)

    async def _cancel(self, task_id: str) -> None:
        from clerkwork.remote.a2a.calling import try_to_cancel

        if self._connection:
            await try_to_cancel(self._connection, task_id)

    async def _call(self, values: dict[str, Any], call: CallContext) -> Any:
        from clerkwork.remote.a2a.calling import AgentCall

        if self._connection is None:
            raise RemoteError("The agent has been closed. Call it inside its `async with`.")
        attempt = AgentCall(self._key[-1], self._connection, call, self._timeout)
        try:
            return self._credentials.scrub(await attempt.result(values["message"]))
        except (RemoteError, OutcomeUnknown) as error:
            error.args = (self._credentials.scrub(str(error)),)
            raise error from None

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()
        await self._http.aclose()
