"""Drive a batch of programs to their ends by the hard way, and check what they did.

The programs and the choices come from the seeds. How they interleave depends on timing too.
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field

import clerkwork as cw
from clerkwork.errors import Conflict, NotFound
from clerkwork.journal.queries import cancelling
from clerkwork.journal.step_record import step_records
from clerkwork.journal.verifying import verify_journal
from support.generated.programs import find, mixed, program, run_plainly
from support.generated.workers import in_this_process
from support.generated.workflows import APPROVALS, WAIT, Deploy, Ledger, targets

# Workers in a row that may come and go with nothing written, before the runs count as stuck.
PATIENCE = 40
AUDIENCES = [None, "person", "role:director"]


@dataclass
class Setting:
    """What a worker is started with."""

    journal: str
    ledger: str
    deploy: Deploy = field(default_factory=Deploy)
    ahead: float = 0.0


@dataclass
class Subject:
    """A run under test."""

    run: cw.Run
    seed: int
    unsent: list[str]
    to_cancel: bool
    cancelled: bool = False
    is_fork: bool = False


class Trial:
    def __init__(self, setting, ledger, clerk, chance):
        self.setting, self.ledger, self.clerk, self.chance = setting, ledger, clerk, chance
        self.counts = Counter()
        self.idle = 0
        self._subjects = {}
        self._answered = []

    async def start(self, seed):
        arguments = {"key": program(seed).key, "value": ""}
        self._watch(await self.clerk.start("program", arguments, id=f"p{seed}"), seed)
        self.counts["programs"] += 1

    def _watch(self, run, seed, **more):
        topics = [node.key for node in program(seed).walk() if node.kind == "receive"]
        self._subjects[run.id] = Subject(run, seed, topics, self.chance.random() < 0.15, **more)

    async def drive(self, worker):
        chance, setting, written = self.chance, self.setting, 0
        while self._subjects:
            if chance.random() < 0.3:
                stricter = min(setting.deploy.strictness + chance.randrange(2), len(APPROVALS) - 1)
                setting.deploy = Deploy(stricter, chance.random() < 0.5)
                self.counts["deploys"] += 1
            # With a fuse that never runs out, the worker is stopped in good order.
            fuse = chance.randint(1, len(self._subjects) + 3) if chance.random() < 0.7 else 10**9
            async with worker(self, fuse) as work:
                for _ in range(chance.randint(1, 3)):
                    await work()
                    await self._act()
                    if worker is in_this_process and chance.random() < 0.25:
                        setting.ahead += WAIT * 1.2
            # Another process takes the time when it starts.
            if worker is not in_this_process and chance.random() < 0.2:
                setting.ahead += WAIT * 1.2
            before, written = written, await self.count_events()
            self.idle = self.idle + 1 if written == before else 0
            assert self.idle < PATIENCE, f"stuck: {[*self._subjects]}"

    async def count_events(self):
        return await self.clerk.database.read(lambda tx: tx.value("SELECT count(*) FROM events"))

    # What people do

    async def _act(self):
        found = await self.clerk.runs(children=False)
        acts = [
            self._act_on(self._subjects[r.id], r.summary) for r in found if r.id in self._subjects
        ]
        late, self._answered = self._answered, []
        await asyncio.gather(*acts, *(self._answer_again(*each) for each in late))

    async def _act_on(self, subject, state):
        chance, run = self.chance, subject.run
        if state.ended or state.stalled:
            return await self._look_at_end(subject, state)
        with suppress(Conflict):
            if subject.to_cancel and not subject.cancelled and chance.random() < 0.2:
                subject.cancelled = True
                self.counts["cancels"] += 1
                # This is `run.cancel()`, without its wait for the cleanup.
                return await self.clerk.database.write(cancelling.request, run.id, "")
            if subject.unsent and chance.random() < 0.5:
                await run.send(topic := subject.unsent.pop(), mixed(topic))
            for question in state.questions:
                if chance.random() < 0.7:
                    await self._answer(run, question)
        return None

    async def _answer(self, run, question):
        reply = await self._reply_to(question)
        await run.answer(question, reply)
        self.counts["answers"] += 1
        if self.chance.random() < 0.2:
            self._answered.append((run, question))

    async def _answer_again(self, run, question):
        """A double click, or a reply from a stale page, that says something else."""
        with suppress(Conflict):
            await run.answer(question, "retry" if question.kind == "in-doubt" else "yes")
            raise AssertionError(f"{run.id} took a second answer to: {question.text}")
        self.counts["second answers"] += 1

    async def _reply_to(self, question):
        key = (question.arguments or {}).get("key")
        if question.kind == "approve":
            if question.function == "vetted" and find(key).twist == "says no":
                return "no"
            self.ledger.add("approved", key, question.audience)
            return "yes"
        if question.kind == "in-doubt":
            # A careful operator, who looks at the ledger first.
            self.counts["in doubt"] += 1
            if self.ledger.get("effect", key):
                return "done"
            self.ledger.add("retry", key)
            return "retry"
        if question.audience != "operator":
            return mixed(question.text)
        for step in step_records(await (await self.clerk.get(question.run)).events()).values():
            if any(asked.id == question.id for asked, _ in step.questions()):
                return mixed(step.values["key"], step.values["value"])
        raise AssertionError(f"{question.id} is in no step")

    # What must hold

    async def _look_at_end(self, subject, state):
        run, root = subject.run, program(subject.seed)
        if state.stalled:
            may_stall = any(node.twist == "reworded" for node in root.walk())
            assert may_stall and "no longer matches" in state.error, state.error
            self.counts["stalls"] += 1
            await run.cancel(force=True)
        elif state.status == "completed":
            await self._check_result(run, root)
        else:
            state = await run.state()
            as_asked = subject.cancelled and state.status == "cancelled"
            assert as_asked, f"{run.id} {state.status}: {state.error}"
            self._check_released(root, state)
        del self._subjects[run.id]
        if not (state.stalled or subject.is_fork) and self.chance.random() < 0.15:
            await self._fork(subject)

    async def _check_result(self, run, root):
        choices = {
            n.key: made[-1] for n in root.walk() if (made := self.ledger.get("choice", n.key))
        }
        expected = run_plainly(root, "", choices, effects := set())
        assert await run.result() == expected, f"{run.id} gave another result than a plain run"
        for key in effects:
            assert self.ledger.get("effect", key), f"{run.id} completed without the effect {key}"

    def _check_released(self, root, state):
        """A cancel that finds the run inside its `try` runs the `finally`."""
        inside = self.ledger.get("effect", f"{root.key}-take") and not self.ledger.get(
            "choice", root.key
        )
        if inside and "no longer fits" not in state.error:
            assert self.ledger.get("effect", f"{root.key}-release"), f"{state.id} released nothing"

    async def _fork(self, subject):
        steps = step_records(await subject.run.events())
        with suppress(Conflict, NotFound):
            fork = await subject.run.fork(self.chance.choice([*steps, None]))
            self._watch(fork, subject.seed, is_fork=True)
            self.counts["forks"] += 1

    def check_effects(self, seed):
        root = program(seed)
        for node in root.walk():
            for key in (node.key, f"{node.key}-take", f"{node.key}-release"):
                made, retries = self.ledger.get("effect", key), self.ledger.get("retry", key)
                assert len(made) <= max(1, len(retries)), f"{key} took effect {len(made)} times"
                self.counts["effects"] += len(made)
            for strictness, approvals in self.ledger.get("effect", node.key):
                needed = {"guarded": AUDIENCES[strictness], "vetted": "person"}.get(node.function)
                assert needed in (None, *approvals), f"{node.key} ran without approval by {needed}"


async def run_trial(folder, journal, seeds, worker=in_this_process):
    """Returns counts of what happened, or fails with the first fault. `journal` must be empty."""
    setting = Setting(str(journal), str(folder / f"ledger-{seeds[0]}"))
    with closing(Ledger(setting.ledger)) as ledger:
        async with cw.Clerk(journal, targets(Deploy()).values(), worker=False) as clerk:
            clerk.database.clock = lambda: time.time() + setting.ahead
            trial = Trial(setting, ledger, clerk, random.Random(seeds[0]))
            await asyncio.gather(*map(trial.start, seeds))
            await trial.drive(worker)
            for seed in seeds:
                trial.check_effects(seed)
            assert (await verify_journal(clerk.database)).problems == []
    return trial.counts
