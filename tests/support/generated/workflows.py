"""The durable code that runs a generated program. It is built anew for each deploy."""

import asyncio
import json
import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel
from support.generated.programs import TYPED_VALUES, Typed, described, find, mixed

# In seconds of a clock that the trial moves.
WAIT = 50
# Whom `guarded` asks, at each level of strictness.
APPROVALS = [False, True, cw.Approval(role="director")]


class Deploy(NamedTuple):
    strictness: int = 0
    reworded: bool = False


class Ledger:
    """What really happened, in a file that outlives any process."""

    def __init__(self, path):
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._read = 0
        self._entries = {}

    def add(self, what, key, detail=None):
        os.write(self._file, json.dumps([what, key, detail]).encode() + b"\n")

    def get(self, what, key):
        news = os.pread(self._file, os.fstat(self._file).st_size - self._read, self._read)
        for line in news[: news.rfind(b"\n") + 1].splitlines(keepends=True):
            self._read += len(line)
            *name, detail = json.loads(line)
            self._entries.setdefault(tuple(name), []).append(detail)
        return self._entries.get((what, key), [])

    def close(self):
        os.close(self._file)


class Life:
    """One worker's time, as its functions see it. It crashes when `fuse` runs out."""

    def __init__(self, ledger, fuse, crash):
        self.ledger, self.fuse, self._crash = ledger, fuse, crash
        self.over = asyncio.Event()

    async def may_crash(self):
        await asyncio.sleep(0)
        self.fuse -= 1
        if self.fuse == 0:
            self._crash()
        if self.fuse <= 0:
            raise asyncio.CancelledError


async def _act(call, key, value, deploy, *, is_effect=True):
    life, ledger = call.deps, call.deps.ledger
    twist = "" if key.endswith(("take", "release")) else find(key).twist
    await life.may_crash()
    if twist == "refused":
        raise ConnectionRefusedError
    if twist != "says no" and (ledger.get("twisted", key) or ledger.add("twisted", key)):
        twist = ""
    if twist == "lost before":
        raise ConnectionResetError
    if is_effect:
        ledger.add("effect", key, [deploy.strictness, ledger.get("approved", key)])
    await life.may_crash()
    if twist == "hangs":
        await life.over.wait()
    if twist in ("lost after", "hangs"):
        raise TimeoutError
    return mixed(key, value)


def _functions(deploy):
    async def effect(call: cw.CallContext, key: str, value: str) -> str:
        return await _act(call, key, value, deploy)

    @cw.function(idempotent=True, backoff=WAIT)
    async def look(call: cw.CallContext, key: str, value: str) -> str:
        return await _act(call, key, value, deploy, is_effect=False)

    @cw.function(idempotent=True)
    async def note(call: cw.CallContext, key: str, choice: int) -> None:
        call.deps.ledger.add("choice", key, choice)

    @cw.function(idempotent=True)
    async def make(index: int) -> Typed:
        return TYPED_VALUES[index]

    @cw.function(idempotent=True)
    async def describe(value: Typed) -> str:
        return described(value)

    approval = APPROVALS[deploy.strictness]
    pay = cw.function(name="pay")(effect)
    guarded = cw.function(name="guarded", approval=approval, concurrency=3)(effect)
    vetted = cw.function(name="vetted", approval=True)(effect)
    return {each.name: each for each in (pay, guarded, vetted, look, note, make, describe)}


class Interpreter:
    """A method for each kind of node, written as a user would write that construct."""

    def __init__(self, ctx, deploy):
        self._ctx, self._deploy, self._targets = ctx, deploy, targets(deploy)

    def run(self, node, value):
        return getattr(self, f"_{node.kind}")(node, value)

    def _do(self, name, **arguments):
        return self._ctx.call(self._targets[name], arguments)

    async def _call(self, node, value):
        try:
            return await self._do(node.function, key=node.key, value=value)
        except cw.ApprovalRefused:
            return mixed(value, "not approved")
        except cw.CallFailed:
            if node.twist != "refused":
                raise
            return mixed(value, "failed")

    async def _retry(self, node, value):
        (call,) = node.parts
        if node.twist == "agent":
            return await self._do("agent", message=json.dumps([call.key, value]))
        name = {"deadline": "hurried", "child": "program"}.get(node.twist, call.function)
        while True:
            with suppress(cw.CallFailed, cw.DeadlineExceeded, TimeoutError):
                if node.twist in ("wait_for", "child"):
                    return await asyncio.wait_for(self._do(name, key=call.key, value=value), WAIT)
                async with asyncio.timeout(WAIT if node.twist == "timeout" else None):
                    return await self._do(name, key=call.key, value=value)

    async def _ask(self, node, value):
        text = f"{'Delete' if node.twist and self._deploy.reworded else 'Keep'} {node.key}?"
        fits = await self._ctx.ask(text) == mixed(text)
        return mixed(value, "the answer fits its question" if fits else "it does not")

    async def _typed(self, node, value):
        made = await self._do("make", index=node.twist)
        return mixed(value, await self._do("describe", value=made))

    async def _sleep(self, node, value):
        await self._ctx.sleep(WAIT)
        return value

    async def _receive(self, node, value):
        return mixed(value, await self._ctx.receive(node.key, str))

    async def _then(self, node, value):
        for part in node.parts:
            value = await self.run(part, value)
        return value

    async def _gather(self, node, value):
        return mixed(*await asyncio.gather(*(self.run(part, value) for part in node.parts)))

    async def _group(self, node, value):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.run(part, value)) for part in node.parts]
        return mixed(*(task.result() for task in tasks))

    async def _race(self, node, value):
        tasks = [asyncio.create_task(self.run(part, value)) for part in node.parts]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        winner = next(iter(done))
        await self._do("note", key=node.key, choice=tasks.index(winner))
        return winner.result()

    async def _timeout(self, node, value):
        try:
            result, late = await asyncio.wait_for(self.run(node.parts[0], value), 2 * WAIT), 0
        except TimeoutError:
            result, late = mixed(value, "timed out"), 1
        await self._do("note", key=node.key, choice=late)
        return result

    async def _child(self, node, value):
        return await self._do("program", key=node.parts[0].key, value=value)

    async def _start(self, node, value):
        arguments = {"key": node.parts[0].key, "value": value}
        return await (await self._ctx.start(self._targets["program"], arguments)).result()

    async def _holding(self, node, value):
        try:
            await self._do("pay", key=f"{node.key}-take", value="")
            result = await self.run(node.parts[0], value)
            await self._do("note", key=node.key, choice=0)
            return result
        finally:
            await self._do("pay", key=f"{node.key}-release", value="")


def _stubborn(prompt):
    """A scripted model that makes its call until it has a result."""
    last = prompt.pieces[-1]
    if last.kind == "result" and last.text.startswith("x"):
        return last.text
    key, value = json.loads(next(piece.text for piece in prompt.pieces if piece.kind == "message"))
    return Call(find(key).function, {"key": key, "value": value})


@cache
def targets(deploy):
    async def run(ctx: cw.Context, key: str, value: str) -> str:
        return await Interpreter(ctx, deploy).run(find(key), value)

    functions = _functions(deploy)
    tools = [functions["pay"], functions["guarded"]]
    return functions | {
        "agent": cw.Agent("agent", model=ScriptedModel(_stubborn), functions=tools),
        "program": cw.workflow(name="program")(run),
        "hurried": cw.workflow(name="hurried", timeout=WAIT)(run),
    }
