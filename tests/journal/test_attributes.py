import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import clerkwork, clerkwork_json

import clerkwork as cw
from clerkwork.journal import attributes


@cw.workflow
async def labelled(ctx: cw.Context) -> None:
    await ctx.set_attributes({"stage": "begun", "old": None})


@pytest.fixture
async def clerk(journal):
    async with cw.Clerk(journal, [labelled], worker=False) as clerk:
        yield clerk


@pytest.mark.parametrize(
    "batch", [{" k ": ""}, {"k" * 256: "v"}, {"😀" * 128: "é" * 128}, [("a", "1"), ("A", None)]]
)
def test_batches_that_pass(batch):
    assert attributes.checked(batch) == dict(batch)


@pytest.mark.parametrize(
    "batch",
    [
        {"": "v"},
        {1: "v"},
        {"k" * 257: "v"},
        {"😀" * 129: "v"},
        {"k": "é" * 129},
        {"k": 1},
        {"k": "\ud800"},
        {"$retention": "0"},
        {"$retention": None},
        [("a", "1"), ("a", "1")],
        ["ab"],
        "ab",
    ],
)
def test_batches_that_are_refused(batch):
    with pytest.raises(cw.AttributeValidationError):
        attributes.checked(batch)


@given(st.text())
def test_a_value_passes_exactly_when_it_fits_256_bytes(value):
    for text in (value, value * 40):
        try:
            passed = bool(attributes.checked({"k": text}))
        except cw.AttributeValidationError:
            passed = False
        assert passed == (len(text.encode()) <= 256)


async def test_any_text_is_stored_and_found(clerk):
    odd = {"a\0b": "\1\0\2'%?", "team": "eu"}
    run = await clerk.start(labelled, attributes=odd)
    await clerk.start(labelled, attributes={"team": "eu"})
    assert (await run.state()).attributes == odd
    assert [found.id for found in await clerk.runs(attributes=odd, status="running")] == [run.id]
    first, second = await clerk.runs(attributes={"team": "eu"})
    assert [found.id for found in await clerk.runs(before=first.id, limit=5)] == [second.id]


async def test_the_cap_counts_after_the_merge_and_holds_under_concurrent_writers(clerk, journal):
    run = await clerk.start(labelled, attributes={f"k{n}": "" for n in range(60)}, retention=0)
    async with cw.Clerk(journal, worker=False) as other:
        handles = [run, await other.get(run.id)]
        writes = [handles[n % 2].set_attributes({f"new{n}": ""}) for n in range(10)]
        assert (await asyncio.gather(*writes, return_exceptions=True)).count(None) == 3
    await run.set_attributes({"k0": None, "swapped": ""})
    with pytest.raises(cw.AttributeValidationError, match="64"):
        await run.set_attributes({"k1": "changed", "extra": ""})
    stored = (await run.state()).attributes
    assert (len(stored), stored["k1"]) == (64, "")


async def test_only_a_later_batch_is_limited_to_8192_bytes(clerk):
    large = {f"k{n}": "v" * 256 for n in range(40)}
    run = await clerk.start(labelled, attributes=large)
    with pytest.raises(cw.AttributeValidationError, match="8192"):
        await run.set_attributes(large)


async def test_a_workflow_sets_its_own(journal):
    async with cw.Clerk(journal, [labelled]) as clerk:
        state = await (await clerk.start(labelled, attributes={"old": "x"})).wait()
    assert state.attributes == {"stage": "begun"}


def test_the_command_line_sets_and_filters(desk):
    for team in ("eu", "us"):
        clerkwork("call", "quote_shipping", "--id", team, "--attribute", f"team={team}=1", cwd=desk)
    found = clerkwork_json("runs", "--attribute", "team=eu=1", cwd=desk)["runs"]
    assert [run["id"] for run in found] == ["eu"]
