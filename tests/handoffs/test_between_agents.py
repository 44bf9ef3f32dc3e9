import pytest
from support.agents import Script, recorded
from support.help_desk import CUSTOMER, obeying, said

import clerkwork as cw
from clerkwork.testing import Call


async def test_conversation_stays_with_the_new_agent_across_a_restart(journal, shop):
    async with cw.Clerk(journal, [shop.desk]) as clerk:
        await said(clerk, "I am Kim")
        first = await said(clerk, "desk: to billing")
    async with cw.Clerk(journal, [shop.desk]) as clerk:
        second = await said(clerk, "And now?")
        assert (first.result, second.result) == ("billing", "billing")
        model = shop.billing.model
        assert model.saw("message") == ["I am Kim", "desk: to billing", "And now?"]
        assert model.saw("instructions") == ["Mind the money."]
        assert [tool.name for tool in model.prompts[-1].tools] == ["refund", "hand_off"]
        calls = await recorded(await clerk.get(second.id))
        assert [call.prompt for call in calls] == model.prompts[-1:]

        assert (await said(clerk, "billing: to desk")).result == "desk"
        assert (await said(clerk, "Thanks")).result == "desk"


async def test_message_that_was_queued_before_the_handoff_follows_it(tmp_path, shop):
    async with cw.Clerk(tmp_path / "runs.db", [shop.desk], worker=False) as clerk:
        await clerk.start("desk", "desk: to billing", conversation="c", id="one")
        await clerk.start("desk", "Hello?", conversation="c", id="two")
    async with cw.Clerk(tmp_path / "runs.db", [shop.desk]) as clerk:
        assert await (await clerk.get("two")).result() == "billing"


async def test_circle_of_handoffs_ends(tmp_path):
    def passing_to(name):
        def script(prompt):
            return (
                "Mine." if "yourself" in prompt.pieces[-1].text else Call("hand_off", {"to": name})
            )

        return Script(script)

    billing = cw.Agent("billing", model=passing_to("desk"))
    desk = cw.Agent("desk", model=passing_to("billing"), handoffs=[billing])
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        assert (await said(clerk, "Hi")).result == "Mine."
    assert (desk.model.calls, billing.model.calls) == (1, 2)
    assert billing.model.prompts[0].tools == []


async def test_handoff_waits_for_the_calls_beside_it_and_is_made_once(tmp_path, shop):
    calls = [Call("hand_off", {"to": to}) for to in ("billing", "support")] + [Call("refund", {})]
    parts = {"functions": shop.desk.functions.values(), "handoffs": shop.desk.handoffs.values()}
    desk = cw.Agent("desk", model=Script(calls), **parts)
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        assert (await said(clerk, "Refund me")).questions
        assert (await said(clerk, "yes")).result == "billing"
        assert shop.refunds == ["own"]
        assert await clerk.handoffs.waiting() == []


async def test_question_stays_open_through_a_handoff_between_agents(clerk, shop):
    asking = await said(clerk, "desk: call refund")
    moving = await clerk.start("desk", "desk: to billing", conversation="c", principal=CUSTOMER)
    assert await moving.result() == "billing"
    assert "still pending" in shop.billing.model.saw("result")[0]
    assert (await said(clerk, "yes")).id == asking.id
    assert shop.refunds == ["own"]


async def test_deploy_without_the_agent_gives_the_conversation_to_the_first(tmp_path, shop):
    async with cw.Clerk(tmp_path / "runs.db", [shop.desk]) as clerk:
        parked = await said(clerk, "desk: to billing; billing: call refund")
    alone = cw.Agent("desk", model=obeying("desk"), handoffs=[cw.Human("support")])
    async with cw.Clerk(tmp_path / "runs.db", [alone]) as clerk:
        assert await clerk.check_replay() == {}
        assert (await said(clerk, "yes")).id == parked.id
        assert "no longer available" in alone.model.saw("result")[-1]
        later = await said(clerk, "Anyone?")
        assert (later.result, shop.refunds) == ("desk", [])
        timeline = await (await clerk.get(later.id)).timeline()
        assert timeline.entries[0].result == "`billing` had it and is gone, so `desk` answers."


async def test_handoff_shows_in_the_timeline_the_stream_and_why(clerk):
    run = await clerk.get((await said(clerk, "desk: to billing")).id)
    titles = [entry.title for entry in (await run.timeline()).entries]
    assert titles == ["model scripted", 'hand_off(to="billing")', "model scripted"]
    assert [e.name async for e in run.stream() if e.type == "handoff"] == ["billing"]
    # Both models have one name, so each report needs the right agent's.
    for wrong in ({"wrong": "billing"}, {"wrong_call": "hand_off"}):
        assert (await clerk.why(run.id, **wrong)).verdict != "not-reproducible"


async def test_handoff_outlasts_turns_that_are_not_kept_until_it_is_forgotten(clerk, shop):
    await said(clerk, "desk: to billing", retention=0)
    assert (await said(clerk, "Hello")).result == "billing"
    assert shop.desk.model.prompts[0].tools[-1].schema["properties"]["to"]["enum"] == ["billing"]
    await clerk.forget(conversation="c")
    assert (await said(clerk, "Hello")).result == "desk"


@pytest.mark.parametrize(
    ("handoffs", "problem"),
    [
        ("billing", "is a list"),
        (["billing"], "not to 'billing'"),
        ([cw.Human("a"), cw.Human("a")], "two handoffs named"),
        ([cw.Agent("desk", model=Script())], "two agents named"),
        ([cw.Agent("typed", model=Script(), output=int)], "has `output=`"),
    ],
)
def test_handoffs_that_cannot_work_are_refused(handoffs, problem):
    with pytest.raises(cw.ContractError, match=problem):
        cw.Agent("desk", model=Script(), handoffs=handoffs)


async def test_sub_agent_remembers_its_own_turns_but_not_those_beside_it(journal):
    helper = cw.Agent("helper", model=Script("Noted."))

    def asking(*messages):
        return [Call("helper", {"message": message}) for message in messages]

    model = Script(asking("a", "b"), asking("c"), "Done.", asking("d"), "Done.", asking("e"), "Ok.")
    desk = cw.Agent("desk", model=model, functions=[helper])
    async with cw.Clerk(journal, [desk]) as clerk:
        await said(clerk, "One")
        await said(clerk, "Two")
        await (await clerk.say(desk, "Three", conversation="other")).result()
        seen = [sorted(helper.model.saw("message", turn)) for turn in range(5)]
        assert sorted(seen) == [["a"], ["a", "b", "c"], ["a", "b", "c", "d"], ["b"], ["e"]]
        for run in await clerk.runs(name="helper"):
            assert (await recorded(run))[0].prompt in helper.model.prompts


async def test_agent_in_a_workflow_that_the_model_called_remembers_nothing(tmp_path):
    helper = cw.Agent("helper", model=Script("Noted."))

    @cw.workflow
    async def review(ctx: cw.Context) -> None:
        for page in ("a", "b"):
            await ctx.call(helper, page)

    desk = cw.Agent("desk", model=Script(Call("review"), "Done."), functions=[review])
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        await said(clerk, "Review it")
    assert helper.model.saw("message") == ["b"]


async def test_sub_agent_of_the_new_agent_goes_on_after_a_restart(tmp_path):
    @cw.function(approval=True)
    def credit() -> None: ...

    ledger = cw.Agent("ledger", model=Script(Call("credit"), "Ok."), functions=[credit])
    model = Script(Call("ledger", {"message": "Credit"}), "Credited.")
    billing = cw.Agent("billing", model=model, functions=[ledger])
    desk = cw.Agent("desk", model=obeying("desk"), handoffs=[billing])
    for line in ("desk: to billing", "yes"):
        async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
            state = await said(clerk, line)
    assert state.result == "Credited."
