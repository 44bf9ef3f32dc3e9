import pytest
from support.agents import recorded
from support.providers import ProviderServer
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents.models import retries


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.001)
    with ProviderServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def talk(server, tmp_path):
    async def talk(model, *script, message="Send 10", **options):
        server.script += script
        agent = cw.Agent(
            "desk", model=model, **{"functions": [quote_shipping], "reader": False} | options
        )
        async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
            run = await clerk.start(agent, message)
            told = [event async for event in run.stream()]
            return await run.state(), told, await recorded(run), await run.events()

    return talk
