import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.loopback import on_loopback
from support.warehouse import Warehouse

from clerkwork.folder.remote import open_remote, remote_problems
from clerkwork.remote import RemoteSetupError
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.mcp.config_file import servers_in

WRONG = """
[mcp.a]
comand = "x"
[mcp.b]
command = "x"
args = "one two"
[mcp.b.functions.f]
aproval = true
approval = { rol = "manager" }
[mcp.c]
url = "http://127.0.0.1/mcp"
headers = { Authorization = "Bearer ${NOT_SET_ANYWHERE}" }
[mcp.d]
[openapi.e]
spec = "missing.yaml"
[openapi.f]
spec = "shop.yaml"
only = ["getOrdr"]
"""


def test_every_problem_is_told_with_its_key(tmp_path):
    shutil.copy(Path(__file__).with_name("shop.yaml"), tmp_path)
    problems = {".".join(p.key): p.problem for p in remote_problems(tmp_path, tomllib.loads(WRONG))}
    expected = {
        "mcp.a.comand": "Did you mean `command`?",
        "mcp.b.args": "list",
        "mcp.b.functions.f.aproval": "Did you mean `approval`?",
        "mcp.b.functions.f.approval.rol": "Did you mean `role`?",
        "mcp.c.headers.Authorization": "NOT_SET_ANYWHERE is not set",
        "mcp.d": "either `command`",
        "openapi.e.spec": "There is no file",
        "openapi.f.only": "Did you mean `getOrder`?",
    }
    assert problems.keys() == expected.keys()
    assert all(words in problems[key] for key, words in expected.items())


@pytest.mark.parametrize("text", ["mcp = 1", "[mcp]\ncommand = 'x'", "[[openapi]]\nspec = 'x'"])
def test_a_table_without_a_name(tmp_path, text):
    (problem,) = remote_problems(tmp_path, tomllib.loads(text))
    assert ".NAME]" in str(problem)


async def test_the_shared_json_with_tables_on_top(tmp_path, monkeypatch):
    async with Warehouse().app() as app, on_loopback(app) as url:
        monkeypatch.setenv("WHERE", url)
        (tmp_path / "mcp.json").write_text(
            """{ // two servers\r
            "mcpServers": {\r
              "north": {"type": "http", "url": "${env:WHERE}", "autoApprove": ["ship"],},\r
              "south": {"url": "${NOT_SET_ANYWHERE:-URL}"}, /* the same one */\r
              "old": {"command": "gone", "disabled": true}}}""".replace("URL", url),
            encoding="utf-8-sig",
        )
        tables = {"file": "mcp.json", "north": {"only": ["s*"], "exclude": ["slow", "stock.level"]}}
        with pytest.raises(RemoteSetupError, match=r'has a `ship` too\. Set `prefix = "south_"`'):
            await open_remote(tmp_path, {"mcp": tables}).__aenter__()
        tables["south"] = {"only": ["ship"], "prefix": "south_"}
        async with open_remote(tmp_path, {"mcp": tables}) as functions:
            assert [function.name for function in functions] == ["ship", "scrap", "south_ship"]
            assert await functions[2](boxes=1) == "Shipped 1."


@pytest.mark.parametrize(
    ("text", "message"),
    [("[]", "must hold"), ('{"mcpServers": {"a": 1}}', "must hold"), ("{", "line 1")],
)
def test_a_broken_json_file(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(RemoteSetupError, match=message):
        servers_in(tmp_path / "mcp.json", ("mcp", "file"))


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", "ghp_12345", "********"),
        ("apiKey", "abcdef", "********"),
        ("PGPASSWORD", "abcdef", "********"),
        ("DATABASE_URL", "postgresql://ana:hunter22@db/shop", "postgresql://ana:********@db/shop"),
        ("MEMORY_FILE_PATH", "/data/memory.json", "/data/memory.json"),
        ("TOKEN_FILE", "/data/token.json", "/data/token.json"),
        ("AUTHOR", "Jane Doe", "Jane Doe"),
        ("USE_AUTH", "true", "true"),
        ("MAX_TOKENS", "4096", "4096"),
    ],
)
def test_which_variables_are_masked_in_results(name, value, shown):
    credentials = Credentials()
    credentials.filled(value, ("mcp", "a", "env", name))
    assert credentials.scrub({value: [value]}) == {shown: [shown]}


def test_checking_imports_no_network_library(tmp_path):
    shutil.copy(Path(__file__).with_name("shop.yaml"), tmp_path)
    program = """
import pathlib, sys
from clerkwork.folder.remote import remote_problems
assert remote_problems(pathlib.Path(), {}) == [] and "clerkwork.remote" not in sys.modules
tables = {"mcp": {"a": {"command": "x"}}, "openapi": {"b": {"spec": "shop.yaml", "url": "http://127.0.0.1"}}}
assert remote_problems(pathlib.Path(), tables) == [] and not {"mcp", "httpx2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
