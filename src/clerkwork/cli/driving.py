"""Take a run as far as it goes: ask in place on a terminal, or else report and stop."""

import asyncio
import json
import shlex
import sys

from clerkwork.clerk.run import Run
from clerkwork.clerk.service import RunService
from clerkwork.cli.app import COMPLETED, FAILED, WAITING, print_json
from clerkwork.cli.terminal import is_interactive, read_line, say, warn
from clerkwork.forms.question import ROLE_PREFIX, Question
from clerkwork.journal.queries.state import RunState

# A command sits out a sleep this long, in seconds. Past that it leaves the run to a worker.
LONGEST_SLEEP = 60.0


async def drive(run: Run, *, as_json: bool) -> int:
    """Returns the exit code."""
    try:
        state = await converse(run, prompt=is_interactive() and not as_json)
    except (asyncio.CancelledError, EOFError):
        warn("")
        state = await run.state()
    return report(state, as_json=as_json)


async def converse(run: Run, *, prompt: bool) -> RunState:
    is_first = True

    async def respond(state: RunState) -> bool:
        nonlocal is_first
        if not prompt:
            return False
        question = state.questions[0]
        if is_first and question.path:
            warn(
                "/back takes an answer back, /decline stops, and Ctrl-C leaves it for later.", "dim"
            )
        is_first = False
        await run.answer(question, await ask(question))
        return True

    return await RunService(run.clerk).converse(run, respond, through_sleep=LONGEST_SLEEP)


async def ask(question: Question) -> str:
    warn(question.text, "bold")
    _name_the_role(question)
    return await read_line(secret=question.secret)


def _name_the_role(question: Question) -> None:
    if question.audience.startswith(ROLE_PREFIX):
        role = question.audience.removeprefix(ROLE_PREFIX)
        warn(f"This is for the role `{role}`. As the operator, you may answer it.", "dim")


def _reply_words(question: Question) -> list[str]:
    """Only a terminal is asked in place, and a secret stays out of the shell's history."""
    if is_interactive():
        return []
    return ["-" if question.secret else "REPLY"]


def report(state: RunState, *, as_json: bool, result_shown: bool = False) -> int:
    if as_json:
        print_json(state.to_json())
    elif state.status == "completed":
        if not result_shown:
            result = state.result
            say(
                result
                if isinstance(result, str)
                else json.dumps(result, indent=2, ensure_ascii=False)
            )
    elif state.questions:
        for question in state.questions:
            say(question.text)
            _name_the_role(question)
        command = continuation("answer", state.id, *_reply_words(state.questions[0]))
        warn(f"Run {state.id} is parked. Continue it with:\n  {command}")
    elif not state.ended and not state.stalled:
        warn(f"Run {state.id} is {state.status}. Continue it with:\n  {continuation('worker')}")
    if state.status == "completed":
        return COMPLETED
    if state.ended or state.stalled:
        ended = {"failed": "failed", "cancelled": "was cancelled"}.get(state.status)
        warn(f"Run {state.id} {ended}. {state.error or ''}" if ended else f"Error: {state.error}")
        return FAILED
    return WAITING


def continuation(*words: str) -> str:
    """A command with the folder, journal and model that this one was given."""
    kept = list(words)
    for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        option, _, value = word.partition("=")
        value = value or following
        if option in ("--dir", "--journal", "--model"):
            # A database URL may hold a password.
            kept += [option, "URL" if "://" in value else value]
    return shlex.join(["clerkwork", *kept])
