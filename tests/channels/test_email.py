"""Through a real Postfix and Dovecot, with a scripted model."""

from types import SimpleNamespace

import pytest
from support.mail import letter
from support.refunds import answer_on_page, at_rest, link_in, serving
from support.waiting import until

import clerkwork as cw
from clerkwork.channels import Email


@pytest.fixture
async def post(mail, tmp_path):
    """A desk, a customer and a manager, each with a new mailbox."""
    own, kim, ana = mail.new_mailboxes()
    settings = mail.settings(f"Dësk <{own}>") | {"addresses": {"manager": ana}, "per_day": 5}
    channel = Email("email", **settings, follow_up="email", people={ana: {"id": "ana"}})
    async with serving(tmp_path / "runs.db", channel) as desk:

        async def write(text, sender=kim, replies=1, **options):
            """Delivered twice. Gives the last reply."""
            before, written = len(mail.received(sender)), letter(sender, own, text, **options)
            mail.send(written)
            mail.send(written)
            await until(lambda: len(mail.received(sender)) >= before + replies, 15)
            await at_rest(desk.clerk)
            return mail.received(sender)[-1] if replies else None

        yield SimpleNamespace(**vars(desk), own=own, kim=kim, ana=ana, write=write)


async def test_a_thread_is_a_conversation_and_a_manager_approves_by_link(post, mail):
    question = await post.write("Refund A-17\n\n-- \nKim", subject="My order")
    assert question["Subject"] == "Re: My order" and question["Auto-Submitted"] == "auto-replied"
    await post.write("120\n\nBest regards,\nKim Lee", reply_to=question, subject="Re: My order")
    (approval,) = await until(lambda: mail.received(post.ana), 15)
    assert "amount: 120" in approval.get_content()

    assert "not used" in (await post.write("Yes", post.ana, reply_to=approval)).get_content()
    await post.client.get(link := link_in(approval.get_content()))
    assert post.paid == []
    await answer_on_page(post.client, link, verdict="yes")
    await until(lambda: len(mail.received(post.kim)) == 3, 15)
    done = mail.received(post.kim)[-1]
    assert post.paid == [("A-17", 120)] and done.get_content().strip() == "Done: Refunded 120"
    assert question["Message-ID"] in done["References"]
    assert [run.summary.principal for run in await post.clerk.runs()] == [f"email:{post.kim}"]


async def test_a_forged_from_line_is_a_guest_who_cannot_join_a_thread(post):
    question = await post.write("Refund A-17")
    forged = await post.write("999", reply_to=question, passes=False)
    assert forged.get_content().strip() == "You said: 999"
    guests, theirs = await post.clerk.runs()
    assert guests.summary.principal.startswith("guest:") and theirs.questions[0].path == ("amount",)


async def test_a_guest_goes_on_only_by_replying_to_our_mail(post):
    question = await post.write("Refund A-17", passes=False)
    copied = {"References": question["In-Reply-To"], "passes": False}
    assert (await post.write("999", **copied)).get_content().strip() == "You said: 999"
    assert "waits" in (await post.write("120", reply_to=question, passes=False)).get_content()


async def test_a_yes_in_a_mail_approves_nothing(post):
    question = await post.write("Book")
    again = await post.write("Yes", reply_to=question)
    assert post.paid == []
    await answer_on_page(post.client, link_in(again.get_content()), verdict="yes")
    await until(lambda: post.paid == [2], 15)


async def test_nobody_gets_the_link_to_approve_their_own_run(post, mail):
    await post.write("Refund A-17 120", post.ana, replies=2)
    assert "/answer/" not in "".join(each.get_content() for each in mail.received(post.ana))


async def test_no_loop_with_a_responder(post, mail):
    await post.write("I am away", replies=0, Auto_Submitted="auto-replied")
    for _ in range(5):
        await post.write("Thanks for your mail")
    assert "today" in (await post.write("Thanks for your mail")).get_content()
    await post.write("Thanks for your mail", replies=0)
    await until(lambda: mail.count(post.own, "FLAGGED UNSEEN") == 4, 15)
    await at_rest(post.clerk)
    assert (len(mail.received(post.kim)), len(await post.clerk.runs())) == (6, 5)


@pytest.mark.parametrize("passes", [True, False])
async def test_a_secret_in_a_reply_reaches_no_run(post, passes):
    question = await post.write("Unlock it")
    reply = await post.write("hunter-22", reply_to=question, passes=passes)
    assert "not used" in reply.get_content() and ("/answer/" in reply.get_content()) == passes
    assert post.paid == [] and len(await post.clerk.runs()) == 1


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, False)])
async def test_a_secret_in_a_fresh_mail_reaches_no_run(post, first, second):
    await post.write("Unlock it", passes=first)
    reply = await post.write("hunter-22", subject="hunter-22", passes=second)
    assert "not used" in reply.get_content() and "hunter" not in str(reply)
    assert len(await post.clerk.runs()) == 1


async def test_no_header_comes_from_anyones_text(post, mail):
    written = letter(post.kim, post.own, "Hi\nBcc: eve@home.test\n.\n", Reply_To="eve@home.test")
    written.replace_header("Message-ID", long_id := f"<{'x' * 100}@home.test>")
    subject = b"Subject: =?utf-8?q?Hi=0D=0ABcc:_eve@home.test_my_password_is_hunter22?="
    mail.send_bytes(written.as_bytes().replace(b"Subject:", subject), post.own)
    (reply,) = await until(lambda: mail.received(post.kim), 15)
    assert reply["Subject"] == "Re: Hi Bcc: eve@home.test my password is ********"
    assert dict(reply.raw_items())["In-Reply-To"] == long_id
    assert "Bcc" not in reply and reply.get_content_type() == "text/plain"
    assert mail.received("eve@home.test") == []


async def test_a_refused_recipient_is_given_up_and_staff_replies_follow_a_person(
    post, mail, caplog
):
    for address in ("kim@elsewhere.test", post.kim):
        person, id = cw.Principal(address, claims={"email": address}), address.partition("@")[0]
        await (await post.clerk.say("desk", "A human", conversation=id, principal=person)).wait()
        await post.clerk.handoffs.reply(id, "Sam here.")
    await at_rest(post.clerk)
    (reply,) = await until(lambda: mail.received(post.kim), 15)
    assert reply.get_content().strip() == "Sam here."
    assert "answered with 554. It is not tried again." in caplog.text
    assert (await post.clerk.health())["undelivered"] == 1
