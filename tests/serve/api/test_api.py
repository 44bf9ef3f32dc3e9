import asyncio
import json

import httpx2
import pytest
from support import bytes_under, counter
from support.serving import events_of, listening, until
from support.shipping import DIALOGUE, INPUT

BEARER = {"authorization": "Bearer sesame"}
REFUND = {"order": "A-17", "amount": "80.00"}


async def answer(api, state, reply, **more):
    body = {"question": state["questions"][0]["id"], "reply": reply, **more}
    return await api.post(f"/api/runs/{state['id']}/answers?wait=60", json=body)


async def test_incomplete_arguments_are_asked_for(api, start, clerk, tmp_path):
    state = await start("quote_shipping", INPUT, id="q1", attributes={"team": "eu"})
    for kind, _, reply in DIALOGUE:
        assert (state["status"], state["questions"][0]["kind"]) == ("waiting", kind)
        state = (await answer(api, state, reply)).json()
    assert state["result"] == {"price": "37800.00", "currency": "EUR"}
    run = await clerk.get("q1")
    assert state == (await api.get("/api/runs/q1")).json() == (await run.state()).to_json()
    answered = [e.data["by"] for e in await run.events() if e.type == "question.answered"]
    assert answered == ["operator"] * 6
    assert "k-123" not in (await api.get("/api/runs/q1/timeline")).text
    assert b"k-123" not in bytes_under(tmp_path)


async def test_several_questions_take_one_request_and_a_second_reply_conflicts(api, start):
    state = await start("quote_shipping")
    assert (await answer(api, state, "sea", also={"0": 100})).json()["result"]["price"] == "35.00"
    assert (await answer(api, state, "air")).status_code == 409


async def test_a_repeated_start_is_one_run(api, start):
    assert await start("refund", REFUND, id="r") == await start("refund", REFUND, id="r")
    other = await api.post("/api/runs", json={"target": "refund", "id": "r"})
    assert (other.status_code, other.json()["error_type"]) == (409, "Conflict")


async def test_retention_zero_gives_the_result_once(api, start):
    state = await start("quote_shipping", {"mode": "sea", "weight": 100}, retention=0)
    assert state["result"]["price"] == "35.00"
    assert (await api.get(f"/api/runs/{state['id']}")).json()["expired"]


async def test_retention_zero_gives_the_result_to_all_who_already_wait(api, start, clerk):
    await start("await_payment", id="p", retention=0)
    watching, watchers = clerk.database.watching, []
    clerk.database.watching = lambda *more: watchers.append(more) or watching(*more)
    waiters = []
    for path in ["wait?wait=60", "wait?wait=60", "events"]:
        watchers.clear()
        waiters.append(asyncio.create_task(api.get(f"/api/runs/p/{path}")))
        await until(lambda: watchers)
    await api.post("/api/runs/p/send", json={"topic": "paid", "value": 25})
    for response in await asyncio.gather(*waiters):
        assert '"result":25' in response.text
    assert (await api.get("/api/runs/p/wait")).json()["result"] is None


@pytest.mark.parametrize("field", ["links/role", "links/name", "why/expected", "why/without"])
async def test_a_broken_character_is_a_bad_request(api, start, field):
    await start("desk", "Say hello", id="a")
    path, name = field.split("/")
    body, headers = json.dumps({name: "\ud800"}), {"content-type": "application/json"}
    response = await api.post(f"/api/runs/a/{path}", content=body, headers=headers)
    assert (response.status_code, name in response.json()["error"]) == (400, True)


async def test_decline_cancel_send_and_attributes(api, start):
    state = await start("refund", REFUND)
    body = {"question": state["questions"][0]["id"], "reason": "Too late."}
    declined = (await api.post(f"/api/runs/{state['id']}/declines?wait=60", json=body)).json()
    assert declined["error_type"] == "ApprovalRefused" and "Too late." in declined["error"]

    assert (await start("await_payment", id="p"))["status"] == "sleeping"
    labelled = await api.post("/api/runs/p/attributes", json={"attributes": {"team": "eu"}})
    assert labelled.json()["attributes"] == {"team": "eu"}
    await api.post("/api/runs/p/send", json={"topic": "paid", "value": 25})
    assert (await api.get("/api/runs/p/wait")).json()["result"] == 25

    await start("await_payment", id="c")
    assert (await api.post("/api/runs/c/cancel")).json()["status"] == "cancelled"


async def test_wait_gives_the_run_as_it_is_when_the_time_is_up(api):
    counter.HOLD.touch()
    state = (await api.post("/api/runs?wait=0.05", json={"target": "settle"})).json()
    assert state["status"] == "running"
    counter.HOLD.unlink()
    assert (await api.get(f"/api/runs/{state['id']}/wait")).json()["result"] == ["deposit", "rest"]


async def test_lists_filter_and_page(api, start):
    for n in range(5):
        await start("quote_shipping", id=f"q{n}", attributes={"odd": str(n % 2)})
    await start("desk", "Say hello", id="chat")

    async def found(query):
        page = (await api.get(f"/api/runs?{query}")).json()
        return [run["id"] for run in page["runs"]], page["next"]

    assert await found("status=waiting&attribute=odd=0&limit=2") == (["q4", "q2"], "q2")
    assert await found("status=waiting&attribute=odd=0&limit=2&cursor=q2") == (["q0"], None)
    assert await found("recipe=refund-policy@1.2.0") == (["chat"], None)
    first = (await api.get("/api/inbox?limit=3")).json()
    second = (await api.get(f"/api/inbox?cursor={first['next']}")).json()
    assert [q["run"] for q in first["questions"] + second["questions"]] == [
        f"q{n}" for n in range(5)
    ]
    assert (await api.get("/api/inbox?kind=approve")).json() == {"questions": [], "next": None}


async def test_catalogue_health_and_openapi(api):
    contracts = (await api.get("/api/contracts")).json()["contracts"]
    assert contracts[0] == (await api.get("/api/contracts/quote_shipping")).json()
    assert (contracts[0]["kind"], len(contracts[0]["rules"])) == ("function", 3)
    assert (await api.get("/api/health")).json()["queue_depth"] == 0
    document = (await api.get("/openapi.json")).json()
    assert all(path.startswith("/api/") for path in document["paths"])
    assert set(document["paths"]["/api/runs"]["post"]["responses"]) == {"200", "4XX"}
    state = (await api.post("/api/runs", json={"target": "refund"})).json()
    assert set(document["components"]["schemas"]["Run"]["properties"]) == set(state)


async def test_why(api, start):
    state = await start("desk", "Can I return the lamp?")
    report = (await api.post(f"/api/runs/{state['id']}/why", json={"wrong": "approved"})).json()
    assert report["verdict"] == "caused"
    assert counter.POISON in report["causes"][0][0]["text"]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b'{"target": "quote_shiping"}', 404, "Did you mean `quote_shipping`"),
        (b'{"target": "refund", "argumnets": {"key": "k-123"}}', 400, "`argumnets`"),
        (b'{"arguments": {"key": "k-123"}}', 400, "`target`"),
        (b'{"target": "refund", "arguments": {"key": "k-123"', 400, "not valid JSON"),
        (b'["k-123"]', 400, "JSON object"),
        (b"", 400, "JSON object"),
        (b'{"target": "refund", "arguments": [1]}', 400, "mapping"),
        (b'{"target": "refund", "arguments": {"amount": NaN}}', 400, "NaN"),
        (b'{"target": "refund", "arguments": {"order": "\\ud800"}}', 400, "`order`"),
        (b'{"target": "refund", "\\ud800": 1}', 400, ""),
        (b'{"target": "refund", "id": "a b"}', 400, "run id"),
        (b'{"target": "refund", "retention": 7}', 400, "retention"),
        (b'{"target": "refund", "attributes": {"$x": "1"}}', 400, "reserved"),
        (b'{"target": "refund", "deadline": Infinity}', 400, "deadline"),
        (b'{"target": "refund", "arguments": %s}' % (b"[" * 9999 + b"]" * 9999), 400, ""),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_bad_requests_name_the_cause_and_quote_no_value(api, clerk, body, status, says):
    response = await api.post(
        "/api/runs", content=body, headers={"content-type": "application/json"}
    )
    assert (response.status_code, says in response.json()["error"]) == (status, True)
    assert "k-123" not in response.text
    assert await clerk.runs() == []


@pytest.mark.parametrize("query", ["status=done", "statsu=failed", "limit=0", "attribute=team"])
async def test_a_bad_filter_is_refused_rather_than_ignored(api, query):
    assert (await api.get(f"/api/runs?{query}")).status_code == 400


async def test_events_resume_from_the_last_id(app, start):
    state = await start("quote_shipping", {"mode": "sea"})
    path = f"/api/runs/{state['id']}/events"
    async with (
        listening(app) as url,
        httpx2.AsyncClient(base_url=url, headers=BEARER, timeout=60) as api,
    ):
        async with api.stream("GET", path) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            seen = []
            async for event in events_of(response):
                seen.append(event)
                if event["event"] == "question":
                    break
        async with api.stream("GET", path, headers={"last-event-id": seen[-1]["id"]}) as response:
            await answer(api, state, 100)
            seen += [event async for event in events_of(response)]
        assert seen == [event async for event in events_of(await api.get(path))]
        assert seen[-1]["data"]["result"]["price"] == "35.00"
        assert (await api.get(path, headers={"last-event-id": seen[-1]["id"]})).status_code == 204
        assert (await api.get(path, headers={"last-event-id": "what"})).status_code == 400


async def test_a_reader_that_stops_holds_up_no_run_and_is_sent_nothing_more(app, clerk):
    run = await clerk.start("await_payment")
    blocked, sent = asyncio.Event(), []

    async def never_drains(message):
        sent.append(message)
        if message.get("body"):
            blocked.set()
            await asyncio.Future()

    headers = [
        (b"host", b"localhost"),
        (b"authorization", b"Bearer sesame"),
        (b"content-length", b"0"),
    ]
    scope = {"type": "http", "method": "GET", "path": f"/api/runs/{run.id}/events"}
    scope |= {"headers": headers, "query_string": b""}
    reader = asyncio.create_task(app(scope, asyncio.Future, never_drains))
    await blocked.wait()
    await run.send("paid", 5)
    assert await run.result() == 5
    assert not any(b"completed" in message.get("body", b"") for message in sent)
    reader.cancel()


async def test_mcp_is_served_behind_the_token(app, clerk):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with listening(app) as url, httpx2.AsyncClient(timeout=60) as http:
        assert (await http.post(f"{url}/mcp", json={})).status_code == 401
        http.headers.update(BEARER)
        async with Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client:
            result = await client.call_tool("quote_shipping", {"mode": "sea", "weight": 100})
    assert result.structured_content["price"] == "35.00"
    assert [run.summary.principal for run in await clerk.runs()] == ["mcp"]
