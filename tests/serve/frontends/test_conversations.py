"""Conversations over plain HTTP, with a scripted model."""

import asyncio
import base64

import httpx2
import pytest
from support.serving import events_of, until
from support.shop_chat import HOURS, PNG

C = "/api/conversations/c"
LEE = {"x-user": "lee"}


async def say(client, text, wait=20, **more):
    response = await client.post(f"{C}/messages?wait={wait}", json={"text": text, **more})
    assert response.status_code == 200, response.text
    return response.json()


async def test_a_line_answers_the_open_question_and_a_repeat_counts_once(kim, shop):
    first = await say(kim, "pay", agent="desk", id="1")
    for _ in range(2):
        state = await say(kim, "450", id="2")
        assert (state["id"], state["questions"][0]["kind"]) == (first["id"], "approve")
    stale = {"text": "yes", "shown": [first["questions"][0]["id"]]}
    assert (await kim.post(f"{C}/messages", json=stale)).status_code == 409
    await asyncio.gather(*(say(kim, "yes", id="3") for _ in range(2)))
    view = (await kim.get(C)).json()
    assert [m["role"] for m in view["messages"]] == ["person", "agent"] * 3
    assert (shop.paid, view["questions"], view["status"]) == ([450], [], "completed")


async def test_a_customer_has_only_their_own(kim):
    await say(kim, "refund")
    await say(kim, "never mind")
    page = await kim.get(C)
    assert [m["text"] for m in page.json()["messages"]][:2] == ["refund", "never mind"]
    assert "discretion" not in page.text
    (listed,) = (await kim.get("/api/conversations")).json()["conversations"]
    assert (listed["id"], listed["opening"]) == ("c", "refund")
    assert (await kim.get("/api/conversations", headers=LEE)).json()["conversations"] == []
    for method, path in [("GET", ""), ("GET", "/events"), ("POST", "/stop"), ("POST", "/messages")]:
        line = {"agent": "desk", "text": "yes"}
        assert (await kim.request(method, C + path, headers=LEE, json=line)).status_code == 403
    assert (await kim.get("/api/conversations/other")).status_code == 404


async def test_events_go_on_from_a_cursor_in_the_middle_of_a_reply(kim, url, shop):
    async def read(last, **headers):
        async with web.stream("GET", f"{url}{C}/events", headers=headers) as response:
            seen = []
            async for event in events_of(response):
                seen.append(event)
                if event["event"] == last:
                    return seen
            pytest.fail(f"The stream ended without {last}.")

    shop.gate.clear()
    await say(kim, "Hours?", wait=0)
    async with httpx2.AsyncClient(headers={"x-user": "kim"}) as web:
        before = await read("text")
        shop.gate.set()
        after = await read("completed", **{"last-event-id": before[-1]["id"]})
    assert "".join(e["data"]["text"] for e in before + after if e["event"] == "text") == HOURS
    for cursor in ("soon", "1~1:x"):
        assert (await kim.get(f"{C}/events", params={"after": cursor})).status_code == 400


async def test_stop_ends_the_turn_and_leaves_one_that_waits_for_staff(kim, shop, clerk):
    await say(kim, "refund")
    shop.gate.clear()
    await say(kim, "Hours?", wait=0)
    await until(lambda: len(shop.prompts) == 2)
    for _ in range(2):
        assert (await kim.post(f"{C}/stop")).json()["status"] == "cancelled"
    assert [run.status for run in await clerk.runs()] == ["cancelled", "waiting"]


async def test_a_photo_of_usual_size_is_uploaded_once(kim, shop):
    photo = {"file": ("lamp.jpg", PNG + bytes(5 * 2**20), "image/jpeg")}
    for _ in range(2):
        sent = await kim.post(f"{C}/messages?wait=20", data={"id": "1"}, files=photo)
        assert sent.json()["result"] == "A fine picture."
    message, _ = (await kim.get(C)).json()["messages"]
    assert message["attachments"] == [{"name": "lamp.jpg", "media_type": "image/png"}]
    await say(kim, "login")
    with_secret = await kim.post(f"{C}/messages", data={"text": "Kiwi-779x"}, files={"f": PNG})
    assert with_secret.status_code == 409 and len(shop.prompts) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": " "}, "needs a `text`"),
        ({"txt": "Hi"}, "`txt`"),
        ({"attachments": [{"data": "bm90IGEgcGljdHVyZQ=="}]}, "PNG, JPEG"),
        ({"attachments": [{"data": "?"}]}, "base64"),
        ({"attachments": [{"data": base64.b64encode(PNG).decode()}] * 21}, "20 files"),
        ([], "JSON object"),
    ],
)
async def test_a_bad_message_says_why(kim, body, cause):
    response = await kim.post(f"{C}/messages", json=body)
    assert response.status_code == 400 and cause in response.json()["error"]


async def test_a_page_on_a_listed_origin_may_call_and_no_other(kim):
    asks = {"access-control-request-method": "POST", "access-control-request-headers": "x-user"}
    ours, theirs = {"origin": "https://shop.example"}, {"origin": "https://other.example"}
    preflight = await kim.options(f"{C}/messages", headers=ours | asks | {"x-user": ""})
    refusal = await kim.get(C, headers=ours | {"x-user": ""})
    assert (preflight.status_code, refusal.status_code) == (200, 401)
    assert refusal.headers["access-control-allow-origin"] == "https://shop.example"
    foreign = await kim.post(f"{C}/messages", json={"text": "pay"}, headers=theirs)
    assert foreign.status_code == 403 and "access-control-allow-origin" not in foreign.headers
