import pytest
from support import frontends
from support.serving import client_of, listening
from support.shop_chat import Shop, shop_app

import clerkwork as cw


@pytest.fixture(scope="session")
def node():
    with frontends.node() as process:
        yield process


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def clerk(tmp_path, shop):
    async with cw.Clerk(tmp_path / "runs.db", [shop.agent]) as clerk:
        yield clerk
        shop.gate.set()


@pytest.fixture
def app(clerk):
    return shop_app(clerk, origins=["https://shop.example"])


@pytest.fixture
async def url(app):
    async with listening(app) as url:
        yield url


@pytest.fixture
async def kim(app):
    async with client_of(app, **{"x-user": "kim"}) as client:
        yield client
