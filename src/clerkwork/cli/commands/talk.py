"""Talk to the folder's agent: one message, or a chat."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clerkwork.cli.app import HERE, AsJson, Dir, Journal, Model, command, working
from clerkwork.cli.commands.work import Attributes, NewId, Retention, start_options
from clerkwork.cli.terminal import is_interactive, read_line, say, warn
from clerkwork.errors import Conflict, UsageError

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent
    from clerkwork.clerk.clerk import Clerk
    from clerkwork.clerk.run import Run
    from clerkwork.cli.stream_printer import StreamPrinter
    from clerkwork.folder.loading import Folder
    from clerkwork.forms.question import Question

Conversation = Annotated[
    str | None, typer.Option(metavar="ID", help="Go on with this conversation, or begin it.")
]
Person = Annotated[
    str | None, typer.Option("--as", metavar="ID", help="The principal who is talking.")
]


def agent_of(folder: "Folder") -> "Agent":
    if folder.agent is None:
        raise UsageError("This folder names no model. Pass --model, or set it in agent.toml.")
    return folder.agent


def _speaker(person: str | None, conversation: str | None) -> dict[str, Any]:
    from clerkwork.functions.calling import Principal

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
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Talk to the folder's agent."""
    from clerkwork.cli.driving import drive

    if not message.strip() and not attach:
        raise UsageError("The message is empty. Give the agent something to answer.")
    options = start_options(id, attribute, retention) | _speaker(person, conversation)
    async with working(folder, journal, model=model) as (clerk, loaded):
        if conversation and not attach and not id:
            started = await clerk.say(agent_of(loaded), message, **options)
        else:
            started = await clerk.start(agent_of(loaded), [message, *(attach or ())], **options)
        if as_json or not is_interactive():
            return await drive(started, as_json=as_json)
        return await _in_place(started)


async def _in_place(run: "Run") -> int:
    """Stream the replies and ask each question here. The terminal is the operator's."""
    import asyncio

    from clerkwork.clerk.chat import respond
    from clerkwork.cli.driving import ask, report
    from clerkwork.cli.stream_printer import StreamPrinter
    from clerkwork.forms.question import PERSON

    printer = StreamPrinter(run)
    try:
        while (state := await printer.until_it_stops()).questions:
            line = await ask(question := state.questions[0])
            with suppress(Conflict):
                if question.audience == PERSON:
                    await respond(run, question, line)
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
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
) -> None:
    """Chat with the folder's agent, as its customer. Ctrl-D leaves."""
    import asyncio

    from clerkwork.cli.driving import continuation

    conversation = conversation or f"chat-{os.urandom(5).hex()}"
    async with working(folder, journal, model=model) as (clerk, loaded):
        session = _Chat(clerk, agent_of(loaded), _speaker(person, conversation))
        try:
            with suppress(asyncio.CancelledError, EOFError):
                await session.hold()
        finally:
            for printer in session.voices.values():
                await printer.hush()
    again = continuation(
        "chat", "--conversation", conversation, *(["--as", person] if person else [])
    )
    warn(f"\nGo on with:\n  {again}", "dim")


class _Chat:
    def __init__(self, clerk: "Clerk", agent: "Agent", speaker: dict[str, Any]) -> None:
        self.voices: dict[str, StreamPrinter] = {}
        self._clerk = clerk
        self._agent = agent
        self._speaker = speaker

    async def hold(self) -> None:
        from clerkwork.cli.stream_printer import StreamPrinter

        question = await self._pick_up()
        while True:
            line = await read_line(secret=bool(question and question.secret))
            if line.strip():
                run = await self._clerk.say(self._agent, line, **self._speaker)
                question = await self._follow(self.voices.setdefault(run.id, StreamPrinter(run)))

    async def _pick_up(self) -> "Question | None":
        """Take up whatever was left unfinished, since a new message would queue behind it."""
        from clerkwork.cli.stream_printer import StreamPrinter

        question, person = None, self._speaker["principal"]
        for run in reversed(await self._clerk.runs(conversation=self._speaker["conversation"])):
            if run.summary.principal != (person and person.id):
                raise UsageError("That conversation belongs to someone else. Name them with --as.")
            if not run.summary.ended:
                self.voices[run.id] = printer = StreamPrinter(run)
                await printer.skip_the_past()
                await self._clerk.drive(run)
                question = await self._follow(printer) or question
        return question

    async def _follow(self, printer: "StreamPrinter") -> "Question | None":
        """Print until the run stops, and give the question that it has for the person, if any."""
        from clerkwork.cli.driving import continuation, report
        from clerkwork.forms.question import PERSON

        await printer.hush()
        state = await printer.until_it_stops()
        if theirs := [question for question in state.questions if question.audience == PERSON]:
            say(theirs[0].text, "bold")
            return theirs[0]
        if state.ended or state.stalled:
            del self.voices[state.id]
            report(state, as_json=False, result_shown=state.result == printer.last_said)
            return None
        how = f": {continuation('answer', state.id)}" if state.questions else ""
        warn(f"(That waits for someone else, and you can go on talking{how})", "dim")
        printer.listen(questions=True)
        return None
