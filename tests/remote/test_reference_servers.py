"""An agent, with a scripted model, on the protocol's two reference servers from npm."""

import json

import pytest
from support import bytes_under
from support.npm import npm_packages

import clerkwork as cw
from clerkwork.folder.remote import open_remote
from clerkwork.testing import Call, ScriptedModel

VERSION = "2026.8.31"
PACKAGES = [
    f"@modelcontextprotocol/server-{name}@{VERSION}" for name in ("filesystem", "everything")
]


@pytest.fixture(scope="module")
def programs():
    return npm_packages(f"mcp-servers-{VERSION}", PACKAGES) / "node_modules" / ".bin"


async def test_an_agent_uses_both(tmp_path, programs, monkeypatch):
    monkeypatch.setenv("UNRELATED", "not-for-children")
    (files := tmp_path / "files").mkdir()
    (files / "note.txt").write_text("The code is 4711.")
    servers = {
        "files": {"command": str(programs / "mcp-server-filesystem"), "args": ["files"]},
        "everything": {
            "command": str(programs / "mcp-server-everything"),
            "env": {"SHELF": "b-12"},
        },
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    tables = {"file": "mcp.json", "files": {"functions": {"write_file": {"approval": True}}}}
    calls = [
        Call("read_text_file", {"path": str(files / "note.txt")}),
        Call("read_text_file", {"path": str(files / "absent.txt")}),
        Call("get-sum", {"a": 1200, "b": 34}),
        Call("get-structured-content", {"location": "Chicago"}),
        Call("get-env", {}),
        Call("trigger-elicitation-request", {}),
        Call("write_file", {"path": str(files / "out.txt"), "content": "done"}),
    ]
    model = ScriptedModel(lambda prompt: calls.pop(0) if calls else prompt.text)

    async with (
        open_remote(tmp_path, {"mcp": tables}) as functions,
        cw.Clerk(tmp_path / "journal" / "runs.db", functions) as clerk,
    ):
        named = dict(clerk.targets)
        assert named["read_text_file"].idempotent and not named["move_file"].idempotent
        run = await clerk.start(cw.Agent("desk", model=model, functions=functions), "Go")

        (question,) = (await run.wait()).questions
        assert "Please provide inputs" in question.text and question.path == ("name",)
        await run.answer(question, "Ada Lovelace")
        (question,) = (await run.wait()).questions
        assert question.kind == "approve" and not (files / "out.txt").exists()
        await run.answer(question, "yes")
        seen = await run.result()

        image = await (await clerk.start("get-tiny-image")).result()
        assert [block["type"] for block in image["content"]] == ["text", "image", "text"]

    assert (files / "out.txt").read_text() == "done"
    for words in ("4711", "ENOENT", "1234", "humidity", "b-12", "Name: Ada Lovelace"):
        assert words in seen
    assert b"not-for-children" not in bytes_under(tmp_path / "journal")
