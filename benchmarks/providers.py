"""A streamed agent turn through each provider's protocol, beside three peers and the floor.

The agent has 20 functions. Each of 40 replies is 100 words, one to an event and an HTTP chunk, and
all but the last also call a function. A loopback server in this process streams them, and each
contender runs in a fresh process of its own, all of whose processor time is counted.

For the conversations that a worker holds, the server sends 50 words a second to 20 conversations at
once, and the share of one core that they took is scaled up to a whole core. Clerkwork is then run
with that many, to show how much longer the replies really take.
"""

import argparse
import asyncio
import functools
import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from contenders import RESULT
from contenders.streamed import FUNCTIONS, SAID, WORDS

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))
from support.providers import FORMATS, Turn, server_sent  # noqa: E402

TURNS, PACED_TURNS, PACED_AT_ONCE, WORDS_A_SECOND = 40, 3, 20, 50
PROTOCOLS = {"chat": "Chat completions", "responses": "Responses", "anthropic": "Anthropic"}
PEERS = {"openai_agents": "OpenAI Agents", "langgraph": "LangGraph", "pydantic_ai": "Pydantic AI"}
CONTENDERS = {"clerkwork": "Clerkwork", **PEERS, "floor": "Floor"}
QUIET = {"LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true", "NO_PROXY": "127.0.0.1"}
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


@functools.cache
def chunks(endpoint, turn, is_last):
    calls = [] if is_last else [(f"look_up_{turn % FUNCTIONS}", f'{{"n": {turn}}}')]
    model = "claude-sonnet-4-6" if endpoint == "messages" else "gpt-4.1"
    events = FORMATS[endpoint](Turn(SAID, calls, by_word=True, first_id=turn), model)
    encoded = [server_sent(*event).encode() for event in events]
    return [b"%x\r\n%s\r\n" % (len(event), event) for event in [*encoded, b""]]


async def serve(reader, writer, *, paced):
    clock = asyncio.get_running_loop().time
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            endpoint = re.match(rb"POST \S*/(\w+)", head)[1].decode()
            turn, turns = body.count(RESULT.encode()), int(re.search(rb"(\d+) turns", body)[1])
            writer.write(HEAD)
            due, waits = clock(), paced and b"Warm up" not in body
            for chunk in chunks(endpoint, turn, turn == turns - 1):
                if waits and b'"word "' in chunk:
                    due += 1 / WORDS_A_SECOND
                    await asyncio.sleep(due - clock())
                writer.write(chunk)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def measured(name, protocol, turns, at_once=1, *, paced=False):
    handler = functools.partial(serve, paced=paced)
    async with await asyncio.start_server(handler, "127.0.0.1", backlog=2000) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        environment = os.environ | QUIET | {"PYTHONPATH": str(HERE)}
        environment |= {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
        environment |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "not-a-real-key")
        command = ["-m", "contenders.streamed", name, protocol, str(turns), str(at_once)]
        with tempfile.TemporaryDirectory() as folder:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *command,
                cwd=folder,
                env=environment,
                stdout=asyncio.subprocess.PIPE,
            )
            output, _ = await process.communicate()
    if process.returncode:
        sys.exit(f"{name} failed on {protocol}.")
    return json.loads(output.splitlines()[-1])


def speakers(protocol, names):
    # The OpenAI Agents SDK has no client of its own for Anthropic's protocol.
    return [name for name in names if (name, protocol) != ("openai_agents", "anthropic")]


def print_head(title, names, *more):
    columns = [title, *(CONTENDERS[name] for name in names), *more]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def print_row(protocol, names, figures, form, *more):
    cells = [format(figures[name], form) if name in figures else "none" for name in names]
    print(f"| {' | '.join([PROTOCOLS[protocol], *cells, *more])} |", flush=True)


async def time_a_turn(protocols, names, rounds):
    print_head("Processor ms a turn", names, "Times the fastest peer")
    for protocol in protocols:
        times = {name: [] for name in speakers(protocol, names)}
        for _ in range(rounds):
            for name, each in times.items():
                each.append((await measured(name, protocol, TURNS))["processor"] / TURNS * 1000)
        medians = {name: statistics.median(each) for name, each in times.items()}
        peers = [medians[name] for name in medians if name in PEERS]
        ratio = f"{min(peers) / medians['clerkwork']:.1f}" if peers else ""
        print_row(protocol, names, medians, ".1f", ratio)


async def conversations_held(protocols, names):
    print_head("Conversations on one core", names, "Clerkwork's replies at that number")
    seconds = PACED_TURNS * WORDS / WORDS_A_SECOND
    for protocol in protocols:
        held = {}
        for name in speakers(protocol, names):
            took = await measured(name, protocol, PACED_TURNS, PACED_AT_ONCE, paced=True)
            held[name] = int(PACED_AT_ONCE * seconds / took["processor"])
        full = await measured("clerkwork", protocol, PACED_TURNS, held["clerkwork"], paced=True)
        print_row(protocol, names, held, "d", f"{full['clock'] / seconds - 1:.0%} longer")


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--beside", nargs="*", choices=[*PEERS, "floor"], default=[*PEERS, "floor"])
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves out the time of a turn")
    parser.add_argument("--unpaced", action="store_true", help="leave out the conversations held")
    options = parser.parse_args()
    names = ["clerkwork", *options.beside]
    if options.rounds:
        await time_a_turn(options.protocols, names, options.rounds)
    if not options.unpaced:
        await conversations_held(options.protocols, names)


if __name__ == "__main__":
    asyncio.run(main())
