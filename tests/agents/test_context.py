"""Facts, skills, retrieval, memory and redaction, with scripted models."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bytes_under
from support.agents import Script, assert_recorded_as_seen, ids, question_of, recorded
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents.prompt.retrieval import PASSAGE_LENGTH, Passage, split
from clerkwork.errors import UsageError
from clerkwork.secrets.redact import redact_text
from clerkwork.testing import Call, ScratchClerk

ANA, BEN = cw.Principal("ana", roles=["gold"]), cw.Principal("ben")
KEY = "sk-proj-" + "Ab3" * 12


async def test_facts_retrieval_and_the_model_can_depend_on_the_call():
    async def balance(call):
        return f"The balance is {call.deps[call.principal.id]}."

    class Own:
        async def search(self, query, limit, call):
            return [Passage(f"{query} for {call.principal.id}, {n}", "crm", n) for n in (1, 2)]

    def is_gold(call):
        return "gold" in call.principal.roles

    big, small = Script("Hi", name="big"), Script("Hi", name="small")
    agent = cw.Agent(
        "desk",
        model=lambda call: big if is_gold(call) else small,
        facts={"balance": balance, "perk": cw.Fact("Returns are free.", when=is_gold)},
        retrieval=Own(),
        limits=cw.Limits(passages=1),
    )
    async with ScratchClerk([agent], deps={"ana": 5, "ben": 7}) as clerk:
        for person, model in [(ANA, big), (BEN, small)]:
            await (run := await clerk.start(agent, "Help", principal=person)).result()
            await assert_recorded_as_seen(model, run)
        (call,) = await recorded(run)
    assert big.saw("fact") == ["The balance is 5.", "Returns are free."]
    assert (small.saw("fact"), small.saw("passage")) == (["The balance is 7."], ["Help for ben, 1"])
    assert [(p.id, p.left_out) for p in call.omitted] == [
        ("fact:perk", "not selected"),
        ("passage:crm:2", "not selected"),
    ]


async def test_a_fact_that_cannot_be_computed_is_named():
    agent = cw.Agent("desk", model=Script("Hi"), facts={"stock": lambda call: 1 / 0})
    async with ScratchClerk([agent]) as clerk:
        state = await (await clerk.start(agent, "Hi")).wait()
    assert state.error == "`fact:stock` failed. ZeroDivisionError: division by zero"


async def test_a_skill_brings_its_instructions_and_functions_on_demand_and_stays_loaded():
    skill = cw.Skill("freight", "Heavy parcels.", "Always mention customs.", [quote_shipping])
    quote = Call("quote_shipping", {"mode": "air", "weight": 10})
    model = Script(quote, Call("load_skill", {"name": "freight"}), quote, "42")
    async with ScratchClerk([cw.Agent("desk", model=model, skills=[skill])]) as clerk:
        runs = [await clerk.start("desk", text, conversation="c") for text in ("10 kg", "Thanks")]
        await runs[1].result()
        await assert_recorded_as_seen(model, *runs)
        assert ids((await recorded(runs[0]))[0].omitted) == ["skill:freight"]
    assert "Heavy parcels." in model.prompts[0].text
    assert ["customs." in prompt.text for prompt in model.prompts] == [
        False,
        False,
        True,
        True,
        True,
    ]
    assert [len(prompt.tools) for prompt in model.prompts] == [1, 1, 2, 2, 2]
    too_soon, _, price = model.saw("result")
    assert "load_skill first" in too_soon
    assert "42.00" in price


def test_documents_are_searched_and_followed(tmp_path):
    (tmp_path / "deep").mkdir()
    text = "\ufeff# Hours\r\n\r\nWe open at nine.\r\n\r\n# Refunds\r\n\r\nA café refunds in 30 days.\r\n"
    (tmp_path / "deep" / "Policy.MD").write_bytes(text.encode())
    (tmp_path / "jp.txt").write_text("返金は三十日以内です。", encoding="utf-8")
    (tmp_path / ".env").write_text("refund=secret")
    documents = cw.Documents(tmp_path, name="docs")
    (found,) = documents.search('Can I be "refunded" AND NOT (at the cafe*)?', 5)
    assert found == Passage("# Refunds\n\nA café refunds in 30 days.", "docs/deep/Policy.MD", 5)
    assert [passage.source for passage in documents.search("返金できますか", 5)] == ["docs/jp.txt"]
    assert documents.search("?! the", 5) == []
    (tmp_path / "deep" / "Policy.MD").unlink()
    (tmp_path / "new.md").write_text("No refunds.")
    assert [passage.text for passage in documents.search("refund", 5)] == ["No refunds."]


@given(st.lists(st.sampled_from(["# H\n", "\n", "word ", "x" * 700, "End. ", " "]), max_size=40))
def test_passages_cover_a_document_and_know_their_lines(parts):
    document = "".join(parts)
    passages = split(document)
    assert "".join("".join(text for *_, text in passages).split()) == "".join(document.split())
    for line, _, text in passages:
        assert len(text) <= PASSAGE_LENGTH
        assert text.split("\n")[0] in document.split("\n")[line - 1]


async def test_memory_is_scoped_by_principal_and_honours_retention(journal):
    def script(prompt):
        verb, _, note = prompt.pieces[-1].text.partition(" ")
        return Call(verb, {"note": note}) if verb in ("remember", "forget") else "Yes."

    model = Script(script)
    async with cw.Clerk(journal, [cw.Agent("desk", model=model, memory=True)]) as clerk:

        async def notes(person, *messages, **terms):
            for message in messages:
                await (await clerk.start("desk", message, principal=person, **terms)).result()
            await (await clerk.start("desk", "Hello", principal=person)).result()
            return model.saw("memory")

        assert await notes(ANA, "remember Likes tea.", "remember Is left-handed.") == [
            "Likes tea.",
            "Is left-handed.",
        ]
        assert await notes(BEN) == await notes(None) == []
        assert not model.prompts[-1].tools
        assert await notes(ANA, "remember Is ill.", "remember Likes tea.", retention=0) == [
            "Likes tea.",
            "Is left-handed.",
        ]
        assert await notes(ANA, "forget likes tea.") == ["Is left-handed."]
        await clerk.forget(principal="ana")
        assert await notes(ANA) == []


async def test_redaction_comes_before_the_journal_and_the_model(tmp_path):
    got = []

    @cw.function
    def find(email: str) -> dict:
        got.append(email)
        return {"friend": "ben@example.com"}

    def redact(text):
        return re.sub(r"\w+@example\.com", "[email]", text)

    model = Script(Call("find", {}), Call("find", {}), "Found.")
    agent = cw.Agent("desk", model=model, functions=[find])
    async with cw.Clerk(tmp_path / "runs.db", [agent], redact=redact) as clerk:
        run = await clerk.start(agent, f"I am ana@example.com and my key is {KEY}")
        await run.answer(await question_of(run), "cy@example.com")
        await run.decline(await question_of(run), f"No, but here is {KEY}")
        await run.result()
        await assert_recorded_as_seen(model, run)
    assert got == ["cy@example.com"]
    assert model.saw("message") == ["I am [email] and my key is ********"]
    seen = model.prompts[-1].text.encode() + bytes_under(tmp_path)
    assert b"@example.com" not in seen
    assert KEY.encode() not in seen


async def test_a_workflows_message_is_cleaned_before_the_model_sees_it():
    agent = cw.Agent(
        "desk",
        model=(model := Script(Call("quote_shipping", {}), "No.")),
        functions=[quote_shipping],
    )

    @cw.workflow
    async def relay(ctx: cw.Context) -> str:
        return await ctx.call(agent, f"Use {KEY}")

    async with ScratchClerk([relay]) as clerk:
        run = await clerk.start(relay)
        await run.decline(await question_of(run))
        await run.result()
        await assert_recorded_as_seen(model, *await clerk.runs(parent=run.id))
    assert model.saw("message") == ["Use ********"]


def test_well_known_keys_are_masked_and_ordinary_words_are_not():
    keys = [
        KEY,
        "sk-ant-api03-" + "x" * 40,
        "AKIA" + "A" * 16,
        "ghp_" + "a1" * 18,
        "AIza" + "b" * 35,
    ]
    keys += ["xoxb-" + "1" * 12 + "-abc", "sk_live_" + "c" * 24, "-----BEGIN PRIVATE KEY-----\nabc"]
    assert {redact_text(f"key: {key}") for key in keys} == {"key: ********"}
    ordinary = "A risk-free-and-very-long-hyphenated-word, sk-learn, order A-17, 4,500 kg"
    ordinary += ", task-0123456789012345678901"
    assert redact_text(ordinary) == ordinary


async def test_a_file_that_cannot_be_attached_is_refused(tmp_path):
    async with ScratchClerk([cw.Agent("desk", model=Script("Hi"))]) as clerk:
        for name, words in [("a.exe", "cannot be attached"), ("absent.png", "cannot be read")]:
            with pytest.raises(UsageError, match=words):
                await clerk.start("desk", ["Look", tmp_path / name])
