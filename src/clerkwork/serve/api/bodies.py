"""The bodies that the API takes, and those that its OpenAPI document says it gives."""

from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from clerkwork.clerk.links import DEFAULT_LIFE
from clerkwork.explain.why import DEFAULT_BUDGET
from clerkwork.journal.queries.state import RunState


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Person(RequestBody):
    id: str
    roles: list[str] = []
    claims: dict[str, Any] = {}


class Start(RequestBody):
    target: str = Field(description="The name of a function, workflow or agent.")
    arguments: Any = Field(None, description="An object, or a message. What is missing is asked.")
    id: str | None = Field(None, description="The same start with one id gives one run.")
    attributes: dict[str, Any] | None = None
    retention: Any = Field("default", json_schema_extra={"enum": [0, "default"]})
    conversation: str | None = None
    principal: Person | None = Field(None, description="Whom an operator starts the run for.")
    deadline: float | datetime | None = Field(None, description="Seconds from now, or a time.")
    on_question: Literal["ask", "fail"] = "ask"
    priority: int = 0


ReplyId = Annotated[
    str | None, Field(description="A reply that is sent again with it is no error.")
]


class Answer(RequestBody):
    question: str = Field(description="The id of an open question.")
    reply: Any = Field(description="Text as a person typed it, or a JSON value.")
    also: dict[int, Any] = Field({}, description="Replies to the question's `upcoming`, by index.")
    id: ReplyId = None


class Decline(RequestBody):
    question: str
    reason: str = ""
    id: ReplyId = None


class Cancel(RequestBody):
    reason: str = ""
    force: bool = Field(False, description="End it now, without running its `finally` blocks.")


class Message(RequestBody):
    topic: str
    value: Any = None


class File(RequestBody):
    name: str = ""
    media_type: str = Field("", description="The file's own bytes overrule it.")
    data: str = Field(description="An image or a PDF, in base64.")


class Line(RequestBody):
    agent: str | None = Field(None, description="Default: the last turn's, or else the main one.")
    text: str = ""
    id: ReplyId = None
    shown: list[str] | None = Field(
        None, description="The ids of the questions that the person saw. It answers no other."
    )
    language: str | None = None
    timezone: str | None = None
    attachments: list[File] = []


class Attributes(RequestBody):
    attributes: dict[str, Any] = Field(description="A string sets a key, and null removes it.")


class Share(RequestBody):
    expires_in: float = Field(DEFAULT_LIFE.total_seconds(), description="In seconds.")
    role: str | None = Field(None, description="Default: the link is for the run's own person.")
    name: str | None = Field(None, max_length=100, description="Who it is for, for the journal.")


class Why(RequestBody):
    wrong: str | None = Field(None, description="Text that a wrong answer holds.")
    expected: str | None = Field(None, description="Text that a right answer holds.")
    wrong_call: str | None = Field(None, description="A function that a wrong answer calls.")
    without: str | list[str] = Field([], description="Pieces to leave out in one what-if.")
    budget: int = Field(DEFAULT_BUDGET, description="The most model calls to make.")


_state_fields: dict[str, Any] = {
    each.name: (each.type, ...) for each in fields(RunState) if each.name != "manifest"
}
State = create_model("Run", **_state_fields)
Page = create_model("Runs", runs=(list[State], ...), next=(str | None, ...))  # type: ignore[valid-type]


class Problem(BaseModel):
    error: str = Field(description="The cause, and what to do about it.")
    error_type: str
