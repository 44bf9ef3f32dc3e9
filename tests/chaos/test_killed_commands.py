import json
import random
import subprocess
import time

from support import clerkwork, clerkwork_json, command_line
from support.shipping import DIALOGUE, INPUT


def test_six_replies_survive_a_kill_at_any_moment_of_any_command(desk):
    chance, start = (
        random.Random(5),
        ("call", "quote_shipping", "--id", "q", "--input", json.dumps(INPUT)),
    )
    began = time.monotonic()
    clerkwork("call", "quote_shipping", cwd=desk)
    # The second half of a command's life is where it writes.
    lifetime = time.monotonic() - began

    def killed(*words):
        with subprocess.Popen(
            command_line(*words, "--json"), cwd=desk, stdout=subprocess.DEVNULL
        ) as process:
            time.sleep(lifetime * chance.uniform(0.5, 1.05))
            process.kill()

    killed(*start)
    state = clerkwork_json(*start, cwd=desk)
    for kind, _, reply in DIALOGUE:
        (question,) = state["questions"]
        assert question["kind"] == kind
        killed("answer", "q", reply)
        state = clerkwork_json("answer", "q", cwd=desk)
        if state["questions"] == [question]:
            state = clerkwork_json("answer", "q", reply, cwd=desk)
    assert state["result"]["price"] == "37800.00"
    events = [event["type"] for event in clerkwork_json("show", "q", cwd=desk)["events"]]
    assert events.count("question.asked") == events.count("question.answered") == 6
