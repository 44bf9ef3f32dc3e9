"""One turn's handoffs: who has the conversation as it begins, and whom the model gives it to.

The run stays that of the agent that the message named. Only the agent inside its loop changes.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from clerkwork.agents.definition.built_in import HAND_OFF
from clerkwork.agents.definition.handoffs import Human, Recipient
from clerkwork.agents.prompt.pieces import Tool
from clerkwork.agents.prompt.transcript import HANDOFF_STEP, HOLDER_STEP
from clerkwork.forms.question import PERSON
from clerkwork.forms.wording.messages import say
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import HandedOff, QuestionDeclined
from clerkwork.journal.outbox import news
from clerkwork.journal.queries import conversations, holders, questions
from clerkwork.journal.queries.tables import RunRow, get_run
from clerkwork.journal.step_record import StepRecord
from clerkwork.runs.steps.base import Step
from clerkwork.runs.steps.host import StepHost
from clerkwork.runs.steps.runner import StepRunner

if TYPE_CHECKING:
    from clerkwork.agents.definition.agent import Agent

_PURPOSE = (
    "Hand the whole conversation to someone who is better placed. They see all that was said, "
    "and you say no more."
)
_STAFF = "A person on the staff, for when the person asks for one or you cannot help."
_BACK = "The agent that the person began with."


async def agent_with_conversation(first: "Agent", steps: StepRunner) -> "Agent":
    """It is looked up when the turn begins, since a handoff may come after its message did."""
    unclaimed = steps.run.history.unclaimed
    is_new = first.handoffs and steps.run.row.conversation and not unclaimed
    if not is_new and HOLDER_STEP not in unclaimed:
        return first
    found = await steps.perform(_HolderStep(first), HOLDER_STEP)
    return first.team.get(found.to, first) if isinstance(found, HandedOff) else first


def handoff_among(logs: Iterable[StepRecord]) -> HandedOff | None:
    return next((log.outcome for log in logs if isinstance(log.outcome, HandedOff)), None)


class _HolderStep(Step):
    def __init__(self, first: "Agent") -> None:
        super().__init__(HOLDER_STEP)
        self._first = first

    def advance(self) -> None:
        self.run.launch(self, self._look)

    async def _look(self) -> None:
        name = await self.run.read(holders.agent_of, self.run.row.conversation or "")
        if name is None:
            self.complete()
        elif name in self._first.team:
            self.end_with(HandedOff(result=f"It is with `{name}`.", to=name, earlier=True))
        else:
            self.complete(f"`{name}` had it and is gone, so `{self._first.name}` answers.")


class TurnHandoffs:
    def __init__(self, first: "Agent", run: StepHost) -> None:
        self.first = first
        self._run = run
        # The agents that have handed this message on. None gets it again, so there is no circle.
        self._givers: set[str] = set()
        # The handoff that the model's latest reply made.
        self._made: str | None = None

    def _choices(self, agent: "Agent") -> dict[str, Recipient]:
        if not self.first.handoffs:
            return {}
        row = self._run.row
        # Staff need a conversation to reply in, and its text to read.
        reaches_staff = row.conversation and not row.transient
        choices = {
            name: recipient
            for name, recipient in agent.handoffs.items()
            if reaches_staff or not isinstance(recipient, Human)
        }
        return choices if agent is self.first else {self.first.name: self.first} | choices

    def tool(self, agent: "Agent") -> Tool | None:
        choices = {k: v for k, v in self._choices(agent).items() if not self._has_given(v)}
        if not choices:
            return None
        lines = [f"- {name}: {self._about(each)}".rstrip(": ") for name, each in choices.items()]
        to = {"type": "string", "enum": list(choices)}
        schema = {"type": "object", "properties": {"to": to}, "required": ["to"]}
        return Tool(HAND_OFF, "\n".join([_PURPOSE, *lines]), schema)

    def _has_given(self, recipient: Recipient) -> bool:
        return not isinstance(recipient, Human) and recipient.name in self._givers

    def is_to_staff(self, agent: "Agent", arguments: Any) -> bool:
        to = arguments.get("to") if isinstance(arguments, dict) else None
        return isinstance(to, str) and isinstance(self._choices(agent).get(to), Human)

    def is_possible(self, agent: "Agent") -> bool:
        return bool(self._choices(agent))

    def _about(self, recipient: Recipient) -> str:
        if isinstance(recipient, Human):
            return recipient.description or _STAFF
        return recipient.description or (_BACK if recipient is self.first else "")

    def step(self, agent: "Agent", to: Any) -> Step | str:
        """The step that makes a handoff, or else what to tell the model."""
        choices = self._choices(agent)
        if self._made:
            return f"The conversation has gone to `{self._made}` already."
        if not isinstance(to, str) or to not in choices:
            return f"`to` is one of: {', '.join(choices)}."
        if isinstance(recipient := choices[to], Human):
            step = self._to_staff(recipient)
        elif self._has_given(recipient):
            return f"`{to}` has had this message, and handed it on. Help the person yourself."
        else:
            step = self._to_agent(recipient)
        self._made = to
        return step

    def _to_agent(self, agent: "Agent") -> Step:
        # A small model that is only told of the handoff takes it for an example, and makes another.
        result = f"Done. You are now `{agent.name}`. Help the person with their message."
        event = HandedOff(result=result, to=agent.name)
        return _HandoffStep(event, None if agent is self.first else agent.name)

    def _to_staff(self, human: Human) -> Step:
        run = self._run
        told = human.message or say("chat.handed_off", run.history.locale(run.settings.locale))
        result = "Staff have the conversation from here."
        return _HandoffStep(HandedOff(result=result, to=human.role, to_staff=True, told=told), None)

    def note(self, giver: "Agent", handoff: HandedOff) -> None:
        """Take in a handoff, recorded or new."""
        self._made = handoff.to
        self._givers.add(giver.name)

    def next_reply(self) -> None:
        self._made = None


class _HandoffStep(Step):
    """The conversation moves in the commit that records this step."""

    def __init__(self, event: HandedOff, holder: str | None) -> None:
        super().__init__(HANDOFF_STEP, HAND_OFF, {"to": event.to})
        self._event = event
        self._holder = holder

    def advance(self) -> None:
        self.end_with(self._event)
        self.run.history.may_be_with_staff |= self._event.to_staff
        if self.run.row.conversation:
            self.run.in_commit(self._move)

    def _move(self, tx: Transaction) -> None:
        row = get_run(tx, self.run.id)
        conversation = row.conversation or ""
        if not self._event.to_staff:
            holders.hand_to_agent(tx, conversation, self._holder)
            return
        holders.hand_to_staff(tx, holders.Handoff(conversation, self._event.to, row.id, tx.now))
        # Channels tell the role now, since the turn may go on waiting for a manager.
        news.note(tx, [row])
        for turn in conversations.unfinished(tx, conversation, row.principal):
            _withdraw_questions(tx, turn)


def _withdraw_questions(tx: Transaction, turn: RunRow) -> None:
    """The person now talks to staff, and a yes to them must approve nothing of the agent's."""
    for question in questions.open_questions(tx, turn) if turn.kind == "agent" else ():
        if question.audience == PERSON:
            questions.close(tx, question.run, QuestionDeclined(id=question.id, cause="superseded"))
