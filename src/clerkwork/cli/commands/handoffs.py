"""`clerkwork handoffs`."""

from typing import Annotated

import typer

from clerkwork.clerk.service import RunService
from clerkwork.cli.app import HERE, Dir, Journal, command, command_group
from clerkwork.cli.looking import looking
from clerkwork.cli.terminal import local_time, say
from clerkwork.cli.working import working
from clerkwork.functions.calling import Operator

handoff_commands = command_group("handoffs", "Reply to conversations that were handed to staff.")

Conversation = Annotated[str, typer.Argument(metavar="CONVERSATION")]
Name = Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who you are.")]
TakeOver = Annotated[bool, typer.Option("--take-over", help="Although a colleague has replied.")]


def _operator(name: str | None) -> Operator:
    return Operator(f"{Operator().id}:{name}") if name else Operator()


@command("list", handoff_commands)
async def list_handoffs(
    role: Annotated[str | None, typer.Option(help="Only those for this role.")] = None,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Show the conversations that staff have, oldest first."""
    async with looking(folder, journal) as clerk:
        found = await clerk.handoffs.waiting(role)
    for each in found:
        taken = f"taken by {each.taken_by}" if each.taken_by else "waiting"
        say("  ".join([each.conversation, each.role, local_time(each.since), taken]))
    if not found:
        say("No conversation is with staff.")


@command("show", handoff_commands)
async def show_handoff(
    conversation: Conversation, folder: Dir = HERE, journal: Journal = None
) -> None:
    """Show a conversation's latest messages."""
    async with looking(folder, journal, must_exist=True) as clerk:
        view = await RunService(clerk).conversation(Operator(), conversation)
    for message in view.messages:
        # Indented, so that no line of a message passes for another speaker's.
        say(f"{message.role}: " + message.text.replace("\n", "\n    "))


@command("reply", handoff_commands)
async def reply(
    conversation: Conversation,
    text: Annotated[str, typer.Argument(help="What to say to the person.")],
    name: Name = None,
    take_over: TakeOver = False,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Write to the person."""
    async with working(folder, journal) as (clerk, _):
        await clerk.handoffs.reply(conversation, text, by=_operator(name), take_over=take_over)
    say("Sent.")


@command("back", handoff_commands)
async def hand_back(
    conversation: Conversation,
    note: Annotated[str, typer.Option(help="For the agent. The person does not see it.")] = "",
    name: Name = None,
    take_over: TakeOver = False,
    folder: Dir = HERE,
    journal: Journal = None,
) -> None:
    """Let the agent answer the person's next message."""
    async with working(folder, journal) as (clerk, _):
        await clerk.handoffs.hand_back(conversation, note, by=_operator(name), take_over=take_over)
    say("The agent has the conversation again.")
