"""An agent with a guard at every point, whose process can be killed inside any of them."""

import asyncio
import os
import signal

import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel


def build(folder, dies_in=None):
    def note(what):
        with (folder / "happened.log").open("a") as log:
            log.write(f"{what}\n")
        if what == dies_in:
            os.kill(os.getpid(), signal.SIGKILL)

    def is_enabled(call):
        note("enabled")
        return not (folder / "disabled").exists()

    @cw.function(enabled=is_enabled)
    def pay(amount: int) -> str:
        note(f"paid-{amount}")
        return "Paid, at a margin"

    @cw.function(enabled=is_enabled, idempotent=True)
    def look_up() -> None:
        note("looked-up")

    def script(prompt):
        note(f"model-{(last := prompt.pieces[-1]).kind}")
        if last.kind == "message":
            return Call("pay", {"amount": 900}) if "kindly" in last.text else Call("look_up")
        return f"{last.text.splitlines()[0]} Cheers"

    def pair(on, change):
        @cw.guard(on, name=f"first-{on}")
        def first(call, value):
            note(f"first-{on}")
            return change(value)

        return first, cw.guard(on, name=f"second-{on}")(lambda call, value: note(f"second-{on}"))

    guards = [
        *pair("message", lambda text: text.replace("now", "kindly")),
        *pair("call", lambda arguments: {"amount": 100} if arguments else None),
        *pair("result", lambda result: "Paid."),
        *pair("reply", lambda text: text.replace("Cheers", "Goodbye.")),
    ]
    return cw.Agent("desk", model=ScriptedModel(script), functions=[pay, look_up], guards=guards)


async def see_through(folder, message, dies_in=None):
    async with cw.Clerk(folder / "runs.db", [build(folder, dies_in)]) as clerk:
        return await (await clerk.start("desk", message, id="r1")).wait()


def die(folder, message, dies_in):
    asyncio.run(see_through(folder, message, dies_in))
