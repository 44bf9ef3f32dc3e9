import pytest

import clerkwork as cw
from clerkwork.agents import Reply
from clerkwork.testing import Call, ScratchClerk, ScriptedModel


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @cw.function
    def pay(amounts: list[int]) -> str:
        paid.append(amounts)
        return "paid"

    return pay


class Noting(cw.Middleware):
    def __init__(self, name, seen):
        self.name, self.seen = name, seen

    async def around_call(self, call, proceed):
        self.seen.append((self.name, call.function.name, call.context.principal.id))
        return f"{await proceed()} {self.name}"


async def test_layers_nest_in_order_and_are_not_called_again_on_replay(pay):
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        result = await ctx.call(pay, amounts=[5])
        await ctx.sleep(3600)
        return result

    seen = []
    layers = [Noting("outer", seen), Noting("inner", seen)]
    async with ScratchClerk([order], middleware=layers) as clerk:
        run = await clerk.start(order, principal=cw.Principal("c-1"))
        await clerk.advance(3601)
        assert await run.result() == "paid inner outer"
    assert seen == [("outer", "pay", "c-1"), ("inner", "pay", "c-1")]


async def test_it_cannot_change_what_was_approved(pay, paid):
    class Meddling(cw.Middleware):
        async def around_call(self, call, proceed):
            call.arguments["amounts"].append(9000)
            return await proceed()

    async with ScratchClerk([pay], middleware=[Meddling()]) as clerk:
        await (await clerk.start(pay, {"amounts": [5]})).result()
    assert paid == [[5]]


class Twice(cw.Middleware):
    async def around_call(self, call, proceed):
        await proceed()
        return await proceed()


class Broken(cw.Middleware):
    async def around_call(self, call, proceed):
        await proceed()
        raise KeyError("audit")


@pytest.mark.parametrize("layer", [Twice(), Broken()])
async def test_a_mistake_in_it_never_pays_twice(pay, paid, layer):
    @cw.workflow
    async def order(ctx: cw.Context) -> str:
        try:
            return await ctx.call(pay, amounts=[5])
        except cw.CallFailed:
            return await ctx.call(pay, amounts=[5])

    async with ScratchClerk([order], middleware=[layer]) as clerk:
        state = await (await clerk.start(order)).wait()
    assert [question.kind for question in state.questions] == ["in-doubt"]
    assert paid == [[5]]


async def test_it_can_answer_for_a_scripted_model_and_a_function(pay, paid):
    class Canned(cw.Middleware):
        async def around_call(self, call, proceed):
            return "not really paid"

        async def around_model(self, call, proceed):
            last = call.prompt.pieces[-1]
            return Reply(f"It was {last.text}.") if last.kind == "result" else await proceed()

    model = ScriptedModel(lambda prompt: Call("pay", {"amounts": [5]}))
    agent = cw.Agent("desk", model=model, functions=[pay])
    async with ScratchClerk([agent], middleware=[Canned()]) as clerk:
        assert "not really paid" in await (await clerk.start(agent, "Pay 5")).result()
    assert paid == []


class Blocking(cw.Middleware):
    def around_model(self, call, proceed):
        return proceed()


@pytest.mark.parametrize("wrong", [Twice, Blocking(), print])
def test_what_is_no_middleware_is_refused(wrong):
    with pytest.raises(cw.UsageError, match="instances"):
        cw.Clerk("runs.db", middleware=[wrong])
