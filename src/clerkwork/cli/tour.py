"""`clerkwork demo`. Every act runs the real commands, each in a process of its own."""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from clerkwork.cli.terminal import is_interactive, say
from clerkwork.errors import ClerkworkError
from clerkwork.folder.layout import STATE_FOLDER, create_folder, default_journal

_INPUT = '{"express":true,"api_key":"k-123","oauth_token":"t-456","volume":2500}'
_REPLIES = {
    ("missing", "mode"): "By air, please.",
    ("missing", "weight"): "It comes to six thousand kilos.",
    ("correct", "weight"): "Then I will send four and a half thousand kilos.",
    ("confirm", "weight"): "It is 4500 kg.",
    ("lower", "volume"): "I can get that down to 1500.",
    ("follow-up", "customs_code"): "The code is HS-42, I believe.",
    ("choose", "api_key"): "Keep the API key.",
}
_MOST_SUPPLIED_REPLIES = 12


class DemoFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def spawn(self, *words: str, as_json: bool = True) -> subprocess.Popen[str]:
        say(
            f"$ clerkwork {shlex.join(words)}".replace("k-123", "...").replace("t-456", "..."),
            "dim",
        )
        journal = default_journal(self.folder)
        line = [sys.executable, "-m", "clerkwork", *words, "--journal", str(journal)]
        if not as_json:
            return subprocess.Popen(line, cwd=self.folder, stderr=subprocess.STDOUT, text=True)
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*line, "--json"], cwd=self.folder, stdout=pipe, stderr=pipe, text=True
        )

    def command(self, *words: str) -> dict[str, Any]:
        output, errors = self.spawn(*words).communicate()
        state: dict[str, Any] = json.loads(output) if output else {"error": errors}
        if state.get("error"):
            raise ClerkworkError(state["error"])
        return state

    def converse(self, state: dict[str, Any], *options: str) -> dict[str, Any]:
        """Answer until the run ends."""
        supplied = 0
        while state["questions"]:
            question = state["questions"][0]
            say(question["text"], "bold")
            reply = _REPLIES.get((question["kind"], "".join(map(str, question["path"]))), "")
            if is_interactive():
                reply = _typed(f"[{reply}] > " if reply else "> ") or reply
            elif not reply or (supplied := supplied + 1) > _MOST_SUPPLIED_REPLIES:
                raise ClerkworkError("The tour has no reply to that. Run it in a terminal.")
            state = self.command("answer", state["id"], reply, "--chat", *options)
        return state


def _typed(prompt: str) -> str:
    try:
        return input(prompt).strip()
    except EOFError:
        raise KeyboardInterrupt from None


def act(title: str, story: str) -> None:
    say(f"\n{title}", "cyan")
    say(f"{story}\n")


def take_tour(model: str | None) -> None:
    if is_interactive():
        say("Type your replies, or press Enter for the one in brackets.")
    else:
        say("There is no terminal, so the demo supplies the replies itself.")
    with tempfile.TemporaryDirectory(prefix="clerkwork-demo-") as folder:
        desk = DemoFolder(Path(folder))
        create_folder(desk.folder)
        create_folder(desk.folder, "tour")
        _asks(desk)
        _survives(desk)
        if model:
            _talks(desk, model)
        create_folder(Path(folder) / "refunds", "refunds")
        _explains(DemoFolder(Path(folder) / "refunds"))
    say("\nMake a desk of your own with `clerkwork init my-desk`.")


def _asks(desk: DemoFolder) -> None:
    act(
        "It asks for what is missing",
        "This request has six things wrong with it. Nobody wrote the questions: they come from the\n"
        "function's signature and rules. Each reply goes to a new process, and could come days later.\n"
        "The reader is scripted, so that the tour needs no key: it points, and code does the rest.",
    )
    state = desk.converse(desk.command("call", "quote_shipping", "--input", _INPUT))
    say(f"The quote: {state['result']['price']} {state['result']['currency']}", "green")
    files = list((desk.folder / STATE_FOLDER).iterdir())
    leaks = sum(b"k-123" in file.read_bytes() for file in files)
    say(f"The API key appears in {leaks} of the journal's {len(files)} files.")


def _survives(desk: DemoFolder) -> None:
    act(
        "It survives a kill",
        "This workflow charges a card and then prints a label. We kill it between the two.",
    )
    words = ("call", "book_shipment", "--input", '{"order":"A-17"}', "--id", "order-A-17")
    with desk.spawn(*words) as process:
        while not (desk.folder / "printer-busy").exists():
            if process.poll() is not None:
                raise ClerkworkError(process.communicate()[1])
            time.sleep(0.01)
        process.kill()
    say("The process was killed with SIGKILL. The same command resumes the run.", "red")
    say(desk.command(*words)["result"], "green")
    charges = (desk.folder / "charges.txt").read_text(encoding="utf-8").splitlines()
    say(f"Times that the card was charged: {len(charges)}")


def _talks(desk: DemoFolder, model: str) -> None:
    act("It does not guess", f"The desk's agent runs on {model}, and is not told the weight.")
    for added in ("functions/booking.py", "reader.py"):
        (desk.folder / added).unlink()
    state = desk.command("run", "Quote a shipment by air", "--model", model)
    say(desk.converse(state, "--model", model)["result"], "green")


def _explains(desk: DemoFolder) -> None:
    act(
        "It shows why",
        "This desk refunds for 30 days, and the order is 94 days old. Its model is scripted, so that\n"
        "the tour needs no key. The search is the real one: it sees only the model's replies.",
    )
    message = json.dumps({"message": "Please refund order A-17."})
    state = desk.command("call", "refunds_desk", "--input", message, "--id", "refund-A-17")
    say(f"{state['result']}\n", "red")
    if desk.spawn("why", state["id"], "--wrong", "approved", as_json=False).wait():
        raise ClerkworkError("`clerkwork why` failed, for the reason above.")
    refunds = (desk.folder / "refunds.txt").read_text(encoding="utf-8").splitlines()
    say(f"Times that the refund was paid, replays included: {len(refunds)}")
