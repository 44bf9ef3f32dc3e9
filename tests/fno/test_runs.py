"""Described functions inside runs, and runs written as FnO."""

import os
import sys
import traceback
from datetime import date
from decimal import Decimal
from urllib.parse import quote

import pytest
from pydantic import SecretStr
from support import bytes_under
from support.fno import (
    ADD,
    ARITHMETIC,
    DOUBLED,
    EX,
    FACTORIAL,
    TIMES,
    composition,
    document,
    function,
    python,
)

import clerkwork as cw
from clerkwork import fno
from clerkwork.fno.model import Constant
from clerkwork.fno.rdf.documents import Graph
from clerkwork.fno.rdf.vocabulary import XSD
from clerkwork.testing import Call, ScriptedModel


def load(*parts, bind=None):
    return fno.load(document(ADD, TIMES, DOUBLED, *parts), bind=ARITHMETIC | (bind or {}))


def clerk_for(folder, *targets):
    return cw.Clerk(folder / "runs.db", targets)


async def called(run):
    return [event.data["name"] for event in await run.events() if event.data.get("kind") == "call"]


async def test_a_missing_argument_is_a_question_and_each_constituent_a_step(tmp_path):
    doubled = load()[f"{EX}doubled"]
    async with clerk_for(tmp_path, doubled) as clerk:
        run = await clerk.start(doubled, {"a": 4})
        (question,) = (await run.wait()).questions
        assert (question.kind, question.path) == ("missing", ("b",))
        await run.answer(question.id, "1")
        assert await run.result() == 10
        assert await called(run) == ["doubled", "add", "times"]


async def test_a_finished_step_is_not_repeated_and_a_bound_function_keeps_its_approval(tmp_path):
    added = []

    @cw.function(approval=True)
    async def multiply(call: cw.CallContext, x: int, y: int) -> int:
        assert call.run_id == "r"
        return x * y

    def fresh():
        bind = {f"{EX}add": lambda a, b: added.append(a) or a + b, f"{EX}times": multiply}
        return clerk_for(tmp_path, load(bind=bind)[f"{EX}doubled"])

    async with fresh() as clerk:
        run = await clerk.start("doubled", {"a": 4, "b": 1}, id="r")
        (question,) = (await run.wait()).questions
        assert question.kind == "approve"
    async with fresh() as clerk:
        await (run := await clerk.get("r")).answer(question.id, "yes")
        assert await run.result() == 10
    assert added == [4]


async def test_a_value_that_no_edge_gives_is_asked_for_once(tmp_path):
    square = composition("square", ".n > times.a", ".n > times.b", "times.out > .out")
    parts = (
        function("square", "n:integer"),
        square,
        function("f"),
        composition("f", "square.out > .out"),
    )
    async with clerk_for(tmp_path, load(*parts)[f"{EX}f"]) as clerk:
        run = await clerk.start("f")
        await run.answer((await run.wait()).questions[0].id, "7")
        assert await run.result() == 49


async def test_values_keep_their_types_between_steps(tmp_path):
    async def make():
        return [Decimal("0.10"), date(2030, 1, 31), 10**40, float("inf")]

    parts = function("make"), function("show", "x"), function("f")
    edges = composition("f", "make.out > show.x", "show.out > .out")
    catalog = load(*parts, edges, bind={f"{EX}make": make, f"{EX}show": repr})
    async with clerk_for(tmp_path, catalog[f"{EX}f"]) as clerk:
        assert await (await clerk.start("f")).result() == repr(await make())


async def test_dates_and_decimals_are_read_as_people_type_them(tmp_path):
    parts = function("f", "on:date at:dateTime price:decimal")
    f = load(parts, bind={f"{EX}f": lambda *got: " ".join(map(str, got))})[f"{EX}f"]
    async with clerk_for(tmp_path, f) as clerk:
        run = await clerk.start(f)
        for reply in ("31 January 2030", "2030-01-31 09:00", "12345678901234567.10"):
            await run.answer((await run.wait()).questions[0].id, reply)
        assert not (await run.wait()).questions
        assert await run.result() == "2030-01-31 2030-01-31 09:00:00 12345678901234567.10"


async def test_a_scripted_agent_calls_a_recursive_function(tmp_path):
    model = ScriptedModel(
        lambda prompt: "It is 120." if "120" in prompt.text else Call("factorial", {"n": 5})
    )
    agent = cw.Agent("desk", model=model, functions=load(FACTORIAL).functions())
    async with clerk_for(tmp_path, agent) as clerk:
        run = await clerk.start(agent, "What is 5 factorial?")
        assert await run.result() == "It is 120."
        assert (await called(run)).count("times") == 5


async def test_a_secret_stays_out_of_the_journal_and_of_what_is_written(tmp_path):
    @cw.function
    def sign(text: str, key: SecretStr) -> str:
        return f"{text} signed with {key.get_secret_value()}"

    ports = "text:string key:string"
    edges = composition("f", ".text > sign.text", ".key > sign.key", "sign.out > .out")
    catalog = load(function("sign", ports), function("f", ports), edges, bind={f"{EX}sign": sign})
    arguments = {"text": "hello", "key": "hunter2"}
    async with clerk_for(tmp_path, catalog[f"{EX}f"]) as clerk:
        run = await clerk.start("f", arguments)
        assert (await run.wait()).status == "completed"
        written = fno.describe_run(run.id, await run.events(), catalog)
    assert b"hunter2" not in bytes_under(tmp_path)
    for text in (written, catalog.record(f"{EX}f", arguments).to_rdf()):
        assert "hello signed with" in text and "hunter2" not in text and f"<{EX}key>" not in text


@pytest.mark.parametrize("name", ["sign", "f"])
def test_execute_raises_no_secret(name, monkeypatch):
    @cw.function
    def sign(text: str, key: SecretStr) -> str:
        raise ValueError(f"{text} <{quote(key.get_secret_value())}> {os.environ['DB_PWD']}")

    monkeypatch.setenv("DB_PWD", "open" + "sesame")
    ports = "text:string key:string"
    edges = composition("f", ".text > sign.text", ".key > sign.key", "sign.out > .out")
    catalog = load(function("sign", ports), function("f", ports), edges, bind={f"{EX}sign": sign})
    for key in ("hunter 2", "737"):
        with pytest.raises(fno.ImplementationFailed) as failure:
            catalog.execute(EX + name, {"text": "hello", "key": key})
        assert str(failure.value).endswith("ValueError: hello <********> ********")
        assert "opensesame" not in "".join(traceback.format_exception(failure.value))


VAULT = """
from pydantic import BaseModel, SecretStr
import clerkwork as cw

class Login(BaseModel):
    password: SecretStr

@cw.function
def unlock(door: str, key: SecretStr) -> bool:
    return key.get_secret_value() == "hunter" + str(2)

@cw.function
def enter(login: Login) -> bool:
    return login.password.get_secret_value() == "hunter" + str(2)
"""
VAULT_DOCUMENT = document(
    function("unlock", "door:string key:string"),
    python("unlock", "vault.py"),
    function("enter", "login"),
    python("enter", "vault.py"),
    ':front fnoc:partiallyApplies :unlock ; :door "front" .',
    function("visit", "word:string"),
    composition("visit", ".word > front.key", "front.out > .out"),
    ":either fno:expects ( :unlock_door ), ( :visit_word :unlock_key ) ; fno:returns ( :out ) .",
    python("either", "vault.py", "unlock"),
)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("unlock", {"door": "a", "key": "hunter2"}),
        ("front", {"key": "hunter2"}),
        ("visit", {"word": "hunter2"}),
        ("either", {"word": "a", "key": "hunter2"}),
        ("enter", {"login": {"password": "hunter2"}}),
    ],
)
async def test_a_document_need_not_repeat_what_is_secret(tmp_path, monkeypatch, name, arguments):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "vault.py").write_text(VAULT)
    (tmp_path / "vault.ttl").write_text(VAULT_DOCUMENT)
    catalog = fno.load(tmp_path / "vault.ttl")
    assert catalog.check() == []
    async with clerk_for(tmp_path, catalog[EX + name]) as clerk:
        assert await (await clerk.start(name, arguments)).result() is True
    execution = fno.load(tmp_path / "vault.ttl").record(EX + name, arguments)
    assert execution.result is True and "hunter2" not in execution.to_rdf()
    assert b"hunter2" not in bytes_under(tmp_path)


async def test_a_run_is_written_with_typed_values_and_times(tmp_path):
    doubled = load()[f"{EX}doubled"]

    @cw.function
    def refuse(on: date) -> None:
        raise ValueError("closed")

    @cw.workflow
    async def flow(ctx: cw.Context, n: int) -> None:
        await ctx.call(doubled, a=n, b=1)
        await ctx.call(refuse, on=date(2030, 1, 31))

    async with clerk_for(tmp_path, flow) as clerk:
        run = await clerk.start(flow, {"n": 4}, id="r")
        await run.wait()
        graph = Graph([fno.describe_run("r", await run.events(), [flow, doubled, refuse], base=EX)])
    calls = {graph.text(node, "fno:executes").removeprefix(EX): node for node in graph.nodes}
    assert list(calls) == ["flow", "doubled", "add", "times", "refuse"]
    assert graph.one(calls["times"], f"{EX}out") == Constant("10", XSD + "integer")
    assert graph.one(calls["refuse"], f"{EX}refuse/on") == Constant("2030-01-31", XSD + "date")
    assert "closed" in graph.text(calls["flow"], "cw:error")
    assert graph.one(calls["add"], "dcterms:isPartOf") == calls["flow"] == "urn:clerkwork:run:r"
    started, ended = (graph.one(calls["add"], f"prov:{key}AtTime") for key in ("started", "ended"))
    assert started.type == ended.type == XSD + "dateTime"


async def test_a_run_that_asks_about_a_mistyped_literal_can_be_written(tmp_path):
    echo = load(function("echo", "x"), bind={f"{EX}echo": str})[f"{EX}echo"]
    async with clerk_for(tmp_path, echo) as clerk:
        run = await clerk.start(echo, {"x": {"@type": "xsd:date", "@value": "soon"}})
        assert (await run.wait()).status == "waiting"
        assert "soon" in fno.describe_run(run.id, await run.events(), [echo])


def test_each_recorded_execution_has_its_own_iri_and_keeps_a_failure():
    catalog = load(bind={f"{EX}times": lambda a, b: a // 0})
    first, second = (catalog.record(f"{EX}doubled", {"a": 1, "b": 2}) for _ in range(2))
    assert first.iri != second.iri and first.steps[0].outcome == 3
    assert "ZeroDivisionError" in Graph([first.to_rdf()]).text(first.iri, "cw:error")
    with pytest.raises(fno.ImplementationFailed):
        _ = first.result
