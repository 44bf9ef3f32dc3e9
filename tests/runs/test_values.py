import os
import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr, create_model, field_validator
from support.waiting import questions_of, status_of

import clerkwork as cw
from clerkwork.testing import Call, ScratchClerk, ScriptedModel


class Approved(BaseModel):
    id: str


class Rejected(BaseModel):
    id: str


class Payment(BaseModel):
    amount: int
    note: str | None = None

    @field_validator("amount")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


class Vip(Payment):
    level: str


class Everything(BaseModel):
    verdict: Approved | Rejected
    payment: Payment
    at: datetime
    rate: float | Decimal
    more: Any


VALUE = Everything(
    verdict=Rejected(id="1"),
    payment=Vip(amount=5, level="gold"),
    at=datetime(2027, 3, 27, 9, tzinfo=ZoneInfo("Europe/Brussels")),
    rate=Decimal("0.1234567890123456789012"),
    more={1: (timedelta(1),)},
)


def seen(value):
    return repr(value), value.payment.model_fields_set


async def test_a_value_is_the_same_at_every_hop_and_after_a_restart(journal):
    hops = []

    @cw.function(approval=cw.Approval(when=lambda given: given["x"].payment.amount != 500))
    async def same(x: Everything, count: int = 1) -> Everything:
        hops.append(seen(x))
        return x

    @cw.workflow
    async def child(ctx: cw.Context, x: Everything, renewed: bool = False) -> Everything:
        if not renewed:
            await ctx.renew(x=x, renewed=True)
        return await ctx.call(same, x=x, count="not a number")

    @cw.workflow
    async def parent(ctx: cw.Context, x: Everything) -> list[Everything]:
        x = await (await ctx.start(same, {"x": await ctx.call(same, x=x)})).result()
        return [await ctx.call(child, x=x), await ctx.receive("x", Everything)]

    async with cw.Clerk(journal, [parent]) as clerk:
        run = await clerk.start(parent, {"x": VALUE}, id="r")
        await run.send("x", VALUE)
        (question,) = await questions_of(run)
    async with cw.Clerk(journal, [parent]) as clerk:
        await (run := await clerk.get("r")).answer(question, "2")
        hops += map(seen, await run.result())
    assert hops == [seen(VALUE)] * 5


async def test_an_argument_of_another_type_is_converted_through_json():
    @cw.function
    async def show(id: str, verdict: Approved | Rejected) -> str:
        return repr([id, verdict])

    id = uuid4()
    async with ScratchClerk() as clerk:
        run = await clerk.start(show, {"id": id, "verdict": Rejected(id="1")})
        assert await run.result() == repr([str(id), Rejected(id="1")])


async def test_what_a_validator_or_a_default_made_of_json_holds_on_every_replay():
    class Order(BaseModel):
        id: UUID = Field(default_factory=uuid4)

    @cw.workflow
    async def shop(ctx: cw.Context, order: Order) -> None:
        sent = await ctx.receive("order", Order)
        asked = await ctx.ask("Which order?", list[Order])
        await ctx.ask(f"{order.id} {sent.id} {asked[0].id}?")
        await ctx.receive("end")

    async with ScratchClerk([shop]) as clerk:
        await (run := await clerk.start(shop, {"order": {}})).send("order", {})
        await run.answer((await run.wait()).questions[0], [{}])
        await run.answer((await run.wait()).questions[0], "yes")
        await status_of(run, "sleeping")
        assert await clerk.check_replay() == {}


async def test_no_exact_form_shows_a_secret(tmp_path):
    class Login(BaseModel):
        user: str
        password: SecretStr
        hint: str = ""

    @cw.function
    async def echo(login: Login) -> tuple[str, Payment]:
        return login.password.get_secret_value(), Payment(amount=1)

    @cw.workflow
    async def flow(ctx: cw.Context, login: Login) -> tuple[str, Payment]:
        return await ctx.call(echo, login=login)

    async with cw.Clerk(tmp_path / "runs.db", [flow]) as clerk:
        run = await clerk.start(flow, {"login": Login(user="ann", password="hunter-22")})
        assert await run.result() == ("hunter-22", Payment(amount=1))
    assert not any(b"hunter-22" in file.read_bytes() for file in tmp_path.glob("runs.db*"))


@pytest.mark.parametrize("fields", [{"id": str, "note": str, "currency": str}, {"id": str}])
async def test_a_recorded_result_that_no_longer_loads_stalls_the_run(tmp_path, fields):
    paid = []

    def version(receipt):
        @cw.function
        async def pay() -> receipt:
            paid.append(1)
            return {"id": "R-1", "note": "", "currency": "EUR"}

        @cw.workflow
        async def order(ctx: cw.Context) -> None:
            try:
                await ctx.call(pay)
            except Exception:
                await ctx.call(pay)
            await ctx.receive()

        return [order]

    before = version(create_model("Receipt", id=str, note=str))
    async with cw.Clerk(tmp_path / "runs.db", before) as clerk:
        await status_of(await clerk.start("order", id="r"), "sleeping")
    async with cw.Clerk(tmp_path / "runs.db", version(create_model("Receipt", **fields))) as clerk:
        assert "no longer loads" in (await clerk.check_replay())["r"]
        await (run := await clerk.get("r")).send("")
        assert (await run.wait()).stalled
    async with cw.Clerk(tmp_path / "runs.db", before) as clerk:
        await (await clerk.get("r")).result()
    assert paid == [1]


class Unprintable(BaseModel):
    def model_dump(self, **options):
        raise RuntimeError("No.")


@pytest.mark.parametrize("result", [object(), float("nan"), Unprintable()], ids=type)
async def test_the_model_is_told_that_a_function_ran_whose_result_cannot_be_kept(result):
    @cw.function
    async def pay() -> Any:
        return result

    def script(prompt):
        last = prompt.pieces[-1].text
        return Call("pay", {}) if last == "Pay" else last

    agent = cw.Agent("desk", model=ScriptedModel(script), functions=[pay])
    async with ScratchClerk() as clerk:
        assert "`pay` ran" in await (await clerk.start(agent, "Pay")).result()


async def test_a_fallback_does_not_repeat_a_call_whose_result_could_not_be_kept():
    paid = []

    @cw.function
    async def pay() -> int:
        paid.append(1)
        return "no number"

    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        try:
            await ctx.call(pay)
        except cw.CallFailed:
            await ctx.call(pay)

    async with ScratchClerk() as clerk:
        (question,) = await questions_of(await clerk.start(order))
    assert (question.kind, paid) == ("in-doubt", [1])


async def test_an_agents_typed_output_is_validated_once():
    model = ScriptedModel(lambda prompt: Call("final_answer", {"amount": 5}))
    async with ScratchClerk() as clerk:
        run = await clerk.start(cw.Agent("desk", model=model, output=Payment), "Pay 5")
        assert (await run.result()).amount == 500


LOOPING = """
import asyncio, clerkwork as cw

@cw.function
async def more() -> frozenset[str]:
    return frozenset("uvwxyz")

@cw.workflow
async def prices(ctx: cw.Context, items: set[str]) -> None:
    for item in items | await ctx.call(more):
        await ctx.set_attributes({"item": item})
    await ctx.receive()

async def main():
    async with cw.Clerk("runs.db", [prices]) as clerk:
        await (await clerk.start(prices, {"items": list("abcdef")}, id="r")).wait(through_sleep=0)
        print(await clerk.check_replay())

asyncio.run(main())
"""


def test_sets_iterate_alike_in_every_process(tmp_path):
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", LOOPING]
        assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True) == "{}\n"
