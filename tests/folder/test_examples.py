"""The examples, end to end. Their models are scripted."""

import pytest
from support import ROOT
from support.agents import Script, assert_recorded_as_seen, question_of

import clerkwork as cw
from clerkwork.folder.checking import check_folder
from clerkwork.folder.loading import open_folder
from clerkwork.functions.importing import import_file
from clerkwork.testing import Call, ScratchClerk, ScriptedModel
from clerkwork.testing.cases import chosen_cases
from clerkwork.testing.evals import run_case

EXAMPLES = ROOT / "examples"
SHIPPING = [Call("quote_shipping", {"mode": "air", "weight": 100}), "That is 1890.00 euros."]
REFUNDS = [
    [Call("find_order", {"order": "A-18"}), Call("load_skill", {"name": "damaged-goods"})],
    Call("report_damage", {"order": "A-18", "damage": "broken"}),
    Call("fraud-check", {"message": "Order A-18, 320 euros"}),
    Call("recent_refunds", {}),
    "clear",
    Call("refund", {"order": "A-18", "amount": "320.00", "reason": "broken"}),
    "You are refunded.",
]


async def test_the_shipping_desk_asks_for_the_weight_quotes_and_books():
    booking = Call("book_shipment", {"mode": "air", "weight": 450, "address": "1 Main St"})
    model = Script(*SHIPPING, booking, "Booked.")
    async with (
        open_folder(EXAMPLES / "shipping-desk", model=model) as folder,
        ScratchClerk(folder.targets) as clerk,
    ):
        asked = []
        for line in ["Quote a shipment by air", "450", "Book it to 1 Main St", "yes"]:
            state = await (await clerk.say(folder.agent, line, conversation="c")).wait()
            asked += [question.kind for question in state.questions]
    assert (asked, state.result) == (["confirm", "approve"], "Booked.")
    quote, tracking = model.saw("result")
    assert "1890.00" in quote
    assert tracking.startswith("TRK-")


async def test_the_refunds_desk_uses_its_recipes_skill_documents_sub_agent_and_manager(tmp_path):
    model, journal = Script(*REFUNDS), tmp_path / "runs.db"
    async with open_folder(EXAMPLES / "refunds-desk", model=model) as folder:
        async with cw.Clerk(journal, folder.targets) as clerk:
            message = "Order A-18 arrived broken. When would I get the money back?"
            run = await clerk.start(folder.agent, message, principal=cw.Principal("ana"))
            question = await question_of(run)
        assert (question.kind, question.audience) == ("approve", "role:manager")
        async with cw.Clerk(journal, folder.targets) as clerk:
            run = await clerk.get(run.id)
            await run.answer(question, "yes", by=cw.Principal("max", roles=["manager"]))
            assert await run.result() == "You are refunded."
            assert (await run.state()).manifest["recipes"] == {
                "house-style": "1.0.0",
                "refund-policy": "1.2.0",
            }
            del model.prompts[3:5]
            await assert_recorded_as_seen(model, run)
    seen = model.prompts[-1].text
    for words in [
        "30 days",
        "Say sorry first",
        "five working days",
        "Claim C-A-18",
        "clear",
        '"receipt"',
    ]:
        assert words in seen
    assert seen.count("Be brief and kind") == 1


@pytest.mark.parametrize(
    ("name", "lines"), [("shipping-desk", SHIPPING), ("refunds-desk", REFUNDS)]
)
async def test_each_desk_is_free_of_problems_and_passes_its_cases(name, lines):
    _, problems = await check_folder(EXAMPLES / name)
    assert [problem for problem in problems if not problem.warning] == []
    (case,) = chosen_cases(EXAMPLES / name / "evals", []).values()
    async with open_folder(EXAMPLES / name, model=Script(*lines)) as folder:
        assert (await run_case(folder.agent, case)).failures == []


async def result_of(example, model, arguments):
    workflow = import_file(EXAMPLES / example).build(model)
    async with ScratchClerk([workflow]) as clerk:
        return await (await clerk.start(workflow, arguments)).result()


async def test_reflection():
    reviews = [
        Call("final_answer", {"good": good, "advice": "Say sorry."}) for good in (False, True)
    ]
    model = Script("It is late.", reviews[0], "Sorry that it is late.", reviews[1])
    assert await result_of("reflection.py", model, {"task": "Write"}) == "Sorry that it is late."
    assert "Say sorry." in model.prompts[2].text


async def test_map_reduce():
    def script(prompt):
        text = prompt.pieces[-1].text
        return Call("final_answer", {"value": text.split()[1:]}) if prompt.tools else text.upper()

    reviews = {"reviews": ["bad: late", "good", "bad: cracked"]}
    assert await result_of("map_reduce.py", ScriptedModel(script), reviews) == "LATE\nCRACKED"
