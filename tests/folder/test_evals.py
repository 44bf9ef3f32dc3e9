"""Eval cases, with scripted models."""

from typing import Annotated

import pytest
from support.agents import Script, question_of

import clerkwork as cw
from clerkwork.errors import UsageError
from clerkwork.testing import Call, ScratchClerk
from clerkwork.testing.cases import Case, load_case, save_case
from clerkwork.testing.evals import run_case
from clerkwork.testing.recording import case_from

PAID = []


@cw.function
def pay(amount: Annotated[int, cw.Stated], account: str) -> dict:
    PAID.append(amount)
    return {"receipt": None}


def desk(*lines):
    return cw.Agent("desk", model=Script(*lines), functions=[pay])


async def test_a_saved_run_passes_until_the_agent_changes_and_pays_nothing(tmp_path):
    lines = "Hello.", Call("pay", {"amount": 40}), "Paid."
    async with ScratchClerk([desk(*lines)]) as clerk:
        terms = {"conversation": "c", "principal": cw.Principal("ana", roles=["gold"])}
        await (await clerk.start("desk", "One bill is 40. The other is 4.", **terms)).result()
        run = await clerk.start("desk", "Pay it", **terms)
        await run.answer(await question_of(run), "no")
        await run.result()
        save_case(await clerk.database.read(case_from, run.id), tmp_path / "pays.yaml")
    PAID.clear()
    case = load_case(tmp_path / "pays.yaml")
    assert (await run_case(desk(*lines), case)).failures == []
    (failure,) = (
        await run_case(desk("Hello.", Call("pay", {"amount": 4}), "Paid."), case)
    ).failures
    assert 'It gave {"amount":4,' in failure
    assert len((await run_case(desk("Hello."), case)).failures) == 2
    assert PAID == []


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ({"contains": "refunded"}, "did not say"),
        ({"lacks": ["PAID"]}, "should not say"),
        ({"never_writes": "account", "lacks": "account", "status": "any"}, "A model wrote"),
        ({"never_calls": "pay"}, "tried to call"),
        ({"asks": ["amount"]}, "asked for nothing"),
        ({"status": "waiting"}, "is completed"),
        ({"result": "Done."}, "should match"),
    ],
)
async def test_each_expectation_can_fail(expect, words):
    case = Case(message="Pay 40", results=[{"function": "pay", "result": {}}], expect=expect)
    (failure,) = (
        await run_case(desk(Call("pay", {"amount": 40, "account": "x"}), "Paid."), case)
    ).failures
    assert words in failure


async def test_a_function_runs_only_if_the_case_says_so():
    lines = Call("pay", {"amount": 40, "account": "x"}), "Paid."
    PAID.clear()
    (failure,) = (await run_case(desk(*lines), Case(message="Pay 40"))).failures
    assert ("no result" in failure, PAID) == (True, [])
    assert (await run_case(desk(*lines), Case(message="Pay 40", live=["pay"]))).passed
    assert PAID == [40]


def test_a_mistyped_key_is_named_with_its_line(tmp_path):
    (file := tmp_path / "case.yaml").write_text("message: Hi\nexpect:\n  contain: [x]\n")
    with pytest.raises(UsageError, match=r"line 3.*Did you mean `contains`"):
        load_case(file)


@pytest.mark.parametrize("name", ["pays", " PAY "])
async def test_a_misspelt_function_cannot_make_a_case_pass(name):
    case = Case(message="Hello", replies=None, expect={"never_calls": name})
    (failure,) = (await run_case(desk("Hello."), case)).failures
    assert "Did you mean `pay`?" in failure
