import asyncio
import json
from decimal import Decimal
from typing import Annotated

import pytest
from mcp import MCPError, types
from pydantic import Field
from support import bytes_under
from support.mcp_person import Person

import clerkwork as cw
from clerkwork.serve.mcp import request as mcp_request
from clerkwork.serve.mcp.caller import Caller
from clerkwork.testing import ScriptedModel

CONTINUE = "clerkwork_continue"
only_2026 = pytest.mark.parametrize("mode", ["auto"])


def text_of(result):
    return result.content[0].text


async def state_of(clerk, result):
    return await (await clerk.get(result.meta["clerkwork/run"])).state()


async def test_tools_show_no_secrets_and_demand_nothing(connect):
    async with connect() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {"quote_shipping", "two_quotes", CONTINUE} <= tools.keys()
    schema = tools["quote_shipping"].input_schema
    assert list(schema["properties"]) == ["mode", "weight", "volume", "express", "customs_code"]
    assert not schema.get("required")
    assert tools["quote_shipping"].annotations.idempotent_hint
    assert tools["pay"].annotations is None


async def test_results_and_failures(connect, clerk):
    async with connect() as client:
        result = await client.call_tool("quote_shipping", {"mode": "sea", "weight": 100})
        assert result.structured_content == {"price": "35.00", "currency": "EUR"}
        assert json.loads(text_of(result)) == result.structured_content
        assert (await state_of(clerk, result)).principal == "mcp"

        result = await client.call_tool("explode")
        assert result.is_error and "no more stock" in text_of(result)
        with pytest.raises(MCPError, match="Did you mean `quote_shipping`"):
            await client.call_tool("quote_shiping")


async def test_the_form_checks_each_reply(connect):
    person = Person({"mode": "rocket", "weight": "4 500"}, {}, {"mode": " SEA "})
    async with connect(person) as client:
        result = await client.call_tool("quote_shipping", {})
    assert person.fields == [["mode", "weight"], ["mode"], ["mode"]]
    fields = person.shown[0].requested_schema["properties"]
    assert fields["mode"]["enum"] == ["air", "sea", "road"]
    assert (fields["weight"]["type"], fields["weight"]["maximum"]) == ("number", 5000)
    assert result.structured_content["price"] == "1575.00"


async def test_parallel_questions_of_a_workflow(connect):
    async with connect(Person({"weight": 10}, {"weight": 10})) as client:
        result = await client.call_tool("two_quotes")
    assert result.structured_content == {"result": ["42.00", "3.50"]}


@pytest.mark.parametrize(("action", "status"), [("decline", "cancelled"), ("cancel", "waiting")])
async def test_a_decline_cancels_and_a_dismissal_parks(connect, clerk, action, status):
    async with connect(Person(action, {"weight": 10})) as client:
        result = await client.call_tool("quote_shipping", {"mode": "air"})
        state = await state_of(clerk, result)
        assert (state.status, result.is_error) == (status, action == "decline")
        again = await client.call_tool(CONTINUE, {"run": state.id})
        assert ("42.00" in text_of(again)) == (action == "cancel")


async def test_only_a_plain_yes_approves(connect, paid):
    person = Person({}, {"approve": "perhaps"}, {"approve": True}, {"approve": False})
    async with connect(person) as client:
        assert text_of(await client.call_tool("pay", {"amount": "5"})) == "paid"
        assert len(person.shown) == 3 and "amount: 5" in person.shown[0].message
        assert (await client.call_tool("pay", {"amount": "6"})).is_error
    assert paid == [Decimal(5)]


async def test_a_role_approval_is_never_put_to_the_caller(connect, clerk):
    manager = cw.Principal("ana", roles=["manager"])
    async with connect(Person(), Caller(manager)) as client:
        result = await client.call_tool("refund", {"amount": 9})
        assert "role manager" in text_of(result)
        state = await state_of(clerk, result)
        go_on = {"run": state.id}
        assert (await client.call_tool(CONTINUE, go_on | {"answers": {"approve": True}})).is_error
        run = await clerk.get(state.id)
        await run.answer(state.questions[0], True, by=cw.Principal("bo", roles=["manager"]))
        assert (await client.call_tool(CONTINUE, go_on)).structured_content == {"result": 9}


async def test_without_elicitation_the_model_passes_answers_on(connect):
    async with connect() as client:
        result = await client.call_tool("quote_shipping", {})
        assert not result.is_error and "- weight: " in text_of(result)
        call = json.loads(text_of(result).split(f"`{CONTINUE}` with ")[1].split(".\n")[0])
        assert list(call["answers"]) == ["mode", "weight"]

        wrong = await client.call_tool(CONTINUE, call | {"answers": {"mass": 1}})
        assert wrong.is_error and "mode, weight" in text_of(wrong)
        half = await client.call_tool(CONTINUE, call | {"answers": {"weight": 10}})
        assert "- mode: " in text_of(half) and "- weight: " not in text_of(half)
        stale = await client.call_tool(CONTINUE, call | {"answers": {"mode": "sea"}})
        assert stale.is_error
        done = await client.call_tool(CONTINUE, {"run": call["run"], "answers": {"mode": "air"}})
        assert done.structured_content["price"] == "42.00"


async def test_a_model_cannot_approve_or_give_a_secret(connect, clerk, paid):
    async with connect() as client:
        for tool, arguments in [("pay", {"amount": 5}), ("sign_in", {"user": "ana"})]:
            result = await client.call_tool(tool, arguments)
            state = await state_of(clerk, result)
            (question,) = state.questions
            assert f"clerkwork answer {state.id} --question {question.id}" in text_of(result)
            for answers in ({"approve": True}, {"reply": "yes"}, {"password": "hunter22"}):
                call = {"run": state.id, "question": question.id, "answers": answers}
                assert (await client.call_tool(CONTINUE, call)).is_error
            assert (await state_of(clerk, result)).questions == [question]
            await client.call_tool(CONTINUE, {"run": state.id, "cancel": True})
            assert (await state_of(clerk, result)).status == "cancelled"
    assert paid == []


async def test_a_secret_is_never_in_a_form(connect):
    person = Person({"user": "ana"})
    async with connect(person) as client:
        result = await client.call_tool("sign_in", {})
    assert person.fields == [["user"]]
    assert "clerkwork answer" in text_of(result)


async def test_a_secret_goes_to_the_console_by_url(connect, clerk, tmp_path):
    typing = []

    async def browser(context, params):
        assert params.mode == "url"
        run = await clerk.get(params.url.removeprefix("https://desk.example/runs/"))
        typing.append(asyncio.create_task(run.answer((await run.state()).questions[0], "hunter22")))
        return types.ElicitResult(action="accept")

    caller = Caller(link=lambda run: f"https://desk.example/runs/{run}")
    async with connect(browser, caller) as client:
        result = await client.call_tool("sign_in", {"user": "ana"})
    assert text_of(result) == "ana signed in with ********"
    assert len(typing) == 1 and b"hunter22" not in bytes_under(tmp_path)


async def test_a_long_run_is_handed_back(connect, clerk, monkeypatch):
    async with connect() as client:
        result = await client.call_tool("tomorrow")
        assert result.structured_content["status"] == "sleeping"
        monkeypatch.setattr(mcp_request, "TIMEOUT", 0)
        run = (await client.call_tool("quote_shipping", {"mode": "air", "weight": 1})).meta
        monkeypatch.undo()
        assert "4.20" in text_of(await client.call_tool(CONTINUE, {"run": run["clerkwork/run"]}))


@only_2026
async def test_the_tenth_round_ends_with_a_way_to_continue(connect):
    async with connect(Person(*[{"weight": 0}] * 10, {"weight": 10})) as client:
        result = await client.call_tool("quote_shipping", {"mode": "air"})
        done = await client.call_tool(CONTINUE, {"run": result.structured_content["run"]})
    assert done.structured_content["price"] == "42.00"


@only_2026
async def test_state_is_bound_to_its_call_and_caller(connect, paid, clerk):
    async def retry(client, state, responses, tool="pay", amount=5):
        return await client.session.call_tool(
            tool,
            {"amount": amount},
            request_state=state,
            input_responses=responses,
            allow_input_required=True,
        )

    async with (
        connect(Person(), Caller(cw.Principal("ana"))) as ana,
        connect(Person(), Caller(cw.Principal("bo"))) as bo,
    ):
        first, other = await retry(ana, None, None), await retry(ana, None, None)
        state, (question,) = first.request_state, first.input_requests
        yes = {question: types.ElicitResult(action="accept", content={"approve": True})}
        body, other_body = state.split(".")[0], other.request_state.split(".")[0]
        run = (await clerk.runs())[0].id
        for attempt in (
            retry(bo, state, yes),
            retry(ana, state, yes, amount=500),
            retry(ana, state, yes, tool="refund"),
            retry(ana, state.replace(body, other_body), yes),
            retry(ana, state[:-1], yes),
            retry(ana, "é", yes),
            retry(ana, "", yes),
        ):
            with pytest.raises(MCPError, match="not issued for this caller"):
                await attempt
        assert "You have no run" in text_of(await bo.call_tool(CONTINUE, {"run": run}))
        assert (await retry(ana, other.request_state, yes)).input_requests
        assert paid == []

        for _ in range(2):
            assert text_of(await retry(ana, state, yes)) == "paid"
        assert paid == [5]


async def test_the_hook_decides_what_is_listed_and_started(connect):
    async with connect(allow=lambda who, action: action.target != "pay") as client:
        assert "pay" not in [tool.name for tool in (await client.list_tools()).tools]
        assert "not allowed the action `start`" in text_of(
            await client.call_tool("pay", {"amount": 1})
        )


async def test_an_agent_keeps_its_conversation(connect, clerk):
    model = ScriptedModel(lambda prompt: "Ana" if "I am Ana" in prompt.text else "Who?")
    clerk.targets["desk"] = cw.Agent("desk", model=model)
    async with connect() as client:
        first = await client.call_tool("desk", {"message": "I am Ana", "conversation": "1"})
        conversation = first.content[1].text.split('"')[3]
        again = {"message": "My name?", "conversation": conversation}
        assert text_of(await client.call_tool("desk", again)) == "Ana"
        assert text_of(await client.call_tool("desk", again | {"conversation": "1"})) == "Who?"
    async with connect(caller=Caller(cw.Principal("bo"))) as client:
        assert (await client.call_tool("desk", again)).is_error


async def test_a_field_left_out_of_a_reply_is_not_given_its_default(connect, clerk):
    @cw.function
    async def pack(boxes: Annotated[int, Field(le=5)] = 1, bags: Annotated[int, Field(le=5)] = 1):
        return f"{boxes} and {bags}"

    clerk.targets["pack"], too_many = pack, {"boxes": 9, "bags": 9}
    async with connect(Person({"bags": 2}, {"boxes": 4, "bags": 2})) as client:
        assert text_of(await client.call_tool("pack", too_many)) == "4 and 2"
    async with connect() as client:
        run = (await client.call_tool("pack", too_many)).structured_content["run"]
        half = await client.call_tool(CONTINUE, {"run": run, "answers": {"bags": 2}})
        assert half.is_error and "lacks boxes" in text_of(half)


async def test_a_stated_value_from_the_clients_model_is_put_to_the_person(connect):
    person = Person({"weight": 10})
    async with connect(person) as client:
        result = await client.call_tool("quote_shipping", {"mode": "sea", "weight": 100})
    assert "100" in person.shown[0].message
    assert result.structured_content == {"price": "3.50", "currency": "EUR"}
