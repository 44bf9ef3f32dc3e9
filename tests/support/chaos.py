"""Kill real processes at random, then audit the journal against the effects that really happened."""

import asyncio
import multiprocessing
import os
import random
import shutil
import signal
from collections import Counter
from contextlib import chdir, suppress

import clerkwork as cw
from clerkwork.errors import Conflict
from clerkwork.folder.code import targets_in
from support import ROOT
from support.waiting import until

BANK = ROOT / "tests" / "chaos" / "bank"


class Bank:
    def __init__(self, folder):
        self.folder = shutil.copytree(BANK, folder / "bank")
        self.targets = targets_in(BANK / "functions" / "bank.py")

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    async def resolve_doubts(self, clerk):
        """Act as a careful operator, who checks the ledger before saying retry or done."""
        count = 0
        for run in await clerk.runs(status="waiting", children=False):
            for question in run.questions:
                if question.audience == "operator":
                    with suppress(Conflict):
                        await run.answer(question, await self._verdict(clerk, question))
                        count += question.kind == "in-doubt"
        return count

    async def _verdict(self, clerk, question):
        if question.kind == "in-doubt":
            return "done" if question.arguments["key"] in self.lines("effects.log") else "retry"
        events = await (await clerk.get(question.run)).events()
        step = next(e.data["step"] for e in events if e.data.get("id") == question.id)
        return next(e.data["arguments"]["key"] for e in events if e.data.get("step") == step)

    async def audit(self, clerk, expected):
        """`expected` gives a run's result and its effects from its id."""
        runs = await clerk.runs(children=False)
        assert Counter(run.status for run in runs) == {"completed": len(runs)}
        effects = Counter(self.lines("effects.log"))
        assert effects == Counter(key for run in runs for key in expected(run.id)[1])
        for run in runs:
            assert await run.result() == expected(run.id)[0]
        return len(runs)


def expected_of_order(key):
    effects = [f"{key}/{name}" for name in "abcd"]
    return [*effects[:3], f"{key}/d!"], effects


def expected_of_transfer(key):
    return [f"{key}/a", f"{key}/b"], [f"{key}/a", f"{key}/b"]


def _acknowledge(line):
    with open("acknowledged.log", "a") as log:  # noqa: PTH123
        print(line, file=log)


async def _answer_customers(clerk):
    for run in await clerk.runs(status="waiting", children=False):
        for question in run.questions:
            if question.audience == "person":
                with suppress(Conflict):
                    await run.answer(question, "!")
                    _acknowledge(f"{question.run} {question.id}")


def _victim(folder, journal, name, environment, ready):
    """Starts, answers and executes runs until it is killed."""
    os.chdir(folder)
    os.environ.update(environment)

    async def work():
        async with cw.Clerk(journal, targets_in(BANK / "functions" / "bank.py")) as clerk:
            ready.send(True)
            for number in range(1000):
                if number < 3:
                    await clerk.start("order", {"key": f"{name}-{number}"}, id=f"{name}-{number}")
                    _acknowledge(f"{name}-{number} started")
                await _answer_customers(clerk)
                await asyncio.sleep(0.01)

    asyncio.run(work())


async def kill_at_random(folder, journal, kills, seed):
    """Returns counts of what was checked. Fails on a lost write, a second effect or a stuck run."""
    bank, chance, doubts = Bank(folder), random.Random(seed), 0
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["clerkwork.clerk.clerk", "support.chaos", "pydantic.type_adapter"]
    )
    environment = {k: v for k, v in os.environ.items() if k == "CLERKWORK_KEY"}

    async def one_life(name):
        ours, theirs = processes.Pipe()
        victim = processes.Process(
            target=_victim, args=(bank.folder, journal, name, environment, theirs)
        )
        victim.start()
        # One in ten dies while it is still starting.
        if chance.random() > 0.1:
            await until(lambda: ours.poll() or not victim.is_alive())
        await asyncio.sleep(chance.random() * 0.12)
        os.kill(victim.pid, signal.SIGKILL)
        victim.join()
        assert victim.exitcode == -signal.SIGKILL

    async with cw.Clerk(journal, bank.targets, worker=False) as clerk:
        for pair in range(kills // 2):
            await asyncio.gather(one_life(f"o{pair}a"), one_life(f"o{pair}b"))
            doubts += await bank.resolve_doubts(clerk)
    with chdir(bank.folder):
        async with cw.Clerk(journal, bank.targets) as clerk:

            async def all_ended():
                await bank.resolve_doubts(clerk)
                await _answer_customers(clerk)
                return not any(
                    [await clerk.runs(status=s) for s in ("running", "sleeping", "waiting")]
                )

            await until(all_ended)
            runs = await bank.audit(clerk, expected_of_order)
            for run_id, what in map(str.split, acknowledged := bank.lines("acknowledged.log")):
                events = await (await clerk.get(run_id)).events()
                answers = [e.data["id"] for e in events if e.type == "question.answered"]
                assert what == "started" or what in answers
                assert sum(e.data.get("name") == "ask" for e in events) <= 1
    return {"kills": kills, "runs": runs, "acknowledged": len(acknowledged), "in doubt": doubts}
