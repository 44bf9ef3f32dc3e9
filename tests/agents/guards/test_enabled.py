"""Functions that `enabled=` hides and refuses. The models are scripted."""

import pytest
from mcp import Client
from support.agents import Script, assert_recorded_as_seen, question_of
from support.serving import client_of

import clerkwork as cw
from clerkwork.serve import create_app
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.server import mcp_server
from clerkwork.testing import Call

ANA, SAM = cw.Principal("ana"), cw.Principal("sam", roles=["staff"])


@cw.function(enabled=lambda call: "staff" in call.principal.roles)
def write_off(amount: int) -> str:
    return "written off"


@cw.function
def open_till(call: cw.CallContext) -> str:
    call.deps["open"] = True
    return "opened"


async def is_open(call):
    return call.deps["open"]


@cw.function(enabled=is_open)
def pay(call: cw.CallContext, amount: int) -> str:
    call.deps["paid"] = amount
    return "paid"


def tools_in(prompt):
    return [tool.name for tool in prompt.tools]


@pytest.mark.parametrize("who", [ANA, None, SAM])
async def test_a_model_is_shown_and_can_call_only_what_is_enabled(tmp_path, who, caplog):
    model = Script(Call("write_off", {"amount": 5}), "Done.")
    desk = cw.Agent("desk", model=model, functions=[write_off, open_till])
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        await (run := await clerk.start(desk, "Write it off", principal=who)).result()
        await assert_recorded_as_seen(model, run)
    assert ("write_off" in tools_in(model.prompts[0])) == (who is SAM)
    refusal = "There is no function `write_off`. Use open_till."
    assert model.saw("result") == ["written off" if who is SAM else refusal]
    assert not caplog.records


async def test_a_function_appears_once_the_state_allows_it(journal):
    model = Script(Call("open_till"), Call("pay", {"amount": 5}), "Done.")
    desk, till = cw.Agent("desk", model=model, functions=[open_till, pay]), {"open": False}
    async with cw.Clerk(journal, [desk], deps=till) as clerk:
        await (run := await clerk.start(desk, "Pay")).result()
        await assert_recorded_as_seen(model, run)
    assert list(map(tools_in, model.prompts[:2])) == [["open_till"], ["open_till", "pay"]]
    assert till["paid"] == 5


async def test_an_approved_call_is_refused_if_it_was_disabled_meanwhile(tmp_path):
    till, approved = {"open": True}, pay.options(approval=True)
    async with cw.Clerk(tmp_path / "runs.db", [approved], deps=till) as clerk:
        question = await question_of(run := await clerk.start(approved, {"amount": 5}))
        till["open"] = False
        await run.answer(question, "yes")
        assert (await run.wait()).error_type == "NotAllowed"
    assert "paid" not in till


async def test_it_is_asked_before_each_attempt(tmp_path):
    @cw.function(enabled=is_open, idempotent=True, backoff=0)
    def flaky(call: cw.CallContext) -> None:
        call.deps.update(open=False, attempts=call.attempt)
        raise ValueError("Try again.")

    async with cw.Clerk(tmp_path / "runs.db", [flaky], deps=(till := {"open": True})) as clerk:
        state = await (await clerk.start(flaky)).wait()
    assert till["attempts"] == 1
    assert "no longer enabled" in state.error


async def test_a_workflows_call_is_refused_before_anyone_is_asked(tmp_path):
    @cw.workflow
    async def tidy(ctx: cw.Context) -> str:
        try:
            return await ctx.call(write_off)
        except cw.CallFailed as error:
            return error.type

    async with cw.Clerk(tmp_path / "runs.db", [tidy]) as clerk:
        assert await (await clerk.start(tidy, principal=ANA)).result() == "NotAllowed"


async def test_a_condition_that_raises_hides_its_function(tmp_path, caplog):
    async with cw.Clerk(tmp_path / "runs.db", [pay], deps={}) as clerk:
        assert (await (await clerk.start(pay, {"amount": 5})).wait()).error_type == "NotAllowed"
    assert "`pay` raised KeyError" in caplog.text


@pytest.mark.parametrize("who", [ANA, SAM])
async def test_no_catalogue_lists_what_is_not_enabled(tmp_path, who):
    async with cw.Clerk(tmp_path / "runs.db", [write_off, open_till]) as clerk:
        app = create_app(clerk, authenticate=lambda request: who, allow=lambda who, action: True)
        async with client_of(app) as client:
            for path in ("/api/contracts", "/forms"):
                listed = (await client.get(path)).text
                assert "open_till" in listed
                assert ("write_off" in listed) == (who is SAM)
            body = {"target": "write_off", "arguments": {"amount": 5}}
            assert (await client.post("/api/runs", json=body)).is_success == (who is SAM)
        async with Client(mcp_server(app.state.service, lambda context: Caller(who))) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert ("write_off" in names) == (who is SAM)
            assert (await client.call_tool("write_off", {"amount": 5})).is_error == (who is ANA)


def test_enabled_must_be_a_function():
    with pytest.raises(cw.ContractError, match="`enabled` is a function"):
        pay.options(enabled=False)
