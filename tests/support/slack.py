"""A stand-in for Slack on loopback, held to slack-sdk's models and to Slack's documented limits."""

import json
import time
from contextlib import asynccontextmanager
from itertools import count
from urllib.parse import urlencode

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier
from starlette.requests import Request
from starlette.responses import JSONResponse

from support.serving import listening

TOKEN, SECRET, BOT = "xoxb-test", "slack-signing-s3cret", "UBOT"
_LONGEST_TEXT = {"chat.postMessage": 40_000, "chat.postEphemeral": 40_000, "chat.update": 4000}


class SlackStandIn:
    """`gap` is the least time between two messages in a channel, which Slack puts at a second."""

    def __init__(self, gap):
        self.messages, self.ephemeral, self.refusals = [], [], []
        # Replies to give in place of the next ones.
        self.faults = []
        self._gap, self._last, self._serial = gap, {}, count(1)

    @property
    def settings(self):
        return {"token": TOKEN, "signing_secret": SECRET, "api_url": f"{self.url}/api/"}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        method, given = request.url.path.removeprefix("/api/"), await request.json()
        reply = self.faults.pop(0) if self.faults else self._reply(request, method, given)
        await reply(scope, receive, send)

    def _reply(self, request, method, given):
        if error := self._problem(request, method, given):
            self.refusals.append(error)
            limited = error == "ratelimited"
            headers = {"Retry-After": "1"} if limited else {}
            return JSONResponse({"ok": False, "error": error}, 429 if limited else 200, headers)
        if method == "chat.postEphemeral":
            self.ephemeral.append(given)
            return JSONResponse({"ok": True, "message_ts": self.ts()})
        if method == "chat.update":
            (message := self._find(given)).update(given)
        else:
            self._last[given["channel"]] = time.monotonic()
            # A message to a member goes to their direct messages.
            room = given["channel"].replace("U", "D", given["channel"].startswith("U"))
            self.messages.append(message := given | {"channel": room, "ts": self.ts()})
        return JSONResponse({"ok": True, "channel": message["channel"], "ts": message["ts"]})

    def _problem(self, request, method, given):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return "invalid_auth"
        if method not in _LONGEST_TEXT:
            return "unknown_method"
        if len(given["text"]) > _LONGEST_TEXT[method]:
            return "msg_too_long"
        if not _are_valid(given["blocks"]):
            return "invalid_blocks"
        if method == "chat.update" and not self._find(given):
            return "message_not_found"
        since = time.monotonic() - self._last.get(given["channel"], -1e9)
        return "ratelimited" if method == "chat.postMessage" and since < self._gap else None

    def _find(self, given):
        key = given["channel"], given["ts"]
        return next((each for each in self.messages if (each["channel"], each["ts"]) == key), None)

    def ts(self):
        return f"{time.time():.3f}{next(self._serial):03}"

    def said(self, user, text, *, room="C1", thread=None, **more):
        """The request for a mention or, in a room that starts with D, a direct message."""
        event = {"type": "app_mention", "text": f"<@{BOT}> {text}"}
        if room.startswith("D"):
            event = {"type": "message", "channel_type": "im", "text": text}
        event |= {"user": user, "channel": room, "ts": self.ts(), **more}
        event |= {"thread_ts": thread} if thread else {}
        envelope = {"type": "event_callback", "authorizations": [{"user_id": BOT}], "event": event}
        return signed(json.dumps(envelope | {"event_id": f"Ev{next(self._serial)}"}))

    def clicked(self, user, message, label):
        (button,) = [each for each in buttons_of(message) if each["text"]["text"] == label]
        payload = {
            "type": "block_actions",
            "user": {"id": user},
            "container": {"channel_id": message["channel"], "message_ts": message["ts"]},
            "message": message,
            "actions": [button | {"action_ts": self.ts()}],
        }
        return signed(urlencode({"payload": json.dumps(payload)}))


def _are_valid(blocks):
    try:
        for block in Block.parse_all(blocks):
            block.to_dict()
    except SlackObjectFormationError:
        return False
    return 0 < len(blocks) <= 50 and len(json.dumps(blocks, ensure_ascii=False)) < 13_000


def signed(body, secret=SECRET, age=0):
    timestamp = str(int(time.time() - age))
    signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
    headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
    return {"content": body, "headers": headers}


def text_of(message):
    return "".join(block["text"]["text"] for block in message["blocks"] if "text" in block)


def buttons_of(message):
    return [each for block in message["blocks"] for each in block.get("elements", ())]


@asynccontextmanager
async def slack_stand_in(gap=1.0):
    slack = SlackStandIn(gap)
    async with listening(slack) as slack.url:
        yield slack
