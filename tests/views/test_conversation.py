"""One view of a conversation and one stream of it. The model is scripted."""

import asyncio
from contextlib import aclosing

import pytest

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.testing import Call, ScriptedModel

KIM, LEE, BOSS = cw.Principal("kim"), cw.Principal("lee"), cw.Principal("bo", roles=["manager"])


@cw.function(approval=cw.Approval(role="manager"))
def refund(amount: int) -> str:
    return f"refunded {amount}"


def script(prompt):
    last = prompt.pieces[-1]
    if last.kind == "result":
        return "It is done."
    return Call("refund", {}) if "refund" in last.text else "We open at nine."


desk = cw.Agent("desk", model=ScriptedModel(script), functions=[refund])


@pytest.fixture
async def service(journal):
    async with cw.Clerk(journal, [desk]) as clerk:
        yield RunService(clerk)


async def say(service, text):
    run = await service.say(KIM, "desk", text, conversation="c")
    return run, await run.wait()


async def events(service, after=None, until="now", who=KIM):
    return [event async for event in service.follow_conversation(who, "c", after, until=until)]


async def test_the_view_and_the_stream_agree_from_every_cursor(service):
    first, _ = await say(service, "A refund, please")
    asking = await service.conversation(KIM, "c")
    assert [q.kind for q in asking.questions] == ["missing"]
    _, state = await say(service, "450")
    await say(service, "When do you open?")
    parked = await service.conversation(KIM, "c")
    assert (parked.questions, parked.waits_for_others) == ([], True)
    await first.answer(state.questions[0], "yes", by=BOSS)

    rest = await events(service, parked.cursor, "idle")
    assert [e.text for e in rest if e.message] == ["It is done."]
    view = await service.conversation(KIM, "c")
    assert [(m.role, m.text) for m in view.messages if m.kind != "question"] == [
        ("person", "A refund, please"),
        ("person", "450"),
        ("person", "When do you open?"),
        ("agent", "We open at nine."),
        ("agent", "It is done."),
    ]
    whole = await events(service)
    told = {(e.message, e.role, e.text) for e in whole if e.message}
    assert told == {(m.id, m.role, m.text) for m in view.messages if m.kind != "question"}
    for place, event in enumerate(whole):
        assert await events(service, event.cursor) == whole[place + 1 :]
    assert await events(service, view.cursor) == []


async def test_a_stream_may_open_before_the_first_message_and_shows_only_ones_own(service):
    async def first_reply(who):
        async with aclosing(service.follow_conversation(who, "c")) as stream:
            return await anext(e.text async for e in stream if e.type == "reply")

    kims, lees = (asyncio.create_task(first_reply(who)) for who in (KIM, LEE))
    await asyncio.sleep(0.05)
    await say(service, "Hello")
    assert await kims == "We open at nine."
    assert not lees.done()
    lees.cancel()
    for look in (service.conversation(LEE, "c"), events(service, who=LEE)):
        with pytest.raises(cw.NotAllowed):
            await look


async def test_a_question_of_a_child_is_told_once_across_cursors(journal):
    @cw.function
    def ship(weight: int) -> int:
        return weight

    @cw.workflow
    async def order(ctx: cw.Context) -> int:
        return await ctx.call(ship)

    model = ScriptedModel(lambda p: "Sent." if p.pieces[-1].kind == "result" else Call("order", {}))
    async with cw.Clerk(journal, [cw.Agent("desk", model=model, functions=[order])]) as clerk:
        service = RunService(clerk)
        await service.say(KIM, "desk", "Ship it", conversation="c")
        asked = (await events(service, until="idle"))[-1]
        view = await service.conversation(KIM, "c")
        assert view.questions == [asked.question]
        assert await events(service, view.cursor) == await events(service, asked.cursor) == []
        await service.say(KIM, "desk", "4", conversation="c")
        assert [e.text for e in await events(service, view.cursor, "idle") if e.message] == [
            "4",
            "Sent.",
        ]
