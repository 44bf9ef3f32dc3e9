"""AG-UI's own client against a served agent with a scripted model."""

import base64
import json

import pytest
from support import bytes_under
from support.frontends import JsClient
from support.shop_chat import HOURS, PNG

DONE = ("assistant", "That is dealt with.")


@pytest.fixture
def open_thread(node, url):
    def open_thread(user="kim"):
        route = f"{url}/api/agents/desk/ag-ui"
        return JsClient.open(node, "agUi", url=route, headers={"x-user": user}, id="c")

    return open_thread


async def test_questions_are_interrupts_and_each_delivery_counts_once(open_thread, shop):
    thread = await open_thread()
    await thread.send("pay")
    await thread.repeat()
    (asking,) = thread.state["interrupts"]
    assert (asking["reason"], asking["responseSchema"]["type"]) == ("input_required", "integer")
    await thread.send("450")
    await thread.repeat()
    (approval,) = thread.state["interrupts"]
    assert approval["reason"] == "confirmation" and "450" in approval["message"]
    await thread.answer({"approved": True})
    assert "not used" not in (await thread.repeat())["body"]
    assert (shop.paid, thread.texts[-1], thread.state["interrupts"]) == ([450], DONE, [])
    assert "TEXT_MESSAGE_CONTENT" in [event["type"] for event in thread.state["events"]]


async def test_a_new_client_gets_the_history_and_cannot_approve_unseen(open_thread, shop):
    first, second = await open_thread(), await open_thread()
    await first.send("pay both")
    assert len(first.state["interrupts"]) == 2
    await second.send("yes")
    assert second.texts[0] == ("user", "pay both") and "not used" in second.texts[-1][1]
    await second.cancel()
    await first.answer(True)
    assert shop.paid == [] and "not used" in first.texts[-1][1]
    stranger = await open_thread("lee")
    await stranger.resume()
    assert "403" in stranger.state["error"] and stranger.texts == []


async def test_a_dropped_stream_resumes(open_thread, shop):
    thread = await open_thread()
    shop.gate.clear()
    await thread.drop("We open")
    await thread.send("Hours?")
    assert thread.state["error"] and thread.texts[-1] == ("assistant", "We open")
    shop.open_gate_in(0.1)
    await thread.resume()
    assert (thread.texts, len(shop.prompts)) == ([("user", "Hours?"), ("assistant", HOURS)], 1)


async def test_a_secret_a_file_and_a_failure(open_thread, shop, tmp_path):
    thread = await open_thread()
    await thread.send("login")
    await thread.send("Kiwi-779x")
    assert shop.paid == ["Kiwi-779x"]
    assert "Kiwi" not in json.dumps(thread.state) and b"Kiwi" not in bytes_under(tmp_path)
    source = {"type": "data", "value": base64.b64encode(PNG).decode(), "mimeType": "image/png"}
    await thread.send([{"type": "image", "source": source}])
    assert thread.texts[-1] == ("assistant", "A fine picture.")
    shop.failures.append(RuntimeError("db.internal is down"))
    await thread.send("Hours?")
    assert thread.state["events"][-1]["type"] == "RUN_ERROR"
    assert "db.internal" not in json.dumps(thread.state)
