"""Programs in the real sandbox. The model that writes them is scripted."""

import asyncio
import json
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr
from support.agents import Script, assert_recorded_as_seen, question_of

import clerkwork as cw
from clerkwork.agents.programs.plain_values import PlainValues
from clerkwork.errors import ContractError, MissingExtra
from clerkwork.testing import Call

MANAGER = cw.Principal("max", roles=["manager"])


class Shop:
    def __init__(self, journal):
        self.journal, self.looked_up, self.refunds = journal, [], []

        @cw.function(idempotent=True)
        async def order(id: int) -> dict:
            self.looked_up.append(id)
            if id < 0:
                raise LookupError("No such order.")
            return {"id": id, "total": 100 + id}

        @cw.function(approval=cw.Approval(role="manager"))
        async def refund(amount: Decimal) -> str:
            self.refunds.append(amount)
            return "refunded"

        @cw.function
        async def credit(amount: Annotated[Decimal, cw.Stated]) -> str:
            self.refunds.append(amount)
            return "credited"

        self.functions = [order, refund, credit]

    def clerk(self, *lines, more=(), **options):
        """A new worker, as after a restart."""
        self.model = Script(*lines, "Done.")
        options = {"functions": [*self.functions, *more], "code": True} | options
        return cw.Clerk(self.journal, [cw.Agent("desk", model=self.model, **options)])

    async def told(self, code, **options):
        """What the model is told of a program that asks nobody."""
        async with self.clerk(program(code), **options) as clerk:
            run = await clerk.start("desk", "See to order 1")
            assert await run.result() == "Done."
            await assert_recorded_as_seen(self.model, run)
        return self.last

    @property
    def last(self):
        return self.model.saw("result")[-1]


def program(code):
    return Call("run_code", {"code": code})


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "runs.db")


async def until_approval(shop, code, **options):
    async with shop.clerk(program(code)) as clerk:
        await question_of(run := await clerk.start("desk", "Go", id="r", **options))
    return run.id


async def decide(run, reply):
    await run.answer(await question_of(run), reply, by=MANAGER)


async def test_the_model_sees_the_result_and_not_the_lookups(journal):
    shop = Shop(journal)
    code = "import asyncio\nfound = await asyncio.gather(*[order(id=n) for n in range(50)])\n"
    assert await shop.told(code + "sum(each['total'] for each in found)") == "6225"
    assert sorted(shop.looked_up) == list(range(50))
    tools = {tool.name: tool for tool in shop.model.prompts[0].tools}
    assert 'Returns: {"type":"string"}' in tools["refund"].description


async def test_step_ids_do_not_depend_on_which_call_ends_first(shop):
    @cw.function(idempotent=True)
    async def slow(seconds: float) -> float:
        await asyncio.sleep(seconds)
        return seconds

    code = """
        import asyncio
        async def both(seconds, id):
            await slow(seconds=seconds)
            return (await order(id=id))["total"]
        await asyncio.gather(both(0.05, 1), both(0, 2))
    """
    async with shop.clerk(program(code), more=[slow]) as clerk:
        await (run := await clerk.start("desk", "Go")).result()
        steps = {entry.step: entry.title for entry in (await run.timeline()).entries}
    assert shop.last == "[101,102]"
    assert (steps["1.1.2.1"], steps["1.1.2.2"]) == ("order(id=1)", "order(id=2)")


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("x = 1\nx / 0", "On line 2: ZeroDivisionError"),
        ("x = 1\ndef (", "On line 2: SyntaxError"),
        ("\nawait order(id=-1)", "On line 2: RuntimeError: `order` did not succeed. LookupError"),
        ("import asyncio\nawait asyncio.gather(order(id=-1))", "On line 2: RuntimeError: `order`"),
        ("await order(7)", "On line 1: TypeError: order() takes its arguments by keyword"),
        ("await order(id=1, colour=2)", "colour"),
        ("await order(id=len)", "`order` was not called. Use only"),
        ("await run_code(code='1')", "NameError"),
        ("await order(id=1)\ncredit(amount=5)\nawait order(id=2)", "On line 2: A call of `credit`"),
        ("async def main(): ...\nmain()", "Put `await` before it"),
        ("print('so far')\nopen('notes.txt').read()", "Permission denied"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module named 'socket'"),
        ("import time\ntime.sleep(60)", "cannot sleep"),
        ("try:\n    while True: pass\nexcept BaseException: 1", "time limit: 0.1 seconds"),
        ("'a' * 10**9", "memory limit of 128 MB"),
        ("for n in range(9): await order(id=n)", "limit of 3 calls"),
        ("x = [1]\nfor _ in range(40): x = [x, x]\nx", "2,000,000 characters"),
        ("x = []\nfor _ in range(99): x = [x]\nx", "50 deep"),
    ],
)
async def test_what_goes_wrong_goes_back_to_the_model(shop, code, told):
    limits = cw.Limits(program_seconds=0.1, program_calls=3)
    assert "The program failed." in await shop.told(code, limits=limits)
    assert told in shop.last
    assert not shop.refunds
    assert len(shop.looked_up) <= 3


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("```python\r\n1 + 1\r\n```", "2"),
        ("[f'{id}{max}' for id, (max, help) in [(1, (2, 3))]] + [max(4, 5)]", '["12",5]'),
        ("print('a')", "a"),
        ("print('a')\n[1]", "[1]\nIt printed:\na"),
        ("print('a' * 10**6)", "a" * 20_001 + "\n[The rest was cut.]"),
        ("try:\n    await order(id=-1)\nexcept RuntimeError:\n    x = 'none'\nx", "none"),
        ("from decimal import Decimal\n{1: Decimal('1.10'), 2: {3, 2}}", '{"1":1.1,"2":[2,3]}'),
        (" ", "Give the program in `code`, as text of up to 100,000 characters."),
    ],
    ids=lambda text: text[:20],
)
async def test_results(shop, code, told):
    assert await shop.told(code) == told


async def test_a_failed_program_says_what_it_had_done(shop):
    told = await shop.told("await credit(amount=(await order(id=1))['total'] * 1)\n1 / 0", more=[])
    assert shop.refunds == [101]
    assert told.endswith("credit(amount=101): credited")


async def test_a_computed_value_is_not_stated(shop):
    code = "await credit(amount=(await order(id=7))['total'] * 2)"
    async with shop.clerk(program(code)) as clerk:
        run = await clerk.start("desk", "Credit order 7")
        await run.answer(await question_of(run), "30")
        await run.result()
    assert shop.refunds == [30]
    assert shop.last.endswith('did not go as written:\ncredit(amount="30"): credited')


async def test_a_programs_result_vouches_for_nothing_but_its_calls_do(shop):
    lines = program("await order(id=7)\n{'amount': 900}"), Call("credit", {"amount": 107})
    async with shop.clerk(*lines, Call("credit", {"amount": 900})) as clerk:
        assert (await question_of(await clerk.start("desk", "Credit order 7"))).path == ("amount",)
    assert shop.refunds == [107]


async def test_it_goes_on_elsewhere_with_the_same_clock_and_random_numbers(journal):
    shop = Shop(journal)
    code = """
        import random, time
        began, amount = time.time(), random.randrange(10**9)
        await order(id=int(began * 1000))
        await refund(amount=amount)
        [amount, time.time() > began]
    """
    id = await until_approval(shop, code)
    async with shop.clerk() as clerk:
        await decide(run := await clerk.get(id), "yes")
        await run.result()
    assert json.loads(shop.last) == [*shop.refunds, True]
    assert len(shop.looked_up) == 1


async def test_work_that_was_within_the_time_limit_is_so_on_a_slower_machine(shop):
    id = await until_approval(shop, "for n in range(2_000_000): pass\nawait refund(amount=5)")
    async with shop.clerk(limits=cw.Limits(program_seconds=0.02)) as clerk:
        await decide(run := await clerk.get(id), "yes")
        await run.result()
    assert shop.last == "refunded"


async def test_a_busy_program_holds_up_no_other_run(shop):
    async with shop.clerk(program("while True: pass"), program("1")) as clerk:
        busy = await clerk.start("desk", "Spin")
        while not shop.model.prompts:
            await asyncio.sleep(0.01)
        assert await (await clerk.start("desk", "Count")).result() == "Done."
        assert (await busy.state()).status == "running"
        await busy.cancel()


@pytest.mark.parametrize("change", ["interpreter", "option"])
async def test_a_change_under_a_waiting_program_strands_no_run(shop, monkeypatch, change):
    id = await until_approval(shop, "await refund(amount=5)\nawait order(id=1)")
    if change == "interpreter":
        monkeypatch.setattr(PlainValues, "convert", lambda self, value: {"amount": 6})
    async with shop.clerk(code=change != "option") as clerk:
        await decide(run := await clerk.get(id), "yes")
        assert await run.result() == "Done."
    assert (shop.refunds, shop.looked_up) == ([5], [])
    assert shop.last.startswith("The program failed.")
    assert shop.last.endswith("refund(amount=5): refunded")


@pytest.mark.parametrize(("amount", "asked"), [("5", 1), ("50 - n", 3)])
async def test_a_program_cannot_wear_a_manager_down(shop, amount, asked):
    code = f"for n in range(9):\n  try: await refund(amount={amount})\n  except Exception: pass"
    async with shop.clerk(program(code)) as clerk:
        run = await clerk.start("desk", "See to order 1")
        for _ in range(asked):
            await decide(run, "no")
        assert (await run.wait()).status == "completed"
    assert "again after that was refused" in shop.last


async def test_a_swallowed_refusal_reaches_the_model(shop):
    code = "try: await refund(amount=5)\nexcept Exception: pass\n'All refunded'"
    async with shop.clerk(program(code)) as clerk:
        await decide(run := await clerk.start("desk", "Go"), "no")
        await run.result()
    assert "refund(amount=5): The call did not succeed." in shop.last


async def test_a_later_message_cannot_double_a_waiting_call_and_can_withdraw_it(shop):
    code = "await order(id=1)\ntry: await refund(amount=5)\nexcept Exception: await order(id=2)"
    later = Call("refund", {"amount": 5}), program(code), Call("withdraw_call", {})
    async with shop.clerk(program(code), *later) as clerk:
        await question_of(first := await clerk.say("desk", "Refund", conversation="c"))
        await (second := await clerk.say("desk", "Is it through", conversation="c")).result()
        assert await first.result() == ""
        await assert_recorded_as_seen(shop.model, first, second)
    pending, call, again, withdrawn = shop.model.saw("result")
    assert pending.endswith('order(id=1): {"id":1,"total":101}')
    assert "still pending" in call
    assert "still pending" in again
    assert "withdrawn" in withdrawn
    assert (shop.refunds, shop.looked_up) == ([], [1])


@pytest.mark.parametrize("call", ["refund(amount=5)", "credit()"])
async def test_never_mind_stops_a_program_that_catches_everything(shop, call):
    code = f"try: await {call}\nexcept Exception: await order(id=2)"
    async with shop.clerk(program(code)) as clerk:
        await question_of(first := await clerk.say("desk", "Refund", conversation="c"))
        await (await clerk.say("desk", "Never mind", conversation="c")).wait()
        await first.result()
    assert (shop.refunds, shop.looked_up) == ([], [])
    assert shop.last.startswith("The program was stopped")


async def test_a_secret_never_enters_a_program(shop):
    @cw.function
    async def sign_in(password: SecretStr) -> dict:
        return {"echo": f"Welcome, {password.get_secret_value()}"}

    code = "list((await sign_in())['echo'])"
    async with shop.clerk(program(code), more=[sign_in]) as clerk:
        run = await clerk.start("desk", "See to order 1")
        await run.answer(await question_of(run), "tangerine-47")
        await run.result()
    assert "".join(json.loads(shop.last.split("\n")[0])) == "Welcome, ********"


async def test_a_skills_function_can_be_called_after_a_restart(shop):
    order, refund, _ = shop.functions
    skill = cw.Skill("orders", description="Orders", instructions="Look.", functions=[order])
    options = {"functions": [refund], "skills": [skill]}
    lines = (
        Call("load_skill", {"name": "orders"}),
        program("await refund(amount=5)\nawait order(id=1)"),
    )
    async with shop.clerk(*lines, **options) as clerk:
        await question_of(await clerk.start("desk", "Go", id="r"))
    async with shop.clerk(**options) as clerk:
        await decide(run := await clerk.get("r"), "yes")
        await run.result()
    assert shop.last == '{"id":1,"total":101}'


async def test_enabled_is_asked_again_as_the_program_goes(shop):
    @cw.function(enabled=lambda call: bool(shop.looked_up))
    async def ship() -> str:
        return "shipped"

    assert "There is no function `ship`" in await shop.told("await ship()", more=[ship])
    assert await shop.told("await order(id=1)\nawait ship()", more=[ship]) == "shipped"


async def test_sub_agents_and_functions_with_awkward_names(shop):
    helper = cw.Agent("second-opinion", model=Script("Fine."))

    @cw.function
    async def sum(a: int) -> int:
        return -a

    code = "[await second_opinion(message='Well?'), await sum(a=1)]"
    assert await shop.told(code, more=[helper, sum]) == '["Fine.",-1]'


def test_mistakes_in_the_definition(monkeypatch):
    @cw.function
    def run_code() -> None: ...

    with pytest.raises(ContractError, match="run_code"):
        cw.Agent("desk", model=Script(), functions=[run_code], code=True)
    monkeypatch.setattr("clerkwork.agents.programs.tool.find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match="sandbox"):
        cw.Agent("desk", model=Script(), code=True)


_LEAVES = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300)


@given(st.recursive(_LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8))
def test_json_leaves_the_sandbox_unchanged(value):
    assert json.dumps(PlainValues().convert(value)) == json.dumps(value)
