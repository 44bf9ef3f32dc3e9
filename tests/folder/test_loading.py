import os

import pytest
from support.agents import Script

from clerkwork.errors import UsageError
from clerkwork.folder.checking import check_folder
from clerkwork.folder.code import names_in
from clerkwork.folder.loading import load_recipe, open_folder
from clerkwork.testing import ScratchClerk


def function(name, description="", signature="order: str"):
    body = f'def {name}({signature}) -> str:\n    """{description}"""\n'
    return f"import clerkwork as cw\n\n@cw.function\n{body}"


SCHEDULE = 'model = "test"\n[schedules.nightly]\ncron = "0 0 * * *"\nmessage = "Hello"\n'
WHOLE = {
    "agent.toml": """\
        recipes = ["policy"]
        [settings]
        temperature = 0
        [limits]
        turns = 5
        [schedules.morning]
        cron = "0 9 * * *"
        message = "Good morning"
    """,
    "instructions.md": "\n\nBe a clerk.\nBe brief.\n",
    "facts/hours.md": "We open at nine.\n",
    "facts/visitor.py": "def fact(call):\n    return f'This is {call.run_id}.'\n",
    "functions/finding.py": function("find"),
    "functions/survey.yaml": "inputs: {type: object, properties: {stars: {type: integer}}}\n",
    "documents/guide.md": "# Intro\nHello.\n\n# Refunds\nRefunds take a week.\n",
    "skills/damage/SKILL.md": "---\nname: damage\ndescription: >\n  Broken\n  things.\n---\n\nSay sorry.\n",
    "skills/damage/functions/claiming.py": function("claim"),
    "recipes/policy/recipe.toml": 'version = "1.2.0"\nrecipes = ["base"]\n',
    "recipes/policy/facts/window.md": "\nThirty days.\n",
    "recipes/base/recipe.toml": 'version = "1.0.0"\n',
    "recipes/base/instructions.md": "Be kind.\n",
    "agents/checker/instructions.md": "Check it.\n",
}


def as_saved_on_windows(files):
    names = {
        "instructions.md": "Instructions.MD",
        "skills/damage/SKILL.md": "skills/damage/skill.md",
    }
    return {
        names.get(name, name): b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
        for name, text in files.items()
    } | {"facts/.DS_Store": b"\x00\xff", "facts/~$hours.md": b"\xff", "skills/.git/x": b""}


@pytest.mark.parametrize("files", [WHOLE, as_saved_on_windows(WHOLE)], ids=["clean", "windows"])
async def test_every_part_reaches_the_model_with_its_file_and_line(write, files):
    model = Script("Hello.")
    async with (
        open_folder(write(files), model=model) as folder,
        ScratchClerk(folder.targets) as clerk,
    ):
        await (await clerk.start("agent", "About my refund", id="r1")).result()
    (prompt,) = model.prompts
    assert [
        (p.text, p.origin.file.lower(), p.origin.line, p.origin.recipe) for p in prompt.pieces[:-2]
    ] == [
        ("Be kind.", "recipes/base/instructions.md", 1, "base"),
        ("Be a clerk.\nBe brief.", "instructions.md", 3, None),
        ("Thirty days.", "recipes/policy/facts/window.md", 2, "policy"),
        ("We open at nine.", "facts/hours.md", 1, None),
        ("This is r1.", "facts/visitor.py", None, None),
        ("# Refunds\nRefunds take a week.", "documents/guide.md", 4, None),
    ]
    skill = folder.agent.parts.skills["damage"]
    assert (skill.description, skill.instructions, skill.origin.line) == (
        "Broken things.",
        "Say sorry.",
        8,
    )
    assert [tool.name for tool in prompt.tools] == ["find", "survey", "checker", "load_skill"]
    assert (prompt.settings, folder.agent.limits.turns) == ({"temperature": 0}, 5)
    assert [(s.name, s.arguments) for s in folder.schedules] == [
        ("morning", {"message": "Good morning"})
    ]


async def test_functions_alone_need_no_model_and_a_recipe_loads_by_itself(write):
    path = write(WHOLE | {"agent.toml": ""})
    async with open_folder(path) as folder:
        assert (folder.agent, [t.name for t in folder.targets]) == (
            None,
            ["find", "survey", "claim"],
        )
    assert [base.id for base in load_recipe(path / "recipes" / "policy").recipes] == ["base"]


async def test_env_is_read_and_the_environment_wins(write, monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "DESK_SPARE": "b:outer"})
    config = 'model = "${DESK_MAIN}"\nfallbacks = ["${DESK_SPARE}", "${DESK_LAST:-c:default}"]'
    path = write(
        {"agent.toml": config, ".env": b'export DESK_MAIN="a:file"\r\nDESK_SPARE=b:file\r\n'}
    )
    async with open_folder(path) as folder:
        assert [folder.agent.choice, *folder.agent.fallbacks] == ["a:file", "b:outer", "c:default"]


BROKEN = {
    "agent.toml": """\
        modle = "a:b"
        temperature = 0
        model = "${NO_SUCH_MODEL}"
        recipes = ["polcy", "Loop"]
        memory = "yes"

        [limits]
        turns = 0
        [settings]
        max_token = 5
        [schedules.nightly]
        cron = "0 0 * * *"
        target = "fnd"
        [mcp.files]
        command = "server"
        env = { TOKEN = "${NO_SUCH_TOKEN}" }
    """,
    "functions/a_first.py": function("find", "Look up an order by its number."),
    "functions/b_second.py": "\n" + function("fetch", "Looks up the order by its number"),
    "functions/c_third.py": function("find"),
    "functions/d_fourth.py": "x = 1\ndef oops(:\n",
    "functions/e_fifth.py": "import os\nos.environ['NO_SUCH_KEY']\n",
    "functions/f_sixth.py": function("untyped", signature="order"),
    "facts/latin.md": b"caf\xe9",
    "skills/one/SKILL.md": "---\nname: one\ndescription: Use when: always\n---\n",
    "skills/two/SKILL.md": "---\ndescription: Two.\nname: three\n---\n",
    "recipes/policy/recipe.toml": 'version = "1.0.0"',
    "recipes/Loop/recipe.toml": 'recipes = ["Loop"]\nversion = "1.2"\n',
    "agents/helper/agent.toml": 'model = "nobody:x"\nlimits = \n',
    "instruction.md": "Hello.",
}
FOUND = [
    ("agent.toml", 1, "Did you mean `model`?"),
    ("agent.toml", 2, "under [settings]"),
    ("agent.toml", 3, "NO_SUCH_MODEL is not set"),
    ("agent.toml", 4, "Did you mean `policy`?"),
    ("agent.toml", 5, "true or false"),
    ("agent.toml", 8, "from 1 up"),
    ("agent.toml", 10, "Did you mean `max_tokens`?"),
    ("agent.toml", 16, "NO_SUCH_TOKEN"),
    ("agents/helper/agent.toml", 2, "Not TOML"),
    ("facts/latin.md", None, "UTF-8"),
    ("functions/b_second.py", 4, "`fetch` and `find` are described nearly alike"),
    ("functions/c_third.py", 3, "also defined in functions/a_first.py, line 3"),
    ("functions/d_fourth.py", 2, "syntax error"),
    ("functions/e_fifth.py", 2, "NO_SUCH_KEY is not set"),
    ("functions/f_sixth.py", 3, "has no type"),
    ("recipes/Loop/recipe.toml", None, "Use 'loop'"),
    ("recipes/Loop/recipe.toml", 1, "includes itself"),
    ("recipes/Loop/recipe.toml", 2, "SemVer"),
    ("skills/one/SKILL.md", 3, "in quotes"),
    ("skills/two/SKILL.md", 3, "Make them agree"),
    ("agent.toml", 4, "`policy` is not used"),
    ("instruction.md", None, "Did you mean `instructions.md`?"),
]


async def test_check_finds_every_problem_with_its_file_and_line(write):
    _, problems = await check_folder(path := write(BROKEN))
    places = [(problem.file.relative_to(path).as_posix(), problem.line) for problem in problems]
    assert places == [(file, line) for file, line, _ in FOUND], "\n".join(map(str, problems))
    for problem, (*_, words) in zip(problems, FOUND, strict=True):
        assert words in str(problem)
    with pytest.raises(UsageError, match=r"line 1.*`clerkwork check` lists all"):
        async with open_folder(path):
            pass


async def test_a_schedule_must_start_something_that_is_there(write):
    config = '[schedules.nightly]\ncron = "0 0 * * *"\ntarget = "fnd"\n'
    config += '[schedules.odd]\ncron = "x"\ntarget = "find"'
    _, problems = await check_folder(
        write({"agent.toml": config, "functions/f.py": function("find")})
    )
    assert [problem.line for problem in problems] == [1, 4]
    assert "Did you mean `find`?" in str(problems[0])


@pytest.mark.parametrize(
    ("file", "content", "line", "words", "warning"),
    [
        ("agent.toml", 'recipes = ["a\\u0000"]', 1, "cannot be read", False),
        ("agent.toml", f'documents = "{"a" * 300}"', 1, "cannot be read", False),
        ("agent.toml", f"a = {'[' * 2000}", None, "nested too deeply", False),
        ("agent.toml", "memory = true".encode("utf-16"), None, "UTF-8", False),
        ("agent.toml", "[settings]\nreasoning_effort = 1", 2, "openai_reasoning_effort", False),
        ("agent.toml", "[settings]\nopenai_store = true\nmax_output_tokens = 9", 3, "max_t", False),
        ("agent.toml", f'{SCHEDULE}on_question = "skip"', 5, '"ask" or "fail"', False),
        ("agent.toml", f"{SCHEDULE}priority = 1001", 5, "-1000 to 1000", False),
        ("agent.toml", f"{SCHEDULE}priority = true", 5, "whole number", False),
        ("functions/exits.py", "import sys\nsys.exit()", 2, "__main__", False),
        ("functions/base.py", "raise BaseException('no')", 1, "BaseException: no", False),
        ("facts/cut.py", "import asyncio\nraise asyncio.CancelledError", 2, "Cancelled", False),
        (".env", b"A=\0", None, "cannot be set", False),
        (".env", "# Keys\n\nMY KEY: 1\n", 3, "NAME=value", True),
        ("facts/shop/hours.md", "Nine.", None, "not read", True),
        ("skills/a/SKILL.md", "---\ndescription: [a, b]\n---", 2, "is a text", False),
        ("skills/a/SKILL.md", f"---\ndescription: {'[' * 2000}\n---", 1, "too deeply", False),
    ],
    ids=lambda value: ascii(value)[:20],
)
async def test_what_cannot_be_read_is_a_problem(write, file, content, line, words, warning):
    _, (problem,) = await check_folder(write({file: content}))
    assert (problem.line, words in str(problem), problem.warning) == (line, True, warning)


async def test_a_recipe_module_that_exits_is_a_problem(write, monkeypatch):
    folder = write({"agent.toml": 'recipes = ["quitter:recipe"]', "quitter.py": "raise SystemExit"})
    monkeypatch.syspath_prepend(folder)
    _, (problem,) = await check_folder(folder)
    assert "exits when it is imported" in str(problem)


def test_ctrl_c_during_an_import_is_no_fault_of_the_file(write):
    with pytest.raises(KeyboardInterrupt):
        names_in(write({"interrupted.py": "raise KeyboardInterrupt"}) / "interrupted.py")


@pytest.mark.parametrize(
    ("one", "other", "warnings"),
    [
        ("Quote a shipment.", "Quotes the shipment!", [False]),
        ("Get the status of an order.", "Get the current status of an order.", [True]),
        ("Convert euros to dollars.", "Convert dollars to euros.", [True]),
        ("Get a customer by id.", "Get an order by id.", []),
    ],
)
async def test_descriptions_that_are_only_rather_alike_are_a_warning(write, one, other, warnings):
    code = function("first", one) + function("second", other)
    _, problems = await check_folder(write({"functions/alike.py": code}))
    assert [problem.warning for problem in problems] == warnings


async def test_a_folder_says_how_people_are_read(write):
    files = {
        "agent.toml": 'model = "a:big"\nreader = "a:small"\nlanguage = "de"\ntimezone = "UTC"\n',
        "agents/quiet/agent.toml": "reader = false\n",
        "agents/heir/instructions.md": "Help.\n",
        "agents/own/reader.py": "from clerkwork.testing import ScriptedReader as R\nreader = R({})\n",
    }
    async with open_folder(write(files)) as folder:
        assert folder.clerk_options == {"reader": "a:small", "language": "de", "timezone": "UTC"}
        readers = {name: await agent.reader(None) for name, agent in folder.agent.functions.items()}
    kinds = {name: type(reader).__name__ for name, reader in readers.items()}
    assert kinds == {"heir": "ModelReader", "own": "ScriptedReader", "quiet": "bool"}
    async with open_folder(write({}), model="b:other") as folder:
        assert folder.clerk_options["reader"] == "b:other"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"agent.toml": "reader = true"}, "a model's name in quotes, or false"),
        ({"agent.toml": 'language = "German"'}, "is not a language"),
        ({"agent.toml": 'timezone = "Berlin"'}, "Europe/Berlin"),
        ({"reader.py": "class reader:\n    def read(self): ..."}, "Set `reader` to an object"),
        ({"reader.py": "", "agent.toml": "reader = false"}, "Keep one of them"),
        ({"languages/nl/messages.toml": 'ask.valeu = "Wat?"'}, "Did you mean `ask.value`?"),
        ({"agents/a/agent.toml": 'language = "de"'}, "belongs in the top folder"),
    ],
)
async def test_mistakes_in_how_people_are_read_are_named(write, files, problem):
    _, problems = await check_folder(write(files))
    assert any(problem in str(each) for each in problems), problems
