import pytest
from support import counter
from support.serving import client_of
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.serve import create_app


@cw.workflow
async def await_payment(ctx: cw.Context) -> int:
    return await ctx.receive("paid")


@pytest.fixture
async def clerk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    targets = [quote_shipping, await_payment, counter.refund, counter.book_pickup, counter.desk]
    async with cw.Clerk(tmp_path / "runs.db", [*targets, counter.settle]) as clerk:
        yield clerk
        counter.HOLD.unlink(missing_ok=True)


@pytest.fixture
async def app(clerk):
    app = create_app(clerk, token="sesame")
    yield app
    app.state.service.waits.end()


@pytest.fixture
async def api(app):
    """The operator's client."""
    async with client_of(app, authorization="Bearer sesame") as client:
        yield client


@pytest.fixture
def start(api):
    """Start a run through the API, and give it once it has ended or needs a person."""

    async def start(target, arguments=None, **more):
        body = {"target": target, "arguments": arguments, **more}
        response = await api.post("/api/runs?wait=60", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    return start
