"""Who is told what became of a question, and what a reply that comes twice does."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import pytest
from support import counter, hotel
from support.serving import client_of

import clerkwork as cw
from clerkwork.agents.models.protocol import Reply
from clerkwork.explain.search.criteria import stated
from clerkwork.serve import create_app
from clerkwork.serve.console.controls import Posted, control_for
from clerkwork.serve.console.html_form import HtmlForm

USERS = {
    "cy": cw.Principal("cy"),
    "di": cw.Principal("di"),
    "mo": cw.Principal("mo", roles=["manager"]),
    "ny": cw.Principal("ny", roles=["manager"]),
    "op": cw.Operator("op"),
}


@pytest.fixture
async def clerk(journal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    targets = [hotel.back_office, hotel.porter, hotel.pay_twice, counter.refund]
    async with cw.Clerk(journal, targets) as clerk:
        yield clerk


@pytest.fixture
async def send(clerk):
    app = create_app(clerk, authenticate=lambda request: USERS[request.headers["x-user"]])
    async with client_of(app) as client:

        async def send(who, path, **body):
            method = "POST" if body else "GET"
            return await client.request(method, path, headers={"x-user": who}, **body)

        yield send


async def test_a_customer_reaches_the_main_agent_and_no_sub_agent(send):
    for who in ("cy", "op"):
        assert "With Porter" in (await send(who, "/chat")).text
    assert "Back office" not in (await send("cy", "/chat")).text
    assert "back_office" not in (await send("cy", "/api/contracts")).text
    for path, body in [
        ("/api/runs", {"json": {"target": "back_office", "arguments": "Hi"}}),
        ("/chat/c", {"data": {"agent": "back_office", "text": "Hi"}}),
        ("/forms/back_office", {"data": {"id": "f", "v.message": "Hi"}}),
    ]:
        assert (await send("cy", path, **body)).status_code == 403, path


async def test_people_list_only_their_own_conversations(send, clerk):
    for who, conversation, text in [
        ("cy", "a", "One"),
        ("di", "b", "Two"),
        ("cy", "c", "Three"),
        ("cy", "a", "Four"),
    ]:
        await (
            await clerk.say("porter", text, conversation=conversation, principal=USERS[who])
        ).result()
    page = (await send("cy", "/chats")).text
    assert 0 < page.find("One") < page.find("Three") and "Two" not in page and "Four" not in page
    assert "No chats yet" in (await send("op", "/chats")).text


async def test_an_approver_who_is_too_late_learns_who_decided_and_a_customer_does_not(send, clerk):
    run = await clerk.start("refund", {"order": "A-1", "amount": 5}, principal=USERS["cy"], id="r")
    fields = {"question": (await run.wait()).questions[0].id, "verdict": "yes"}
    for _ in range(2):
        assert (await send("mo", "/runs/r/answers", data=fields | {"id": "1"})).status_code == 303
    late = await send("ny", "/runs/r/answers", data=fields | {"id": "2", "decline": "yes"})
    assert late.status_code == 409 and "already approved by mo" in late.text
    page = (await send("ny", "/inbox/r")).text
    assert "approved by mo" in page and "Refunded" not in page
    assert "by mo" not in (await send("cy", "/inbox/r")).text
    assert (await send("di", "/inbox/r")).status_code == 303


async def test_a_reply_that_is_repeated_with_its_id_counts_once(send, clerk):
    run = await clerk.start("pay_twice", {"to": "x"}, id="p")
    first = {"question": (await run.wait()).questions[0].id, "reply": "yes", "id": "one"}
    for _ in range(2):
        state = (await send("op", "/api/runs/p/answers?wait=60", json=first)).json()
        assert state["questions"][0]["arguments"]["amount"] == 900
    assert (await send("op", "/api/runs/p/answers", json=first | {"id": "two"})).status_code == 409
    for _ in range(2):
        await run.decline(state["questions"][0]["id"], id="three")
    assert (await run.wait()).status == "failed"


@pytest.mark.parametrize(
    ("reply", "selected", "is_found"),
    [
        ("It is **fully** _approved_.", "is fully approved.", True),
        ("## Steps\n1. Pay `now`\n2. Leave", "Steps Pay now Leave", True),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a b 1 2", True),
        ("2*3 is 6", "23", False),
        ("It is fine", "*", False),
    ],
)
async def test_why_finds_words_as_the_page_drew_them(reply, selected, is_found):
    assert await stated(selected, None, None, read_calls=False).is_wrong(Reply(reply)) is is_found


async def test_a_chat_stands_in_the_order_in_which_it_was_said(send, clerk):
    first = await clerk.start("porter", "Pay Ann", conversation="c", principal=USERS["cy"])
    asked = (await first.wait()).questions[0]
    await (await clerk.start("porter", "Hours", conversation="c", principal=USERS["cy"])).wait()
    await first.decline(asked, "Too dear")
    await first.wait()
    page = (await send("cy", "/chat/c")).text
    places = [page.index(each) for each in ("Pay Ann", "said: Hours", "Too dear", "for you.")]
    assert places == sorted(places)


async def test_a_customer_is_told_what_waits_for_staff(send, clerk):
    run = await clerk.start("refund", {"order": "A-1", "amount": 5}, principal=USERS["cy"], id="r")
    await run.wait()
    assert "someone else to approve: Refund." in (await send("cy", "/inbox/r")).text


@cw.function
def meet(at: datetime) -> str:
    return at.isoformat()


def test_the_name_of_every_zone_can_be_read():
    for zone in sorted(name for name in available_timezones() if "/" in name):
        posted = Posted([("v.at", f"1 July 2027 at 14:00 {zone}")])
        expected = datetime(2027, 7, 1, 14, tzinfo=ZoneInfo(zone))
        assert datetime.fromisoformat(HtmlForm(meet.contract, posted).values["at"]) == expected


@pytest.mark.parametrize(
    ("hour", "zone"),
    [("2027-11-07T01:30", "America/Port-au-Prince"), ("2027-03-14T02:30", "America/New_York")],
)
async def test_an_hour_at_a_clock_change_is_asked_about(journal, hour, zone):
    form = HtmlForm(meet.contract, Posted([("v.at", hour), ("zone", zone)]))
    offered = {value for value, _ in form.top.parts[0].readings.options}
    assert form.unreadable and offered == {f"{hour}:00-04:00", f"{hour}:00-05:00"}
    async with cw.Clerk(journal, [meet]) as clerk:
        run = await clerk.start(meet, {}, id="r", timezone="Europe/Berlin")
        fields = {"question": (await run.wait()).questions[0].id, "zone": zone}
        async with client_of(create_app(clerk, token="t"), authorization="Bearer t") as client:
            await client.post("/runs/r/answers", data=fields | {"reply": hour})
        asked = (await run.wait()).questions[0].text
        assert "UTC-04:00" in asked and "UTC-05:00" in asked


async def test_a_page_refuses_in_plain_words_and_the_api_names_the_action(clerk):
    async with client_of(create_app(clerk, authenticate=lambda _: USERS["cy"])) as client:
        page = await client.get("/forms/pay_twice", headers={"accept": "text/html"})
        assert page.status_code == 403 and "You may not start this." in page.text
        assert "the action `start` on pay_twice" in (await client.get("/forms/pay_twice")).text


@cw.function(approval=True)
def ship(items: list[dict[str, str | int]]) -> None: ...


async def test_an_approval_lays_out_groups_and_keeps_each_value_exact(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [ship]) as clerk:
        await (await clerk.start(ship, {"items": [{"post_code": "5", "n": 5}]}, id="r")).wait()
        async with client_of(create_app(clerk, token="t"), authorization="Bearer t") as client:
            page = (await client.get("/inbox/r")).text
    assert "<ol><li><dl><dt>post code</dt><dd>&#34;5&#34;</dd><dt>n</dt><dd>5</dd>" in page


async def test_someone_signed_out_of_the_host_app_is_told_where_to_sign_in(clerk):
    async with client_of(create_app(clerk, authenticate=lambda _: None)) as client:
        page = await client.get("/chat", headers={"accept": "text/html"})
    assert page.status_code == 401 and "Bearer" not in page.text
    assert "Sign in to the site that this page belongs to" in page.text


async def test_runs_and_their_steps_are_named_in_words(send, clerk):
    await (await clerk.start("pay_twice", {"to": "x"}, id="p")).wait()
    for path in ("/runs", "/runs/p", "/inbox", "/inbox/p"):
        page = (await send("op", path)).text
        assert "Pay twice" in page and "pay_twice" not in page and "pay_out" not in page, path
    assert "Pay out" in (await send("op", "/runs/p")).text


async def test_the_search_box_finds_attributes_in_any_case(send, clerk):
    labels = {"customer": "Ann Lee", "Town": "Évora", "tier": "gold", "Tier": "Gold"}
    await clerk.start("pay_twice", {"to": "x"}, id="p", attributes=labels)
    for text, count in [
        ("customer=ann lee", 1),
        ("  CUSTOMER =  ann   LEE ;town= évora , tier=GOLD", 1),
        ("customer=ann", 0),
        ('customer="Ann Lee"', 1),
        ("customer=Ann Lee tier=silver", 0),
    ]:
        assert (await send("op", f"/runs?q={text}")).text.count('id="run-p"') == count, text
    assert await clerk.runs(attributes={"customer": "ann lee"}) == []


def test_a_value_to_correct_is_not_replaced_by_the_default():
    schema = {"type": "integer", "maximum": 5, "default": 1}
    shown = [
        control_for(cw.Question(kind, "", schema=schema), "r") for kind in ("missing", "correct")
    ]
    assert [control.text for control in shown] == ["1", ""]
