"""A conversation on a terminal, in which several runs may be under way at once."""

import asyncio
from typing import Any

from clerkwork.agents.definition.agent import Agent
from clerkwork.clerk.clerk import Clerk
from clerkwork.clerk.service import RunService
from clerkwork.cli.driving import continuation, report
from clerkwork.cli.stream_printer import StreamPrinter
from clerkwork.cli.terminal import has_typed_ahead, read_line, say, warn
from clerkwork.errors import UsageError
from clerkwork.forms.locale import Locale
from clerkwork.forms.question import PERSON, Question
from clerkwork.forms.verdicts import has
from clerkwork.functions.calling import Operator
from clerkwork.journal.queries.state import RunState
from clerkwork.views.conversation import since_last_line


class TerminalChat:
    def __init__(self, clerk: Clerk, agent: Agent, speaker: dict[str, Any]) -> None:
        Locale.given(speaker["language"], speaker["timezone"])
        self._clerk = clerk
        self._agent = agent
        self._speaker = speaker
        # Those of the unfinished runs, oldest first.
        self._printers: dict[str, StreamPrinter] = {}
        self._told_of_waiting: set[str] = set()

    async def hold(self) -> None:
        from_staff = None
        try:
            await self._pick_up()
            from_staff = await self._listen_to_staff()
            question, shown = await self._follow(), None
            while True:
                is_early = question is not None and question.id != shown and has_typed_ahead()
                line = await read_line(secret=bool(question and question.secret))
                if is_early and _could_approve(line, question):
                    warn("(You typed that before this question was shown, so it was not used.)")
                elif line.strip():
                    shown = question.id if question else None
                    for printer in self._printers.values():
                        await printer.hush()
                    run = await self._clerk.say(self._agent, line, **self._speaker)
                    self._printers.setdefault(run.id, StreamPrinter(run))
                    question = await self._follow()
        finally:
            if from_staff:
                from_staff.cancel()
            for printer in self._printers.values():
                await printer.hush()

    async def _listen_to_staff(self) -> asyncio.Task[None] | None:
        """First print what they wrote while the person was away."""
        clerk, conversation = self._clerk, self._speaker["conversation"]
        missed, cursor = await clerk.database.read(since_last_line, conversation)
        if any(message.role == "staff" for message in missed):
            for message in missed:
                say(f"Staff: {message.text}" if message.role == "staff" else message.text)
        if self._agent.handoffs or await clerk.handoffs.get(conversation):
            return asyncio.create_task(self._print_staff(cursor))
        return None

    async def _print_staff(self, cursor: str) -> None:
        """Staff write when they please, in runs that no line of this chat began."""
        clerk, conversation = self._clerk, self._speaker["conversation"]
        async for event in RunService(clerk).follow_conversation(Operator(), conversation, cursor):
            if event.type == "reply" and event.role == "staff":
                say(f"Staff: {event.text}")
            elif event.type == "handoff" and event.name is None:
                warn("(Staff have handed the conversation back.)", "dim")

    async def _pick_up(self) -> None:
        """Take up whatever was left unfinished, since a new message would queue behind it."""
        person = self._speaker["principal"]
        for run in reversed(await self._clerk.runs(conversation=self._speaker["conversation"])):
            if run.summary.principal != (person and person.id):
                raise UsageError("That conversation belongs to someone else. Name them with --as.")
            if not run.summary.ended:
                self._printers[run.id] = printer = StreamPrinter(run)
                await printer.skip_the_past()
                await self._clerk.drive(run)

    async def _follow(self) -> Question | None:
        """Print until every run stops, and then show the question that the next line would answer."""
        for printer in list(self._printers.values()):
            self._close_if_over(printer, await printer.until_it_stops())
        asked: list[Question] = []
        # A later run may have withdrawn an earlier one's call, so each is looked at again.
        for printer in list(self._printers.values()):
            if not self._close_if_over(printer, state := await printer.until_it_stops()):
                theirs = [question for question in state.questions if question.audience == PERSON]
                asked = theirs or asked
                if not theirs:
                    self._leave_waiting(printer, state)
        if asked:
            say(asked[0].text, "bold")
        return asked[0] if asked else None

    def _close_if_over(self, printer: StreamPrinter, state: RunState) -> bool:
        if is_over := state.ended or state.stalled:
            del self._printers[state.id]
            # A turn that a newer message overtook has nothing to say.
            report(state, as_json=False, result_shown=state.result in (printer.last_said, ""))
        return bool(is_over)

    def _leave_waiting(self, printer: StreamPrinter, state: RunState) -> None:
        if state.id not in self._told_of_waiting:
            self._told_of_waiting.add(state.id)
            how = f": {continuation('answer', state.id)}" if state.questions else ""
            warn(f"(That waits for someone else, and you can go on talking{how})", "dim")
        printer.listen(questions=True)


def _could_approve(line: str, question: Question | None) -> bool:
    wants_a_yes = question is not None and question.kind in ("approve", "confirm")
    return wants_a_yes and (has("yes", line) or has("assent", line))
