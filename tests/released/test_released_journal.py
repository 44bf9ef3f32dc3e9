"""Runs that 0.1.0 parked in every kind of wait go on to the ends that it would have given them."""

import asyncio
import json
from collections import Counter
from datetime import date
from pathlib import Path

import pytest
from support import released_shop as shop
from support.waiting import questions_of, status_of

import clerkwork as cw
from clerkwork.agents.prompt.model_calls import model_calls

FIXTURES = Path(__file__).with_name("fixtures")


def quoted(price):
    return {"price": price, "until": "2030-01-31", "note": "none"}


# Each run's questions, as kind and reply, and its result.
ENDS = {
    "value": ([("missing", "3")], quoted("12.600")),
    "person": ([("approve", "yes")], "closed"),
    "role": ([("approve", "yes")], "refunded 500"),
    "doubt": ([("in-doubt", "retry")], "wired"),
    "result": ([("missing", "by phone")], "by phone"),
    "input": ([("missing", "4")], "A-1 at the gate, door 4"),
    "secret": ([("missing", "3")], True),
    "typed-secret": ([("missing", "3")], True),
    "ask": (
        [("missing", "41"), ("missing", "2030-02-09")],
        [2024, True, "10.500", 2030, "Ana", 41, 9],
    ),
    "contract": ([("missing", "8")], {"mode": "sea", "weight": 8}),
    "sleep": ([], "paid after-sleep"),
    "timer": ([], "gave up"),
    "children": ([("missing", "1"), ("missing", "1")], ["paid called", "paid started"]),
    "receive": ([], [7, 2, {"on": "2030-05-06"}]),
    "forked": ([], "paid F"),
    "fork": ([("in-doubt", "done"), ("missing", "paid already")], "paid already"),
    "greeting": ([], "Hello."),
    "sub-agent": (
        [("missing", "5")],
        'Done: It is {"price":"21.000","until":"2030-01-31","note":"none"}\n'
        'The person was asked, and these values were used: {"mode":"sea","weight":5}',
    ),
    "confirm": ([("confirm", "yes")], "Done: refunded 70"),
    "model-retry": ([], "Hello."),
    "next-turn": ([], "Hello."),
    "killed": ([("in-doubt", "done")], None),
    "queued": ([], None),
}
EFFECTS = [
    "quote 3",
    "close ana",
    "refund 500",
    "wire 1",
    "pay after-sleep 5",
    "quote 1",
    "quote 1",
]
EFFECTS += ["pay called 4.200", "pay started 4.200", "quote 5", "refund 70", "label second"]


async def finish(clerk, run_id, replies):
    run = await clerk.get(run_id)
    for kind, reply in replies:
        question = (await run.wait()).questions[0]
        assert question.kind == kind, run_id
        await run.answer(question, reply)
    await run.result()
    return (await run.state()).result


async def test_parked_runs_end_rightly_and_repeat_nothing(released_journal):
    async with cw.Clerk(released_journal, shop.TARGETS, worker=False) as clerk:
        assert await clerk.check_replay() == {}
        parked = {q.id for run in await clerk.runs() for q in run.questions}
    async with cw.Clerk(released_journal, shop.TARGETS, lease=0.5) as clerk:
        await (await clerk.get("receive")).send("second", date(2030, 3, 2))
        # The killed worker's lease has to run out first.
        await questions_of(await clerk.get("killed"))
        await status_of(await clerk.get("timer"), "completed")
        still_open = {q.id for run in await clerk.runs() for q in run.questions}
        assert len(parked - still_open) == 1, "only the question that timed out has closed"

        results = await asyncio.gather(*(finish(clerk, id, end[0]) for id, end in ENDS.items()))
        assert dict(zip(ENDS, results, strict=True)) == {id: end[1] for id, end in ENDS.items()}
        assert Counter(shop.World.effects) == Counter(EFFECTS)

        retried = await clerk.get("backoff")
        key = (await retried.events())[2].error.message.split()[-1]
        assert await retried.result() == f"attempt 2 with {key}"
        store = "postgres" if "://" in released_journal else "sqlite"
        prompts = json.loads((FIXTURES / f"{store}-prompts.json").read_text())
        for run_id, recorded in prompts.items():
            calls = await clerk.database.read(model_calls, run_id)
            assert list(map(shop.as_seen, calls[: len(recorded)])) == recorded
        later = await clerk.say(shop.desk, "Goodbye", conversation="chat")
        await later.result()
        (call,) = await clerk.database.read(model_calls, later.id)
        assert "Good morning" in call.prompt.text
        assert "21.000" in call.prompt.text


async def test_ids_endings_and_erasing_carry_over(released_journal):
    async with cw.Clerk(released_journal, [shop.pay, shop.quote], lease=0.5) as clerk:
        assert [run.id for run in await clerk.runs(attributes={"team": "eu"})] == ["value"]
        for run_id, options in [("forgotten", {}), ("transient", {"retention": 0})]:
            again = await clerk.start(shop.pay, {"order": "private"}, id=run_id, **options)
            with pytest.raises(cw.RunExpired):
                await again.result()
        with pytest.raises(cw.RunCancelled, match="Not needed"):
            await (await clerk.get("cancelled")).result()
        assert await finish(clerk, "to-erase", [("missing", "B-2")]) == "paid B-2"
        assert (await (await clerk.get("to-erase")).state()).expired
        assert await clerk.forget("forked") == 2
    assert shop.World.effects == ["pay B-2 5"]
