"""A folder's `guards/`. The model is scripted."""

import pytest
from support.agents import Script

import clerkwork as cw
from clerkwork.folder.checking import check_folder
from clerkwork.folder.loading import open_folder


def adding(word, options='"reply"'):
    return (
        f"import clerkwork as cw\n\n@cw.guard({options})\n"
        f"def {word}(call, text):\n    return text + ' {word}'\n"
    )


async def test_guards_run_in_the_order_of_recipes_and_then_of_files(write, tmp_path):
    files = {
        "guards/2_last.py": adding("last"),
        "guards/1_next.py": adding("then"),
        "guards/_helpers.py": "",
        "recipes/tone/recipe.toml": 'version = "1.0.0"',
        "recipes/tone/guards/tone.py": adding("first"),
    }
    async with (
        open_folder(write(files), model=Script("Hi")) as folder,
        cw.Clerk(tmp_path / "runs.db", folder.targets) as clerk,
    ):
        assert await (await clerk.start("agent", "Hello")).result() == "Hi first then last"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"guards/plain.py": "def check(call, text): ..."}, "has no guard"),
        ({"guards/a.py": adding("same"), "guards/b.py": adding("same")}, "Rename one"),
        ({"guards/deep/a.py": adding("lost")}, "directly in guards/"),
        ({"guards/a.py": adding("odd", '"call", functions=["refnd"]')}, "stands at `refnd`"),
        ({"guard/a.py": adding("lost")}, "Did you mean `guards`"),
        ({"functions/a.py": adding("lost")}, "Move it to guards/"),
    ],
)
async def test_a_guard_that_would_never_run_is_a_problem(write, files, problem):
    _, problems = await check_folder(write({"agent.toml": 'model = "test"'} | files))
    assert problem in " ".join(map(str, problems))
