"""A hotel's code for the browser tests, which copy this file into `functions/` beside `counter.py`."""

import asyncio
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SecretStr

import clerkwork as cw
from clerkwork.agents.models.protocol import ModelUnavailable, Reply
from clerkwork.errors import ModelError
from clerkwork.testing import Call


@cw.function(approval=True)
async def pay_out(to: str, amount: int) -> str:
    """Pay a guest."""
    with Path(f"paid-{to}.txt").open("a") as paid:
        print(amount, file=paid)
    return f"Paid {amount}"


@cw.workflow
async def pay_twice(ctx: cw.Context, to: str) -> list[str]:
    return [await ctx.call(pay_out, to=to, amount=amount) for amount in (10, 900)]


@cw.workflow
async def pay_at_once(ctx: cw.Context, to: str) -> list[str]:
    return await asyncio.gather(*(ctx.call(pay_out, to=to, amount=n) for n in range(1, 8)))


@cw.workflow
async def interview(ctx: cw.Context, to: str) -> list[str]:
    answers = [await ctx.ask(text, str) for text in ("Your name?", "Your town?")]
    await ctx.call(pay_out, to=to, amount=5)
    return answers


@cw.function(approval=cw.Approval(deadline=0.01))
async def fleeting_offer() -> None: ...


@cw.function
async def wire_money(amount: int) -> None:
    """Wire money abroad."""
    raise cw.OutcomeUnknown("The bank hung up.")


@cw.function
async def sign_book(
    first_name: str, town: str, motto: Annotated[str, Field(max_length=5)] = ""
) -> list:
    return [first_name, town, motto]


class Room(BaseModel):
    adults: int = 2


class Deposit(BaseModel):
    amount: int


class Withdrawal(BaseModel):
    amount: int
    purpose: str | None = None


@cw.function(rules=[cw.ordered("arrival", "departure"), cw.requires("parking", "number_plate")])
async def book_stay(
    guest: str,
    rooms: list[Room],
    move: Deposit | Withdrawal,
    refund: Decimal | Literal["all"],
    companions: str | list[str],
    bed: tuple[int, str],
    wishes: str = "",
    arrival: date = date(2027, 1, 5),
    departure: date | None = None,
    meals: list[Literal["breakfast", "dinner"]] = ["breakfast"],  # noqa: B006
    parking: bool = False,
    number_plate: str | None = None,
    tip: Annotated[float, Field(ge=0.0)] = 0.0,
    safe_code: SecretStr | None = None,
) -> dict:
    """Reserve rooms."""
    given = dict(locals())
    return given | {"move": [type(move).__name__, move.amount], "safe_code": bool(safe_code)}


class ScriptedPorter:
    """A scripted model. While the file `down` or `broken` is there, it fails half way."""

    name = "scripted"

    async def reply(self, prompt, on_text=None):
        last = prompt.pieces[-1]
        if last.kind != "message":
            return Reply("All **done** for you.")
        for file, error in (("down", ModelUnavailable), ("broken", ModelError)):
            if Path(file).exists():
                on_text("I was about")
                raise error("The line dropped.")
        if last.text == "Sign":
            return Reply(calls=(Call("sign_book", {"town": "Cork"}),))
        if last.text == "Book":
            return Reply(calls=(Call("back_office", {"message": "Sign"}),))
        if last.text.startswith("Split "):
            return Reply(calls=(Call("pay_at_once", {"to": last.text.removeprefix("Split ")}),))
        if last.text.startswith("Pay "):
            return Reply(calls=(Call("pay_twice", {"to": last.text.removeprefix("Pay ")}),))
        return Reply(f"You said: {last.text}", cut=last.text == "Ramble")


back_office = cw.Agent("back_office", model=ScriptedPorter(), functions=[sign_book])
porter = cw.Agent(
    "porter",
    model=ScriptedPorter(),
    functions=[back_office, pay_twice, pay_at_once],
    limits=cw.Limits(retries=0),
)
