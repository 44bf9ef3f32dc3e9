"""An agent to serve over A2A. Its model is scripted."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from pydantic import SecretStr

import clerkwork as cw
from clerkwork.agents import Call, Reply
from clerkwork.serve import create_app
from support.serving import listening

USERS = {
    "Bearer kim": cw.Principal("kim"),
    "Bearer lee": cw.Principal("lee"),
    "Bearer root": cw.Operator(),
}
CALLS = {
    "Refund": [Call("refund", {})],
    "Refund a lot": [Call("refund", {"amount": 900})],
    "Close both": [Call("close", {"account": "A"})],
    "Unlock": [Call("unlock", {})],
}


@cw.function(approval=cw.Approval(role="manager", when=lambda given: given["amount"] > 500))
def refund(call: cw.CallContext, amount: int) -> str:
    call.deps.append(amount)
    return f"Refunded {amount}"


@cw.function(approval=True)
def close(call: cw.CallContext, account: str) -> str:
    call.deps.append(account)
    return f"Closed {account}"


@cw.function
def unlock(pin: SecretStr) -> str:
    return "Unlocked"


class ScriptedBiller:
    name = "scripted"

    def __init__(self):
        self.prompts = []

    async def reply(self, prompt, on_text=None):
        self.prompts.append(prompt)
        last = prompt.pieces[-1]
        if last.text == "Break":
            raise RuntimeError("/etc/private is missing")
        if last.kind == "message" and last.text in CALLS:
            return await self._say("One moment.", on_text, CALLS[last.text])
        if "Closed A" in last.text:
            return Reply(calls=(Call("close", {"account": "B"}),))
        return await self._say("Read: " + last.text.partition("\n")[0], on_text)

    async def _say(self, text, on_text, calls=()):
        for chunk in (text[:3], text[3:]) if on_text else ():
            await asyncio.sleep(0.03)
            on_text(chunk)
        return Reply(text, calls=tuple(calls))


@asynccontextmanager
async def billing(journal, wrap=lambda app: app, port=0):
    model, done = ScriptedBiller(), []
    agent = cw.Agent(
        "billing", model=model, functions=[refund, close, unlock], description="Refunds orders."
    )
    async with cw.Clerk(journal, [agent], deps=done) as clerk:
        app = create_app(clerk, authenticate=lambda r: USERS.get(r.headers.get("authorization")))
        async with listening(wrap(app), port) as url:
            yield SimpleNamespace(url=url, clerk=clerk, done=done, model=model)
