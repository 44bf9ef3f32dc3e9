import asyncio
import json
import socket
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr
from support.waiting import status_of, until

import clerkwork as cw
from clerkwork import fleet
from clerkwork.errors import UsageError
from clerkwork.fleet.collecting import SnapshotCollector
from clerkwork.fleet.settings import Settings
from clerkwork.testing import ScriptedModel

TOKEN = "cwm_the-token-of-this-machine"
SHARED = {"machine": "laptop", "agents": True}


@cw.function
def weigh(weight: int) -> int:
    if weight < 0:
        raise ValueError("negative")
    return weight


@cw.function
def note(text: str, key: SecretStr | None = None) -> str:
    return text


@cw.workflow
async def nap(ctx: cw.Context) -> None:
    await ctx.sleep(timedelta(days=1))


@pytest.fixture
async def clerk(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        yield clerk


async def settled(clerk, target, arguments=None, status=None, **terms):
    run = await clerk.start(target, arguments, **terms)
    await (status_of(run, status) if status else run.wait())
    return run


@pytest.fixture
async def any_clerk(journal):
    async with cw.Clerk(journal) as clerk:
        yield clerk


async def shown(clerk, *fields):
    snapshot = await fleet.preview(clerk.database, SHARED)
    return [tuple(agent[field] for field in fields) for agent in snapshot.agents]


async def test_each_status_is_published_with_blocked_first(any_clerk):
    clerk, release = any_clerk, asyncio.Event()

    @cw.function
    async def grind() -> None:
        await release.wait()

    await settled(clerk, weigh, id="asks")
    await clerk.start(grind, id="works")
    await settled(clerk, nap, status="sleeping", id="sleeps")
    await settled(clerk, weigh, {"weight": 1}, id="ends")
    await settled(clerk, weigh, {"weight": -1}, id="fails")
    await settled(clerk, nap, status="failed", id="late", deadline=0.01)
    await (await settled(clerk, weigh, id="stopped")).cancel()
    agents = await shown(clerk, "kind", "run_id", "state", "activity")
    release.set()
    assert agents == [
        ("run", "asks", "running", "blocked"),
        ("run", "works", "running", "working"),
        ("run", "sleeps", "running", "idle"),
        ("run", "stopped", "abandoned", "done"),
        ("run", "late", "timeout", "done"),
        ("run", "fails", "failed", "done"),
        ("run", "ends", "completed", "done"),
    ]


async def test_a_conversation_is_one_session(journal):
    async with cw.Clerk(journal) as clerk:
        for turn in (1, 2):
            await settled(clerk, weigh, {"weight": turn}, id=f"q{turn}", conversation="quiet")
        await settled(clerk, weigh, id="s1", conversation="stuck")
        await settled(clerk, weigh, {"weight": 1}, id="s2", conversation="stuck")
    async with cw.Clerk(journal, worker=False) as clerk:
        await clerk.start(weigh, {"weight": 1}, id="b1", conversation="busy")
        assert await shown(clerk, "kind", "session_id", "run_id", "state", "activity") == [
            ("session", "stuck", "s1", "parked", "blocked"),
            ("session", "busy", "b1", "live", "working"),
            ("session", "quiet", "q2", "parked", "idle"),
        ]


async def test_model_task_and_repository(journal):
    async with cw.Clerk(journal, worker=False) as clerk:
        labels = {"task": "JIRA-12", "repository": "acme/shop", "team": "eu"}
        for name, model in [("a", "openai:gpt-5"), ("b", "openai-chat:/home/ann/m.gguf")]:
            await clerk.start(cw.Agent(name, model=model), "Hello", attributes=labels)
        assert await shown(clerk, "model", "task", "repository") == [
            ("", "JIRA-12", "acme/shop"),
            ("openai:gpt-5", "JIRA-12", "acme/shop"),
        ]


async def test_agents_are_a_second_opt_in(clerk, wire):
    await settled(clerk, weigh, id="private-run")
    await fleet.publish(clerk.database, {"hub": wire.url, "machine": "laptop"}, token=TOKEN)
    sent = json.loads(wire.bodies[0])
    assert (sent["machine"], sent["shares_agents"], sent["agents"]) == ("laptop", False, [])
    assert f"Authorization: Bearer {TOKEN}" in wire.heads[0]


async def test_at_most_200_leave_and_an_old_blocked_one_is_among_them(clerk):
    await settled(clerk, weigh, id="old")
    await asyncio.gather(*(settled(clerk, weigh, {"weight": n}) for n in range(199)))
    for _ in range(300):
        await clerk.start(weigh, {"weight": 1}, conversation="long")
    snapshot = await fleet.preview(clerk.database, SHARED)
    assert (len(snapshot.agents), snapshot.truncated) == (200, True)
    assert snapshot.agents[0]["run_id"] == "old"
    assert [agent["session_id"] for agent in snapshot.agents].count("long") == 1


async def test_exactly_200_are_not_flagged(clerk):
    await asyncio.gather(*(settled(clerk, weigh, {"weight": n}) for n in range(200)))
    snapshot = await fleet.preview(clerk.database, SHARED)
    assert (len(snapshot.agents), snapshot.truncated) == (200, False)


ENVIRONMENT = {
    "PAYMENTS_API_KEY": "MARKERsk1234",
    "DATABASE_URL": "postgresql://app:MARKERpw99@db/app",
    "SOMETHING_ELSE": "MARKER-plain-variable-0123",
}
SEALED, MARKED_TOKEN = "MARKERsealed", "cwm_MARKERtoken"
secrets = st.sampled_from(
    ["MARKERsk1234", "MARKERpw99", ENVIRONMENT["SOMETHING_ELSE"], SEALED, MARKED_TOKEN]
)
disguised = st.builds(str.format, st.sampled_from(["{}", "job-{}", "acme/{}", "{}.1"]), secrets)
ids = st.builds(str.format, st.sampled_from(["{}", "job-{}", "a:{}"]), secrets) | st.just("plain")
paths = st.sampled_from(
    [
        "/home/MARKER/m.gguf",
        "~/MARKER",
        "C:/Users/MARKER",
        "C:\\MARKER",
        "ollama:/srv/MARKER",
        "../MARKER",
        "MARKER/..",
        "a/../MARKER",
        "https://u:MARKER@h/x",
    ]
)
prose = st.text(st.characters(codec="utf-8"), max_size=20).map("Refund MARKER {}".format)
planted = disguised | paths | prose


@settings(max_examples=50)
@given(ids, st.none() | ids, st.lists(planted, min_size=6, max_size=6))
def test_nothing_planted_reaches_the_wire(wire, monkeypatch, run_id, conversation, values):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    model, task, repository, key, other, text = values

    @cw.workflow(name="MARKER_workflow")
    async def chore(ctx: cw.Context, text: str, key: SecretStr) -> None:
        await ctx.call(note, key=key)

    chore.manifest = lambda: {"model": model, "instructions": text}

    async def plant_and_publish(folder):
        async with cw.Clerk(Path(folder, "MARKER.db")) as clerk:
            await settled(
                clerk,
                chore,
                {"text": text, "key": SEALED},
                id=run_id,
                conversation=conversation,
                principal=cw.Principal("MARKER"),
                attributes={"task": task, "repository": repository, key: other, "model": other},
            )
            await fleet.publish(clerk.database, SHARED | {"hub": wire.url}, token=MARKED_TOKEN)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(plant_and_publish(folder))
    assert [agent["activity"] for agent in json.loads(wire.bodies[-1])["agents"]] == ["blocked"]
    assert b"MARKER" not in wire.bodies[-1]
    assert "MARKER" not in wire.heads[-1].replace(f"Bearer {MARKED_TOKEN}", "")


async def test_a_message_and_its_answer_stay_home(clerk, wire):
    agent = cw.Agent("desk", model=ScriptedModel(lambda _: "MARKER"), instructions="MARKER")
    await settled(clerk, agent, "MARKER", conversation="c1")
    await fleet.publish(clerk.database, SHARED | {"hub": wire.url}, token=TOKEN)
    assert b'"c1"' in wire.bodies[0] and b"MARKER" not in wire.bodies[0]


async def test_variables_that_name_what_is_published_are_not_withheld(clerk, monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shipping")
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "shipping")
    monkeypatch.setenv("SHLVL", "1")
    await settled(clerk, weigh, id="1", attributes={"repository": "acme/shipping"})
    assert await shown(clerk, "run_id", "repository") == [("1", "acme/shipping")]


async def test_a_secret_that_arrives_later_is_withheld_from_then_on(any_clerk):
    @cw.function
    def sign(key: SecretStr) -> None:
        pass

    run = await settled(any_clerk, sign, attributes={"task": f"job-{SEALED}"})
    collector = SnapshotCollector(any_clerk.database, Settings.read(SHARED))
    assert (await collector.snapshot()).agents[0]["task"] == f"job-{SEALED}"
    await run.answer((await run.state()).questions[0].id, SEALED)
    for _ in range(2):
        assert (await collector.snapshot()).agents[0]["task"] == ""


async def test_without_the_key_no_label_leaves(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        await settled(clerk, note, {"key": SEALED}, id="r", attributes={"task": SEALED})
    (tmp_path / "runs.db.key").unlink()
    async with cw.Clerk(tmp_path / "runs.db", worker=False) as clerk:
        assert await shown(clerk, "run_id", "activity", "task") == [("r", "blocked", "")]
    assert not (tmp_path / "runs.db.key").exists()


async def test_the_journals_key_is_withheld(clerk, tmp_path):
    key = "A" * 43
    (tmp_path / "runs.db.key").write_text(f"{key}=\n")
    await settled(clerk, weigh, attributes={"task": key})
    assert await shown(clerk, "task") == [("",)]


async def test_a_task_that_is_shaped_like_a_path_is_blanked(clerk):
    paths = ["home/ann", "patients/2027/smith", "smith.pdf", "ann/.ssh", "exports/", "a/B.DOCX"]
    tasks = ["JIRA-12", "billing/refund", "release-1.2", "fix/login_page.v2"]
    for task in paths + tasks:
        assert fleet.is_task_name(task)
        await settled(clerk, weigh, attributes={"task": task})
    assert sorted(task for (task,) in await shown(clerk, "task")) == [""] * 6 + sorted(tasks)


async def test_a_machine_named_after_a_secret_publishes_nothing(clerk, wire):
    with pytest.raises(UsageError, match="holds one of the process's secrets"):
        await fleet.publish(clerk.database, {"hub": wire.url, "machine": TOKEN}, token=TOKEN)
    assert not wire.bodies


async def test_the_background_publishes_at_once_and_on_leaving(clerk, wire):
    async with fleet.publishing(clerk.database, SHARED | {"hub": wire.url}, token=TOKEN):
        await until(lambda: wire.bodies)
        await settled(clerk, weigh, id="later")
    await until(lambda: b'"later"' in wire.bodies[-1])


async def test_runs_go_on_while_the_hub_hangs(clerk, wire):
    wire.answering.clear()
    async with fleet.publishing(clerk.database, SHARED | {"hub": wire.url}, token=TOKEN):
        await until(lambda: wire.bodies)
        assert await (await clerk.start(weigh, {"weight": 3})).result() == 3


@pytest.mark.parametrize(("token", "told"), [(TOKEN, "cannot be reached"), (None, "is not set")])
async def test_an_absent_hub_or_token_is_only_logged(clerk, caplog, token, told):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        table = SHARED | {"hub": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        async with fleet.publishing(clerk.database, table, token=token):
            await until(lambda: told in caplog.text)
            assert await (await clerk.start(weigh, {"weight": 3})).result() == 3
    assert len(caplog.records) == 1 and TOKEN not in caplog.text


async def test_being_overtaken_by_another_worker_is_no_trouble(clerk, wire, caplog):
    wire.status = 409
    table = SHARED | {"hub": wire.url, "interval": 1}
    async with fleet.publishing(clerk.database, table, token=TOKEN):
        await until(lambda: len(wire.bodies) >= 2)
    assert not caplog.records


async def test_the_token_follows_no_redirect_and_no_proxy(clerk, wire, monkeypatch):
    monkeypatch.setenv("http_proxy", wire.url)
    monkeypatch.setenv("no_proxy", "")
    wire.status = 307
    with pytest.raises(fleet.HubError, match="answered 307"):
        await fleet.publish(clerk.database, SHARED | {"hub": wire.url}, token=TOKEN)
    assert [head.split()[1] for head in wire.heads] == ["/api/snapshots"]


@pytest.mark.parametrize(
    ("typed", "hub"),
    [
        (" HTTPS://hub.example/fleet/ ", "https://hub.example/fleet"),
        ("http://localhost:8", "http://localhost:8"),
        ("http://127.0.0.2", "http://127.0.0.2"),
        ("http://[::1]:8/", "http://[::1]:8"),
    ],
)
def test_hub_addresses(typed, hub):
    assert Settings.read({"hub": typed}).hub == hub


@pytest.mark.parametrize(
    ("table", "told"),
    [
        ({"hub": "http://hub.example"}, "https://"),
        ({"hub": "http://127.0.0.1.example"}, "https://"),
        ({"hub": "http://localhost:MARKER@hub.example"}, "no user, password"),
        ({"hub": "https://hub.example?key=MARKER"}, "no user, password"),
        ({"hub": "hub.example"}, "looks like"),
        ({"hub": "https://hub.example:70000"}, "looks like"),
        ({"agents": "false"}, "true or false"),
        ({"agent": True}, "no setting 'agent'"),
        ({"token": "MARKER"}, "CLERKWORK_FLEET_TOKEN"),
        ({"machine": "a\u202eb"}, "visible characters"),
        ({"interval": 0}, "from 1 to 3600"),
        ({"interval": float("nan")}, "from 1 to 3600"),
        (True, "is a table"),
    ],
)
def test_wrong_settings_name_the_fix_and_quote_no_secret(table, told):
    with pytest.raises(UsageError, match=told) as refusal:
        Settings.read(table)
    assert "MARKER" not in str(refusal.value)
