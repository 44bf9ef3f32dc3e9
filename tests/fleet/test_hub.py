import json
import sqlite3
from contextlib import closing

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bytes_under
from support.fleet import agent, snapshot

from clerkwork.errors import ClerkworkError, Conflict
from clerkwork.fleet.errors import SnapshotRefused
from clerkwork.fleet.rules import ACTIVITIES
from clerkwork.fleet.snapshot import MAX_BYTES, Snapshot
from clerkwork.fleet.view import Query, View
from clerkwork.serve.hub.app import hub_app
from clerkwork.serve.hub.store import Identity, Store, StoreError

NOW = 1_800_000_000.0
GOOD = json.loads(snapshot("laptop", NOW, agent("r1")).encode())


class Hub:
    def __init__(self, path):
        self.now = NOW
        self.store = Store(path, clock=lambda: self.now)
        self.machine = self.store.add_token(Identity("machine", "laptop"))
        self.reader = self.store.add_token(Identity("reader", "ann"))
        transport = httpx2.ASGITransport(hub_app(self.store))
        self.client = httpx2.AsyncClient(transport=transport, base_url="http://localhost")

    def post(self, body, token=None):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        return self.client.post(
            "/api/snapshots", content=body, headers=bearer(token or self.machine)
        )

    def get(self, path="/api/fleet", token=None):
        return self.client.get(path, headers=bearer(token or self.reader))

    async def machines(self, *fields):
        return [tuple(m[field] for field in fields) for m in (await self.get()).json()["machines"]]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path / "hub.db")
    yield hub
    hub.store.close()


async def test_who_may_do_what(hub):
    assert (await hub.client.post("/api/snapshots", json=GOOD)).status_code == 401
    assert (await hub.post(GOOD, "cwm_unknown")).status_code == 401
    assert (await hub.post(GOOD | {"machine": "server"})).status_code == 403
    assert (await hub.post(GOOD | {"machine": "ann"}, hub.reader)).status_code == 403
    for path in ("/", "/machines", "/api/fleet"):
        assert (await hub.client.get(path)).status_code == 401
        assert (await hub.get(path, hub.machine)).status_code == 403
        assert (await hub.get(path)).status_code == 200
    assert await hub.machines("name") == []


async def test_a_token_is_stored_hashed_and_ends_when_revoked(hub, tmp_path):
    await hub.client.post("/sign-in", data={"token": hub.reader})
    assert (await hub.client.get("/")).status_code == 200
    assert (await hub.post(GOOD)).status_code == 200
    for token in (hub.machine, hub.reader):
        assert token.encode() not in bytes_under(tmp_path)
    with closing(Store(hub.store.path)) as elsewhere:
        elsewhere.revoke(Identity("machine", "laptop"))
        renewed = elsewhere.add_token(Identity("reader", "ann"), replace=True)
    assert (await hub.post(GOOD)).status_code == 401
    assert (await hub.get()).status_code == 401
    assert (await hub.client.get("/")).status_code == 401
    assert (await hub.get(token=renewed)).status_code == 200


async def test_a_second_token_for_a_machine_is_refused_and_the_first_lives(hub):
    with pytest.raises(Conflict, match="--replace"):
        hub.store.add_token(Identity("machine", "laptop"))
    assert (await hub.post(GOOD)).status_code == 200


async def test_the_limit_is_one_mebibyte(hub):
    full = json.dumps(GOOD).encode().ljust(MAX_BYTES)
    assert (await hub.post(full + b" ")).status_code == 413
    assert (await hub.post(full)).status_code == 200


async def test_what_clean_would_change_is_refused_and_not_quoted(hub):
    def with_agent(**changes):
        return GOOD | {"agents": [agent("r0"), agent("r1") | changes]}

    for body in [
        GOOD | {"MARKER": 1},
        with_agent(MARKER=""),
        with_agent(model="/home/MARKER"),
        with_agent(task="MARKER\n"),
        with_agent(task=None),
        with_agent(run_id="MARKER 1"),
        with_agent(state="live"),
        GOOD | {"agents": [None]},
        GOOD | {"agents": [agent("r")] * 201},
        GOOD | {"shares_agents": False},
        GOOD | {"machine": "MARKER\u202e"},
        GOOD | {"taken_at": float("nan")},
        GOOD | {"taken_at": 10**400},
        GOOD | {"format": 2},
        b"\xffMARKER",
        b"[" * 100_000,
    ]:
        reply = await hub.post(body)
        assert reply.status_code == 400, body
        assert "MARKER" not in reply.text
    assert await hub.machines("name") == []


any_json = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@given(st.sampled_from([*GOOD, *GOOD["agents"][0]]), any_json)
def test_a_snapshot_is_taken_as_sent_or_refused(field, value):
    sent = GOOD | ({field: value} if field in GOOD else {"agents": [agent("r") | {field: value}]})
    try:
        taken = Snapshot.decode(json.dumps(sent).encode())
    except SnapshotRefused:
        return
    assert json.loads(taken.encode()) == sent


async def test_an_older_snapshot_conflicts_and_a_repeat_changes_nothing(hub):
    ahead = GOOD | {"taken_at": NOW + 10}
    assert (await hub.post(ahead)).json() == {"stored": True}
    hub.now += 30
    assert (await hub.post(GOOD)).status_code == 409
    assert (await hub.post(ahead | {"agents": []})).status_code == 409
    assert (await hub.post(ahead)).json() == {"stored": False}
    assert await hub.machines("age") == [(30,)]
    assert (await hub.post(GOOD | {"taken_at": NOW + 11, "agents": []})).json() == {"stored": True}
    assert (await hub.get()).json()["agents"] == []


async def test_a_future_time_is_clamped_goes_stale_and_locks_nobody_out(hub):
    await hub.post(GOOD | {"taken_at": NOW + 86_400})
    assert await hub.machines("taken_at", "age", "stale") == [(NOW, 0, False)]
    assert (await hub.post(GOOD | {"taken_at": NOW - 1})).status_code == 409
    hub.now += 120
    assert await hub.machines("age", "stale") == [(120, True)]
    assert "2 min ago" in (await hub.get("/")).text
    assert (await hub.post(GOOD | {"taken_at": NOW + 80_000})).status_code == 409
    assert (await hub.post(GOOD | {"taken_at": hub.now})).status_code == 200
    assert await hub.machines("age", "stale") == [(0, False)]


activities = st.lists(st.sampled_from([*ACTIVITIES, ""]), max_size=5)


@given(st.lists(activities, min_size=3, max_size=3), st.integers(1, 7))
def test_pages_list_each_agent_once_with_blocked_first_and_fresh_before_stale(hub, fleet, limit):
    hub.now += 1000
    expected = []
    for name, age, listed in zip("abc", (500, 0, 0), fleet, strict=True):
        agents = [agent(f"{name}{n}", activity) for n, activity in enumerate(listed)]
        hub.store.accept(snapshot(name, hub.now - age, *agents))
        expected += [
            (ACTIVITIES.index(a["activity"] or "unknown"), age, a["run_id"]) for a in agents
        ]
    found, page = [], 1
    while page:
        view = hub.store.view(Query(page=page, limit=limit))
        found, page = found + [row.id for row in view.rows], view.next_page
    assert found == [run_id for *_, run_id in sorted(expected)]


async def test_filters(hub):
    for name in "ab":
        hub.store.accept(snapshot(name, NOW, agent(f"{name}1"), agent(f"{name}2", "blocked")))
    for query, ids in [("machine=b", ["b2", "b1"]), ("activity=blocked", ["a2", "b2"])]:
        reply = (await hub.get(f"/api/fleet?{query}")).json()
        assert ([each["run_id"] for each in reply["agents"]], reply["matching"]) == (ids, 2)
    for query in ("page=0", "page=x", "limit=10001", "activity=busy", "machine=%00"):
        assert (await hub.get(f"/api/fleet?{query}")).status_code == 400


DIRTY = [
    agent("kept") | {"task": "/home/MARKER", "MARKER": ""},
    agent("x") | {"run_id": "MARKER 1"},
]


async def test_what_was_stored_is_cleaned_again(hub):
    hub.store.accept(snapshot("<b>laptop</b>", NOW, *DIRTY))
    hub.store.accept(snapshot("MARKER\x1b[2J", NOW, agent("MARKER")))
    hub.store.accept(snapshot("damaged", NOW, agent("MARKER")))
    with closing(sqlite3.connect(hub.store.path)) as db, db:
        db.execute("UPDATE agents SET records = '[MARKER' WHERE machine = 'damaged'")
    for path in ("/api/fleet", "/machines", "/"):
        text = (await hub.get(path)).text
        assert "MARKER" not in text and "laptop" in text
    assert "kept" in text and "<b>laptop" not in text


def test_what_a_hub_sends_is_cleaned_again(hub):
    hub.store.accept(snapshot("laptop", NOW, agent("r")))
    sent = hub.store.view(Query()).to_json()
    (laptop,) = sent["machines"]
    sent["machines"] = [laptop | {"taken_at": NOW + 999}, laptop | {"name": "MARKER\x1b"}]
    agents = [*DIRTY, agent("asks", "blocked")]
    sent["agents"] = [each | {"machine": m["name"]} for m in sent["machines"] for each in agents]
    view = View.decode(Query(), json.dumps(sent).encode())
    assert [(row.id, row.machine.age) for row in view.rows] == [("asks", 0), ("kept", 0)]
    assert "MARKER" not in json.dumps(view.to_json())
    for body in (b"<html>", b"[]", json.dumps(sent | {"machines": [7]}).encode()):
        with pytest.raises(ClerkworkError, match="not a view"):
            View.decode(Query(), body)


@pytest.mark.parametrize(
    ("statement", "told"),
    [("PRAGMA application_id = 7", "not a hub's store"), ("PRAGMA user_version = 99", "Upgrade")],
)
def test_a_foreign_or_later_store_is_left_alone(tmp_path, statement, told):
    Store(path := tmp_path / "hub.db").close()
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=told):
        Store(path)
    assert path.read_bytes() == before
