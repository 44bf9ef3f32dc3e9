"""The served agent, as the official clients see it."""

import asyncio
import json
import logging
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from support.billing import billing
from support.help_desk import ANA, CUSTOMER, HelpDesk
from support.npm import npm_packages
from support.serving import Server, listening
from support.waiting import questions_of

import clerkwork as cw
from clerkwork.errors import MissingExtra
from clerkwork.remote import a2a_functions
from clerkwork.serve import create_app

pytest.importorskip("a2a")

from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.types import TaskState
from a2a.utils import errors

from clerkwork.remote.a2a.values import QUESTION_KEY, from_value, to_value


class Caller:
    def __init__(self, client):
        self.client = client

    def stream(self, part, task=None, id=None, wait=True, **more):
        message = types.Message(
            message_id=id or str(uuid.uuid4()),
            role=types.Role.ROLE_USER,
            task_id=task and task.id,
            parts=[types.Part(text=part) if isinstance(part, str) else part],
            **more,
        )
        how = types.SendMessageConfiguration(return_immediately=not wait)
        return self.client.send_message(
            types.SendMessageRequest(message=message, configuration=how)
        )

    async def send(self, *arguments, **more):
        (reply,) = [each async for each in self.stream(*arguments, **more)]
        return reply.task

    async def get(self, task, **more):
        return await self.client.get_task(types.GetTaskRequest(id=task.id, **more))

    async def cancel(self, task):
        return await self.client.cancel_task(types.CancelTaskRequest(id=task.id))

    async def list(self, **more):
        return await self.client.list_tasks(types.ListTasksRequest(**more))


def web_as(user):
    return httpx2.AsyncClient(headers={"authorization": f"Bearer {user}"}, verify=False, timeout=20)


@asynccontextmanager
async def caller(served, user="kim", streaming=False):
    async with web_as(user) as web:
        config = ClientConfig(httpx_client=web, streaming=streaming)
        yield Caller(await create_client(served.url, config))


@pytest.fixture
async def served(tmp_path):
    async with billing(tmp_path / "runs.db") as served:
        yield served


@pytest.fixture
async def kim(served):
    async with caller(served) as kim:
        yield kim


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def result(task):
    return task.artifacts[0].parts[0].text


async def test_a_question_outlives_the_server_and_each_repeat_counts_once(journal):
    async with billing(journal) as served, caller(served) as kim:
        task, twin = await asyncio.gather(*(kim.send("Refund", id="m1") for _ in range(2)))
        assert (state(task), twin.id, len(served.model.prompts)) == ("INPUT_REQUIRED", task.id, 1)
        asked = from_value(task.status.message.parts[1].data)
        assert (asked["path"], asked["schema"]["type"]) == (["amount"], "integer")
    async with billing(journal) as served, caller(served) as kim:
        ended = await asyncio.gather(*(kim.send("45", task, id="m2") for _ in range(2)))
        ended += [await kim.send("45", task, id="m2"), await kim.send("Refund", id="m1")]
        assert [result(each) for each in ended] == ["Read: Refunded 45"] * 4
        assert served.done == [45]
        history = (await kim.get(task, history_length=2)).history
        assert [each.parts[0].text for each in history] == ["45", "Read: Refunded 45"]
        with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
            await kim.send("46", task)
        with pytest.raises(errors.InvalidParamsError, match="used for another message"):
            await kim.send("Something else", id="m1")
        await kim.send("Thanks", context_id=task.context_id)
        assert "Refund" in [piece.text for piece in served.model.prompts[-1].pieces]


async def test_a_task_survives_a_kill_and_its_stream_lets_the_server_stop(tmp_path):
    (tmp_path / "functions").mkdir()
    with Server(tmp_path, {"CLERKWORK_TOKEN": "a-chosen-token"}) as server:
        async with caller(server, "a-chosen-token") as root:
            task = await root.send("Please pay me back")
        server.__exit__()
        async with caller(server.start(), "a-chosen-token", streaming=True) as root:
            assert (await root.get(task)).status.message == task.status.message
            events = root.client.subscribe(types.SubscribeToTaskRequest(id=task.id))
            assert state((await anext(events)).task) == "INPUT_REQUIRED"
            assert await asyncio.to_thread(server.stop) == 0
            await events.aclose()
    assert "Traceback" not in server.errors


async def test_a_yes_never_reaches_a_question_that_its_sender_has_not_seen(served, kim):
    task = await kim.send("Close both")
    run = await served.clerk.get(task.id)
    (first,) = await questions_of(run)
    await run.answer(first, "yes")
    await run.wait()
    with pytest.raises(errors.InvalidParamsError, match="asked since"):
        await kim.send("yes", task)
    await kim.get(task)
    with pytest.raises(errors.InvalidParamsError, match="no longer open"):
        await kim.send("yes", task, metadata={QUESTION_KEY: first.id})
    await kim.send("yes", context_id=task.context_id)
    assert served.done == ["A"]
    assert state(await kim.send(types.Part(data=to_value({"reply": True})), task)) == "COMPLETED"
    assert served.done == ["A", "B"]


async def test_a_second_yes_must_name_the_next_question(served, kim):
    task = await kim.send("Close both")
    first = (await kim.send("What time is it?", task)).status.message.message_id
    second = (await kim.send("yes", task, id="m2")).status.message.message_id
    for again in ("yes", "Yes please", types.Part(data=to_value({"reply": True}))):
        with pytest.raises(errors.InvalidParamsError, match=f"begin the text with `{second}:`"):
            await kim.send(again, task)
    with pytest.raises(errors.InvalidParamsError, match="no longer open"):
        await kim.send(f"{first}: yes", task)
    with pytest.raises(errors.InvalidParamsError, match="used for another message"):
        await kim.send("no", task, id="m2")
    assert served.done == ["A"]
    for _ in range(2):
        assert state(await kim.send(f"{second}: yes", task, id="m3")) == "COMPLETED"
    assert served.done == ["A", "B"]


async def test_a_reply_of_staff_is_a_task_of_the_context(tmp_path):
    async with cw.Clerk(tmp_path / "runs.db", [HelpDesk().desk]) as clerk:
        app = create_app(clerk, authenticate=lambda request: CUSTOMER)
        async with listening(app) as url, caller(SimpleNamespace(url=url)) as kim:
            context = (await kim.send("desk: to support")).context_id
            await clerk.handoffs.reply(context, "Ana here.", by=ANA)
            latest = (await kim.list(context_id=context)).tasks[0]
    assert (state(latest), latest.history[-1].parts[0].text) == ("COMPLETED", "Ana here.")


async def test_without_the_extra_both_directions_say_what_to_install(served, monkeypatch):
    for module in ("serve.a2a.endpoint", "remote.a2a.agent"):
        monkeypatch.setattr(f"clerkwork.{module}.find_spec", lambda name: None)
    async with web_as("root") as web:
        reply = await web.post(f"{served.url}/a2a", json={})
    assert reply.is_error and "[a2a]" in reply.text
    with pytest.raises(MissingExtra, match=r"\[a2a\]"):
        async with a2a_functions("other", url=served.url):
            pass


async def test_a_caller_reaches_only_their_own(served, kim):
    task = await kim.send("Refund", id="m1")
    for user in ("lee", "root"):
        async with caller(served, user) as other:
            for attempt in (other.get(task), other.cancel(task), other.send("45", task)):
                with pytest.raises(errors.TaskNotFoundError):
                    await attempt
            with pytest.raises(errors.InvalidParamsError, match="someone else"):
                await other.send("Hello", context_id=task.context_id)
            own = await other.send("Refund", id="m1")
            assert [each.id for each in (await other.list()).tasks] == [own.id] != [task.id]
    async with web_as("nobody") as web:
        assert (await web.get(f"{served.url}/.well-known/agent-card.json")).status_code == 401
        assert (await web.post(f"{served.url}/a2a", json={})).status_code == 401


async def test_the_holder_of_the_token_cannot_approve_for_a_role(served):
    async with caller(served, "root") as root, caller(served, "root", streaming=True) as watcher:
        task = await root.send("Refund a lot")
        assert (state(task), "900" in str(task.status.message.parts)) == ("WORKING", False)
        with pytest.raises(errors.UnsupportedOperationError, match="asks nothing"):
            await root.send("yes", task)
        run = await served.clerk.get(task.id)
        (question,) = await questions_of(run)
        with pytest.raises(errors.InvalidParamsError):
            await root.send("yes", task, metadata={QUESTION_KEY: question.id})
        events = watcher.client.subscribe(types.SubscribeToTaskRequest(id=task.id))
        assert (await anext(events)).task.id == task.id
        await run.answer(question, "yes", by=cw.Principal("ana", ["manager"]))
        assert state([each async for each in events][-1].status_update) == "COMPLETED"
        assert served.done == [900]


def artifact_after(events):
    text = ""
    for update in (each.artifact_update for each in events if each.HasField("artifact_update")):
        text = (text if update.append else "") + update.artifact.parts[0].text
    return text


async def test_words_stream_and_add_up_to_the_result(served):
    async with caller(served, streaming=True) as kim:
        events = [each async for each in kim.stream("Refund")]
        assert (state(events[-1].status_update), artifact_after(events)) == ("INPUT_REQUIRED", "")
        assert "One moment." in str([each.status_update for each in events])
        events = [each async for each in kim.stream("45", events[0].task)]
        assert (
            artifact_after(events) == result(await kim.get(events[0].task)) == "Read: Refunded 45"
        )
        assert any(each.artifact_update.append for each in events)
        assert events[-2].artifact_update.last_chunk
        assert state(events[-1].status_update) == "COMPLETED"


async def test_cancelling_declining_and_listing(served, kim):
    stopped, declined, waiting = [await kim.send("Refund") for _ in range(3)]
    assert [state(await kim.cancel(stopped)) for _ in range(2)] == ["CANCELED"] * 2
    await kim.send(types.Part(data=to_value({"decline": "No need."})), declined)
    with pytest.raises(errors.TaskNotCancelableError):
        await kim.cancel(declined)
    first = await kim.list(page_size=2)
    rest = await kim.list(page_size=2, page_token=first.next_page_token)
    assert [each.id for each in [*first.tasks, *rest.tasks]] == [
        declined.id,
        stopped.id,
        waiting.id,
    ]
    assert (first.total_size, rest.next_page_token, served.done) == (3, "", [])
    assert len((await kim.list(status=TaskState.TASK_STATE_INPUT_REQUIRED)).tasks) == 1


async def test_secrets_and_errors_stay_out(served, kim, caplog):
    caplog.set_level(logging.DEBUG, "a2a.server")
    task = await kim.send("Unlock")
    assert state(task) == "AUTH_REQUIRED"
    assert f"{served.url}/inbox/{task.id}" in task.status.message.parts[0].text
    with pytest.raises(errors.UnsupportedOperationError, match="never taken"):
        await kim.send("hunter2-4711", task)
    async with web_as("kim") as web:
        for method in ("SendMessage", "message/send"):
            body = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": method,
                "params": {"message": "hunter2-4711"},
            }
            assert "error" in (await web.post(f"{served.url}/a2a", json=body)).json()
    assert "hunter2" not in caplog.text
    broken = await kim.send("Break")
    assert (state(broken), "private" in str(broken)) == ("FAILED", False)


@pytest.mark.parametrize(
    ("part", "more", "problem"),
    [
        (" ", {}, "empty"),
        ("Hello", {"context_id": "a b"}, "1 to 64"),
        (types.Part(url="http://localhost/a.png"), {}, "fetches no URL"),
        (types.Part(raw=b"MZ", media_type="application/zip"), {}, "one of application/pdf"),
        (types.Part(data=to_value({"account": 2**60})), {}, "lost digits"),
    ],
)
async def test_a_message_that_cannot_be_used_says_why(served, kim, part, more, problem):
    with pytest.raises(errors.A2AError, match=problem):
        await kim.send(part, **more)
    assert not await served.clerk.runs()


async def test_files_and_data_reach_the_model(served, kim):
    await kim.send(types.Part(raw=b"%PDF-1.7", media_type="application/pdf", filename="a.pdf"))
    assert served.model.prompts[-1].pieces[-1].media_type == "application/pdf"
    assert result(await kim.send(types.Part(data=to_value({"order": 17})))) == 'Read: {"order":17}'


async def test_a_client_of_version_0_3_is_served(served):
    message = {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Refund"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    async with web_as("kim") as web:
        card = (await web.get(f"{served.url}/.well-known/agent-card.json")).json()
        reply = (await web.post(card["url"], json=body)).json()
    assert reply["result"]["status"]["state"] == "input-required"


async def test_the_javascript_client(served):
    home = npm_packages("a2a-1.3.0", ["@a2a-js/sdk@1.3.0"])
    script = Path(__file__).with_name("a2a_client.mjs").read_text()
    node = await asyncio.create_subprocess_exec(
        *("node", "--input-type=module", "-e", script, served.url),
        cwd=home,
        stdout=asyncio.subprocess.PIPE,
    )
    assert json.loads((await node.communicate())[0]) == {
        "asked": "TASK_STATE_INPUT_REQUIRED",
        "streamed": "Read: Refunded 45",
        "stored": "Read: Refunded 45",
        "cancelled": "TASK_STATE_CANCELED",
    }
    assert served.done == [45]
