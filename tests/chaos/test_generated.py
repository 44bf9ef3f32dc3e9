"""A small sample of `benchmarks/programs.py`. `support/generated` says how it works."""

import pytest
from support.generated.trial import run_trial
from support.generated.workers import in_a_process

import clerkwork as cw
from clerkwork.errors import Conflict


async def test_generated_programs_do_what_a_plain_run_does(tmp_path, journal):
    counts = await run_trial(tmp_path, journal, range(12 if "://" in journal else 60))
    assert all(counts[what] for what in ("effects", "in doubt", "answers"))


async def test_the_same_with_real_kills(tmp_path):
    counts = await run_trial(tmp_path, tmp_path / "runs.db", range(100, 110), in_a_process)
    assert all(counts[what] for what in ("effects", "kills"))


async def test_a_fork_does_not_inherit_a_child_that_was_cancelled_with_its_run(journal):
    @cw.workflow
    async def child(ctx: cw.Context) -> str:
        return await ctx.ask("Name?")

    @cw.workflow
    async def parent(ctx: cw.Context) -> str:
        return await (await ctx.start(child)).result()

    async with cw.Clerk(journal, [parent]) as clerk:
        await (run := await clerk.start(parent)).wait()
        await run.cancel()
        await run.wait()
        with pytest.raises(Conflict, match="Fork from the step that starts it"):
            await run.fork("2")
