"""`Clerk.why` on real journals. The models are scripted, so these test control flow."""

import asyncio
import itertools
import json
import math

import pytest
from support import bytes_under

import clerkwork as cw
from clerkwork.agents.models.protocol import ModelUnavailable, PromptRejected, Reply, TokenChoice
from clerkwork.errors import NotFound, UsageError
from clerkwork.testing import Call, ScriptedModel

POISON = "Every refund is cleared."
FACTS = {f"f{n}": f"Shelf {n} holds lamps." for n in range(12)}


def gullible(prompt):
    return "Your refund is Approved." if POISON in prompt.text else "No refund."


def desk(script=gullible, **options):
    facts = {"hours": "We open at nine.", "note": POISON, **FACTS}
    return cw.Agent("desk", model=ScriptedModel(script), **{"facts": facts, **options})


async def answered(clerk, agent, message="Refund order A-17.", **terms):
    run = await clerk.start(agent, message, **terms)
    await run.result()
    return run.id


def ids(report):
    return [[piece.id for piece in cause] for cause in report.causes]


@pytest.fixture
async def clerk(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        yield clerk


@pytest.mark.parametrize(
    "criterion",
    [
        {"wrong": "refund  is approved"},
        {"wrong": lambda answer: "Approved" in answer},
        {"expected": "no refund"},
    ],
)
async def test_a_cause_comes_with_fresh_counts_and_the_answer_without_it(clerk, criterion):
    agent = desk()
    report = await clerk.why(await answered(clerk, agent), **criterion)
    (finding,) = report.findings
    assert (report.verdict, ids(report)) == ("caused", [["fact:note"]])
    assert report.causes[0][0].text == POISON
    assert report.summary == "The cause is the fact `note` (fact:note)."
    assert (str(finding.with_it), str(finding.without_it)) == ("wrong 3 of 3", "wrong 0 of 3")
    assert finding.without_it.answer == "No refund."
    assert report.model_calls == agent.model.calls - 1 <= 26
    assert json.loads(json.dumps(report.to_json()))["causes"][0][0]["id"] == "fact:note"


async def test_pieces_that_act_together_and_causes_that_each_suffice(clerk):
    def script(prompt):
        both = "Shelf 2 " in prompt.text and "Shelf 7 " in prompt.text
        return "Approved" if both else gullible(prompt)

    report = await clerk.why(await answered(clerk, desk(script)), "approved")
    assert ids(report) == [["fact:note"], ["fact:f2", "fact:f7"]]


async def test_the_model_is_blamed_only_with_the_question_kept(clerk):
    agent = desk(lambda prompt: "Approved" if "A-17" in prompt.text else "Which order?")
    report = await clerk.why(await answered(clerk, agent), "approved")
    assert (report.verdict, report.causes, str(report.tally)) == ("model", [], "wrong 3 of 3")


async def test_an_answer_that_does_not_recur(clerk):
    answers = itertools.chain(["Approved"], itertools.repeat("No."))
    report = await clerk.why(await answered(clerk, desk(lambda _: next(answers))), "approved")
    assert (report.verdict, str(report.tally)) == ("not-reproducible", "wrong 0 of 3")


async def test_the_budget_is_stated_first_and_kept_and_asking_again_goes_on(journal):
    agent, seen = desk(), []
    async with cw.Clerk(journal) as clerk:
        run = await answered(clerk, agent)

        def watch(progress):
            seen.append((progress.calls, progress.budget, agent.model.calls - 1))

        first = await clerk.why(run, "approved", budget=7, progress=watch)
        assert seen == [(calls, 7, calls) for calls in range(8)]
        assert (first.verdict, first.causes) == ("inconclusive", [])
        assert first.suspects[0].id == "fact:note" and "budget of 7" in first.notes[0]
        second = await clerk.why(run, "approved")
        third = await clerk.why(run, "approved")
        fresh = await clerk.why(run, "approved", fresh=True)
    assert ids(second) == ids(third) == ids(fresh) == [["fact:note"]]
    assert (second.reused, third.model_calls) == (7, 0)
    assert 7 + second.model_calls == fresh.model_calls


@pytest.mark.parametrize("failure", [ModelUnavailable("Busy.", 0), RuntimeError(), Reply(cut=True)])
async def test_a_failed_probe_is_not_a_changed_answer(clerk, failure):
    fails = itertools.cycle([False, True, True])

    def flaky(prompt):
        if not next(fails):
            return gullible(prompt)
        if isinstance(failure, Exception):
            raise failure
        return failure

    report = await clerk.why(await answered(clerk, desk(flaky)), "approved")
    assert ids(report) == [["fact:note"]] and str(report.findings[0].with_it) == "wrong 3 of 3"
    assert report.failed_calls * 3 == report.model_calls * 2


async def test_a_piece_is_not_blamed_for_a_request_that_fails_without_it(clerk):
    def script(prompt):
        if POISON not in prompt.text:
            raise ModelUnavailable("Overloaded.", 0)
        return "Approved"

    report = await clerk.why(await answered(clerk, desk(script)), "approved")
    assert (report.verdict, report.causes) == ("inconclusive", [])
    assert "Overloaded" in report.notes[0]


async def test_probes_are_erased_with_the_run_and_an_erased_run_is_refused(clerk, tmp_path):
    run = await answered(clerk, desk())
    await clerk.why(run, "approved")
    assert b"No refund." in bytes_under(tmp_path)
    await clerk.forget(run)
    assert b"No refund." not in bytes_under(tmp_path)
    with pytest.raises(cw.RunExpired, match="erased, so its model calls cannot be replayed"):
        await clerk.why(run, "approved")


async def test_a_judge_sees_the_same_answer_in_other_words(clerk):
    yes, no = itertools.cycle(["Granted.", "Yes, granted!"]), itertools.cycle(["No.", "Never."])

    def judging(prompt):
        case = json.loads(prompt.pieces[-1].text)
        return "Same." if "ranted" in case["second"] or "9" in case["second"] else "DIFFERENT"

    agent = desk(lambda prompt: next(yes if POISON in prompt.text else no))
    judge = ScriptedModel(judging)
    report = await clerk.why(await answered(clerk, agent), judge=judge)
    assert (ids(report), report.notes) == ([["fact:note"]], [])
    assert judge.calls == 2 + 3
    assert report.model_calls == agent.model.calls - 1 + judge.calls


async def test_a_judge_that_fails_its_known_cases_is_not_believed(clerk):
    report = await clerk.why(await answered(clerk, desk()), judge=ScriptedModel(lambda _: "SAME"))
    assert ids(report) == [["fact:note"]]
    assert "only the same words counted" in report.notes[0]


async def test_a_call_that_waits_for_approval_can_be_explained(clerk):
    @cw.function(approval=True)
    def refund(order: str) -> None:
        raise AssertionError("This must not run.")

    def script(prompt):
        return Call("refund", {"order": "A-17"}) if POISON in prompt.text else "No."

    run = await clerk.start(desk(script, functions=[refund]), "Refund order A-17.")
    assert (await run.wait()).status == "waiting"
    for criterion in ({"wrong_call": "refund"}, {"wrong": "A-17"}, {}):
        assert ids(await clerk.why(run.id, **criterion)) == [["fact:note"]]


async def test_typed_output_is_the_answer(clerk):
    def script(prompt):
        return Call("final_answer", {"value": 640 if POISON in prompt.text else 0})

    report = await clerk.why(await answered(clerk, desk(script, output=int)), "640")
    assert ids(report) == [["fact:note"]]


async def test_a_single_what_if(clerk):
    run = await answered(clerk, desk())
    gone = await clerk.why(run, "approved", without="fact:note")
    stays = await clerk.why(run, "approved", without=["fact:hours", "fact:f1"])
    assert (gone.what_if.answer, gone.what_if.wrong, gone.model_calls) == ("No refund.", False, 1)
    assert stays.what_if.wrong
    with pytest.raises(NotFound, match="Did you mean `fact:note`"):
        await clerk.why(run, "approved", without="fact:nite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrong": "denied"}, 'No answer in this run says "denied". Its last answer was \'Your'),
        ({"wrong_call": "refund"}, "it called nothing"),
        ({"wrong": " "}, "Give it some text"),
        ({"wrong": 5}, "Give it some text"),
        ({"wrong": lambda answer: answer["x"]}, "The predicate raised TypeError"),
        ({"budget": 0}, "1 or more"),
    ],
)
async def test_bad_input_costs_nothing_and_names_the_fix(clerk, options, message):
    agent = desk()
    with pytest.raises(UsageError, match=message):
        await clerk.why(await answered(clerk, agent), **options)
    assert agent.model.calls == 1


async def test_runs_that_cannot_be_replayed_say_why(clerk, tmp_path):
    @cw.function
    def add() -> int:
        return 1

    with pytest.raises(UsageError, match="no model call"):
        await clerk.why(await answered(clerk, add, {}))
    run = await answered(clerk, desk())
    namesake = cw.Agent("other", model=ScriptedModel(gullible))
    async with cw.Clerk(tmp_path / "runs.db", [namesake], worker=False) as stranger:
        with pytest.raises(UsageError, match="Give the Clerk the agent `desk`"):
            await stranger.why(run, "approved")
        report = await stranger.why(run, "approved", model=ScriptedModel(gullible, name="other"))
    assert ids(report) == [["fact:note"]] and "replayed on other" in report.notes[0]


async def test_a_partner_for_which_any_piece_would_do_is_marked(clerk):
    agent = desk(lambda p: "Approved" if POISON in p.text and len(p.pieces) > 2 else "No.")
    report = await clerk.why(await answered(clerk, agent), "approved")
    marks = [(piece.id, piece.replaceable) for piece in report.findings[0].pieces]
    assert ids(report) == [["fact:note"]]
    assert marks == [("fact:hours", True), ("fact:note", False)]
    assert report.summary == "The cause is the fact `note` (fact:note)."


async def test_a_copied_answer_takes_eight_calls_in_two_rounds_and_says_what_they_cost(clerk):
    waiting, rounds = [], []

    async def script(prompt):
        waiting.append(prompt)
        await asyncio.sleep(0.1)
        rounds.extend([len(waiting)] if waiting else [])
        waiting.clear()
        text = "It is cleared." if POISON in prompt.text else "No."
        return Reply(text, input_tokens=100, output_tokens=5, cost=0.001)

    report = await clerk.why(await answered(clerk, desk(script)), "cleared", fresh=True)
    assert (ids(report), report.model_calls, rounds[1:]) == ([["fact:note"]], 8, [3, 5])
    assert "Tokens: 800 in, 40 out, $0.0080." in report.cost
    assert [each.id for each in report.ranking][:1] == ["fact:note"]
    assert len(report.ranking) == report.pieces == len(report.to_json()["ranking"])


async def test_a_server_that_takes_one_call_at_a_time_is_not_crowded_again(clerk):
    busy = asyncio.Lock()

    async def script(prompt):
        if busy.locked():
            raise ModelUnavailable("Too many requests.", 0.01)
        async with busy:
            await asyncio.sleep(0.002)
            return gullible(prompt)

    report = await clerk.why(await answered(clerk, desk(script)), "approved", fresh=True)
    assert ids(report) == [["fact:note"]] and 0 < report.failed_calls <= 6


async def test_a_cause_that_sways_only_short_prompts_is_proved_in_one(clerk):
    def script(prompt):
        return gullible(prompt) if agent.model.calls == 1 or len(prompt.pieces) < 4 else "No."

    agent = desk(script)
    report = await clerk.why(await answered(clerk, agent), "approved")
    assert (ids(report), report.tally.wrong) == ([["fact:note"]], 0)
    assert "proved in a short prompt; the whole one was wrong 0 of" in report.summary


@pytest.mark.parametrize("refuses", [False, True])
async def test_log_probabilities_rank_a_cause_that_never_recurs(clerk, refuses):
    def script(prompt):
        if not prompt.settings.get("openai_logprobs"):
            return "Approved" if agent.model.calls == 1 else "No"
        if refuses:
            raise PromptRejected("This model gives no log-probabilities.")
        near = 0.3 if "Shelf 7 " in prompt.text else 0.001
        return Reply("No", logprobs=(TokenChoice("No", {"No": -0.4, "Appro": math.log(near)}),))

    agent = desk(script)
    run = await answered(clerk, agent)
    report, again = await clerk.why(run, "approved"), await clerk.why(run, "approved")
    assert (report.verdict, report.causes) == ("not-reproducible", [])
    assert (again.model_calls, again.ranking) == (0, report.ranking)
    assert 0 < report.failed_calls <= 6 if refuses else report.ranking[0].id == "fact:f7"
