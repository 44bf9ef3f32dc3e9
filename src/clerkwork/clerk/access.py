"""What a principal may do: the actions, and the policy that holds unless an app gives its own."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from clerkwork.errors import NotAllowed
from clerkwork.forms.question import PERSON, Question
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.queries.state import RunState
from clerkwork.journal.queries.tables import RunRow

Verb: TypeAlias = Literal[
    "start",
    "read",
    "inspect",
    "answer",
    "cancel",
    "send",
    "set_attributes",
    "why",
    "share",
    "attend",
    "list_all",
    "health",
    "manage_sign_ins",
]


@dataclass(frozen=True, slots=True)
class Action:
    """Something that a principal wants to do. Only the fields that apply are set."""

    name: Verb
    # The function, workflow or agent, and which of those it is.
    target: str | None = None
    kind: str | None = None
    # The run's id, the id of its principal, and the id of its parent.
    run: str | None = None
    owner: str | None = None
    parent: str | None = None
    question: Question | None = None
    # For `start`: whether another agent calls this one.
    subagent: bool = False
    # For `attend`, which is to read, reply to and hand back a conversation: the role that has it.
    role: str | None = None


Allow: TypeAlias = Callable[[Principal, Action], bool | Awaitable[bool]]


_IN_WORDS: dict[Verb, str] = {
    "start": "start this",
    "read": "see this",
    "inspect": "see the details of this run",
    "answer": "answer this question",
    "cancel": "stop this run",
    "why": "ask why about this run",
    "share": "make a link for this run",
    "attend": "deal with this conversation",
    "list_all": "search other people's runs",
}


def refusal(who: Principal, action: Action) -> NotAllowed:
    on = f" on {action.run or action.target}" if action.run or action.target else ""
    error = NotAllowed(f"{who.id} is not allowed the action `{action.name}`{on}.")
    wanted = _IN_WORDS.get(action.name, "do this")
    error.for_people = f"You may not {wanted}. If you need to, ask whoever runs this site."
    return error


def default_policy(who: Principal, action: Action) -> bool:
    """An operator may do anything. Others talk to agents, follow their own runs and answer."""
    if isinstance(who, Operator):
        return True
    match action.name:
        case "start":
            # A function, workflow or sub-agent may be an inner step that trusts its caller.
            return action.kind == "agent" and not action.subagent
        case "read" | "cancel":
            # A child's result is as private as any other step's.
            return action.owner == who.id and action.parent is None
        case "answer":
            # The journal checks the role of whoever answers a question that is meant for one.
            for_staff = action.question is not None and action.question.audience != PERSON
            return for_staff or action.owner == who.id
        case "attend":
            return action.role in who.roles and action.owner != who.id
    return False


def on_run(verb: Verb, run: RunRow | RunState, question: Question | None = None) -> Action:
    return Action(verb, run.name, run.kind, run.id, run.principal, run.parent, question)


def acting_for(who: Principal) -> Principal | None:
    """The principal of a run that they start. An operator's runs have none."""
    return None if isinstance(who, Operator) else who
