import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import Script, ids
from support.shipping import quote_shipping

import clerkwork as cw
from clerkwork.agents.definition.comparison import compared
from clerkwork.errors import ContractError


def refusal(*arguments):
    with pytest.raises(ContractError) as caught:
        cw.Recipe(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    "id",
    ["support-desk", "triage", "oauth2", "s3-archive", "sha256", "triage2", "v", "a-2-b", "a" * 64],
)
def test_good_ids(id):
    assert cw.Recipe.is_id(id)
    assert cw.Recipe(id, "1.0.0").id == id


@pytest.mark.parametrize(
    ("id", "rule", "better"),
    [
        (None, "not a string", None),
        (b"desk", "not a string", None),
        ("", "empty", None),
        ("a" * 65, "too long: 65", None),
        (" desk", "outer spaces", "desk"),
        ("desk\n", "outer spaces", "desk"),
        ("SupportDesk", "upper case", "support-desk"),
        ("HTTPDesk", "upper case", "http-desk"),
        ("support desk", "inner spaces", "support-desk"),
        ("2fast", "start with a letter", None),
        ("-desk", "start with a letter", "desk"),
        ("desk-", "trailing hyphen", "desk"),
        ("support--desk", "double hyphen", "support-desk"),
        ("support_desk", "character other than", "support-desk"),
        ("café", "character other than", "cafe"),
        ("desk-٢", "character other than", None),
        ("support-desk-2", "version suffix", "support-desk"),
        ("support-desk-v2", "version suffix", "support-desk"),
        ("desk-07", "version suffix", "desk"),
        ("desk-v1-2", "version suffix", "desk"),
        ("v2", "version suffix", None),
    ],
)
def test_a_refusal_names_the_call_the_value_the_rule_and_the_fix(id, rule, better):
    message = refusal(id, "1.0.0")
    assert not cw.Recipe.is_id(id)
    assert all(part in message for part in ["Recipe()", repr(id), rule])
    assert (f"Use {better!r}" if better else "Use a name such as") in message
    assert ("raise the version" in message) == (rule == "version suffix")


@given(st.text("abvV-2 _é\n", max_size=8) | st.text() | st.none() | st.binary() | st.floats())
def test_the_predicate_agrees_with_the_grammar_and_each_fix_is_valid(value):
    words = isinstance(value, str) and re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", value)
    valid = bool(words) and len(value) <= 64 and not re.fullmatch(r"v?\d+", value.split("-")[-1])
    assert cw.Recipe.is_id(value) == valid
    if not valid and (fix := re.search(r"\. Use '([^']*)'[ a-z]*\.$", refusal(value, "1.0.0"))):
        assert cw.Recipe.is_id(fix[1])


def test_the_predicate_survives_a_hostile_value():
    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError

        __repr__ = __str__ = __len__ = __bool__ = None

    assert not cw.Recipe.is_id(Hostile())
    assert "not a string" in refusal(Hostile(), "1.0.0")


def test_versions_are_strict_semver():
    for version in ["0.0.0", "1.2.3-rc.1", "1.0.0-0A.is.legal", "1.2.3+build.007", "1.0.0-x-y.0"]:
        assert cw.Recipe("desk", version).version == version
    for version in [
        "1.2",
        "v1.2.3",
        "latest",
        "01.2.3",
        "1.2.3-01",
        "1.2.3\n",
        "1.2.3+",
        "١.2.3",
        1.2,
    ]:
        assert "SemVer" in refusal("desk", version)
    assert "'1.2.0'" in refusal("desk", "v1.2")


@pytest.mark.parametrize(
    "part",
    [
        {"functions": [quote_shipping]},
        {"facts": {"hours": "Nine."}},
        {"skills": [cw.Skill("x", "X.")]},
    ],
)
def test_two_sources_of_one_name_are_both_named(part):
    outer = cw.Recipe("outer", "2.0.0", recipes=[cw.Recipe("inner", "1.0.0", **part)])
    with pytest.raises(ContractError) as caught:
        cw.Agent("desk", model="test:x", recipes=[outer], **part)
    assert "agent `desk` > recipe `outer` 2.0.0 > recipe `inner` 1.0.0, and agent `desk`." in str(
        caught.value
    )


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (cw.Recipe("base", "1.1.0"), "Two versions"),
        (cw.Recipe("base", "1.0.0", instructions="!"), "different"),
    ],
)
def test_one_id_means_one_recipe(other, problem):
    left = cw.Recipe("left", "1.0.0", recipes=[cw.Recipe("base", "1.0.0")])
    with pytest.raises(ContractError, match=f"{problem}.*`left`.*`right`"):
        cw.Agent(
            "desk", model="test:x", recipes=[left, cw.Recipe("right", "1.0.0", recipes=[other])]
        )


async def test_a_shared_base_comes_once_and_runs_are_found_by_recipe(journal):
    base = cw.Recipe("base", "1.0.0", instructions="Be kind.", functions=[quote_shipping])
    left = cw.Recipe("left", "1.2.0", facts={"hours": "Nine."}, recipes=[base])
    right = cw.Recipe("right", "0.1.0", recipes=[base])
    agent = cw.Agent(
        "desk", model=(model := Script("Hi")), instructions="Go.", recipes=[left, right]
    )
    async with cw.Clerk(journal, [agent]) as clerk:
        state = await (await clerk.start(agent, "Hello")).wait()
        found = [
            len(await clerk.runs(recipe=r)) for r in ("base", "left@1.2.0", "left@2.0.0", "no")
        ]
    pieces = model.prompts[0].pieces
    assert ids(pieces) == ["instructions:base", "instructions", "fact:hours", "message"]
    assert [piece.origin.recipe for piece in pieces] == ["base", None, "left", None]
    assert found == [1, 1, 0, 0]
    assert state.manifest["recipes"] == {"left": "1.2.0", "base": "1.0.0", "right": "0.1.0"}
    assert set(state.manifest["pieces"]) == set(ids(pieces)[:-1])
    assert list(state.manifest["contracts"]) == ["quote_shipping"]


async def test_compare_finds_a_prompt_edited_under_the_same_version(tmp_path):
    for id, days, temperature in [("a", 30, 0), ("b", 14, 1), ("c", 14, 1)]:
        policy = cw.Recipe("policy", "1.0.0", instructions=f"Be kind.\nRefund for {days} days.")
        agent = cw.Agent(
            "desk", model=Script("Hi"), recipes=[policy], settings={"temperature": temperature}
        )
        async with cw.Clerk(tmp_path / "runs.db", [agent]) as clerk:
            await (await clerk.start(agent, "Hello", id=id)).result()
    async with cw.Clerk(tmp_path / "runs.db", worker=False) as clerk:
        setting, piece = await clerk.database.read(compared, "a", "b")
        assert await clerk.database.read(compared, "b", "c") == []
    assert setting.summary == "settings temperature: 0 -> 1"
    assert "policy is 1.0.0 in both" in piece.summary
    assert piece.diff == [" Be kind.", "-Refund for 30 days.", "+Refund for 14 days."]
