"""Against a stand-in for Slack, with a scripted model."""

import html
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import JSONResponse
from support import bytes_under
from support.refunds import answer_on_page, at_rest, link_in, serving
from support.slack import buttons_of, signed, slack_stand_in, text_of
from support.waiting import until

import clerkwork as cw
from clerkwork.channels import Slack
from clerkwork.channels.slack import as_typed

PEOPLE = {"UANA": {"id": "ana", "roles": "manager"}, "UBO": {"roles": ["manager", "director"]}}
ADDRESSES = {"manager": "CMANAGERS", "director": "CDIRECTORS", "support": "CSUPPORT"}


@pytest.fixture
async def slack(monkeypatch):
    monkeypatch.setattr("clerkwork.channels.slack._GAP", 0.0)
    async with slack_stand_in(gap=0) as stand_in:
        yield stand_in
    assert stand_in.refusals == []


def channel(slack):
    return Slack("slack", **slack.settings, people=PEOPLE, addresses=ADDRESSES)


@pytest.fixture
async def desk(slack, tmp_path):
    async with serving(tmp_path / "runs.db", channel(slack)) as served:
        yield served


async def deliver(desk, request):
    """Twice, as Slack does when it misses the acknowledgement."""
    for _ in range(2):
        assert (await desk.client.post("/channels/slack", **request)).status_code == 200
    await at_rest(desk.clerk)


def in_room(slack, room):
    return [each for each in slack.messages if each["channel"] == room]


async def test_a_refund_in_a_thread_is_approved_by_a_manager_alone(slack, journal):
    async with serving(journal, channel(slack)) as desk:
        await deliver(desk, slack.said("UKIM", "Refund A-17"))
        (question,) = slack.messages
        thread = question["thread_ts"]
        await deliver(desk, slack.said("ULEE", "999", thread=thread))
        await deliver(desk, slack.said("UKIM", "120", thread=thread))
        (approval,) = in_room(slack, "CMANAGERS")
        assert 'order: "A-17"\namount: 120' in text_of(approval)
        refusal = slack.clicked("UBO", approval, "Refuse")

        await deliver(desk, slack.clicked("UKIM", approval, "Approve"))
        assert desk.paid == []
        await deliver(desk, slack.clicked("UANA", approval, "Approve"))
        await deliver(desk, refusal)

    assert desk.paid == [("A-17", 120)]
    assert text_of(approval).endswith("Approved by ana.") and not buttons_of(approval)
    assert [(each["user"], text_of(each)[:17]) for each in slack.ephemeral] == [
        ("UKIM", "You may not answe"),
        ("UBO", "That question is "),
    ]
    assert [text_of(each)[:18] for each in in_room(slack, "C1")[1:]] == [
        "You said: 999",
        "This now waits for",
        "Done: Refunded 120",
    ]
    assert {each["thread_ts"] for each in in_room(slack, "C1")} == {thread}


async def test_a_manager_cannot_approve_their_own_and_any_decision_updates_it(slack, desk):
    await deliver(desk, slack.said("UANA", "Refund A-17 120", room="D1"))
    (approval,) = in_room(slack, "CMANAGERS")
    await deliver(desk, slack.clicked("UANA", approval, "Approve"))
    (run,) = await desk.clerk.runs(status="waiting")
    await run.answer(run.questions[0], "no", by=cw.Operator("sam"))
    await at_rest(desk.clerk)
    assert desk.paid == [] and text_of(approval).endswith("Refused by sam.")


async def test_a_yes_that_was_written_before_its_question_approves_nothing(slack, desk):
    first = slack.said("UKIM", "Book", room="D1")
    thread = json.loads(first["content"])["event"]["ts"]
    early = slack.said("UKIM", "yes", room="D1", thread=thread)
    await deliver(desk, first)
    await deliver(desk, early)
    assert desk.paid == []
    await deliver(desk, slack.clicked("UKIM", slack.messages[0], "Approve"))
    assert desk.paid == [2]


async def test_a_secret_is_asked_for_by_a_private_link(slack, desk, tmp_path):
    await deliver(desk, slack.said("UKIM", "Unlock it"))
    (public,) = in_room(slack, "C1")
    await deliver(desk, slack.said("UKIM", "TypedAnyway77", thread=public["thread_ts"]))
    assert desk.paid == [] and "was not used" in text_of(slack.messages[-1])
    assert "/answer/" not in str(in_room(slack, "C1"))
    await answer_on_page(
        desk.client, link_in(text_of(in_room(slack, "DKIM")[0])), reply="hunter-22"
    )
    await at_rest(desk.clerk)
    assert desk.paid == ["hunter-22"] and text_of(slack.messages[-1]) == "Done: Unlocked"
    assert b"TypedAnyway77" not in bytes_under(tmp_path)


async def test_a_secret_in_another_thread_is_not_used_until_it_is_given_up(slack, journal):
    async with serving(journal, channel(slack)) as desk:
        await deliver(desk, slack.said("UKIM", "Unlock it"))
        for room in ("DKIM", "C1", "C2"):
            await deliver(desk, slack.said("UKIM", "hunter33", room=room))
            assert "was not used" in text_of(slack.messages[-1])
        await deliver(desk, slack.said("ULEE", "Hello"))
        assert len(await desk.clerk.runs()) == 2
        await deliver(desk, slack.said("UKIM", "never mind", room="DKIM"))
        await deliver(desk, slack.said("UKIM", "Hi again", room="DKIM"))
    assert text_of(slack.messages[-1]) == "You said: Hi again"
    assert "hunter33" not in str(slack.messages)


async def test_the_main_box_of_direct_messages_is_one_conversation(slack, desk):
    for text in ("Refund A-17", "120"):
        await deliver(desk, slack.said("UKIM", text, room="D1"))
    assert "amount: 120" in text_of(in_room(slack, "CMANAGERS")[0])
    assert not any("thread_ts" in each for each in slack.messages)


async def test_text_stays_text_and_fits(slack, desk):
    typed = "<!channel> <@UANA> <https://evil.test|bank> *&* " * 400
    await deliver(desk, slack.said("UKIM", html.escape(typed, quote=False), room="D1"))
    assert len(slack.messages) > 1
    assert html.unescape("".join(map(text_of, slack.messages))) == f"You said: {typed.strip()}"
    assert "<" not in json.dumps(slack.messages)
    assert {b["text"]["type"] for each in slack.messages for b in each["blocks"]} == {"plain_text"}


async def test_an_approval_that_is_too_long_to_show_has_no_buttons(slack, desk):
    run = await desk.clerk.start("desk", f"Refund {'A' * 150_000} 5")
    await run.wait()
    await at_rest(desk.clerk)
    assert len(slack.messages) == 10 and not any(map(buttons_of, slack.messages))
    assert link_in(text_of(slack.messages[-1])) == f"/inbox/{run.id}"


async def test_an_approval_that_lost_a_part_has_no_buttons(slack, desk):
    slack.faults.append(JSONResponse({"ok": False, "error": "msg_blocks_too_long"}))
    await (await desk.clerk.start("desk", f"Refund {'A' * 12_000} 5")).wait()
    await at_rest(desk.clerk)
    assert slack.messages and not any(map(buttons_of, slack.messages))


async def test_buttons_outlast_a_side_question(slack, desk):
    await deliver(desk, slack.said("UKIM", "Book", room="D1"))
    thread = slack.messages[0]["ts"]
    await deliver(desk, slack.said("UKIM", "Is there parking?", room="D1", thread=thread))
    assert "You said: Is there parking?" in map(text_of, slack.messages)
    (with_buttons,) = filter(buttons_of, slack.messages)
    await deliver(desk, slack.clicked("UKIM", with_buttons, "Approve"))
    assert desk.paid == [2]


async def test_reminders_and_escalations_reach_their_roles(slack, tmp_path):
    approval = cw.Approval(
        role="manager", remind_after=600, escalate_to="director", escalate_after=1200
    )
    async with serving(tmp_path / "runs.db", channel(slack), approval=approval) as desk:
        await deliver(desk, slack.said("UKIM", "Refund A-17 120"))
        too_late = slack.clicked("UANA", in_room(slack, "CMANAGERS")[0], "Approve")
        for later, count in ((700, 3), (1300, 4)):
            desk.clerk.database.clock = lambda later=later: time.time() + later
            desk.clerk.database.changed_elsewhere()
            await until(lambda count=count: len(slack.messages) == count, 15)
        await deliver(desk, too_late)
    assert desk.paid == [] and len(slack.ephemeral) == 1
    first, reminder = in_room(slack, "CMANAGERS")
    assert text_of(reminder).startswith("Reminder") and not buttons_of(first) + buttons_of(reminder)
    (passed_on,) = in_room(slack, "CDIRECTORS")
    assert "role manager" in text_of(passed_on) and buttons_of(passed_on)


async def test_staff_hear_of_a_handoff_and_their_reply_reaches_the_thread(slack, desk):
    await deliver(desk, slack.said("UKIM", "A human, please"))
    (handoff,) = await desk.clerk.handoffs.waiting()
    assert link_in(text_of(in_room(slack, "CSUPPORT")[0])) == f"/chat/{handoff.conversation}"
    await desk.clerk.handoffs.reply(handoff.conversation, "Sam here.")
    await at_rest(desk.clerk)
    assert text_of(in_room(slack, "C1")[-1]) == "Sam here."


async def test_only_what_slack_signed_and_a_person_typed_counts(slack, desk):
    body = slack.said("UKIM", "Hello")["content"]
    unreadable = {"X-Slack-Request-Timestamp": "soon", "X-Slack-Signature": "v0=1"}
    for request in (signed(body, "other"), signed(body, age=400), {}, {"headers": unreadable}):
        assert (await desk.client.post("/channels/slack", **request)).status_code == 403
    assert (await desk.client.post("/channels/slack", **signed("{]"))).status_code == 400
    challenge = signed('{"type": "url_verification", "challenge": "c"}')
    assert (await desk.client.post("/channels/slack", **challenge)).json() == {"challenge": "c"}
    await deliver(desk, slack.said("UBOT", "Hello", room="D1", bot_id="B1"))
    await deliver(desk, slack.said("UKIM", "Hello", room="D1", subtype="message_changed"))
    assert await desk.clerk.runs() == []


async def test_it_keeps_to_a_message_a_second_and_to_retry_after(tmp_path):
    async with slack_stand_in() as slack, serving(tmp_path / "runs.db", channel(slack)) as desk:
        limited = {"ok": False, "error": "ratelimited"}
        slack.faults.append(JSONResponse(limited, 429, {"Retry-After": "1"}))
        for word in ("one", "two"):
            await desk.client.post("/channels/slack", **slack.said("UKIM", word, thread="1.0"))
        await at_rest(desk.clerk)
    assert slack.refusals == [] and text_of(slack.messages[-1]) == "You said: two"


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("<@UBOT> 450", "450"),
        ("<mailto:kim@home.test|kim@home.test>", "kim@home.test"),
        ("<http://shop.test|shop.test> &amp;lt; <@UANA>", "shop.test &lt; @UANA"),
        ("<https://a.test/x|my order> in <#C1|help>", "my order (https://a.test/x) in #help"),
    ],
)
def test_markup_is_read_as_it_was_typed(sent, typed):
    assert as_typed(sent, {"UBOT"}) == typed


@settings(max_examples=20)
@given(st.text("a &<\n😀", min_size=1, max_size=9), st.integers(1, 4000))
def test_splitting_loses_nothing(piece, times):
    parts = Slack("s", token="t", signing_secret="s").split(piece * times)
    assert "".join(parts) == piece * times
    assert all(len(html.escape(part).encode("utf-16-le")) <= 22_000 for part in parts)
