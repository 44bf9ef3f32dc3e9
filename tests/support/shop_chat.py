"""A shop's agent, with a scripted model, behind a server that knows its customers."""

import asyncio
from typing import Annotated

from pydantic import Field, SecretStr

import clerkwork as cw
from clerkwork.agents.models.protocol import Reply
from clerkwork.serve import create_app
from clerkwork.testing import Call

BOSS = cw.Principal("bo", roles=["manager"])
PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
HOURS = "We open at nine,\nand close at five."


class Shop:
    """It is its own model. While `gate` is clear, a reply stops after its first words."""

    name = "scripted"

    def __init__(self):
        self.paid, self.prompts, self.failures = [], [], []
        self.gate = asyncio.Event()
        self.gate.set()

        @cw.function(approval=True)
        def pay(amount: Annotated[int, Field(gt=0)]) -> str:
            """Pay a bill."""
            self.paid.append(amount)
            return "paid"

        @cw.function(approval=cw.Approval(role="manager"))
        def refund(amount: int = 70) -> str:
            """Refund at the staff's discretion."""
            self.paid.append(-amount)
            return "refunded"

        @cw.function
        def login(password: SecretStr) -> str:
            self.paid.append(password.get_secret_value())
            return "in"

        self.agent = cw.Agent("desk", model=self, functions=[pay, refund, login])

    def open_gate_in(self, seconds):
        asyncio.get_running_loop().call_later(seconds, self.gate.set)

    async def reply(self, prompt, on_text=None):
        self.prompts.append(prompt)
        last = prompt.pieces[-1]
        if last.kind == "message" and last.text in ("pay", "refund", "login"):
            return Reply(calls=(Call(last.text, {}),))
        if last.kind == "message" and last.text == "pay both":
            return Reply(calls=(Call("pay", {"amount": 1}), Call("pay", {"amount": 2})))
        said = {"result": "That is dealt with.", "attachment": "A fine picture."}.get(
            last.kind, HOURS
        )
        on_text(said[:7])
        await self.gate.wait()
        if self.failures:
            raise self.failures.pop()
        on_text(said[7:])
        return Reply(said)


def shop_app(clerk, **options):
    def authenticate(request):
        return (name := request.headers.get("x-user")) and cw.Principal(name)

    return create_app(clerk, authenticate=authenticate, **options)
