import asyncio

import pytest
from support import bytes_under
from support.agents import recorded
from support.help_desk import ANA, BEN, CUSTOMER, HANDED_OFF, obeying, said

import clerkwork as cw
from clerkwork.clerk.service import RunService


async def messages(clerk, who=CUSTOMER):
    view = await RunService(clerk).conversation(who, "c")
    return [(message.role, message.text) for message in view.messages]


async def test_staff_reply_and_hand_back_and_the_model_sees_it_all(journal, shop):
    model = shop.desk.model
    async with cw.Clerk(journal, [shop.desk]) as clerk:
        assert (await said(clerk, "desk: to support")).result == HANDED_OFF
        assert (await said(clerk, "Anyone there?")).result == ""
        assert [each.conversation for each in await clerk.handoffs.waiting("support")] == ["c"]
        assert await clerk.handoffs.waiting("sales") == []
        for _ in range(2):
            await clerk.handoffs.reply("c", "Ana here.", by=ANA, id="m1")
        await clerk.handoffs.hand_back("c", "Be kind.", by=ANA)
        assert (model.calls, await clerk.handoffs.waiting()) == (1, [])

        last = await said(clerk, "Thanks")
        assert await messages(clerk) == [
            ("person", "desk: to support"),
            ("agent", HANDED_OFF),
            ("person", "Anyone there?"),
            ("staff", "Ana here."),
            ("agent", "You are talking to the assistant again."),
            ("person", "Thanks"),
            ("agent", "desk"),
        ]
        reply, note = model.saw("staff")
        assert reply.endswith("Ana here.") and note.endswith("Be kind.")
        assert "Anyone there?" in model.saw("message")
        assert (await recorded(await clerk.get(last.id)))[0].prompt == model.prompts[-1]
        events = RunService(clerk).follow_conversation(CUSTOMER, "c", until="now")
        replies = [(e.role, e.text) async for e in events if e.type == "reply"]
        assert replies == [each for each in await messages(clerk) if each[0] != "person"]


async def test_of_two_staff_at_once_one_has_the_conversation(journal, shop):
    async with cw.Clerk(journal, [shop.desk]) as clerk:
        await said(clerk, "desk: to support")
        replies = (clerk.handoffs.reply("c", who.id, by=who) for who in (ANA, BEN))
        outcomes = await asyncio.gather(*replies, return_exceptions=True)
        (late,) = [
            who for who, o in zip((ANA, BEN), outcomes, strict=True) if type(o) is cw.Conflict
        ]
        with pytest.raises(cw.Conflict, match="is dealing with"):
            await clerk.handoffs.hand_back("c", by=late)
        await clerk.handoffs.hand_back("c", by=late, take_over=True)
        with pytest.raises(cw.Conflict, match="The agent has"):
            await clerk.handoffs.reply("c", "One more thing", by=late)


async def test_only_that_roles_staff_read_and_reply_and_only_meanwhile(clerk):
    service, own = RunService(clerk), cw.Principal(CUSTOMER.id, ["support"])
    await said(clerk, "Hello")
    with pytest.raises(cw.NotAllowed):
        await messages(clerk, ANA)
    await said(clerk, "desk: to support")
    assert await messages(clerk, ANA) == await messages(clerk)
    for who in (cw.Principal("sam", ["sales"]), cw.Principal("c-2"), own):
        assert await service.staff.inbox(who, 10) == ([], None)
        with pytest.raises(cw.NotAllowed):
            await service.staff.reply(who, "c", "Hi")
        with pytest.raises(cw.NotAllowed):
            await clerk.handoffs.hand_back("c", by=who)
    await service.staff.hand_back(ANA, "c")
    with pytest.raises(cw.NotAllowed):
        await messages(clerk, ANA)


async def test_yes_to_staff_approves_nothing_and_a_managers_approval_stands(clerk, shop):
    for_manager = await said(clerk, "desk: call write_off")
    for_person = await said(clerk, "desk: call refund")
    start = clerk.start("desk", "desk: to support", conversation="c", principal=CUSTOMER)
    await (await start).result()
    assert (await said(clerk, "yes")).id != for_person.id
    assert await (await clerk.get(for_person.id)).result() == ""

    calls, run = shop.desk.model.calls, await clerk.get(for_manager.id)
    await run.answer(for_manager.questions[0], "yes", by=cw.Principal("max", ["manager"]))
    assert await run.result() == ""
    assert (shop.refunds, shop.desk.model.calls) == (["manager's"], calls)


async def test_agent_stays_silent_after_a_deploy_that_drops_its_handoffs(tmp_path, shop):
    async with cw.Clerk(tmp_path / "runs.db", [shop.desk]) as clerk:
        await said(clerk, "desk: to support", language="de")
    async with cw.Clerk(tmp_path / "runs.db", [cw.Agent("desk", model=obeying("desk"))]) as clerk:
        assert (await said(clerk, "Hallo?")).result == ""
        assert "retention=0" in (await said(clerk, "Hallo?", retention=0)).error
        await clerk.handoffs.hand_back("c")
        assert "Sie sprechen" in (await messages(clerk))[-1][1]
        assert (await said(clerk, "Hallo?")).result == "desk"


@pytest.mark.parametrize("how", ["conversation", "principal", "prune"])
async def test_erasing_takes_the_staffs_words_and_the_inbox_entry(clerk, tmp_path, how):
    await said(clerk, "desk: to support")
    await clerk.handoffs.reply("c", "Your parcel is in Zanzibar.", by=ANA)
    await clerk.prune(3600)
    assert await clerk.handoffs.get("c")
    named = {how: "c" if how == "conversation" else CUSTOMER.id}
    await (clerk.prune(-1) if how == "prune" else clerk.forget(**named))
    assert await clerk.handoffs.waiting() == []
    assert b"Zanzibar" not in bytes_under(tmp_path)


async def test_guests_open_question_is_theirs_after_they_sign_in(journal, shop):
    guest = cw.Principal("guest:1")
    async with cw.Clerk(journal, [shop.desk]) as clerk:
        asking = await said(clerk, "desk: call refund", guest)
        assert await clerk.transfer(guest.id, CUSTOMER) == ["c"]
        with pytest.raises(cw.NotAllowed):
            await said(clerk, "yes", guest)
        assert (await said(clerk, "yes")).id == asking.id
        assert shop.refunds == ["own"]
        assert await clerk.forget(principal=CUSTOMER.id) == 1
