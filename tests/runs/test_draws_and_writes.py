"""What a replay must neither change nor repeat: drawn values, and writes to open files."""

import builtins
import csv
import io
import json
import os
import pickle
from datetime import datetime

import pytest
from pydantic import BaseModel, Field
from support.waiting import questions_of

import clerkwork as cw


def version(lines, source="uuid"):
    """A workflow that runs these lines, parks, and returns `b`."""
    text = (
        "async def order(ctx: cw.Context) -> str:\n"
        "    def fresh(): return DRAW\n"
        "    refs, keys = [], []\n"
        + "".join(f"    {line}\n" for line in lines.split("; "))
        + "    await ctx.ask(f'Go on?', bool)\n"
        "    return str(b)"
    )
    exec(text.replace("DRAW", f"ctx.{source}()"), names := {"cw": cw, "__name__": "shop"})
    return cw.workflow(names["order"])


async def park(journal, workflow):
    async with cw.Clerk(journal, [workflow]) as clerk:
        return (await questions_of(await clerk.start(workflow, id="r")))[0]


async def resume(journal, workflow, question):
    async with cw.Clerk(journal, [workflow]) as clerk:
        await (run := await clerk.get("r")).answer(question, "yes")
        return await run.wait()


MOVES = [
    ("a = DRAW; b = DRAW", "b = DRAW"),
    ("a = DRAW; b = DRAW", "renamed = DRAW; b = renamed"),
    ("a = DRAW; b = DRAW", "b = DRAW; a = DRAW"),
    ("a = DRAW; b = DRAW", "b = str(DRAW); a = str(DRAW)"),
    ("a = DRAW; b = DRAW", "b = DRAW; c = DRAW"),
    ("a, b = DRAW, DRAW", "b, a = DRAW, DRAW"),
    ("a = fresh(); b = fresh()", "b = fresh(); a = fresh()"),
    ("b = dict(id=DRAW, ref=DRAW)", "b = dict(ref=DRAW, id=DRAW)"),
    ("b = {'id': DRAW, 'ref': DRAW}", "b = {'ref': DRAW, 'id': DRAW}"),
    (
        "refs.append(DRAW); keys.append(DRAW); b = keys",
        "keys.append(DRAW); refs.append(DRAW); b = keys",
    ),
]
EDITS = [
    ("a = DRAW; b = DRAW", "pass; first = DRAW; b = DRAW"),
    ("a = DRAW; b = DRAW", "a = fresh(); b = str(DRAW)"),
    ("a = [DRAW for _ in range(3)]; b = DRAW", "c = [DRAW for _ in range(3)]; b = DRAW"),
]


@pytest.mark.parametrize(
    ("before", "after", "source"),
    [*((*move, "uuid") for move in MOVES), (*MOVES[0], "now"), (*MOVES[2], "random")],
)
async def test_a_value_that_would_move_stalls_until_the_code_is_back(
    tmp_path, before, after, source
):
    question = await park(journal := tmp_path / "runs.db", version(before, source))
    state = await resume(journal, version(after, source), question)
    assert state.status == "waiting" and f"ctx.{source}()" in state.error
    async with cw.Clerk(journal, [version(before, source)], worker=False) as clerk:
        assert await clerk.check_replay() == {}


@pytest.mark.parametrize(("before", "after"), EDITS)
async def test_an_edit_that_moves_no_value_keeps_it(journal, before, after):
    question = await park(journal, version(before))
    state = await resume(journal, version(after), question)
    async with cw.Clerk(journal, worker=False) as clerk:
        events = await (await clerk.get("r")).events()
    last = [event.value for event in events if event.type == "value.noted"][-1]
    assert state.result.replace("-", "") == last


async def test_code_that_stalled_leaves_no_value_behind(tmp_path):
    question = await park(journal := tmp_path / "runs.db", version("b = 1"))
    assert (await resume(journal, version("b = DRAW; await ctx.sleep(1)"), question)).error
    async with cw.Clerk(journal, [version("b = 1")], worker=False) as clerk:
        assert await clerk.check_replay() == {}


WRITES = {
    "print": lambda file: print("line", file=file),
    "csv": lambda file: csv.writer(file).writerow(["line"]),
    "json": lambda file: json.dump("line", file),
    "pickle": lambda file: pickle.dump("line", file.buffer),
    "pickler": lambda file: pickle.Pickler(file.buffer).dump("line"),
    "descriptor": lambda file: os.write(file.fileno(), b"line"),
}


@pytest.mark.parametrize("how", WRITES)
async def test_a_helpers_write_to_an_open_file_is_not_repeated(tmp_path, how):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        WRITES[how](ledger)
        await ctx.ask("Go on?", bool)

    with (tmp_path / "ledger").open("w") as ledger:
        question = await park(tmp_path / "runs.db", order)
        error = (await resume(tmp_path / "runs.db", order, question)).error
    assert "open file" in error and "test_draws_and_writes.py, line" in error
    assert (tmp_path / "ledger").read_bytes().count(b"line") == 1


async def test_a_workflows_own_write_is_refused_at_once(tmp_path):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        print("line", file=ledger)

    with (tmp_path / "ledger").open("w") as ledger:
        async with cw.Clerk(tmp_path / "runs.db") as clerk:
            assert "open file" in (await (await clerk.start(order)).wait()).error
    assert not (tmp_path / "ledger").read_text()


async def test_a_workflow_may_not_change_a_files_mode(tmp_path):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        tmp_path.chmod(0o700)

    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        assert "change files" in (await (await clerk.start(order)).wait()).error


async def test_printing_and_writing_to_memory_are_allowed(tmp_path, capsys):
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        print("hello", end="!")
        print("a", "b", sep="-", file=(text := io.StringIO()))
        csv.writer(text).writerow(["c"])
        await ctx.ask("Go on?", bool)
        return text.getvalue()

    before, question = builtins.print, await park(tmp_path / "runs.db", order)
    assert (await resume(tmp_path / "runs.db", order, question)).result == "a-b\nc\r\n"
    assert "hello!" in capsys.readouterr().out and builtins.print is before


class Receipt(BaseModel):
    at: datetime = Field(default_factory=datetime.now)


@pytest.mark.parametrize("is_given", [False, True])
async def test_a_models_default_may_not_read_the_clock(tmp_path, is_given):
    @cw.workflow
    async def order(ctx: cw.Context) -> None:
        Receipt(**({"at": ctx.now()} if is_given else {}))
        await ctx.ask("Go on?", bool)

    question = await park(tmp_path / "runs.db", order)
    error = (await resume(tmp_path / "runs.db", order, question)).error
    assert not error if is_given else "read the clock" in error
