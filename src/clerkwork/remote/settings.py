"""The keys of an `[mcp.NAME]`, `[openapi.NAME]` or `[a2a.NAME]` table."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from clerkwork.remote.errors import Key, RemoteSetupError
from clerkwork.suggestions import suggestion

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class ApprovalTable(Table):
    role: str | None = None
    # Approval is needed unless each of these fields is a number within its limit.
    above: dict[str, float] = {}
    deadline: Seconds | None = None
    remind_after: Annotated[list[Seconds], BeforeValidator(_as_list)] = []
    escalate_to: str | None = None
    escalate_after: Seconds | None = None


def _as_table(approval: Any) -> Any:
    """`true` asks the run's own person, and `false` takes back what a wider pattern set."""
    return ({} if approval else None) if isinstance(approval, bool) else approval


class Overlay(Table):
    """What the folder adds to an imported function."""

    description: str | None = None
    rules: list[dict[str, Any]] = []
    secrets: list[str] = []
    stated: list[str] = []
    approval: Annotated[ApprovalTable | None, BeforeValidator(_as_table)] = None
    idempotent: bool | None = None
    ask: Literal["person", "model"] | None = None
    retries: Annotated[int, Field(ge=0)] | None = None


class RemoteSettings(Table):
    only: list[str] | None = None
    exclude: list[str] = []
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{0,32}$")] = ""
    functions: dict[str, Overlay] = {}
    timeout: Seconds = 60
    url: str | None = None
    headers: dict[str, str] = {}


class ServerSettings(RemoteSettings):
    command: str | None = None
    args: list[str] = []
    env: dict[str, str | int | float | bool] = {}
    cwd: str = "."
    transport: Literal["http", "sse"] = "http"
    start_timeout: Seconds = 60

    @model_validator(mode="after")
    def _one_way_to_reach_it(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either `command`, to start a server, or `url`, to reach one")
        return self


class ApiSettings(RemoteSettings):
    spec: str
    credentials: dict[str, str] = {}


class AgentSettings(RemoteSettings):
    url: str
    timeout: Seconds = 300


KINDS: dict[str, type[RemoteSettings]] = {
    "mcp": ServerSettings,
    "openapi": ApiSettings,
    "a2a": AgentSettings,
}
S = TypeVar("S", bound=RemoteSettings)


def read_table(kind: type[S], key: Key, table: Any) -> S | list[RemoteSetupError]:
    """The settings, or everything that is wrong with them. No message quotes a value."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        return [_problem(kind, key, detail) for detail in error.errors(include_input=False)]


def _problem(kind: type[RemoteSettings], key: Key, detail: ErrorDetails) -> RemoteSetupError:
    place = tuple(part for part in detail["loc"] if isinstance(part, str))
    match detail["type"]:
        case "extra_forbidden":
            tables: dict[int, type[Table]] = {1: kind, 3: Overlay}
            table = tables.get(len(place), ApprovalTable)
            problem = f"This key is unknown. {suggestion(place[-1], table.model_fields)}"
        case "missing":
            problem = "This key is missing. Add it."
        case "model_type" | "dict_type":
            problem = "This must be a table."
        case _:
            problem = detail["msg"].removeprefix("Value error, ").replace("Input", "This") + "."
    return RemoteSetupError((*key, *place), problem)
