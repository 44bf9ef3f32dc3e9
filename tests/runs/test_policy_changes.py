"""What a deploy demands of a call reaches it wherever it waits."""

import asyncio

import pytest
from support.waiting import questions_of, status_of, until

import clerkwork as cw
from clerkwork.functions.calling import InputNeeded

DIRECTOR = cw.Approval(role="director")
DOOR = {"type": "object", "properties": {"door": {"type": "integer"}}, "required": ["door"]}


def payment(made, first_try=None, **options):
    @cw.function(**options)
    async def pay(call: cw.CallContext, amount: int) -> list:
        if first_try and call.attempt == 1:
            raise first_try
        made.append(amount)
        return [answer.values for answer in call.answers]

    return pay


async def approve_as_director(run, made):
    async def asks_a_director():
        return [q for q in (await run.state()).questions if q.audience == "role:director"]

    (question,) = await until(asks_a_director)
    assert made == []
    await run.answer(question, "yes", by=cw.Principal("d", roles=["director"]))
    return question


@pytest.mark.parametrize(
    ("first_try", "options", "reply", "result"),
    [
        (OSError(), {"idempotent": True, "backoff": 1}, None, []),
        (cw.OutcomeUnknown(), {}, "retry", []),
        (InputNeeded(cw.Contract("pay", DOOR)), {}, "4", [{"door": 4}]),
        (None, {"approval": True}, "yes", []),
        (None, {"approval": cw.Approval(role="manager")}, "yes", []),
    ],
)
async def test_a_new_approval_reaches_a_waiting_call(journal, first_try, options, reply, result):
    made = []
    async with cw.Clerk(journal, [payment(made, first_try, **options)]) as clerk:
        run = await clerk.start("pay", {"amount": 9}, id="r")
        state = await status_of(run, "waiting" if reply else "sleeping")
    stricter = payment(made, first_try, **options | {"approval": DIRECTOR})
    async with cw.Clerk(journal, [stricter]) as clerk:
        run = await clerk.get("r")
        if reply:
            await run.answer(state.questions[0], reply)
        await approve_as_director(run, made)
        assert (await run.result(), made) == (result, [9])


@pytest.mark.parametrize("approved", [False, True])
async def test_it_reaches_a_queued_call_and_an_old_approval_does_not_count(journal, approved):
    made, go_on = [], asyncio.Event()

    @cw.function(concurrency=1, approval=approved)
    async def pay(amount: int) -> None:
        await go_on.wait()
        made.append(amount)

    async def is_queued():
        return any(event.type == "step.queued" for event in await run.events())

    async with cw.Clerk(journal, [pay]) as clerk:
        for amount in (1, 2):
            run = await clerk.start(pay, {"amount": amount}, id=f"r{amount}")
            if approved:
                await run.answer((await questions_of(run))[0], "yes")
            await until(is_queued)
        asyncio.get_running_loop().call_later(0.1, go_on.set)
    made.clear()
    async with cw.Clerk(journal, [pay.options(approval=DIRECTOR)]) as clerk:
        await approve_as_director(run := await clerk.get("r2"), made)
        await run.result()
    assert made == [2]


async def test_one_approval_covers_the_retries_of_its_call(journal):
    pay = payment(
        made := [], OSError(), idempotent=True, backoff=0, approval=DIRECTOR, concurrency=1
    )
    async with cw.Clerk(journal, [pay]) as clerk:
        await approve_as_director(run := await clerk.start(pay, {"amount": 9}), made)
        assert (await run.wait()).status == "completed"


async def test_a_function_that_is_no_longer_idempotent_is_not_retried_unasked(journal):
    made = []
    async with cw.Clerk(journal, [payment(made, OSError(), idempotent=True, backoff=1)]) as clerk:
        await status_of(await clerk.start("pay", {"amount": 9}, id="r"), "sleeping")
    async with cw.Clerk(journal, [payment(made)]) as clerk:
        assert ((await questions_of(await clerk.get("r")))[0].kind, made) == ("in-doubt", [])
