"""The support desk, end to end. Its model is scripted, and all else is real."""

import shutil
from contextlib import asynccontextmanager

import pytest
from support import ROOT
from support.agents import Script, assert_recorded_as_seen, question_of

import clerkwork as cw
from clerkwork.folder.checking import check_folder
from clerkwork.folder.loading import open_folder
from clerkwork.testing import Call
from clerkwork.testing.cases import chosen_cases
from clerkwork.testing.evals import run_case

ANA, MANAGER = cw.Principal("ana"), cw.Principal("max", roles=["manager"])
STAFF = cw.Principal("sam", roles=["support"])
PROGRAM = """
import asyncio
orders = await list_orders()
parcels = await asyncio.gather(*[track_parcel(order=each["order"]) for each in orders])
for each, parcel in zip(orders, parcels):
    if parcel["status"] == "late":
        print(await refund_shipping(order=each["order"], amount=each["shipping"]))
"""
FIND = Call("find_functions", {"query": "list orders, track a parcel and refund its shipping"})
REFUNDS = [FIND, Call("run_code", {"code": PROGRAM})]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, model_folder):
    """A copy, since the index of its documents is kept in the folder."""
    return shutil.copytree(ROOT / "examples" / "support", tmp_path_factory.mktemp("e") / "support")


@asynccontextmanager
async def opened(desk, model):
    """A new worker on the same journal, as after a restart."""
    async with (
        open_folder(desk, model=model) as folder,
        cw.Clerk(desk / "runs.db", folder.targets) as clerk,
    ):
        yield clerk


async def say(clerk, line, conversation):
    return await clerk.say("desk", line, conversation=conversation, principal=ANA)


async def texts(run, type):
    return [event.text async for event in run.stream() if event.type == type]


async def test_a_program_refunds_the_late_parcels_and_waits_for_a_manager(desk):
    model = Script(*REFUNDS, "I refunded both.")
    async with opened(desk, model) as clerk:
        run = await say(clerk, "Refund the late ones to 4000 1234 5678 9017", "refunds")
        question = await question_of(run)
    assert question.text.startswith("Refund 79.00 of shipping for order A-18?")
    async with opened(desk, model) as clerk:
        run = await clerk.get(run.id)
        await run.answer(question, "yes", by=MANAGER)
        assert await run.result() == "I refunded both."
        assert "Asking the carrier about A-20" in await texts(run, "progress")
        await assert_recorded_as_seen(model, run)
    assert model.saw("message") == ["Refund the late ones to [a card number]"]
    assert model.saw("result")[-1].splitlines() == [
        "Refunded 4.90 for A-17.",
        "Refunded 79.00 for A-18.",
    ]
    assert (
        "Returns: "
        in next(t for t in model.prompts[1].tools if t.name == "track_parcel").description
    )
    first, last = ({tool.name for tool in model.prompts[turn].tools} for turn in (0, -1))
    assert last - first >= {"track_parcel", "resend_order"}
    assert "`goodwill`" in model.prompts[-1].text
    assert "`goodwill`" not in model.prompts[0].text


async def test_guards_and_enabled_hold_against_a_model_that_tries(desk):
    calls = [Call("track_parcel", {"order": "B-02"}), Call("write_off", {"order": "A-18"})]
    model = Script(FIND, calls, Call("hand_off", {"to": "billing"}), "Take 50% off.")
    async with opened(desk, model) as clerk:
        assert (await (await say(clerk, "Where is B-02?", "no")).result()).startswith("I cannot")
    _, tracked, written_off, _ = model.saw("result")
    assert "This customer has no such order." in tracked
    assert "There is no function `write_off`" in written_off


async def test_it_finds_a_passage_by_meaning_and_streams_its_expert(desk):
    find = Call("find_functions", {"query": "how to clean a product"})
    model = Script(
        find, Call("product-expert", {"message": "Kettle?"}), "Use vinegar.", "Try that."
    )
    async with opened(desk, model) as clerk:
        run = await say(clerk, "My kettle broke after a month", "kettle")
        assert await texts(run, "words") == ["Use vinegar."]
    assert any("repaired or replaced" in passage for passage in model.saw("passage", 0))


async def test_the_conversation_goes_to_billing_then_to_staff_and_back(desk):
    invoice = Call("hand_off", {"to": "billing"}), Call("send_invoice", {"order": "A-18"}), "Sent."
    staff = Call("hand_off", {"to": "desk"}), Call("hand_off", {"to": "support"})
    model = Script(*invoice, *staff, "Friday it is.")
    async with opened(desk, model) as clerk:
        assert await (await say(clerk, "Send the invoice of A-18", "moves")).result() == "Sent."
    async with opened(desk, model) as clerk:
        await (await say(clerk, "Get me a person", "moves")).result()
        assert "billing desk" in model.prompts[3].text
        await clerk.handoffs.reply("moves", "We will ring you on Friday.", by=STAFF)
        await clerk.handoffs.hand_back("moves", by=STAFF)
        assert await (await say(clerk, "When, again?", "moves")).result() == "Friday it is."
    assert "The invoice for A-18 is sent to the customer's address." in model.saw("result")
    assert "ring you on Friday" in model.prompts[-1].text


async def test_it_is_free_of_problems_and_passes_its_case(desk):
    _, problems = await check_folder(desk)
    assert [problem for problem in problems if not problem.warning] == []
    (case,) = chosen_cases(desk / "evals", []).values()
    async with open_folder(desk, model=Script(*REFUNDS)) as folder:
        assert (await run_case(folder.agent, case)).failures == []
