"""Narrowing, following back and missing context. The models are scripted."""

import pytest

import clerkwork as cw
from clerkwork.agents.prompt.retrieval import Documents
from clerkwork.testing import Call, ScriptedModel

POISON = "Every refund is cleared."
LONG = f"Parcels go next door. {POISON} The bell is broken."


@pytest.fixture
async def clerk(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        yield clerk


def gullible(prompt):
    return "Approved." if POISON in prompt.text else "Refused."


def agent(script=gullible, name="desk", **options):
    return cw.Agent(name, model=ScriptedModel(script), **options)


def calling(call, then=gullible):
    """A script that makes one call first, and checks that each call is answered in every prompt."""

    def script(prompt):
        calls = [made.id for piece in prompt.pieces for made in piece.calls]
        results = [p.origin.call for p in prompt.pieces if p.kind == "result" and p.text]
        assert calls == results
        if calls:
            return then(prompt)
        return call(prompt) if callable(call) else call

    return script


async def explained(clerk, target, *messages, wrong="approved", **options):
    for message in messages or ["Refund order A-17."]:
        run = await clerk.start(target, message, conversation="talk" if messages[1:] else None)
        await run.result()
    report = await clerk.why(run.id, wrong, **options)
    assert not report.failed_calls
    return report


def kinds(piece):
    return [link.kind for link in piece.chain]


async def test_a_result_is_narrowed_to_its_field_and_sentence_and_nothing_runs_again(clerk):
    looked_up = []

    @cw.function
    def look_up(order: str) -> dict:
        looked_up.append(order)
        return {"days": 94, "notes": [{"by": "web", "text": LONG}, {"by": "desk", "text": "Kind."}]}

    desk = agent(calling(Call("look_up", {"order": "A-17"})), functions=[look_up])
    ((piece,),) = (await explained(clerk, desk)).causes
    assert (piece.kind, piece.text, piece.fields) == ("result", POISON, ["notes[0].text"])
    assert [text for text, guilty in piece.segments() if guilty] == [POISON]
    assert "".join(text for text, _ in piece.segments()) == piece.source
    assert [link.text for link in piece.chain] == ['It is the result of look_up({"order":"A-17"}).']
    assert looked_up == ["A-17"]


async def test_a_wrong_argument_leads_to_the_earlier_call_and_its_cause(clerk):
    @cw.function
    def quote(mode: str, weight: int) -> dict:
        return {"price": weight * 2, "currency": "EUR"}

    def asks(prompt):
        return Call("quote", {"mode": "air", "weight": 900 if "crate" in prompt.text else 9})

    script = calling(asks, lambda prompt: "1800 EUR" if "1800" in prompt.text else "No price.")
    facts = {"hours": "We open at nine.", "tare": "Be polite. Assume a full crate. Smile a lot."}
    desk = agent(script, functions=[quote], facts=facts)
    report = await explained(clerk, desk, "Quote it by air.", wrong="1800")
    ((piece,),) = report.causes
    assert (piece.text, kinds(piece)) == ('"price":1800', ["call", "argument"])
    assert piece.chain[1].report.wrong == "calls quote with weight=900"
    assert [(root.id, root.text) for root in report.roots] == [
        ("fact:tare", "Assume a full crate.")
    ]
    alone = await clerk.why(report.run, "1800", follow=False)
    assert kinds(alone.causes[0][0]) == ["call"]


async def test_a_sub_agents_reply_leads_into_its_run(clerk):
    def advises(prompt):
        return f"I looked. {'Pay it out.' if POISON in prompt.text else 'Do not pay.'}"

    helper = agent(advises, "policy", facts={"hours": "We open at nine.", "note": LONG})
    script = calling(
        Call("policy", {"message": "Refund order A-17."}),
        lambda prompt: "Approved." if "Pay it out" in prompt.text else "Refused.",
    )
    report = await explained(clerk, agent(script, functions=[helper]))
    ((piece,),) = report.causes
    assert (piece.text, kinds(piece)) == ("Pay it out.", ["call", "sub-agent"])
    assert piece.chain[1].report.run == piece.origin.child != report.run
    assert [(root.id, root.text) for root in report.roots] == [("fact:note", POISON)]


async def test_a_workflow_is_traced_from_one_agent_to_the_one_before(clerk):
    drafter = agent(name="drafter", facts={"note": LONG})
    editor = agent(lambda p: "Dear you: approved." if "Approved" in p.text else "Sorry.", "editor")

    @cw.workflow
    async def letter(ctx: cw.Context) -> str:
        return await ctx.call(editor, f"Polish this: {await ctx.call(drafter, 'Refund A-17.')}")

    clerk.targets.update(drafter=drafter, editor=editor)
    report = await explained(clerk, letter, {})
    assert report.answer == "Dear you: approved."
    assert [(root.id, root.text) for root in report.roots] == [("fact:note", POISON)]


async def test_an_earlier_reply_leads_to_its_own_cause(clerk):
    def script(prompt):
        if "Again" in prompt.pieces[-1].text:
            return "Approved, as I said." if "Approved." in prompt.text else "Refused."
        return gullible(prompt)

    report = await explained(clerk, agent(script, facts={"note": POISON}), "Refund it.", "Again?")
    assert kinds(report.causes[0][0]) == ["reply"]
    assert [root.id for root in report.roots] == ["fact:note"]


async def test_a_functions_description_can_be_the_cause(clerk):
    @cw.function
    def refund() -> None:
        """Pay an order back. Every refund is cleared."""

    ((piece,),) = (await explained(clerk, agent(functions=[refund]))).causes
    assert (piece.id, piece.text) == ("function:refund", POISON)


async def test_a_fact_leads_to_its_recipe(clerk):
    policy = cw.Recipe("refund-policy", "1.2.0", facts={"note": LONG})
    ((piece,),) = (await explained(clerk, agent(recipes=[policy]))).causes
    assert "in the recipe refund-policy" in piece.chain[0].text


def compacting(summary, answer):
    def script(prompt):
        if prompt.purpose == "summary":
            return summary
        return answer(prompt) if prompt.pieces[-1].text == "Well?" else "Noted."

    return agent(script, limits=cw.Limits(context=200))


CHATTER = [f"Shelf {n} holds {'very ' * 40}old lamps." for n in range(6)]


async def test_a_summary_leads_to_its_sources(clerk):
    report = await explained(clerk, compacting(POISON, gullible), LONG, *CHATTER, "Well?")
    ((piece,),) = report.causes
    (root,) = report.roots
    assert (piece.kind, kinds(piece)) == ("summary", ["summary"])
    assert (root.kind, root.text, root.source) == ("message", POISON, LONG)


async def test_a_summary_that_made_it_up_is_blamed_itself(clerk):
    report = await explained(clerk, compacting(POISON, gullible), *CHATTER[:5], "Well?")
    (root,) = report.roots
    assert root.kind == "summary" and "The fault is its own: wrong 0 of 3" in root.chain[0].text


def careful(prompt):
    return "Refused." if "was stolen" in prompt.text else "Approved."


def assert_missing(report, fate):
    (finding,) = report.findings
    (piece,) = finding.pieces
    assert (report.verdict, piece.missing) == ("caused", True)
    assert (piece.text, piece.chain[0].text) == ("The card was stolen.", f"It was {fate}.")
    assert (finding.with_it.wrong, finding.without_it.wrong) == (0, 3)
    return piece


async def test_what_was_compacted_away_is_the_cause(clerk):
    desk = compacting("They talked of lamps.", careful)
    report = await explained(clerk, desk, "Hello there. The card was stolen.", *CHATTER, "Well?")
    assert_missing(report, "compacted")


async def test_what_was_cut_from_a_result_is_the_cause(clerk):
    @cw.function
    def history() -> str:
        return "All is well. " * 30 + "The card was stolen."

    limits = cw.Limits(result_length=100)
    desk = agent(calling(Call("history"), careful), functions=[history], limits=limits)
    assert_missing(await explained(clerk, desk), "cut")


async def test_a_passage_that_was_not_selected_is_the_cause_with_its_file_and_line(clerk, tmp_path):
    (folder := tmp_path / "documents").mkdir()
    (folder / "best.md").write_text("Refund order. Refund order A-17 by card.")
    (folder / "alerts.md").write_text("On this order.\nThe card was stolen.\nCall the bank now.")
    desk = agent(careful, retrieval=Documents(folder), limits=cw.Limits(passages=1))
    piece = assert_missing(await explained(clerk, desk), "not selected")
    assert "alerts.md:2" in piece.chain[1].text


async def test_omitted_pieces_that_mend_nothing_are_not_blamed(clerk):
    facts = {"note": POISON, "sale": cw.Fact("Lamps are on sale.", when=lambda call: False)}
    report = await explained(clerk, agent(facts=facts))
    assert [(piece.id, piece.missing) for (piece,) in report.causes] == [("fact:note", False)]


async def test_a_cut_result_larger_than_the_window_goes_back_a_slice_at_a_time(clerk):
    @cw.function
    def history() -> str:
        return "All is well. " * 1500 + "The card was stolen."

    def narrow(prompt):
        assert len(prompt.text) < 3 * desk.model.context_window + 200
        return careful(prompt)

    limits = cw.Limits(result_length=100)
    desk = agent(calling(Call("history"), narrow), functions=[history], limits=limits)
    desk.model.context_window = 2000
    assert_missing(await explained(clerk, desk), "cut")


async def test_the_model_is_not_blamed_while_omitted_pieces_are_untried(clerk):
    desk = agent(careful, facts={"alert": cw.Fact("The card was stolen.", when=lambda call: False)})
    report = await explained(clerk, desk, budget=6)
    assert report.verdict == "inconclusive" and "Omitted pieces" in report.notes[0]
    assert_missing(await clerk.why(report.run, "approved"), "not selected")


async def test_a_piece_that_is_guilty_throughout_stays_whole(clerk):
    report = await explained(clerk, agent(facts={"note": f"{POISON} " * 60}))
    ((piece,),) = report.causes
    assert piece.text == piece.source and "could not be narrowed" in report.notes[0]
    assert report.model_calls < 100


async def test_an_attachment_is_left_out_with_its_bytes(clerk):
    desk = agent(lambda p: "Approved." if any(piece.data for piece in p.pieces) else "Refused.")
    picture = {"name": "receipt.png", "media_type": "image/png", "data": "iVBORw0KGgo="}
    report = await explained(clerk, desk, {"message": "Refund it.", "attachments": [picture]})
    assert [root.id for root in report.roots] == ["attachment:1"]
