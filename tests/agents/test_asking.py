"""Control flow of the agent's loop, with a scripted model."""

import pytest
from support.agents import Script
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents.reading.evidence import Evidence
from clerkwork.testing import Call, ScratchClerk, ScriptedModel


def desk_that_calls(call, prompts=None):
    def script(prompt):
        if prompts is not None:
            prompts.append(prompt)
        return "done" if "price" in prompt.text else call

    model = ScriptedModel(script)
    return cw.Agent("desk", model=model, functions=[quote_shipping]), model


async def test_a_missing_value_costs_no_model_call(tmp_path):
    prompts = []
    agent, model = desk_that_calls(Call("quote_shipping", {"mode": "air"}), prompts)
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        run = await clerk.start(agent, "Quote a shipment by air")
        for reply in ["6000", "4500"]:
            await run.answer((await run.wait()).questions[0].id, reply)
        assert await run.result() == "done"
    assert model.calls == 2
    assert "4500" in prompts[1].text
    assert "required" not in prompts[0].tools[0].schema
    assert "api_key" not in prompts[0].text


@pytest.mark.parametrize(
    ("message", "weight", "kinds"),
    [
        ("It weighs 4,500 kg", 4500, []),
        ("It weighs 1000", 100, ["confirm"]),
        ("Air", 100, ["confirm"]),
    ],
)
async def test_a_stated_value_must_come_from_the_person(tmp_path, message, weight, kinds):
    agent, _ = desk_that_calls(Call("quote_shipping", {"mode": "air", "weight": weight}))
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        state = await (await clerk.start(agent, message)).wait()
    assert [question.kind for question in state.questions] == kinds


@pytest.mark.parametrize(
    "call", [Call("quote_shipping", '{"mode": '), Call("quote_shipping", [1]), Call("nonesuch", {})]
)
async def test_unusable_calls_go_back_a_bounded_number_of_times(tmp_path, call):
    agent, model = desk_that_calls(call)
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        state = await (await clerk.start(agent, "Hello")).wait()
    assert (state.status, model.calls) == ("failed", 4)


@pytest.mark.parametrize(
    ("text", "stated", "made_up"),
    [
        ("4500kg, $1,250.50 or 7,5; 12m3.", [4500, 1250.5, "1250.50", 7.5, 12], [1250, 250, 7, 3]),
        ("at 10:30 on 5/1/2027 or 2026-12-24", ["10:30"], [10, 30, "30", 5, 1, 2027, 2026]),
        ("100k, 4 thousand, the 7th, 1,00,000", [], [100, 4, 7, 1]),
        ("order A-17, code 8XK2, version 1.2.3", ["a-17", "8XK2"], [17, 8, 2, 1.2, "A"]),
    ],
)
def test_a_figure_inside_a_date_a_code_or_another_figure_is_not_stated(text, stated, made_up):
    (evidence := Evidence()).add([text])
    assert [value for value in stated + made_up if evidence.supports(value)] == stated


@cw.function
def search(query: str) -> str:
    return f"For {query} there is one parcel, of 7 kg."


@pytest.mark.parametrize(("weight", "kinds"), [(7, []), (100, ["confirm"])])
async def test_a_result_does_not_vouch_for_what_the_model_put_into_it(weight, kinds):
    quote = Call("quote_shipping", {"mode": "air", "weight": weight})
    model = Script(Call("search", {"query": "weight 100"}), quote, "Done.")
    agent = cw.Agent("desk", model=model, functions=[search, quote_shipping])
    async with ScratchClerk([agent]) as clerk:
        state = await (await clerk.start(agent, "By air")).wait()
    assert [question.kind for question in state.questions] == kinds
