"""Signed webhooks in both directions, in the Standard Webhooks format."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Annotated, Any, Literal, Self

import httpx2
from pydantic import BaseModel, ConfigDict, Field, SecretStr, TypeAdapter, model_validator
from pydantic import ValidationError as InvalidEvent
from pydantic_core import to_json

from clerkwork.channels.inbox import Inbox
from clerkwork.channels.protocol import Channel, Outgoing, TryLater, Undeliverable
from clerkwork.channels.settings import SafeUrl, Texts, require_extra
from clerkwork.errors import ClerkworkError, NotAllowed, UsageError

_TIMEOUT = 20.0
_tls = cache(httpx2.create_ssl_context)
# The specification asks for a key of 24 bytes or more, which is this much base64.
_SHORTEST_SECRET = 32


class _Start(BaseModel):
    model_config = ConfigDict(extra="forbid")

    target: str
    arguments: Any = None
    id: str | None = None


class _Send(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run: str
    topic: str
    value: Any = None


class _StartEvent(BaseModel):
    type: Literal["run.start"]
    data: _Start


class _SendEvent(BaseModel):
    type: Literal["run.send"]
    data: _Send


_EVENT = TypeAdapter[_StartEvent | _SendEvent](
    Annotated[_StartEvent | _SendEvent, Field(discriminator="type")]
)


class Webhook(Channel):
    """`secret` may be several with commas between them, while one replaces another."""

    secret: SecretStr
    url: SafeUrl | None = None
    events: list[Literal["questions", "endings"]] = Field(["questions", "endings"])
    # The targets that an incoming webhook may start, and the topics that it may send to.
    starts: Texts = Field([])
    sends: Texts = Field([])

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.addresses or self.follow_up:
            raise ValueError("a webhook has one `url`, and no `addresses` or `follow_up`")
        if not (self.url or self.starts or self.sends):
            raise ValueError("give it a `url` to post to, or `starts` or `sends` to take webhooks")
        return self

    def model_post_init(self, context: Any) -> None:
        require_extra("standardwebhooks", "webhooks", "A webhook channel")
        try:
            self._signers()
        except ValueError:
            raise UsageError(
                f"The `secret` of the channel `{self.name}` must be `whsec_` and 24 bytes or more "
                "in base64. Make one with: echo whsec_$(openssl rand -base64 32)"
            ) from None

    def _signers(self) -> list[Any]:
        import standardwebhooks

        secrets = [each.strip() for each in self.secret.get_secret_value().split(",")]
        if any(len(each.removeprefix("whsec_")) < _SHORTEST_SECRET for each in secrets):
            raise ValueError
        return [standardwebhooks.Webhook(each) for each in secrets]

    # In

    async def receive(self, headers: Mapping[str, str], body: bytes, inbox: Inbox) -> Any:
        self._verify(headers, body)
        try:
            id, wanted = headers["webhook-id"], _EVENT.validate_json(body).data
        except InvalidEvent as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"][1:])) or "type"
            raise UsageError(
                f"`{where:.80}` is missing, unknown or wrong. Send JSON with the `type` run.start "
                "and `data.target`, or the `type` run.send with `data.run` and `data.topic`."
            ) from None
        if isinstance(wanted, _Start):
            self._require(wanted.target, "starts")
            return {"run": (await inbox.start(id, wanted.target, wanted.arguments, wanted.id)).id}
        self._require(wanted.topic, "sends")
        await inbox.send(id, wanted.run, wanted.topic, wanted.value)
        return {"run": wanted.run}

    def _verify(self, headers: Mapping[str, str], body: bytes) -> None:
        from standardwebhooks import WebhookVerificationError

        problem = ""
        for signer in self._signers():
            try:
                signer.verify(body, dict(headers), json_parse=False)
                return
            except WebhookVerificationError as error:
                problem = str(error)
        raise NotAllowed(f"The webhook was not verified: {problem}.")

    def _require(self, name: str, key: str) -> None:
        if name not in getattr(self, key):
            raise NotAllowed(f"{name!r:.80} is not among the `{key}` of the channel `{self.name}`.")

    # Out

    def addresses_of(self, audience: str) -> list[str]:
        return [self.name] if self.url and "questions" in self.events else []

    def addresses_for_endings(self) -> list[str]:
        return [self.name] if self.url and "endings" in self.events else []

    async def send(self, message: Outgoing) -> str | None:
        if message.question:
            question = message.question.to_json()
            data = {"question": question, "link": message.link}
            await self._post(message, "question.opened", data, message.question.asked)
        elif message.kind == "notice":
            await self._post(message, "conversation.handed_over", {"link": message.link}, None)
        elif message.run:
            await self._post(message, f"run.{message.run.status}", {}, message.run.updated)
        return message.id

    async def update(self, receipt: str, message: Outgoing) -> None:
        question = message.question and {"id": message.question.id}
        data = {"question": question, "outcome": message.outcome, "by": message.by}
        await self._post(message, "question.closed", data, None)

    async def _post(
        self, message: Outgoing, type: str, data: dict[str, Any], happened: float | None
    ) -> None:
        now, id = datetime.now(UTC), f"msg_{message.id}"
        at = datetime.fromtimestamp(happened, UTC) if happened else now
        run = message.run and message.run.to_json()
        body = to_json({"type": type, "timestamp": at, "data": {"run": run, **data}})
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(id, now, body) for each in self._signers()),
        }
        async with (
            httpx2.AsyncClient(timeout=_TIMEOUT, verify=_tls()) as client,
            client.stream("POST", str(self.url), content=body, headers=headers) as reply,
        ):
            if reply.is_success:
                return
        if reply.status_code in (429, 503) and (wait := _seconds(reply.headers.get("retry-after"))):
            raise TryLater(wait)
        kind = Undeliverable if reply.status_code == 410 else ClerkworkError
        raise kind(f"The receiver answered with {reply.status_code}.")


def _seconds(retry_after: str | None) -> float | None:
    """The header holds seconds, or a date."""
    if retry_after and retry_after.isdecimal():
        return max(float(retry_after), 1)
    with suppress(ValueError, TypeError):
        return max(
            (parsedate_to_datetime(retry_after or "") - datetime.now(UTC)).total_seconds(), 1
        )
    return None
