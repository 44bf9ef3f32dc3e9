"""Which open question a chat line is for, and whether it could be meant for something else."""

from typing import NamedTuple

from clerkwork.forms.question import Question
from clerkwork.forms.reading.pointing import spans_of
from clerkwork.forms.verdicts import only_acknowledges, plain_verdict
from clerkwork.journal.database import Transaction
from clerkwork.journal.events import RunCompleted
from clerkwork.journal.queries import conversations, questions
from clerkwork.journal.queries.tables import read_ending, read_start
from clerkwork.paths import leaves
from clerkwork.secrets.wrap import masked

_SHORTEST_NAME, _LONGEST_NAME = 3, 80


class Addressed(NamedTuple):
    question: Question
    # If so, nothing is taken from the line until the person has been asked again.
    contested: bool


def addressed(tx: Transaction, conversation: str, asked: list[Question], line: str) -> Addressed:
    """`asked` are the person's open questions, in the order in which they are shown."""
    first = asked[0]
    if first.secret or line.lstrip().startswith("/"):
        return Addressed(first, False)
    question, contested = first, False
    if len(asked) > 1 and not plain_verdict(line):
        named = _named_in(line, asked, [_names_of(tx, each) for each in asked])
        if len(named) == 1 and named[0].kind == first.kind == "approve":
            question = named[0]
        else:
            # `Yes to the second one` names neither.
            contested = named != [first] and (bool(named) or first.kind == "approve")
    return Addressed(question, contested or _may_be_for_agent(tx, conversation, question, line))


def _names_of(tx: Transaction, question: Question) -> set[str]:
    """The words by which a person could tell this call from another."""
    event = questions.asking_of(tx, question)
    values = masked(event.values or (event.form or {}).get("values") or {})
    texts = [*question.function.split("_"), *(v for _, v in leaves(values) if isinstance(v, str))]
    fitting = (text for text in texts if _SHORTEST_NAME <= len(text) <= _LONGEST_NAME)
    return {text.casefold() for text in fitting if any(map(str.isalpha, text))}


def _named_in(line: str, asked: list[Question], names: list[set[str]]) -> list[Question]:
    shared = set.intersection(*names)
    return [
        question
        for question, own in zip(asked, names, strict=True)
        if any(spans_of(name, line) for name in own - shared)
    ]


def _may_be_for_agent(tx: Transaction, conversation: str, question: Question, line: str) -> bool:
    """Whether the agent has spoken since the question, and the line could be a reply to that."""
    run = conversations.last_completed(tx, conversation)
    if run is None or run.erased or not isinstance(reply := read_ending(tx, run), RunCompleted):
        return False
    if reply.at < (question.asked or 0) or not isinstance(reply.result, str):
        return False
    if run.kind == "agent" and not read_start(tx, run).arguments:
        # Staff have written, and may have asked anything.
        return True
    if question.kind in ("approve", "confirm") and only_acknowledges(line):
        return True
    # A question of the person's that it quotes is not its own.
    return "?" in reply.result.replace(str(read_start(tx, run).arguments.get("message")), "")
