"""A refund desk behind channels. Its model is scripted."""

import re
from contextlib import asynccontextmanager
from types import SimpleNamespace

from pydantic import SecretStr

import clerkwork as cw
from clerkwork.channels import Channels
from clerkwork.serve import create_app
from clerkwork.testing import Call, ScriptedModel
from support.serving import client_of
from support.waiting import until

URL = "https://desk.shop.test"


def script(prompt):
    last = prompt.pieces[-1]
    if last.kind == "result":
        return f"Done: {last.text.splitlines()[0]}"
    if found := re.search(r"Refund (\S+)(?: (\d+))?", last.text):
        return Call("refund", {"order": found[1]} | ({"amount": int(found[2])} if found[2] else {}))
    if "human" in last.text:
        return Call("hand_off", {"to": "support"})
    for word, call in {"Unlock": Call("unlock", {}), "Book": Call("book", {"seats": 2})}.items():
        if word in last.text:
            return call
    return f"You said: {last.text}"


def desk_agent(pay, approval=None):
    @cw.function(approval=approval or cw.Approval(role="manager"))
    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        pay((order, amount))
        return f"Refunded {amount}"

    @cw.function
    def unlock(password: SecretStr) -> str:
        """Unlock an account."""
        pay(password.get_secret_value())
        return "Unlocked"

    @cw.function(approval=True)
    def book(seats: int) -> str:
        """Book seats."""
        pay(seats)
        return "Booked"

    return cw.Agent(
        "desk",
        model=ScriptedModel(script),
        functions=[refund, unlock, book],
        handoffs=[cw.Human(role="support")],
    )


@asynccontextmanager
async def serving(journal, *channels, approval=None, targets=(), **options):
    paid = []
    async with cw.Clerk(journal, [desk_agent(paid.append, approval), *targets]) as clerk:
        running = Channels(clerk, channels, url=URL)
        app = create_app(clerk, token="t", channels=running, **options)
        async with running, client_of(app) as client:
            yield SimpleNamespace(clerk=clerk, client=client, paid=paid)


async def at_rest(clerk):
    """Wait until no run has work, and no delivery is left to make."""

    def is_idle(tx):
        waiting = "SELECT 1 FROM deliveries WHERE due IS NOT NULL"
        return not tx.rows(f"{waiting} UNION ALL SELECT 1 FROM runs WHERE due = 0")

    await until(lambda: clerk.database.read(is_idle), timeout=15)


def link_in(text):
    return re.search(r"https://[^\s>]+", text)[0].removeprefix(URL)


async def answer_on_page(client, link, **fields):
    page = (await client.get(link)).text
    question = re.search(r'name="question" value="([^"]+)"', page)[1]
    assert (await client.post(link, data={"question": question, **fields})).status_code == 303
