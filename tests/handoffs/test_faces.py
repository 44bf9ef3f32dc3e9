import pytest
from support import clerkwork
from support.help_desk import ANA, BEN, CUSTOMER, HANDED_OFF, said
from support.serving import client_of

import clerkwork as cw
from clerkwork.folder import open_folder
from clerkwork.serve import create_app

PEOPLE = {who.id: who for who in (CUSTOMER, ANA, BEN, cw.Principal("c-2"))}
FROM_A_PAGE = {"origin": "http://localhost"}


@pytest.fixture
def app(clerk):
    return create_app(clerk, authenticate=lambda r: PEOPLE.get(r.headers.get("who")), guests=True)


async def test_staff_work_from_the_api(app, clerk):
    await said(clerk, "desk: to support")
    async with client_of(app, who="ana") as ana, client_of(app, who="ben") as ben:
        (held,) = (await ana.get("/api/inbox")).json()["conversations"]
        assert (held["id"], held["unanswered"]) == ("c", "desk: to support")
        reply = {"text": "Hello", "id": "m1"}
        first = await ana.post("/api/conversations/c/replies", json=reply)
        assert (await ana.post("/api/conversations/c/replies", json=reply)).json() == first.json()
        assert (await ben.post("/api/conversations/c/replies", json=reply)).status_code == 409
        assert (await ben.get("/api/handoffs")).json()["conversations"][0]["taken_by"] == "ana"
        for who in ("c-1", "c-2"):
            refused = await ana.post("/api/conversations/c/hand-back", headers={"who": who})
            assert refused.status_code == 403
        assert (await ana.post("/api/conversations/c/hand-back")).status_code == 200
        assert (await ana.get("/api/handoffs")).json() == {"conversations": [], "next": None}


async def test_staff_work_from_the_console_and_the_customer_learns_no_name(app, clerk):
    await said(clerk, "desk: to support")
    async with client_of(app, who="ana") as ana, client_of(app, who="c-1") as customer:
        assert "Waiting for a member of staff" in (await customer.get("/chat/c")).text
        assert 'href="/handoffs/c"' in (await ana.get("/inbox")).text
        await ana.post("/handoffs/c", data={"text": "<b>Hello</b>"})
        assert HANDED_OFF in (await ana.get("/handoffs/c")).text
        assert "is dealing with" in (await ana.get("/handoffs/c", headers={"who": "ben"})).text
        assert (await customer.get("/handoffs/c")).status_code == 303
        await ana.post("/handoffs/c/back", data={"note": "A difficult one"})
        page = (await customer.get("/chat/c")).text
        assert "&lt;b&gt;Hello" in page and ">ana<" not in page.lower() and "difficult" not in page


async def test_guests_chat_follows_them_only_from_their_own_browser(app, clerk):
    line = {"agent": "desk", "text": "My boiler leaks"}
    async with client_of(app, **FROM_A_PAGE) as browser, client_of(app, **FROM_A_PAGE) as other:
        await browser.post("/chat/c", data=line)
        copied = dict(browser.cookies)
        assert "boiler" in (await browser.get("/chat/c")).text
        for headers in ({}, {"who": "c-1"}):
            assert "boiler" not in (await other.get("/chat/c", headers=headers)).text
            assert (await other.post("/chat/c", data=line, headers=headers)).status_code == 403

        assert (await browser.post("/chat/c", data=line, headers={"who": "c-1"})).status_code == 303
        assert [run.summary.principal for run in await clerk.runs()] == ["c-1", "c-1"]
        assert not browser.cookies
        other.cookies = copied
        assert "boiler" not in (await other.get("/chat/c", headers={"who": "c-2"})).text
        assert (await other.get("/api/inbox", headers={"authorization": "x"})).status_code == 401


def folder_with(path, handoffs):
    for name, text in {"agents/billing": "", "agents/helper": "stream = true"}.items():
        (path / name).mkdir(parents=True)
        (path / name / "agent.toml").write_text(text)
    (path / "agent.toml").write_text(f'name = "desk"\nmodel = "openai:m"\nhandoffs = {handoffs}\n')
    return path


async def test_folder_tells_handoffs_from_sub_agents(tmp_path):
    async with open_folder(folder_with(tmp_path, '["billing", {role = "support"}]')) as folder:
        assert list(folder.agent.handoffs) == ["billing", "support"]
        assert [target.name for target in folder.targets] == ["helper", "desk"]
        assert folder.agent.functions["helper"].stream


@pytest.mark.parametrize(
    ("handoffs", "problem"),
    [
        ('["Billing"]', "billing"),
        ('"billing"', "a list"),
        ("[3]", "name in quotes"),
        ('[{role = "a", mesage = "b"}]', "message"),
        ("[{role = 3}]", "needs a role"),
    ],
)
async def test_folder_names_the_line_of_a_bad_handoff(tmp_path, handoffs, problem):
    with pytest.raises(cw.UsageError, match=f"agent.toml, line 3.*{problem}"):
        async with open_folder(folder_with(tmp_path, handoffs)):
            pass


async def test_staff_work_from_the_command_line(clerk, tmp_path):
    def run(*words):
        return clerkwork("handoffs", *words, "--journal", "runs.db", cwd=tmp_path)

    await said(clerk, "desk: to support")
    assert run("reply", "c", "Hello", "--as", "ana").returncode == 0
    assert run("show", "c").stdout.endswith("staff: Hello\n")
    assert "operator:ana is dealing" in run("back", "c").stderr
