"""An agent, on a scripted model, whose process is killed at a chosen commit."""

import asyncio
import os
import signal
from contextlib import suppress

import clerkwork as cw
import clerkwork.agents.loop
from clerkwork.errors import Conflict
from clerkwork.journal.stores.sqlite.store import SQLite
from clerkwork.testing import Call, ScriptedModel


def build(folder):
    def note(line):
        with (folder / "happened.log").open("a") as log:
            print(line, file=log)

    def following(name, *lines):
        def script(prompt):
            turn = sum(piece.kind == "reply" for piece in prompt.pieces)
            note(f"{name}:{turn + 1}")
            return lines[turn]

        return ScriptedModel(script)

    @cw.function
    async def pay(amount: int) -> None:
        note("paid")

    helper = cw.Agent("helper", model=following("helper", "Clear."))
    first = [Call("helper", {"message": "Check"}), Call("remember", {"note": "Pays."})]
    model = following("desk", first, Call("pay", {}), "Paid.")
    return cw.Agent("desk", model=model, functions=[helper, pay], memory=True)


def happened(folder):
    log = folder / "happened.log"
    return log.read_text().split() if log.exists() else []


async def see_through(folder):
    async with cw.Clerk(folder / "runs.db", [build(folder)]) as clerk:
        run = await clerk.start("desk", "Pay", id="r1", principal=cw.Principal("ana"))
        while questions := (await run.wait()).questions:
            verdict = "done" if "paid" in happened(folder) else "retry"
            with suppress(Conflict):
                await run.answer(questions[0], verdict if questions[0].kind == "in-doubt" else "5")
        return await run.result()


def die_at(folder, moment, scenario=see_through):
    """Even moments are just before a commit, and odd ones just after."""
    transact, moments = SQLite._transact, iter(range(10**6))

    def tick():
        if next(moments) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed(self, work):
        tick()
        done = transact(self, work)
        tick()
        return done

    SQLite._transact = doomed
    asyncio.run(scenario(folder))
