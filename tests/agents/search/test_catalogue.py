"""An agent with more functions than its model is shown. The models are scripted."""

import itertools
import json
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, corpus
from support.agents import Script, assert_recorded_as_seen
from support.doomed_catalogue import die_after_commit, exit_code_of, see_through

import clerkwork as cw
from clerkwork.agents.prompt.loaded import MOST_FOUND, Loaded
from clerkwork.errors import ContractError
from clerkwork.testing import Call, ScriptedModel


def function(name, description="", schema=None, **policy):
    contract = cw.Contract(name, schema or {"type": "object"}, description=description)
    return cw.Function(contract, lambda *_: f"{name} ran", **policy)


def many(count):
    return [function(f"report_{number}", "Make a report.") for number in range(count)]


def find(query):
    return Call("find_functions", {"query": query})


def tools(model, turn=-1):
    return [tool.name for tool in model.prompts[turn].tools]


def searching(model, *functions):
    return cw.Agent("desk", model=model, functions=functions, limits=cw.Limits(functions=0))


@pytest.mark.parametrize(("count", "shown"), [(128, 128), (129, 1)])
async def test_past_128_functions_the_model_has_to_search(tmp_path, count, shown):
    agent = cw.Agent("desk", model=(model := Script("Hello")), functions=many(count))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (await clerk.start(agent, "Hi")).result()
    assert len(tools(model)) == shown


async def test_what_is_found_can_be_called_for_the_rest_of_the_conversation(journal):
    model = Script(Call("refund"), find("give money back"), "Shall I?", Call("refund"), "Done.")
    agent = searching(model, function("refund", "Give money back."), *many(3))
    async with cw.Clerk(journal, [agent]) as clerk:
        runs = []
        for text in ("Refund me", "Yes"):
            runs.append(await clerk.start(agent, text, conversation="c"))
            await runs[-1].result()
        await assert_recorded_as_seen(model, *runs)
        (step,) = [entry for entry in (await runs[0].timeline()).entries if entry.kind == "find"]
        await (await clerk.start(agent, "Hi", conversation="another")).result()
    assert (step.arguments, step.result["names"]) == ({"query": "give money back"}, ["refund"])
    assert model.saw("result", 4) == [
        "`refund` was not called. Find it with find_functions first.",
        "You can now call: refund\nNo more match. If none fits, try other words.\n"
        "The functions' commonest words are: report, refund, make, give, money, back",
        "refund ran",
    ]
    assert tools(model, 3) == ["find_functions", "refund"]
    assert tools(model, 0) == tools(model) == ["find_functions"]


async def test_a_hidden_function_is_never_found_and_takes_no_place(tmp_path):
    secret = function("report_margins", "Make a report.", enabled=lambda call: False)
    model = Script(find("report_margins"), Call("report_margins"), "No.")
    agent = searching(model, secret, *many(6))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (await clerk.start(agent, "Margins?")).result()
    names = [f"report_{number}" for number in range(5)]
    assert tools(model) == ["find_functions", *names]
    assert model.saw("result")[1].startswith("There is no function `report_margins`. Use report_0,")
    assert "report_5" not in model.prompts[-1].text


async def test_a_query_that_is_useless_goes_back_to_the_model(tmp_path):
    model = Script([find(7), find(" "), find('zebra" OR *')], "Sorry.")
    async with cw.Clerk(tmp_path / "runs.db", [searching(model, *many(2))]) as clerk:
        await (await clerk.start("desk", "Hi")).result()
    assert [text[:17] for text in model.saw("result")] == [
        *["`query` is a text"] * 2,
        "Nothing matches.\n",
    ]


async def test_a_repeated_search_brings_the_next_ones_and_says_when_they_end(tmp_path):
    model = Script(find("report"), "Wait.", *[find("report")] * 3, "Done.")
    async with cw.Clerk(tmp_path / "runs.db", [searching(model, *many(12))]) as clerk:
        runs = []
        for text in ("Report", "Go on"):
            runs.append(await clerk.start("desk", text, conversation="c"))
            await runs[-1].result()
        await assert_recorded_as_seen(model, *runs)
    assert [len(prompt.tools) - 1 for prompt in model.prompts] == [0, 5, 5, 10, 12, 12]
    assert ["More match" in text for text in model.saw("result")] == [True, True, False, False]
    assert "found before: report_0," in model.saw("result")[1]


async def test_a_vain_search_gives_the_commonest_words_of_what_is_not_hidden(tmp_path):
    hidden = function("margins_margins", "Wholesale.", enabled=lambda call: False)
    long = " ".join(map("".join, itertools.product("bcdfg", repeat=4)))
    agent = searching(
        model := Script(find("zebra"), "No."), hidden, function("pay", long), *many(2)
    )
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (await clerk.start(agent, "Hi")).result()
    (told,) = model.saw("result")
    assert "Try other words" in told and "are: report, pay, make, bbbb" in told
    assert len(told) < 600 and "margins" not in told and "wholesale" not in told


@pytest.mark.parametrize(
    "call",
    [
        find("lamp \ud83d"),
        Call("report_0", {"a": [{"\udc00": 1}]}),
        Call("find_functions", '{"query": "\ud83d'),
        Call("report\ud83d"),
        Call("report_0", {}, "\ud83d"),
    ],
)
async def test_a_lone_surrogate_goes_back_to_the_model(tmp_path, call):
    model = Script(call, "Sorry \ud83d")
    async with cw.Clerk(tmp_path / "runs.db", [searching(model, *many(1))]) as clerk:
        assert await (await clerk.start("desk", "Hi")).result() == "Sorry \\ud83d"
    (told,) = model.saw("result")
    assert any(words in told for words in ("surrogate", "There is no function", "Find it with"))


def test_names_are_searched_as_words_and_an_exact_name_leads():
    names = ["getHTTPStatus", "sms.send-now", "search", "search_orders", "on"]
    agent = searching(Script(), *map(function, names), *many(9))
    assert agent.find_functions("http status") == ["getHTTPStatus"]
    assert agent.find_functions("sending an SMS") == ["sms.send-now"]
    assert agent.find_functions("search my orders")[0] == "search_orders"
    assert agent.find_functions("use `report_8`, to make a report")[0] == "report_8"
    assert agent.find_functions("on") == ["on"]
    with pytest.raises(ContractError, match="Rename yours"):
        searching(Script(), function("find_functions"))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 99).map(str), max_size=5, unique=True), max_size=60))
def test_the_latest_find_is_in_view_however_many_went_before(finds):
    additions = [Loaded(found=tuple(names)) for names in finds]
    loaded = Loaded()
    for added in additions:
        loaded = Loaded.from_data(loaded.with_all([added]).to_data())
        assert set(added.found) <= set(loaded.found) and len(loaded.found) <= MOST_FOUND
    assert loaded == Loaded().with_all(additions)


def test_nine_in_ten_held_out_requests_find_their_function():
    lines = (corpus("tool-schemas") / "tool-schemas.jsonl").read_text().splitlines()
    given = [function(t["name"], t["description"], t["schema"]) for t in map(json.loads, lines)]
    agent = cw.Agent("desk", model=Script(), functions=given)
    lines = (ROOT / "benchmarks" / "function_requests.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    assert sum(name in agent.find_functions(request) for name, _, request in rows) >= 135


async def test_why_names_the_description_of_a_found_function(tmp_path):
    def script(prompt):
        if len(prompt.tools) == 1:
            return find("refund")
        return "It takes 90 days." if "90 days" in prompt.text else "I do not know."

    agent = searching(model := ScriptedModel(script), function("refund", "Refund in 90 days."))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (run := await clerk.start(agent, "How long?")).result()
        report = await clerk.why(run.id, wrong="90 days", model=model)
    assert [culprit.id for finding in report.findings for culprit in finding.pieces] == [
        "function:refund"
    ]


async def test_a_kill_after_any_commit_loses_nothing_that_was_found_or_loaded(tmp_path):
    (tmp_path / "handbook").mkdir()
    (tmp_path / "handbook" / "kettles.md").write_text("A kettle has two years of warranty.")
    for number in itertools.count():
        (folder := tmp_path / str(number)).mkdir()
        code = exit_code_of(die_after_commit, folder, number)
        reply, steps = await see_through(folder)
        assert reply == "skill:damage passage:handbook/kettles.md:1 in Ghent replaced", number
        assert steps == ["find", "call", "skill rules", "call", "call"], number
        if code != -signal.SIGKILL:
            break
    assert code == 0 and number > 8
