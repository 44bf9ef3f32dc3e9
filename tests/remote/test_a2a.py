"""A remote agent as a function: the official SDK's server, and then our own."""

import asyncio
import logging
from contextlib import asynccontextmanager

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from support import bytes_under
from support.agents import question_of
from support.billing import billing
from support.chat import calling
from support.servers import free_port
from support.serving import listening
from support.waiting import until

import clerkwork as cw
from clerkwork.agents import Call
from clerkwork.folder import open_folder
from clerkwork.remote import RemoteSetupError, a2a_functions

pytest.importorskip("a2a")

from a2a import types
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater

from clerkwork.remote.a2a.values import to_value


class Travel(AgentExecutor):
    def __init__(self):
        self.heard = []

    async def execute(self, context, queue):
        self.heard.append(text := context.get_user_input())
        if text == "Hello":
            parts = [types.Part(text="Hello yourself")]
            reply = types.Message(message_id="m", role=types.Role.ROLE_AGENT, parts=parts)
            return await queue.enqueue_event(reply)
        if not context.current_task:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        echo = context.call_context.state["headers"].get("authorization")

        def saying(words):
            return task.new_agent_message([types.Part(text=words)])

        match text:
            case "Book":
                await task.requires_input(saying("To which city?"))
            case "Echo":
                await task.failed(saying(f"I do not know {echo}"))
            case "Sign in":
                await task.requires_auth(saying("Sign in at the airline."))
            case "Crash":
                raise RuntimeError("The airline is down.")
            case "Dawdle":
                await task.start_work()
                await asyncio.sleep(1)
                await task.complete(saying("At last"))
            case _:
                await task.add_artifact([types.Part(data=to_value({"city": text, "seats": 2}))])
                await task.complete()
        return None

    async def cancel(self, context, queue):
        self.heard.append("cancel")
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def travel(binding="JSONRPC", version="1.0", host="127.0.0.1", wrap=lambda app: app):
    port, agent = free_port(), Travel()
    interface = types.AgentInterface(
        url=f"http://{host}:{port}/rpc", protocol_binding=binding, protocol_version=version
    )
    card = types.AgentCard(
        name="travel",
        description="Books trips.",
        version="1",
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="f", name="Flights", description="Any city.", tags=["f"])],
    )
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    routes = create_agent_card_routes(card)
    routes += create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True)
    routes += create_rest_routes(handler, path_prefix="/rpc")
    async with listening(wrap(Starlette(routes=routes)), port) as agent.url:
        yield agent
        await handler.aclose()


@asynccontextmanager
async def using(url, folder, **settings):
    async with (
        a2a_functions("other", url=url, **settings) as functions,
        cw.Clerk(folder / "ours.db", functions) as clerk,
    ):
        yield clerk


def losing_replies_to(word, status=504):
    """A gateway that passes a request on, and loses the first reply to one that holds `word`."""
    lost = []

    def wrap(app):
        async def gateway(scope, receive, send):
            first = await receive()
            unread = [first]

            async def again():
                return unread.pop() if unread else await receive()

            if lost or word.encode() not in first.get("body", b""):
                return await app(scope, again, send)
            lost.append(word)
            await app(scope, again, lambda _: asyncio.sleep(0))
            return await Response(status_code=status)(scope, receive, send)

        return gateway

    return wrap


@pytest.mark.parametrize("how", [("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3")])
async def test_its_question_reaches_our_person_and_outlives_our_process(tmp_path, how):
    async with travel(*how) as agent:
        async with using(agent.url, tmp_path) as clerk:
            assert clerk.targets["other"].contract.description == "Books trips.\nFlights: Any city."
            question = await question_of(await clerk.start("other", {"message": "Book"}, id="r"))
            assert "`other` asks: To which city?" in question.text
        async with using(agent.url, tmp_path) as clerk:
            await (run := await clerk.get("r")).answer(question, "Ghent")
            assert await run.result() == {"city": "Ghent", "seats": 2}
            assert (
                await (await clerk.start("other", {"message": "Hello"})).result()
                == "Hello yourself"
            )
        assert agent.heard == ["Book", "Ghent", "Hello"]


@pytest.mark.parametrize(
    "lines", [["yes"], ["no"], ["Ghent", "yes"], ["Gent", "no", "Ghent", "yes"]]
)
async def test_a_chat_can_answer_its_question_with_a_plain_yes_or_no(tmp_path, lines):
    async with travel() as agent, a2a_functions("travel", url=agent.url) as functions:
        model = calling({"Go": Call("travel", {"message": "Book"})})
        desk = cw.Agent("desk", model=model, functions=functions)
        async with cw.Clerk(tmp_path / "ours.db", [desk]) as clerk:
            for line in ["Go", *lines]:
                await (await clerk.say(desk, line, conversation="c")).wait()
    assert agent.heard == ["Book", "Ghent" if "Ghent" in lines else lines[0]]


async def test_declining_cancels_its_task(tmp_path):
    async with travel() as agent, using(agent.url, tmp_path) as clerk:
        run = await clerk.start("other", {"message": "Book"})
        await run.decline(await question_of(run))
        assert "its task cancelled" in (await run.wait()).error
        assert agent.heard == ["Book", "cancel"]


@pytest.mark.parametrize("status", [500, 504])
async def test_a_lost_reply_is_in_doubt_and_not_sent_again(tmp_path, status):
    gateway = losing_replies_to("Paris", status)
    async with travel(wrap=gateway) as agent, using(agent.url, tmp_path) as clerk:
        run = await clerk.start("other", {"message": "Paris"})
        assert ((await question_of(run)).kind, agent.heard) == ("in-doubt", ["Paris"])


async def test_a_retry_finds_that_the_answer_had_arrived(tmp_path):
    async with (
        travel(wrap=losing_replies_to("Ghent")) as agent,
        using(agent.url, tmp_path) as clerk,
    ):
        run = await clerk.start("other", {"message": "Book"})
        await run.answer(await question_of(run), "Ghent")
        await run.answer(await question_of(run), "retry")
        assert ((await run.result())["city"], agent.heard) == ("Ghent", ["Book", "Ghent"])


@pytest.mark.parametrize(
    ("message", "why"), [("Dawdle", "0.4 seconds"), ("Sign in", "the airline")]
)
async def test_a_task_that_may_yet_go_on_is_in_doubt(tmp_path, message, why):
    async with travel() as agent, using(agent.url, tmp_path, timeout=0.4) as clerk:
        question = await question_of(await clerk.start("other", {"message": message}))
        assert question.kind == "in-doubt"
        assert why in question.text and "Its task is" in question.text


async def test_a_retry_follows_the_task_that_was_begun(tmp_path):
    async with travel() as agent:
        async with using(agent.url, tmp_path, timeout=0.4) as clerk:
            doubt = await question_of(await clerk.start("other", {"message": "Dawdle"}, id="r"))
        async with using(agent.url, tmp_path) as clerk:
            await (run := await clerk.get("r")).answer(doubt, "retry")
            assert (await run.result(), agent.heard) == ("At last", ["Dawdle"])


@pytest.mark.parametrize("in_a_turn", [False, True])
async def test_cancelling_a_parked_run_cancels_its_task(tmp_path, in_a_turn):
    async with travel() as agent, a2a_functions("travel", url=agent.url) as functions:
        model = calling({"Book": Call("travel", {"message": "Book"})})
        target = cw.Agent("desk", model=model, functions=functions) if in_a_turn else functions[0]
        async with cw.Clerk(tmp_path / "ours.db", [target]) as clerk:
            await question_of(run := await clerk.start(target, {"message": "Book"}))
            await run.cancel()
            await run.cancel()
        assert agent.heard == ["Book", "cancel"]


async def test_a_call_under_way_passes_on_a_cancel_from_a_clerk_without_its_code(tmp_path):
    async with travel() as agent, using(agent.url, tmp_path) as clerk:
        async with cw.Clerk(tmp_path / "ours.db") as other:
            run = await clerk.start("other", {"message": "Dawdle"})
            await until(lambda: agent.heard)
            await (await other.get(run.id)).cancel()
        await until(lambda: agent.heard == ["Dawdle", "cancel"])


async def test_a_folder_names_it_and_its_credential_is_masked(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TRAVEL", secret := "k7Qw-zebra-19x")
    async with travel() as agent:
        (tmp_path / "agent.toml").write_text(
            f'[a2a.travel]\nurl = "{agent.url}/"\nheaders = {{ Authorization = "Bearer ${{TRAVEL}}" }}\n'
            "[a2a.travel.functions.travel]\napproval = true\n"
        )
        async with (
            open_folder(tmp_path) as folder,
            cw.Clerk(tmp_path / "j.db", folder.targets) as clerk,
        ):
            run = await clerk.start("travel", {"message": "Echo"})
            await run.answer(await question_of(run), "yes")
            assert "ended as failed. I do not know" in (await run.wait()).error
    assert secret.encode() not in bytes_under(tmp_path)
    ours = [r.getMessage() for r in caplog.records if not r.name.startswith("a2a.server")]
    assert secret not in "".join(ours)


@pytest.mark.parametrize(
    ("server", "path", "problem"),
    [
        ({"host": "localhost"}, "", "another host"),
        ({"binding": "GRPC"}, "", "neither JSONRPC"),
        ({}, "/elsewhere", "404"),
    ],
)
async def test_a_card_that_cannot_be_used_says_why(tmp_path, server, path, problem):
    async with travel(**server) as agent:
        with pytest.raises(RemoteSetupError, match=problem):
            async with using(agent.url + path, tmp_path):
                pass


KIM = {"Authorization": "Bearer kim"}


async def test_a_chat_passes_the_questions_of_another_clerkwork_on(tmp_path):
    asks = {word: Call("billing", {"message": word}) for word in ("Refund", "Close both")}
    async with (
        billing(tmp_path / "theirs.db") as served,
        a2a_functions("billing", url=served.url, headers=KIM) as functions,
    ):
        desk = cw.Agent("desk", model=calling(asks), functions=functions)
        async with cw.Clerk(tmp_path / "ours.db", [desk]) as clerk:
            for line in ("Refund", "45", "Close both", "yes", "no"):
                state = await (await clerk.say(desk, line, conversation="c")).wait()
    assert (state.status, served.done) == ("completed", [45, "A"])


async def test_a_yes_is_not_passed_to_a_question_that_came_since(tmp_path):
    async with (
        billing(tmp_path / "theirs.db") as served,
        using(served.url, tmp_path, headers=KIM) as clerk,
    ):
        shown = await question_of(run := await clerk.start("other", {"message": "Close both"}))
        (theirs,) = await served.clerk.runs()
        await theirs.answer(await question_of(theirs), "yes")
        await theirs.wait()
        await run.answer(shown, "yes")
        assert "B" in (await question_of(run)).text
        assert served.done == ["A"]


async def test_another_clerkwork_counts_a_retry_once(tmp_path):
    async with (
        billing(tmp_path / "theirs.db", losing_replies_to("Hello")) as served,
        using(served.url, tmp_path, headers=KIM) as clerk,
    ):
        run = await clerk.start("other", {"message": "Hello"})
        await run.answer(await question_of(run), "retry")
        assert (await run.result(), len(await served.clerk.runs())) == ("Read: Hello", 1)
