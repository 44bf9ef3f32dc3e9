"""A rule that would not be read stops the folder from loading. The models are scripted."""

import pytest
from support.agents import Script

from clerkwork.errors import UsageError
from clerkwork.folder import open_folder

WHEN = "def when(call):\n    return False\n"


async def load(folder, head="", body="Do it.", files=()):
    text = f"---\ndescription: >\n  Late.\n{head}\n---\n{body}"
    for name, content in {"SKILL.md": text, **dict(files)}.items():
        (file := folder / "skills" / "late" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    async with open_folder(folder, model=Script()) as opened:
        return opened.agent.parts.skills["late"]


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("afer: track", "line 4: `afer` is not read. Did you mean `after`"),
        ("Atfer: track", "mean `after`"),
        ("than: b", "mean `then`"),
        ("load-after: track", "mean `after`"),
        ("when: call.principal.id == 'boss'", "when.py"),
        ("wehn: late", "when.py"),
        ("after:", "line 4: `after` is empty"),
        ("then: []", "`then` is empty"),
        ("then: a\nThen: b", "line 5: `then` is given twice"),
        ("  after: track", "line 4: `after` is not read here"),
        ("metadata:\n  then: [a, b]", "line 5: `then` is not read here"),
        ("metadata: {after: track}", "`after` is not read here"),
        ("metadata:\n  when: call.principal", "when.py"),
    ],
)
async def test_a_mistaken_key_is_an_error(tmp_path, head, message):
    with pytest.raises(UsageError, match=message):
        await load(tmp_path, head)


async def test_a_rule_below_the_front_matter_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="line 7: `after` is not read here"):
        await load(tmp_path, body="\nafter: track\nDo it.")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("rule.py", WHEN),
        ("rule.py", "when = lambda call: False"),
        ("when.py.txt", WHEN),
        ("functions/when.py", WHEN),
        ("scripts/rule.py", f"async {WHEN}"),
        ("../late.py", WHEN),
        ("when.py", "when = None"),
        ("when.py", f"after = 'track'\n{WHEN}"),
    ],
)
async def test_a_condition_that_would_not_be_read_is_an_error(tmp_path, name, code):
    with pytest.raises(UsageError, match=name.rpartition("/")[2]):
        await load(tmp_path, files={name: code})


async def test_a_skill_that_was_written_for_another_program_loads(tmp_path):
    keys = "license compatibility allowed-tools when_to_use whenToUse agent author theme filter"
    head = "".join(f"{key}: x\n" for key in keys.split())
    head += "examples:\n  - when: a parcel is late\n    then: say sorry to them"
    files = {
        "convert.py": "when = None\nwhen = now()\nraise SystemExit",
        "scripts/dates.py": "def when(stamp): print stamp",
        "when.md": "When to use it.",
    }
    skill = await load(tmp_path, head, "When: a parcel is late.\nthen: apologise", files)
    assert not skill.has_rule
