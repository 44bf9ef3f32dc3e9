"""The other side signs and verifies with the standardwebhooks library."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks
from starlette.requests import Request
from starlette.responses import Response
from support.refunds import at_rest, serving
from support.serving import listening

import clerkwork as cw
from clerkwork.channels import Channel, Incoming, Webhook

OLD, NEW = "whsec_" + "b2xk" * 8, "whsec_" + "bmV3" * 8


@cw.workflow
async def collect(ctx: cw.Context, invoice: str) -> list[int]:
    return [await ctx.receive("paid", int), await ctx.receive("paid", int)]


def hook(id, type, secret=NEW, age=0, **data):
    body, at = json.dumps({"type": type, "data": data}), datetime.now(UTC) - timedelta(seconds=age)
    headers = {"webhook-id": id, "webhook-timestamp": str(int(at.timestamp()))}
    headers["webhook-signature"] = standardwebhooks.Webhook(secret).sign(id, at, body)
    return {"url": "/channels/erp", "content": body, "headers": headers}


class Receiver:
    def __init__(self, *first_replies):
        self.replies, self.ids, self.events = list(first_replies), [], []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        for secret in (OLD, NEW):
            event = standardwebhooks.Webhook(secret).verify(await request.body(), request.headers)
        self.ids.append(request.headers["webhook-id"])
        self.events += [] if self.replies else [event]
        await (self.replies.pop(0) if self.replies else Response())(scope, receive, send)


def erp(**settings):
    return Webhook("erp", secret=f"{NEW},{OLD}", **settings)


async def test_a_start_and_a_send_count_once(journal):
    async with serving(journal, erp(starts="collect", sends="paid"), targets=[collect]) as desk:
        start = hook("1", "run.start", target="collect", arguments={"invoice": "7"})
        (id,) = {(await desk.client.post(**start)).json()["run"] for _ in range(2)}
        for number, value in [("2", 25), ("2", 25), ("3", 30), ("3", 30)]:
            sent = hook(number, "run.send", OLD, run=id, topic="paid", value=value)
            assert (await desk.client.post(**sent)).status_code == 200
        assert await (await desk.clerk.get(id)).result() == [25, 30]


async def test_what_is_refused(tmp_path):
    async with serving(tmp_path / "j", erp(starts="collect"), targets=[collect]) as desk:
        for request, status, words in [
            (hook("1", "run.start", "whsec_ZXZl", target="collect"), 403, "No matching signature"),
            (hook("1", "run.start", age=400, target="collect"), 403, "too old"),
            (hook("1", "run.start", target="desk"), 403, "not among the `starts`"),
            (hook("1", "run.send", run="r", topic="paid"), 403, "not among the `sends`"),
            (hook("1", "run.start", target="collect", principal="ana"), 400, "data.principal"),
            (hook("1", "run.stop"), 400, "`type`"),
            ({"url": "/channels/other"}, 404, "no channel"),
        ]:
            reply = await desk.client.post(**request)
            assert reply.status_code == status and words in reply.json()["error"]
        assert await desk.clerk.runs() == []


async def test_questions_and_endings_go_out_in_order_through_failures(journal, monkeypatch):
    monkeypatch.setattr("clerkwork.channels.dispatch.pause_after", lambda tries: 0)
    receiver = Receiver(Response(status_code=500), Response(None, 307, {"location": "/other"}))
    async with listening(receiver) as url, serving(journal, erp(url=url)) as desk:
        run = await desk.clerk.start("desk", "Refund A-17 120")
        (question,) = (await run.wait()).questions
        await at_rest(desk.clerk)
        await run.answer(question, "yes", by=cw.Operator("ana"))
        await run.wait()
        await at_rest(desk.clerk)
    opened, closed, ended = receiver.events
    assert len(receiver.ids) == 5 and len(set(receiver.ids)) == 3
    assert (opened["type"], opened["data"]["question"]["id"]) == ("question.opened", question.id)
    assert (closed["type"], closed["data"]["outcome"]) == ("question.closed", "approved")
    assert (ended["type"], ended["data"]["run"]["result"]) == (
        "run.completed",
        "Done: Refunded 120",
    )


async def test_the_link_of_another_channels_customer_stays_with_them(journal):
    class Chat(Channel):
        async def receive(self, headers, body, inbox):
            await inbox.message(Incoming("1", "kim", "thread", "Unlock", {}))

        async def send(self, message):
            pass

    receiver = Receiver()
    async with listening(receiver) as url, serving(journal, erp(url=url), Chat("chat")) as desk:
        await desk.client.post("/channels/chat")
        await at_rest(desk.clerk)
        await (await desk.clerk.start("desk", "Unlock")).wait()
        await at_rest(desk.clerk)
    assert [each["data"]["link"].split("/")[3] for each in receiver.events] == ["inbox", "answer"]


@pytest.mark.parametrize(("status", "tries"), [(410, 1), (429, 2)])
async def test_the_receivers_wishes_are_followed(tmp_path, status, tries):
    receiver = Receiver(Response(None, status, {"retry-after": "1"}))
    async with listening(receiver) as url, serving(tmp_path / "j", erp(url=url)) as desk:
        await (await desk.clerk.start("desk", "Hello")).wait()
        await at_rest(desk.clerk)
    assert len(receiver.ids) == tries
