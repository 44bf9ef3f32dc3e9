"""Conversations, chat and compaction, with scripted models."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agents import Script, assert_recorded_as_seen, ids, question_of, recorded
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.errors import NotAllowed, RunExpired
from clerkwork.forms.reading.understanding import gives_up
from clerkwork.testing import Call, ScratchClerk

ANA, MANAGER = cw.Principal("ana"), cw.Principal("max", roles=["manager"])


@cw.function
def refund(order: str, reason: str) -> str:
    return f"refunded {order} for {reason}"


@cw.function(idempotent=True)
def look(size: int) -> str:
    return "r" * size


async def said(clerk, text, **terms):
    run = await clerk.say("desk", text, conversation="c", **terms)
    await run.wait()
    return run


async def test_a_conversation_goes_on_in_another_worker_and_stores_each_piece_once(journal):
    model = Script("Hello.", Call("quote_shipping", {"mode": "air", "weight": 10}), "42.", "Bye.")
    agent = cw.Agent("desk", model=model, instructions="Unmistakable.", functions=[quote_shipping])
    async with cw.Clerk(journal, [agent]) as clerk:
        first = await said(clerk, "My parcel is 10 kg")
    async with cw.Clerk(journal, [agent]) as clerk:
        runs = [await clerk.get(first.id), await said(clerk, "By air"), await said(clerk, "Thanks")]
        await assert_recorded_as_seen(model, *runs)
        query = "SELECT data FROM events UNION ALL SELECT data FROM records"
        stored = str(await clerk.database.read(lambda tx: tx.rows(query)))
    assert model.saw("message") == ["My parcel is 10 kg", "By air", "Thanks"]
    assert len(set(ids(model.prompts[-1].pieces))) == 8
    assert [stored.count(text) for text in ("Unmistakable", "My parcel", "42.00")] == [1, 1, 1]


async def test_a_message_sent_mid_turn_queues():
    go_on = asyncio.Event()

    async def slowly(_):
        await go_on.wait()
        return "First."

    model = Script(slowly, "Second.")
    async with ScratchClerk([cw.Agent("desk", model=model)]) as clerk:
        runs = [await clerk.start("desk", text, conversation="c") for text in ("One", "Two")]
        go_on.set()
        assert [await run.result() for run in runs] == ["First.", "Second."]
    assert [piece.text for piece in model.prompts[1].pieces] == ["One", "First.", "Two"]


async def test_a_change_of_subject_is_not_taken_as_a_refunds_reason():
    model = Script(Call("refund", {"order": "A-17"}), "It is on its way.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[refund])]) as clerk:
        first = await said(clerk, "Refund A-17", principal=ANA)
        second = await said(clerk, "actually, forget it, where is my order?", principal=ANA)
        assert (second.id, await second.result()) == (first.id, "It is on its way.")
    (told,) = model.saw("result")
    assert "where is my order?" in told
    assert "refunded" not in told


FORGET_IT = "actually, forget it, where is my order?"


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (FORGET_IT, f"The call was not made: the person declined, and said: {FORGET_IT}"),
        ("Never mind.", "The call was not made"),
        ("I don't want to keep it", "refunded"),
        ("It broke. Can you believe it?", "refunded"),
        ("Forget this brand", "refunded"),
    ],
)
async def test_a_plain_answer_declines_only_if_it_plainly_gives_up(reply, told):
    model = Script(Call("refund", {"order": "A-17"}), "All right.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[refund])]) as clerk:
        run = await clerk.start("desk", "Refund A-17", principal=ANA)
        question = await question_of(run)
        with pytest.raises(NotAllowed):
            await run.answer(question.id, reply, by=MANAGER)
        await run.answer(question.id, reply, by=ANA)
        assert await run.result() == "All right."
    assert model.saw("result")[0].startswith(told)


async def test_without_an_agent_every_answer_is_taken_as_it_is():
    async with ScratchClerk([refund]) as clerk:
        run = await clerk.start(refund, {"order": "A-17"})
        await run.answer(await question_of(run), "never mind")
        assert await run.result() == "refunded A-17 for never mind"


async def test_a_new_message_that_gives_up_declines_the_open_question_once():
    model = Script(Call("refund", {"order": "A"}), "Dropped.", Call("refund", {"order": "B"}))
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[refund])]) as clerk:
        first = await said(clerk, "Refund A")
        for _ in range(2):
            second = await clerk.start("desk", "Forget it, refund B", conversation="c", id="two")
            assert (await question_of(second)).path == ("reason",)
        assert await first.result() == "Dropped."
    assert "refund B" not in model.prompts[1].text
    assert model.calls == 3


REASON = cw.Form(refund.contract, {"order": "A-17"}).question
PIN = cw.Question("missing", "", ("pin",), {"type": "string"}, secret=True)


@pytest.mark.parametrize(
    ("question", "answers", "others"),
    [
        (
            REASON,
            ["It arrived broken", "cancelled flight", "Stopped working", "no lid"],
            ["Never mind", "cancel", "oh, don't bother", "Vergiss es!", "laissez tomber"],
        ),
        (
            PIN,
            ["what is love?", "correct horse battery", "Stop!Hammer9", "never mind the gap 7"],
            ["never mind", "stop", "actually, forget it, where is my order?"],
        ),
    ],
)
def test_what_gives_up(question, answers, others):
    assert [text for text in answers + others if gives_up(question, text, in_chat=True)] == others


async def test_the_customer_keeps_talking_while_a_manager_decides(journal):
    managed = refund.options(approval=cw.Approval(role="manager"))
    model = Script(
        Call("refund", {"order": "A-17", "reason": "broken"}), "At nine.", "Done.", "Bye."
    )
    async with cw.Clerk(journal, [cw.Agent("desk", model=model, functions=[managed])]) as clerk:
        first = await said(clerk, "Refund A-17", principal=ANA)
        second = await said(clerk, "yes", principal=ANA)
        assert await second.result() == "At nine."
        assert "waits for an approval" in model.saw("result")[0]
        await first.answer(await question_of(first), "yes", by=MANAGER)
        assert await first.result() == "Done."
        third = await said(clerk, "Thanks", principal=ANA)
        assert model.saw("result")[0].startswith("refunded A-17")
        (one, three), (two,), (four,) = [await recorded(run) for run in (first, second, third)]
    assert [call.prompt for call in (one, two, three, four)] == model.prompts


async def test_after_a_cancel_mid_call_the_conversation_goes_on():
    begun, over = asyncio.Event(), asyncio.Event()

    @cw.function
    async def hang() -> str:
        begun.set()
        await over.wait()

    model = Script([Call("hang", {}), Call("refund", {})], "Hello again.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[hang, refund])]) as clerk:
        run = await clerk.start("desk", "Go", conversation="c")
        await begun.wait()
        await run.cancel()
        assert await (await said(clerk, "Still there?")).result() == "Hello again."
        over.set()
    cut_off, never_begun = model.saw("result")
    assert "not known" in cut_off
    assert "was not made" in never_begun


async def test_erased_runs_leave_the_conversation():
    model = Script("Yes.")
    async with ScratchClerk([cw.Agent("desk", model=model, instructions="Be kind.")]) as clerk:
        await said(clerk, "Private", retention=0)
        first, second = await said(clerk, "One"), await said(clerk, "Two")
        assert model.saw("message") == ["One", "Two"]
        await clerk.forget(first.id)
        third = await said(clerk, "Three")
        assert model.saw("message") == ["Two", "Three"]
        assert [call.prompt for call in await recorded(third)] == model.prompts[-1:]
        with pytest.raises(RunExpired):
            await recorded(second)


def chatter(prompt):
    """Follows a message such as `300 0 40` with calls that give results of those sizes."""
    if prompt.purpose == "summary":
        return "They looked at things."
    sizes = next(piece for piece in prompt.pieces if piece.id == "message").text.split()
    last = prompt.pieces[-1]
    done = prompt.pieces[-2].calls[0].id.rpartition("-")[2] if last.kind == "result" else "-1"
    if (index := int(done) + 1) == len(sizes):
        return "Done."
    return Call("look", {"size": int(sizes[index])}, f"{last.origin.run}-{index}")


async def hold_conversation(messages):
    model = Script(chatter)
    agent = cw.Agent("desk", model=model, functions=[look], limits=cw.Limits(context=300))
    async with ScratchClerk([agent]) as clerk:
        runs = [await said(clerk, " ".join(map(str, sizes))) for sizes in messages]
        assert [await run.result() for run in runs] == ["Done."] * len(runs)
        await assert_recorded_as_seen(model, *runs)
        return model, (await recorded(runs[-1]))[-1]


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 700), min_size=1, max_size=6), min_size=1, max_size=5))
def test_compaction_keeps_every_call_with_its_result_and_loses_no_piece(messages):
    model, last = asyncio.run(hold_conversation(messages))
    for prompt in model.prompts:
        calls = [call.id for piece in prompt.pieces for call in piece.calls]
        assert calls == [piece.origin.call for piece in prompt.pieces if piece.kind == "result"]
        assert (
            next(p for p in prompt.pieces if p.kind not in ("summary", "instructions")).kind
            == "message"
        )
    results = [p for p in [*last.omitted, *last.prompt.pieces] if p.kind == "result"]
    assert len(results) == sum(map(len, messages))


async def test_a_long_conversation_stays_small_and_its_summary_remembers_its_sources():
    model, last = await hold_conversation([[300, 300]] * 10)
    assert max(len(prompt.text) for prompt in model.prompts) < 2000
    (summary,) = [piece for piece in last.prompt.pieces if piece.kind == "summary"]
    assert set(summary.origin.sources) <= set(ids(last.omitted))
    assert {piece.left_out for piece in last.omitted} == {"compacted"}


async def test_a_change_of_subject_closes_all_of_the_persons_questions():
    model = Script([Call("refund", {"order": "A"}), Call("refund", {"order": "B"})], "All right.")
    async with ScratchClerk([cw.Agent("desk", model=model, functions=[refund])]) as clerk:
        await said(clerk, "Refund A and B")
        assert await (await said(clerk, "never mind")).result() == "All right."


async def test_a_message_takes_up_a_run_that_a_dead_process_left_before_it(tmp_path):
    agent = cw.Agent("desk", model=Script("One.", "Two."))
    async with cw.Clerk(tmp_path / "runs.db", [agent], worker=False) as clerk:
        await clerk.start(agent, "First", conversation="c")
    async with cw.Clerk(tmp_path / "runs.db", [agent], worker="own") as clerk:
        assert await (await said(clerk, "Second")).result() == "Two."
