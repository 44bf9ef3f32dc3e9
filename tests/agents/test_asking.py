"""Control flow of the agent's loop, with a scripted model."""

import pytest
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.testing import Call, ScriptedModel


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
        ("It weighs 4500 kg", 4500, []),
        ("It weighs 4,500 kg", 4500, ["confirm"]),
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
