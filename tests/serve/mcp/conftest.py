import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest
from mcp import Client
from pydantic import SecretStr
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.serve import default_policy
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.server import mcp_server


@pytest.fixture(params=["auto", "legacy"], ids=["2026-07-28", "2025-11-25"])
def mode(request):
    return request.param


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def clerk(tmp_path, paid):
    @cw.function(approval=True)
    async def pay(amount: Decimal) -> str:
        paid.append(amount)
        return "paid"

    @cw.function(approval=cw.Approval(role="manager"))
    async def refund(amount: int) -> int:
        return amount

    @cw.function
    async def sign_in(user: str, password: SecretStr) -> str:
        return f"{user} signed in with {password.get_secret_value()}"

    @cw.function
    async def explode() -> None:
        raise ValueError("no more stock")

    @cw.workflow
    async def two_quotes(ctx: cw.Context) -> list[str]:
        quotes = [ctx.call(quote_shipping, mode=mode) for mode in ("air", "sea")]
        return [str(quote.price) for quote in await asyncio.gather(*quotes)]

    @cw.workflow
    async def tomorrow(ctx: cw.Context) -> None:
        await ctx.sleep(86400)

    targets = [quote_shipping, pay, refund, sign_in, explode, two_quotes, tomorrow]
    async with cw.Clerk(tmp_path / "runs.db", targets) as clerk:
        yield clerk


@pytest.fixture
def connect(clerk, mode):
    """The official client, joined to the server inside this process."""

    @asynccontextmanager
    async def connect(person=None, caller=None, allow=default_policy, **options):
        server = mcp_server(RunService(clerk, allow), lambda _: caller or Caller())
        async with Client(server, mode=mode, elicitation_callback=person, **options) as client:
            yield client

    return connect
