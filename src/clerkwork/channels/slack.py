"""Slack: mentions and direct messages over the Events API, and approvals with buttons."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import parse_qs

from pydantic import PrivateAttr, SecretStr, field_validator

from clerkwork.channels.inbox import Inbox
from clerkwork.channels.protocol import Channel, Incoming, Outgoing, TryLater, Undeliverable
from clerkwork.channels.settings import Person, SafeUrl, require_extra
from clerkwork.channels.wording import phrase
from clerkwork.errors import ClerkworkError, NotAllowed, UsageError

# A section holds 3,000 characters. Slack refuses blocks of over about 13,000 in all, although it
# documents only that there may be 50.
_SECTION, _MESSAGE, _PREVIEW = 3000, 11_000, 300
# Slack allows one message a second in each of its channels.
_GAP = 1.0
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_TYPED = (None, "file_share", "thread_broadcast")
_FINAL_ERRORS = frozenset(
    {"invalid_blocks", "msg_blocks_too_long", "msg_too_long", "is_archived", "message_not_found"}
    | {"cant_update_message", "edit_window_closed", "user_not_in_channel", "cannot_dm_bot"}
)
# At its debug level the SDK logs whole requests, with the answer links in them.
_SDK_LOG = logging.Logger("clerkwork.slack", logging.CRITICAL)


class Slack(Channel):
    """`people` are listed by member id, and `addresses` are channel or member ids."""

    has_buttons: ClassVar[bool] = True
    is_paced: ClassVar[bool] = True

    token: SecretStr
    signing_secret: SecretStr
    api_url: SafeUrl = "https://slack.com/api/"
    _posted: dict[str, float] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        require_extra("slack_sdk", "slack", "A Slack channel")

    @field_validator("token", "signing_secret")
    @classmethod
    def _is_given(cls, secret: SecretStr) -> SecretStr:
        if not (text := secret.get_secret_value().strip()):
            raise ValueError("it is empty")
        return SecretStr(text)

    @field_validator("people")
    @classmethod
    def _are_members(cls, people: dict[str, Person]) -> dict[str, Person]:
        _require_ids(people, "UW", "a member's id, such as U024BE7LH, from their profile")
        return people

    @field_validator("addresses")
    @classmethod
    def _are_rooms(cls, given: dict[str, list[str]]) -> dict[str, list[str]]:
        for rooms in given.values():
            _require_ids(rooms, "CGDUW", "an id, such as C0123ABCD, from the channel's details")
        return given

    # In

    async def receive(self, headers: Mapping[str, str], body: bytes, inbox: Inbox) -> Any:
        self._verify(headers, body)
        try:
            if body.lstrip().startswith(b"{"):
                return await self._event(json.loads(body), inbox)
            for payload in parse_qs(body.decode()).get("payload", ()):
                await self._interaction(json.loads(payload), inbox)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UsageError("This is not an event or an interaction of Slack's.") from None
        return None

    def _verify(self, headers: Mapping[str, str], body: bytes) -> None:
        from slack_sdk.signature import SignatureVerifier

        verifier = SignatureVerifier(self.signing_secret.get_secret_value())
        try:
            is_signed = verifier.is_valid_request(body, dict(headers))
        except (ValueError, TypeError, OverflowError):
            is_signed = False
        if not is_signed:
            raise NotAllowed(
                "The request is over five minutes old, or is not signed with `signing_secret`."
            )

    async def _event(self, envelope: dict[str, Any], inbox: Inbox) -> Any:
        if envelope["type"] == "url_verification":
            return {"challenge": envelope["challenge"]}
        event = envelope.get("event", {})
        is_direct = (event.get("type"), event.get("channel_type")) == ("message", "im")
        is_typed = event.get("subtype") in _TYPED and "user" in event and not event.get("bot_id")
        if is_typed and (is_direct or event.get("type") == "app_mention"):
            room, thread = event["channel"], event.get("thread_ts")
            # People write on in the main box of their direct messages, so those are one thread.
            is_private = is_direct or room.startswith("D")
            thread = thread if is_private else thread or event["ts"]
            bots = {each.get("user_id") for each in envelope.get("authorizations", ())}
            message = Incoming(
                # Not the event's id: a mention in a direct message may come as two events.
                id=f"{room} {event['ts']}",
                sender=event["user"],
                thread=room if is_private else f"{room} {thread}",
                text=as_typed(event.get("text", ""), bots),
                place={"address": room, "thread": thread, "user": event["user"]},
                written=float(event["ts"]),
                has_files=bool(event.get("files")),
            )
            await inbox.message(message)
        return None

    async def _interaction(self, payload: dict[str, Any], inbox: Inbox) -> None:
        for action in payload["actions"] if payload["type"] == "block_actions" else ():
            if action["action_id"].startswith("answer-"):
                user = payload["user"]["id"]
                place = {"address": payload["container"]["channel_id"], "only_for": user}
                place["thread"] = payload.get("message", {}).get("thread_ts")
                await inbox.click(action["action_ts"], user, action["value"], place)

    # Out

    def split(self, text: str) -> list[str]:
        return list(_pieces(text, _MESSAGE))

    async def send(self, message: Outgoing) -> str | None:
        place, content = message.place, _content(message)
        where = {"channel": place["address"], "thread_ts": place.get("thread")}
        if "only_for" in place:
            await self._call("chat.postEphemeral", **where, user=place["only_for"], **content)
            return None
        self._keep_pace(place["address"])
        if message.link_is_private and "user" in place and not place["address"].startswith("D"):
            # Anyone in the room could use it.
            await self._call("chat.postMessage", channel=place["user"], **content)
            text = f"{message.text}\n\n{phrase('sent_privately', message.language)}"
            content = _content(replace(message, text=text, link=None))
        posted = await self._call("chat.postMessage", **where, **content)
        self._posted[place["address"]] = time.monotonic()
        return f"{posted['channel']} {posted['ts']}" if message.buttons or message.link else None

    async def update(self, receipt: str, message: Outgoing) -> None:
        room, ts = receipt.split()
        await self._call("chat.update", channel=room, ts=ts, **_content(message))

    def _keep_pace(self, room: str) -> None:
        now = time.monotonic()
        self._posted = {each: at for each, at in self._posted.items() if now - at < _GAP}
        if room in self._posted:
            raise TryLater(self._posted[room] + _GAP - now)
        self._posted[room] = now

    async def _call(self, method: str, **arguments: Any) -> Any:
        from slack_sdk import WebClient
        from slack_sdk.errors import SlackApiError

        # The outbox retries, so the SDK must not.
        client = WebClient(
            self.token.get_secret_value(), self.api_url, 20, retry_handlers=[], logger=_SDK_LOG
        )
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            return await asyncio.to_thread(client.api_call, method, json=given)
        except SlackApiError as error:
            reply = error.response
            if getattr(reply, "status_code", None) == 429:
                raise TryLater(float(reply.headers.get("retry-after", _GAP))) from None
            code = reply.get("error")
            kind = Undeliverable if code in _FINAL_ERRORS else ClerkworkError
            raise kind(f"Slack answered {method} with `{code!s:.60}`.") from None


def _require_ids(given: Iterable[str], initials: str, wanted: str) -> None:
    if names := [each for each in given if not re.fullmatch(f"[{initials}][A-Z0-9]+", each)]:
        raise ValueError(f"in place of {', '.join(map(repr, names))}, Slack needs {wanted}")


def as_typed(text: str, bots: set[str]) -> str:
    """A message without Slack's markup for links and mentions, or its mention of the app."""

    def plain(markup: re.Match[str]) -> str:
        target, _, label = markup[1].partition("|")
        if target.startswith("@"):
            return "" if target[1:] in bots else f"@{label or target[1:]}"
        if target.startswith(("#", "!")):
            return f"#{label or target[1:]}" if target[0] == "#" else label or f"@{target[1:]}"
        is_automatic = not label or target.endswith(label) or target.startswith("tel:")
        return label or target.removeprefix("mailto:") if is_automatic else f"{label} ({target})"

    text = re.sub(r"<([^<>]*)>", plain, text)
    for character, escape in reversed(_ESCAPES.items()):
        text = text.replace(escape, character)
    return text.strip()


def _escaped(text: str) -> str:
    return text.translate(str.maketrans(_ESCAPES))


def _pieces(text: str, longest: int) -> Iterator[str]:
    """Each fits once it is escaped, and ends with a line or a word if one ends in its last half."""
    start = 0
    while start < len(text):
        end, size = start, 0
        for character in text[start : start + longest]:
            # Slack may count an emoji as two.
            size += 2 if character > "\uffff" else len(_ESCAPES.get(character, character))
            if size > longest:
                break
            end += 1
        if end < len(text):
            half = (start + end) // 2
            end = text.rfind("\n", half, end) + 1 or text.rfind(" ", half, end) + 1 or end
        yield text[start:end]
        start = end


def _content(message: Outgoing) -> dict[str, Any]:
    """Plain text has no markup, so nothing in it mentions anyone or hides an address."""
    text, link = message.text, message.link
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": _plain(piece)}
        for piece in _pieces(text, _SECTION)
        if piece.strip()
    ]
    if link:
        invitation = f"{phrase('answer_here', message.language)} <{_escaped(link)}>"
        shown = {"type": "mrkdwn", "text": invitation, "verbatim": True}
        blocks.append({"type": "section", "text": shown})
    if message.buttons:
        buttons = [
            {"type": "button", "action_id": f"answer-{n}", "text": _plain(label), "value": value}
            for n, (label, value) in enumerate(message.buttons)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    quiet = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return {"blocks": blocks, "text": _escaped(text[:_PREVIEW]), **quiet}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}
