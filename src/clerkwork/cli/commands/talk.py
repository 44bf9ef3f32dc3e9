"""Talk to the folder's agent: one message, or a chat."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from clerkwork.clerk.chat import respond
from clerkwork.clerk.run import Run
from clerkwork.cli.app import HERE, AsJson, Dir, Journal, Model, command
from clerkwork.cli.driving import ask, continuation, drive, report
from clerkwork.cli.starting import Attributes, Language, NewId, Retention, Timezone, start_options
from clerkwork.cli.stream_printer import StreamPrinter
from clerkwork.cli.terminal import is_interactive, warn
from clerkwork.cli.terminal_chat import TerminalChat
from clerkwork.cli.working import agent_of, working
from clerkwork.errors import Conflict, UsageError
from clerkwork.forms.question import PERSON
from clerkwork.functions.calling import Principal

Conversation = Annotated[
    str | None, typer.Option(metavar="ID", help="Go on with this conversation, or begin it.")
]
Person = Annotated[
    str | None, typer.Option("--as", metavar="ID", help="The principal who is talking.")
]


def _speaker(person: str | None, conversation: str | None) -> dict[str, Any]:

    return {"principal": Principal(person) if person else None, "conversation": conversation}


@command()
async def run(
    message: Annotated[str, typer.Argument(help="What to say to the agent.")],
    attach: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An image or a PDF.")
    ] = None,
    conversation: Conversation = None,
    person: Person = None,
    id: NewId = None,
    attribute: Attributes = None,
    retention: Retention = "default",
    language: Language = None,
    timezone: Timezone = None,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Talk to the folder's agent."""
    if not message.strip() and not attach:
        raise UsageError("The message is empty. Give the agent something to answer.")
    options = start_options(id, attribute, retention) | _speaker(person, conversation)
    options |= {"language": language, "timezone": timezone}
    async with working(folder, journal, model=model) as (clerk, loaded):
        if conversation and not attach:
            started = await clerk.say(agent_of(loaded), message, **options)
        else:
            started = await clerk.start(agent_of(loaded), [message, *(attach or ())], **options)
        if as_json or not is_interactive():
            return await drive(started, as_json=as_json)
        return await _in_place(started)


async def _in_place(run: Run) -> int:
    """Stream the replies and ask each question here. The terminal is the operator's."""
    printer = StreamPrinter(run)
    try:
        while (state := await printer.until_it_stops()).questions:
            line = await ask(question := state.questions[0])
            with suppress(Conflict):
                if question.audience == PERSON:
                    await respond(run, question.id, line)
                else:
                    await run.answer(question, line)
    except (asyncio.CancelledError, EOFError):
        warn("")
        state = await run.state()
    return report(state, as_json=False, result_shown=state.result == printer.last_said)


@command()
async def chat(
    conversation: Conversation = None,
    person: Person = None,
    language: Language = None,
    timezone: Timezone = None,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
) -> None:
    """Chat with the folder's agent, as its customer. Ctrl-D leaves."""
    conversation = conversation or f"chat-{os.urandom(5).hex()}"
    speaker = _speaker(person, conversation) | {"language": language, "timezone": timezone}
    async with working(folder, journal, model=model) as (clerk, loaded):
        with suppress(asyncio.CancelledError, EOFError):
            await TerminalChat(clerk, agent_of(loaded), speaker).hold()
    again = continuation(
        "chat", "--conversation", conversation, *(["--as", person] if person else [])
    )
    warn(f"\nGo on with:\n  {again}", "dim")
