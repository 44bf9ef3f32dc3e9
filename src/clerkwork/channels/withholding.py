"""While a sender is being asked for a secret, whatever they write in the channel may be it."""

from collections.abc import Sequence
from dataclasses import replace

from clerkwork.channels.protocol import Incoming
from clerkwork.forms.question import PERSON, Question
from clerkwork.forms.reading.understanding import gives_up
from clerkwork.forms.verdicts import plain_verdict
from clerkwork.journal.database import Transaction
from clerkwork.journal.outbox import deliveries
from clerkwork.journal.queries.questions import open_questions
from clerkwork.journal.queries.tables import RunRow, get_run


def secret_asked(
    tx: Transaction, senders: Sequence[str], conversation: str
) -> tuple[RunRow, Question] | None:
    """An open question for a secret, with its turn. One in this conversation comes first."""
    runs = [get_run(tx, id) for id in deliveries.runs_asking(tx, senders)]
    for run in sorted(runs, key=lambda run: run.conversation != conversation):
        for question in open_questions(tx, run):
            if question.secret and question.audience == PERSON:
                return run, question
    return None


def harmless_part(message: Incoming, question: Question) -> Incoming | None:
    """The message if it only gives up, or says yes or no. A first mail loses its subject."""
    text = message.text.removeprefix(f"{message.subject}\n\n")
    if not (gives_up(question, text, in_chat=True) or plain_verdict(text) in ("yes", "no")):
        return None
    return message if text == message.text else replace(message, text=text, subject="")
