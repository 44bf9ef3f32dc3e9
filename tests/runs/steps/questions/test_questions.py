import asyncio
from decimal import Decimal

import pytest
from support.shipping import quote_shipping
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.errors import Conflict, NotAllowed, NotFound

CUSTOMER = cw.Principal("c-1", roles=["manager"])
MANAGER = cw.Principal("m-1", roles=["manager"])


@cw.function
async def label(name: str, count: int) -> str:
    return f"{name}={count}"


def refund_function(made):
    @cw.function(approval=cw.Approval(role="manager", when=lambda given: given["amount"] > 50))
    async def refund(amount: Decimal, currency: str = "EUR") -> None:
        made.append((amount, currency))

    return refund


async def test_parallel_questions_answered_out_of_order_reach_their_own_calls(journal):
    @cw.workflow
    async def three(ctx: cw.Context) -> list[str]:
        return await asyncio.gather(*(ctx.call(label, name=name) for name in "abc"))

    async with cw.Clerk(journal, [three]) as clerk:
        questions = (await (await clerk.start(three, id="r")).wait()).questions
    assert len(questions) == 3
    for index in (2, 0, 1):
        async with cw.Clerk(journal, [three]) as clerk:
            await (run := await clerk.get("r")).answer(questions[index].id, str(index))
            state = await run.wait()
    assert state.result == ["a=0", "b=1", "c=2"]


async def test_of_two_replies_one_wins_and_the_other_is_told(journal):
    async with cw.Clerk(journal, [label]) as one, cw.Clerk(journal, worker=False) as two:
        run = await one.start(label, {"name": "n"})
        (question,) = await questions_of(run)
        twin = await two.get(run.id)
        told = await asyncio.gather(
            run.answer(question, 0), twin.answer(question, 1), return_exceptions=True
        )
        assert await run.result() == f"n={told.index(None)}"
        assert isinstance(told[1 - told.index(None)], Conflict)
        with pytest.raises(NotFound):
            await run.answer("q-none", 1)


async def test_a_grandchild_is_answered_from_the_root_and_repeats_nothing(journal):
    effects = []

    @cw.function
    async def effect() -> None:
        effects.append(1)

    @cw.workflow
    async def grandchild(ctx: cw.Context) -> int:
        await ctx.call(effect)
        return await ctx.ask("How many?", int)

    @cw.workflow
    async def child(ctx: cw.Context) -> int:
        return await ctx.call(grandchild) + 1

    @cw.workflow
    async def root(ctx: cw.Context) -> int:
        return await ctx.call(child) + 1

    async with cw.Clerk(journal, [root]) as clerk:
        state = await (await clerk.start(root, id="root", principal=CUSTOMER)).wait()
        assert (state.status, state.questions[0].text) == ("waiting", "How many?")
        youngest = (await clerk.runs(status="waiting"))[0]
        assert (youngest.attributes["$rootRunId"], youngest.summary.principal) == ("root", "c-1")
    async with cw.Clerk(journal, [root]) as clerk:
        await (run := await clerk.get("root")).answer(state.questions[0].id, "5", by=CUSTOMER)
        assert await run.result() == 7
    assert effects == [1]


async def test_a_question_is_only_for_its_audience(journal):
    made = []
    refund = refund_function(made)

    @cw.function
    async def lost() -> None:
        raise cw.OutcomeUnknown("The line dropped.")

    async with cw.Clerk(journal, [refund, lost]) as clerk:
        run = await clerk.start(refund, principal=CUSTOMER)
        with pytest.raises(NotAllowed):
            await run.answer((await run.wait()).questions[0], "60", by=MANAGER)
        await run.answer((await run.wait()).questions[0], "60", by=CUSTOMER)
        (approval,) = (await run.wait()).questions
        assert (approval.kind, approval.audience) == ("approve", "role:manager")
        for outsider in (CUSTOMER, cw.Principal("c-2")):
            with pytest.raises(NotAllowed):
                await run.answer(approval, "yes", by=outsider)
        await run.answer(approval, "yes", by=MANAGER)
        await run.result()
        doubtful = await clerk.start(lost, principal=CUSTOMER)
        with pytest.raises(NotAllowed):
            await doubtful.answer((await doubtful.wait()).questions[0], "retry", by=CUSTOMER)
    assert made == [(60, "EUR")]


@pytest.mark.parametrize("reply", ["no", False, "maybe", 1, None, {"approved": True}, ""])
async def test_nothing_but_yes_approves(tmp_path, reply):
    made = []
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        run = await clerk.start(refund_function(made), {"amount": 60})
        await run.answer((await run.wait()).questions[0], reply)
        state = await run.wait()
    assert (state.status, made) == ("failed" if reply in ("no", False) else "waiting", [])


async def test_an_approval_holds_only_for_the_arguments_shown(journal):
    made = []

    @cw.function(name="refund", approval=cw.Approval(role="manager"))
    async def redeployed(amount: Decimal, currency: str = "USD", fee: int = 5) -> None:
        made.append((amount, currency, fee))

    async with cw.Clerk(journal) as clerk:
        run = await clerk.start(refund_function(made), {"amount": 60}, id="r")
        (shown,) = (await run.wait()).questions
    assert shown.arguments == {"amount": 60, "currency": "EUR"}
    async with cw.Clerk(journal, [redeployed]) as clerk:
        await (run := await clerk.get("r")).answer(shown, "yes")
        (again,) = (await run.wait()).questions
        assert (again.arguments, made) == ({"amount": 60, "currency": "EUR", "fee": 5}, [])
        await run.answer(again, "yes")
        await run.result()
    assert made == [(60, "EUR", 5)]


async def test_a_reply_at_its_deadline_has_one_winner_on_every_replay(journal):
    seen = {}

    @cw.workflow
    async def patient(ctx: cw.Context) -> str:
        try:
            outcome = await ctx.ask("Now?", deadline=0.3)
        except cw.Unanswered:
            outcome = "expired"
        seen.setdefault(ctx.run_id, set()).add(outcome)
        await ctx.receive("go")
        return outcome

    async def race(clerk, offset):
        run = await clerk.start(patient)
        asked = await until(lambda: _question_asked(run))
        await asyncio.sleep(asked["deadline"] - clerk.database.clock() + offset)
        (refusal,) = await asyncio.gather(
            run.answer(asked["id"], "in time"), return_exceptions=True
        )
        await status_of(run, "sleeping")
        await run.send("go")
        assert {await run.result()} == seen[run.id] == {"expired" if refusal else "in time"}

    async with cw.Clerk(journal, [patient]) as clerk:
        await asyncio.gather(*(race(clerk, ms / 1000) for ms in range(-30, 10, 4)))


async def _question_asked(run):
    return next((e.data["question"] for e in await run.events() if "question" in e.data), None)


async def test_unattended_work_fails_instead_of_asking(journal):
    async with cw.Clerk(journal, [label]) as clerk:
        state = await (await clerk.start(label, {"name": "n"}, on_question="fail")).wait()
    assert (state.status, state.error_type) == ("failed", "Unanswered")
    assert "count" in state.error


async def test_several_questions_of_a_form_can_be_answered_together(journal):
    async with cw.Clerk(journal, [quote_shipping]) as clerk:
        run = await clerk.start(quote_shipping)
        (question,) = (await run.wait()).questions
        assert [later.path for later in question.upcoming] == [("weight",)]
        await run.answer(question, "air", also={0: "10"})
        assert (await run.result()).price == 42


async def test_a_declined_question_cancels_its_run(journal):
    async with cw.Clerk(journal, [label]) as clerk:
        run = await clerk.start(label)
        await run.decline((await run.wait()).questions[0], "Not today.")
        state = await run.wait()
    assert state.status == "cancelled"
    assert "Not today." in state.error


async def test_the_hook_hears_of_a_question_despite_downtime_and_its_own_failure(journal):
    heard = []

    async def notify(question):
        heard.append(question.id)
        if len(heard) == 1:
            raise ConnectionError

    async with cw.Clerk(journal, [label]) as clerk:
        state = await (await clerk.start(label)).wait()
    async with cw.Clerk(journal, [label], notify=notify):
        await until(lambda: len(heard) == 2)
    async with cw.Clerk(journal, [label], notify=notify):
        pass
    assert heard == [state.questions[0].id] * 2


async def test_an_approval_spells_out_invisible_characters(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db") as clerk:
        run = await clerk.start(label.options(approval=True), {"name": "é\u202e01", "count": 1})
        assert 'name: "é\\u202e01"' in (await run.wait()).questions[0].text
