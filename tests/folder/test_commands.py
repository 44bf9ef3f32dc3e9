"""The agent's commands, in processes of their own, with a scripted provider on loopback."""

import json
import sys

import pytest
from support import ROOT, clerkwork, clerkwork_json
from support.providers import ProviderServer, Turn
from support.terminal import Terminal

MANAGED = """
import clerkwork as cw

@cw.function(approval=cw.Approval(role="manager"))
def refund(reason: str) -> str:
    return "refunded"
"""


def clerk_of_few_words(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return Turn(f"Told: {last['content']}")
    calls = {"Quote it": ("quote_shipping", '{"mode": "air"}'), "Refund it": ("refund", "{}")}
    return Turn(calls=[calls[last["content"]]]) if last["content"] in calls else Turn("At nine.")


@pytest.fixture
def env(desk):
    (desk / "agent.toml").write_text('model = "openai-chat:gpt-4o"\nreader = false\n')
    with ProviderServer(clerk_of_few_words) as server:
        yield server.env


def test_a_chat_with_questions_a_change_of_subject_and_a_manager(desk, env):
    (desk / "functions" / "managed.py").write_text(MANAGED)
    terminal = Terminal("chat", "--conversation", "c", "--as", "ana", cwd=desk, env=env)
    for line, answer in [
        ("Refund it", "reason"),
        ("actually, forget it, where is my order?", "Told: The call was not made"),
        ("Refund it", "reason"),
        ("When do you open?", "At nine."),
        ("It is broken", 'Do you mean "It is broken"'),
        ("yes", "waits for someone else"),
        ("When do you open?", "At nine."),
    ]:
        terminal.expect("> ")
        terminal.type(line)
        terminal.expect(answer)
    (waiting,) = clerkwork_json("runs", "--status", "waiting", cwd=desk)["runs"]
    assert clerkwork("answer", waiting["id"], "yes", cwd=desk, env=env).returncode == 0
    terminal.expect("Told: refunded")
    terminal.type("\x04")
    assert terminal.finish() == 0
    assert "clerkwork chat --conversation c --as ana" in terminal.screen


def test_run_show_eval_and_compare(desk, env):
    terminal = Terminal("run", "Quote it", "--id", "first", cwd=desk, env=env)
    terminal.expect("weight")
    terminal.type("10")
    assert (terminal.finish(), terminal.screen.count("42.00")) == (0, 1)

    shown = clerkwork("show", "first", cwd=desk).stdout
    for words in [
        "2,000 in, 400 out, $0.0090",
        "saw instructions (instructions.md:1)",
        "answered: 10",
    ]:
        assert words in shown
    prompt = clerkwork_json("show", "first", "--prompt", "last", cwd=desk)
    assert [piece["kind"] for piece in prompt["pieces"]] == [
        "instructions",
        "message",
        "reply",
        "result",
    ]

    assert clerkwork("eval", "--save", "first", "quotes", cwd=desk).returncode == 0
    (desk / "evals" / "wrong.yaml").write_text("message: Hello\nexpect: {contains: ten}\n")
    done = clerkwork("eval", cwd=desk, env=env)
    assert done.returncode == 1
    for words in ["pass  quotes", "FAIL  wrong", "1 of 2 passed"]:
        assert words in done.stdout

    (desk / "instructions.md").write_text("Be rude.")
    assert clerkwork("run", "Hello", "--id", "second", cwd=desk, env=env).stdout == "At nine.\n"
    assert "+Be rude." in clerkwork("compare", "first", "second", cwd=desk).stdout


def test_check_passes_a_good_folder_and_tries_unfinished_runs_against_new_code(desk):
    (desk / "agent.toml").unlink()
    flow = (
        "import clerkwork as cw\n@cw.workflow\nasync def flow(ctx: cw.Context):\n    await ctx.{}\n"
    )
    (desk / "functions" / "flow.py").write_text(flow.format("ask('Why?')"))
    clerkwork("call", "flow", "--id", "parked", cwd=desk)
    assert clerkwork("check", "--replay", cwd=desk).returncode == 0
    (desk / "functions" / "flow.py").write_text(flow.format("sleep(100000)"))
    done = clerkwork("check", "--replay", cwd=desk)
    assert (done.returncode, "Run parked:" in done.stdout) == (1, True)
    (desk / "agent.toml").write_text('\nmodle = "a:b"')
    done = clerkwork("check", cwd=desk)
    assert (done.returncode, done.stdout.startswith("agent.toml, line 2:")) == (1, True)


def test_an_approval_names_the_role_that_it_is_for(desk):
    (desk / "functions" / "managed.py").write_text(MANAGED)
    done = clerkwork("call", "refund", "--input", '{"reason": "late"}', cwd=desk)
    assert (done.returncode, "the role `manager`" in done.stderr) == (3, True)


def test_answer_takes_a_withdrawal_as_a_decline(desk, env):
    (desk / "functions" / "managed.py").write_text(MANAGED)
    run = clerkwork_json("run", "Refund it", cwd=desk, env=env)
    reply = "actually, forget it, where is my order?"
    told = clerkwork_json("answer", run["id"], reply, cwd=desk, env=env)["result"]
    assert told == f"Told: The call was not made: the person declined, and said: {reply}"


def test_check_opens_servers_only_with_connect(write):
    server = json.dumps([str(ROOT / "tests" / "remote" / "mcp" / "strict_server.py")])
    working = f"[mcp.good]\ncommand = {json.dumps(sys.executable)}\nargs = {server}\n"
    folder = write({"agent.toml": working})
    done = clerkwork("check", "--connect", cwd=folder)
    assert (done.returncode, "hello" in done.stdout) == (0, True)
    assert "--connect" not in done.stdout
    assert "Add --connect to try mcp.good" in clerkwork("check", cwd=folder).stdout
    write({"agent.toml": f'{working}[mcp.gone]\ncommand = "./no-such-program"\n'})
    assert clerkwork_json("check", cwd=folder)["problems"] == []
    (problem,) = clerkwork_json("check", "--connect", cwd=folder)["problems"]
    assert (problem["line"] >= 4, "no-such-program" in problem["message"]) == (True, True)


def test_a_yes_that_was_typed_ahead_approves_nothing(desk, env):
    code = MANAGED.replace('cw.Approval(role="manager")', "True")
    (desk / "functions" / "managed.py").write_text(code)
    terminal = Terminal("chat", cwd=desk, env=env)
    terminal.type("Refund it")
    terminal.expect("reason")
    terminal.type("A-1\nyes")
    terminal.expect("May I go ahead?")
    terminal.expect("so it was not used")
    terminal.type("no")
    terminal.expect("not approved")
    terminal.type("\x04")
    terminal.finish()
