"""Agents that find, load and retrieve, on scripted models, in a process that is to be killed."""

import asyncio
import multiprocessing
import os
import signal
from typing import Annotated

import clerkwork as cw
from clerkwork.agents import Embeddings
from clerkwork.journal.stores.sqlite.store import SQLite
from clerkwork.testing import Call, ScriptedModel


def build(folder):
    """The second message calls what the first found and loaded, and retrieves by the first's words."""

    @cw.function(idempotent=True)
    def look_up_order() -> str:
        return "broken"

    @cw.function(idempotent=True)
    def track(parcel: Annotated[int, cw.Stated]) -> str:
        """Say where a parcel is."""
        return "in Ghent"

    @cw.function(idempotent=True)
    def replace_item() -> str:
        return "replaced"

    lines = [
        Call("find_functions", {"query": "order of a parcel"}),
        Call("look_up_order"),
        "It is broken.",
        [Call("track", {"parcel": 7}), Call("replace_item")],
    ]

    def script(prompt):
        turn = sum(piece.kind == "reply" for piece in prompt.pieces)
        if turn < len(lines):
            return lines[turn]
        own = [piece.id for piece in prompt.pieces if piece.id.startswith(("skill", "passage"))]
        return " ".join([*own, *(piece.text for piece in prompt.pieces[-2:])])

    return cw.Agent(
        "desk",
        model=ScriptedModel(script),
        functions=[look_up_order, track],
        skills=[cw.Skill("damage", "Damage.", "Say sorry.", [replace_item], after=look_up_order)],
        retrieval=cw.Documents(folder.parent / "handbook"),
        limits=cw.Limits(functions=1),
    )


async def see_through(folder):
    async with cw.Clerk(folder / "runs.db", [build(folder)]) as clerk:
        steps = []
        for id, text in [("r1", "My kettle"), ("r2", "Send another as 7")]:
            run = await clerk.start("desk", text, id=id, conversation="c")
            reply = await run.result()
            steps += [e.kind for e in (await run.timeline()).entries if e.kind != "model"]
        return reply, steps


def die_after_commit(folder, number):
    transact, commits = SQLite._transact, iter(range(10**6))

    def doomed(self, work):
        done = transact(self, work)
        if next(commits) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return done

    SQLite._transact = doomed
    asyncio.run(see_through(folder))


def counting(embeddings, dies_at=None):
    """The sizes of the batches that the model is given from now on."""
    model, batches = embeddings._loaded(), []
    embed = model.passage_embed

    def counted(texts):
        if len(batches) == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        batches.append(len(texts))
        return embed(texts)

    model.passage_embed = counted
    return batches


def die_while_indexing(folder, model, index):
    counting(embeddings := Embeddings(model, index=index), dies_at=1)
    cw.Documents(folder, embeddings=embeddings).search("anything", 1)


def exit_code_of(target, *arguments):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [__name__, "clerkwork.clerk.clerk", "clerkwork.agents.loop.turns", "jsonschema_rs"]
    )
    (victim := processes.Process(target=target, args=arguments)).start()
    victim.join()
    return victim.exitcode
