import pytest
from support.help_desk import HelpDesk

import clerkwork as cw


@pytest.fixture
def shop():
    return HelpDesk()


@pytest.fixture
async def clerk(tmp_path, shop):
    async with cw.Clerk(tmp_path / "runs.db", [shop.desk]) as clerk:
        yield clerk
