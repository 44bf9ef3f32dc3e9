"""Code that changes under a parked agent, with scripted models."""

import pytest
from support.agents import Script, question_of

import clerkwork as cw
from clerkwork.errors import NotFound
from clerkwork.testing import Call, ScriptedModel


@cw.function
def check(order: str) -> str:
    return f"checked {order}"


@cw.workflow(name="check")
async def check_in_steps(ctx: cw.Context, order: str) -> str:
    return f"checked {order} in steps"


def desk(call, **parts):
    def script(prompt):
        return prompt.pieces[-1].text if prompt.pieces[-1].kind == "result" else call

    return cw.Agent("desk", model=ScriptedModel(script), **parts)


async def parked(path, agent):
    async with cw.Clerk(path, [agent]) as clerk:
        return await question_of(await clerk.start(agent, "Check it", id="r1"))


@pytest.mark.parametrize(
    ("parts", "told"),
    [
        ({"functions": [check], "instructions": "New.", "memory": True}, "checked A-17"),
        ({"skills": [cw.Skill("checks", "Checks.", functions=[check])]}, "checked A-17"),
        ({"functions": [check_in_steps]}, "no longer available"),
        ({}, "no longer available"),
    ],
)
async def test_a_parked_call_ends_whatever_became_of_its_function(tmp_path, parts, told):
    question = await parked(tmp_path / "runs.db", desk(Call("check"), functions=[check]))
    async with cw.Clerk(tmp_path / "runs.db", [desk(Call("check"), **parts)]) as clerk:
        await (run := await clerk.get("r1")).answer(question, "A-17")
        assert told in await run.result()


@pytest.mark.parametrize("put_back", [True, False])
async def test_a_sub_agent_removed_at_work_stalls_until_put_back_or_cancelled(tmp_path, put_back):
    helper = cw.Agent("helper", model=Script(Call("check"), "All is well."), functions=[check])
    path, call = tmp_path / "runs.db", Call("helper", {"message": "Check it"})
    question = await parked(path, desk(call, functions=[helper]))
    async with cw.Clerk(path, [desk(call)]) as clerk:
        assert [*await clerk.check_replay()] == [question.run]
        await (run := await clerk.get("r1")).answer(question, "A-17")
        assert "`helper`" in (await run.wait()).error
        if not put_back:
            await (await clerk.get(question.run)).cancel()
    async with cw.Clerk(path, [desk(call, functions=[helper] * put_back)]) as clerk:
        assert ("All is well." if put_back else "cancel") in await (await clerk.get("r1")).result()


async def test_what_a_dropped_sub_agent_says_is_still_redacted(tmp_path):
    helper = cw.Agent("helper", model=Script(Call("check"), "Ana did it."), functions=[check])
    path, call = tmp_path / "runs.db", Call("helper", {"message": "Check it"})
    async with cw.Clerk(path, [desk(call, functions=[helper]), helper]) as clerk:
        question = await question_of(await clerk.start("desk", "Check it", id="r1"))
    async with cw.Clerk(
        path, [desk(call), helper], redact=lambda t: t.replace("Ana", "X")
    ) as clerk:
        await (run := await clerk.get("r1")).answer(question, "A-17")
        assert await run.result() == "X did it."


async def test_a_command_refuses_to_drive_a_run_whose_listed_sub_agent_is_gone(tmp_path):
    helper = cw.Agent("helper", model=Script(Call("check")), functions=[check])
    path, call = tmp_path / "runs.db", Call("helper", {"message": "Check it"})
    async with cw.Clerk(path, [desk(call, functions=[helper]), helper]) as clerk:
        question = await question_of(await clerk.start("desk", "Check it", id="r1"))
    async with cw.Clerk(path, [desk(call)], worker="own") as clerk:
        with pytest.raises(NotFound, match=f"clerkwork cancel {question.run}"):
            await clerk.drive(await clerk.get("r1"))
