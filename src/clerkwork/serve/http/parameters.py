"""What the routes of the API and the console both take from a request."""

from typing import Annotated, Any, TypeVar

from fastapi import Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clerkwork.clerk.service import RunService
from clerkwork.errors import UsageError
from clerkwork.journal.queries.state import Filter

M = TypeVar("M", bound=BaseModel)

Cursor = Annotated[int, Query(ge=0, lt=2**53, description="The `next` of the page before.")]


class RunQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: str = ""
    attribute: list[str] = Field(
        default=[], description="`KEY=VALUE`; may be repeated.", max_length=16
    )
    recipe: str = Field(default="", description="`ID` or `ID@VERSION`.")
    name: str = ""
    principal: str = ""
    conversation: str = ""
    parent: str = ""
    children: bool = True
    cursor: str = Field(default="", description="The `next` of the page before.")
    limit: int = Field(default=50, ge=1, le=1000)

    def to_filter(self) -> Filter:
        pairs = [pair.partition("=") for pair in self.attribute if pair.strip()]
        if bad := [key for key, equals, _ in pairs if not equals]:
            raise UsageError(f"An attribute is given as KEY=VALUE, not as {bad[0]!r:.80}.")
        return Filter(
            status=self.status.strip().lower() or None,
            attributes={key: value for key, _, value in pairs},
            recipe=self.recipe.strip() or None,
            name=self.name.strip() or None,
            principal=self.principal or None,
            conversation=self.conversation or None,
            parent=self.parent or None,
            children=self.children,
            before=self.cursor or None,
            limit=self.limit,
        )


def service_of(request: Request) -> RunService:
    service: RunService = request.app.state.service
    return service


def parsed(model: type[M], body: bytes | dict[str, Any]) -> M:
    """For a route that reads its own body. A bad one is refused as FastAPI would refuse it."""
    try:
        if isinstance(body, bytes):
            return model.model_validate_json(body)
        return model.model_validate(body)
    except ValidationError as error:
        problems = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(problems) from None


async def parsed_body(request: Request, model: type[M]) -> M:
    is_json = "json" in request.headers.get("content-type", "").lower()
    return parsed(model, await request.body() if is_json else b"null")
