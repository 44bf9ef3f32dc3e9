import base64
import html
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.serving import listening
from support.warehouse import Warehouse

from clerkwork.folder.remote import open_remote, remote_problems
from clerkwork.remote import RemoteSetupError
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.mcp.address import address_of
from clerkwork.remote.mcp.config_file import servers_in
from clerkwork.remote.settings import ServerSettings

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
    async with Warehouse().app() as app, listening(app) as url:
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
        (
            "URL",
            "https://a.example/?key=abcdef&v=2027-01",
            "https://a.example/?key=********&v=2027-01",
        ),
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


@given(st.text("abc+/=&\\\"'<é ", min_size=8, max_size=16))
def test_a_credential_is_masked_however_it_is_echoed(secret):
    credentials = Credentials()
    credentials.add(secret)
    as_json = json.dumps(secret)[1:-1]
    escaped = [quote(secret), quote_plus(secret), quote(secret).lower(), html.escape(secret)]
    for echo in (secret, as_json, as_json.replace("+", r"\u002B").replace("/", r"\/"), *escaped):
        assert credentials.scrub(f"[{echo}]") == "[********]"
    blob = credentials.scrub({"blob": base64.b64encode(b"\xff" + secret.encode()).decode()})["blob"]
    assert base64.b64decode(blob) == b"\xff********"


def test_credentials_in_numbers_logins_and_arguments(tmp_path):
    credentials = Credentials()
    credentials.add("918273645")
    credentials.url("https://ana:hunter22@a.example", ("mcp", "a", "url"))
    settings = ServerSettings(command="x", args=["--api-key", "abcdef", "--no-auth", "documents"])
    address_of(settings, ("mcp", "a"), tmp_path, credentials)
    echoes = [918273645, "Basic YW5hOmh1bnRlcjIy", "abcdef", "documents", 7]
    assert credentials.scrub(echoes) == ["********", "Basic ********", "********", "documents", 7]
    with pytest.raises(RemoteSetupError, match="Only an editor"):
        credentials.filled("Bearer ${input:token}", ("mcp", "a"))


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
