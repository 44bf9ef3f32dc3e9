"""Skills that a rule loads, and skills that follow others. The models are scripted."""

import pytest
from support.agents import Script, assert_recorded_as_seen, ids, question_of

import clerkwork as cw
from clerkwork.errors import ContractError, RunFailed
from clerkwork.folder import open_folder
from clerkwork.testing import Call, ScriptedModel


@cw.function
def look_up(order: int) -> dict:
    return {"late": order == 7}


@cw.function
def give_voucher() -> str:
    return "given"


def skill(name, *functions, **rules):
    return cw.Skill(name, f"About {name}.", f"Do {name}.", functions, **rules)


def skills_in(model):
    return [[id[6:] for id in ids(p.pieces) if id.startswith("skill:")] for p in model.prompts]


def load(name):
    return Call("load_skill", {"name": name})


async def converse(journal, agent, *messages, **options):
    """Gives what each step that applied the rules loaded."""
    async with cw.Clerk(journal, [agent]) as clerk:
        runs, entries = [], []
        for text in messages:
            runs.append(await clerk.start(agent, text, conversation="c", **options))
            await runs[-1].result()
            entries += (await runs[-1].timeline()).entries
        await assert_recorded_as_seen(agent.model, *runs)
    return [entry.result for entry in entries if entry.kind == "skill rules"]


async def test_when_loads_a_skill_once_and_it_stays(journal):
    async def is_gold(call):
        return "gold" in call.principal.roles

    angry = skill("angry", when=lambda call, message: "!" in message)
    agent = cw.Agent("desk", model=Script("Yes."), skills=[skill("gold", when=is_gold), angry])
    principal = cw.Principal("ana", roles={"gold"})
    loaded = await converse(journal, agent, "Hi", "Now!", "Now!", "Thanks", principal=principal)
    assert loaded == [["gold"], ["angry"]]
    assert skills_in(agent.model) == [["gold"], *[["gold", "angry"]] * 3]
    assert not agent.model.prompts[-1].tools


async def test_the_model_can_neither_load_nor_use_a_skill_whose_rule_says_no(tmp_path):
    model = Script([load("late"), Call("give_voucher")], "No.")
    skills = [skill("late", give_voucher, when=lambda call: False), skill("returns")]
    await converse(tmp_path / "runs.db", cw.Agent("desk", model=model, skills=skills), "Hi")
    assert model.saw("result") == [
        "There is no such skill. Choose from returns.",
        "There is no function `give_voucher`. Use load_skill.",
    ]
    assert "About late" not in model.prompts[0].text and '"late"' not in model.prompts[0].text


async def test_after_waits_for_a_result_that_meets_the_condition(tmp_path):
    late = skill("late", give_voucher, after=look_up, when=lambda call, result: result["late"])
    calls = [Call("look_up", {"order": 1}), Call("look_up", {"order": 7}), Call("give_voucher")]
    agent = cw.Agent("desk", model=Script(*calls, "Sorry."), functions=[look_up], skills=[late])
    assert await converse(tmp_path / "runs.db", agent, "Hi") == [["late"]]
    assert skills_in(agent.model) == [[], [], ["late"], ["late"]]
    assert agent.model.saw("result")[-1] == "given"


async def test_a_sub_agents_answer_is_a_result_and_a_failure_is_none(tmp_path):
    @cw.function
    def broken() -> None:
        raise ValueError

    helper = cw.Agent("helper", model=Script("Fraud."))
    model = Script([Call("helper", {"message": "Check"}), Call("broken")], "No.")
    skills = [skill("fraud", after="helper"), skill("other", after=[broken])]
    agent = cw.Agent("desk", model=model, functions=[helper, broken], skills=skills)
    assert await converse(tmp_path / "runs.db", agent, "Hi") == [["fraud"]]


async def test_a_skill_that_follows_another_waits_for_it(tmp_path):
    skills = [skill("audit", when=lambda call: True), skill("refund")]
    skills.append(skill("triage", then=skills))
    model = Script(load("refund"), load("triage"), load("refund"), "Done.")
    agent = cw.Agent("desk", model=model, skills=skills)
    assert await converse(tmp_path / "runs.db", agent, "Hi") == [["audit"]]
    assert model.saw("result")[0] == "There is no such skill. Choose from triage."
    assert skills_in(model)[1:] == [
        ["triage:offer"],
        ["audit", "refund:offer", "triage"],
        ["audit", "refund", "triage"],
    ]


async def test_a_rule_that_raises_fails_the_run(tmp_path):
    agent = cw.Agent("desk", model=Script("Hi"), skills=[skill("odd", when=lambda call: 1 / 0)])
    with pytest.raises(RunFailed, match="The `when` of the skill `odd` failed"):
        await converse(tmp_path / "runs.db", agent, "Hi")


@pytest.mark.parametrize("had_rule", [True, False])
async def test_a_waiting_run_survives_a_deploy_that_adds_or_removes_a_rule(tmp_path, had_rule):
    def desk(model, has_rule):
        rule = {"when": lambda call: True} if has_rule else {}
        return cw.Agent("desk", model=model, functions=[look_up], skills=[skill("gold", **rule)])

    async with cw.Clerk(tmp_path / "runs.db", [desk(Script(Call("look_up")), had_rule)]) as clerk:
        question = await question_of(await clerk.start("desk", "Hi", id="r"))
    model = Script("Done.")
    async with cw.Clerk(tmp_path / "runs.db", [desk(model, not had_rule)]) as clerk:
        await (run := await clerk.get("r")).answer(question, "7")
        assert await run.result() == "Done."
    assert skills_in(model) == [["gold"]]


async def test_why_names_a_skill_that_a_rule_loaded(tmp_path):
    model = ScriptedModel(lambda prompt: "It is free." if "Do gold" in prompt.text else "Pay.")
    agent = cw.Agent("desk", model=model, skills=[skill("gold", when=lambda call: True)])
    async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
        await (run := await clerk.start(agent, "How much?")).result()
        report = await clerk.why(run.id, wrong="free", model=model)
    assert [culprit.id for finding in report.findings for culprit in finding.pieces] == [
        "skill:gold"
    ]


@pytest.mark.parametrize(
    ("skills", "problem"),
    [
        (lambda: [skill("a", after="lookup")], "not a function of the agent.*`look_up`"),
        (lambda: [skill("a", give_voucher, after=give_voucher)], "only it brings"),
        (lambda: [skill("a", then="b")], "not a skill of the agent"),
        (lambda: [skill("a", then="b"), skill("b", then="a")], "Nothing can load `a`, `b`"),
        (lambda: [skill("a", when="gold")], "is a function of the `CallContext`"),
        (lambda: [skill("a", when=lambda: True)], "is a function of the `CallContext`"),
        (lambda: [skill("a", after=print)], "takes functions or their names"),
    ],
)
def test_a_rule_that_could_never_work_is_refused(skills, problem):
    with pytest.raises(ContractError, match=problem):
        cw.Agent("desk", model=Script(), functions=[look_up], skills=skills())


@pytest.mark.parametrize("then", ["then: [b, c]", "Then: b, c", "then:\r\n  - b\r\n  - c"])
async def test_a_folder_has_the_same_rules(tmp_path, then):
    files = {
        "agent.toml": "[limits]\nfunctions = 0",
        "functions/f.py": "import clerkwork as cw\n@cw.function\ndef check() -> int:\n  return 7",
        "skills/a/SKILL.md": f"---\ndescription: A.\nafter: check\n{then}\n---\nDo a.",
        "skills/a/when.py": "def when(call, result):\n  return result == 7",
        "skills/b/SKILL.md": "---\ndescription: B.\n---\nDo b.",
        "skills/c/SKILL.md": "---\ndescription: C.\n---\nDo c.",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    model = Script(Call("find_functions", {"query": "check"}), Call("check"), "Done.")
    async with open_folder(tmp_path, model=model) as folder:
        await converse(tmp_path / "runs.db", folder.agent, "Hi")
    assert skills_in(model) == [[], [], ["a", "b:offer", "c:offer"]]
