import json
import signal
import socket
import sqlite3
from contextlib import closing

import pytest
from support import bytes_under, clerkwork, clerkwork_json
from support.shipping import DIALOGUE, INPUT
from support.terminal import Terminal

import clerkwork as cw
from clerkwork.journal.privacy.sealing import new_key

VAULT = """
import os
from pydantic import SecretStr
import clerkwork as cw

@cw.function
def unlock(pin: SecretStr, fail: bool = False) -> str:
    print("a stray print")
    os.system("echo a stray subprocess")
    if fail:
        raise ValueError(f"bad pin {pin.get_secret_value()}")
    return f"{len(pin.get_secret_value())} characters: {pin.get_secret_value()}"
"""


def test_each_of_six_replies_comes_from_a_new_process(desk):
    done = clerkwork("call", "quote_shipping", "--input", json.dumps(INPUT), "--json", cwd=desk)
    printed = ""
    for kind, _, reply in DIALOGUE:
        state = json.loads(done.stdout)
        assert (done.returncode, [q["kind"] for q in state["questions"]]) == (3, [kind])
        printed += done.stdout + done.stderr
        done = clerkwork("answer", state["id"], reply, "--json", cwd=desk)
    assert done.returncode == 0
    assert json.loads(done.stdout)["result"] == {"price": "37800.00", "currency": "EUR"}
    printed += clerkwork("show", state["id"], cwd=desk).stdout
    printed += clerkwork("show", state["id"], "--json", cwd=desk).stdout
    assert "HS-42" in printed
    assert "k-123" not in printed
    assert b"k-123" not in bytes_under(desk / ".clerkwork")
    assert (desk / ".clerkwork" / "journal.db.key").stat().st_mode & 0o777 == 0o600
    assert state["id"] in clerkwork("runs", "--status", "completed", cwd=desk).stdout


async def test_a_reply_repeated_after_a_kill_does_not_land_on_the_next_question(desk):
    clerkwork(
        "call", "quote_shipping", "--id", "q1", "--input", '{"express":true,"weight":5}', cwd=desk
    )
    async with cw.Clerk(desk / ".clerkwork" / "journal.db", worker=False) as died_at_once:
        run = await died_at_once.get("q1")
        await run.answer((await run.state()).questions[0], "air")
    done = clerkwork("answer", "q1", "air", "--json", cwd=desk)
    assert (done.returncode, "not used" in done.stderr) == (3, True)
    assert json.loads(done.stdout)["questions"][0]["path"] == ["customs_code"]


def test_ctrl_c_parks_the_run_and_prints_how_to_continue(desk):
    terminal = Terminal("call", "quote_shipping", "--id", "q1", cwd=desk)
    terminal.expect("> ")
    terminal.type("air")
    terminal.expect("weight")
    terminal.expect("> ")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.finish() == 3
    assert "clerkwork answer q1" in terminal.screen
    assert "Traceback" not in terminal.screen
    assert clerkwork_json("answer", "q1", "10", cwd=desk)["result"]["price"] == "42.00"


def test_a_secret_is_typed_without_echo_and_stays_out_of_results(desk):
    (desk / "functions" / "vault.py").write_text(VAULT)
    terminal = Terminal("call", "unlock", cwd=desk)
    terminal.expect("> ")
    terminal.type("hunter-22")
    assert terminal.finish() == 0
    assert "9 characters" in terminal.screen
    assert "hunter-22" not in terminal.screen
    assert b"hunter-22" not in bytes_under(desk / ".clerkwork")


def test_a_secret_stays_out_of_errors(desk):
    (desk / "functions" / "vault.py").write_text(VAULT)
    done = clerkwork(
        "call", "unlock", "--input", '{"pin":"hunter-22","fail":true}', "--json", cwd=desk
    )
    assert done.returncode == 1
    assert "bad pin" in json.loads(done.stdout)["error"]
    assert b"hunter-22" not in (done.stdout + done.stderr).encode() + bytes_under(
        desk / ".clerkwork"
    )


def test_the_wrong_key_loses_nothing(desk):
    right, wrong = {"CLERKWORK_KEY": new_key()}, {"CLERKWORK_KEY": new_key()}
    given = '{"api_key":"k-123","mode":"air"}'
    clerkwork("call", "quote_shipping", "--input", given, "--id", "q1", cwd=desk, env=right)
    refused = clerkwork("answer", "q1", "10", cwd=desk, env=wrong)
    assert refused.returncode == 1
    assert "CLERKWORK_KEY" in refused.stderr
    assert clerkwork_json("answer", "q1", cwd=desk, env=right)["result"]["price"] == "42.00"
    assert not list((desk / ".clerkwork").glob("*.key"))


def assert_one_message(done, code, *words):
    assert done.returncode == code, done.stderr
    assert len(done.stderr.strip().splitlines()) == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize(
    ("words", "mentions"),
    [
        (["show", "nope"], ["no run", "clerkwork runs"]),
        (["answer", "nope", "x"], ["no run"]),
        (["call", "quote_shiping"], ["Did you mean `quote_shipping`"]),
        (["call", "quote_shipping", "--input", "{mode: air}"], ["--input", "JSON"]),
        (["call", "quote_shipping", "--input", "[1]"], ["object"]),
        (["call", "quote_shipping", "--id", "a b"], ["run id"]),
        (["runs", "--dir", "absent"], ["no folder"]),
        (["init"], ["already exists"]),
    ],
)
def test_wrong_usage_gets_one_message(desk, words, mentions):
    assert_one_message(clerkwork(*words, cwd=desk), 2, *mentions)


def test_a_syntax_error_names_its_file_and_line(desk):
    (desk / "functions" / "broken.py").write_text("x = 1\ndef oops(:\n")
    assert_one_message(clerkwork("call", "quote_shipping", cwd=desk), 2, "broken.py", "line 2")


def test_a_foreign_or_unwritable_database_is_left_alone(desk):
    with closing(sqlite3.connect(desk / "other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    before = (desk / "other.db").read_bytes()
    assert_one_message(clerkwork("runs", "--journal", "other.db", cwd=desk), 1, "another program")
    assert (desk / "other.db").read_bytes() == before
    assert_one_message(clerkwork("runs", "--journal", "agent.toml", cwd=desk), 1, "not a Clerkwork")
    assert_one_message(
        clerkwork("journal", "migrate", "--journal", "agent.toml/x.db", cwd=desk), 1, "cannot be"
    )


def test_a_missing_api_key_names_its_variable(desk, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert_one_message(clerkwork("run", "Hello", cwd=desk), 1, "OPENAI_API_KEY")


def test_an_unreachable_model_is_named(desk):
    (desk / "agent.toml").write_text("[limits]\noutage = 0\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "OPENAI_API_KEY": "x",
        }
        done = clerkwork("run", "Hello", "--model", "openai-chat:any", cwd=desk, env=env)
    assert_one_message(done, 1, "cannot be reached")


def test_the_demo_runs_without_a_terminal(tmp_path):
    done = clerkwork("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for words in ["supplies the replies itself", "37800.00", "appears in 0 of", "charged: 1"]:
        assert words in done.stdout


def test_a_reply_is_refused_while_the_code_of_its_run_is_gone(desk):
    clerkwork("call", "quote_shipping", "--id", "q1", cwd=desk)
    (desk / "functions" / "shipping.py").unlink()
    assert_one_message(clerkwork("answer", "q1", "air", cwd=desk), 2, "Put it back")
    assert clerkwork_json("show", "q1", cwd=desk)["status"] == "waiting"


def test_a_misspelt_option_names_the_right_ones(desk):
    source = "import clerkwork as cw\n@cw.function(idempotant=True)\ndef f() -> None: ...\n"
    (desk / "functions" / "typo.py").write_text(source)
    assert_one_message(clerkwork("call", "f", cwd=desk), 2, "typo.py", "idempotent")


@pytest.mark.parametrize("group", [[], ["fno"], ["journal"], ["hub"]])
def test_help_cuts_no_summary_short(tmp_path, group):
    done = clerkwork(*group, "--help", cwd=tmp_path, env={"COLUMNS": "60"})
    assert "..." not in done.stdout.split("Commands:")[1]


def test_without_a_terminal_the_way_to_continue_has_a_place_for_the_reply(desk):
    (desk / "functions" / "vault.py").write_text(VAULT)
    plain = clerkwork("call", "quote_shipping", "--id", "q1", cwd=desk)
    assert plain.stderr.endswith("clerkwork answer q1 REPLY\n")
    secret = clerkwork("call", "unlock", "--id", "q2", cwd=desk)
    assert secret.stderr.endswith("clerkwork answer q2 -\n")


async def test_show_says_how_to_resume_a_run_that_nobody_executes(desk):
    clerkwork("call", "quote_shipping", "--id", "q1", "--input", '{"weight":5}', cwd=desk)
    async with cw.Clerk(desk / ".clerkwork" / "journal.db", worker=False) as died_at_once:
        run = await died_at_once.get("q1")
        await run.answer((await run.state()).questions[0], "air")
    shown = clerkwork("show", "q1", "--dir", desk.name, cwd=desk.parent).stdout
    assert f"resume it: clerkwork answer q1 --dir {desk.name}" in shown
