"""Clicks that `useChat` has not sent yet, and the cards of earlier messages. The model is scripted."""

import pytest
from support.frontends import JsClient


@pytest.fixture(params=[6, 7])
def open_chat(node, url, request):
    def open_chat(**more):
        route, headers = f"{url}/api/agents/desk/ai-sdk", {"x-user": "kim"}
        options = {"url": route, "headers": headers, "id": "c", "sdk": request.param}
        return JsClient.open(node, "useChat", **options, **more)

    return open_chat


def cards(chat):
    parts = (part for message in chat.state["messages"] for part in message["parts"])
    return [part for part in parts if part["type"] == "tool-pay"]


def states(chat):
    return [card["state"].removeprefix("output-") for card in cards(chat)]


@pytest.mark.parametrize(
    ("card", "click", "line", "paid", "closed"),
    [
        (0, False, "yes", [2], ["denied", "available"]),
        (1, False, "yes", [1], ["available", "denied"]),
        (0, True, "no", [1], ["available", "denied"]),
    ],
)
async def test_a_click_counts_before_a_line(open_chat, shop, card, click, line, paid, closed):
    chat = await open_chat()
    await chat.send("pay both")
    await chat.click(cards(chat)[card]["toolCallId"], click)
    assert chat.state["requests"] == 1
    await chat.send(line)
    assert "not used" not in (await chat.repeat())["body"]
    assert (shop.paid, states(chat)) == (paid, closed)
    assert await chat.validate()


@pytest.mark.parametrize("then", ["a line", "a click"])
@pytest.mark.parametrize("between", [["Hours?"], ["Hours?", "ok"]])
async def test_a_no_on_an_older_card_beats_a_yes(open_chat, shop, clerk, between, then):
    chat = await open_chat(closesCards=False)
    for line in ("pay", "450", *between):
        await chat.send(line)
    await chat.click(cards(chat)[0]["toolCallId"], False)
    await (chat.send("yes") if then == "a line" else chat.approve())
    assert (shop.paid, await clerk.runs(status="waiting")) == ([], [])
    await chat.send("Hours?")
    assert "not used" not in str(chat.parts)


async def test_a_no_that_is_clicked_while_a_reply_streams_is_kept(open_chat, shop):
    chat = await open_chat()
    for line in ("pay", "450"):
        await chat.send(line)
    shop.gate.clear()
    shop.open_gate_in(0.3)
    await chat.refuseWhileSending("Hours?", cards(chat)[0]["toolCallId"])
    await chat.send("yes")
    assert (shop.paid, states(chat)) == ([], ["denied", "denied"])


async def test_only_the_newest_card_is_open_and_none_once_it_is_answered(open_chat, shop):
    chat = await open_chat()
    for line in ("pay", "450", "Hours?"):
        await chat.send(line)
    assert states(chat) == ["error", "approval-requested"]
    assert cards(chat)[0]["errorText"] == "This is asked again below."
    await chat.send("yes")
    assert (shop.paid, states(chat)) == ([450], ["error", "available"])
    assert await chat.validate()


async def test_a_yes_for_a_card_that_closed_elsewhere_does_not_pass_to_the_next(open_chat, shop):
    chat = await open_chat()
    await chat.send("pay both")
    stale = await open_chat(messages=chat.state["messages"])
    await chat.send("no")
    await stale.send("yes")
    assert (shop.paid, states(stale)) == ([], ["denied", "error", "approval-requested"])
