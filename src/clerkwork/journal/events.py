"""The events that make up a run, a class for each.

The worker that holds a run writes its steps' events. Anyone may write mail, at any time: a reply, a
message, a cancel. Every field has a default, because erasing a run leaves its events nearly empty.
"""

from dataclasses import field
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from clerkwork.forms.question import Question
from clerkwork.journal.event_base import Event as Event
from clerkwork.journal.event_base import event_class

Values: TypeAlias = dict[str, Any]
# What a question is for: a call's values, its approval, input that its function asked for, whether
# a call in doubt happened, or the result of one that did.
Purpose: TypeAlias = Literal["values", "approval", "input", "doubt", "result"]
# Why an attempt on a model failed. "Too long" is in tokens, and "too large" in bytes.
FailureCause: TypeAlias = Literal[
    "", "unavailable", "timeout", "empty", "rejected", "too long", "too large", "other"
]


class Failure(NamedTuple):
    """An exception, by the name of its class."""

    type: str = ""
    message: str = ""


class StepIdentity(NamedTuple):
    """What a step was given. Replay stops where the code now gives it something else."""

    kind: str
    name: str = ""
    arguments: Any = None


# The run as a whole


@event_class
class RunStarted(Event):
    type = "run.started"
    required = ("name", "arguments", "seed")

    name: str = ""
    kind: str = ""
    arguments: Values = field(default_factory=dict)
    # Here and below: the Python value's exact form, where its JSON would change it.
    exact: Any = None
    # Pairs of a path that the arguments omit, and the default that it had then.
    defaults: list[list[Any]] | None = None
    # What its idempotency keys and its children's ids derive from. A fork keeps it.
    seed: str = ""
    principal: dict[str, Any] | None = None
    conversation: str | None = None
    deadline: float | None = None
    on_question: Literal["fail"] | None = None
    attributes: dict[str, str] | None = None
    fork_of: str | None = None
    # In a fork: the functions that another run of its family may have called.
    repeats: list[str] | None = None
    # Earlier children, cut short, that this run or an ancestor may be another try at.
    follows: list[str] | None = None
    language: str | None = None
    timezone: str | None = None
    # What a child takes from its parent: a reader's guess at the language, and being in a chat.
    guessed_language: str | None = None
    under_conversation: bool = False
    # Set where a model chose the arguments: by dotted path, the source of each that it did not make up.
    sources: dict[str, list[str]] | None = None
    # For a message that came as part of an answer: the run and the step that asked.
    aside_of: list[str] | None = None
    # Whether a call waited for someone else's approval when this message came.
    may_withdraw: bool = False
    # Whether no model may see its message until a guard has passed it.
    guarded: bool = False
    # Whether an agent above it has a call guard that names its functions.
    under_guards: bool = False

    @property
    def is_in_chat(self) -> bool:
        return self.conversation is not None or self.under_conversation

    @property
    def is_unattended(self) -> bool:
        return self.on_question == "fail"


@event_class
class RunEnded(Event):
    status: ClassVar[Literal["completed", "failed", "cancelled"]]


@event_class
class RunCompleted(RunEnded):
    type = "run.completed"
    status = "completed"
    required = ("result",)

    result: Any = None
    exact: Any = None


@event_class
class RunFailed(RunEnded):
    type = "run.failed"
    status = "failed"

    error: Failure = Failure()


@event_class
class RunCancelled(RunEnded):
    type = "run.cancelled"
    status = "cancelled"

    error: Failure = Failure()


# The status that each stored type of ending leaves.
ENDINGS = {cls.type: cls.status for cls in (RunCompleted, RunFailed, RunCancelled)}


@event_class
class CancelRequested(Event):
    """Mail for a workflow, which ends once it has cleaned up."""

    type = "cancel.requested"

    reason: str = ""
    # It comes from a parent and not from a person, so calls in doubt are asked about first.
    settle: bool = False
    # The class of error that it ends with: `Superseded` if a later message withdrew it.
    error_type: str = "RunCancelled"


@event_class
class RunStopping(Event):
    """A cancel or the deadline reaches the workflow's code here, among the outcomes of its steps."""

    type = "run.stopping"
    required = ("error",)

    error: Failure = Failure()


@event_class
class RunRenewed(Event):
    """The workflow starts over. Replay needs no earlier event, apart from mail that is unread."""

    type = "run.renewed"
    required = ("number", "arguments", "seen", "unread")

    number: int = 1
    arguments: Values = field(default_factory=dict)
    exact: Any = None
    # The last event that the worker knew of, and the unread messages up to it, as spans of `seq`.
    seen: int = 0
    unread: list[list[int]] = field(default_factory=list)

    @property
    def step_prefix(self) -> str:
        """What the ids of the steps after it begin with."""
        return f"r{self.number}."


@event_class
class ValueNoted(Event):
    """A value that was made once, such as the time, and is read back on every replay."""

    type = "value.noted"
    required = ("key", "value")

    key: str = ""
    value: Any = None
    # For a time or a random value, digests of the code that asked for it.
    site: list[int] | None = None


@event_class
class MessageReceived(Event):
    type = "message.received"
    required = ("topic", "value")

    topic: str = ""
    value: Any = None
    exact: Any = None


@event_class
class MessageSkipped(Event):
    """A message did not fit the type that a `receive` asked for. It stays unread."""

    type = "message.skipped"

    message: int = 0
    problem: str = ""


@event_class
class ChildEnded(Event):
    type = "child.ended"

    child: str = ""
    status: str = ""


@event_class
class AttributesSet(Event):
    type = "attributes.set"

    changes: dict[str, str | None] = field(default_factory=dict)
    writer: str = ""


@event_class
class ProgressReported(Event):
    """It is only for those who follow the run, and is no event of its step."""

    type = "progress.reported"

    # The step, which for one in a descendant begins with that run's id, and its function or agent.
    step: str = ""
    name: str = ""
    text: str = ""
    completed: float | None = None
    total: float | None = None
    # Set where the text is a sub-agent's words: its place in that reply.
    offset: int | None = None


@event_class
class StaffWrote(Event):
    """All that happens in a run that stands for a reply of the staff's, or for their handing back."""

    type = "staff.wrote"

    by: str = ""
    # What the person is shown, and what only the model is.
    text: str = ""
    note: str = ""
    hands_back: bool = False


# Steps


@event_class
class StepEvent(Event):
    step: str = ""
    # Set on a step's first event, whatever its class.
    opens: StepIdentity | None = None


@event_class
class StepStarted(StepEvent):
    type = "step.started"
    required = ("step", "kind", "name", "arguments")

    # When a sleep ends, or a wait for a message times out.
    until: float | None = None
    # The run that the step starts, or waits for.
    child: str | None = None
    # Set on a wait for a message that holds no secret, and so need not be sealed.
    in_clear: bool = False
    # What it was given beside its arguments, such as a question's text. Replay compares these too.
    terms: Values | None = None


@event_class
class StepRestarted(StepEvent):
    """A question changed while it was open. No earlier reply counts."""

    type = "step.restarted"
    required = ("step", "terms")

    terms: Values | None = None


@event_class
class StepCleared(StepEvent):
    """A call has its values and its approval."""

    # Set where they are not the values last settled on.
    values: Values | None = None
    # The state of an `InputNeeded`, and the values given for it or None.
    answered: list[Any] | None = None


@event_class
class StepQueued(StepCleared):
    """The call waits for room under its concurrency limit."""

    type = "step.queued"


@event_class
class StepAdmitted(StepEvent):
    type = "step.admitted"


@event_class
class StepAttempted(StepCleared):
    """The function is about to be called. This is durable before it is."""

    type = "step.attempted"
    required: ClassVar[tuple[str, ...]] = ("step", "attempt")

    attempt: int = 1


@event_class
class CallStarted(StepAttempted):
    """A call that needs no question and no queue starts and is attempted in one event."""

    type = "step.started"
    required = (*StepStarted.required, "attempt")


@event_class
class StepInterrupted(StepEvent):
    """An attempt ended, and the step has not."""

    type = "step.interrupted"


@event_class
class AttemptFailed(StepInterrupted):
    error: Failure = Failure()
    # None if the call may have taken effect, and must not be repeated unasked.
    retry_at: float | None = None


@event_class
class InputRequested(StepInterrupted):
    """The function raised `InputNeeded`. `needs` holds its `schema` and `state`."""

    needs: dict[str, Any] = field(default_factory=dict)


@event_class
class ModelAttemptFailed(AttemptFailed):
    required = ("next",)

    model: str = ""
    # The place, among the agent's models, of the one to try next and of the one that is retried.
    next: int = 0
    retried: int | None = None
    # The prompt was too long, so the next attempt asks for a summary.
    overflow: bool = False
    cause: FailureCause = ""
    # The tokens and cost of the attempt, where the provider reported any.
    spent: dict[str, Any] | None = None
    # The wait until `retry_at` is long enough for the person to be told.
    delayed: bool = False
    # The next attempt leaves out these pieces, each for its cause, or asks the model to go on.
    leave_out: dict[str, str] | None = None
    nudge: bool = False
    # As for a reply, so that the prompt of a step that never got one can be shown.
    prefix: list[str] | None = None
    history: dict[str, Any] | None = None


@event_class
class StepEnded(StepEvent):
    pass


@event_class
class StepFailed(StepEnded):
    type = "step.failed"
    required = ("step", "error")

    error: Failure = Failure()


@event_class
class StepCompleted(StepEnded):
    type = "step.completed"
    required: ClassVar[tuple[str, ...]] = ("step", "result")

    result: Any = None
    exact: Any = None
    # The values that a call was made with, where they are not its arguments.
    values: Values | None = None
    # The `seq` of the message that a `receive` took.
    message: int | None = None
    # The result is a sub-agent's words.
    by_model: bool = False
    # For a call that took several steps: the places that the person gave or confirmed in them.
    confirmed: list[Any] | None = None
    # A guard replaced some of the values; and a guard's refusal stands for the result or reply.
    by_guard: bool = False
    blocked: bool = False


@event_class
class CallExpanded(StepCompleted):
    """A composite function has its values, in `result`. Its parts follow as steps of their own."""

    required = (*StepCompleted.required, "expands")

    expands: bool = True


@event_class
class HandedOff(StepCompleted):
    """The conversation goes to the agent `to` or, with `to_staff`, to the staff of that role."""

    required = (*StepCompleted.required, "to")

    to: str = ""
    to_staff: bool = False
    # What the person is told of it.
    told: str = ""
    # It went there in an earlier turn, and this one has found it so.
    earlier: bool = False


@event_class
class ModelReplied(StepCompleted):
    reply: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    seconds: float = 0.0
    # The agent whose model it is, where a handoff has made that another than the run's.
    agent: str | None = None
    # For a summary: the ids of the pieces that it stands for.
    sources: list[str] | None = None
    # How many characters of each call's result the model is shown.
    longest: int = 0
    # In format 1: for each call, the paths of the `Stated` values that nobody gave.
    confirm: list[list[Any]] | None = None
    # Where the prompt's prefix is stored, and which earlier runs it held. Set when they change.
    prefix: list[str] | None = None
    history: dict[str, Any] | None = None
    # The pieces that were left out to get this reply, each with its cause, and what the person is
    # told of that.
    leave_out: dict[str, str] | None = None
    notice: str = ""
    # The model had said nothing, and was asked to go on.
    nudged: bool = False
    # The model is shown the images in its calls' results. Format 1 showed none.
    shows_images: bool = False

    @property
    def is_summary(self) -> bool:
        return self.sources is not None

    @property
    def said(self) -> str:
        """What it said to the person. A summary, or a reply cut short, says nothing."""
        return "" if self.is_summary or self.reply.get("cut") else self.reply.get("text", "")


# Questions


@event_class
class QuestionEvent(StepEvent):
    id: str = ""


@event_class
class QuestionAsked(QuestionEvent):
    """It holds the form as it stood, so that any process can take the reply."""

    type = "question.asked"
    required = ("step", "id", "purpose", "question")

    purpose: Purpose = "values"
    question: Question = Question("missing", "")
    form: Any = None
    # The call that is to be approved, or is in doubt.
    values: Values | None = None


@event_class
class QuestionClosed(QuestionEvent):
    # The id of whoever replied, and the id that they gave their reply.
    by: str | None = None
    reply_id: str | None = None

    @property
    def fate(self) -> str:
        """Answered, declined, expired, escalated or withdrawn."""
        return self.type.removeprefix("question.")


@event_class
class QuestionAnswered(QuestionClosed):
    type = "question.answered"
    required = ("step", "id", "reply", "by")

    reply: Any = None
    # Replies to the upcoming questions, each with its index.
    also: list[list[Any]] | None = None
    # Whether it is a line of a chat, which may be about anything, and how that was written.
    in_chat: bool = False
    language: str | None = None
    timezone: str | None = None
    # Whether it may be meant for another call, or for a question that the agent has asked since.
    contested: bool = False
    # The `id`, `priority` and `started` event of the run to start if the line is also a message.
    follow_up: dict[str, Any] | None = None


@event_class
class QuestionDeclined(QuestionClosed):
    type = "question.declined"

    reason: str = ""
    # Set if the person took the request back: in so many words, or by a message with its own turn.
    cause: Literal["withdrawn", "superseded"] | None = None


@event_class
class QuestionExpired(QuestionClosed):
    type = "question.expired"


@event_class
class QuestionEscalated(QuestionClosed):
    """Its role let the time pass. The next role gets a question of its own, with another id."""

    type = "question.escalated"


@event_class
class QuestionReminded(Event):
    """The question stays open and its step stays where it was, so this is no event of the step."""

    type = "question.reminded"

    id: str = ""
    number: int = 0


@event_class
class QuestionWithdrawn(QuestionClosed):
    """Its step no longer waits for a reply."""

    type = "question.withdrawn"


# Readings


@event_class
class ReadingMade(StepEvent):
    """A reader was asked about the person's lines."""

    type = "reading.made"

    # Its `words`, `values`, `verdict` and `aside`, or the reason why it gave none.
    reading: dict[str, Any] | None = None
    failure: str | None = None
    language: str | None = None
    # Its `input_tokens`, `output_tokens` and, if that is known, `cost`.
    usage: dict[str, Any] | None = None


@event_class
class ReplyRead(ReadingMade):
    """What the reply before it comes to, once code has checked any reading."""

    type = "reading.checked"

    # Pairs of a path and its value, and of a path and the readings that are to be said back.
    given: list[list[Any]] | None = None
    doubts: list[list[Any]] | None = None
    verdict: Literal["yes", "no", "withdraw"] | None = None
    # Whether the line went to the agent as a message too.
    aside: bool = False
