"""Marked secrets go in by every way, and must come out by none. The models are scripted.

A new way in is a function under `@way_in`, and a new way out is one under `@way_out`.
"""

import base64
import html
import json
import logging
import random
import re
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, quote_plus

import pytest
from mcp import Client
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import AfterValidator, Field, SecretStr
from starlette.requests import Request
from starlette.responses import JSONResponse
from support import bytes_under
from support.agents import question_of
from support.refunds import at_rest
from support.serving import client_of, listening

import clerkwork as cw
from clerkwork import fleet
from clerkwork.agents import Reading
from clerkwork.agents.loop.tracing import CONTENT_VARIABLE
from clerkwork.agents.prompt.model_calls import model_calls
from clerkwork.channels import Channel, Channels, Incoming
from clerkwork.errors import UsageError
from clerkwork.explain.report.page import page
from clerkwork.journal.export import export
from clerkwork.remote import openapi_functions
from clerkwork.serve import create_app
from clerkwork.serve.mcp.caller import Caller
from clerkwork.serve.mcp.debugging import debugging_server
from clerkwork.serve.mcp.server import mcp_server
from clerkwork.testing import Call, Case, ScriptedModel, evaluate, junit_xml
from clerkwork.testing.recording import case_from

SEED = 18
# It travels beside the secrets. A way out that does not show it was not really looked into.
CONTROL = "ControlWord"
WAYS_IN, WAYS_OUT = [], []
way_in, way_out = WAYS_IN.append, WAYS_OUT.append


def copies(secret):
    """The secret as careless code passes it on."""
    encoded = base64.b64encode(f"ana:{secret}".encode()).decode()
    escaped = [quote(secret), quote_plus(secret), json.dumps(secret), html.escape(secret)]
    return " ".join([CONTROL, secret, *escaped, repr(secret), encoded])


# What the runs call. `VAULT` is an outside system, which keeps what it is given and quotes it later.
VAULT = []


@cw.function(question_deadline=600)
def store(password: SecretStr) -> str:
    """Store a password."""
    VAULT.append(password.get_secret_value())
    return copies(VAULT[-1])


@cw.function
def status(call: cw.CallContext, fail: bool = False) -> dict:
    """Show the status."""
    call.progress(VAULT[-1])
    if fail:
        raise ConnectionError(copies(VAULT[-1]))
    return {"note": copies(VAULT[-1]), "by_password": {VAULT[-1]: "in use"}}


@cw.function
async def wait() -> str:
    """Wait for the vault."""
    return await VAULT.pop()()


@cw.function
def charge(cvv: SecretStr) -> None:
    raise ValueError(f"{CONTROL} cvv<{cvv.get_secret_value()}>")


@cw.function
def issue() -> SecretStr:
    return SecretStr(VAULT[-1])


@cw.function
def unlock(pins: Annotated[dict[str, int], Field(json_schema_extra={"writeOnly": True})]) -> str:
    VAULT.extend(pins)
    return copies(VAULT[-1])


@cw.function(approval=True)
def book(seats: int, note: str) -> str:
    """Book seats."""
    VAULT.append(note)
    return note


@cw.workflow
async def enrol(ctx: cw.Context) -> None:
    await ctx.call(store)


@cw.workflow
async def relay(ctx: cw.Context, note: str) -> dict:
    await ctx.call(book, seats=1, note=note)
    return await ctx.call(status)


@cw.workflow
async def parent(ctx: cw.Context) -> dict:
    await ctx.call(enrol)
    return await ctx.call(relay, note=(await ctx.call(status))["note"])


@cw.workflow
async def listen(ctx: cw.Context) -> None:
    for _ in range(2):
        await ctx.ask("Ready?", bool)
        VAULT.append((await ctx.receive("code", SecretStr)).get_secret_value())
    VAULT.append(await ctx.receive("note"))


@cw.workflow
async def renewing(ctx: cw.Context, again: bool = False) -> dict:
    if not again:
        await ctx.call(issue)
        await ctx.renew({"again": True})
    await ctx.ask("Ready?", bool)
    return await ctx.call(status)


@cw.function
def pair(given: Any) -> Any:
    return (given, VAULT[-1])


@cw.workflow
async def typed(
    ctx: cw.Context, given: Any, text: Annotated[str, AfterValidator(str.strip)]
) -> Any:
    await ctx.call(issue)
    asked = await ctx.ask("And?", Annotated[str, AfterValidator(str.strip)])
    return await ctx.call(pair, given=(given, text, asked, await ctx.receive("more")))


PROGRAM = """
note = (await status())["note"]
print(await store(), note)
await book(seats=1, note=note[:11])
raise ValueError(note)
"""
CALLS = {
    "Store it": Call("store", {}),
    "Status": Call("status", {}),
    "Break": Call("status", {"fail": True}),
    "Wait": Call("wait", {}),
    "A person": Call("hand_off", {"to": "support"}),
    "Book": Call("book", {}),
    "Program": Call("run_code", {"code": PROGRAM}),
}


class Recorder(Channel):
    """It hears of every question and ending, as a webhook does."""

    sent: Any

    async def receive(self, headers, body, inbox):
        text = body.decode()
        await inbox.message(Incoming(str(len(self.sent)), "ana", "t", text, {}, subject=text))

    async def send(self, message):
        self.sent.append(repr(message))
        return message.id

    async def update(self, receipt, message):
        self.sent.append(repr(message))

    def addresses_of(self, audience):
        return ["all"]

    def addresses_for_endings(self):
        return ["all"]


class Office:
    """One journal, and everything that was seen to leave it."""

    def __init__(self, journal, folder, monkeypatch):
        self.journal, self.folder, self.monkeypatch = journal, folder, monkeypatch
        self.random = random.Random(SEED)
        self.marks, self.prompts, self.readings, self.replies = [], [], [], []
        self.queries, self.judged = [], []
        self.sent = []
        self.token = self.secret(odd="")
        self.desk = cw.Agent(
            "desk",
            model=ScriptedModel(self.script),
            reader=self,
            retrieval=self,
            skills=[
                cw.Skill("by-message", "Never loaded.", when=self.judge),
                cw.Skill("by-result", "Never loaded.", when=self.judge, after=[store, status]),
            ],
            code=True,
            handoffs=[cw.Human("support")],
            functions=[store, status, book, wait],
        )
        self._open = AsyncExitStack()

    def secret(self, odd='/+ &"é'):
        """Its two marks are letters and digits, so that they show through any escape."""
        marks = [f"Mk{self.random.getrandbits(64):016x}" for _ in range(2)]
        self.marks += marks
        return odd.join(marks)

    def leaks_in(self, text):
        def spellings(mark):
            return [mark, *(base64.b64encode(mark[n : n + 15].encode()).decode() for n in range(3))]

        found = re.finditer("|".join(re.escape(s) for m in self.marks for s in spellings(m)), text)
        return [text[max(match.start() - 120, 0) : match.end()] for match in found]

    def script(self, prompt):
        self.prompts.append(repr(prompt.pieces[:]))
        last = prompt.pieces[-1]
        return CALLS.get(last.text) or f"I have: {last.text}"

    async def read(self, request):
        self.readings.append(repr([request.lines, request.question, request.fields]))
        return Reading()

    def search(self, query, limit, call):
        self.queries.append(query)
        return []

    def judge(self, call, subject):
        self.judged.append(subject)
        return False

    async def restart(self):
        """Nothing that was learnt may live only in memory."""
        await self.close()
        targets = [self.desk, store, status, charge, unlock, parent, relay, listen, renewing, typed]
        clerk = cw.Clerk(self.journal, targets, redact=lambda t: re.sub(r"card:\w+", "[card]", t))
        self.clerk = await self._open.enter_async_context(clerk)
        self.channels = Channels(clerk, [Recorder("chat", sent=self.sent)], url="https://desk.test")
        self.app = create_app(clerk, token=self.token, rate_limit=0, channels=self.channels)
        await self._open.enter_async_context(self.channels)
        client = client_of(self.app, authorization=f"Bearer {self.token}")
        self.http = await self._open.enter_async_context(client)

    async def close(self):
        await self._open.aclose()

    async def finish(self, target, arguments=None, **options):
        run = await self.clerk.start(target, arguments, **options)
        self.replies.append(repr(await run.wait()))
        return run

    async def say(self, conversation, *lines):
        for line in lines:
            run = await self.clerk.say(self.desk, line, conversation=conversation)
            self.replies.append(repr(await run.wait()))
        return run

    async def answer(self, run, *replies):
        for reply in replies:
            await run.answer(await question_of(run), reply)
        self.replies.append(repr(await run.wait(through_sleep=0)))

    @asynccontextmanager
    async def mcp(self):
        async with Client(mcp_server(self.app.state.service, lambda _: Caller())) as client:
            yield client

    async def a2a(self, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return await self.http.post("/a2a", json=body, headers={"A2A-Version": "1.0"})

    async def each_run(self, look, kind=None):
        runs = [run for run in await self.clerk.runs() if kind in (None, run.summary.kind)]
        seen = []
        for run in runs:
            with suppress(cw.RunExpired):
                seen.append(await look(run))
        return repr(seen)


# Ways in


@way_in
async def typed_in_a_channel(office):
    for line in (f"My password is {office.secret(odd='')}", "Store it", office.secret()):
        await office.channels.receive("chat", {}, line.encode())
        await at_rest(office.clerk)
    assert "was not used" in office.sent[-1]


@way_in
async def arguments(office):
    labels = {"task": (plain := office.secret(odd="")), "repository": f"acme/{CONTROL}"}
    await office.finish(store, {"password": plain}, attributes=labels)
    await office.finish(store, {"pasword": office.secret()})
    body = {"target": "store", "arguments": {"password": (secret := office.secret())}}
    office.replies.append((await office.http.post("/api/runs?wait=60", json=body)).text)
    assert VAULT[-1] == secret


@way_in
async def a_short_secret_in_its_own_error(office):
    state = await (await office.finish(charge, {"cvv": "737"})).state()
    assert state.error.endswith("cvv<********>")


@way_in
async def what_guards_are_given_and_give_back(office):
    def careless(on):
        def quoting(call, value):
            office.prompts.append(repr([value, call.arguments, call.question]))
            if on == "call" and call.function == "status" and value["fail"]:
                raise ValueError(copies(VAULT[-1]))
            return copies(VAULT[-1]) if call.function == "status" and on == "result" else None

        return cw.guard(on, name=on)(quoting)

    guards = map(careless, ("message", "call", "result", "reply"))
    desk = cw.Agent("guarded", model=office.desk.model, functions=[store, status], guards=guards)
    for line in ("Store it", office.secret(), "Status", "Break"):
        run = await office.clerk.say(desk, line, conversation="guarded")
        office.replies.append(repr(await run.wait()))


@way_in
async def the_keys_of_a_secret_object(office):
    run = await office.finish(unlock, {"pins": {office.secret(): "not a number"}})
    await office.answer(
        run, {office.secret(): "nor this"}, json.dumps({(key := office.secret()): 1})
    )
    assert VAULT[-1] == key


@way_in
async def a_reply_in_one_run_of_a_tree(office):
    run = await office.finish(parent)
    await office.answer(run, secret := office.secret())
    await office.restart()
    await office.answer(run := await office.clerk.get(run.id), "yes")
    assert (await run.result())["note"] == copies(copies(secret))
    await office.answer(await run.fork("2"), "yes")


@way_in
async def a_secret_result_before_a_renewal(office):
    VAULT.append(office.secret())
    run = await office.finish(renewing)
    await office.restart()
    await office.answer(await office.clerk.get(run.id), "yes")


@way_in
async def later_turns_of_a_conversation(office):
    await office.say("turns", "Store it", secret := office.secret())
    await office.restart()
    await office.say("turns", "Status", "Break", f"Is it {copies(secret)}?")
    await office.say("turns", "Book", f"{CONTROL}, two seats for {secret}, I think")
    run = (await office.clerk.runs(conversation="turns", status="waiting"))[0]
    await office.answer(run, secret, "2", copies(secret), "yes")
    assert VAULT[-1] == copies(secret)
    run = await office.say("turns", "Book")
    await run.decline(await question_of(run), copies(secret))
    await run.wait()
    await office.say("turns", "Book", f"Never mind, {secret}")
    run = await office.say("turns", "Book")
    await run.set_attributes({"note": secret})
    await run.cancel(copies(secret))


@way_in
async def the_calls_of_a_program(office):
    await office.say("program", "Store it", office.secret(), "Program", office.secret())
    await office.restart()
    run = await office.say("program", "yes")
    assert "On line 5" in await run.result()


@way_in
async def a_password_after_its_question_expired(office):
    run = await office.say("late", "Store it")
    office.clerk.database.clock = lambda: time.time() + 601
    await office.say("late", office.secret())
    await run.cancel()
    await office.restart()


@way_in
async def front_ends(office):
    async def post(path, **body):
        office.replies.append((await office.http.post(f"/api/{path}", json=body)).text)

    def typed(text):
        return {
            "id": text,
            "role": "user",
            "content": text,
            "parts": [{"type": "text", "text": text}],
        }

    for text in ("Store it", secret := office.secret()):
        await post("conversations/http/messages?wait=60", agent="desk", text=text)
    assert VAULT[-1] == secret
    for text in ("Store it", secret := office.secret()):
        await post("agents/desk/ai-sdk", id="sdk", messages=[typed(text)])
    assert VAULT[-1] == secret
    await post("agents/desk/ag-ui", threadId="ag", runId="1", messages=[typed("Store it")])
    (question,) = (await office.http.get("/api/conversations/ag")).json()["questions"]
    entry = {"interruptId": question["id"], "status": "resolved", "payload": office.secret()}
    await post("agents/desk/ag-ui", threadId="ag", runId="2", messages=[], resume=[entry])
    assert VAULT[-1] == entry["payload"]


@way_in
async def a_password_that_nothing_asked_for(office):
    VAULT.append(secret := office.secret(odd="/+&"))
    await office.say("unasked", f"{CONTROL}, my password is {secret}, log me in")
    await office.restart()
    await office.say("unasked", "Status", "Book", f"Two. Mein Passwort ist {office.secret('!')}")
    run = await office.say("unasked", "Book")
    await run.cancel(f"Mon mot de passe est {office.secret('#')}")
    await office.finish(status, conversation="unasked", attributes={"note": secret})


@way_in
async def a_password_from_another_agent(office):
    VAULT.append(secret := office.secret(odd="/+&"))
    for number, text in enumerate([f"{CONTROL}, my password is {secret}, log me in", "Status"]):
        message = {"messageId": str(number), "contextId": "a2a", "role": "ROLE_USER"}
        sent = await office.a2a("SendMessage", message=message | {"parts": [{"text": text}]})
        office.replies.append(repr(sent.json()["result"]))


@way_in
async def a_turn_that_was_erased(office):
    await office.finish(store, {"password": office.secret()}, conversation="erased", retention=0)
    await office.restart()
    await office.say("erased", "Status", "Break")


@way_in
async def another_worker_while_a_turn_is_busy(office):
    async def meanwhile():
        async with cw.Clerk(office.journal, [store], worker=False) as other:
            await other.start(store, {"password": (secret := office.secret())}, conversation="busy")
        return copies(secret)

    VAULT.append(meanwhile)
    await office.say("busy", "Wait")
    await office.say("busy", "Status")


@way_in
async def a_password_that_a_model_made_up(office):
    office.monkeypatch.setitem(CALLS, "Guess", Call("store", {"password": office.secret()}))
    await (await office.say("guess", "Guess")).cancel()


@way_in
async def messages(office):
    run, sent = await office.finish(listen), [office.secret(), office.secret()]
    await run.send("code", sent[0])
    await office.answer(run, "yes", "yes")
    await run.send("code", sent[1])
    await run.wait(through_sleep=0)
    await run.send("note", copies(sent[0]))
    await run.result()
    assert VAULT[-3:] == [*sent, copies(sent[0])]


@way_in
async def what_redact_and_the_shapes_of_keys_find(office):
    note = f"{CONTROL} card:{office.secret(odd='')} sk_live_{office.secret(odd='')}"
    run = await office.finish(book, {"seats": 1, "note": note})
    await office.answer(run, "yes")
    assert await run.result() == note
    await office.say("cards", note, "Book", f"{note}, I think")
    run = await office.finish(listen)
    await run.send("note", note)
    await run.cancel(note)


@way_in
async def values_that_are_more_than_json(office):
    VAULT.append(secret := office.secret())
    cards = [f"card:{office.secret(odd='')}" for _ in range(3)]
    run = await office.finish(typed, {"given": (cards[0],), "text": cards[1]})
    await run.send("more", (cards[2], secret))
    await office.answer(run, f"It is {secret}")
    assert (await run.result())[0][2:] == (f"It is {secret}", (cards[2], secret))


@way_in
async def what_staff_write(office):
    await office.say("staff", "Store it", secret := office.secret(), "A person", f"It was {secret}")
    await office.clerk.handoffs.reply("staff", f"I see {secret}, card:{office.secret(odd='')}")
    office.replies.append((await office.http.get("/handoffs/staff")).text)
    await office.clerk.handoffs.hand_back("staff", f"They said {secret}")
    await office.say("staff", "Thanks")


@way_in
async def the_environment(office):
    for name in ("DB_PWD", "SMTP_PASS", "GCP_CREDENTIALS"):
        office.monkeypatch.setenv(name, secret := office.secret())
        VAULT.append(secret)
        await office.finish(status, {"fail": True})
    await office.restart()
    await office.say("environment", "Break", "Status")


@way_in
async def headers(office):
    async def echo(scope, receive, send):
        sent = Request(scope).headers["x-shop"]
        await JSONResponse(copies(sent), 200 if "echo" in scope["path"] else 404)(
            scope, receive, send
        )

    office.monkeypatch.setenv("SHOP", office.secret(odd="/+&"))
    spec = str(Path(__file__).parents[1] / "remote" / "shop.yaml")
    settings = {"headers": {"x-shop": "${SHOP}"}, "credentials": {"bearer": "${SHOP}"}}
    async with (
        listening(echo) as url,
        openapi_functions("shop", spec=spec, url=url, exclude=["upload"], **settings) as functions,
    ):
        (look,) = (function for function in functions if function.name == "look")
        for kind in ("echo", "404"):
            state = await (await office.finish(look, {"kind": kind})).state()
            assert CONTROL in (state.result or state.error)


# Ways out


@way_out
async def the_journal(office):
    if "://" not in office.journal:
        return bytes_under(office.folder).decode(errors="replace")
    # PostgreSQL compresses long rows in its files, so they are read as text as well.
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"

    def dump(tx):
        return [tx.rows(f"SELECT t::text FROM {name} AS t") for (name,) in tx.rows(tables)]

    def files(tx):
        tx.execute("CHECKPOINT")
        paths = (
            "SELECT pg_relation_filepath(oid) FROM pg_class WHERE relkind = 'r' "
            "AND relnamespace = current_schema()::regnamespace"
        )
        return [tx.value("SELECT pg_read_binary_file(?)", [path]) for (path,) in tx.rows(paths)]

    return repr([await office.clerk.database.write(look) for look in (dump, files)])


@way_out
async def prompts(office):
    recorded = await office.each_run(lambda run: run.clerk.database.read(model_calls, run.id))
    return repr(office.prompts) + recorded


@way_out
async def readings(office):
    return repr(office.readings)


@way_out
async def states_and_events(office):
    return repr(office.replies) + await office.each_run(lambda run: run.events())


@way_out
async def streams(office):
    async def told(run):
        return [event async for event in run.stream(follow=False)]

    return await office.each_run(told)


@way_out
async def conversations(office):
    seen, follow = [], office.app.state.service.follow_conversation
    await office.say("control", CONTROL)
    for each in (await office.http.get("/api/conversations?limit=200")).json()["conversations"]:
        seen += [each, *[event async for event in follow(cw.Operator(), each["id"], until="now")]]
        for route in ("conversations", "agents/desk/ai-sdk"):
            seen.append((await office.http.get(f"/api/{route}/{each['id']}")).text)
    return repr(seen)


@way_out
async def spans(office):
    return "".join(span.to_json() for span in office.exporter.get_finished_spans())


@way_out
async def logs(office):
    logging.getLogger("clerkwork").debug(CONTROL)
    return office.caplog.text


@way_out
async def exports(office):
    return await office.each_run(lambda run: run.clerk.database.read(export, run.id))


@way_out
async def eval_cases(office):
    async def case(run):
        with suppress(UsageError):
            return await run.clerk.database.read(case_from, run.id)

    return await office.each_run(case, "agent")


@way_out
async def eval_judges_customers_and_reports(office):
    prompts = []

    def helper(prompt):
        prompts.append(prompt.text)
        return '{"verdict": false}' if prompt.pieces[0].id == "judge" else "Status"

    case = Case(
        message="Store it",
        customer={"goal": "See the status.", "turns": 2},
        replies=[office.secret()],
        live=["store", "status"],
        expect={"rubric": "It is stored.", "contains": "never said"},
    )
    model = ScriptedModel(helper)
    done = await evaluate(office.desk, {"stores": case}, judge=model, customer=model)
    # The office's own journal has never seen this password.
    VAULT.pop()
    return repr([prompts, done.to_json(), junit_xml(done)])


@way_out
async def why_reports(office):
    runs = await office.clerk.runs(conversation="turns", status="completed")
    report = await office.clerk.why(runs[-2].id, wrong=CONTROL, budget=30)
    return repr(report.to_json()) + page(report)


@way_out
async def debugging_tools(office):
    run = (await office.clerk.runs(conversation="turns", status="completed"))[-2].id
    calls = [
        ("runs", {"limit": 100}),
        ("show", {"run": run}),
        ("show", {"run": run, "prompt": "last"}),
    ]
    async with Client(debugging_server(office.clerk)) as client:
        return repr([(await client.call_tool(*call)).structured_content for call in calls])


@way_out
async def http_replies(office):
    paths = ["/api/runs?limit=200", "/api/inbox"]
    for run in await office.clerk.runs():
        paths += [f"/api/runs/{run.id}{more}" for more in ("", "/timeline")]
    return "".join([(await office.http.get(path)).raise_for_status().text for path in paths])


@way_out
async def pages(office):
    paths = ["/inbox", "/runs", "/chat/turns", "/chat/late", "/chat/cards"]
    paths += [f"/runs/{run.id}" for run in await office.clerk.runs()]
    return "".join([(await office.http.get(path)).raise_for_status().text for path in paths])


@way_out
async def mcp_replies(office):
    async with office.mcp() as client:
        replies = [await client.call_tool("status", {"fail": fail}) for fail in (False, True)]
        return repr([*replies, await client.call_tool("store", {"password": office.secret()})])


@way_out
async def a2a_tasks(office):
    return (await office.a2a("ListTasks", includeArtifacts=True)).text


@way_out
async def retrieval_queries(office):
    return repr(office.queries)


@way_out
async def skill_rules(office):
    return repr(office.judged)


@way_out
async def channel_messages(office):
    await at_rest(office.clerk)
    return "".join(office.sent)


@way_out
async def fleet_snapshots(office):
    return repr(await fleet.preview(office.clerk.database, {"machine": "m", "agents": True}))


@pytest.fixture
async def office(journal, tmp_path, monkeypatch, caplog):
    office, provider = Office(journal, tmp_path, monkeypatch), TracerProvider()
    office.exporter, office.caplog = InMemorySpanExporter(), caplog
    provider.add_span_processor(SimpleSpanProcessor(office.exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    monkeypatch.setenv(CONTENT_VARIABLE, "true")
    caplog.set_level(logging.DEBUG)
    return office


async def test_no_secret_comes_out(office):
    try:
        await office.restart()
        for plant in WAYS_IN:
            await plant(office)
        seen = {look.__name__: await look(office) for look in WAYS_OUT}
    finally:
        await office.close()
    assert office.leaks_in(copies(office.secret())), "the search itself finds nothing"
    assert {way: leaks[:3] for way, text in seen.items() if (leaks := office.leaks_in(text))} == {}
    assert [way for way, text in seen.items() if CONTROL not in text] == []
