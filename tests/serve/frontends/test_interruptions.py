"""Stops, crashes, staff and reused ids, as a customer meets them. The models are scripted."""

import asyncio

import pytest
from support import bytes_under
from support.frontends import JsClient
from support.help_desk import ANA, HelpDesk
from support.serving import Server, client_of, listening
from support.shop_chat import shop_app

import clerkwork as cw
from clerkwork.clerk.service import RunService
from clerkwork.folder.layout import create_folder
from clerkwork.testing import Call, ScriptedModel

CHAT = "/api/conversations/c"
KIM = {"x-user": "kim"}


async def both_clients(node, url, headers):
    route, options = f"{url}/api/agents/desk", {"headers": headers, "id": "c"}
    return [
        await JsClient.open(node, "useChat", url=f"{route}/ai-sdk", sdk=7, **options),
        await JsClient.open(node, "agUi", url=f"{route}/ag-ui", **options),
    ]


@pytest.mark.parametrize("which", [0, 1])
async def test_a_stopped_turn_says_what_was_carried_out(node, tmp_path, which):
    began, gate = asyncio.Event(), asyncio.Event()

    @cw.function
    async def ship() -> str:
        began.set()
        await gate.wait()
        return "shipped"

    desk = cw.Agent("desk", model=ScriptedModel(lambda _: Call("ship", {})), functions=[ship])
    async with (
        cw.Clerk(tmp_path / "runs.db", [desk]) as clerk,
        listening(app := shop_app(clerk)) as url,
        client_of(app, **KIM) as kim,
    ):
        chat = (await both_clients(node, url, KIM))[which]
        sending = asyncio.create_task(chat.send("Ship it"))
        await began.wait()
        await kim.post(f"{CHAT}/stop")
        await sending
        assert chat.texts[-1][1] == "Stopped. Outcome not known: ship."
        gate.set()
        done = "Stopped. Already carried out: ship."
        while (await kim.get(CHAT)).json()["messages"][-1]["text"] != done:
            await asyncio.sleep(0.01)
        await chat.resume()
        assert chat.texts[-1][1] == done
        events = RunService(clerk).follow_conversation(cw.Principal("kim"), "c", until="now")
        last = [event async for event in events][-1]
        assert (last.type, last.text, "~" in last.cursor) == ("cancelled", done, False)


async def test_a_reply_of_staff_reaches_both_clients(node, tmp_path):
    async with (
        cw.Clerk(tmp_path / "runs.db", [HelpDesk().desk]) as clerk,
        listening(shop_app(clerk)) as url,
    ):
        chat, thread = await both_clients(node, url, KIM)
        await chat.send("desk: to support")
        await clerk.handoffs.reply("c", "Ana here.", by=ANA)
        for client in (chat, thread):
            await client.resume()
            assert client.texts[-1] == ("assistant", "Ana here.")
        assert chat.parts[-1]["providerMetadata"]["clerkwork"]["role"] == "staff"
        assert thread.state["messages"][-1]["metadata"]["clerkwork"]["role"] == "staff"


async def test_both_clients_resume_after_a_kill(node, tmp_path):
    create_folder(folder := tmp_path / "desk")
    (folder / "hold").touch()
    with Server(folder, {"CLERKWORK_TOKEN": "sesame"}) as server:
        chat, thread = await both_clients(node, server.url, {"authorization": "Bearer sesame"})
        await chat.drop("text-delta")
        await chat.send("Say a fairly long sentence")
        server.__exit__()
        assert chat.state["status"] == "error"
        (folder / "hold").unlink()
        await asyncio.to_thread(server.start)
        for client in (chat, thread):
            await client.resume()
    assert chat.texts == thread.texts and len(chat.texts) == 2
    assert (chat.state["status"], thread.state["error"]) == ("ready", None)


@pytest.mark.parametrize(
    ("opening", "line", "other"),
    [
        (["pay", "450"], "no", "yes"),
        (["pay"], "never mind", "450"),
        (["login"], "Kiwi-779x", "Kiwi-779y"),
        ([], "Hours?", "pay"),
    ],
)
async def test_an_id_with_other_text_is_a_conflict(kim, tmp_path, opening, line, other):
    def say(text, id=None):
        return kim.post(f"{CHAT}/messages?wait=20", json={"text": text, "id": id})

    for text in opening:
        await say(text)
    first, refused, again = [await say(text, "z") for text in (line, other, line)]
    assert refused.status_code == 409 and "used for another line" in refused.text
    assert again.json()["id"] == first.json()["id"]
    assert b"Kiwi" not in bytes_under(tmp_path)


async def test_ids_and_cursors_tell_nothing_of_other_customers(app, kim):
    line = {"text": "Hours?", "id": "order-77"}
    hers = (await kim.post(f"{CHAT}/messages", json=line)).json()["id"]
    async with client_of(app, **{"x-user": "lee"}) as lee:
        his = (await lee.post(f"{CHAT}2/messages", json=line)).json()["id"]
        assert his != hers and (his[:2], len(his)) == (hers[:2], len(hers))
        for route in (f"{CHAT}2?before=", "/api/conversations?cursor="):
            known, unknown = await lee.get(route + hers), await lee.get(route + "m-0")
            assert known.status_code == unknown.status_code
            assert known.text.replace(hers, "m-0") == unknown.text and "marks no page" in known.text
