"""The program whose runs 0.1.0 parked in `tests/released/fixtures`. Its models are scripted.

It stands for a user's code, so it must not change to suit a later release.
"""

import asyncio
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, SecretStr

import clerkwork as cw
from clerkwork.agents import ModelUnavailable
from clerkwork.functions.calling import InputNeeded
from clerkwork.testing import Call, ScriptedModel

KEY = "A" * 43 + "="
ANA, MAX = cw.Principal("ana"), cw.Principal("max", roles=["manager"])


class World:
    """While the fixtures are written it is `broken`, which leaves runs waiting."""

    broken = False
    effects = []  # noqa: RUF012


class Quote(BaseModel):
    price: Decimal
    until: date
    note: str = "none"


@cw.function(idempotent=True)
def quote(weight: float, mode: str = "air") -> Quote:
    """Quote a shipment."""
    World.effects.append(f"quote {weight:g}")
    return Quote(price=Decimal(str(weight)) * Decimal("4.20"), until=date(2030, 1, 31))


@cw.function
def pay(order: str, amount: Decimal = Decimal(5)) -> str:
    """Pay for an order."""
    World.effects.append(f"pay {order} {amount}")
    return f"paid {order}"


@cw.function(approval=True)
def close_account(name: str, keep_history: bool = True) -> str:
    World.effects.append(f"close {name}")
    return "closed"


@cw.function(approval=cw.Approval(role="manager", when=lambda given: given["amount"] > 100))
def refund(amount: Annotated[int, cw.Stated]) -> str:
    """Refund an amount."""
    World.effects.append(f"refund {amount}")
    return f"refunded {amount}"


@cw.function
def wire(amount: int) -> str:
    World.effects.append(f"wire {amount}")
    if World.broken:
        raise cw.OutcomeUnknown("The bank hung up.")
    return "wired"


@cw.function
def deliver(call: cw.CallContext, order: str) -> str:
    if not call.answers:
        door = {"type": "object", "properties": {"door": {"type": "integer"}}, "required": ["door"]}
        raise InputNeeded(cw.Contract("deliver", door), state="at the gate")
    return f"{order} {call.answers[0].state}, door {call.answers[0].values['door']}"


@cw.function(idempotent=True, backoff=200)
def track(call: cw.CallContext, parcel: Quote) -> str:
    if World.broken:
        raise OSError(f"The carrier lost {call.idempotency_key}")
    return f"attempt {call.attempt} with {call.idempotency_key}"


@cw.function(concurrency=1)
async def print_label(order: str) -> None:
    World.effects.append(f"label {order}")
    if World.broken:
        await asyncio.Event().wait()


@cw.function
def unlock(pin: SecretStr, door: int) -> bool:
    return (pin.get_secret_value(), door) == ("hunter-22", 3)


@cw.workflow
async def survey(ctx: cw.Context) -> list:
    began, luck = ctx.now(), ctx.random()
    priced = await ctx.call(quote, weight=2.5)
    name = await ctx.ask("What is your name?")
    age, day = await asyncio.gather(
        ctx.ask("How old are you?", int), ctx.ask("Which day?", date, role="manager")
    )
    return [began.year, 0 <= luck < 1, str(priced.price), priced.until.year, name, age, day.day]


@cw.workflow
async def fill_in(ctx: cw.Context) -> dict:
    return await ctx.ask(quote.contract, values={"mode": "sea"})


@cw.workflow
async def remind(ctx: cw.Context) -> str:
    await ctx.call(pay, order="before-sleep")
    await ctx.sleep(timedelta(days=2))
    return await ctx.call(pay, order="after-sleep")


@cw.workflow
async def listen(ctx: cw.Context) -> list:
    first = await ctx.receive("first", int)
    second = await ctx.receive("second", date)
    return [first, second.day, await ctx.receive("early")]


@cw.workflow
async def impatient(ctx: cw.Context) -> str:
    try:
        return await asyncio.wait_for(ctx.ask("Are you there?"), 3600)
    except TimeoutError:
        return "gave up"


@cw.workflow
async def ship(ctx: cw.Context, order: str) -> str:
    priced = await ctx.call(quote)
    return await ctx.call(pay, order=order, amount=priced.price)


@cw.workflow
async def ship_two(ctx: cw.Context) -> list:
    started = await ctx.start(ship, {"order": "started"})
    return [await ctx.call(ship, order="called"), await started.result()]


def _desk(prompt):
    last = prompt.pieces[-1]
    if last.kind == "result":
        return f"Done: {last.text}"
    if "refund" in last.text:
        return Call("refund", {"amount": 70})
    if "weather" in last.text and World.broken:
        raise ModelUnavailable("The model is overloaded.", retry_after=1800)
    return Call("pricer", {"message": "Price a parcel"}) if "parcel" in last.text else "Hello."


def _pricer(prompt):
    last = prompt.pieces[-1]
    return f"It is {last.text}" if last.kind == "result" else Call("quote", {"mode": "sea"})


pricer = cw.Agent(
    "pricer", model=ScriptedModel(_pricer), description="Prices parcels.", functions=[quote]
)
desk = cw.Agent(
    "desk",
    model=ScriptedModel(_desk),
    instructions="Be a good clerk.",
    facts={"hours": "We open at nine."},
    functions=[refund, pricer],
)

TARGETS = [quote, pay, close_account, refund, wire, deliver, track, print_label, unlock]
TARGETS += [survey, fill_in, remind, listen, impatient, ship, ship_two, desk]


def as_seen(call):
    """A recorded model call, as JSON."""
    pieces = [[piece.id, piece.kind, piece.shown] for piece in call.prompt.pieces]
    return {"step": call.step, "pieces": pieces, "text": call.prompt.text, "said": call.reply.text}
