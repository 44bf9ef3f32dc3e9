"""An app that mounts ours, with its own users; and outsiders, who have only a link."""

import time
from contextlib import AsyncExitStack

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.serving import client_of

import clerkwork as cw
from clerkwork.errors import JournalUnavailable
from clerkwork.serve import create_app, default_policy

USERS = {
    "cy": cw.Principal("cy"),
    "di": cw.Principal("di"),
    "mo": cw.Principal("mo", roles=["manager"]),
    "op": cw.Operator("op"),
}


@pytest.fixture
async def users(clerk):
    async def authenticate(request):
        return USERS.get(request.headers.get("x-user"))

    async def allow(who, action):
        return (action.name, action.target) == ("start", "quote_shipping") or default_policy(
            who, action
        )

    shop = Starlette(
        routes=[Mount("/desk", create_app(clerk, authenticate=authenticate, allow=allow))]
    )
    async with AsyncExitStack() as stack:
        clients = {name: client_of(shop, **{"x-user": name}) for name in [*USERS, "nobody"]}
        for client in clients.values():
            client.base_url = "http://localhost/desk"
            await stack.enter_async_context(client)
        yield clients


async def reply(client, run, question, text):
    body = {"question": question["id"], "reply": text}
    return await client.post(f"/api/runs/{run}/answers?wait=60", json=body)


async def test_people_see_and_answer_only_their_own_runs(users, start):
    cy, di = users["cy"], users["di"]
    assert (await users["nobody"].get("/api/runs")).status_code == 401
    state = (
        await cy.post("/api/runs?wait=60", json={"target": "quote_shipping", "id": "c"})
    ).json()
    ownerless = await start("quote_shipping", id="o")
    assert state["principal"] == "cy"
    for run, question in [("c", state["questions"][0]), ("o", ownerless["questions"][0])]:
        for path in ["", "/wait", "/events", "/timeline"]:
            assert (await di.get(f"/api/runs/{run}{path}")).status_code == 403
        for path in ["cancel", "why", "links"]:
            assert (await di.post(f"/api/runs/{run}/{path}")).status_code == 403
        assert (await reply(di, run, question, "air")).status_code == 403
        assert (await di.get(f"/live?run={run}")).status_code == 403
        assert question["text"] not in (await di.get(f"/runs/{run}", follow_redirects=True)).text
    assert (await di.get("/api/runs?principal=cy")).json()["runs"] == []
    assert (await di.get("/api/inbox")).json()["questions"] == []
    assert [run["id"] for run in (await cy.get("/api/runs")).json()["runs"]] == ["c"]
    assert (await cy.get("/api/runs/c/timeline")).status_code == 403
    assert (await reply(cy, "c", state["questions"][0], "air")).status_code == 200


@pytest.mark.parametrize(
    "body",
    [
        {"target": "refund"},
        {"target": "refun"},
        {"target": "quote_shipping", "principal": {"id": "mo"}},
        {"target": "quote_shipping", "retention": 0},
        {"target": "quote_shipping", "attributes": {"vip": "yes"}},
    ],
)
async def test_what_a_customer_may_not_start(users, clerk, body):
    response = await users["cy"].post("/api/runs", json=body)
    assert response.status_code == 403 and "refund`" not in response.text
    assert await clerk.runs() == []


async def test_a_manager_approves_what_a_customer_cannot(users, clerk):
    cy, mo = users["cy"], users["mo"]
    await cy.post("/chat/talk", data={"agent": "desk", "text": "Pay me back"})
    (run,) = await clerk.runs()
    state = await reply(cy, run.id, (await run.wait()).questions[0].to_json(), "80")
    assert (state.json()["status"], state.json()["questions"]) == ("waiting", [])
    (approval,) = (await mo.get("/api/inbox")).json()["questions"]
    assert (await reply(cy, run.id, approval, "yes")).status_code == 403
    assert (
        await users["di"].post("/chat/talk", data={"agent": "desk", "text": "Hi"})
    ).status_code == 403
    assert "Pay me back" not in (await users["di"].get("/chat/talk")).text
    page = (await mo.get(f"/inbox/{run.id}")).text
    assert "Approve" in page and "Pay me back" not in page

    approved = (await reply(mo, run.id, approval, "yes")).json()
    assert (approved["status"], approved["result"]) == ("completed", None)
    assert (await reply(mo, run.id, approval, "no")).status_code == 409
    assert [e.data["by"] for e in await run.events() if e.type == "question.answered"] == [
        "cy",
        "mo",
    ]
    page = (await cy.get("/chat/talk")).text
    assert "<strong>settled</strong>" in page and "go ahead" not in page


async def test_only_an_operator_is_told_what_is_wrong_with_the_journal(users, clerk, caplog):
    async def fail(*_):
        raise JournalUnavailable("The disk of /data/runs.db is full.")

    clerk.get = fail
    for name, told in [("op", True), ("cy", False)]:
        response = await users[name].get("/inbox/any")
        assert (response.status_code, "runs.db" in response.text) == (503, told)
    assert "runs.db" in caplog.text


async def test_links_keep_the_mount_point(users, start):
    await start("quote_shipping", id="q")
    for path in ["/", "/runs", "/runs/q", "/inbox/q", "/forms", "/forms/refund", "/chat", "/chats"]:
        page = (await users["op"].get(path)).text
        assert page.count('="/') == page.count('="/desk/') + page.count('name="after"') > 0, path
    url = (await users["op"].post("/api/runs/q/links")).json()["url"]
    assert (await users["nobody"].get(url)).status_code == 200


async def test_a_link_answers_its_holders_questions_and_shows_nothing_else(app, api, start, clerk):
    state = await start("refund", {"order": "A-17"}, id="r", attributes={"risk": "fraudster"})
    other = await start("refund", {"order": "B-2"})
    url = (await api.post("/api/runs/r/links", json={"name": "Kim"})).json()["url"]
    run = await clerk.get("r")
    async with client_of(app) as outsider:
        page = (await outsider.get(url)).text
        assert "amount" in page and not any(word in page for word in ["A-17", "fraudster", "Inbox"])
        wrong_run = await outsider.post(
            url, data={"question": other["questions"][0]["id"], "reply": "1"}
        )
        assert wrong_run.status_code == 409
        await outsider.post(url, data={"question": state["questions"][0]["id"], "reply": "80"})
        (approval,) = (await run.wait()).questions
        assert approval.id not in (await outsider.get(url)).text
        yes = {"question": approval.id, "verdict": "yes"}
        assert (await outsider.post(url, data=yes)).status_code == 409
        note = url.rpartition("/")[2]
        assert (
            await outsider.get("/api/runs/r", headers={"authorization": f"Bearer {note}"})
        ).status_code == 401
        assert (
            await outsider.get("/runs/r", headers={"cookie": f"clerkwork={note}"})
        ).status_code == 401

        managers = (
            await api.post("/api/runs/r/links", json={"role": "manager", "name": "Mo"})
        ).json()
        await outsider.post(managers["url"], data=yes)
        assert await run.result() not in (await outsider.get(url)).text
    assert [e.data["by"] for e in await run.events() if e.type == "question.answered"] == [
        "link:Kim",
        "link:Mo",
    ]


async def test_a_link_expires_and_cannot_be_altered(app, api, start, clerk):
    await start("refund", id="r")
    url = (await api.post("/api/runs/r/links", json={"expires_in": 600})).json()["url"]
    assert (await api.post("/api/runs/r/links", json={"expires_in": 1e12})).status_code == 400
    async with client_of(app, accept="text/html") as outsider:
        assert (await outsider.get(url)).status_code == 200
        assert (await outsider.get(url[:-1])).status_code == 401
        clerk.database.clock = lambda: time.time() + 601
        expired = await outsider.get(url)
        assert expired.status_code == 401 and "expired" in expired.text


@pytest.mark.parametrize(("given", "status"), [(False, 401), ("", 401), (True, 500), ("cy", 500)])
async def test_a_hook_that_gives_no_principal_lets_nobody_in(clerk, given, status):
    async with client_of(create_app(clerk, authenticate=lambda request: given)) as client:
        assert (await client.post("/api/runs", json={"target": "desk"})).status_code == status
    assert await clerk.runs() == []


async def test_the_inbox_finds_each_persons_questions_on_either_store(journal):
    role = 'night_"shift"\\%'

    @cw.function(approval=cw.Approval(role=role))
    async def unlock(door: str) -> None: ...

    users = USERS | {"ni": cw.Principal("ni", [role]), "near": cw.Principal("near", ["night%"])}
    async with cw.Clerk(journal, [unlock]) as clerk:
        await (await clerk.start(unlock, id="asks", principal=users["cy"])).wait()
        await (await clerk.start(unlock, {"door": "A"}, id="approval")).wait()
        app = create_app(clerk, authenticate=lambda request: users[request.headers["x-user"]])
        expected = {"cy": ["asks"], "ni": ["approval"], "near": [], "op": ["asks", "approval"]}
        for name, runs in expected.items():
            async with client_of(app, **{"x-user": name}) as client:
                found = (await client.get("/api/inbox")).json()["questions"]
                assert [question["run"] for question in found] == runs
                assert (await client.get("/inbox?kind=approve")).status_code == 200
                for path in ["/api/runs/%00", "/api/runs?name=%00", "/api/inbox?kind=%00"]:
                    assert (await client.get(path)).status_code < 500, path
