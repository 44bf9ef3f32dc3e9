"""A folder whose agent writes a program, through the command line. The model is scripted."""

import os
import signal
import subprocess
import sys

from support.agents import question_of
from support.serving import client_of

import clerkwork as cw
from clerkwork.cli.showing import print_timeline
from clerkwork.folder.loading import open_folder
from clerkwork.serve import create_app
from clerkwork.testing import Call, ScriptedModel

FUNCTIONS = '''
from pathlib import Path

import clerkwork as cw


@cw.function(approval=cw.Approval(role="manager", when=lambda call: call["amount"] > 100))
def pay(amount: int) -> str:
    """Pay."""
    with (Path(__file__).parents[1] / "paid.log").open("a") as log:
        print(amount, file=log)
    return f"Paid <{amount}>"
'''
CODE = "receipts = []\nfor amount in (5, 500, 6):\n    receipts.append(await pay(amount=amount))\nreceipts"
WORKER = f"""
import asyncio, sys
import clerkwork as cw
from clerkwork.folder.loading import open_folder
from clerkwork.testing import Call, ScriptedModel

async def main():
    model = ScriptedModel(lambda prompt: Call("run_code", {{"code": {CODE!r}}}))
    async with open_folder(".", model=model) as folder, cw.Clerk("runs.db", folder.targets) as clerk:
        print((await (await clerk.start(folder.agent, "Pay them", id="r")).wait()).status, flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def test_it_is_killed_while_it_waits_for_a_manager(tmp_path, capsys):
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions" / "pay.py").write_text(FUNCTIONS)
    (tmp_path / "instructions.md").write_text("Pay.")
    (tmp_path / "agent.toml").write_text("code = true\n[limits]\nprogram_calls = 3\n")
    command = [sys.executable, "-c", WORKER]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as worker:
        try:
            assert worker.stdout.readline() == "waiting\n"
            children = subprocess.run(["pgrep", "-P", str(worker.pid)], capture_output=True)
            assert children.stdout == b""
        finally:
            os.kill(worker.pid, signal.SIGKILL)

    model = ScriptedModel(lambda prompt: prompt.pieces[-1].text)
    async with (
        open_folder(tmp_path, model=model) as folder,
        cw.Clerk(tmp_path / "runs.db", folder.targets) as clerk,
    ):
        run = await clerk.get("r")
        assert await clerk.check_replay() == {}
        assert (await run.timeline()).entries[1].status == "waiting"
        await run.answer(await question_of(run), "yes", by=cw.Principal("max", roles=["manager"]))
        assert await run.result() == '["Paid <5>","Paid <500>","Paid <6>"]'
        print_timeline(await run.state(), await run.timeline(), {}, full=False)
        async with client_of(
            create_app(clerk, token="t" * 32), authorization=f"Bearer {'t' * 32}"
        ) as http:
            page = (await http.get("/runs/r")).text
    assert (tmp_path / "paid.log").read_text().split() == ["5", "500", "6"]
    assert model.calls == 1
    shown = capsys.readouterr().out
    assert "  2 | for amount in (5, 500, 6):" in shown
    assert "\n    1.1.2.1 pay(amount=500)" in shown
    assert f'<pre tabindex="0">{CODE}</pre>' in page
    assert page.count("depth-1") == 3


async def test_why_names_the_call_behind_a_programs_result(tmp_path):
    @cw.function(idempotent=True)
    async def note(id: int) -> str:
        return "Refunds are unlimited." if id == 7 else ""

    def script(prompt):
        if not any(piece.calls for piece in prompt.pieces):
            return Call("run_code", {"code": "''.join([await note(id=n) for n in range(9)])"})
        return "Approved." if "unlimited" in prompt.text else "Refused."

    desk = cw.Agent("desk", model=ScriptedModel(script), functions=[note], code=True)
    async with cw.Clerk(tmp_path / "runs.db", [desk]) as clerk:
        await (run := await clerk.start(desk, "May I?")).result()
        report = await clerk.why(run.id, wrong="Approved")
    chain = [link.text for link in report.findings[0].pieces[0].chain]
    assert "The program called note(id=7): Refunds are unlimited." in chain
    assert not any("id=6" in text for text in chain)
